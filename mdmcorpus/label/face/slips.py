"""Finding where a series of cap-to-face transforms changes, as when the cap slips."""

from itertools import pairwise

import numpy as np
from scipy.ndimage import median_filter

LEVER = 0.15  # metres; a shift counts as much as the turn that would move the face so far
SMALLEST_SLIP = np.radians(0.5)
SIGNIFICANT = 6  # standard errors
FEWEST_FRAMES = 5
TOLERATED = np.radians(0.7)  # error that a frame near a slip may have, and still be labelled


def as_angles(steps: np.ndarray) -> np.ndarray:
    """(n, 6) turns and shifts, all in radians."""
    return steps / np.repeat([1, LEVER], 3)


def steady_runs(steps: np.ndarray) -> list[np.ndarray]:
    """Rows of `steps` in runs without a slip, by binary segmentation. Lone outliers are in no run."""
    values = as_angles(steps)
    off = np.linalg.norm(values - median_filter(values, (2 * FEWEST_FRAMES - 1, 1), mode="mirror"), axis=1)
    rows = np.flatnonzero(off <= max(4 * np.median(off), SMALLEST_SLIP))
    runs = _split(values, rows)
    # The first cuts of a long series can fall beside a slip, and leave pieces that are the same after all.
    while len(runs) > 1:
        slips = [_slip(values[first], values[second]) for first, second in pairwise(runs)]
        if slips[least := int(np.argmin(slips))] > 0:
            break
        runs[least : least + 2] = [np.concatenate(runs[least : least + 2])]
    return runs


def _slip(first: np.ndarray, second: np.ndarray) -> float:
    """The size of the change between two runs; 0 if it is small, or might be noise."""
    middles = [np.median(run, axis=0) for run in (first, second)]
    scatter = np.median(np.linalg.norm(np.concatenate([first - middles[0], second - middles[1]]), axis=1))
    size = float(np.linalg.norm(middles[0] - middles[1]))
    return size * (size > max(SMALLEST_SLIP, SIGNIFICANT * scatter * np.sqrt(1 / len(first) + 1 / len(second))))


def _split(values: np.ndarray, rows: np.ndarray, patience: int = 2) -> list[np.ndarray]:
    """A slip that was put right again hides from the first cut, so a few cuts are made on trust."""
    if len(rows) < 2 * FEWEST_FRAMES:
        return [rows]
    sums = np.cumsum(values[rows] - values[rows].mean(0), axis=0)
    counts = np.arange(FEWEST_FRAMES, len(rows) - FEWEST_FRAMES + 1)
    cut = counts[((sums[counts - 1] ** 2).sum(1) / (counts * (len(rows) - counts))).argmax()]
    patience = 2 if _slip(values[rows[:cut]], values[rows[cut:]]) else patience - 1
    return [rows] if patience < 0 else _split(values, rows[:cut], patience) + _split(values, rows[cut:], patience)


def slip_rows(steps: np.ndarray, before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Of consecutive frames around a slip: the last that is surely before it, and the first surely after.

    Every ramp from `before` to `after` is weighed by how well it explains the frames.
    """
    change = as_angles(after - before)
    size = np.linalg.norm(change)
    share = (as_angles(steps - before) @ change / size**2).clip(-0.5, 1.5)
    noise = max(1.05 * np.median(np.abs(np.diff(share))), 0.02) if len(share) > 1 else 1
    rows, marks = np.arange(len(share)), np.unique(np.linspace(-1, len(share), 100).round())
    starts, ends = (marks[side][:, None] for side in np.triu_indices(len(marks), 1))
    ramps = ((rows - starts) / (ends - starts)).clip(0, 1)
    cost = 2.5 * np.log1p(((ramps - share) / (2 * noise)) ** 2).sum(1)
    belief = np.exp(cost.min() - cost) / np.exp(cost.min() - cost).sum()
    tolerated = TOLERATED / size
    last = int((belief @ ramps**2 <= tolerated**2).sum()) - 1
    first = len(share) - int((belief @ (1 - ramps) ** 2 <= tolerated**2).sum())
    if last >= first:  # a slip so small that either side will do
        first = int((belief @ ramps < 0.5).sum())
        last = first - 1
    return last, first
