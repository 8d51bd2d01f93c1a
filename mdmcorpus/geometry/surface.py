"""A face as a height field, fused from point clouds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.interpolate import griddata

from mdmcorpus.geometry import icp
from mdmcorpus.geometry.icp import AXIS, CELL, HALF, Registration
from mdmcorpus.geometry.pose import Pose

# All of these are rules of thumb.
SPARSE_CELL = 0.3  # of the number of points that share a cell with the average point
SLOPE_SMOOTHING = 0.002  # metres: the sigma of a Gaussian
STEEPEST_SLOPE = 3  # about 72 degrees; ICP leaves steeper cells out


@dataclass(frozen=True)
class Surface:
    """x as a function of y and z, on the grid `AXIS` by `AXIS`. NaN where it is not known."""

    height: np.ndarray

    @classmethod
    def fused(cls, points: np.ndarray) -> "Surface":
        """The median of the (n, 3) points in each cell, so that hands and flying pixels do not count.

        A cell with far fewer points than most is left out: what passed by may be all that it holds.
        """
        indices = np.rint(points[:, 1:] / CELL).astype(np.int32) + HALF
        inside = ((indices >= 0) & (indices < len(AXIS))).all(axis=1)
        cells = indices[inside, 0] * len(AXIS) + indices[inside, 1]
        counts = np.bincount(cells, minlength=len(AXIS) ** 2)
        usual_count = (counts @ counts) / max(counts.sum(), 1)
        medians = _medians(points[inside, 0], cells, counts)
        return cls(np.where(counts > SPARSE_CELL * usual_count, medians, np.nan).reshape(len(AXIS), -1))

    def cropped(self, keep: np.ndarray) -> "Surface":
        return Surface(np.where(keep, self.height, np.nan))

    def moved(self, new_from_old: Pose, stretch: np.ndarray | float = 1) -> "Surface":
        """The surface, stretched along its old axes, on the grid of a new frame. Its holes stay open."""
        points = new_from_old.apply(self.points() * stretch)
        height = griddata(points[:, 1:], points[:, 0], tuple(np.meshgrid(AXIS, AXIS, indexing="ij")))
        covered = ndimage.binary_closing(np.isfinite(Surface.fused(points).height))
        return Surface(np.where(covered, height, np.nan))

    def points(self) -> np.ndarray:
        """(n, 3): one for each known cell."""
        i, j = np.nonzero(np.isfinite(self.height))
        return np.column_stack([self.height[i, j], AXIS[i], AXIS[j]])

    def register(self, cloud: np.ndarray, start: Pose, reach: float = 0.02, noise: float = 0.002) -> Registration:
        """ICP from `start`, on points within `reach` of the surface at first, and a few times `noise` in the end.

        `cloud` is (n, 3). All lengths are in metres.
        """
        return icp.register(self._field, cloud, start, reach, noise)

    @cached_property
    def _field(self) -> np.ndarray:
        """Height and slopes. The slopes are smoothed more: their noise would pass for shape that holds a pose."""
        smooth_height = np.where(np.isfinite(self.height), smoothed(self.height, SLOPE_SMOOTHING), np.nan)
        by_y, by_z = np.gradient(smooth_height, CELL)
        usable = np.hypot(by_y, by_z) < STEEPEST_SLOPE
        return np.where(usable[..., None], np.stack([self.height, by_y, by_z], axis=-1), np.nan)


def _medians(heights: np.ndarray, cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The median of each cell's heights. An empty cell's value means nothing."""
    # One sort orders by cell and then by height, as long as the heights span less than 10 m.
    order = np.argsort(cells + heights.astype(float) / 10)
    ordered = np.append(heights[order], np.nan)  # empty cells at the end index past the last height
    starts = counts.cumsum() - counts
    return (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2


def smoothed(grid: np.ndarray, sigma: float, least: float = 0.3) -> np.ndarray:
    """A Gaussian mean of a grid's known cells, wherever those are at `least` this share of the cells around.

    `sigma` is in metres.
    """
    known = np.isfinite(grid)
    total = ndimage.gaussian_filter(np.where(known, grid, 0), sigma / CELL)
    known_share = ndimage.gaussian_filter(known.astype(float), sigma / CELL)
    return np.where(known_share > least, total / np.maximum(known_share, least), np.nan)
