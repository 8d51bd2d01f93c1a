"""How well a solved bundle knows its tags."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mdmcorpus.geometry.bundle.adjustment import LEAST_DAMPING, damped, normal_equations, tag_columns
from mdmcorpus.geometry.bundle.model import Bundle
from mdmcorpus.geometry.bundle.reprojection import POSE_UNKNOWNS, SHIFT, view_velocities

ALIGNMENT_ROUNDS = 3  # a rule of thumb
LEAST_VARIANCE = 1e-14  # square metres; rounding can make a variance negative


def tag_position_sd(bundle: Bundle) -> np.ndarray:
    """Each tag's expected RMS position error in metres, or NaN if it is not placed.

    The sightings do not fix the world's frame, so moving all tags together is no error. With `M` for those rigid
    motions and `W` for weights, `P = I - M (W M)⁺ W` removes the best-fitting one from a vector of errors, and the
    covariance `C` becomes `P C Pᵀ`. The weights favour the tags that are well known.
    """
    tags = np.flatnonzero(bundle.placed_tags)
    covariance = _position_covariance(bundle, tags)
    motions = _rigid_motions(bundle.world_from_tag[tags, :3, 3])
    weights = np.ones(len(motions))
    for _ in range(ALIGNMENT_ROUNDS):
        projection = np.eye(len(motions)) - motions @ np.linalg.pinv(motions * weights[:, None]) * weights
        diagonal = np.einsum("ij,ij->i", projection @ covariance, projection)
        variances = diagonal.reshape(-1, 3).sum(1).clip(LEAST_VARIANCE)
        weights = np.repeat(np.maximum(variances, np.median(variances)) ** -0.5, 3)
    sd = np.full(bundle.tag_count, np.nan)
    sd[tags] = np.sqrt(variances)
    return sd


def _position_covariance(bundle: Bundle, tags: np.ndarray) -> np.ndarray:
    """(3 n, 3 n), of n tags' positions: their rows and columns of the normal matrix's inverse."""
    sightings = bundle.sightings[bundle.placed_sightings]
    matrix = normal_equations(bundle, sightings, view_velocities(bundle)).matrix
    columns = tag_columns(bundle, tags)[:, SHIFT].ravel()
    unit_vectors = sparse.eye_array(matrix.shape[0], format="csc")[:, columns].toarray()
    return splu(damped(matrix, LEAST_DAMPING)).solve(unit_vectors)[columns]


def _rigid_motions(positions: np.ndarray) -> np.ndarray:
    """(3 n, 6): how (n, 3) positions move when they all turn about their mean, or all shift."""
    arms = positions - positions.mean(0)
    by_turn = np.cross(np.eye(3), arms[:, None])
    by_shift = np.tile(np.eye(3), (len(positions), 1, 1))
    return np.concatenate([by_turn, by_shift], axis=2).reshape(-1, POSE_UNKNOWNS)
