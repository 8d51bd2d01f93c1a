import shutil
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import fresh, mdm, measured
from mdmcorpus import open_corpus
from mdmcorpus.pipeline.pools import local_pool
from mdmcorpus.pipeline.runner import Runner
from mdmcorpus.simulate.hard_sound import judged, write_hard_session
from mdmcorpus.store.corpus import Corpus


def hard_cases(work: Path) -> Iterator[dict[str, Any]]:
    """Sessions of three recorders, so two cases each."""
    for seconds, seeds in ((60, range(1000, 1110)), (600, range(2000, 2010))):
        verdicts, errors = Counter[str](), []
        with local_pool() as pool:
            for seed in seeds:
                truth = write_hard_session(raw := fresh(work / "hard"), seed, seconds)
                runner = Runner(Corpus(fresh(work / "hard-corpus")), pool, say=len, complain=len)
                for verdict, error in judged(runner.sync(runner.ingest([raw]))[0], truth).values():
                    verdicts[verdict] += 1
                    errors += [error] * (verdict == "good")
        counts = {name: verdicts[name] for name in ("good", "flagged", "refused", "unrelated", "wrong")}
        yield (
            {"seconds": seconds}
            | counts
            | dict(zip(("median ms", "95% ms", "worst ms"), 1e3 * np.percentile(errors, [50, 95, 100])))
        )


def speed(work: Path) -> Iterator[dict[str, Any]]:
    """Three recorders with up to 150 ppm of drift. The peer runs if `audio-offset-finder` and ffmpeg are on PATH."""
    for minutes in (5, 60):
        truth = write_hard_session(raw := fresh(work / "long-sound"), minutes, 60 * minutes, plain=True)
        mdm(corpus := fresh(work / "long-sound-corpus"), "ingest", raw)
        cost = mdm(corpus, "sync")
        row = {"minutes": minutes, "mdm sync, s": cost.seconds, "MB": round(cost.megabytes)}
        row["worst error, ms"] = 1e3 * max(error for _, error in judged(open_corpus(corpus)[raw.name], truth).values())
        if peer := shutil.which("audio-offset-finder"):
            costs = [
                measured(peer, "--find-offset-of", raw / f"{name}.wav", "--within", raw / "a.wav") for name in "bc"
            ]
            row |= {
                "peer / mdm": sum(own.seconds for own in costs) / cost.seconds,
                "peer's MB": round(costs[0].megabytes),
            }
        yield row
