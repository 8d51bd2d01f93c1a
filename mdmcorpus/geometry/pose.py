"""Rigid poses, named `target_from_source`, and their table columns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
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


def pose_of(rows: Any) -> Pose:
    """The poses in a table's rows, or the pose in one row. None may be null."""
    position, quaternion = (np.array(rows[names], dtype=float) for names in (POSITION, QUATERNION))
    return Pose.from_components(position, Rotation.from_quat(quaternion))


def columns_of(pose: Pose, known: np.ndarray | None = None) -> dict[str, np.ndarray]:
    """Table columns for poses. With a mask, the poses fill its true rows and the others are NaN."""
    values = np.atleast_2d(np.concatenate([pose.translation, pose.rotation.as_quat(canonical=True)], axis=-1))
    return dict(zip(POSITION + QUATERNION, (values if known is None else spread(values, known)).T))


def spread(values: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`values` on the true rows of a mask, NaN on the others."""
    full = np.full((len(known), *values.shape[1:]), np.nan)
    full[known] = values
    return full


def stack(poses: Iterable[Pose]) -> Pose:
    return Pose.from_matrix(np.array([pose.as_matrix() for pose in poses]).reshape(-1, 4, 4))


def from_step(step: np.ndarray) -> Pose:
    """Poses from (..., 6) rotation vectors and translations."""
    return Pose.from_components(np.array(step[..., 3:]), Rotation.from_rotvec(np.array(step[..., :3])))


def as_step(pose: Pose) -> np.ndarray:
    return np.concatenate([pose.rotation.as_rotvec(), pose.translation], axis=-1)


def angles_of(rotation: Rotation) -> np.ndarray:
    """(..., 3) yaw, pitch and roll in degrees: intrinsic z-y'-x''."""
    return rotation.as_euler("ZYX", degrees=True, suppress_warnings=True)


def from_angles(angles: Any) -> Rotation:
    return Rotation.from_euler("ZYX", np.array(angles, dtype=float), degrees=True)


def degrees_between(first: Rotation, second: Rotation) -> Any:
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
    return first * Rotation.from_rotvec((first.inv() * second).as_rotvec() * share[:, None])


def kabsch(target: np.ndarray, source: np.ndarray, weights: np.ndarray | None = None) -> Pose:
    """The least-squares `target_from_source` of paired (n, 3) points."""
    return Pose.from_matrix(kabsch_matrices(target, source, np.ones(len(target)) if weights is None else weights))


def kabsch_matrices(target: np.ndarray, source: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`kabsch` as (..., 4, 4) matrices, for any number of (..., n) weightings at once."""
    share = (weights / weights.sum(-1, keepdims=True))[..., None]
    target_mean, source_mean = (share * target).sum(-2, keepdims=True), (share * source).sum(-2, keepdims=True)
    left, _, right = np.linalg.svd((share * (target - target_mean)).mT @ (source - source_mean))
    left[..., 2] *= np.linalg.det(left @ right)[..., None]
    matrices = np.tile(np.eye(4), (*weights.shape[:-1], 1, 1))
    matrices[..., :3, :3] = left @ right
    matrices[..., :3, 3] = (target_mean - source_mean @ matrices[..., :3, :3].mT)[..., 0, :]
    return matrices


def usual_rotation(rotations: Rotation, width_degrees: float = 4) -> Rotation:
    """The rotation around which most of them gather. Glances pull a mean aside, but not this mode."""
    mode = rotations.mean()
    for width in np.geomspace(30, width_degrees, 12):
        mode = rotations.mean(weights=1 / (1 + (degrees_between(rotations, mode) / width) ** 2) ** 3)
    return mode
