"""Poses as plain (..., 4, 4) matrices. Unlike a `Pose`, they are cheap to make in a loop, and NaN where unknown."""

import cv2
import numpy as np


def moved(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., n, 3) points, transformed by (..., 4, 4) matrices."""
    return points @ matrices[..., :3, :3].mT + matrices[..., None, :3, 3]


def is_known(matrices: np.ndarray) -> np.ndarray:
    """A mask of the poses that are not NaN."""
    return np.isfinite(matrices[..., 0, 0])


def matrix_of(rotation_vector: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """One pose. The vectors may be (3,) or, as OpenCV gives them, (3, 1)."""
    matrix = np.eye(4)
    matrix[:3, :3] = cv2.Rodrigues(rotation_vector)[0]
    matrix[:3, 3] = translation.ravel()
    return matrix


def turn_between(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The (3,) rotation vector that turns one pose into another, in the frame that both map to."""
    return cv2.Rodrigues(end[:3, :3] @ start[:3, :3].T)[0].ravel()
