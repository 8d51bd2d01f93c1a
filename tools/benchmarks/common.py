import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import av
import pandas as pd

from mdmcorpus.simulate import Car, Drive, write_session

# A child's peak memory starts from its parent's, so a small process stands in between.
MEASURE = (
    "import resource, subprocess, sys; code = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss); sys.exit(code)"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measured(*command: object) -> Cost:
    start = time.perf_counter()
    peak = subprocess.run(
        [sys.executable, "-c", MEASURE, *map(str, command)], stdout=subprocess.PIPE, check=True
    ).stdout
    return Cost(time.perf_counter() - start, int(peak) / (1e6 if sys.platform == "darwin" else 1e3))


def mdm(corpus: Path, *arguments: object) -> Cost:
    return measured(sys.executable, "-m", "mdmcorpus", "--corpus", corpus, *arguments)


def timed(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest of some runs, in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def decode_only(path: Path) -> None:
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        for _ in container.decode(video=0):
            pass


def fresh(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return folder


def made(folder: Path, make: Callable[[Path], object]) -> Path:
    """A folder that is made only once."""
    if not (done := folder.with_name(f"{folder.name}.made")).exists():
        make(fresh(folder))
        done.touch()
    return folder


def simulated(folder: Path, car: Car, drive: Drive) -> dict[str, pd.DataFrame]:
    """The truth of a session in `folder`."""
    truth = folder.with_name(f"{folder.name}.truth")

    def make(folder: Path) -> None:
        fresh(truth).mkdir(parents=True)
        for name, rows in write_session(folder, car, drive).items():
            rows.to_parquet(truth / f"{name}.parquet")

    made(folder, make)
    return {file.stem: pd.read_parquet(file) for file in truth.iterdir()}
