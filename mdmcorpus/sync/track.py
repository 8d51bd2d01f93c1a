"""A recording's sound in the form that sync works on: one channel at a low rate, with its onsets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from mdmcorpus.formats.audio import sound_blocks
from mdmcorpus.query.sound import SoundFile
from mdmcorpus.sync.observations import Clap
from mdmcorpus.sync.transients import (
    EXCERPT_MS,
    ONSET_AT_MS,
    SILENCE,
    Transient,
    claps_among,
    loudest_transients,
    measure_transient,
)

RATE = 8000  # samples a second: telephone quality, which holds speech
SAMPLE_BYTES = np.dtype(np.float32).itemsize
HOP = 80  # samples (10 ms) from one value of the onset envelope to the next

# The spectrogram behind the onset envelope. These values, and the thresholds below, are rules of thumb.
SPECTRUM_SAMPLES = 256
SPECTRUM_LEAD = 192  # samples by which a spectrum starts before its own time
BAND_EDGES = np.unique(np.geomspace(4, 120, 17).astype(int))  # bins of that spectrum: 125 Hz to 3.75 kHz
CHUNK_SAMPLES = 4096 * HOP  # transformed at a time, which bounds the memory
FINAL_HOPS = 3  # spectra past the last whole hop, which still overlap the sound
POWER_FLOOR = 1e-5  # of the mean power, so that changes in near silence do not count
FLUX_HOPS = 2  # between the two spectra that are compared
OPENING_HOPS = 6  # which hold the step from nothing to the recording's first sound

EVENT_SPACING_HOPS = 10  # an event is the strongest onset within this many hops
EVENT_OVER_MEDIAN = 3  # the least ratio of an event's strength to the envelope's median
MOST_EVENTS_MEASURED = 2000  # the strongest events, among which transients are looked for


@dataclass
class Track:
    """Mono float32 sound at `RATE`, in a scratch file so that a long recording takes no memory."""

    path: Path
    start: float  # device time of its first sample
    length: int  # samples

    @property
    def duration(self) -> float:
        return self.length / RATE

    def covers(self, times: np.ndarray) -> np.ndarray:
        """Which of these seconds since the track's start lie within it."""
        return (times > 0) & (times < self.duration)

    def samples(self, first: int, count: int) -> np.ndarray:
        """(count,) samples. Silence stands in for what lies outside the recording."""
        padded = np.zeros(count, np.float32)
        low = max(first, 0)
        high = min(first + count, self.length)
        if low < high:
            recorded = np.fromfile(self.path, np.float32, high - low, offset=SAMPLE_BYTES * low)
            padded[low - first : high - first] = recorded
        return padded

    @cached_property
    def onset_envelope(self) -> np.ndarray:
        """(hops,) librosa's onset strength (spectral flux): the mean over the bands of any rise in level, in dB."""
        from librosa.onset import onset_strength  # takes seconds to import, and a lone device never needs it

        power = self._band_power()
        decibels = 10 * np.log10(power + POWER_FLOOR * power.mean() + SILENCE)
        strength: np.ndarray = onset_strength(S=decibels, sr=RATE, hop_length=HOP, lag=FLUX_HOPS, center=False)
        strength[:OPENING_HOPS] = 0
        return strength

    @cached_property
    def events(self) -> np.ndarray:
        """Indices into `onset_envelope` of the sounds that stand out, strongest first."""
        from librosa.onset import onset_detect

        envelope = self.onset_envelope
        peaks = onset_detect(
            onset_envelope=envelope,
            sr=RATE,
            hop_length=HOP,
            wait=EVENT_SPACING_HOPS,
            pre_max=EVENT_SPACING_HOPS,
            post_max=EVENT_SPACING_HOPS,
        )
        peaks = peaks[envelope[peaks] > EVENT_OVER_MEDIAN * np.median(envelope)].astype(int)
        return peaks[np.argsort(-envelope[peaks])]

    @cached_property
    def transients(self) -> list[Transient]:
        """The loud, sudden ones among the events, in order of time."""
        found = []
        for event in self.events[:MOST_EVENTS_MEASURED]:
            first = event * HOP - ONSET_AT_MS * RATE // 1000
            transient = measure_transient(self.samples(first, EXCERPT_MS * RATE // 1000), first, RATE)
            if transient is not None:
                found.append(transient)
        return loudest_transients(found)

    @cached_property
    def claps(self) -> list[Clap]:
        return claps_among(self.transients, self.start)

    def _band_power(self) -> np.ndarray:
        """(bands, hops) power of the short-time Fourier transform, summed between `BAND_EDGES`."""
        taper = np.hanning(SPECTRUM_SAMPLES).astype(np.float32)
        chunks = []
        for first in range(0, max(self.length, 1), CHUNK_SAMPLES):
            sound = self.samples(first - SPECTRUM_LEAD, CHUNK_SAMPLES + SPECTRUM_SAMPLES - 1)
            windows = sliding_window_view(sound, SPECTRUM_SAMPLES)[::HOP]
            spectra = fft.rfft(windows * taper)[:, : BAND_EDGES[-1]]
            chunks.append(np.add.reduceat(spectra.real**2 + spectra.imag**2, BAND_EDGES[:-1], axis=1))
        return np.concatenate(chunks)[: self.length // HOP + FINAL_HOPS].T


def make_track(files: list[SoundFile], path: Path) -> Track:
    """Mix one recording's files and channels down into `path`."""
    start = min(file.start for file in files)
    end = max(file.start + file.duration for file in files)
    track = Track(path, start, length=round((end - start) * RATE))
    with path.open("wb+") as scratch:
        scratch.truncate(SAMPLE_BYTES * track.length)
        for file in files:
            _mix_in(file, track, scratch)
    return track


def _mix_in(file: SoundFile, track: Track, scratch: BinaryIO) -> None:
    """Add the sum of a file's channels to what the track's open file already holds."""
    position = round((file.start - track.start) * RATE)
    end = min(track.length, position + round(file.duration * RATE))
    resampler = soxr.ResampleStream(file.sample_rate, RATE, 1, dtype="float32", quality="LQ")
    for block in sound_blocks(file.path):
        channel_sum = block @ np.ones(block.shape[1], np.float32)  # quicker than `sum` along a short axis
        mono = resampler.resample_chunk(np.nan_to_num(channel_sum))[: max(0, end - position)]
        scratch.seek(SAMPLE_BYTES * position)
        mixed = mono + np.frombuffer(scratch.read(SAMPLE_BYTES * len(mono)), np.float32)
        scratch.seek(SAMPLE_BYTES * position)
        scratch.write(mixed.tobytes())
        position += len(mono)
