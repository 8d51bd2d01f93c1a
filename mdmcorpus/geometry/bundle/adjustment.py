"""Refining all poses, and the unknown lens, together by Levenberg-Marquardt.

It minimises a Cauchy loss, the sum of `log(1 + d² / scale)`, where `d` is the length of a sighting's eight whitened
residuals. A wrong tag is wrong in all its corners, so sightings are weighted as wholes and not corner by corner.

The unknowns are in this order: each view's step, each tag's step, the lens.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mdmcorpus.geometry.bundle.model import COORDINATES, Bundle, Sightings
from mdmcorpus.geometry.bundle.reprojection import (
    LENS_UNKNOWNS,
    POSE_UNKNOWNS,
    SIGHTING_UNKNOWNS,
    linearise,
    stepped_lens,
    stepped_poses,
    view_velocities,
)
from mdmcorpus.geometry.lens import Lens

# All of these are rules of thumb.
CAUCHY_MEDIANS = 4  # the loss's scale, in median d²: a sighting with twice the median d has half the weight
LEAST_MEDIAN = 4  # of d²: half of what it would be if the covariances were right
FIRST_DAMPING, LEAST_DAMPING = 1e-5, 1e-10  # of the normal matrix's diagonal
DAMPING_FACTOR = 10
DAMPING_TRIES = 8  # in one round
RIDGE = 1e-6  # keeps the system solvable for the unknowns that no sighting touches
SETTLED_GAIN = 1e-5  # of the cost


class NormalEquations(NamedTuple):
    """`matrix @ step = -gradient`, that is `Jᵀ W J step = -Jᵀ W r`."""

    matrix: sparse.csc_array
    gradient: np.ndarray
    cauchy_scale: float  # that the weights were worked out with


class _Estimate(NamedTuple):
    view_from_world: np.ndarray
    world_from_tag: np.ndarray
    lenses: list[Lens]


def adjust(bundle: Bundle, rounds: int, fit_lens: bool = True) -> None:
    """Improve what is placed, in place. The damping also holds the world's frame, which the sightings leave free."""
    sightings = bundle.sightings[bundle.placed_sightings]
    damping = FIRST_DAMPING
    for _ in range(rounds):
        velocities = view_velocities(bundle)
        equations = normal_equations(bundle, sightings, velocities, fit_lens)
        cost = _cost(bundle, sightings, velocities, equations.cauchy_scale)
        start = _Estimate(bundle.view_from_world, bundle.world_from_tag, bundle.lenses)
        for _ in range(DAMPING_TRIES):
            # This ordering, and no pivoting, suit a symmetric positive definite matrix.
            factors = splu(damped(equations.matrix, damping), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
            _take_step(bundle, start, -factors.solve(equations.gradient))
            gain = cost - _cost(bundle, sightings, velocities, equations.cauchy_scale)
            if gain >= 0:
                break
            damping *= DAMPING_FACTOR
        else:  # no step helps
            bundle.view_from_world, bundle.world_from_tag, bundle.lenses = start
            return
        damping = max(damping / DAMPING_FACTOR, LEAST_DAMPING)
        if gain < SETTLED_GAIN * cost:
            return


def normal_equations(
    bundle: Bundle, sightings: Sightings, velocities: np.ndarray, fit_lens: bool = True
) -> NormalEquations:
    """Of placed sightings, whitened and weighted by the loss."""
    linearised = linearise(bundle, sightings, velocities)
    residuals = (sightings.whitening @ linearised.residuals[..., None])[..., 0]
    jacobians = sightings.whitening @ linearised.jacobians
    if not fit_lens:
        jacobians[..., -LENS_UNKNOWNS:] = 0

    squares = (residuals**2).sum(1)
    scale = CAUCHY_MEDIANS * max(float(np.median(squares)), LEAST_MEDIAN)
    # The numerator makes the weights about 1 if the covariances are right, when d² averages `COORDINATES`. If they
    # are too small, all weights fall alike, so the matrix's inverse stays a fair covariance.
    root_weights = np.sqrt(CAUCHY_MEDIANS * COORDINATES / (scale + squares))
    jacobian = _sparse_jacobian(bundle, sightings, jacobians * root_weights[:, None, None])
    gradient = jacobian.T @ (residuals * root_weights[:, None]).ravel()
    return NormalEquations((jacobian.T @ jacobian).tocsc(), gradient, scale)


def damped(matrix: sparse.csc_array, damping: float) -> sparse.csc_array:
    return (matrix + sparse.diags_array(damping * matrix.diagonal() + RIDGE)).tocsc()


def tag_columns(bundle: Bundle, tags: np.ndarray) -> np.ndarray:
    """The (n, 6) positions of n tags' steps among the unknowns."""
    return _pose_columns(bundle.view_count + tags)


def _pose_columns(poses: np.ndarray) -> np.ndarray:
    return POSE_UNKNOWNS * poses[:, None] + np.arange(POSE_UNKNOWNS)


def _sparse_jacobian(bundle: Bundle, sightings: Sightings, jacobians: np.ndarray) -> sparse.csr_array:
    """(n, 8, SIGHTING_UNKNOWNS) Jacobians as one (8 n, all unknowns) matrix."""
    unknowns = POSE_UNKNOWNS * (bundle.view_count + bundle.tag_count) + LENS_UNKNOWNS
    lens_columns = np.tile(np.arange(unknowns - LENS_UNKNOWNS, unknowns), (len(sightings), 1))
    columns = np.hstack([_pose_columns(sightings.view), tag_columns(bundle, sightings.tag), lens_columns])
    row_starts = np.arange(0, jacobians.size + 1, SIGHTING_UNKNOWNS)
    return sparse.csr_array(
        (jacobians.ravel(), columns.repeat(COORDINATES, axis=0).ravel(), row_starts),
        (COORDINATES * len(sightings), unknowns),
    )


def _cost(bundle: Bundle, sightings: Sightings, velocities: np.ndarray, cauchy_scale: float) -> float:
    residuals = sightings.whitening @ linearise(bundle, sightings, velocities).residuals[..., None]
    return float(np.log1p((residuals**2).sum((1, 2)) / cauchy_scale).sum())


def _take_step(bundle: Bundle, start: _Estimate, step: np.ndarray) -> None:
    """Set the bundle's unknowns to `start` after `step`."""
    pose_steps = step[:-LENS_UNKNOWNS].reshape(-1, POSE_UNKNOWNS)
    bundle.view_from_world = stepped_poses(start.view_from_world, pose_steps[: bundle.view_count])
    bundle.world_from_tag = stepped_poses(start.world_from_tag, pose_steps[bundle.view_count :])
    bundle.lenses = list(start.lenses)
    if bundle.unknown_lens is not None:
        bundle.lenses[bundle.unknown_lens] = stepped_lens(start.lenses[bundle.unknown_lens], step[-LENS_UNKNOWNS:])
