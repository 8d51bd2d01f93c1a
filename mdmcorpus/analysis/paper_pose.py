"""The corpus paper's estimator of cap pose: a pose for each tag, Kabsch on their corners, and outliers removed."""

import numpy as np

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.geometry.pose import kabsch_matrices
from mdmcorpus.geometry.squares import corners_of, moved, square_poses

GOOD_ENOUGH = 0.002  # metres of mean corner error; the paper does not state its threshold


def paper_poses(lens: Lens, pixels: np.ndarray, model: np.ndarray, subsets: np.ndarray) -> np.ndarray:
    """`camera_from_cap` for each row of the (m, n) mask `subsets`, from n tags' detected and modelled corners."""
    sizes = np.linalg.norm(model[:, 0] - model[:, 1], axis=1)
    singles = np.array([square_poses(rays, size)[0] for rays, size in zip(lens.rays(pixels), sizes)])
    seen, model = corners_of(singles, sizes).reshape(-1, 3), model.reshape(-1, 3)
    kept, rows = np.repeat(subsets, 4, axis=1).astype(float), np.arange(len(subsets))
    while True:
        poses = kabsch_matrices(seen, model, kept)
        errors = np.linalg.norm(moved(poses, model) - seen, axis=-1) * kept
        unsettled = (errors.sum(1) > GOOD_ENOUGH * kept.sum(1)) & (kept.sum(1) > np.maximum(4, 2 * subsets.sum(1)))
        if not unsettled.any():
            return poses
        kept[rows[unsettled], errors[unsettled].argmax(1)] = 0
