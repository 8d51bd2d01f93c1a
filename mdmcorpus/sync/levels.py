"""Dividing lags, with their drift taken out, into segments that each keep one level.

The level steps where a recorder dropped samples. `spread` is how far a lag may lie from its level, in seconds.
"""

import numpy as np

# Both are rules of thumb.
LEVELS_PER_SPREAD = 4  # the fineness of the grid of possible levels
STEP_COST = 2.5  # in outliers, which cost 1 each: a step must outlast two of them


def segment_numbers(lags: np.ndarray, spread: float) -> np.ndarray:
    """For each of (n,) lags in order of time, its segment, counted from 0.

    The Viterbi algorithm finds the cheapest path through the levels. A lag costs nothing within one `spread` of the
    path, and rises to 1 at two. Each change of level costs `STEP_COST`.
    """
    levels = np.unique(np.round(lags * LEVELS_PER_SPREAD / spread)) * spread / LEVELS_PER_SPREAD
    costs = np.clip(np.abs(lags[:, None] - levels) / spread - 1, 0, 1)  # (n, levels)

    totals = costs[0]  # of the cheapest path so far that ends on each level
    predecessors = []
    for cost in costs[1:]:
        by_stepping = totals.min() + STEP_COST
        predecessors.append(np.where(by_stepping < totals, totals.argmin(), np.arange(len(levels))))
        totals = np.minimum(totals, by_stepping) + cost

    path = [int(totals.argmin())]
    for predecessor in reversed(predecessors):
        path.append(predecessor[path[-1]])
    path.reverse()
    return np.cumsum(np.diff(path, prepend=path[0]) != 0)


def level_of(lags: np.ndarray, spread: float) -> float:
    """The median of those of (n,) lags that lie around the densest one."""
    are_near = np.abs(lags[:, None] - lags) < 2 * spread
    densest = are_near.sum(axis=1).argmax()
    return float(np.median(lags[are_near[densest]]))
