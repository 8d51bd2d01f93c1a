"""Farthest-point sampling and radius grouping. They need no gradient, so they run compiled on the CPU."""

import numpy as np

from mdmcorpus.geometry.jit import compiled


@compiled
def sample_and_group(clouds: np.ndarray, count: int, radius: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """For (b, n, 3) clouds: (b, count, 3) anchors, and (b, count, size) rows of the flattened clouds that lie within
    `radius` of each. A group starts with its anchor, which also fills it up where there are too few."""
    batch, length = clouds.shape[:2]
    anchors = np.empty((batch, count, 3), np.float32)
    groups = np.empty((batch, count, size), np.int64)
    squares = np.empty(length, np.float32)  # each point's squared distance to the newest anchor
    limit = np.float32(radius**2)
    for cloud in range(batch):
        # Each coordinate gets an array of its own, so that the loop over distances vectorises.
        xs, ys, zs = clouds[cloud, :, 0].copy(), clouds[cloud, :, 1].copy(), clouds[cloud, :, 2].copy()
        nearest = np.full(length, np.inf, np.float32)  # each point's squared distance to any anchor so far
        chosen = 0
        for anchor in range(count):
            x, y, z = xs[chosen], ys[chosen], zs[chosen]
            for point in range(length):
                squares[point] = (xs[point] - x) ** 2 + (ys[point] - y) ** 2 + (zs[point] - z) ** 2
                nearest[point] = min(nearest[point], squares[point])
            anchors[cloud, anchor] = clouds[cloud, chosen]
            groups[cloud, anchor] = cloud * length + chosen
            filled = 1
            for point in range(length):
                if squares[point] < limit and point != chosen and filled < size:
                    groups[cloud, anchor, filled] = cloud * length + point
                    filled += 1
            chosen = int(nearest.argmax())
    return anchors, groups
