"""Parquet exports of tables that the corpus does not store: training rows, splits, and aligned frames."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from mdmcorpus.analysis.training import training_table
from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import check_replaceable, mark_of, write_frame, write_parquet
from mdmcorpus.export.parquet import part, shortfalls
from mdmcorpus.export.request import Request
from mdmcorpus.progress import progress
from mdmcorpus.query.corpus import with_session
from mdmcorpus.query.series import aligned

USUALLY_ALIGNED = ("head_pose", "gaze", "vehicle", "annotations")


def export_training(request: Request) -> Iterator[str]:
    frames = 0
    for session in progress(request.sessions, "Exporting", len(request.sessions)):
        path = part(request.out, "training", session)
        if session.has("gaze") and len(rows := training_table(session)):
            write_frame(path, rows.assign(session=session.alias))
            frames += len(rows)
        else:
            if mark_of(path) is not None:
                path.unlink()
            yield f"{session.name}: left out, as it has no gaze labels that are up to date. See: mdm status"
    yield f"{request.out / 'training'}: {frames} frames exported"


def export_splits(request: Request) -> Iterator[str]:
    splits, path = request.splits(), request.out / "splits.parquet"
    sides = dict(zip(splits["session"], splits["split"]))
    rows = [(session.alias, session.driver, sides[session.name]) for session in request.sessions]
    table = pd.DataFrame(rows, columns=splits.columns)
    write_frame(path, table, request.sharing.kind)
    counts = ", ".join(f"{name} {count}" for name, count in table.groupby("split")["driver"].nunique().items())
    yield f"{path}: drivers in {counts}"


def export_aligned(request: Request, stream: str) -> Iterator[str]:
    """One file. Sessions differ in their tiers and signals, so each waits on disk until all columns are known."""
    path = request.out / "aligned.parquet"
    check_replaceable(path)
    having = [session for session in request.sessions if stream in session.cameras]
    if not having:
        cameras = sorted({camera for session in request.sessions for camera in session.cameras})
        raise MdmError(f"no session has a camera {stream!r}. Choose from: {', '.join(cameras)}")
    for session in request.sessions:
        if session not in having:
            yield f"{session.name}: left out, as it has no camera {stream!r}"
    request.out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=request.out, prefix=".") as folder:
        files = [Path(folder, f"{number}.parquet") for number in range(len(having))]
        for session, file in progress(zip(having, files), "Aligning", len(having)):
            tables = request.tables or list(filter(session.has, USUALLY_ALIGNED))
            rows = pa.Table.from_pandas(aligned(session, tables, stream, "interpolate", None))
            pq.write_table(with_session(rows.replace_schema_metadata(), session.alias), file)
            yield from shortfalls(session)
        schema = pa.unify_schemas(list(map(pq.read_schema, files)), promote_options="permissive")
        write_parquet(path, schema, (ds.dataset(file, schema).to_table() for file in files), request.sharing.kind)
    yield f"{path}: {pq.read_metadata(path).num_rows} frames of {stream}, {len(schema)} columns"
