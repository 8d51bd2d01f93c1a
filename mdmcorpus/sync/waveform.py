"""Finding the moments that two recordings both heard, by their waveforms.

Each guess at the lag is checked on the waveforms, and the likeliest are followed through the whole recording. Two
claps of one board sound alike, so the result also says how much speaks for the next best lag.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from mdmcorpus.sync.fit import LagFit, fit_lags
from mdmcorpus.sync.gcc_phat import WINDOW, window_lag
from mdmcorpus.sync.guesses import NARROW_SEARCH, WIDE_SEARCH, guess_lags
from mdmcorpus.sync.observations import Matches
from mdmcorpus.sync.tolerances import DRIFT_SD, PATH_SPREAD
from mdmcorpus.sync.track import HOP, RATE, Track

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
NEARBY_WINDOWS = 8  # either side of a guess, on which it is tried first
MOST_FOLLOWED = 5  # guesses that are followed through the whole recording
MOST_WINDOWS = 900  # that are compared in following one guess, which bounds the time
NEIGHBOURS = 3  # matches that say what lag to expect beside them; their median survives one outlier
SAME_LAG = 4 * PATH_SPREAD  # seconds by which two lags of one clock may differ ...
SAME_LAG_DRIFT = 3 * DRIFT_SD  # ... and by this much more for each second between them
SUPPORT_AFTER_DROP = 5  # matches that a lag needs to pass for the same clock beyond a long drop
STEP_PROBES = 38  # windows that are tried between the two matches around a step ...
PROBE_SPACING = RATE // 4  # ... on a grid of this many samples

Lags = dict[int, float]  # each matched window's lag in seconds, by its first sample


def match_waveforms(track: Track, other: Track, hints: list[float]) -> Matches | None:
    """`hints` are lags that a person judged, to within `WIDE_SEARCH`."""
    candidates = _follow_likeliest(track, other, _try_guesses(track, other, hints))
    if not candidates:
        return None
    best, rival_support = _merge_or_rival(candidates)
    all_lags = best | _probe_steps(track, other, best)
    return Matches(*_times_and_lags(all_lags), noise=None, support=_support(best), rival_support=rival_support)


def _try_guesses(track: Track, other: Track, hints: list[float]) -> list[Lags]:
    """For each distinct guess that the waveforms bear out: its window's lag first, then those of the windows nearby."""
    reach = NEARBY_WINDOWS * WINDOW
    confirmed: list[Lags] = []
    for window, guessed, search in guess_lags(track, other, hints):
        nearby = (lags for lags in confirmed if min(lags) - reach < window < max(lags) + reach)
        if any(_explains(lags, window, guessed) for lags in nearby):
            continue
        lag = window_lag(track, other, window, guessed, search)
        if lag is not None:
            lags = {window: lag}
            for side in _outward(_windows_in_step_with(track, window), window):
                lags |= _follow(track, other, side[:NEARBY_WINDOWS], lag, NARROW_SEARCH)
            confirmed.append(lags)
    return confirmed


def _follow_likeliest(track: Track, other: Track, confirmed: list[Lags]) -> list[Lags]:
    """The best supported few, each followed through the whole recording; the best first."""
    followed: list[Lags] = []
    for nearby in sorted(confirmed, key=_support, reverse=True):
        if len(followed) == MOST_FOLLOWED:
            break
        window, lag = next(iter(nearby.items()))
        if any(_explains(lags, window, lag) for lags in followed):
            continue
        windows = _windows_in_step_with(track, window)
        one_in = len(windows) // MOST_WINDOWS + 1
        lags = dict(nearby)
        for side in _outward(windows, window):
            lags |= _follow(track, other, _liveliest(track, side, one_in), lag, WIDE_SEARCH)
        followed.append(lags)
    return sorted(followed, key=_support, reverse=True)


