"""Sounds at places in and around the car, and what a recorder with its own clock makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import soxr
from scipy import signal

RATE = 16000  # hertz
SOUND_SPEED = 343  # metres a second
ECHO_SAMPLES, ECHO_DECAY_SAMPLES = 800, 200
NEAREST_SOURCE = 0.5  # metres; a nearer one is no louder


class Source(NamedTuple):
    place: Any
    start: float  # session time
    samples: np.ndarray


def _band(rng: np.random.Generator, seconds: float, low: float, high: float) -> np.ndarray:
    sections = signal.butter(2, [low, high], "bandpass", fs=RATE, output="sos").astype("f4")
    noise = signal.sosfilt(sections, rng.standard_normal(round(seconds * RATE), "f4"))
    return noise / noise[: 10 * RATE].std()


def _wandering(rng: np.random.Generator, length: int, hertz: float) -> np.ndarray:
    """A curve between 0 and 1 that takes a new value `hertz` times a second."""
    step = round(RATE / hertz)
    knots = rng.random(length // step + 2, "f4")
    ramp = np.linspace(0, 1, step, endpoint=False, dtype="f4")
    return (knots[:-1, None] + np.diff(knots)[:, None] * ramp).ravel()[:length]


def clap(rng: np.random.Generator, place: Any, t: float, board: int = 0) -> Source:
    """Claps of one board are much alike."""
    burst = 0.9 * _band(np.random.default_rng(board), 0.1, 700, 6000) + 0.4 * _band(rng, 0.1, 700, 6000)
    return Source(place, t, 0.4 * burst * np.exp(-np.arange(len(burst)) / (0.008 * RATE)))


def slam(rng: np.random.Generator, place: Any, t: float) -> Source:
    thud = _band(rng, 0.5, 40, 350) + 0.05 * _band(rng, 0.5, 500, 3000)
    return Source(place, t, 0.7 * thud * np.exp(-np.arange(len(thud)) / (0.06 * RATE)))


def speech(rng: np.random.Generator, place: Any, start: float, seconds: float, level: float = 0.03) -> Source:
    """Syllables in phrases, with pauses between."""
    voice = _band(rng, seconds, 200, 900) + 0.3 * _band(rng, seconds, 1200, 3000)
    syllables, phrases = (_wandering(rng, len(voice), hertz) for hertz in (9, 0.5))
    return Source(place, start, 2 * level * voice * syllables**2 * (8 * (phrases - 0.35)).clip(0, 1))


def engine(rng: np.random.Generator, place: Any, start: float, seconds: float, level: float = 0.03) -> Source:
    rumble = _band(rng, seconds, 30, 250)
    phase = np.cumsum(2 * np.pi * (40 + 50 * _wandering(rng, len(rumble), 0.2)) / RATE, dtype=float).astype("f4")
    return Source(place, start, level * (rumble + np.sin(phase) + 0.5 * np.sin(3 * phase)))


@dataclass(frozen=True)
class Recorder:
    """`t = offset + rate * device time`, until it drops samples."""

    place: Any
    offset: float
    rate: float
    seconds: float
    hiss: float = 0.001
    wind: float = 0.0
    gain: float = 1.0  # above 1, loud sounds clip
    drops: tuple[tuple[float, float], ...] = ()  # the device time, and how many seconds were lost there

    def session_time(self, device_time: np.ndarray) -> np.ndarray:
        return self.offset + self.rate * (device_time + sum(lost * (device_time >= at) for at, lost in self.drops))

    def record(self, sources: Sequence[Source], rng: np.random.Generator, sample_rate: int = RATE) -> np.ndarray:
        air = np.zeros(round((self.seconds + sum(lost for _, lost in self.drops) + 0.1) * self.rate * RATE), "f4")
        rooms: dict[tuple[float, ...], np.ndarray] = {}
        for place, start, samples in sources:
            distance = float(np.linalg.norm(np.subtract(place, self.place)))
            decay = np.exp(-np.arange(ECHO_SAMPLES) / ECHO_DECAY_SAMPLES)
            echoes = np.append(1, 0.05 * rng.standard_normal(ECHO_SAMPLES) * decay).astype("f4")
            echoes = rooms.setdefault(tuple(place), echoes)  # sounds from one place echo alike
            heard = signal.oaconvolve(samples.astype("f4"), echoes) / np.float32(max(distance, NEAREST_SOURCE))
            first = round((start + distance / SOUND_SPEED - self.offset) * RATE)
            heard = heard[max(0, -first) : max(0, len(air) - first)]
            air[max(0, first) : max(0, first) + len(heard)] += heard
        if self.wind:
            air += self.wind * _band(rng, len(air) / RATE, 20, 500) * _wandering(rng, len(air), 1.5) ** 2
        samples = soxr.resample(air, RATE * self.rate, sample_rate)
        for at, lost in self.drops:
            samples = np.delete(samples, slice(round(at * sample_rate), round((at + lost) * sample_rate)))
        samples = samples[: round(self.seconds * sample_rate)]
        return (self.gain * (samples + self.hiss * rng.standard_normal(len(samples), "f4"))).clip(-1, 1)
