"""Finding the moments that two recordings both heard, by their waveforms.

Claps and the onset envelopes suggest lags. Each is checked on the waveforms, and followed through the whole
recording. Two claps of one board sound alike, so a lag is accepted only if it clearly beats every other.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import fft

from mdmcorpus.sync.fit import DRIFT_SD, PATH_SPREAD, LagFit, fit_lags
from mdmcorpus.sync.track import HOP, RATE, Moments, Track

WINDOW = RATE  # samples that are compared at a time
MOST_WINDOWS = 900
SEARCH = 0.5  # seconds either side of the expected lag: the longest drop that is followed
SIGNIFICANT = 7  # a correlation peak's height, in the correlation's own standard deviations
BLOCK = 15 * RATE // HOP  # onset values that are looked for in the other recording at a time
TAPER = np.minimum(1, np.minimum(np.arange(WINDOW), np.arange(WINDOW)[::-1]) / (WINDOW / 20)).astype(np.float32)

Lags = dict[int, float]  # seconds to add to reach the other track, by the first sample of a window


@dataclass(frozen=True)
class Pair:
    track: Track
    other: Track

    def lag(self, first: int, expected: float, search: float) -> float | None:
        """The lag of one window, by phase-transform correlation; None unless the two share a sound."""
        margin, shift = round(search * RATE), round(expected * RATE)
        size = fft.next_fast_len(WINDOW + 2 * margin, real=True)
        if not -WINDOW / 2 < first + shift < self.other.length - WINDOW / 2:
            return None
        own, other = self.track.samples(first, WINDOW + 1), self.other.samples(first + shift - margin, size + 1)
        other = np.diff(other)  # whitening first keeps a loud rumble from leaking over the spectrum
        other[:40] *= TAPER[:400:10]
        other[-40:] *= TAPER[-400::10]
        cross = fft.rfft(other) * fft.rfft(np.diff(own) * TAPER, size).conj()
        cross /= np.abs(cross) + 1e-30
        cross[: size * 100 // RATE] = cross[size * 3400 // RATE :] = 0
        correlation = fft.irfft(cross, size)
        peak = 1 + int(np.abs(correlation[1 : 2 * margin]).argmax())  # a microphone may be wired in reverse
        # Any two bangs correlate around the lag between them, so a peak must stand out from its surroundings too.
        around = correlation.take(np.arange(peak - 120, peak + 120), mode="wrap")
        if not abs(correlation[peak]) > SIGNIFICANT * max(correlation.std(), 0.75 * around.std()):
            return None
        before, at, after = correlation[peak - 1 : peak + 2]
        return (shift - margin + peak + np.clip(0.5 * (before - after) / (before - 2 * at + after), -1, 1)) / RATE

    def suggestions(self) -> Iterator[tuple[int, float]]:
        """Windows and lags worth checking."""
        for clap, partner in product(self.track.claps, self.other.claps):
            time = clap.time - self.track.start
            yield round(time * RATE) - WINDOW // 2, partner.time - self.other.start - time
        own, other = (np.sqrt(track.onsets) - np.sqrt(track.onsets).mean() for track in (self.track, self.other))
        size = fft.next_fast_len(len(other) + BLOCK, real=True)
        spectrum = fft.rfft(other, size)
        # Blocks lie closer at both ends, where a short overlap would be.
        spread = (1 - np.cos(np.linspace(0, np.pi, min(24, 2 * len(own) // BLOCK + 1)))) / 2
        for first in np.unique((spread * max(0, len(own) - BLOCK)).astype(int)):
            correlation = fft.irfft(spectrum * fft.rfft(own[first : first + BLOCK], size).conj(), size)
            for _ in range(3):
                peak = int(correlation.argmax())
                correlation[np.arange(peak - 4, peak + 5) % size] = -np.inf
                lag = (peak if peak < len(other) else peak - size) - first
                low, high = max(first, -lag), min(first + BLOCK, len(own), len(other) - lag)
                if low < high:
                    shared = low + int(np.minimum(own[low:high], other[low + lag : high + lag]).argmax())
                    yield shared * HOP - WINDOW // 2, lag * HOP / RATE

    def follow(self, first: int, lag: float, reach: int | None = None) -> Lags:
        """Lags of the windows around one that matched: all through the recording, or `reach` windows each way."""
        lags = {first: lag}
        grid = np.arange(first % WINDOW - WINDOW, self.track.length - WINDOW // 2, WINDOW)
        grid = grid[grid > -WINDOW // 2]
        for side in (grid[grid > first], grid[grid < first][::-1]):
            recent = [lag] * 3
            for window in side[:reach] if reach else self._liveliest(side, len(grid) // MOST_WINDOWS + 1):
                if (found := self.lag(window, float(np.median(recent[-3:])), 0.05 if reach else SEARCH)) is not None:
                    lags[int(window)] = found
                    recent.append(found)
        return lags

    def _liveliest(self, windows: np.ndarray, one_in: int) -> Iterator[int]:
        onsets = self.track.onsets
        for start in range(0, len(windows), one_in):
            group = windows[start : start + one_in]
            yield max(group, key=lambda first: onsets[max(0, first // HOP) : (first + WINDOW) // HOP].max(initial=0))

    def narrow_steps(self, lags: Lags) -> Lags:
        """Look closer wherever the lag steps, to find when it did."""
        fit, closer = _fit(lags), {}
        times, segments = fit.times[fit.inliers], fit.segments[fit.inliers]
        for row in np.flatnonzero(np.diff(segments)):
            for time in np.linspace(times[row], times[row + 1], 40)[1:-1]:
                first = round(time * RATE / 2000) * 2000 - WINDOW // 2
                if first not in closer:
                    closer[first] = self.lag(first, fit.lag_at(times[row]), SEARCH)
        return lags | {first: lag for first, lag in closer.items() if lag is not None}


def _fit(lags: Lags) -> LagFit:
    return fit_lags((np.array(list(lags)) + WINDOW / 2) / RATE, np.array(list(lags.values())))


def _support(lags: Lags) -> int:
    return _fit(lags).support if lags else 0


def _explains(lags: Lags, first: int, lag: float) -> bool:
    nearest = sorted(lags, key=lambda window: abs(window - first))[:3]
    return any(abs(lags[w] - lag) < 4 * PATH_SPREAD + 3 * DRIFT_SD * abs(w - first) / RATE for w in nearest)


def _followed(pair: Pair, hints: list[float]) -> list[Lags]:
    """The likeliest few lags, each followed through the recording."""
    seeds = [(first, lag, 0.05) for first, lag in pair.suggestions()]
    seeds += [(event * HOP - WINDOW // 2, lag, SEARCH) for lag in hints for event in pair.track.events[:8]]
    nearby: list[Lags] = []
    for first, lag, search in seeds:
        known = any(
            min(lags) - 8 * RATE < first < max(lags) + 8 * RATE and _explains(lags, first, lag) for lags in nearby
        )
        if not known and (found := pair.lag(first, lag, search)) is not None:
            nearby.append(pair.follow(first, found, reach=8))
    followed: list[Lags] = []
    for lags in sorted(nearby, key=_support, reverse=True):
        first, lag = next(iter(lags.items()))
        if len(followed) < 5 and not any(_explains(whole, first, lag) for whole in followed):
            followed.append(lags | pair.follow(first, lag))
    return sorted(followed, key=_support, reverse=True)


def by_waveform(track: Track, other: Track, hints: list[float]) -> Moments | None:
    """`hints` are lags that a person judged, to within `SEARCH`."""
    pair = Pair(track, other)
    best, *others = _followed(pair, hints) or [{}]
    rival = 0
    for lags in others:
        # A lag near the best one may have been followed into it: only what it found apart from that speaks for it.
        own = {first: lag for first, lag in lags.items() if not _explains(best, first, lag)}
        held = _fit(best).times[_fit(best).inliers] * RATE
        if _support(own) >= 5 and not ((held > min(own) + WINDOW) & (held < max(own))).any():
            best = own | best  # it holds where the best does not: a drop too long to have been followed
        else:
            rival = max(rival, _support(own))
    if not best:
        return None
    support, best = _support(best), pair.narrow_steps(best)
    return Moments((np.array(list(best)) + WINDOW / 2) / RATE, np.array(list(best.values())), None, support, rival)
