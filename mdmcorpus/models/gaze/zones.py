"""Flat parts of the cabin, such as the windshield and the named zones, and the chance that gaze falls on them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import ConvexHull

from mdmcorpus.errors import MdmError
from mdmcorpus.geometry.pose import POSITION, unit_vectors
from mdmcorpus.models.gaze.base import GazeModel
from mdmcorpus.settings.rig import Zone

DRAWS = 256  # directions that stand for one frame's distribution
GOLDEN_ANGLE = np.pi * (3 - 5**0.5)  # radians; turning by it from draw to draw spreads them evenly
BLOCK = 512  # frames that are worked on at a time
LEAST_EXTENT = 0.01  # metres; points that spread less along a direction do not span it
NEARLY_UP = (1e-6, 0, 1)  # tilted, so that a level plane still has a right-hand side
MARGIN_TURNS = np.arange(12) * np.pi / 6  # a zone's margin is a polygon of twelve corners round each point


@dataclass(frozen=True)
class Plane:
    """Its axes run to the right and up as the driver sees it, and towards the driver."""

    origin: np.ndarray  # (3,) in the cabin
    axes: np.ndarray  # (3, 3), one a row

    @classmethod
    def through(cls, points: np.ndarray, eyes: np.ndarray) -> "Plane":
        """The best plane; for points that do not span one, that which faces the eyes most."""
        origin = points.mean(0)
        _, spread, directions = np.linalg.svd(points - origin)
        spanned = directions[: min(2, int((spread > LEAST_EXTENT).sum()))]
        normal = (eyes - origin) - (eyes - origin) @ spanned.T @ spanned
        normal /= np.linalg.norm(normal)
        right = np.cross(NEARLY_UP, normal)
        right /= np.linalg.norm(right)
        return cls(origin, np.array([right, np.cross(normal, right), normal]))

    def flat(self, points: np.ndarray) -> np.ndarray:
        """(..., 3) points of the cabin in the plane's own (..., 2) coordinates."""
        return (points - self.origin) @ self.axes[:2].T

    def hits(self, eyes: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Where (n, m, 3) directions from (n, 3) eyes meet the plane, in its own coordinates; NaN if they never do."""
        start = ((eyes - self.origin) @ self.axes.T)[:, None]
        heading = directions @ self.axes.T
        height, climb = start[..., 2:], heading[..., 2:]
        reach = -height / np.where(climb * height < 0, climb, np.nan)
        return start[..., :2] + reach * heading[..., :2]


@dataclass(frozen=True)
class Patch:
    """A zone as a convex polygon in a plane."""

    plane: Plane
    sides: np.ndarray  # (k, 3): inside, each row's product with (x, y, 1) is negative

    @classmethod
    def of(cls, name: str, zone: Zone, markers: pd.DataFrame, eyes: np.ndarray) -> "Patch":
        places = markers.set_index("marker").reindex(zone.markers)[POSITION]
        if places.isna().any(axis=None):
            marker = places.index[places["x"].isna()][0]
            raise MdmError(f"the zone {name!r} names the marker {marker!r}, which has no place in this session's rig.")
        points = np.vstack([places.to_numpy(float), np.reshape(zone.points, (-1, 3))])
        plane = Plane.through(points, eyes)
        outline = plane.flat(points)[:, None] + zone.margin * _on_circle(MARGIN_TURNS)
        return cls(plane, ConvexHull(outline.reshape(-1, 2)).equations)

    def is_hit(self, eyes: np.ndarray, directions: np.ndarray) -> np.ndarray:
        hits = self.plane.hits(eyes, directions)
        return (hits @ self.sides[:, :2].T < -self.sides[:, 2]).all(-1)


def zone_probabilities(
    model: GazeModel, mean: np.ndarray, sd: np.ndarray, eyes: np.ndarray, patches: Mapping[str, Patch]
) -> np.ndarray:
    """(n, zones + 1) for n frames without nulls; the last column is everything else. Of two zones, the first counts."""
    # A spiral in standard deviations, on which each draw stands for an equal share of the gaze.
    levels = (np.arange(DRAWS) + 0.5) / DRAWS
    draws = model.radius(levels)[:, None] * _on_circle(np.arange(DRAWS) * GOLDEN_ANGLE)
    shares = np.empty((len(mean), len(patches) + 1))
    for first in range(0, len(mean), BLOCK):
        rows = slice(first, first + BLOCK)
        directions = unit_vectors(mean[rows, None] + sd[rows, None] * draws)
        free = np.ones(directions.shape[:2], bool)
        for column, patch in enumerate(patches.values()):
            hit = free & patch.is_hit(eyes[rows], directions)
            shares[rows, column] = hit.mean(1)
            free &= ~hit
        shares[rows, -1] = free.mean(1)
    return shares


def _on_circle(turns: np.ndarray) -> np.ndarray:
    return np.column_stack([np.cos(turns), np.sin(turns)])
