"""Lenses: OpenCV's standard and fisheye models, and the rolling shutter. `projection` has the equations."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdmcorpus.geometry.projection import PackedLens, project_points

# The direction u, v in which the sensor is read out, in a picture that was turned by 0 to 3 quarters.
READOUT_DIRECTIONS = ((0, 1), (1, 0), (0, -1), (-1, 0))

# The search for `reach`. These and the limits of Newton's method are rules of thumb.
WIDEST_ANGLE = 1.5  # radians from the optical axis: just short of a right angle
ANGLES_TRIED = 600
NEAR_PICTURE = 0.6  # of the picture's diagonal, from its centre; the corners are at 0.5

NEWTON_ROUNDS = 30
NEWTON_TOLERANCE = 1e-6  # pixels
LONGEST_NEWTON_STEP = 0.5  # at z = 1; a longer one may jump to where the model folds back


@dataclass(frozen=True)
class Lens:
    """Pixel centres are at whole numbers. `distortion` is k1, k2, p1, p2, k3, or for a fisheye k1 to k4."""

    size: tuple[int, int]  # width, height
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False
    readout: float = 0.0  # seconds from the sensor's first row to its last
    turns: int = 0  # quarter turns anticlockwise from the sensor to the picture

    @classmethod
    def pinhole(cls, size: tuple[int, int], focal: float) -> "Lens":
        width, height = size
        return cls(size, focal, focal, (width - 1) / 2, (height - 1) / 2)

    def scaled(self, size: tuple[int, int]) -> "Lens":
        """The same lens in a resized picture."""
        scale_x = size[0] / self.size[0]
        scale_y = size[1] / self.size[1]
        return replace(
            self,
            size=size,
            fx=self.fx * scale_x,
            fy=self.fy * scale_y,
            cx=(self.cx + 0.5) * scale_x - 0.5,
            cy=(self.cy + 0.5) * scale_y - 0.5,
        )

    @property
    def all_distortion(self) -> tuple[float, ...]:
        """`distortion`, with zeros for the terms of its model that it leaves out."""
        count = 4 if self.fisheye else 5
        return (*self.distortion, *[0.0] * count)[:count]

    @cached_property
    def packed(self) -> PackedLens:
        """For compiled code."""
        return self._packed_without_reach._replace(reach=self.reach)

    @cached_property
    def _packed_without_reach(self) -> PackedLens:
        """`reach` is found by projecting, so projecting has to do without it."""
        if self.fisheye:
            k1, k2, k3, k4 = self.all_distortion
            p1 = p2 = 0.0
        else:
            k1, k2, p1, p2, k3 = self.all_distortion
            k4 = 0.0
        size = np.array(self.size)
        delay_by_pixel = np.array(READOUT_DIRECTIONS[self.turns]) * self.readout / size
        # Numba would compile everything again for an int in place of a float.
        return PackedLens(
            fx=float(self.fx),
            fy=float(self.fy),
            cx=float(self.cx),
            cy=float(self.cy),
            fisheye=bool(self.fisheye),
            k1=float(k1),
            k2=float(k2),
            k3=float(k3),
            k4=float(k4),
            p1=float(p1),
            p2=float(p2),
            delay_by_u=float(delay_by_pixel[0]),
            delay_by_v=float(delay_by_pixel[1]),
            delay_at_origin=float(-delay_by_pixel @ (size - 1) / 2),
            reach=math.inf,
        )

    def delay(self, pixels: np.ndarray) -> np.ndarray:
        """How many seconds later than the frame's middle row (..., 2) pixels were exposed."""
        lens = self._packed_without_reach
        return pixels @ np.array([lens.delay_by_u, lens.delay_by_v]) + lens.delay_at_origin

    @cached_property
    def reach(self) -> float:
        """The largest (x² + y²) / z² in or near the picture. Far beyond it, a lens model folds back."""
        radii = np.tan(np.linspace(0, WIDEST_ANGLE, ANGLES_TRIED))
        points = np.column_stack([radii, np.zeros_like(radii), np.ones_like(radii)])
        pixel_radii = self.project(points)[:, 0] - self.cx
        next_folds_back = np.diff(pixel_radii) <= 0
        next_is_outside = pixel_radii[1:] > NEAR_PICTURE * math.hypot(*self.size)
        last = np.append(next_folds_back | next_is_outside, True).argmax()
        return float(radii[last] ** 2)

    def linearised(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (..., 2) pixels of (..., 3) camera-frame points, and their (..., 2, 3) Jacobians by those points."""
        flat = np.array(points, dtype=float, order="C").reshape(-1, 3)
        pixels = np.empty((len(flat), 2))
        jacobians = np.empty((len(flat), 2, 3))
        project_points(self._packed_without_reach, flat, pixels, jacobians)
        return pixels.reshape(*points.shape[:-1], 2), jacobians.reshape(*points.shape[:-1], 2, 3)

    def project(self, points: np.ndarray) -> np.ndarray:
        """The (..., 2) pixels of (..., 3) camera-frame points."""
        return self.linearised(points)[0]

    def visible_pixels(self, points: np.ndarray) -> np.ndarray:
        """`project`, with NaN for points that are not in the picture."""
        pixels = self.project(points)
        depth = points[..., 2]
        in_reach = (depth > 0) & ((points[..., :2] ** 2).sum(-1) <= self.reach * depth**2)
        in_picture = ((pixels >= -0.5) & (pixels <= np.array(self.size) - 0.5)).all(-1)
        return np.where((in_reach & in_picture)[..., None], pixels, np.nan)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The (..., 3) points at z = 1 that (..., 2) pixels see, by Newton's method."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        for _ in range(NEWTON_ROUNDS):
            projected, jacobians = self.linearised(rays)
            residuals = pixels - projected
            if not (np.abs(residuals) > NEWTON_TOLERANCE).any():
                break
            rays[..., :2] += _solve_2x2(jacobians[..., :2], residuals).clip(-LONGEST_NEWTON_STEP, LONGEST_NEWTON_STEP)
        return rays

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """(rows, columns, 3) `rays` of every pixel."""
        width, height = self.size
        pixels = np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)
        return self.rays(pixels).astype(np.float32)

    def points(self, z: np.ndarray) -> np.ndarray:
        """A depth picture as (rows, columns, 3) points."""
        return self.pixel_rays * z[..., None]


def _solve_2x2(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Cramer's rule for (..., 2, 2) matrices and (..., 2) vectors. `np.linalg.solve` would raise on a singular one."""
    (a, b), (c, d) = np.moveaxis(matrices, (-2, -1), (0, 1))
    u, v = vectors[..., 0], vectors[..., 1]
    determinant = np.maximum(a * d - b * c, 1e-9)
    return np.stack([d * u - b * v, a * v - c * u], axis=-1) / determinant[..., None]
