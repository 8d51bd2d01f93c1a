"""The corpus paper's estimator of cap pose: a pose for each tag, Kabsch on their corners, and outliers removed.

See section IV-A of "The multimodal driver monitoring database: A naturalistic corpus to study driver attention".
"""

import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.matrices import moved
from mdmcorpus.geometry.pose import kabsch_matrices
from mdmcorpus.geometry.squares import all_square_poses, corners_of

# The paper states neither its threshold nor when it gives up, so these are guesses.
GOOD_ENOUGH = 0.002  # metres of mean corner error
FEWEST_CORNERS = 4
LEAST_KEPT_SHARE = 0.5  # of a subset's corners


def paper_poses(lens: Lens, pixels: np.ndarray, model: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """(m, 4, 4) `camera_from_cap`, one for each subset of n tags.

    Args:
        lens: the camera's.
        pixels: (n, 4, 2) corners, as the detector found them.
        model: (n, 4, 3) corners in the cap's frame.
        subsets: an (m, n) mask.
    """
    sizes = np.linalg.norm(model[:, 0] - model[:, 1], axis=1)
    camera_from_tags = all_square_poses(lens.rays(pixels), sizes)[:, 0]
    camera_corners = corners_of(camera_from_tags, sizes).reshape(-1, 3)
    cap_corners = model.reshape(-1, 3)
    kept = np.repeat(subsets, 4, axis=1).astype(float)  # (m, 4 n) weights of the corners, 1 or 0
    fewest = np.maximum(FEWEST_CORNERS, LEAST_KEPT_SHARE * kept.sum(1))
    while True:
        poses = kabsch_matrices(camera_corners, cap_corners, kept)
        errors = np.linalg.norm(moved(poses, cap_corners) - camera_corners, axis=-1) * kept
        counts = kept.sum(1)
        unsettled = np.flatnonzero((errors.sum(1) > GOOD_ENOUGH * counts) & (counts > fewest))
        if not len(unsettled):
            return poses
        worst_corners = errors[unsettled].argmax(1)
        kept[unsettled, worst_corners] = 0
