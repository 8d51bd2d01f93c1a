"""The compiled core: finding the borders between a tag's cells in a picture, and the pose that explains them.

Blur and the tone curve make black cells look smaller or larger than they are. Borders come in both directions, so
each tag's own bias can be fitted along with the pose.
"""

import math
from typing import Any

import numpy as np

from mdmcorpus.geometry.lens import compiled, project_point

# A measured edge: its tag; its point on the body; where it was seen; the direction from black to white; the size
# of half a cell in pixels; its delay by the rolling shutter; the last three columns of `tag_edges`; and whether
# the picture has that edge (1), has the opposite edge (-1) or has neither (0).
TAG, X, Y, Z, U, V, NU, NV, HALF, DELAY, UPRIGHT, THIN, CODED, FOUND, FIELDS = range(15)

LIGHT = (np.arange(256) / 255) ** 2.2  # undoes the usual tone curve: optics blur light, not grey levels
STEEPEST = 0.2  # cosine of the largest angle at which a tag is still measured
BIAS_SD = 0.5  # pixels
SHARED_ERROR = 0.15  # the part of an edge's error that all edges of its tag have in common
CORRELATED = 5.0  # neighbouring edges err alike, so a pose's variance is larger than if they did not; from simulation
LEAST_NOISE = 0.02  # pixels


@compiled
def _light_at(image: np.ndarray, u: float, v: float) -> float:
    column, row = np.uint64(u), np.uint64(v)
    right, down, one = u - column, v - row, np.uint64(1)
    top = LIGHT[image[row, column]] * (1 - right) + LIGHT[image[row, column + one]] * right
    bottom = LIGHT[image[row + one, column]] * (1 - right) + LIGHT[image[row + one, column + one]] * right
    return top + (bottom - top) * down


@compiled
def find_edge(image: np.ndarray, edge: np.ndarray, su: float, sv: float, au: float, av: float, fine: bool) -> None:
    """Move an edge's U, V onto the picture's edge. `s` is half a cell towards white, and `a` half a cell along."""
    u, v = edge[U], edge[V]
    side = math.copysign(1 / math.sqrt(au * au + av * av), av * su - au * sv)
    edge[NU], edge[NV] = av * side, -au * side
    edge[HALF] = half = su * edge[NU] + sv * edge[NV]
    edge[FOUND] = 0
    length = math.sqrt(su * su + sv * sv)
    reach = min(1.0, 7 / half) if fine else 1.0
    su, sv, au, av = su * reach, sv * reach, au * 0.45 * fine, av * 0.45 * fine
    wide, tall = abs(su) + abs(au), abs(sv) + abs(av)
    if not (half > 0.6 and wide <= u < image.shape[1] - 1 - wide and tall <= v < image.shape[0] - 1 - tall):
        return
    steps = min(max(int(2 * length * reach + 1), 4), 12)
    first = last = total = moment = swing = 0.0
    for step in range(steps + 1):
        at = 2 * step / steps - 1
        light = _light_at(image, u + at * su + au, v + at * sv + av)
        if fine:
            light = (light + _light_at(image, u + at * su - au, v + at * sv - av)) / 2
        if step:
            rise = max(light - last, 0.0) ** 2
            total, moment, swing = total + rise, moment + rise * (at - 1 / steps), swing + abs(light - last)
        else:
            first = light
        last = light
    if abs(last - first) > max(0.15 * (last + first), 0.6 * swing, 1e-4):
        edge[FOUND] = 1 if last > first else -1
        if last > first:
            edge[U], edge[V] = u + su * moment / total, v + sv * moment / total


@compiled
def find_edges(image: np.ndarray, edges: np.ndarray, halves: np.ndarray, fine: bool) -> None:
    for row in range(len(edges)):
        find_edge(image, edges[row], halves[row, 0], halves[row, 1], halves[row, 2], halves[row, 3], fine)


