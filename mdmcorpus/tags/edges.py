"""The compiled core: where the borders between a tag's cells should be in a picture, and where they are."""

import math
from typing import Any

import numpy as np

from mdmcorpus.geometry.jit import compiled, inlined
from mdmcorpus.geometry.projection import project_point

# A measured edge: its tag; its point on the body; where it was seen; the direction from black to white; the size
# of half a cell in pixels; its delay by the rolling shutter; the last three columns of `tag_edges`; and whether
# the picture has that edge (1), has the opposite edge (-1) or has neither (0).
TAG, X, Y, Z, U, V, NORMAL_U, NORMAL_V, HALF_CELL, DELAY, UPRIGHT, THIN, CODED, FOUND, FIELDS = range(15)

LIGHT = (np.arange(256) / 255) ** 2.2  # undoes the usual tone curve: optics blur light, not grey levels
STEEPEST = 0.2  # cosine of the largest angle at which a tag is still measured


@inlined
def _light_at(image: np.ndarray, u: float, v: float) -> float:
    column, row, one = np.uint64(np.int64(u)), np.uint64(np.int64(v)), np.uint64(1)
    right, down = u - np.int64(u), v - np.int64(v)
    a, b = LIGHT[image[row, column]], LIGHT[image[row, column + one]]
    c, d = LIGHT[image[row + one, column]], LIGHT[image[row + one, column + one]]
    top = a + (b - a) * right
    return top + (c + (d - c) * right - top) * down


@compiled
def find_edges(image: np.ndarray, edges: np.ndarray, halves: np.ndarray, fine: bool) -> None:
    """Move each edge's U, V onto the picture's edge. `halves` has half a cell towards white, and half a cell along.

    A fine search looks along two lines, and no further than it must in a large cell.
    """
    for row in range(len(edges)):
        u, v = edges[row, U], edges[row, V]
        su, sv, au, av = halves[row, 0], halves[row, 1], halves[row, 2], halves[row, 3]
        side = math.copysign(1 / math.sqrt(au * au + av * av), av * su - au * sv)
        half = (su * av - sv * au) * side
        edges[row, NORMAL_U], edges[row, NORMAL_V], edges[row, HALF_CELL], edges[row, FOUND] = (
            av * side,
            -au * side,
            half,
            0,
        )
        reach = min(1.0, 7 / half) if fine else 1.0
        su, sv, au, av = su * reach, sv * reach, au * 0.45 * fine, av * 0.45 * fine
        wide, tall = abs(su) + abs(au), abs(sv) + abs(av)
        if not (half > 0.6 and wide <= u < image.shape[1] - 1 - wide and tall <= v < image.shape[0] - 1 - tall):
            continue
        steps = min(max(int(1.6 * math.sqrt(su * su + sv * sv) + 1), 4), 10)
        stride, first, last, total, moment, swing = 2 / steps, 0.0, 0.0, 0.0, 0.0, 0.0
        for step in range(steps + 1):
            at = step * stride - 1
            light = _light_at(image, u + at * su + au, v + at * sv + av)
            if fine:
                light += _light_at(image, u + at * su - au, v + at * sv - av)
            if step:
                rise = max(light - last, 0.0) ** 2
                total, moment, swing = total + rise, moment + rise * (at - stride / 2), swing + abs(light - last)
            else:
                first = light
            last = light
        if abs(last - first) > max(0.15 * (last + first), 0.6 * swing, 2e-4):
            edges[row, FOUND] = 1 if last > first else -1
            if last > first:
                edges[row, U], edges[row, V] = u + su * moment / total, v + sv * moment / total


@inlined
def turned(pose: np.ndarray, x: float, y: float, z: float) -> tuple[float, float, float]:
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z,
    )


