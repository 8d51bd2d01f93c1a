"""Rigid poses, named `target_from_source`, and their table columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import RigidTransform as Pose
from scipy.spatial.transform import Rotation

__all__ = ["Pose", "Rotation"]

POSITION = ["x", "y", "z"]
QUATERNION = ["qx", "qy", "qz", "qw"]
ANGLES = ["yaw", "pitch", "roll"]

# The axes of a camera that looks along the cabin's x with z up in its picture.
FORWARD_FROM_CAMERA = Pose.from_rotation(Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]]))
# The rotation of a head that faces a camera, upright in its picture.
CAMERA_FROM_FACING = Rotation.from_matrix([[0, 1, 0], [0, 0, -1], [-1, 0, 0]])

# `usual_rotation` narrows its kernel step by step, so that it finds the main mode. Both are rules of thumb.
WIDEST_KERNEL = 30  # degrees
KERNEL_STEPS = 12


def pose_of(rows: Any) -> Pose:
    """The poses in a table's rows, or the pose in one row. None may be null."""
    position = np.array(rows[POSITION], dtype=float)
    quaternion = np.array(rows[QUATERNION], dtype=float)
    return Pose.from_components(position, Rotation.from_quat(quaternion))


def columns_of(pose: Pose, known: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Table columns for poses. With a mask, the poses fill its true rows and the others are NaN."""
    values = np.atleast_2d(np.concatenate([pose.translation, pose.rotation.as_quat(canonical=True)], axis=-1))
    if known is not None:
        values = spread(values, known)
    return dict(zip(POSITION + QUATERNION, values.T))


def spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` on the true rows of a mask, NaN on the others."""
    full = np.full((len(known), *values.shape[1:]), np.nan)
    full[known] = values
    return full


def stack(poses: Iterable[Pose]) -> Pose:
    """Single poses as one `Pose` of that length, which may be 0."""
    return Pose.from_matrix(np.array([pose.as_matrix() for pose in poses]).reshape(-1, 4, 4))


def from_step(step: np.ndarray) -> Pose:
    """Poses from (..., 6) rotation vectors and translations."""
    return Pose.from_components(np.array(step[..., 3:]), Rotation.from_rotvec(np.array(step[..., :3])))


def as_step(pose: Pose) -> np.ndarray:
    """The inverse of `from_step`."""
    return np.concatenate([pose.rotation.as_rotvec(), pose.translation], axis=-1)


def angles_of(rotation: Rotation) -> np.ndarray:
    """(..., 3) yaw, pitch and roll in degrees: intrinsic z-y'-x''."""
    return rotation.as_euler("ZYX", degrees=True, suppress_warnings=True)


def from_angles(angles: ArrayLike) -> Rotation:
    """The inverse of `angles_of`."""
    return Rotation.from_euler("ZYX", np.array(angles, dtype=float), degrees=True)


def degrees_between(first: Rotation, second: Rotation) -> Any:
    """The angle of the turn from one to the other: a float for single rotations, else an array."""
    return np.degrees((first * second.inv()).magnitude())


def direction_of(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Azimuth and elevation of (n, 3) vectors, in degrees."""
    x, y, z = vectors.T
    return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))


def unit_vectors(angles: np.ndarray) -> np.ndarray:
    """The directions of (..., 2) azimuths and elevations."""
    azimuth, elevation = np.moveaxis(np.radians(angles), -1, 0)
    return np.stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)], axis=-1
    )


def slerp(first: Rotation, second: Rotation, share: np.ndarray) -> Rotation:
    """For each of n pairs, the rotation that lies `share` of the way along the shortest turn from first to second."""
    return first * Rotation.from_rotvec((first.inv() * second).as_rotvec() * share[:, None])


def kabsch(target: np.ndarray, source: np.ndarray, weights: np.ndarray | None = None) -> Pose:
    """The least-squares `target_from_source` of paired (n, 3) points."""
    if weights is None:
        weights = np.ones(len(target))
    return Pose.from_matrix(kabsch_matrices(target, source, weights))


def kabsch_matrices(target: np.ndarray, source: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`kabsch` as (..., 4, 4) matrices, for any number of (..., n) weightings at once.

    The Kabsch algorithm: if `U S Vᵀ` is the singular value decomposition of the points' weighted cross-covariance,
    the rotation is `U diag(1, 1, det(U Vᵀ)) Vᵀ`. The determinant rules out a reflection.
    """
    shares = (weights / weights.sum(-1, keepdims=True))[..., None]
    target_mean = (shares * target).sum(-2, keepdims=True)
    source_mean = (shares * source).sum(-2, keepdims=True)
    cross_covariance = (shares * (target - target_mean)).mT @ (source - source_mean)
    u, _, vt = np.linalg.svd(cross_covariance)
    u[..., 2] *= np.linalg.det(u @ vt)[..., None]
    rotations = u @ vt
    matrices = np.tile(np.eye(4), (*weights.shape[:-1], 1, 1))
    matrices[..., :3, :3] = rotations
    matrices[..., :3, 3] = (target_mean - source_mean @ rotations.mT)[..., 0, :]
    return matrices


def usual_rotation(rotations: Rotation, width_degrees: float = 4) -> Rotation:
    """The rotation around which most of them gather. Glances pull a mean aside, but not this mode.

    It is found by mean shift: each step takes the mean with weights that fall off around the last one.
    """
    mode = rotations.mean()
    for width in np.geomspace(WIDEST_KERNEL, width_degrees, KERNEL_STEPS):
        distances = degrees_between(rotations, mode) / width
        mode = rotations.mean(weights=1 / (1 + distances**2) ** 3)
    return mode
