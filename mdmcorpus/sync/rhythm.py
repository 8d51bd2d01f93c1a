"""Finding the moments that two recordings both heard, by the timing of their transients alone.

Microphones that are far apart in an echoing room share no waveform, but they do share a rhythm. Every pairing of a
transient of the one with a transient of the other gives a lag, and the true lag is the one that recurs.
"""

import numpy as np

from mdmcorpus.sync.fit import fit_lags
from mdmcorpus.sync.observations import Matches
from mdmcorpus.sync.tolerances import DRIFT_SD
from mdmcorpus.sync.track import Track

# All values here are rules of thumb.
ONSET_NOISE = 0.002  # seconds: echoes and a clapper who moves blur an onset's time
SAME_LAG = 0.008  # seconds by which the lags of two pairings may differ and still agree ...
SAME_LAG_DRIFT = 2 * DRIFT_SD  # ... and by this much more for each second between them
VOTING_REACH = 60  # seconds; pairings that are further apart say nothing about each other
LARGEST_CHANGE = 0.08  # seconds by which the lag may change from one transient to the next
RIVAL_DISTANCE = 3 * LARGEST_CHANGE  # seconds from the best lag, beyond which a lag is a rival
LEAST_MATCHED_SHARE = 0.6  # of the transients that both recordings could have heard


def match_rhythms(track: Track, other: Track) -> Matches | None:
    onsets = np.array([transient.time for transient in track.transients])
    other_onsets = np.array([transient.time for transient in other.transients])
    if min(len(onsets), len(other_onsets)) < 2:
        return None

    pairing_times = np.repeat(onsets, len(other_onsets))
    pairing_lags = (other_onsets - onsets[:, None]).ravel()
    votes = _votes(pairing_times, pairing_lags)
    best = int(votes.argmax())
    best_lag = pairing_lags[best]

    times, lags = _chain(onsets, other_onsets, pairing_times[best], best_lag)
    could_match = min(other.covers(onsets + best_lag).sum(), track.covers(other_onsets - best_lag).sum())
    if len(times) < LEAST_MATCHED_SHARE * could_match:
        return None
    support = min(votes[best], fit_lags(times, lags, ONSET_NOISE).support)
    rival_support = votes[np.abs(pairing_lags - best_lag) > RIVAL_DISTANCE].max(initial=0)
    return Matches(times, lags, ONSET_NOISE, support, rival_support)


def _votes(times: np.ndarray, lags: np.ndarray) -> np.ndarray:
    """For each of (n,) pairings: how many agree with its lag, itself included."""
    votes = []
    for time, lag in zip(times, lags):
        apart = np.abs(times - time)
        agreeing = np.abs(lags - lag) < SAME_LAG + SAME_LAG_DRIFT * apart
        votes.append((agreeing & (apart < VOTING_REACH)).sum())
    return np.array(votes)


def _chain(
    onsets: np.ndarray, other_onsets: np.ndarray, start_time: float, start_lag: float
) -> tuple[np.ndarray, np.ndarray]:
    """Times and lags of the onsets that find a partner, going outward from one pairing and following its lag."""
    lags = {start_time: start_lag}
    for side in (onsets[onsets > start_time], onsets[onsets < start_time][::-1]):
        lag = start_lag
        for time in side:
            partner = other_onsets[np.abs(other_onsets - time - lag).argmin()]
            if abs(partner - time - lag) < LARGEST_CHANGE:
                lag = partner - time
                lags[time] = lag
    return np.array(list(lags)), np.array(list(lags.values()))
