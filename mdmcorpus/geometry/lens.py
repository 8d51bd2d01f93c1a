"""Lenses: OpenCV's standard and fisheye models, and the rolling shutter."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mdmcorpus.geometry.jit import compiled, inlined


@inlined
def project_point(lens: Any, x: float, y: float, z: float) -> tuple[float, ...]:
    """A camera-frame point's pixel u, v, then the derivatives of u and of v by x, y and z."""
    fx, fy, cx, cy, k1, k2, p1, p2, k3, fisheye, _, _, _, _ = lens
    inverse = 1 / z
    a, b = x * inverse, y * inverse
    r2 = a * a + b * b
    if fisheye:
        r = math.sqrt(r2) + 1e-7
        angle = math.atan(r)
        t2 = angle * angle
        scale = angle * (1 + t2 * (k1 + t2 * (k2 + t2 * (p1 + t2 * p2)))) / r
        slope = (1 + t2 * (3 * k1 + t2 * (5 * k2 + t2 * (7 * p1 + t2 * 9 * p2)))) / (1 + r2)
        growth = (slope - scale) / (r * r)
        p1 = p2 = 0.0
    else:
        scale = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        growth = 2 * (k1 + r2 * (2 * k2 + 3 * k3 * r2))
    u = fx * (a * scale + 2 * p1 * a * b + p2 * (r2 + 2 * a * a)) + cx
    v = fy * (b * scale + p1 * (r2 + 2 * b * b) + 2 * p2 * a * b) + cy
    across = a * b * growth + 2 * p1 * a + 2 * p2 * b
    ux, uy = fx * inverse * (scale + a * a * growth + 2 * p1 * b + 6 * p2 * a), fx * inverse * across
    vx, vy = fy * inverse * across, fy * inverse * (scale + b * b * growth + 6 * p1 * b + 2 * p2 * a)
    return u, v, ux, uy, -ux * a - uy * b, vx, vy, -vx * a - vy * b


@compiled
def _project(lens: Any, points: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(points)):
        for column, value in enumerate(project_point(lens, points[row, 0], points[row, 1], points[row, 2])):
            out[row, column] = value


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
        return cls(size, focal, focal, (size[0] - 1) / 2, (size[1] - 1) / 2)

    def scaled(self, size: tuple[int, int]) -> "Lens":
        """The same lens in a resized picture."""
        sx, sy = size[0] / self.size[0], size[1] / self.size[1]
        centre = {"cx": (self.cx + 0.5) * sx - 0.5, "cy": (self.cy + 0.5) * sy - 0.5}
        return replace(self, size=size, fx=self.fx * sx, fy=self.fy * sy, **centre)  # type: ignore[arg-type]

    @cached_property
    def packed(self) -> tuple[float, ...]:
        """For compiled code: the model's ten numbers, the three terms of `delay`, and `reach`."""
        return (*self._model, *self._delay, self.reach)

    @cached_property
    def _model(self) -> tuple[float, ...]:
        return tuple(
            map(float, (self.fx, self.fy, self.cx, self.cy, *(*self.distortion, 0, 0, 0, 0, 0)[:5], self.fisheye))
        )

    @cached_property
    def _delay(self) -> tuple[float, float, float]:
        down = np.array([(0, 1), (1, 0), (0, -1), (-1, 0)][self.turns]) * self.readout / np.array(self.size)
        return float(down[0]), float(down[1]), float(-down @ (np.array(self.size) - 1) / 2)

    def delay(self, pixels: np.ndarray) -> np.ndarray:
        """How much later than the frame's middle row (..., 2) pixels were exposed."""
        return pixels @ np.array(self._delay[:2]) + self._delay[2]

    @cached_property
    def reach(self) -> float:
        """The largest (x² + y²) / z² in or near the picture. Far beyond it, a lens model folds back."""
        radii = np.tan(np.linspace(0, 1.5, 600))
        pixels = self.project(np.stack([radii, 0 * radii, np.ones(600)], axis=1))[:, 0] - self.cx
        beyond = (np.diff(pixels) <= 0) | (pixels[1:] > 0.6 * math.hypot(*self.size))
        return float(radii[np.append(beyond, True).argmax()] ** 2)

    def linearised(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The pixels of (..., 3) points, and their (..., 2, 3) derivatives."""
        flat = np.array(points, dtype=float, order="C").reshape(-1, 3)
        out = np.empty((len(flat), 8))
        _project((*self._model, 0.0, 0.0, 0.0, 0.0), flat, out)
        return out[:, :2].reshape(*points.shape[:-1], 2), out[:, 2:].reshape(*points.shape[:-1], 2, 3)

    def project(self, points: np.ndarray) -> np.ndarray:
        return self.linearised(points)[0]

    def visible_pixels(self, points: np.ndarray) -> np.ndarray:
        """`project`, with NaN for points that are not in the picture."""
        pixels = self.project(points)
        ahead = (points[..., 2] > 0) & ((points[..., :2] ** 2).sum(-1) <= self.reach * points[..., 2] ** 2)
        inside = ahead & ((pixels >= -0.5) & (pixels <= np.array(self.size) - 0.5)).all(-1)
        return np.where(inside[..., None], pixels, np.nan)

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """The points at z = 1 that (..., 2) pixels see, by Newton's method."""
        rays = np.ones((*pixels.shape[:-1], 3))
        rays[..., :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        for _ in range(30):
            at, slopes = self.linearised(rays)
            miss = pixels - at
            if not (np.abs(miss) > 1e-6).any():
                break
            (a, b), (c, d) = np.moveaxis(slopes[..., :2], (-2, -1), (0, 1))
            step = np.stack([d * miss[..., 0] - b * miss[..., 1], a * miss[..., 1] - c * miss[..., 0]], axis=-1)
            rays[..., :2] += (step / np.maximum(a * d - b * c, 1e-9)[..., None]).clip(-0.5, 0.5)
        return rays

    @cached_property
    def pixel_rays(self) -> np.ndarray:
        """(rows, columns, 3) `rays` of every pixel."""
        return self.rays(np.stack(np.meshgrid(np.arange(self.size[0]), np.arange(self.size[1])), axis=-1)).astype("f4")

    def points(self, z: np.ndarray) -> np.ndarray:
        """A depth picture as (rows, columns, 3) points."""
        return self.pixel_rays * z[..., None]
