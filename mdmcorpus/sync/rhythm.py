"""Finding the moments that two recordings both heard, by the timing of their bangs alone.

Microphones that are far apart in an echoing room share no waveform, but they do share a rhythm.
"""

import numpy as np

from mdmcorpus.sync.fit import DRIFT_SD, fit_lags
from mdmcorpus.sync.track import HOP, RATE, Moments, Track

NOISE = 0.002  # seconds: echoes and a clapper who moves blur an onset's time
TOGETHER = 0.008
STEP = 0.08  # the most that the lag may change between one bang and the next


def by_rhythm(track: Track, other: Track) -> Moments | None:
    own, theirs = (np.array([bang.time for bang in one.bangs]) for one in (track, other))
    if min(len(own), len(theirs)) < 2:
        return None
    times, lags = np.repeat(own, len(theirs)), (theirs - own[:, None]).ravel()

    def company(row: int) -> np.ndarray:
        apart = np.abs(times - times[row])
        return (np.abs(lags - lags[row]) < TOGETHER + 2 * DRIFT_SD * apart) & (apart < 60)

    votes = np.array([company(row).sum() for row in range(len(lags))])
    best = int(votes.argmax())
    chain = {times[best]: lags[best]}
    for side in (own[own > times[best]], own[own < times[best]][::-1]):
        lag = lags[best]
        for time in side:
            if abs((nearest := theirs[np.abs(theirs - time - lag).argmin()] - time) - lag) < STEP:
                chain[time] = lag = nearest
    if len(chain) < 0.6 * _fewest_in_overlap(track, other, own, theirs, lags[best]):
        return None
    times_found, lags_found = np.array(list(chain)), np.array(list(chain.values()))
    support = min(votes[best], fit_lags(times_found, lags_found, NOISE).support)
    return Moments(times_found, lags_found, NOISE, support, votes[np.abs(lags - lags[best]) > 3 * STEP].max(initial=0))


def _fewest_in_overlap(track: Track, other: Track, own: np.ndarray, theirs: np.ndarray, lag: float) -> int:
    return min(_within(own + lag, other).sum(), _within(theirs - lag, track).sum())


def _within(times: np.ndarray, track: Track) -> np.ndarray:
    return (times > 0) & (times < track.duration)


def contradicted(track: Track, other: Track, lag: float) -> bool:
    """Whether, at this lag, each recording is full of events that the other did not hear."""
    unheard = []
    for own, theirs, shift in ((track, other, lag), (other, track, -lag)):
        times = own.events[:40] * HOP / RATE + shift
        times = times[_within(times, theirs)]
        missed = sum(np.abs(theirs.events * HOP / RATE - time).min(initial=1) > 0.04 for time in times)
        unheard.append(missed >= max(3, 0.6 * len(times)))
    return all(unheard)
