from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.common import fresh, made, mdm, timed
from mdmcorpus import open_corpus
from mdmcorpus.simulate.sweeps import CAMERA, SweepSession
from mdmcorpus.store.session import SessionFolder

# Quick turns make nearly every training frame a new pose. The test drivers turn at a human pace, so ICP can follow.
KNOWN = [SweepSession(driver, 8, 0.07) for driver in range(100, 148)]
NEW = [SweepSession(driver, 15) for driver in range(200, 212)]


def _corpus(folder: Path, sweeps: list[SweepSession]) -> Path:
    def make(folder: Path) -> None:
        raws = [folder / "raw" / f"driver{sweep.driver}" for sweep in sweeps]
        with ProcessPoolExecutor() as pool:
            list(pool.map(SweepSession.write, sweeps, raws))
        mdm(folder / "corpus", "ingest", *raws)
        for sweep, raw in zip(sweeps, raws):
            sweep.label(SessionFolder(open_corpus(folder / "corpus")[raw.name].path))

    return made(folder, make) / "corpus"


def point_clouds(work: Path) -> Iterator[dict[str, Any]]:
    """Trained with the default options on 43 drivers, validated on 5, and tested on 12 others. Needs PyTorch."""
    known, new, model = _corpus(work / "known", KNOWN), _corpus(work / "new", NEW), work / "pose.npz"
    cost = mdm(known, "pose", "train", "--shares", 0.9, 0.1, 0, "--out", model)
    training = {"training, minutes": cost.seconds / 60, "MB": round(cost.megabytes)}
    for options in ((), ("--absolute",)):
        mdm(new, "pose", "evaluate", model, "--out", out := fresh(work / "pose-evaluation"), *options)
        for name, rows in pd.read_parquet(out / "errors.parquet").query("frames == 'all'").groupby("estimator"):
            row = {"estimator": name + " (absolute)" * bool(options)} | dict(zip(rows["axis"], rows["mae"]))
            row["missed %"] = 100 * rows["missed"].iloc[0]
            if not options:
                file = model if name == "network" else name
                seconds = mdm(new, "pose", "predict", file, "--jobs", 1, "--out", out / "timed.parquet").seconds
                row["frames a second on one core"] = rows["n_frames"].iloc[0] / seconds
            yield row | (training if name == "network" and not options else {})


def dataset(work: Path) -> Iterator[dict[str, Any]]:
    """Frames a second through a shuffling DataLoader without workers. Needs PyTorch."""
    from torch.utils.data import DataLoader

    from mdmcorpus.models import HeadPoseDataset

    corpus, sets = open_corpus(_corpus(work / "new", NEW)), []
    preparing = timed(lambda: sets.append(HeadPoseDataset(corpus, CAMERA)))
    loading = timed(lambda: sum(1 for _ in DataLoader(sets[0], 32, shuffle=True)))
    yield {"preparing": len(sets[0]) / preparing, "loading": len(sets[0]) / loading}
