"""The compiled fit of a pose to measured edges.

Blur and the tone curve make black cells look smaller or larger than they are. Borders come in both directions, so
each tag's own bias can be fitted along with the pose.
"""

import math
from typing import Any

import numpy as np

from mdmcorpus.geometry.jit import compiled
from mdmcorpus.geometry.projection import project_point
from mdmcorpus.tags.edges import CODED, HALF, NU, NV, TAG, THIN, UPRIGHT, U, V, X, Y, Z, turned

BIAS_SD = 0.5  # pixels
SHARED_ERROR = 0.15  # the part of an edge's error that all edges of its tag have in common
CORRELATED = 5.0  # neighbouring edges err alike, so a pose's variance is larger than if they did not; from simulation
LEAST_NOISE = 0.02  # pixels
CLOSE = 0.4  # of half a cell: an edge this near its tag agrees with it
LINEAR = 0.003  # radians or metres; after a larger step, the derivatives are worked out again

# What `solve` keeps for each tag: its three biases, its shift in the picture, and the noise of its edges.
OWN, NOISE, STATE = 5, 5, 6
TERMS = OWN + 7  # of an edge: derivatives by its tag's own unknowns and by the pose, then its residual


@compiled
def _eliminate(system: np.ndarray, count: int) -> None:
    """Gauss-Jordan on a positive definite system's first unknowns. Their rows then give them, from the others."""
    for pivot in range(count):
        scale = 1 / system[pivot, pivot]
        for column in range(system.shape[1]):
            system[pivot, column] *= scale
        for row in range(system.shape[0]):
            if row != pivot:
                factor = system[row, pivot]
                for column in range(system.shape[1]):
                    system[row, column] -= factor * system[pivot, column]


@compiled
def _turn(pose: np.ndarray, x: float, y: float, z: float) -> None:
    angle = math.sqrt(x * x + y * y + z * z) + 1e-12
    x, y, z, sine, cosine = x / angle, y / angle, z / angle, math.sin(angle), math.cos(angle)
    for axis in range(3):
        a, b, c = pose[0, axis], pose[1, axis], pose[2, axis]
        along = (x * a + y * b + z * c) * (1 - cosine)
        pose[0, axis] = a * cosine + (y * c - z * b) * sine + x * along
        pose[1, axis] = b * cosine + (z * a - x * c) * sine + y * along
        pose[2, axis] = c * cosine + (x * b - y * a) * sine + z * along


@compiled
def advance(pose: np.ndarray, velocity: np.ndarray, seconds: float) -> None:
    _turn(pose, velocity[0] * seconds, velocity[1] * seconds, velocity[2] * seconds)
    for axis in range(3):
        pose[axis, 3] += velocity[3 + axis] * seconds


@compiled
def _linearise(edges: np.ndarray, lens: Any, pose: np.ndarray, terms: np.ndarray) -> None:
    for row in range(len(edges)):
        x, y, z = turned(pose, edges[row, X], edges[row, Y], edges[row, Z])
        u, v, (ux, uy, uz), (vx, vy, vz) = project_point(lens, (x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]))
        nu, nv, upright = edges[row, NU], edges[row, NV], edges[row, UPRIGHT]
        a, b, c = nu * ux + nv * vx, nu * uy + nv * vy, nu * uz + nv * vz
        terms[0, row], terms[1, row], terms[2, row] = upright, 1 - upright, edges[row, THIN]
        terms[3, row], terms[4, row] = nu, nv
        terms[5, row], terms[6, row], terms[7, row] = y * c - z * b, z * a - x * c, x * b - y * a
        terms[8, row], terms[9, row], terms[10, row] = a, b, c
        terms[11, row] = nu * (edges[row, U] - u) + nv * (edges[row, V] - v)


@compiled
def _subtract(terms: np.ndarray, first: int, amounts: np.ndarray, start: int, end: int, left: np.ndarray) -> None:
    """Take some terms' effect from the residuals of a run of edges. Unsigned indices let such loops be vectorised."""
    for term in range(len(amounts)):
        amount = amounts[term]
        for row in range(np.uint64(start), np.uint64(end)):
            left[row] -= amount * terms[first + term, row]


@compiled
def _normal_equations(terms: np.ndarray, start: int, end: int, scratch: np.ndarray, system: np.ndarray) -> None:
    """Of a run of edges, whose weights are in the first row of `scratch`."""
    for first in range(TERMS):
        for row in range(np.uint64(start), np.uint64(end)):
            scratch[1, row] = scratch[0, row] * terms[first, row]
        for second in range(first + 1):
            total = 0.0
            for row in range(np.uint64(start), np.uint64(end)):
                total += scratch[1, row] * terms[second, row]
            system[first, second] = system[second, first] = total


