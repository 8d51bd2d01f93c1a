"""Finding the head in a depth camera's points, without any label."""

import numpy as np

from mdmcorpus.geometry.lens import compiled

CELL, CELLS = 0.02, 160  # the space before the camera, as a grid
RADIUS = 0.085  # metres from a face to the middle of its head
REACH = 0.145
FEWEST_CELLS, FEWEST_POINTS = 40, 100


@compiled
def _thinned(points: np.ndarray) -> np.ndarray:
    """One point of each cell that holds a few, so that near and far things weigh alike and stray points not at all."""
    counts, kept, count = np.zeros((CELLS, CELLS, CELLS // 2), np.uint8), np.empty((3, len(points)), np.float32), 0
    for x, y, z in points:
        if abs(x) < CELL * (CELLS / 2 - 1) and abs(y) < CELL * (CELLS / 2 - 1) and 0.05 < z < CELL * (CELLS / 2 - 1):
            i, j, k = int(x / CELL + CELLS / 2), int(y / CELL + CELLS / 2), int(z / CELL)
            if counts[i, j, k] < 3:
                counts[i, j, k] += 1
                if counts[i, j, k] == 3:
                    kept[0, count], kept[1, count], kept[2, count] = x, y, z
                    count += 1
    return kept[:, :count].copy()


@compiled
def _roundest(cells: np.ndarray) -> tuple[np.ndarray, int]:
    """The middle of the ball of a head's size that has the most points on it, and the fewest in and around it."""
    best, middle, (xs, ys, zs) = 0, np.zeros(3), (cells[0], cells[1], cells[2])
    for seed in range(0, len(xs), 3):
        behind = np.float32(1 + RADIUS / np.sqrt(xs[seed] ** 2 + ys[seed] ** 2 + zs[seed] ** 2))
        x, y, z, score = xs[seed] * behind, ys[seed] * behind, zs[seed] * behind, 0
        for cell in range(len(xs)):
            square = (xs[cell] - x) ** 2 + (ys[cell] - y) ** 2 + (zs[cell] - z) ** 2
            around = (square > 0.15**2) & (square < 0.21**2) & (zs[cell] < z + 0.03)
            score += int(square < 0.125**2) - 3 * int(square < 0.05**2) - int(around)
        if score > best:
            best, middle[0], middle[1], middle[2] = score, x, y, z
    return middle, best


def find_head(points: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The head's points among (n, 3) in the camera's frame, and its middle. None if there is none within 1.5 m."""
    points = np.ascontiguousarray(points, np.float32)
    cells = _thinned(points)
    middle, score = _roundest(cells)
    if score < FEWEST_CELLS:
        return None
    for _ in range(3):
        surface = cells[:, ((cells.T - middle) ** 2).sum(1) < (0.9 * REACH) ** 2].mean(1)
        middle = surface * (1 + RADIUS / 2 / np.linalg.norm(surface))
    offsets = points - middle.astype(np.float32)
    head = points[np.einsum("ij,ij->i", offsets, offsets) < REACH**2]
    return (head, middle) if len(head) >= FEWEST_POINTS else None


def head_sample(points: np.ndarray, count: int) -> np.ndarray | None:
    """So many of the head's points, in a random order that is the same every time."""
    if (found := find_head(points)) is None:
        return None
    return found[0][np.resize(np.random.default_rng(0).permutation(len(found[0])), count)]
