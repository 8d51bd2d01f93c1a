"""The compiled projection of one point, with its Jacobian.

The point x, y, z lies at `a = x / z`, `b = y / z` in an ideal pinhole's picture, at the radius `r`. OpenCV's two
models then put it at

    u = fx (a gain + 2 p1 a b + p2 (r² + 2 a²)) + cx
    v = fy (b gain + 2 p2 a b + p1 (r² + 2 b²)) + cy

    standard:  gain = 1 + k1 r² + k2 r⁴ + k3 r⁶
    fisheye:   gain = t (1 + k1 t² + k2 t⁴ + k3 t⁶ + k4 t⁸) / r,  where t = atan(r) and p1 = p2 = 0
"""

import math
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.jit import compiled, inlined
from mdmcorpus.geometry.vectors import Vector


class PackedLens(NamedTuple):
    """A `Lens` as plain numbers, which compiled code can take."""

    fx: float
    fy: float
    cx: float
    cy: float
    fisheye: bool
    k1: float
    k2: float
    k3: float
    k4: float
    p1: float
    p2: float
    # The pixel u, v is exposed `delay_by_u * u + delay_by_v * v + delay_at_origin` seconds after the middle row.
    delay_by_u: float
    delay_by_v: float
    delay_at_origin: float
    reach: float  # see `Lens.reach`


class Projection(NamedTuple):
    u: float
    v: float
    u_by_point: Vector  # the derivatives of u by x, y and z
    v_by_point: Vector


@inlined
def project_point(lens: PackedLens, point: Vector) -> Projection:
    """Where a camera-frame point appears."""
    x, y, z = point
    inverse_z = 1 / z
    a, b = x * inverse_z, y * inverse_z
    r2 = a * a + b * b
    k1, k2, k3, k4, p1, p2 = lens.k1, lens.k2, lens.k3, lens.k4, lens.p1, lens.p2

    # `gain_slope` is (d gain / d r) / r, so that d gain / d a = a gain_slope.
    if lens.fisheye:
        r = math.sqrt(r2) + 1e-7
        t = math.atan(r)
        t2 = t * t
        gain = t * (1 + t2 * (k1 + t2 * (k2 + t2 * (k3 + t2 * k4)))) / r
        distorted_r_by_r = (1 + t2 * (3 * k1 + t2 * (5 * k2 + t2 * (7 * k3 + t2 * 9 * k4)))) / (1 + r2)
        gain_slope = (distorted_r_by_r - gain) / (r * r)
    else:
        gain = 1 + r2 * (k1 + r2 * (k2 + r2 * k3))
        gain_slope = 2 * (k1 + r2 * (2 * k2 + 3 * k3 * r2))
    u = lens.fx * (a * gain + 2 * p1 * a * b + p2 * (r2 + 2 * a * a)) + lens.cx
    v = lens.fy * (b * gain + p1 * (r2 + 2 * b * b) + 2 * p2 * a * b) + lens.cy

    mixed = a * b * gain_slope + 2 * p1 * a + 2 * p2 * b
    u_by_x = lens.fx * inverse_z * (gain + a * a * gain_slope + 2 * p1 * b + 6 * p2 * a)
    u_by_y = lens.fx * inverse_z * mixed
    v_by_x = lens.fy * inverse_z * mixed
    v_by_y = lens.fy * inverse_z * (gain + b * b * gain_slope + 6 * p1 * b + 2 * p2 * a)
    u_by_z = -u_by_x * a - u_by_y * b
    v_by_z = -v_by_x * a - v_by_y * b
    return Projection(u, v, (u_by_x, u_by_y, u_by_z), (v_by_x, v_by_y, v_by_z))


@compiled
def project_points(lens: PackedLens, points: np.ndarray, pixels: np.ndarray, jacobians: np.ndarray) -> None:
    """Fill the (n, 2) `pixels` and (n, 2, 3) `jacobians` of (n, 3) points."""
    for row in range(len(points)):
        projection = project_point(lens, (points[row, 0], points[row, 1], points[row, 2]))
        pixels[row, 0] = projection.u
        pixels[row, 1] = projection.v
        for axis in range(3):
            jacobians[row, 0, axis] = projection.u_by_point[axis]
            jacobians[row, 1, axis] = projection.v_by_point[axis]
