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
BLOCK = 512


@dataclass(frozen=True)
class Plane:
    """Its axes run to the right and up as the driver sees it, and towards the driver."""

    origin: np.ndarray
    axes: np.ndarray

    @classmethod
    def through(cls, points: np.ndarray, eyes: np.ndarray) -> "Plane":
        """The best plane; for points that do not span one, that which faces the eyes most."""
        origin = points.mean(0)
        _, spread, directions = np.linalg.svd(points - origin)
        spanned = directions[: min(2, int((spread > 0.01).sum()))]
        normal = (eyes - origin) - (eyes - origin) @ spanned.T @ spanned
        normal /= np.linalg.norm(normal)
        right = np.cross([1e-6, 0, 1], normal)
        right /= np.linalg.norm(right)
        return cls(origin, np.array([right, np.cross(normal, right), normal]))

    def flat(self, points: np.ndarray) -> np.ndarray:
        return (points - self.origin) @ self.axes[:2].T

    def hits(self, eyes: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Where (n, m, 3) directions from (n, 3) eyes meet the plane, in its own coordinates; NaN if they never do."""
        start, heading = ((eyes - self.origin) @ self.axes.T)[:, None], directions @ self.axes.T
        reach = -start[..., 2:] / np.where(heading[..., 2:] * start[..., 2:] < 0, heading[..., 2:], np.nan)
        return start[..., :2] + reach * heading[..., :2]


@dataclass(frozen=True)
class Patch:
    plane: Plane
    sides: np.ndarray  # (k, 3): inside, each row's product with (x, y, 1) is negative

    @classmethod
    def of(cls, name: str, zone: Zone, markers: pd.DataFrame, eyes: np.ndarray) -> "Patch":
        places = markers.set_index("marker").reindex(zone.markers)[POSITION]
        if places.isna().any(axis=None):
            marker = places.index[places["x"].isna()][0]
            raise MdmError(f"the zone {name!r} names the marker {marker!r}, which has no place in this session's rig.")
        points = np.vstack([places.to_numpy(float), np.reshape(zone.points, (-1, 3))])
        plane, turn = Plane.through(points, eyes), np.arange(12) * np.pi / 6
        outline = plane.flat(points)[:, None] + zone.margin * np.column_stack([np.cos(turn), np.sin(turn)])
        return cls(plane, ConvexHull(outline.reshape(-1, 2)).equations)

    def is_hit(self, eyes: np.ndarray, directions: np.ndarray) -> np.ndarray:
        hits = self.plane.hits(eyes, directions)
        return (hits @ self.sides[:, :2].T < -self.sides[:, 2]).all(-1)


def zone_probabilities(
    model: GazeModel, mean: np.ndarray, sd: np.ndarray, eyes: np.ndarray, patches: Mapping[str, Patch]
) -> np.ndarray:
    """(n, zones + 1) for n frames without nulls; the last column is everything else. Of two zones, the first counts."""
    turn = np.arange(DRAWS) * np.pi * (3 - 5**0.5)
    draws = model.radius((np.arange(DRAWS) + 0.5) / DRAWS)[:, None] * np.column_stack([np.cos(turn), np.sin(turn)])
    shares = np.empty((len(mean), len(patches) + 1))
    for rows in (slice(first, first + BLOCK) for first in range(0, len(mean), BLOCK)):
        directions = unit_vectors(mean[rows, None] + sd[rows, None] * draws)
        free = np.ones(directions.shape[:2], bool)
        for column, patch in enumerate(patches.values()):
            hit = free & patch.is_hit(eyes[rows], directions)
            shares[rows, column], free = hit.mean(1), free & ~hit
        shares[rows, -1] = free.mean(1)
    return shares
