"""Sound-only sessions that are hard to align, each with its own mix of troubles."""

from pathlib import Path

import numpy as np
import soundfile

from mdmcorpus.simulate.sound import RATE, Recorder, Source, clap, engine, slam, speech
from mdmcorpus.store.session import SessionStore
from mdmcorpus.sync.tolerances import FRAME

DRIVER, PASSENGER, OUTSIDE, BONNET = (-0.7, 0.35, 0.2), (-0.7, -0.35, 0.2), (2.5, 0, 0.3), (0.8, 0, -0.4)


def _sources(rng: np.random.Generator, seconds: float, talk: bool, claps: bool) -> list[Source]:
    times = 2 + np.cumsum(rng.uniform(0.7, 3, rng.integers(1, 6))) if claps else np.empty(0)
    sources = [clap(rng, OUTSIDE if n % 3 == 1 else DRIVER, t) for n, t in enumerate(times)]
    sources += [slam(rng, (-0.8, -0.9, 0), t) for t in rng.uniform(0, seconds, rng.integers(0, 4))]
    sources.append(engine(rng, BONNET, seconds / 5, seconds, rng.uniform(0, 0.08)))
    if talk:
        turns = np.arange(-5, seconds + 5, 7.0)
        sources += [speech(rng, (DRIVER, PASSENGER)[rng.integers(2)], t, 7, rng.uniform(0.005, 0.04)) for t in turns]
    return sources


def write_hard_session(folder: Path, seed: int, seconds: float = 60, plain: bool = False) -> dict[str, Recorder | None]:
    """Recorders `a` (the session's clock), `b` and `c`. Gives their true clocks; None for one of another session.

    A `plain` session has claps, talk and drift, but none of the other troubles.
    """
    rng = np.random.default_rng(seed)

    def sometimes(chance: float) -> bool:
        return rng.random() < chance and not plain

    talk = not sometimes(0.15)
    sources = _sources(rng, seconds, talk, claps=not (talk and sometimes(0.25)))
    truth: dict[str, Recorder | None] = {}
    folder.mkdir(parents=True)
    for name in "abc":
        own = name != "a"
        offset = own * (rng.uniform(0.15, 0.6) * seconds if sometimes(0.2) else rng.uniform(-4, 1.5))
        length = seconds - offset
        drops = sorted(
            (rng.uniform(0.2, 0.8) * length, float(rng.choice([0.01, 0.021, 0.06, 0.25, 1.5]))) for _ in range(2)
        )
        recorder = Recorder(
            place=rng.uniform((-1, -0.3, 0), (-0.3, 0.3, 0.4)),
            offset=offset,
            rate=1 + own * rng.uniform(-150e-6, 150e-6),
            seconds=length,
            hiss=rng.uniform(0.0005, 0.004),
            wind=0.3 * sometimes(0.3),
            gain=30 if sometimes(0.2) else 1,
            drops=tuple(drops[: rng.integers(1, 3)]) if own and talk and sometimes(0.3) else (),
        )
        unrelated = own and sometimes(0.12)
        heard = _sources(rng, seconds, talk=True, claps=True) if unrelated else sources[sometimes(0.15) :]
        soundfile.write(folder / f"{name}.wav", recorder.record(heard, rng), RATE)
        truth[name] = None if unrelated else recorder
    return truth


def judged(session: SessionStore, truth: dict[str, Recorder | None]) -> dict[str, tuple[str, float]]:
    """For `b` and `c`: what sync made of it, and its worst error in seconds where it gave times.

    `good` is within a frame, and reported so. `flagged` reports a larger error. `refused` and `unrelated` have null
    times, the latter rightly. `wrong` is everything else.
    """
    verdicts = {}
    for name in "bc":
        recorder, clock = truth[name], session.clock(name)
        device_times = np.arange(0, recorder.seconds if recorder else 60, 0.05)
        times = clock.to_session(device_times)
        if np.isnan(times).all():
            verdicts[name] = "refused" if recorder else "unrelated", np.nan
        else:
            error = np.nanmax(np.abs(times - recorder.session_time(device_times))) if recorder else np.inf
            stated = np.nanmax([stretch.error for stretch in clock.stretches])
            verdicts[name] = "flagged" if recorder and stated > FRAME else "wrong" if error > FRAME else "good", error
    return verdicts
