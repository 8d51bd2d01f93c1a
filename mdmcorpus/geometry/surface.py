"""A face as a height field, fused from point clouds, and point-to-plane ICP against it."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy import ndimage
from scipy.interpolate import griddata

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.pose import Pose

CELL = 0.002
HALF = 60  # cells from the middle to the rim
AXIS = np.arange(-HALF, HALF + 1) * CELL


@compiled
def _normal_equations(field: np.ndarray, points: np.ndarray, pose: np.ndarray, scale: float, system: np.ndarray) -> int:
    """Fill a 7 x 7 system for a small turn and shift of the points, with Tukey's weights. Counts those that fit."""
    term, count = np.empty(7), 0
    system[:] = 0
    for row in range(len(points)):
        a, b, c = points[row, 0], points[row, 1], points[row, 2]
        x = pose[0, 0] * a + pose[0, 1] * b + pose[0, 2] * c + pose[0, 3]
        y = pose[1, 0] * a + pose[1, 1] * b + pose[1, 2] * c + pose[1, 3]
        z = pose[2, 0] * a + pose[2, 1] * b + pose[2, 2] * c + pose[2, 3]
        if abs(y) < HALF * CELL and abs(z) < HALF * CELL:
            i, j = int(y / CELL + HALF + 0.5), int(z / CELL + HALF + 0.5)
            height, by_y, by_z = field[i, j, 0], field[i, j, 1], field[i, j, 2]
            height += by_y * (y - (i - HALF) * CELL) + by_z * (z - (j - HALF) * CELL)
            nx = 1 / np.sqrt(1 + by_y * by_y + by_z * by_z)
            ny, nz, miss = -by_y * nx, -by_z * nx, (height - x) * nx
            if abs(miss) < scale:
                weight = (1 - (miss / scale) ** 2) ** 2
                term[0], term[1], term[2] = y * nz - z * ny, z * nx - height * nz, height * ny - y * nx
                term[3], term[4], term[5], term[6] = nx, ny, nz, miss
                for first in range(7):
                    for second in range(7):
                        system[first, second] += weight * term[first] * term[second]
                count += 1
    return count


@dataclass(frozen=True)
class Registration:
    surface_from_cloud: Pose
    information: np.ndarray  # 6 x 6, of a small turn and shift in the surface's frame
    count: int  # points that fit
    rms: float


@dataclass(frozen=True)
class Surface:
    """x as a function of y and z, on the grid `AXIS` by `AXIS`. NaN where it is not known."""

    height: np.ndarray

    @classmethod
    def fused(cls, points: np.ndarray) -> "Surface":
        """The median of the points in each cell, so that hands and flying pixels do not count. A cell with far fewer
        points than most is left out: what passed by may be all that it holds."""
        cells = np.rint(points[:, 1:] / CELL).astype(np.int32) + HALF
        inside = ((cells >= 0) & (cells < len(AXIS))).all(axis=1)
        cells, heights = cells[inside, 0] * len(AXIS) + cells[inside, 1], points[inside, 0]
        counts = np.bincount(cells, minlength=len(AXIS) ** 2)
        ordered = np.append(heights[np.argsort(cells + heights.astype(float) / 10)], np.nan)  # by cell, then height
        starts = counts.cumsum() - counts
        medians = (ordered[starts + (counts - 1) // 2] + ordered[starts + counts // 2]) / 2
        enough = counts > 0.3 * (counts @ counts) / max(counts.sum(), 1)
        return cls(np.where(enough, medians, np.nan).reshape(len(AXIS), -1))

    def cropped(self, keep: np.ndarray) -> "Surface":
        return Surface(np.where(keep, self.height, np.nan))

    def moved(self, new_from_old: Pose, stretch: np.ndarray | float = 1) -> "Surface":
        points = new_from_old.apply(self.points() * stretch)
        height = griddata(points[:, 1:], points[:, 0], tuple(np.meshgrid(AXIS, AXIS, indexing="ij")))
        covered = ndimage.binary_closing(np.isfinite(Surface.fused(points).height))
        return Surface(np.where(covered, height, np.nan))

    def points(self) -> np.ndarray:
        i, j = np.nonzero(np.isfinite(self.height))
        return np.column_stack([self.height[i, j], AXIS[i], AXIS[j]])

    @cached_property
    def _field(self) -> np.ndarray:
        """Height and slopes. The slopes are smoothed more: their noise would pass for shape that holds a pose."""
        slopes = np.gradient(np.where(np.isfinite(self.height), smoothed(self.height, 0.002), np.nan), CELL)
        field = np.stack([self.height, *slopes], axis=-1)
        field[~(np.hypot(*slopes) < 3)] = np.nan
        return field

    def register(self, cloud: np.ndarray, start: Pose, reach: float = 0.02, noise: float = 0.002) -> Registration:
        """ICP from `start`, on points within `reach` of the surface at first, and a few times `noise` in the end."""
        cloud, pose, system = np.ascontiguousarray(cloud, np.float32), start.as_matrix(), np.empty((7, 7))
        damping = np.diag([1e-4] * 3 + [1e-2] * 3)
        for attempt in range(20):
            scale = max(reach * 0.7**attempt, 5 * noise)
            count = _normal_equations(self._field, cloud, pose, scale, system)
            step = np.linalg.solve(system[:6, :6] + damping, system[:6, 6])
            pose = _small_motion(step) @ pose
            if scale == 5 * noise and np.abs(step).max() < 3e-4:
                break
        rms = np.sqrt(system[6, 6] / max(system[3:6, 3:6].trace(), 1))
        return Registration(Pose.from_matrix(pose), system[:6, :6] / max(rms, 2e-4) ** 2, count, float(rms))


def _small_motion(step: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = cv2.Rodrigues(step[:3])[0], step[3:]
    return matrix


def smoothed(grid: np.ndarray, sigma: float, least: float = 0.3) -> np.ndarray:
    """A Gaussian mean of a grid's known cells, wherever those are at `least` this share of the cells around."""
    known = np.isfinite(grid)
    total, weight = (ndimage.gaussian_filter(part, sigma / CELL) for part in (np.where(known, grid, 0), known * 1.0))
    return np.where(weight > least, total / np.maximum(weight, least), np.nan)
