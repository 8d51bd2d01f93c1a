"""Poses from the corners of square tags, as 4 x 4 matrices.

A tag's frame has x to the right, y up and z out of its face. Its corners run bottom-left, bottom-right, top-right,
top-left. `rays` are the corners as a camera saw them: (..., 4, 3) points at z = 1.
"""

import cv2
import numpy as np

from mdmcorpus.geometry.matrices import matrix_of, moved
from mdmcorpus.geometry.pose import kabsch_matrices

CORNERS = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])  # of a tag of size 1

# OpenCV's solver fails on a square that exactly faces it, which this skew of the rays avoids.
TINY_SKEW = np.array([[1e-8, 0], [0, 2e-8], [0, 0], [-3e-8, 0]])
UNKNOWN_ERROR = 1e6  # at z = 1: stands for the error of a NaN pose, so that any other pose beats it

# The search of `body_pose`. All are rules of thumb.
PROPOSING_TAGS = 6  # the largest in the picture each propose two poses
REFINED_POSES = 4  # the best of those proposed
REFINING_ROUNDS = 2
INLIER_MEDIANS = 3  # a tag is an inlier within this many median errors,
INLIER_DIAGONALS = 0.02  # or within this share of the median tag's diagonal
NEGLIGIBLE_DIAGONALS = 0.002  # a smaller error than this share of its tag's diagonal is no merit


def corners_of(from_tag: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The (..., 4, 3) corners of tags with these (..., 4, 4) poses and (...) sizes."""
    return moved(from_tag, np.asarray(sizes)[..., None, None] * CORNERS)


def square_poses(rays: np.ndarray, size: float) -> np.ndarray:
    """Both `camera_from_tag` that fit one tag's (4, 3) rays, as (2, 4, 4), the better first.

    They are tilted either way from the line of sight. Seen from afar, the two are hard to tell apart.
    """
    _, rotation_vectors, translations, _ = cv2.solvePnPGeneric(
        CORNERS * size, rays[:, :2] + TINY_SKEW, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE
    )
    return np.array([matrix_of(*solution) for solution in zip(rotation_vectors, translations)])


def all_square_poses(rays: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The (n, 2, 4, 4) `square_poses` of n tags."""
    return np.array([square_poses(tag_rays, size) for tag_rays, size in zip(rays, sizes)])


def corner_errors(corners: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """The (...) RMS distance at z = 1 between each tag's (..., 4, 3) camera-frame corners and its rays."""
    depth = np.maximum(corners[..., 2:], 1e-6)
    residuals = corners[..., :2] / depth - rays[..., :2]
    return np.nan_to_num(np.sqrt((residuals**2).sum(-1).mean(-1)), nan=UNKNOWN_ERROR)


def body_pose(
    rays: np.ndarray, camera_from_tags: np.ndarray, body_from_tags: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """`camera_from_body` from n tags. Wrong tags and flipped poses are outvoted.

    Args:
        rays: (n, 4, 3).
        camera_from_tags: (n, 2, 4, 4), from `all_square_poses`.
        body_from_tags: (n, 4, 4).
        sizes: (n,).
    """
    corners = corners_of(body_from_tags, sizes)
    diagonals = np.linalg.norm(rays[:, 0] - rays[:, 2], axis=1)

    # One pose is proposed by all the tags together, and others by single tags.
    seen_corners = corners_of(camera_from_tags[:, 0], sizes)
    joint = kabsch_matrices(seen_corners.reshape(-1, 3), corners.reshape(-1, 3), np.repeat(diagonals**2, 4))
    largest = np.argsort(-diagonals)[:PROPOSING_TAGS]
    singles = camera_from_tags[largest] @ np.linalg.inv(body_from_tags[largest])[:, None]
    proposed = np.array([joint, *singles.reshape(-1, 4, 4)])
    median_errors = np.median(corner_errors(moved(proposed[:, None], corners), rays), axis=1)

    best_pose = joint
    lowest_cost = np.inf
    for start in proposed[np.argsort(median_errors)[:REFINED_POSES]]:
        pose = _refined(start, corners, rays, INLIER_DIAGONALS * np.median(diagonals))
        # With logarithms, fitting most tags well counts for more than missing one by far.
        cost = np.log(corner_errors(moved(pose, corners), rays) + NEGLIGIBLE_DIAGONALS * diagonals).sum()
        if cost < lowest_cost:
            best_pose = pose
            lowest_cost = cost
    return best_pose


def _refined(pose: np.ndarray, corners: np.ndarray, rays: np.ndarray, tolerance: float) -> np.ndarray:
    """`pose`, fitted to the rays of those tags whose (n, 4, 3) body-frame corners it already puts near them."""
    for _ in range(REFINING_ROUNDS):
        errors = corner_errors(moved(pose, corners), rays)
        inliers = errors <= max(INLIER_MEDIANS * np.median(errors), tolerance)
        _, rotation_vector, translation = cv2.solvePnP(
            corners[inliers].reshape(-1, 3),
            rays[inliers, :, :2].reshape(-1, 2).copy(),
            np.eye(3),
            None,
            cv2.Rodrigues(pose[:3, :3])[0],
            pose[:3, 3:].copy(),
            useExtrinsicGuess=True,
        )
        pose = matrix_of(rotation_vector, translation)
    return pose
