"""Cheap guesses at the lag between two tracks, for `waveform` to check."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import fft

from mdmcorpus.sync.gcc_phat import WINDOW
from mdmcorpus.sync.track import HOP, RATE, Track

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
NARROW_SEARCH = 0.05  # seconds either side of a lag that is known to a few hops
WIDE_SEARCH = 0.5  # seconds either side of a lag that a person judged, or that a drop may have changed
BLOCK_HOPS = 15 * RATE // HOP  # 15 s of the onset envelope, which are looked for in the other track at a time
MOST_BLOCKS = 24
PEAKS_PER_BLOCK = 3
PEAK_HALF_WIDTH_HOPS = 4  # lags this near a peak belong to it
EVENTS_PER_HINT = 8  # the strongest events, at which a hint is tried


class Guess(NamedTuple):
    window: int  # the first sample of a window that holds a distinct sound
    lag: float  # seconds
    search: float  # seconds by which the lag may be off


def guess_lags(track: Track, other: Track, hints: list[float]) -> Iterator[Guess]:
    """`hints` are lags that a person judged."""
    yield from _from_claps(track, other)
    yield from _from_envelopes(track, other)
    for lag, event in product(hints, track.events[:EVENTS_PER_HINT]):
        yield Guess(_window_around(event * HOP), lag, WIDE_SEARCH)


def _window_around(sample: int) -> int:
    return sample - WINDOW // 2


def _from_claps(track: Track, other: Track) -> Iterator[Guess]:
    """Any clap of the one may be any clap of the other."""
    for clap, other_clap in product(track.claps, other.claps):
        time = clap.time - track.start
        other_time = other_clap.time - other.start
        yield Guess(_window_around(round(time * RATE)), other_time - time, NARROW_SEARCH)


def _from_envelopes(track: Track, other: Track) -> Iterator[Guess]:
    """The peaks of the cross-correlation of blocks of one onset envelope with the whole of the other."""
    envelope = _compressed(track.onset_envelope)
    other_envelope = _compressed(other.onset_envelope)
    size = fft.next_fast_len(len(other_envelope) + BLOCK_HOPS, real=True)
    other_spectrum = fft.rfft(other_envelope, size)
    for first in _block_starts(len(envelope)):
        block_spectrum = fft.rfft(envelope[first : first + BLOCK_HOPS], size)
        for peak in _highest_peaks(fft.irfft(other_spectrum * block_spectrum.conj(), size)):
            # The correlation is circular: its last entries are for a block that starts before the other track does.
            start_in_other = peak if peak < len(other_envelope) else peak - size
            lag = start_in_other - first
            low = max(first, -lag)
            high = min(first + BLOCK_HOPS, len(envelope), len(other_envelope) - lag)
            if low < high:
                in_both = np.minimum(envelope[low:high], other_envelope[low + lag : high + lag])
                strongest = low + int(in_both.argmax())
                yield Guess(_window_around(strongest * HOP), lag * HOP / RATE, NARROW_SEARCH)


def _compressed(envelope: np.ndarray) -> np.ndarray:
    """An envelope with zero mean, in which one loud sound does not outweigh many soft ones."""
    root = np.sqrt(envelope)
    return root - root.mean()


def _block_starts(hops: int) -> np.ndarray:
    """Blocks lie closer at both ends of a track, where a short overlap with another would be."""
    count = min(MOST_BLOCKS, 2 * hops // BLOCK_HOPS + 1)
    shares = (1 - np.cos(np.linspace(0, np.pi, count))) / 2
    return np.unique((shares * max(0, hops - BLOCK_HOPS)).astype(int))


def _highest_peaks(correlation: np.ndarray) -> Iterator[int]:
    """Indices of a circular correlation's peaks, highest first. It is overwritten."""
    for _ in range(PEAKS_PER_BLOCK):
        peak = int(correlation.argmax())
        yield peak
        around = np.arange(peak - PEAK_HALF_WIDTH_HOPS, peak + PEAK_HALF_WIDTH_HOPS + 1)
        correlation[around % len(correlation)] = -np.inf
