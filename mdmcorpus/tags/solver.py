"""The compiled fit of a pose to measured edges.

An edge's residual is how far from the pose's projection it was found, in pixels along its normal `n`. The model is

    residual = (Jacobian by the pose) · step + bias + n · shift + noise

Each tag has its own biases, shift and noise:

- Blur and the tone curve make black cells look smaller or larger than they are. An edge's bias is its tag's for
  upright or for level edges, plus `THIN` times a third. Edges face both ways, so biases can be told from the pose.
- The shift in the picture stands for what no averaging over the tag's edges removes: the error of its place on the
  body, and errors of lighting and compression.
- The noise is Student's t, as in `geometry.robust`.

Each round is one Gauss-Newton step with new weights. A tag's unknowns touch only its own edges, so they are
eliminated tag by tag (the Schur complement), which leaves six equations for the pose.

Loops over edges use unsigned indices: Numba then need not test for negative ones, and can vectorise.
"""

import math
from typing import NamedTuple

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.projection import PackedLens, project_point
from mdmcorpus.geometry.robust import student_weight
from mdmcorpus.geometry.vectors import add, advance, cross, rotate, scale, translation_of
from mdmcorpus.tags.edges import CODED, HALF_CELL, NORMAL_U, NORMAL_V, TAG, THIN, UPRIGHT, U, V, X, Y, Z

CORRELATED = 5.0  # neighbouring edges err alike, so a pose's variance is this many times larger; from simulation

# All of these are rules of thumb.
BIAS_SD = 0.5  # pixels: the prior of each bias
SHARED_ERROR = 0.15  # of an edge's noise: the part that all edges of its tag have in common
SHIFT_PRIOR_WEIGHT = 3  # how many times the expected variance of a tag's shift counts against its last fitted shift
NOISE_PRIOR_EDGES = 2  # a tag's last noise counts as much as this many edges
LEAST_NOISE = 0.02  # pixels
AGREEING = 0.4  # of half a cell: an edge with a smaller residual agrees with the fit
LINEAR_STEP = 0.003  # radians or metres; after a larger step, the Jacobians are worked out again
RIDGE = 1e-3  # keeps the pose's equations solvable when the edges leave it free

# The columns of `state`, a (tags, STATE) array in pixels: each tag's unknowns, then the scale of its noise.
UPRIGHT_BIAS, LEVEL_BIAS, THIN_BIAS, SHIFT_U, SHIFT_V, NOISE, STATE = range(7)
TAG_UNKNOWNS = 5

# The rows of `terms`, a (TERMS, edges) array: each edge's Jacobian by its tag's unknowns, in the order above; its
# Jacobian by the pose's step, which is a turn and a move like those of a velocity; and its residual.
POSE = TAG_UNKNOWNS
TURN_X, TURN_Y, TURN_Z, MOVE_X, MOVE_Y, MOVE_Z, RESIDUAL, TERMS = range(POSE, POSE + 8)
POSE_UNKNOWNS = 6


class Verdict(NamedTuple):
    """How well a pose fits its edges."""

    n_tags: float
    agreeing_share: float  # of the edges
    agreeing_in_codes: float  # a number of edges
    travel: float  # how far the fit moved the edges on average, in half cells
    error: float  # RMS pixels from the rigid model, over the edges that agree
    rotation_sd: float  # degrees, about all three axes together
    position_sd: float  # metres, likewise


@compiled
def solve(
    edges: np.ndarray, lens: PackedLens, tag_sd: np.ndarray, rounds: int, pose: np.ndarray, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray, Verdict]:
    """Improve `pose` and `state` in place.

    Args:
        edges: (n, FIELDS), all found, in order of tag.
        lens: the camera's.
        tag_sd: (tags,) RMS error of each tag's place on the body, in metres.
        rounds: at least 1.
        pose: (4, 4) `camera_from_body`.
        state: (tags, STATE), whose `NOISE` is above 0.

    Returns:
        The (6, 6) covariance of the pose's step, the edges' (n,) residuals less their biases, and the verdict.
    """
    count = len(edges)
    bounds = _tag_bounds(edges, len(state))
    terms = np.empty((TERMS, count))
    tag_systems = np.empty((len(state), TERMS, TERMS))
    noise = np.empty(count)  # what is left of each residual after its tag's biases and shift
    travel = np.zeros(count)  # what the steps so far have changed it by
    step = np.empty(POSE_UNKNOWNS)
    covariance = np.empty((POSE_UNKNOWNS, POSE_UNKNOWNS))

    largest_step = math.inf
    for _ in range(rounds):
        if largest_step > LINEAR_STEP:
            _linearise(edges, lens, pose, terms)
        _find_noise(terms, bounds, state, noise)
        _reduce_tags(terms, bounds, noise, tag_sd, state, tag_systems)
        largest_step = _solve_pose(tag_systems, step, covariance)
        advance(pose, step, 1.0)
        _follow_step(step, terms, travel)
        _update_tag_unknowns(tag_systems, bounds, step, state)
        _find_noise(terms, bounds, state, noise)
        _update_noise_scales(noise, bounds, state)
    residuals, verdict = _judge(edges, state, noise, travel, covariance)
    return covariance, residuals, verdict


