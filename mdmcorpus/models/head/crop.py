"""Finding the head in a depth camera's points, without any label.

Each patch of surface votes for the point that lies a head's radius behind it. Only on a head do many votes meet.
Points are in metres in the camera's frame, where y points down and z away from the camera.
"""

import numpy as np

from mdmcorpus.geometry.jit import compiled

# The space before the camera is a grid of cubic cells, 3.2 m across and 1.6 m deep. Each occupied cell is one patch.
CELL = 0.025  # metres
CELLS = 128  # across
MOST_CELLS = 20_000  # that are occupied; their numbers must fit 16 bits

# Rough sizes of an adult, and margins of our choice.
RADIUS = 0.085  # metres, of a head
AGREEMENT = 0.045  # metres within which two votes agree
LEAST_AREA = 1.25 * np.pi * AGREEMENT**2  # square metres that must agree: a quarter more than on a flat surface
LEAST_FILL = 0.1  # of a full cell's weight; an emptier one is an edge or noise, and has no vote
NECK = 0.4  # metres from the chest to the head, at most
RIVAL = 0.7  # of the highest support, which a head above the chest must have
REACH = 0.145  # metres from the head's middle to the edge of the crop
BEHIND = 0.02  # metres that the crop reaches beyond the middle
FEWEST_POINTS = 100

X, Y, Z, WEIGHT = range(4)  # of a vote, and of a cell's sums


@compiled
def _votes(points: np.ndarray) -> np.ndarray:
    """(4, cells) votes for (n, 3) points. A cell's normal is that of the plane through its neighbours, and its weight
    is how much of the camera's view it fills."""
    numbers = np.zeros((CELLS, CELLS, CELLS // 2), np.uint16)  # of the occupied cells, from 1
    places = np.empty((MOST_CELLS + 1, 3), np.int64)
    sums = np.zeros((MOST_CELLS + 1, 4), np.float64)
    count = 0
    for x, y, z in points:
        # Two cells are kept free at the grid's sides, so that every cell has neighbours.
        if max(abs(x), abs(y), z) < CELL * (CELLS / 2 - 2) and z > 2 * CELL and count < MOST_CELLS:
            i, j, k = int(x / CELL + CELLS / 2), int(y / CELL + CELLS / 2), int(z / CELL)
            if not numbers[i, j, k]:
                count += 1
                numbers[i, j, k] = count
                places[count, X], places[count, Y], places[count, Z] = i, j, k
            cell = numbers[i, j, k]
            sums[cell, X] += x
            sums[cell, Y] += y
            sums[cell, Z] += z
            sums[cell, WEIGHT] += 1

    votes = np.zeros((4, count), np.float32)
    for cell in range(1, count + 1):
        i, j, k = places[cell, X], places[cell, Y], places[cell, Z]
        n_points = sums[cell, WEIGHT]
        x, y, z = sums[cell, X] / n_points, sums[cell, Y] / n_points, sums[cell, Z] / n_points
        # Least squares for dz = a dx + b dy over the neighbours' means, each weighted by its points.
        xx = xy = yy = xz = yz = 1e-9
        for other in numbers[i - 1 : i + 2, j - 1 : j + 2, k - 1 : k + 2].flat:
            if other:
                n = sums[other, WEIGHT]
                dx, dy, dz = sums[other, X] / n - x, sums[other, Y] / n - y, sums[other, Z] / n - z
                xx += n * dx * dx
                xy += n * dx * dy
                yy += n * dy * dy
                xz += n * dx * dz
                yz += n * dy * dz
        # The normal (-a, -b, 1) by Cramer's rule, times the determinant. It points away from the camera.
        nx = yz * xy - xz * yy
        ny = xz * xy - yz * xx
        nz = xx * yy - xy * xy + 1e-15
        step = RADIUS / np.sqrt(nx * nx + ny * ny + nz * nz)
        votes[:, cell - 1] = x + nx * step, y + ny * step, z + nz * step, n_points * z * z
    return votes


@compiled
def _support(votes: np.ndarray) -> np.ndarray:
    """For each vote, the weight of those that agree with it. The inner loop has no branch, so that it vectorises."""
    xs, ys, zs, weights = votes[X], votes[Y], votes[Z], votes[WEIGHT]
    support = np.zeros(len(xs), np.float32)
    for vote in range(len(xs)):
        total = np.float32(0)
        for other in range(len(xs)):
            dx, dy, dz = xs[other] - xs[vote], ys[other] - ys[vote], zs[other] - zs[vote]
            total += weights[other] * np.float32(dx * dx + dy * dy + dz * dz < np.float32(AGREEMENT**2))
        support[vote] = total
    return support


def _middle(points: np.ndarray) -> np.ndarray | None:
    """Where the votes for a head meet; None if too few do anywhere."""
    votes = _votes(points)
    if not votes.size:
        return None
    full_weight = np.percentile(votes[WEIGHT], 95)  # of a cell that lies square to the view
    votes = votes.compress(votes[WEIGHT] > LEAST_FILL * full_weight, axis=1)
    support = _support(votes)
    if support.max() / full_weight * CELL**2 < LEAST_AREA:
        return None
    # A chest may gather more votes than a face behind a hand, but the head is above it.
    positions = votes[:WEIGHT].T
    near = np.linalg.norm(positions - positions[support.argmax()], axis=1) < NECK
    highest = votes[Y, near & (support > RIVAL * support.max())].min()
    best = np.argmax(np.where(near & (votes[Y] < highest + RADIUS), support, 0))
    agreeing = np.linalg.norm(positions - positions[best], axis=1) < AGREEMENT
    return np.average(votes[:WEIGHT, agreeing], axis=1, weights=votes[WEIGHT, agreeing])


def find_head(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The head's points among (n, 3) in the camera's frame, and its middle. None if there is none within 1.5 m."""
    points = np.ascontiguousarray(points, np.float32)
    if (middle := _middle(points)) is None:
        return None
    offsets = points - middle
    ahead = middle / np.linalg.norm(middle)
    head = points.compress((np.einsum("ij,ij->i", offsets, offsets) < REACH**2) & (offsets @ ahead < BEHIND), axis=0)
    return (head, middle) if len(head) >= FEWEST_POINTS else None


def head_sample(points: np.ndarray, count: int) -> np.ndarray | None:
    """So many of the head's points, in a random order that is the same every time."""
    if (found := find_head(points)) is None:
        return None
    head, _ = found
    return head[np.resize(np.random.default_rng(0).permutation(len(head)), count)]
