"""The lag of one window of sound, by generalised cross-correlation with the phase transform (GCC-PHAT).

With the spectra A of a window and B of the other track around it, the correlation is the inverse transform of
`B conj(A) / |B conj(A)|`. Every frequency then counts the same, so a shared sound gives a sharp peak at its lag,
whatever its colour.
"""

import numpy as np
from scipy import fft

from mdmcorpus.sync.track import RATE, Track

# All values here are rules of thumb. The `sync-hard` benchmark shows their effect on simulated sound.
WINDOW = RATE  # samples that are compared at a time. A window is named by its first sample
LOWEST_HZ, HIGHEST_HZ = 100, 3400  # above most rumble, and below the resampler's roll-off
SIGNIFICANT_SDS = 7  # a peak's least height, in the correlation's own standard deviations
SURROUNDINGS = 120  # samples either side of a peak that it must also stand out from ...
SURROUNDINGS_WEIGHT = 0.75  # ... by this share of `SIGNIFICANT_SDS`

# Linear fades keep the cut ends of both excerpts from correlating with each other.
FADE_SAMPLES = 400  # of the window
SHORT_FADE_SAMPLES = 40  # of the other track's longer excerpt
_TO_NEARER_END = np.minimum(np.arange(WINDOW), np.arange(WINDOW)[::-1])
_TAPER = np.minimum(1, _TO_NEARER_END / FADE_SAMPLES).astype(np.float32)
_FADE_IN = _TAPER[: FADE_SAMPLES : FADE_SAMPLES // SHORT_FADE_SAMPLES]
_FADE_OUT = _TAPER[-FADE_SAMPLES :: FADE_SAMPLES // SHORT_FADE_SAMPLES]


def window_lag(track: Track, other: Track, window: int, expected: float, search: float) -> float | None:
    """A window's lag in seconds, within `search` of `expected`; None unless the two tracks share a sound there."""
    shift = round(expected * RATE)
    margin = round(search * RATE)
    half_overlaps = -WINDOW / 2 < window + shift < other.length - WINDOW / 2
    if not half_overlaps:
        return None
    size = fft.next_fast_len(WINDOW + 2 * margin, real=True)
    correlation = _correlation(track.samples(window, WINDOW + 1), other.samples(window + shift - margin, size + 1))
    peak = 1 + int(np.abs(correlation[1 : 2 * margin]).argmax())  # either sign: a microphone may be wired in reverse
    if not _stands_out(correlation, peak):
        return None
    before, at, after = correlation[peak - 1 : peak + 2]
    fraction = np.clip(0.5 * (before - after) / (before - 2 * at + after), -1, 1)  # the vertex of their parabola
    return (shift - margin + peak + fraction) / RATE


def _correlation(sound: np.ndarray, other_sound: np.ndarray) -> np.ndarray:
    """(size,) GCC-PHAT of (WINDOW + 1,) and (size + 1,) samples. Entry k is for `sound` starting k samples in."""
    # Whitening by a first difference keeps a loud rumble from leaking over the spectrum.
    whitened = np.diff(sound) * _TAPER
    other_whitened = np.diff(other_sound)
    other_whitened[:SHORT_FADE_SAMPLES] *= _FADE_IN
    other_whitened[-SHORT_FADE_SAMPLES:] *= _FADE_OUT

    size = len(other_whitened)
    cross_spectrum = fft.rfft(other_whitened) * fft.rfft(whitened, size).conj()
    cross_spectrum /= np.abs(cross_spectrum) + 1e-30  # silence has no phase
    cross_spectrum[: size * LOWEST_HZ // RATE] = 0
    cross_spectrum[size * HIGHEST_HZ // RATE :] = 0
    return fft.irfft(cross_spectrum, size)


def _stands_out(correlation: np.ndarray, peak: int) -> bool:
    """Any two transients correlate around the lag between them, so a peak must stand out from its surroundings too."""
    surroundings = correlation.take(np.arange(peak - SURROUNDINGS, peak + SURROUNDINGS), mode="wrap")
    noise = max(correlation.std(), SURROUNDINGS_WEIGHT * surroundings.std())
    return bool(abs(correlation[peak]) > SIGNIFICANT_SDS * noise)
