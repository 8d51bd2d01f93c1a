"""Parquet exports. A table is a folder with a file a session, which pandas, DuckDB and Polars read as one."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError
from mdmcorpus.export.card import write_card
from mdmcorpus.export.owned import mark_of, write_frame, write_parquet
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.progress import progress
from mdmcorpus.store.corpus import with_session
from mdmcorpus.store.durable import digest
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import TABLES

EXPORTED = [table for table in TABLES.values() if table.exported]
CLOCKS = ("ingest.clock", "ingest.restarted", "clocks", "depth_clocks")
MOST_AT_ONCE = 4  # sessions, which keeps memory under 1 GB
ALIGNED = ("head_pose", "gaze", "vehicle", "annotations")


def part(out: Path, table: str, session: SharedSession) -> Path:
    return out / table / f"part-{session.alias}.parquet"


def shortfalls(session: SharedSession, stale: Sequence[str]) -> Iterator[str]:
    """What an export of a session's tables lacks."""
    yield from session.notes()
    if stale:
        yield f"{session.name}: left out, as out of date: {', '.join(stale)}. Run: {session.command(stale[0])}"
    if not session.record("sync") and len(session.devices()) > 1:
        yield f"{session.name}: the times of all devices but one are null until you run: {session.command('sync')}"


def export_parquet(sessions: Sequence[SharedSession], out: Path, at_once: int) -> Iterator[str]:
    """Bring the sessions' files up to date, and say what was done."""
    marks = [{table.name: mark_of(part(out, table.name, one)) for table in EXPORTED} for one in sessions]
    with ThreadPoolExecutor(min(at_once, MOST_AT_ONCE)) as threads:
        changed = any(list(progress(threads.map(partial(_update, out), sessions, marks), "Exporting", len(sessions))))
    for session in sessions:
        yield from shortfalls(session, session.stale_steps())
    present = [table for table in EXPORTED if any((out / table.name).glob("*.parquet"))]
    if changed or not (out / "README.md").exists():
        yield from write_card(out, present, any(one.sharing.anonymous for one in sessions))
    yield f"{out}: {len(present)} tables exported" if changed else f"{out}: the export is up to date"


def _update(out: Path, session: SharedSession, marks: dict[str, str | None]) -> bool:
    """Whether any of a session's files, which have these marks, had to change."""
    changed = False
    with session.lock():
        stale, terms = session.stale_steps(), session.terms
        clocks = digest([session.digests(CLOCKS), "sync" in stale, "face" in stale])
        for table in EXPORTED:
            stored, timed = session.digests([table.name])[table.name], bool(table.times) or table.name == "clocks"
            wanted = stored and table.step not in stale
            mark = digest([stored, timed and clocks, table.schema.names, terms]) if wanted else None
            if mark == marks[table.name]:
                continue
            path, changed = part(out, table.name, session), True
            if mark is None:
                path.unlink()
            else:
                batches = (with_session(rows, session.alias) for rows in session.batches(Query(table)))
                write_parquet(path, table.schema.insert(0, pa.field("session", pa.string())), batches, mark)
    return changed


def export_training(sessions: Sequence[SharedSession], out: Path) -> Iterator[str]:
    from mdmcorpus.analysis.training import training_table

    frames = 0
    for session in progress(sessions, "Exporting", len(sessions)):
        path = part(out, "training", session)
        if session.is_current("gaze") and len(rows := training_table(session)):
            write_frame(path, rows.assign(session=session.alias))
            frames += len(rows)
        else:
            if mark_of(path) is not None:
                path.unlink()
            yield f"{session.name}: left out, as it has no gaze labels that are up to date. See: mdm status"
    yield f"{out / 'training'}: {frames} frames exported"


def export_splits(sessions: Sequence[SharedSession], splits: pd.DataFrame, out: Path) -> Iterator[str]:
    sides = dict(zip(splits["session"], splits["split"]))
    rows = pd.DataFrame([(one.alias, one.driver, sides[one.name]) for one in sessions], columns=splits.columns)
    write_frame(out / "splits.parquet", rows, sessions[0].sharing.kind if sessions else "")
    counts = ", ".join(f"{name} {count}" for name, count in rows.groupby("split")["driver"].nunique().items())
    yield f"{out / 'splits.parquet'}: drivers in {counts}"


def export_aligned(sessions: Sequence[SharedSession], stream: str, tables: Sequence[str], out: Path) -> Iterator[str]:
    """One file. Sessions differ in their tiers and signals, so each waits on disk until all columns are known."""
    mark_of(path := out / "aligned.parquet")
    if not (having := [one for one in sessions if stream in one.devices("video", "depth")]):
        cameras = sorted({name for one in sessions for name in one.devices("video", "depth")})
        raise MdmError(f"no session has a camera {stream!r}. Choose from: {', '.join(cameras)}")
    yield from (f"{one.name}: left out, as it has no camera {stream!r}" for one in sessions if one not in having)
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=out, prefix=".") as folder:
        files = [Path(folder, f"{number}.parquet") for number in range(len(having))]
        for session, file in progress(zip(having, files), "Aligning", len(having)):
            names = tables or [name for name in ALIGNED if session.file(name) and session.is_current(TABLES[name].step)]
            rows = session.align(names, stream, method="interpolate")
            pq.write_table(with_session(pa.Table.from_pandas(rows).replace_schema_metadata(), session.alias), file)
            yield from shortfalls(session, session.stale_steps())
        schema = pa.unify_schemas(list(map(pq.read_schema, files)), promote_options="permissive")
        write_parquet(path, schema, (ds.dataset(file, schema).to_table() for file in files), having[0].sharing.kind)
    yield f"{path}: {pq.read_metadata(path).num_rows} frames of {stream}, {len(schema)} columns"
