"""The drift between two clocks, from lags among which are outliers, steps and several sources of sound.

Two matches that lie `span` apart, and whose lags differ by `change`, say that `change = drift * span`. A pair that
straddles a step, or two sources, finds no others to agree with. So the drift is found by consensus, as in a Hough
transform: first among near pairs, which allow a coarse grid of drifts, and then among pairs ever further apart.
"""

from typing import NamedTuple

import numpy as np

from mdmcorpus.sync.tolerances import DRIFT_SD, PATH_SPREAD

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
FIRST_REACH = 8  # seconds that a pair may span in the first round. Each round doubles it
WIDEST_SEARCH = 3 * DRIFT_SD  # either side of the drift so far
SEARCH_SDS = 8  # a round searches this many standard errors around the last one's drift ...
SEARCH_NOISES = 4  # ... and at least the drift that changes the lag by this many times its noise over the reach
AGREEMENT_NOISES = 2  # the width of the Gaussian by which a pair votes, in multiples of a lag's noise
AGREEING = 0.3  # the least vote, out of 1, of a pair whose matches count as used
SMALL_DRIFT_PREFERENCE = 0.02  # votes are scaled by exp(-this * (drift / DRIFT_SD)²), which breaks ties
CHANCE_MATCHES = 4  # so few may agree by chance, though their sounds came from different places
# Limits on the work of one round.
MOST_PAIRS = 10_000
MOST_TRIALS = 600  # drifts that are tried on a few pairs ...
PAIRS_THAT_HALVE_TRIALS = 1000  # ... and half as many on this many


class Drift(NamedTuple):
    value: float  # seconds a second
    sd: float


def estimate_drift(times: np.ndarray, lags: np.ndarray, noise: float) -> Drift:
    """From (n,) ascending times and their (n,) lags, each with an error of `noise`; all in seconds."""
    earlier, later = np.triu_indices(len(times), 1)
    spans = times[later] - times[earlier]
    changes = lags[later] - lags[earlier]
    duration = np.ptp(times)

    drift = Drift(0.0, DRIFT_SD)
    search = WIDEST_SEARCH
    for reach in 2.0 ** np.arange(np.log2(FIRST_REACH), np.log2(max(duration, FIRST_REACH)) + 1):
        pairs = np.flatnonzero(spans <= reach)
        pairs = pairs[:: len(pairs) // MOST_PAIRS + 1]
        most_trials = MOST_TRIALS * PAIRS_THAT_HALVE_TRIALS // (len(pairs) + PAIRS_THAT_HALVE_TRIALS)
        trial_count = int(np.clip(2 * search * reach / noise, 3, most_trials))  # a step of one noise over the reach
        trials = drift.value + np.linspace(-search, search, trial_count)

        votes = _votes_for_best(spans[pairs], changes[pairs], trials, noise)
        agreeing = pairs[votes > AGREEING]
        match_count = len(np.union1d(earlier[agreeing], later[agreeing]))
        if match_count == 0:
            continue
        drift = _least_squares(spans[pairs], changes[pairs], votes, match_count, noise)
        if match_count > CHANCE_MATCHES:
            search = min(WIDEST_SEARCH, max(SEARCH_SDS * drift.sd, SEARCH_NOISES * noise / reach))
        else:
            search = WIDEST_SEARCH
            drift_by_chance = PATH_SPREAD / max(duration, 1)
            drift = drift._replace(sd=float(min(DRIFT_SD, max(drift.sd, drift_by_chance))))
    return drift


def _votes_for_best(spans: np.ndarray, changes: np.ndarray, trials: np.ndarray, noise: float) -> np.ndarray:
    """(pairs,) votes between 0 and 1 for the one of (trials,) drifts that gets the most."""
    misses = changes - trials[:, None] * spans
    votes = np.exp(-(misses**2) / (2 * (AGREEMENT_NOISES * noise) ** 2))
    preference = np.exp(-SMALL_DRIFT_PREFERENCE * (trials / DRIFT_SD) ** 2)
    return votes[(votes.sum(axis=1) * preference).argmax()]


def _least_squares(spans: np.ndarray, changes: np.ndarray, votes: np.ndarray, match_count: int, noise: float) -> Drift:
    """`drift = Σ w span change / (Σ w span² + 1 / DRIFT_SD²)`: weighted least squares with a prior around zero.

    Each match is in many pairs but counts once, so the weights add up to `match_count - 1` independent differences.
    """
    weights = votes * (match_count - 1) / votes.sum() / (2 * noise**2)
    information = weights @ spans**2 + DRIFT_SD**-2
    return Drift(float(weights @ (spans * changes) / information), float(information**-0.5))
