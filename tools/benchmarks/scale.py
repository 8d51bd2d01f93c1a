"""The whole pipeline on long sessions, and every command and query on a corpus of full size."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.dataset as ds

from benchmarks.common import decode_only, fresh, mdm, measured, timed
from benchmarks.long_sessions import GOPRO_RATE, LIGHT, copied_corpus, long_session
from mdmcorpus import Session, open_corpus
from mdmcorpus.pipeline.pools import cores
from mdmcorpus.store.session import SessionFolder

SIZES = {"a tenth": (6, 50), "full": (59, 50)}


def run(work: Path) -> Iterator[dict[str, Any]]:
    """`mdm run`, with the rig already calibrated."""
    for footage, minutes in ((GOPRO_RATE, 5), (LIGHT, 5), (LIGHT, 50)):
        raw, rig = long_session(work, footage, minutes)
        mdm(corpus := fresh(raw.with_name(f"{raw.name}-corpus")), "calibrate", rig)
        decoding = timed(lambda raw=raw: decode_only(raw / "back/video.mp4"))
        cost = mdm(corpus, "run", raw, "--out", fresh(work / "export"))
        yield {
            "footage": footage.name,
            "minutes": minutes,
            "mdm run, s": cost.seconds,
            "/ decoding the cap's camera": cost.seconds / decoding,
            f"MB for {cores()} workers": round(cost.megabytes),
        }


def commands(work: Path) -> Iterator[dict[str, Any]]:
    """Seconds and MB, from start to exit."""
    table: dict[str, dict[str, str]] = {}
    for size, (sessions, minutes) in SIZES.items():
        corpus, raws = copied_corpus(work, sessions, minutes)
        out, first = fresh(work / "out"), raws[0].name
        out.mkdir()
        head = open_corpus(corpus).table("head_pose", ["frame", "yaw", "pitch", "roll"])
        head.to_parquet(out / "estimates.parquet")
        del head
        opening = f"import mdmcorpus; len(mdmcorpus.open_corpus({str(corpus)!r}))"
        table.setdefault("opening the corpus in Python", {})[size] = _shown(measured(sys.executable, "-c", opening))
        cases = {
            "--help": ["--help"],
            "status": ["status"],
            "export --parquet": ["export", "--parquet", "--out", out / "export"],
            "run, nothing to do": ["run", *raws, "--out", out / "export"],
            "validate": ["validate"],
            "export --training": ["export", "--training", "--out", out / "export"],
            "export --aligned face": ["export", "--aligned", "face", "--out", out / "export"],
            "export --elan": ["export", "--elan", "--out", out / "elan"],
            "export --csv, one session": ["export", first, "--csv", "--out", out / "export"],
            "export --parquet --anonymise, one session": [
                "export",
                first,
                "--parquet",
                "--anonymise",
                "--out",
                out / "a",
            ],
            "export --samples picoflex, one session": [
                "export",
                first,
                "--samples",
                "picoflex",
                "--out",
                out / "export",
            ],
            "report": ["report", "--out", out / "report"],
            "report, nothing to do": ["report", "--out", out / "report"],
            "view, one minute": ["view", first, "--end", 60, "--out", out / "minute.rrd"],
            "view, one session": ["view", first, "--out", out / "session.rrd"],
            "glances": ["glances", "--out", out / "glances.parquet"],
            "reliability": ["reliability", "--out", out / "reliability"],
            "benchmark": ["benchmark", out / "estimates.parquet", "--out", out / "benchmark"],
            "gaze train": ["gaze", "train", "--out", out / "gaze.npz"],
            "gaze predict, one session": ["gaze", "predict", out / "gaze.npz", first, "--out", out / "gaze.parquet"],
        }
        for name, arguments in cases.items():
            if size == "a tenth" or "one " not in name:
                command, comma, case = name.partition(", ")
                table.setdefault(f"`mdm {command}`{comma}{case}", {})[size] = shown = _shown(mdm(corpus, *arguments))
                print(f"{size}: {name}: {shown}", file=sys.stderr)
        megabytes = (out / "report/sessions" / f"{first}.html").stat().st_size / 1e6
        table.setdefault("a session's report page", {})[size] = f"{megabytes:.1f} MB"
    yield from ({"command": name} | dict.fromkeys(SIZES, "") | row for name, row in table.items())


def _shown(cost: Any) -> str:
    return f"{cost.seconds:.{2 if cost.seconds < 3 else 0}f} s, {cost.megabytes:.0f} MB"


def _merged(export: Path, name: str) -> pd.DataFrame:
    """What a user would write to put pose, gaze, every CAN signal and every tier on the face camera's frames."""

    def read(table: str, **options: Any) -> pd.DataFrame:
        return pd.read_parquet(export / table / f"part-{name}.parquet", **options)

    rows = read("frames", columns=["frame", "t"], filters=[("stream", "==", "face")])
    for table in ("head_pose", "gaze"):
        rows = pd.merge_asof(rows, read(table), on="t", direction="nearest", tolerance=0.02, suffixes=("", f".{table}"))
    columns = {}
    for signal, own in read("can", columns=["t", "signal", "value"]).groupby("signal"):
        columns[signal] = pd.merge_asof(rows[["t"]], own[["t", "value"]], on="t", direction="nearest", tolerance=0.1)[
            "value"
        ]
    for tier, own in read("annotations").groupby("tier"):
        found = pd.merge_asof(rows[["t"]], own.sort_values("start"), left_on="t", right_on="start")
        columns[tier] = found["value"].where(found["t"] < found["end"])
    return pd.concat([rows, pd.DataFrame(columns)], axis=1)


