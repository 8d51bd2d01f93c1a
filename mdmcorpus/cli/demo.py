from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import Jobs
from mdmcorpus.cli.run import run
from mdmcorpus.errors import MdmError

NOTICE = "Everything in this folder was simulated by `mdm demo`.\n"


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the recording, its corpus and its export.")] = Path(
        "mdm-demo"
    ),
    jobs: Jobs = None,
) -> None:
    """Simulate a short session, and run the whole pipeline on it."""
    import pandas as pd

    from mdmcorpus.api.corpus import open_corpus
    from mdmcorpus.simulate import Car, Drive, errors_against, write_rig, write_session

    notice, truth, raw = out / "SIMULATED.txt", out / "truth", out / "raw" / "demo"
    if not notice.exists() and out.exists() and any(out.iterdir()):
        raise MdmError(f"{out}: is not empty, and is not an earlier demo. Choose another folder with --out.")
    print(f"This demo's data is simulated. It goes into {out}. The first run also compiles the kernels.")
    if not truth.exists():
        (partial := out / "truth.partial").mkdir(parents=True, exist_ok=True)
        notice.write_text(NOTICE)
        write_rig(out / "rig", Car())
        for name, rows in write_session(raw, Car(), Drive()).items():
            rows.to_parquet(partial / f"{name}.parquet")
        partial.rename(truth)
    run([raw], out / "rig", out / "export", jobs, corpus=out / "corpus")

    errors = errors_against(
        open_corpus(out / "corpus")["demo"], {file.stem: pd.read_parquet(file) for file in truth.iterdir()}
    )
    print(f"\nErrors against the simulation's truth:\n{errors.rename_axis(None).round(3).to_string()}")
    print("\nTry this in Python:\n  import pandas as pd")
    print(f"  gaze = pd.read_parquet({(out / 'export' / 'gaze').as_posix()!r})")
    print("  print(gaze.groupby(['source', 'target'])[['azimuth', 'elevation']].mean())")