@compiled
def solve(
    edges: np.ndarray, lens: Any, tag_sd: np.ndarray, rounds: int, pose: np.ndarray, state: np.ndarray
) -> tuple[np.ndarray, np.ndarray, tuple[float, ...]]:
    """Robust Gauss-Newton steps on `pose`, from edges that were found, in order of tag.

    Each tag has its own biases, noise and shift, which are eliminated tag by tag. The shift stands for what no
    averaging over its edges removes: the model's error `tag_sd`, and errors of lighting and compression.
    Returns the pose's covariance, each edge's distance from the rigid model, and the values of a `Verdict`.
    """
    count, tags = len(edges), len(state)
    starts = np.zeros(tags + 1, np.int64)
    for row in range(count):
        starts[int(edges[row, TAG]) + 1] += 1
    for tag in range(tags):
        starts[tag + 1] += starts[tag]
    terms, scratch, left, travel = np.empty((TERMS, count)), np.empty((2, count)), np.empty(count), np.zeros(count)
    systems, whole, step = np.empty((tags, TERMS, TERMS)), np.empty((6, 13)), np.ones(6)
    for _ in range(rounds):
        if max(abs(step[0]), abs(step[1]), abs(step[2]), abs(step[3]), abs(step[4]), abs(step[5])) > LINEAR:
            _linearise(edges, lens, pose, terms)
        whole[:] = 0
        for tag in range(tags):
            start, end, system = starts[tag], starts[tag + 1], systems[tag]
            if start < end:
                variance = state[tag, NOISE] ** 2
                for row in range(np.uint64(start), np.uint64(end)):
                    left[row] = terms[11, row]
                _subtract(terms, 0, state[tag, :OWN], start, end, left)
                for row in range(np.uint64(start), np.uint64(end)):
                    scratch[0, row] = 1.25 / (variance + left[row] * left[row] / 4)
                _normal_equations(terms, start, end, scratch, system)
                shift = (
                    tag_sd[tag] ** 2 * (terms[8, start] ** 2 + terms[9, start] ** 2) / 3 + SHARED_ERROR**2 * variance
                )
                shift = (3 * shift + state[tag, 3] ** 2 + state[tag, 4] ** 2) / 4  # a tag that moved loses its say
                for own in range(OWN):
                    system[own, own] += 1 / (BIAS_SD**2 if own < 3 else shift)
                _eliminate(system, OWN)
                for first in range(6):
                    for second in range(7):
                        whole[first, second] += system[OWN + first, OWN + second]
        for axis in range(6):
            whole[axis, axis] += 1e-3
            whole[axis, 7 + axis] = 1
        _eliminate(whole, 6)
        for axis in range(6):
            step[axis] = whole[axis, 6]
        advance(pose, step, 1.0)
        _subtract(terms, OWN, step, 0, count, terms[11])
        _subtract(terms, OWN, step, 0, count, travel)

        for tag in range(tags):
            start, end = starts[tag], starts[tag + 1]
            if start < end:
                for own in range(OWN):
                    state[tag, own] = systems[tag, own, 11]
                    for axis in range(6):
                        state[tag, own] -= systems[tag, own, OWN + axis] * step[axis]
                for row in range(np.uint64(start), np.uint64(end)):
                    left[row] = terms[11, row]
                _subtract(terms, 0, state[tag, :OWN], start, end, left)
                variance, total = state[tag, NOISE] ** 2, 0.0
                for row in range(np.uint64(start), np.uint64(end)):
                    total += 1.25 * left[row] * left[row] / (1 + left[row] * left[row] / (4 * variance))
                state[tag, NOISE] = max(
                    math.sqrt((total + 2 * variance) / (max(end - start - OWN, 1) + 2)), LEAST_NOISE
                )

    seen = close = coded = squares = moved = halves = 0.0
    for row in range(count):
        tag = int(edges[row, TAG])
        agrees = abs(left[row]) < CLOSE * edges[row, HALF]
        left[row] += terms[3, row] * state[tag, 3] + terms[4, row] * state[tag, 4]
        seen, close, coded = seen + (row == starts[tag]), close + agrees, coded + agrees * edges[row, CODED]
        squares, moved, halves = squares + agrees * left[row] ** 2, moved + abs(travel[row]), halves + edges[row, HALF]
    covariance, turn, place = np.empty((6, 6)), 0.0, 0.0
    for first in range(6):
        for second in range(6):
            covariance[first, second] = whole[first, 7 + second] * CORRELATED
    for axis in range(3):
        turn, place = turn + abs(covariance[axis, axis]), place + abs(covariance[3 + axis, 3 + axis])
    error = math.sqrt(squares / max(close, 1.0))
    return covariance, left, (seen, close / count, coded, moved / halves, error, math.degrees(turn**0.5), place**0.5)
