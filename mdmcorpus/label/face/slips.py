"""Finding where a series of placements changes, as when the cap slips. Placements are given as (n, 6) steps."""

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import softmax

from mdmcorpus.geometry.robust import student_loss

# All values here are rules of thumb. The `drivers` benchmark shows their effect on simulated drives.
LEVER = 0.15  # metres; a shift counts as much as the turn that would move the face so far
SMALLEST_SLIP = np.radians(0.5)
SIGNIFICANT_ERRORS = 6  # standard errors by which two runs must differ
FEWEST_FRAMES = 5  # in a run
OUTLIER_MEDIANS = 4  # a frame is an outlier if it lies this many times as far from its neighbours as most do
CUTS_ON_TRUST = 2  # in a row that find no slip, before the search gives up

TOLERATED_ERROR = np.radians(0.7)  # RMS, that a frame near a slip may have and still be labelled
MOST_OVERSHOOT = 0.5  # of a slip, by which a frame counts as lying beyond either end of it
SD_PER_MEDIAN_CHANGE = 1.05  # a normal error's standard deviation over the median difference of two: 1.48 / √2
LEAST_NOISE = 0.02  # of a slip
RAMP_ENDS = 100  # rows at which a slip may begin or end, which bounds the work


def _as_angles(steps: np.ndarray) -> np.ndarray:
    """(..., 6) steps with their shifts in radians too, so that one length measures both."""
    return steps / np.array([1, 1, 1, LEVER, LEVER, LEVER])


def steady_runs(steps: np.ndarray) -> list[np.ndarray]:
    """The rows of `steps` in runs without a slip. Lone outliers are in no run."""
    angles = _as_angles(steps)
    local_medians = median_filter(angles, (2 * FEWEST_FRAMES - 1, 1), mode="mirror")
    distances = np.linalg.norm(angles - local_medians, axis=1)
    inliers = np.flatnonzero(distances <= max(OUTLIER_MEDIANS * np.median(distances), SMALLEST_SLIP))
    return _merge_alike(angles, _split(angles, inliers, CUTS_ON_TRUST))


def _split(angles: np.ndarray, rows: np.ndarray, cuts_on_trust: int) -> list[np.ndarray]:
    """Binary segmentation: cut `rows` where the mean changes most, and do the same on both sides.

    A slip that was put right again hides from the first cut, so a few cuts are made that find none.
    """
    if len(rows) < 2 * FEWEST_FRAMES:
        return [rows]
    cut = _best_cut(angles[rows])
    before, after = rows[:cut], rows[cut:]
    if _is_slip(angles[before], angles[after]):
        cuts_on_trust = CUTS_ON_TRUST
    elif cuts_on_trust > 0:
        cuts_on_trust -= 1
    else:
        return [rows]
    return _split(angles, before, cuts_on_trust) + _split(angles, after, cuts_on_trust)


def _best_cut(angles: np.ndarray) -> int:
    """The k that maximises the CUSUM statistic `|Σ_{i<k} (x_i - mean)|² / (k (n - k))` of (n, 6) angles."""
    sums = np.cumsum(angles - angles.mean(axis=0), axis=0)
    cuts = np.arange(FEWEST_FRAMES, len(angles) - FEWEST_FRAMES + 1)
    statistic = (sums[cuts - 1] ** 2).sum(axis=1) / (cuts * (len(angles) - cuts))
    return int(cuts[statistic.argmax()])


def _merge_alike(angles: np.ndarray, runs: list[np.ndarray]) -> list[np.ndarray]:
    """Join neighbouring runs, earliest first, until a slip lies between any two.

    Cuts on trust, and the first cuts of a long series, can fall where there is none.
    """
    merged: list[np.ndarray] = []
    for run in runs:
        while merged and not _is_slip(angles[merged[-1]], angles[run]):
            run = np.concatenate([merged.pop(), run])
        merged.append(run)
    return merged


def _is_slip(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether the medians of two runs of angles differ by too much to ignore, and by more than noise would."""
    median_before = np.median(before, axis=0)
    median_after = np.median(after, axis=0)
    scatter = np.median(np.linalg.norm(np.concatenate([before - median_before, after - median_after]), axis=1))
    standard_error = scatter * np.sqrt(1 / len(before) + 1 / len(after))
    return bool(np.linalg.norm(median_after - median_before) > max(SMALLEST_SLIP, SIGNIFICANT_ERRORS * standard_error))


def slip_rows(steps: np.ndarray, before: np.ndarray, after: np.ndarray) -> tuple[int, int]:
    """Of n consecutive frames around a slip: the last that is surely before it, and the first that is surely after.

    These are -1 and n where there is no such frame. `before` and `after` are the (6,) placements on either side.
    """
    change = _as_angles(after - before)
    size = np.linalg.norm(change)
    measured = _as_angles(steps - before) @ change / size**2  # (n,) 0 before the slip, and 1 after it
    ramps, probabilities = _ramp_posterior(measured.clip(-MOST_OVERSHOOT, 1 + MOST_OVERSHOOT))

    # A frame is surely on one side if the expected squared error of that side's placement is tolerable.
    tolerated = (TOLERATED_ERROR / size) ** 2
    count_before = int((probabilities @ ramps**2 <= tolerated).sum())
    count_after = int((probabilities @ (1 - ramps) ** 2 <= tolerated).sum())
    if count_before + count_after > len(steps):  # a slip so small that either side will do
        count_before = int((probabilities @ ramps < 0.5).sum())
        count_after = len(steps) - count_before
    return count_before - 1, len(steps) - count_after


def _ramp_posterior(measured: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(m, n) ways to go from 0 to 1 at a steady pace, and their (m,) probabilities given (n,) measured values."""
    count = len(measured)
    noise = 1.0
    if count > 1:
        noise = max(SD_PER_MEDIAN_CHANGE * float(np.median(np.abs(np.diff(measured)))), LEAST_NOISE)
    possible_ends = np.unique(np.linspace(-1, count, RAMP_ENDS).round())
    earlier, later = np.triu_indices(len(possible_ends), 1)
    starts, ends = possible_ends[earlier, None], possible_ends[later, None]
    ramps = ((np.arange(count) - starts) / (ends - starts)).clip(0, 1)
    return ramps, softmax(-student_loss(ramps - measured, noise).sum(axis=1))