@compiled
def _turned(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@compiled
def unroll(edges: np.ndarray, pose: np.ndarray, velocity: np.ndarray) -> None:
    """Move each edge's body point to where the body had carried it when its row was exposed."""
    for row in range(len(edges)):
        edge = edges[row]
        x, y, z = _turned(pose, edge[X], edge[Y], edge[Z])
        dx = edge[DELAY] * (velocity[1] * z - velocity[2] * y + velocity[3])
        dy = edge[DELAY] * (velocity[2] * x - velocity[0] * z + velocity[4])
        dz = edge[DELAY] * (velocity[0] * y - velocity[1] * x + velocity[5])
        for axis in range(3):
            edge[X + axis] += pose[0, axis] * dx + pose[1, axis] * dy + pose[2, axis] * dz


@compiled
def expect(
    model: np.ndarray,
    lens: Any,
    pose: np.ndarray,
    velocity: np.ndarray,
    every: int,
    edges: np.ndarray,
    halves: np.ndarray,
) -> int:
    """Fill `edges` and `halves` with where a body's edges should be, and count them. `model` is `TagSet.edges`."""
    count = 0
    for row in range(0, len(model), every):
        own = model[row]
        x, y, z = _turned(pose, own[1], own[2], own[3])
        x, y, z = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
        nx, ny, nz = _turned(pose, own[10], own[11], own[12])
        facing = -(nx * x + ny * y + nz * z) > STEEPEST * math.sqrt(x * x + y * y + z * z)
        if facing and z > 0 and x * x + y * y < lens[13] * z * z:
            u, v, ux, uy, uz, vx, vy, vz = project_point(lens, x, y, z)
            edge = edges[count]
            edge[TAG], edge[X], edge[Y], edge[Z] = own[0], own[1], own[2], own[3]
            edge[UPRIGHT], edge[THIN], edge[CODED] = own[13], own[14], own[15]
            edge[DELAY] = lens[10] * u + lens[11] * v + lens[12]
            unroll(edges[count : count + 1], pose, velocity)
            x, y, z = _turned(pose, edge[X] - own[1], edge[Y] - own[2], edge[Z] - own[3])
            edge[U], edge[V] = u + ux * x + uy * y + uz * z, v + vx * x + vy * y + vz * z
            for half in range(2):
                x, y, z = _turned(pose, own[4 + 3 * half], own[5 + 3 * half], own[6 + 3 * half])
                halves[count, 2 * half], halves[count, 2 * half + 1] = (
                    ux * x + uy * y + uz * z,
                    vx * x + vy * y + vz * z,
                )
            count += 1
    return count


@compiled
def best_shift(
    image: np.ndarray, edges: np.ndarray, halves: np.ndarray, step: float, reach: int
) -> tuple[float, float]:
    """The shift in pixels, on a grid, at which most expected edges have their white side brighter."""
    best, found = -1.0, (0.0, 0.0)
    for down in range(-reach, reach + 1):
        for right in range(-reach, reach + 1):
            score = 0.0
            for row in range(len(edges)):
                u, v = edges[row, U] + right * step + 0.5, edges[row, V] + down * step + 0.5
                su, sv = halves[row, 0], halves[row, 1]
                if abs(su) <= u < image.shape[1] - abs(su) and abs(sv) <= v < image.shape[0] - abs(sv):
                    white, black = float(image[int(v + sv), int(u + su)]), float(image[int(v - sv), int(u - su)])
                    score += (white - black) / (white + black + 10)
            if score > best:
                best, found = score, (right * step, down * step)
    return found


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


# What `solve` keeps for each tag: its three biases, its shift in the picture, and the noise of its edges.
OWN, NOISE, STATE = 5, 5, 6


@compiled
def solve(
    edges: np.ndarray,
    lens: Any,
    tag_sd: np.ndarray,
    rounds: int,
    pose: np.ndarray,
    state: np.ndarray,
    residuals: np.ndarray,
) -> np.ndarray:
    """Robust Gauss-Newton steps on `pose`, from edges that were found, in order of tag. Returns its covariance.

    Each tag has its own biases, noise and shift, which are eliminated tag by tag. The shift stands for what no
    averaging over its edges removes: the model's error `tag_sd`, and errors of lighting and compression.
    """
    count, size = len(edges), OWN + 7
    terms = np.zeros((count, size))  # derivatives by the tag's own unknowns and by the pose, then the residual
    systems, whole = np.zeros((len(state), size, size)), np.zeros((6, 13))
    sums, step = np.zeros((len(state), 4)), np.zeros(6)
    for _ in range(rounds):
        systems[:] = 0
        sums[:] = 0
        for row in range(count):
            edge, term = edges[row], terms[row]
            tag = int(edge[TAG])
            x, y, z = _turned(pose, edge[X], edge[Y], edge[Z])
            u, v, ux, uy, uz, vx, vy, vz = project_point(lens, x + pose[0, 3], y + pose[1, 3], z + pose[2, 3])
            nu, nv = edge[NU], edge[NV]
            a, b, c = nu * ux + nv * vx, nu * uy + nv * vy, nu * uz + nv * vz
            term[0], term[1], term[2], term[3], term[4] = edge[UPRIGHT], 1 - edge[UPRIGHT], edge[THIN], nu, nv
            term[5], term[6], term[7], term[8], term[9], term[10] = y * c - z * b, z * a - x * c, x * b - y * a, a, b, c
            term[11] = left = nu * (edge[U] - u) + nv * (edge[V] - v)
            for own in range(OWN):
                left -= term[own] * state[tag, own]
            weight = 1.25 / (state[tag, NOISE] ** 2 + left * left / 4)
            system = systems[tag]
            for first in range(size):
                weighted = weight * term[first]
                for second in range(size):
                    system[first, second] += weighted * term[second]
            sums[tag, 0] = ux
        whole[:] = 0
        for tag in range(len(state)):
            system = systems[tag]
            if sums[tag, 0]:
                shift = (tag_sd[tag] * sums[tag, 0]) ** 2 / 3 + (SHARED_ERROR * state[tag, NOISE]) ** 2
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

        for tag in range(len(state)):
            for own in range(OWN):
                state[tag, own] = systems[tag, own, 11]
                for axis in range(6):
                    state[tag, own] -= systems[tag, own, OWN + axis] * step[axis]
        for row in range(count):
            tag, left = int(edges[row, TAG]), terms[row, 11]
            for own in range(OWN):
                left -= terms[row, own] * state[tag, own]
            for axis in range(6):
                left -= terms[row, OWN + axis] * step[axis]
            residuals[row] = left
            sums[tag, 1] += 1
            sums[tag, 2] += 1.25 * left * left / (1 + left * left / (4 * state[tag, NOISE] ** 2))
        for tag in range(len(state)):
            if sums[tag, 1]:
                spare = max(sums[tag, 1] - OWN, 1.0)
                state[tag, NOISE] = max(
                    math.sqrt((sums[tag, 2] + 2 * state[tag, NOISE] ** 2) / (spare + 2)), LEAST_NOISE
                )
    return whole[:, 7:] * CORRELATED
