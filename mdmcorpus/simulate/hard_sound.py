"""Sound-only sessions that are hard to align, each with its own mix of troubles, and how to judge sync on them."""

from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soundfile

from mdmcorpus.query.session import SessionView
from mdmcorpus.simulate.sound import RATE, Recorder, Source, clap, engine, slam, speech
from mdmcorpus.store.clocks import Clock
from mdmcorpus.sync.tolerances import FRAME

# Places in the cabin's frame, in metres.
DRIVER = (-0.7, 0.35, 0.2)
PASSENGER = (-0.7, -0.35, 0.2)
DOOR = (-0.8, -0.9, 0)
BONNET = (0.8, 0, -0.4)
OUTSIDE = (2.5, 0, 0.3)
RECORDER_BOX = ((-1, -0.3, 0), (-0.3, 0.3, 0.4))  # two opposite corners

# The chance of each trouble. They are chosen to make troubles common, and are not measured.
NO_TALK = 0.15
NO_CLAPS = 0.25  # of a session with talk
LATE_START = 0.2
WIND = 0.3
CLIPPING = 0.2
DROPS = 0.3  # of a recorder in a session with talk
UNRELATED = 0.12  # the recorder was in another session
MISSES_FIRST_SOUND = 0.15  # which is the first clap, if there is one

MOST_DRIFT = 150e-6
DROP_SECONDS = (0.01, 0.021, 0.06, 0.25, 1.5)
TURN_SECONDS = 7  # that one person talks for

Truth = dict[str, Recorder | None]  # each recorder's true clock; None for one of another session


class _Troubles(NamedTuple):
    rng: np.random.Generator
    enabled: bool

    def strike(self, chance: float) -> bool:
        return self.rng.random() < chance and self.enabled


def write_hard_session(folder: Path, seed: int, seconds: float = 60, plain: bool = False) -> Truth:
    """Sound files of the recorders `a` (the session's clock), `b` and `c`.

    A `plain` session has claps, talk and drift, but none of the other troubles.
    """
    rng = np.random.default_rng(seed)
    troubles = _Troubles(rng, enabled=not plain)
    has_talk = not troubles.strike(NO_TALK)
    has_claps = not (has_talk and troubles.strike(NO_CLAPS))
    sources = _sources(rng, seconds, has_talk, has_claps)

    truth: Truth = {}
    folder.mkdir(parents=True)
    for name in "abc":
        is_reference = name == "a"
        recorder = _recorder(troubles, seconds, is_reference, has_talk)
        if not is_reference and troubles.strike(UNRELATED):
            heard = _sources(rng, seconds, has_talk=True, has_claps=True)
            truth[name] = None
        else:
            heard = sources[1:] if troubles.strike(MISSES_FIRST_SOUND) else sources
            truth[name] = recorder
        soundfile.write(folder / f"{name}.wav", recorder.record(heard, rng), RATE)
    return truth


def _sources(rng: np.random.Generator, seconds: float, has_talk: bool, has_claps: bool) -> list[Source]:
    """Up to five claps near the start, of which every third is outside; up to three slams; the engine; and talk."""
    sources = []
    if has_claps:
        intervals = rng.uniform(0.7, 3, size=rng.integers(1, 6))
        for number, time in enumerate(2 + np.cumsum(intervals)):
            sources.append(clap(rng, OUTSIDE if number % 3 == 1 else DRIVER, time))
    for time in rng.uniform(0, seconds, size=rng.integers(0, 4)):
        sources.append(slam(rng, DOOR, time))
    sources.append(engine(rng, BONNET, start=seconds / 5, seconds=seconds, level=rng.uniform(0, 0.08)))
    if has_talk:
        for start in np.arange(-5.0, seconds + 5, TURN_SECONDS):
            talker = (DRIVER, PASSENGER)[rng.integers(2)]
            sources.append(speech(rng, talker, float(start), TURN_SECONDS, level=rng.uniform(0.005, 0.04)))
    return sources


def _recorder(troubles: _Troubles, seconds: float, is_reference: bool, has_talk: bool) -> Recorder:
    """One that runs until the session's end. Changing the order of the draws changes what every seed gives."""
    rng = troubles.rng
    offset = rng.uniform(0.15, 0.6) * seconds if troubles.strike(LATE_START) else rng.uniform(-4, 1.5)
    if is_reference:
        offset = 0.0
    length = seconds - offset
    possible_drops = sorted((rng.uniform(0.2, 0.8) * length, float(rng.choice(DROP_SECONDS))) for _ in range(2))
    place = rng.uniform(*RECORDER_BOX)
    drift = rng.uniform(-MOST_DRIFT, MOST_DRIFT)
    hiss = rng.uniform(0.0005, 0.004)
    wind = 0.3 if troubles.strike(WIND) else 0.0
    gain = 30 if troubles.strike(CLIPPING) else 1
    drops = []
    if not is_reference and has_talk and troubles.strike(DROPS):
        drops = possible_drops[: rng.integers(1, 3)]
    rate = 1.0 if is_reference else 1 + drift
    return Recorder(place, offset, rate, length, hiss=hiss, wind=wind, gain=gain, drops=tuple(drops))


Outcome = Literal["good", "understated", "flagged", "refused", "unrelated", "wrong"]
JUDGED_EVERY = 0.05  # seconds


class Verdict(NamedTuple):
    """What sync made of one recorder.

    - `good`: it states errors within a frame, and they cover the true ones.
    - `understated`: it states errors within a frame and is within a frame, but somewhere further off than it states.
    - `flagged`: it states an error of more than a frame, and its stated errors cover the true ones.
    - `refused`: it has no times.
    - `unrelated`: it has no times, rightly, since it is of another session.
    - `wrong`: anything else.
    """

    outcome: Outcome
    error: float = np.nan  # seconds: the worst true error, where it has times
    excess: float = np.nan  # seconds: the most by which a true error exceeds the one that is stated for that time
    timed_share: float = 0.0  # of the recording, that has times


def judged(session: SessionView, truth: Truth) -> dict[str, Verdict]:
    """For `b` and `c`."""
    return {name: judge_clock(session.clock(name), truth[name]) for name in "bc"}


def judge_clock(clock: Clock, recorder: Recorder | None) -> Verdict:
    if recorder is None:
        return Verdict("unrelated") if np.isnan(clock.offsets).all() else Verdict("wrong", np.inf, np.inf)
    device_times = np.arange(0, recorder.seconds, JUDGED_EVERY)
    errors = np.abs(clock.to_session(device_times) - recorder.session_time(device_times))
    is_timed = np.isfinite(errors)
    if not is_timed.any():
        return Verdict("refused")

    rows = (np.searchsorted(clock.starts, device_times[is_timed], side="right") - 1).clip(0)
    stated = np.nan_to_num([stretch.error for stretch in clock.stretches])[rows]
    error = float(errors[is_timed].max())
    excess = float((errors[is_timed] - stated).max())
    outcome: Outcome
    if stated.max() > FRAME:
        outcome = "flagged" if excess <= 0 else "wrong"
    elif excess <= 0:
        outcome = "good"
    else:
        outcome = "understated" if error <= FRAME else "wrong"
    return Verdict(outcome, error, excess, float(is_timed.mean()))
