"""The Parquet export. A table is a folder with a file a session, which pandas, DuckDB and Polars read as one."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pyarrow as pa

from mdmcorpus.export.card import OLDER_STEPS, write_card
from mdmcorpus.export.owned import mark_of, write_parquet
from mdmcorpus.export.request import Request
from mdmcorpus.export.sharing import SharedSession
from mdmcorpus.graph.steps import up_to
from mdmcorpus.progress import progress
from mdmcorpus.query.corpus import with_session
from mdmcorpus.store.durable import digest
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import TABLES

EXPORTED = [table for table in TABLES.values() if table.exported]
MOST_AT_ONCE = 4  # sessions, which keeps memory under 1 GB


def part(out: Path, table: str, session: SharedSession) -> Path:
    return out / table / f"part-{session.alias}.parquet"


def shortfalls(session: SharedSession) -> Iterator[str]:
    """What an export of a session's tables lacks."""
    yield from session.notes()
    freshness = session.freshness
    if stale := [table.name for table in EXPORTED if not freshness.can_read(table.name) and session.file(table.name)]:
        command = session.command(freshness.stale[0])
        yield f"{session.name}: left out, as out of date: {', '.join(stale)}. Run: {command}"
    is_unsynced = not freshness.is_current("sync") or "sync" in freshness.unfinished
    if is_unsynced and len(session.devices()) > 1:
        yield f"{session.name}: some devices' times are null until you run: {session.command('sync')}"


def export_parquet(request: Request) -> Iterator[str]:
    """Bring the sessions' files up to date, and say what was done."""
    sessions, out = request.sessions, request.out
    # All marks are read first, so that a file which is someone else's stops the export before it changes anything.
    marks = [{table.name: mark_of(part(out, table.name, session)) for table in EXPORTED} for session in sessions]
    with ThreadPoolExecutor(min(request.pool.sessions, MOST_AT_ONCE)) as threads:
        changes = list(progress(threads.map(partial(_update, out), sessions, marks), "Exporting", len(sessions)))
    for session in sessions:
        yield from shortfalls(session)
    present = [table for table in EXPORTED if any((out / table.name).glob("*.parquet"))]
    if any(changes) or not (out / "README.md").exists():
        yield from write_card(out, present, request.sharing.anonymous)
    yield f"{out}: {len(present)} tables exported" if any(changes) else f"{out}: the export is up to date"


def _update(out: Path, session: SharedSession, marks: dict[str, str | None]) -> bool:
    """Whether any of a session's files, which have these marks, had to change."""
    changed = False
    with session.lock():
        freshness, terms = session.freshness, session.terms
        older_steps = [*freshness.older, "rig"] if session.has_older_calibration else freshness.older
        clocks = digest([clock.stretches for clock in session.clocks().values()])
        for table in EXPORTED:
            older = ", ".join(step.name for step in up_to(table.step) if step.name in older_steps)
            content = [session.table_digest(table.name), table.schema.names, terms, older]
            if table.times or table.name == "clocks":
                content.append(clocks)
            mark = digest(content) if freshness.has(table.name) else None
            if mark == marks[table.name]:
                continue
            changed = True
            path = part(out, table.name, session)
            if mark is None:
                path.unlink()
            else:
                schema = table.schema.insert(0, pa.field("session", pa.string()))
                schema = schema.with_metadata(schema.metadata | {OLDER_STEPS: older})
                batches = (with_session(rows, session.alias) for rows in session.batches(Query(table)))
                write_parquet(path, schema, batches, mark)
    return changed
