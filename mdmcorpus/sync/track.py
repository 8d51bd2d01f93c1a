"""A recording's sound in the form that sync works on, and the claps in it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from mdmcorpus.formats.audio import sound_blocks
from mdmcorpus.query.sound import SoundFile

RATE = 8000
HOP = 80  # samples from one value of the onset envelope to the next
BANDS = np.unique(np.geomspace(4, 120, 17).astype(int))  # of a 256-point spectrum: 125 Hz to 3.75 kHz
MOST_BANGS, MOST_CLAPS = 60, 12


class Clap(NamedTuple):
    time: float  # on the device's clock
    level: float = 0  # dB below the recording's loudest clap, or the fastest that it saw
    rise: float = np.nan  # dB above the sound just before


class Bang(NamedTuple):
    """A sudden sound."""

    time: float  # since the track's start
    level: float  # dB
    rise: float
    bright: bool
    decay: float  # the share of its power that is left some 40 ms later


class Moments(NamedTuple):
    """When one track heard what another heard `lags` later, each counting from its own start."""

    times: np.ndarray
    lags: np.ndarray
    noise: float | None
    support: int
    rival: int  # the support of the next best set of lags


@dataclass
class Track:
    """Mono sound at `RATE`, in a scratch file so that a long recording takes no memory."""

    path: Path
    start: float  # device time of its first sample
    length: int

    def samples(self, first: int, count: int) -> np.ndarray:
        """Silence stands in for what lies outside the recording."""
        padded = np.zeros(count, np.float32)
        low, high = max(first, 0), min(first + count, self.length)
        if low < high:
            padded[low - first : high - first] = np.fromfile(self.path, np.float32, high - low, offset=4 * low)
        return padded

    @property
    def duration(self) -> float:
        return self.length / RATE

    @cached_property
    def onsets(self) -> np.ndarray:
        """librosa's onset strength, a value every `HOP` samples."""
        from librosa.onset import onset_strength  # takes seconds to import, and a lone device never needs it

        taper, step, bands = np.hanning(256).astype(np.float32), 2**12 * HOP, []
        for first in range(0, max(self.length, 1), step):
            windows = np.lib.stride_tricks.sliding_window_view(self.samples(first - 192, step + 255), 256)[::HOP]
            spectrum = fft.rfft(windows * taper)[:, : BANDS[-1]]
            bands.append(np.add.reduceat(spectrum.real**2 + spectrum.imag**2, BANDS[:-1], axis=1))
        power = np.concatenate(bands)[: self.length // HOP + 3].T
        decibels = 10 * np.log10(power + 1e-5 * power.mean() + 1e-20)
        strength: np.ndarray = onset_strength(S=decibels, sr=RATE, hop_length=HOP, lag=2, center=False)
        strength[:6] = 0  # the step from nothing to the recording's first sound
        return strength

    @cached_property
    def events(self) -> np.ndarray:
        """Positions in `onsets` of the sounds that stand out, strongest first."""
        from librosa.onset import onset_detect

        peaks = onset_detect(onset_envelope=self.onsets, sr=RATE, hop_length=HOP, wait=10, pre_max=10, post_max=10)
        peaks = peaks[self.onsets[peaks] > 3 * np.median(self.onsets)].astype(int)
        return peaks[np.argsort(-self.onsets[peaks])]

    @cached_property
    def bangs(self) -> list[Bang]:
        """The loud, sudden ones among the events, timed to a fraction of a millisecond, in order."""
        found = [bang for event in self.events[:2000] if (bang := self._bang_near(event * HOP))]
        found = sorted(found, key=lambda bang: -bang.level)[:MOST_BANGS]
        return sorted(bang for bang in found if bang.level > found[0].level - 30)

    @cached_property
    def claps(self) -> list[Clap]:
        """The bangs that are bright, and soon over or too sudden for a voice. A door's slam is dull."""
        found = [bang for bang in self.bangs if bang.bright and (bang.decay < 0.15 or bang.rise > 45)]
        loudest = max((bang.level for bang in found), default=0)
        found = [bang for bang in found if bang.level > loudest - 25][:MOST_CLAPS]
        return [Clap(self.start + bang.time, bang.level - loudest, bang.rise) for bang in found]

    def _bang_near(self, position: int) -> Bang | None:
        ms, first = RATE // 1000, position - RATE // 8
        sound = self.samples(first, 320 * ms)
        treble = np.diff(sound, prepend=sound[0]) ** 2 / 2  # as strong as the sound itself at 2 kHz
        power = np.convolve(treble, np.ones(2 * ms) / (2 * ms))[: len(sound)]
        peak = power[90 * ms : 160 * ms].max()
        rising = 90 * ms + int(np.argmax(power[90 * ms :] > peak / 8))
        before = power[rising - 30 * ms : rising - 3 * ms].mean() + 1e-7 * peak + 1e-20
        if not power[rising : rising + 5 * ms].max() > 20 * before:
            return None
        onset = rising - 3 * ms + int(np.argmax(treble[rising - 3 * ms : rising + 1] > max(peak / 50, 10 * before)))
        burst, tail = slice(onset, onset + 20 * ms), slice(onset + 25 * ms, onset + 65 * ms)
        bright = treble[burst].mean() > 0.2 * (np.var(sound[burst]) - np.var(sound[: 70 * ms]))
        level, rise = 10 * np.log10([treble[burst].mean() + 1e-20, peak / before])
        return Bang((first + onset) / RATE, level, rise, bright, (treble[tail].mean() - before) / 10 ** (level / 10))


def make_track(files: list[SoundFile], path: Path) -> Track:
    """Mix one recording's files and channels down into `path`."""
    start = min(file.start for file in files)
    length = round((max(file.start + file.duration for file in files) - start) * RATE)
    with path.open("wb+") as scratch:
        scratch.truncate(4 * length)
        for file in files:
            position = round((file.start - start) * RATE)
            end = min(length, position + round(file.duration * RATE))
            resampler = soxr.ResampleStream(file.sample_rate, RATE, 1, dtype="float32", quality="LQ")
            for block in sound_blocks(file.path):
                mono = resampler.resample_chunk(np.nan_to_num(block @ np.ones(block.shape[1], np.float32)))
                mono = mono[: max(0, end - position)]
                scratch.seek(4 * position)
                mono = mono + np.frombuffer(scratch.read(4 * len(mono)), np.float32)
                scratch.seek(4 * position)
                scratch.write(mono.tobytes())
                position += len(mono)
    return Track(path, start, length)
