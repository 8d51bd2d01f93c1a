"""Gaze regions: ellipses of azimuth and elevation, their area on the sphere, and what lies in them."""

from typing import Any

import numpy as np

from mdmcorpus.geometry.pose import direction_of

ACROSS = (np.arange(24) + 0.5) * np.pi / 24


def distances(angles: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """How many standard deviations (..., 1 or 2) angles lie from the mean, the short way round."""
    return np.linalg.norm(((angles - mean + 180) % 360 - 180) / sd, axis=-1)


def sphere_share(mean: np.ndarray, sd: np.ndarray, radius: Any) -> np.ndarray:
    """The share of the sphere that each of n regions covers; with one angle, the share of the circle."""
    half = np.radians(sd * np.reshape(radius, (-1, 1)))
    if sd.shape[1] == 1:
        return np.minimum(half[:, 0] / np.pi, 1)
    # Strips of equal elevation, in steps that shrink towards the ellipse's ends or the poles.
    middle = np.radians(mean[:, 1:]).clip(-np.pi / 2, np.pi / 2)
    low, high = (np.clip(middle + side * half[:, 1:], -np.pi / 2, np.pi / 2) for side in (-1, 1))
    elevation = (high + low) / 2 + (high - low) / 2 * np.cos(ACROSS)
    width = 2 * half[:, :1] * np.sqrt((1 - ((elevation - middle) / half[:, 1:].clip(1e-12)) ** 2).clip(0))
    strips = np.minimum(width, 2 * np.pi) * np.cos(elevation) * (high - low) / 2 * np.sin(ACROSS)
    return strips.mean(1) / 4


def distances_to(points: np.ndarray, eyes: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`distances` of the directions from the eyes to (..., 3) points of the cabin."""
    angles = np.column_stack(direction_of(points.reshape(-1, 3) - eyes))
    return distances(angles, mean, sd).reshape(points.shape[:-1])