def _merge_or_rival(candidates: list[Lags]) -> tuple[Lags, int]:
    """The best lags, and the support of their strongest rival.

    Lags that hold only where the best do not are no rival. They are the same clock, beyond a drop that was too long to
    be followed, and are merged in.
    """
    best, rival_support = candidates[0], 0
    for candidate in candidates[1:]:
        # A lag near the best one may have been followed into it: only what it found apart from that speaks for it.
        distinct = {window: lag for window, lag in candidate.items() if not _explains(best, window, lag)}
        support = _support(distinct)
        if support >= SUPPORT_AFTER_DROP and not _holds_between(best, min(distinct) + WINDOW, max(distinct)):
            best = distinct | best
        else:
            rival_support = max(rival_support, support)
    return best, rival_support


def _probe_steps(track: Track, other: Track, lags: Lags) -> Lags:
    """More lags from wherever the lag steps, to find when it did."""
    fit = _fit(lags)
    times = fit.times[fit.inliers]
    probes: dict[int, float | None] = {}
    for before_step in np.flatnonzero(np.diff(fit.segments[fit.inliers])):
        expected = fit.lag_at(times[before_step])
        for time in np.linspace(times[before_step], times[before_step + 1], STEP_PROBES + 2)[1:-1]:
            window = round(time * RATE / PROBE_SPACING) * PROBE_SPACING - WINDOW // 2
            if window not in probes:
                probes[window] = window_lag(track, other, window, expected, WIDE_SEARCH)
    return {window: lag for window, lag in probes.items() if lag is not None}


def _follow(track: Track, other: Track, windows: Iterable[int], start_lag: float, search: float) -> Lags:
    """The lags of those windows that match. Each is looked for around the median of the last few."""
    lags = {}
    history = [start_lag] * NEIGHBOURS
    for window in windows:
        lag = window_lag(track, other, window, float(np.median(history[-NEIGHBOURS:])), search)
        if lag is not None:
            lags[int(window)] = lag
            history.append(lag)
    return lags


def _windows_in_step_with(track: Track, window: int) -> np.ndarray:
    """The windows that tile a track together with this one. At least half of each lies in the track."""
    windows = np.arange(window % WINDOW - WINDOW, track.length - WINDOW // 2, WINDOW)
    return windows[windows > -WINDOW // 2]


def _outward(windows: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The windows after this one and those before it, nearest first."""
    return windows[windows > window], windows[windows < window][::-1]


def _liveliest(track: Track, windows: np.ndarray, one_in: int) -> Iterator[int]:
    """Of every `one_in` consecutive windows, the one with the strongest onset."""

    def strongest_onset(window: int) -> float:
        return track.onset_envelope[max(0, window // HOP) : (window + WINDOW) // HOP].max(initial=0)

    for start in range(0, len(windows), one_in):
        yield max(windows[start : start + one_in], key=strongest_onset)


def _explains(lags: Lags, window: int, lag: float) -> bool:
    """Whether a window's lag is that of one of the nearest matches, allowing for drift."""
    nearest = sorted(lags, key=lambda matched: abs(matched - window))[:NEIGHBOURS]
    return any(
        abs(lags[matched] - lag) < SAME_LAG + SAME_LAG_DRIFT * abs(matched - window) / RATE for matched in nearest
    )


def _holds_between(lags: Lags, first_sample: int, last_sample: int) -> bool:
    """Whether any match that agrees with these lags' clock is centred between two samples."""
    fit = _fit(lags)
    centres = fit.times[fit.inliers] * RATE
    return bool(((centres > first_sample) & (centres < last_sample)).any())


def _times_and_lags(lags: Lags) -> tuple[np.ndarray, np.ndarray]:
    """(n,) centres of the windows and (n,) lags, in seconds."""
    return (np.array(list(lags)) + WINDOW / 2) / RATE, np.array(list(lags.values()))


def _fit(lags: Lags) -> LagFit:
    return fit_lags(*_times_and_lags(lags))


def _support(lags: Lags) -> int:
    return _fit(lags).support if lags else 0
