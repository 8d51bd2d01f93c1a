"""Sync's accuracy on sound that is hard to align, and its speed on long recordings."""

import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import numpy as np

from benchmarks.common import fresh, mdm, measured
from mdmcorpus.pipeline.pools import Pool, local_pool
from mdmcorpus.pipeline.runner import Runner
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.simulate.hard_sound import Outcome, Verdict, judged, write_hard_session

SEEDS_BY_SECONDS = {60: range(1000, 1110), 600: range(2000, 2010)}


def hard_cases(work: Path) -> Iterator[dict[str, object]]:
    """Sessions of three recorders, so two cases each. `Verdict` defines the outcomes.

    Errors and timed shares are those of the `good` and the `understated` cases together.
    """
    for seconds, seeds in SEEDS_BY_SECONDS.items():
        with local_pool() as pool:
            verdicts = [verdict for seed in seeds for verdict in _hard_session(work, seed, seconds, pool)]
        counts = Counter(verdict.outcome for verdict in verdicts)
        within_a_frame = [verdict for verdict in verdicts if verdict.outcome in ("good", "understated")]
        errors_ms = [1e3 * verdict.error for verdict in within_a_frame]
        yield {
            "seconds": seconds,
            **{outcome: counts[outcome] for outcome in get_args(Outcome)},
            "median ms": np.median(errors_ms),
            "95% ms": np.percentile(errors_ms, 95),
            "worst ms": max(errors_ms),
            "most over the stated, ms": 1e3 * max(0.0, *(verdict.excess for verdict in within_a_frame)),
            "least timed %": 100 * min(verdict.timed_share for verdict in within_a_frame),
        }


def _hard_session(work: Path, seed: int, seconds: float, pool: Pool) -> list[Verdict]:
    raw = fresh(work / "hard")
    truth = write_hard_session(raw, seed, seconds)
    runner = Runner(CorpusView(fresh(work / "hard-corpus")), pool, say=_ignore, complain=_ignore)
    [session] = runner.sync(runner.ingest([raw]))
    return list(judged(session, truth).values())


def _ignore(message: str) -> None:
    pass


def speed(work: Path) -> Iterator[dict[str, object]]:
    """Three recorders with up to 150 ppm of drift. The peer runs if `audio-offset-finder` and ffmpeg are on PATH."""
    peer = shutil.which("audio-offset-finder")
    for minutes in (5, 60):
        raw = fresh(work / "long-sound")
        corpus = fresh(work / "long-sound-corpus")
        truth = write_hard_session(raw, seed=minutes, seconds=60 * minutes, plain=True)
        mdm(corpus, "ingest", raw)
        cost = mdm(corpus, "sync")
        verdicts = judged(CorpusView(corpus)[raw.name], truth).values()
        row: dict[str, object] = {
            "minutes": minutes,
            "mdm sync, s": cost.seconds,
            "MB": round(cost.megabytes),
            "worst error, ms": 1e3 * np.max([verdict.error for verdict in verdicts]),
        }
        if peer:
            peer_costs = [
                measured(peer, "--find-offset-of", raw / f"{name}.wav", "--within", raw / "a.wav") for name in "bc"
            ]
            row["peer / mdm"] = sum(peer_cost.seconds for peer_cost in peer_costs) / cost.seconds
            row["peer's MB"] = round(peer_costs[0].megabytes)
        yield row
