"""Write a small simulated corpus in this release's format to `tests/corpora/`, where later releases must open it."""

import contextlib
import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pympi

from mdmcorpus import open_corpus
from mdmcorpus.label import cap
from mdmcorpus.pipeline.pools import local_pool
from mdmcorpus.pipeline.runner import Runner
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.simulate import Car, Drive, write_rig, write_session
from mdmcorpus.store.records import FORMAT
from mdmcorpus.store.tables import TABLES


def summary(rows: pd.DataFrame) -> dict[str, float]:
    """The number of rows, the sum of each column of numbers, and a checksum of each column of text."""
    sums = {name: float(own.sum()) for name, own in rows.select_dtypes(["number", "boolean"]).items()}
    texts = {name: own.dropna().tolist() for name, own in rows.items() if name not in sums}
    texts = {name: own for name, own in texts.items() if all(isinstance(text, str) for text in own)}
    return (
        {"rows": len(rows)} | sums | {name: zlib.crc32("\n".join(own).encode()) % 10**5 for name, own in texts.items()}
    )


def main(target: Path) -> None:
    write_rig(Path("rig"), Car())
    write_session(Path("kept"), Car(), Drive(seconds=8, slip=0))
    cap.MOST_SAMPLED = 2  # they would be most of its size
    with local_pool() as pool:
        runner = Runner(CorpusView(Path("corpus")), pool, print, sys.exit)
        [session] = runner.ingest([Path("kept")])
        open_corpus()["kept"].add_tiers(pd.DataFrame({"tier": ["added"], "start": 1.0, "end": 2.0, "value": "é"}))
        runner.label([session], rig=runner.calibrate(Path("rig")))
    subprocess.run([sys.executable, "-m", "mdmcorpus", "export", "--elan", "--splits"], check=True)

    record = json.loads((session.path / "ingest.json").read_text())
    record["facts"]["raw"] = "kept"
    (session.path / "ingest.json").write_text(json.dumps(record, indent=1))
    shutil.copytree("corpus", target / "corpus", ignore=shutil.ignore_patterns("locks", "seen.json"))
    eaf = pympi.Elan.Eaf("export/kept.eaf")
    eaf.add_tier("later")
    eaf.add_annotation("later", 0, 100, "edit")
    eaf.to_file(str(target / "edited.eaf"))
    session = open_corpus()["kept"]
    tables = {name: session.table(name) for name in TABLES} | {"earlier annotations": session.earlier_annotations()}
    (target / "expected.json").write_text(json.dumps({name: summary(rows) for name, rows in tables.items()}) + "\n")


if __name__ == "__main__":
    kept = Path(__file__).resolve().parent.parent / "tests/corpora" / f"format-{FORMAT}"
    if kept.exists():
        sys.exit(f"{kept}: is there already, and a released format's corpus never changes.")
    with TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(kept)
