"""Farthest-point sampling and radius grouping. They need no gradient, so they run compiled on the CPU."""

import numpy as np

from mdmcorpus.geometry.lens import compiled


@compiled
def sample_and_group(clouds: np.ndarray, count: int, radius: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For (b, n, 3) clouds: (b, count, 3) anchors, and (b, count, size) rows of the flattened clouds that lie within
    `radius` of each. A group starts with its anchor, which also fills it up where there are too few."""
    batch, length = clouds.shape[:2]
    anchors, groups = np.empty((batch, count, 3), np.float32), np.empty((batch, count, size), np.int64)
    squares, limit = np.empty(length, np.float32), np.float32(radius**2)
    for cloud in range(batch):
        xs, ys, zs = clouds[cloud, :, 0].copy(), clouds[cloud, :, 1].copy(), clouds[cloud, :, 2].copy()
        nearest, chosen = np.full(length, np.inf, np.float32), 0
        for anchor in range(count):
            x, y, z, filled = xs[chosen], ys[chosen], zs[chosen], 1
            anchors[cloud, anchor], groups[cloud, anchor] = clouds[cloud, chosen], cloud * length + chosen
            for point in range(length):
                squares[point] = (xs[point] - x) ** 2 + (ys[point] - y) ** 2 + (zs[point] - z) ** 2
                nearest[point] = min(nearest[point], squares[point])
            for point in range(length):
                if squares[point] < limit and point != chosen and filled < size:
                    groups[cloud, anchor, filled] = cloud * length + point
                    filled += 1
            chosen = int(nearest.argmax())
    return anchors, groups