def _seeking(session: Session, frames: np.ndarray) -> tuple[float, float]:
    capture = cv2.VideoCapture(str(SessionFolder(session.path).raw.path / "back/video.mp4"))
    theirs = timed(
        lambda: [(capture.set(cv2.CAP_PROP_POS_FRAMES, int(frame)), capture.read()[0]) for frame in frames], 2
    )
    return timed(lambda: [session.image("back", frame).shape for frame in frames], 2), theirs


def queries(work: Path) -> Iterator[dict[str, Any]]:
    """The shortest of three runs, beside a peer where there is one."""

    def row(name: str, ours: Any, theirs: Any = None, peer: str = "") -> dict[str, Any]:
        seconds = timed(ours, 3)
        return {
            "call": name,
            "ms": 1e3 * seconds,
            "peer": peer,
            "/ peer": seconds / timed(theirs, 3) if theirs else np.nan,
        }

    for size, (sessions, minutes) in SIZES.items():
        corpus = open_corpus(copied_corpus(work, sessions, minutes)[0])
        filters = {
            "head_pose": (
                {"columns": ["t", "yaw"], "start": 600, "end": 1200},
                ["device_t", "yaw"],
                (pc.field("device_t") >= 600) & (pc.field("device_t") < 1200),
            ),
            "gaze": ({"where": {"source": "marker"}}, None, pc.field("source") == "marker"),
            "can": (
                {"columns": ["t", "value"], "where": {"signal": "S0_0"}},
                ["device_t", "value"],
                pc.field("signal") == "S0_0",
            ),
        }
        for table, (options, columns, condition) in filters.items():
            files = [SessionFolder(session.path).file(table) for session in corpus.values()]
            first = timed(
                lambda path=corpus.path, table=table, options=options: open_corpus(path).table(table, **options)
            )
            yield row(
                f"`corpus.table` of {table}, filtered, {size}",
                lambda corpus=corpus, table=table, options=options: corpus.table(table, **options),
                lambda files=files, columns=columns, condition=condition: (
                    ds.dataset(files).to_table(columns=columns, filter=condition).to_pandas()
                ),
                "pyarrow",
            ) | {"ms on a corpus just opened": 1e3 * first}
        yield row(
            f"`corpus.select` of head_pose, {size}",
            lambda corpus=corpus: corpus.select("head_pose", {"Gaze_markers": "*"}),
        )

    session = next(iter(corpus.values()))
    mdm(corpus.path, "export", session.name, "--parquet", "--out", export := fresh(work / "export"))
    tables = ["head_pose", "gaze", "can", "annotations"]
    yield row(
        "`session.align`", lambda: session.align(tables, "face"), lambda: _merged(export, session.name), "`merge_asof`"
    )
    yield row("`session.points`", lambda: session.points("picoflex", 5000))
    yield row("`session.sound`, a second", lambda: session.sound("dewetron", 1000, 1001))
    for footage in (LIGHT, GOPRO_RATE):
        raw = long_session(work, footage, 5)[0]
        mdm(own := fresh(work / "seek-corpus"), "ingest", raw)
        ours, theirs = _seeking(open_corpus(own)[raw.name], np.random.default_rng(0).integers(0, 17_000, 30))
        yield {
            "call": f"`session.image`, {footage.name}",
            "ms": 1e3 * ours / 30,
            "peer": "OpenCV's seek",
            "/ peer": ours / theirs,
        }
