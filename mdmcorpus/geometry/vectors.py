"""Vector arithmetic for compiled code. Vectors are tuples, because a small array would cost an allocation.

A pose is a (4, 4) matrix. A velocity is a (6,) array: the rotation vector of the turn about the body's origin, then
the motion of that origin, both a second and along the axes of the frame that the pose maps to.
"""

import math

import numpy as np

from mdmcorpus.geometry.jit import compiled

Vector = tuple[float, float, float]


@compiled
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@compiled
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@compiled
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@compiled
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@compiled
def row_of(vectors: np.ndarray, row: int) -> Vector:
    """One of (n, 3) vectors."""
    return vectors[row, 0], vectors[row, 1], vectors[row, 2]


@compiled
def axis_of(pose: np.ndarray, axis: int) -> Vector:
    """A column of a pose's rotation."""
    return pose[0, axis], pose[1, axis], pose[2, axis]


@compiled
def translation_of(pose: np.ndarray) -> Vector:
    return pose[0, 3], pose[1, 3], pose[2, 3]


@compiled
def rotate(pose: np.ndarray, a: Vector) -> Vector:
    """`pose[:3, :3] @ a`."""
    return (
        pose[0, 0] * a[0] + pose[0, 1] * a[1] + pose[0, 2] * a[2],
        pose[1, 0] * a[0] + pose[1, 1] * a[1] + pose[1, 2] * a[2],
        pose[2, 0] * a[0] + pose[2, 1] * a[1] + pose[2, 2] * a[2],
    )


@compiled
def advance(pose: np.ndarray, velocity: np.ndarray, seconds: float) -> None:
    """Move `pose` on at a constant velocity, in place.

    Each of its axes `a` turns about the unit vector `k` by Rodrigues' formula:
    `a cos(angle) + cross(k, a) sin(angle) + k dot(k, a) (1 - cos(angle))`.
    """
    turn = scale((velocity[0], velocity[1], velocity[2]), seconds)
    angle = math.sqrt(dot(turn, turn)) + 1e-12
    k = scale(turn, 1 / angle)
    sine, cosine = math.sin(angle), math.cos(angle)
    for axis in range(3):
        a = axis_of(pose, axis)
        turned = add(add(scale(a, cosine), scale(cross(k, a), sine)), scale(k, dot(k, a) * (1 - cosine)))
        pose[0, axis], pose[1, axis], pose[2, axis] = turned
        pose[axis, 3] += velocity[3 + axis] * seconds