@compiled
def _tag_bounds(edges: np.ndarray, tag_count: int) -> np.ndarray:
    """(tags + 1,) rows: a tag's edges are `edges[bounds[tag] : bounds[tag + 1]]`."""
    bounds = np.zeros(tag_count + 1, np.uint64)
    for row in range(len(edges)):
        bounds[int(edges[row, TAG]) + 1] += np.uint64(1)
    for tag in range(tag_count):
        bounds[tag + 1] += bounds[tag]
    return bounds


@compiled
def _linearise(edges: np.ndarray, lens: PackedLens, pose: np.ndarray, terms: np.ndarray) -> None:
    """Fill `terms` at this pose."""
    for row in range(len(edges)):
        arm = rotate(pose, (edges[row, X], edges[row, Y], edges[row, Z]))
        u, v, u_by_point, v_by_point = project_point(lens, add(arm, translation_of(pose)))
        normal_u, normal_v = edges[row, NORMAL_U], edges[row, NORMAL_V]
        by_point = add(scale(u_by_point, normal_u), scale(v_by_point, normal_v))
        terms[UPRIGHT_BIAS, row] = edges[row, UPRIGHT]
        terms[LEVEL_BIAS, row] = 1 - edges[row, UPRIGHT]
        terms[THIN_BIAS, row] = edges[row, THIN]
        terms[SHIFT_U, row] = normal_u
        terms[SHIFT_V, row] = normal_v
        terms[TURN_X, row], terms[TURN_Y, row], terms[TURN_Z, row] = cross(arm, by_point)
        terms[MOVE_X, row], terms[MOVE_Y, row], terms[MOVE_Z, row] = by_point
        terms[RESIDUAL, row] = normal_u * (edges[row, U] - u) + normal_v * (edges[row, V] - v)


@compiled
def _find_noise(terms: np.ndarray, bounds: np.ndarray, state: np.ndarray, noise: np.ndarray) -> None:
    """Fill `noise` with each edge's residual, less what its tag's unknowns explain."""
    for tag in range(len(state)):
        for row in range(bounds[tag], bounds[tag + 1]):
            explained = 0.0
            for unknown in range(TAG_UNKNOWNS):
                explained += state[tag, unknown] * terms[unknown, row]
            noise[row] = terms[RESIDUAL, row] - explained


@compiled
def _reduce_tags(
    terms: np.ndarray, bounds: np.ndarray, noise: np.ndarray, tag_sd: np.ndarray, state: np.ndarray, systems: np.ndarray
) -> None:
    """Fill the (tags, TERMS, TERMS) `systems` with each tag's normal equations, its own unknowns eliminated.

    The column `RESIDUAL` is their right-hand side. A tag without edges gets zeros.
    """
    weights = np.empty(len(noise))
    weighted = np.empty(len(noise))
    systems[:] = 0
    for tag in range(len(state)):
        start, end = bounds[tag], bounds[tag + 1]
        if start == end:
            continue
        system = systems[tag]
        variance = state[tag, NOISE] ** 2
        for row in range(start, end):
            weights[row] = student_weight(noise[row], variance)
        for first in range(TERMS):
            for row in range(start, end):
                weighted[row] = weights[row] * terms[first, row]
            for second in range(first + 1):
                total = 0.0
                for row in range(start, end):
                    total += weighted[row] * terms[second, row]
                system[first, second] = system[second, first] = total

        # The priors. A third of `tag_sd` squared falls on each axis. A tag that has moved loses its say.
        pixels_a_metre_squared = terms[MOVE_X, start] ** 2 + terms[MOVE_Y, start] ** 2
        expected = tag_sd[tag] ** 2 / 3 * pixels_a_metre_squared + SHARED_ERROR**2 * variance
        fitted = state[tag, SHIFT_U] ** 2 + state[tag, SHIFT_V] ** 2
        shift_variance = (SHIFT_PRIOR_WEIGHT * expected + fitted) / (SHIFT_PRIOR_WEIGHT + 1)
        for unknown in range(TAG_UNKNOWNS):
            system[unknown, unknown] += 1 / (BIAS_SD**2 if unknown < SHIFT_U else shift_variance)
        _eliminate(system, np.int64(TAG_UNKNOWNS))


