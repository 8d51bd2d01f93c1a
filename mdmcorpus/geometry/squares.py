"""Poses from the corners of square tags, as 4 x 4 matrices.

A tag's frame has x to the right, y up and z out of its face. Its corners run bottom-left, bottom-right, top-right,
top-left. `rays` are the corners as a camera saw them: (..., 4, 3) points at z = 1.
"""

import cv2
import numpy as np

from mdmcorpus.geometry.pose import kabsch_matrices

CORNERS = np.array([[-0.5, -0.5, 0], [0.5, -0.5, 0], [0.5, 0.5, 0], [-0.5, 0.5, 0]])


def moved(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(..., n, 3) points, transformed by (..., 4, 4) matrices."""
    return points @ matrices[..., :3, :3].mT + matrices[..., None, :3, 3]


def corners_of(from_tag: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    return moved(from_tag, np.asarray(sizes)[..., None, None] * CORNERS)


def _matrix(turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = cv2.Rodrigues(turn)[0], shift.ravel()
    return matrix


def square_poses(rays: np.ndarray, size: float) -> np.ndarray:
    """Both `camera_from_tag` that fit one tag, the better first. Seen from afar, the two are hard to tell apart."""
    # The solver fails on a square that exactly faces it, which a tiny skew avoids.
    seen = rays[:, :2] + [[1e-8, 0], [0, 2e-8], [0, 0], [-3e-8, 0]]
    _, turns, shifts, _ = cv2.solvePnPGeneric(CORNERS * size, seen, np.eye(3), None, flags=cv2.SOLVEPNP_IPPE)
    return np.array([_matrix(turn, shift) for turn, shift in zip(turns, shifts)])


def misses(points: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """How far each tag's (..., 4, 3) camera-frame corners lie from where they were seen, at z = 1."""
    depth = np.maximum(points[..., 2:], 1e-6)
    return np.nan_to_num(np.sqrt(((points[..., :2] / depth - rays[..., :2]) ** 2).sum(-1).mean(-1)), nan=1e6)


def body_pose(
    rays: np.ndarray, camera_from_tags: np.ndarray, body_from_tags: np.ndarray, sizes: np.ndarray
) -> np.ndarray:
    """`camera_from_body` from n tags, given their (n, 2, 4, 4) `square_poses`. Wrong tags and flips are outvoted."""
    corners, seen = corners_of(body_from_tags, sizes), corners_of(camera_from_tags[:, 0], sizes)
    width = np.linalg.norm(rays[:, 0] - rays[:, 2], axis=1)
    largest = np.argsort(-width)[:6]
    singles = camera_from_tags[largest] @ np.linalg.inv(body_from_tags[largest])[:, None]
    joint = kabsch_matrices(seen.reshape(-1, 3), corners.reshape(-1, 3), np.repeat(width**2, 4))
    best, lowest = joint, np.inf
    starts = np.array([joint, *singles.reshape(-1, 4, 4)])
    for pose in starts[np.argsort(np.median(misses(moved(starts[:, None], corners), rays), axis=1))[:4]]:
        for _ in range(2):
            miss = misses(moved(pose, corners), rays)
            near = miss <= max(3 * np.median(miss), 0.02 * np.median(width))
            start = cv2.Rodrigues(pose[:3, :3])[0], pose[:3, 3:].copy()
            points, pixels = corners[near].reshape(-1, 3), rays[near, :, :2].reshape(-1, 2).copy()
            pose = _matrix(*cv2.solvePnP(points, pixels, np.eye(3), None, *start, useExtrinsicGuess=True)[1:])
        if (cost := np.log(misses(moved(pose, corners), rays) + 0.002 * width).sum()) < lowest:
            best, lowest = pose, cost
    return best
