"""A folder a table and a file a session, which `pandas.read_parquet` reads as one table."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError
from mdmcorpus.progress import progress
from mdmcorpus.store.corpus import Corpus, Session, with_session
from mdmcorpus.store.durable import digest, replacing
from mdmcorpus.store.tables import TABLES

MARK = b"mdm.export"  # in the metadata of every file that an export wrote: a digest of what it holds


def export_parquet(corpus: Corpus, sessions: list[Session], out: Path) -> Iterator[str]:
    """Bring the sessions' files up to date, and say what was done. Files that others wrote are never touched."""
    if out.resolve().is_relative_to(corpus.path.resolve() / "sessions"):
        raise MdmError(f"{out}: is inside the corpus's own store. Choose another folder with --out.")
    tables = [table for table in TABLES.values() if table.exported]
    marks = {(one.name, table.name): mark_of(part(out, table.name, one)) for one in sessions for table in tables}
    written = 0
    for session in progress(sessions, "Exporting", len(sessions)):
        clocks = [clock.stretches for clock in session.clocks().values()]
        for table in tables:
            path = part(out, table.name, session)
            if session.is_current(table.step) and session.file(table.name):
                timed = clocks if table.times or table.name == "clocks" else None
                mark = digest([session.digests([table.name]), timed, table.schema.names])
                if mark != marks[session.name, table.name]:
                    write_part(path, session.name, table.schema, session.batches(table.name), mark)
                    written += 1
            else:
                path.unlink(missing_ok=True)
        if stale := [table.name for table in tables if session.is_stale(table.step)]:
            yield f"{session.name}: left out as out of date: {', '.join(stale)}. Run: {session.command('gaze')}"
        if not session.is_current("sync") and len(session.devices()) > 1:
            yield f"{session.name}: times of other devices are null until you run: {session.command('sync')}"
    present = sum(any((out / table.name).glob("*.parquet")) for table in tables)
    yield f"{out}: {present} tables exported" if written else f"{out}: the export is up to date"


def part(out: Path, table: str, session: Session) -> Path:
    return out / table / f"part-{session.name}.parquet"


def mark_of(path: Path) -> str | None:
    """What an export's file holds. Any other file in its place is an error."""
    if not path.exists():
        return None
    try:
        return (pq.read_schema(path).metadata or {})[MARK].decode()
    except (KeyError, OSError, pa.ArrowException):
        raise MdmError(f"{path}: was not written by mdm export, or is damaged. Move it away, or choose --out.") from None


def write_part(path: Path, session: str, schema: pa.Schema, batches: Iterable[pa.Table], mark: str) -> None:
    schema = schema.insert(0, pa.field("session", pa.string())).with_metadata({**(schema.metadata or {}), MARK: mark})
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with replacing(path) as partial, pq.ParquetWriter(partial, schema, use_dictionary=repeating) as writer:
        for rows in batches:
            writer.write_table(with_session(rows, session))