@compiled
def _solve_pose(tag_systems: np.ndarray, step: np.ndarray, covariance: np.ndarray) -> float:
    """Fill the pose's `step` and `covariance` from the sum of the tags' equations. Gives the step's largest part."""
    # Elimination turns [matrix | right-hand side | identity] into [identity | step | the matrix's inverse].
    right_side, inverse = POSE_UNKNOWNS, POSE_UNKNOWNS + 1
    system = np.zeros((POSE_UNKNOWNS, inverse + POSE_UNKNOWNS))
    for row in range(POSE_UNKNOWNS):
        for tag in range(len(tag_systems)):
            for column in range(POSE_UNKNOWNS):
                system[row, column] += tag_systems[tag, POSE + row, POSE + column]
            system[row, right_side] += tag_systems[tag, POSE + row, RESIDUAL]
        system[row, row] += RIDGE
        system[row, inverse + row] = 1
    _eliminate(system, np.int64(POSE_UNKNOWNS))

    largest = 0.0
    for row in range(POSE_UNKNOWNS):
        step[row] = system[row, right_side]
        largest = max(largest, abs(step[row]))
        for column in range(POSE_UNKNOWNS):
            covariance[row, column] = system[row, inverse + column] * CORRELATED
    return largest


@compiled
def _eliminate(system: np.ndarray, count: np.int64) -> None:
    """Gauss-Jordan on a positive definite system's first unknowns. Their rows then give them, from the others.

    Numba would compile this again for each plain constant as `count`.
    """
    rows, columns = system.shape
    for pivot in range(count):
        reciprocal = 1 / system[pivot, pivot]
        for column in range(columns):
            system[pivot, column] *= reciprocal
        for row in range(rows):
            if row != pivot:
                factor = system[row, pivot]
                for column in range(columns):
                    system[row, column] -= factor * system[pivot, column]


@compiled
def _follow_step(step: np.ndarray, terms: np.ndarray, travel: np.ndarray) -> None:
    """Take the effect of the pose's step from the residuals, to first order, and add it to `travel`."""
    for axis in range(POSE_UNKNOWNS):
        amount = step[axis]
        for row in range(len(travel)):
            change = amount * terms[POSE + axis, row]
            terms[RESIDUAL, row] -= change
            travel[row] += change


@compiled
def _update_tag_unknowns(tag_systems: np.ndarray, bounds: np.ndarray, step: np.ndarray, state: np.ndarray) -> None:
    """Back-substitute the pose's step into each tag's equations."""
    for tag in range(len(state)):
        if bounds[tag] < bounds[tag + 1]:
            for unknown in range(TAG_UNKNOWNS):
                state[tag, unknown] = tag_systems[tag, unknown, RESIDUAL]
                for axis in range(POSE_UNKNOWNS):
                    state[tag, unknown] -= tag_systems[tag, unknown, POSE + axis] * step[axis]


@compiled
def _update_noise_scales(noise: np.ndarray, bounds: np.ndarray, state: np.ndarray) -> None:
    """Set each tag's `NOISE` to the robustly weighted RMS of its edges' noise."""
    for tag in range(len(state)):
        start, end = bounds[tag], bounds[tag + 1]
        if start == end:
            continue
        variance = state[tag, NOISE] ** 2
        weighted_squares = 0.0
        for row in range(start, end):
            weighted_squares += student_weight(noise[row], variance) * noise[row] * noise[row]
        degrees_of_freedom = max(float(end - start) - TAG_UNKNOWNS, 1.0)
        variance *= (weighted_squares + NOISE_PRIOR_EDGES) / (degrees_of_freedom + NOISE_PRIOR_EDGES)
        state[tag, NOISE] = max(math.sqrt(variance), LEAST_NOISE)


@compiled
def _judge(
    edges: np.ndarray, state: np.ndarray, noise: np.ndarray, travel: np.ndarray, covariance: np.ndarray
) -> tuple[np.ndarray, Verdict]:
    """The edges' residuals from the rigid model, which has the tags' biases but not their shifts; and the verdict."""
    residuals = np.empty(len(edges))
    tags = agreeing = agreeing_in_codes = agreeing_squares = total_travel = total_half_cells = 0.0
    last_tag = -1
    for row in range(len(edges)):
        tag = int(edges[row, TAG])
        tags += tag != last_tag
        last_tag = tag
        shift = edges[row, NORMAL_U] * state[tag, SHIFT_U] + edges[row, NORMAL_V] * state[tag, SHIFT_V]
        residuals[row] = noise[row] + shift
        if abs(noise[row]) < AGREEING * edges[row, HALF_CELL]:
            agreeing += 1
            agreeing_in_codes += edges[row, CODED]
            agreeing_squares += residuals[row] ** 2
        total_travel += abs(travel[row])
        total_half_cells += edges[row, HALF_CELL]

    turn_variance = move_variance = 0.0
    for axis in range(3):
        turn_variance += abs(covariance[axis, axis])
        move_variance += abs(covariance[3 + axis, 3 + axis])
    return residuals, Verdict(
        n_tags=tags,
        agreeing_share=agreeing / len(edges),
        agreeing_in_codes=agreeing_in_codes,
        travel=total_travel / total_half_cells,
        error=math.sqrt(agreeing_squares / max(agreeing, 1.0)),
        rotation_sd=math.degrees(math.sqrt(turn_variance)),
        position_sd=math.sqrt(move_variance),
    )