@inlined
def _carry(
    edges: np.ndarray, row: int, pose: np.ndarray, velocity: np.ndarray, x: float, y: float, z: float
) -> tuple[float, float, float]:
    """Move an edge's body point, which `pose` turns to x, y, z, on by its delay. Gives that move for the camera."""
    dx = edges[row, DELAY] * (velocity[1] * z - velocity[2] * y + velocity[3])
    dy = edges[row, DELAY] * (velocity[2] * x - velocity[0] * z + velocity[4])
    dz = edges[row, DELAY] * (velocity[0] * y - velocity[1] * x + velocity[5])
    for axis in range(3):
        edges[row, X + axis] += pose[0, axis] * dx + pose[1, axis] * dy + pose[2, axis] * dz
    return dx, dy, dz


@compiled
def unroll(edges: np.ndarray, pose: np.ndarray, velocity: np.ndarray) -> None:
    """Move each edge's body point to where the body had carried it when its row was exposed."""
    for row in range(len(edges)):
        x, y, z = turned(pose, edges[row, X], edges[row, Y], edges[row, Z])
        _carry(edges, row, pose, velocity, x, y, z)


@compiled
def expect(
    model: np.ndarray, lens: Any, pose: np.ndarray, velocity: np.ndarray, every: int
) -> tuple[np.ndarray, np.ndarray]:
    """Where a moving body's edges should be, and their `halves`. `model` is `TagSet.edges`."""
    edges, halves, count = np.empty((len(model), FIELDS)), np.empty((len(model), 4)), 0
    for row in range(0, len(model), every):
        ax, ay, az = turned(pose, model[row, 1], model[row, 2], model[row, 3])
        x, y, z = ax + pose[0, 3], ay + pose[1, 3], az + pose[2, 3]
        nx, ny, nz = turned(pose, model[row, 10], model[row, 11], model[row, 12])
        facing = -(nx * x + ny * y + nz * z) > STEEPEST * math.sqrt(x * x + y * y + z * z)
        if facing and z > 0 and x * x + y * y < lens.reach * z * z:
            u, v, (ux, uy, uz), (vx, vy, vz) = project_point(lens, (x, y, z))
            for column in range(4):
                edges[count, TAG + column] = model[row, column]
            for column in range(3):
                edges[count, UPRIGHT + column] = model[row, 13 + column]
            edges[count, DELAY] = lens.delay_by_u * u + lens.delay_by_v * v + lens.delay_at_origin
            x, y, z = _carry(edges, count, pose, velocity, ax, ay, az)
            edges[count, U], edges[count, V] = u + ux * x + uy * y + uz * z, v + vx * x + vy * y + vz * z
            for half in range(2):
                x, y, z = turned(pose, model[row, 4 + 3 * half], model[row, 5 + 3 * half], model[row, 6 + 3 * half])
                halves[count, 2 * half] = ux * x + uy * y + uz * z
                halves[count, 2 * half + 1] = vx * x + vy * y + vz * z
            count += 1
    return edges[:count], halves[:count]


@compiled
def usable(edges: np.ndarray, tags: int, fewest: float, most_reversed: float) -> tuple[np.ndarray, float]:
    """The found edges of those tags that show enough of them and few reversed ones; and the reversed edges in
    those tags' codes."""
    counts = np.zeros((tags, 3))
    for row in range(len(edges)):
        tag, found = int(edges[row, TAG]), edges[row, FOUND]
        counts[tag, 0] += found > 0
        counts[tag, 1] += found < 0
        counts[tag, 2] += (found < 0) * edges[row, CODED]
    against = 0.0
    for tag in range(tags):
        counts[tag, 0] *= counts[tag, 0] >= fewest and counts[tag, 1] <= most_reversed * counts[tag, 0]
        against += counts[tag, 2] * (counts[tag, 0] > 0)
    kept, count = np.empty((int(counts[:, 0].sum()), FIELDS)), 0
    for row in range(len(edges)):
        if edges[row, FOUND] > 0 and counts[int(edges[row, TAG]), 0]:
            for column in range(FIELDS):
                kept[count, column] = edges[row, column]
            count += 1
    return kept, against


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
