"""A recording's sound in the form that sync works on, and the claps in it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from scipy import fft

from mdmcorpus.formats.audio import sound_blocks
from mdmcorpus.store.streams import SoundFile

RATE = 8000
HOP = 80  # samples from one value of the onset envelope to the next
BANDS = np.unique(np.geomspace(4, 120, 17).astype(int))  # of a 256-point spectrum: 125 Hz to 3.75 kHz
MOST_CLAPS = 12


class Clap(NamedTuple):
    time: float  # on the device's clock
    level: float = 0  # dB below the recording's loudest clap
    rise: float = np.nan  # dB above the sound just before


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
    def claps(self) -> list[Clap]:
        """The loud onsets that are sudden, bright and short, in order. A door's slam is dull and lasts."""
        found = [clap for event in self.events[:2000] if (clap := self._clap_near(event * HOP))]
        loudest = max((clap.level for clap in found), default=0)
        found = sorted(found, key=lambda clap: -clap.level)[:MOST_CLAPS]
        return sorted(clap._replace(level=clap.level - loudest) for clap in found if clap.level > loudest - 20)

    def _clap_near(self, position: int) -> Clap | None:
        ms, first = RATE // 1000, position - RATE // 8
        sound = self.samples(first, 320 * ms)
        treble = np.diff(sound, prepend=sound[0]) ** 2 / 2  # as strong as the sound itself at 2 kHz
        power = np.convolve(treble, np.ones(2 * ms) / (2 * ms))[: len(sound)]
        peak = 90 * ms + int(power[90 * ms : 160 * ms].argmax())
        before = power[peak - 80 * ms : peak - 10 * ms].mean() + 1e-7 * power[peak] + 1e-20
        burst, tail = slice(peak - 4 * ms, peak + 20 * ms), slice(peak + 80 * ms, peak + 150 * ms)
        sudden = power[peak] > 20 * before
        bright = treble[burst].sum() > 0.2 * (np.var(sound[burst]) - np.var(sound[: 70 * ms])) * 24 * ms
        short = treble[tail].mean() - before < 0.15 * treble[burst].mean()
        if not (sudden and bright and short):
            return None
        onset = peak - 10 * ms + int(np.argmax(treble[peak - 10 * ms : peak + 1] > power[peak] / 4))
        level, rise = 10 * np.log10([treble[burst].mean(), power[peak] / before])
        return Clap(self.start + (first + onset) / RATE, level, rise)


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
