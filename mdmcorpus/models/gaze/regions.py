"""Gaze regions: ellipses of azimuth and elevation, their area on the sphere, and what lies in them."""

from typing import Any

import numpy as np

from mdmcorpus.geometry.pose import direction_of

STRIPS = 24  # into which a region is cut to find its area
STRIP_PHASES = (np.arange(STRIPS) + 0.5) * np.pi / STRIPS


def distances(angles: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """How many standard deviations (..., 1 or 2) angles lie from the mean, the short way round."""
    return np.linalg.norm(((angles - mean + 180) % 360 - 180) / sd, axis=-1)


def sphere_share(mean: np.ndarray, sd: np.ndarray, radius: Any) -> np.ndarray:
    """The share of the sphere that each of n regions covers; with one angle, the share of the circle.

    `mean` and `sd` are (n, 1 or 2) degrees. The area is the integral of width x cos(elevation) over elevation. It is
    taken by the midpoint rule in a phase from 0 to π, with elevation = middle + reach x cos(phase), so that strips
    grow thin where the width changes fastest: at the ellipse's ends.
    """
    half_axes = np.radians(sd * np.reshape(radius, (-1, 1)))
    if sd.shape[1] == 1:
        return np.minimum(half_axes[:, 0] / np.pi, 1)
    half_width, half_height = half_axes[:, :1], half_axes[:, 1:]
    centre = np.radians(mean[:, 1:]).clip(-np.pi / 2, np.pi / 2)
    low = np.maximum(centre - half_height, -np.pi / 2)
    high = np.minimum(centre + half_height, np.pi / 2)
    reach = (high - low) / 2
    elevation = (high + low) / 2 + reach * np.cos(STRIP_PHASES)  # (n, strips)
    width = 2 * half_width * np.sqrt((1 - ((elevation - centre) / half_height.clip(1e-12)) ** 2).clip(0))
    strips = np.minimum(width, 2 * np.pi) * np.cos(elevation) * reach * np.sin(STRIP_PHASES)
    return strips.mean(1) / 4  # the phase's range of π, over the sphere's 4 π


def distances_to(points: np.ndarray, eyes: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> np.ndarray:
    """`distances` of the directions from the eyes to (..., 3) points of the cabin."""
    angles = np.column_stack(direction_of(points.reshape(-1, 3) - eyes))
    return distances(angles, mean, sd).reshape(points.shape[:-1])
