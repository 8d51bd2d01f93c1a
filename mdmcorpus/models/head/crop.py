"""Finding the head in a depth camera's points, without any label.

Each patch of surface votes for the point that lies a head's radius behind it. Only on a head do many votes meet.
"""

import numpy as np

from mdmcorpus.geometry.lens import compiled

CELL, CELLS, MOST_CELLS = 0.025, 128, 20_000  # the space before the camera, as a grid
RADIUS, AGREEMENT = 0.085, 0.045  # metres: of a head, and within which two votes agree
REACH, BEHIND = 0.145, 0.02  # of the crop, from the head's middle
LEAST_AREA = 1.25 * np.pi * AGREEMENT**2  # that must agree; more than on a flat surface
RIVAL, NECK = 0.7, 0.4  # share of the most votes; metres from the chest to the head
FEWEST_POINTS = 100


@compiled
def _votes(points: np.ndarray) -> np.ndarray:
    """Rows x, y, z and weight. A cell's normal is that of the plane through its neighbours, and its weight is how much
    of the camera's view it fills."""
    rows, sums = np.zeros((CELLS, CELLS, CELLS // 2), np.uint16), np.zeros((MOST_CELLS + 1, 4), np.float64)
    places, count = np.empty((MOST_CELLS + 1, 3), np.int64), 0
    for x, y, z in points:
        if max(abs(x), abs(y), z) < CELL * (CELLS / 2 - 2) and z > 2 * CELL and count < MOST_CELLS:
            i, j, k = int(x / CELL + CELLS / 2), int(y / CELL + CELLS / 2), int(z / CELL)
            if not rows[i, j, k]:
                rows[i, j, k] = count = count + 1
                places[count, 0], places[count, 1], places[count, 2] = i, j, k
            row = rows[i, j, k]
            sums[row, 0] += x
            sums[row, 1] += y
            sums[row, 2] += z
            sums[row, 3] += 1
    votes = np.zeros((4, count), np.float32)
    for cell in range(1, count + 1):
        i, j, k, own = places[cell, 0], places[cell, 1], places[cell, 2], sums[cell, 3]
        x, y, z = sums[cell, 0] / own, sums[cell, 1] / own, sums[cell, 2] / own
        xx = xy = yy = xz = yz = 1e-9
        for other in rows[i - 1 : i + 2, j - 1 : j + 2, k - 1 : k + 2].flat:
            if other:
                n = sums[other, 3]
                a, b, c = sums[other, 0] / n - x, sums[other, 1] / n - y, sums[other, 2] / n - z
                xx, xy, yy, xz, yz = xx + n * a * a, xy + n * a * b, yy + n * b * b, xz + n * a * c, yz + n * b * c
        a, b, c = yz * xy - xz * yy, xz * xy - yz * xx, xx * yy - xy * xy + 1e-15
        step = RADIUS / np.sqrt(a * a + b * b + c * c)
        votes[:, cell - 1] = x + a * step, y + b * step, z + c * step, own * z * z
    return votes


@compiled
def _support(votes: np.ndarray) -> np.ndarray:
    """For each vote, the weight of those that agree with it."""
    (xs, ys, zs, weights), support = (votes[0], votes[1], votes[2], votes[3]), np.zeros(votes.shape[1], np.float32)
    for own in range(len(xs)):
        total = np.float32(0)
        for other in range(len(xs)):
            a, b, c = xs[other] - xs[own], ys[other] - ys[own], zs[other] - zs[own]
            total += weights[other] * np.float32(a * a + b * b + c * c < np.float32(AGREEMENT**2))
        support[own] = total
    return support


def find_head(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The head's points among (n, 3) in the camera's frame, and its middle. None if there is none within 1.5 m."""
    votes = _votes(points := np.ascontiguousarray(points, np.float32))
    if not votes.size:
        return None
    full = np.percentile(votes[3], 95)  # the weight of a cell that lies square to the view
    support = _support(votes := votes.compress(votes[3] > 0.1 * full, axis=1))
    if support.max() / full * CELL**2 < LEAST_AREA:
        return None
    # A chest may gather more votes than a face behind a hand, but the head is above it.
    near = np.linalg.norm(votes[:3].T - votes[:3, support.argmax()], axis=1) < NECK
    highest = votes[1, near & (support > RIVAL * support.max())].min()
    best = np.argmax(support * near * (votes[1] < highest + RADIUS))
    agreeing = np.linalg.norm(votes[:3].T - votes[:3, best], axis=1) < AGREEMENT
    middle = np.average(votes[:3, agreeing], axis=1, weights=votes[3, agreeing])
    offsets, ahead = points - middle, middle / np.linalg.norm(middle)
    head = points.compress((np.einsum("ij,ij->i", offsets, offsets) < REACH**2) & (offsets @ ahead < BEHIND), axis=0)
    return (head, middle) if len(head) >= FEWEST_POINTS else None


def head_sample(points: np.ndarray, count: int) -> np.ndarray | None:
    """So many of the head's points, in a random order that is the same every time."""
    if (found := find_head(points)) is None:
        return None
    return found[0][np.resize(np.random.default_rng(0).permutation(len(found[0])), count)]
