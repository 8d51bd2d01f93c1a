"""Measure mdm's speed and accuracy on simulated recordings, beside its peers. Prints Markdown tables.

    python tools/benchmark.py [NAME...] [--work DIR]

Recordings are kept in the work folder, so a second run is quicker. Needs Linux or macOS.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd
from benchmarks import calibration, can, cap, drivers, gaze, head, ingest, scale, sync

BENCHMARKS = {
    "cap-speed": cap.speed,
    "cap-accuracy": cap.accuracy,
    "reliability": cap.reliability,
    "calibration": calibration.survey,
    "drivers": drivers.labels,
    "depth-clock": drivers.depth_clock,
    "sync-hard": sync.hard_cases,
    "sync-speed": sync.speed,
    "can": can.decoding,
    "ingest": ingest.long_session,
    "exact-gp": gaze.exact,
    "gaze-gp": gaze.default,
    "gaze-regions": gaze.regions,
    "gaze-comparison": gaze.comparison,
    "point-clouds": head.point_clouds,
    "dataset": head.dataset,
    "run": scale.run,
    "commands": scale.commands,
    "queries": scale.queries,
}


def markdown(table: pd.DataFrame) -> str:
    cells = [
        [f"{value:.3g}".replace("nan", "") if isinstance(value, float) else str(value) for value in row]
        for row in table.itertuples(index=False)
    ]
    return "\n".join(f"| {' | '.join(row)} |" for row in [list(table), ["---"] * table.shape[1], *cells])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; all by default")
    parser.add_argument("--work", type=Path, default=Path(tempfile.gettempdir()) / "mdm-benchmark")
    options = parser.parse_args()
    if odd := set(options.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(odd)}")
    for name in options.names or BENCHMARKS:
        print(f"\n## {name}\n\n{markdown(pd.DataFrame(BENCHMARKS[name](options.work.absolute())))}", flush=True)


if __name__ == "__main__":
    main()
