"""A folder a table and a file a session, which `pandas.read_parquet` reads as one table."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import mark_of, write_frame, write_parquet
from mdmcorpus.progress import progress
from mdmcorpus.store.corpus import Corpus, Session, with_session
from mdmcorpus.store.durable import digest
from mdmcorpus.store.tables import TABLES


def export_parquet(corpus: Corpus, sessions: list[Session], out: Path) -> Iterator[str]:
    """Bring the sessions' files up to date, and say what was done."""
    _check_place(corpus, out)
    tables = [table for table in TABLES.values() if table.exported]
    marks = {(one.name, table.name): mark_of(_part(out, table.name, one)) for one in sessions for table in tables}
    written = 0
    for session in progress(sessions, "Exporting", len(sessions)):
        with corpus.lock(session):
            stale, clocks = session.stale_steps(), [clock.stretches for clock in session.clocks().values()]
            for table in tables:
                path, timed = _part(out, table.name, session), table.times or table.name == "clocks"
                mark = digest([session.digests([table.name]), clocks if timed else None, table.schema.names])
                if table.step in stale or not session.file(table.name):
                    path.unlink(missing_ok=True)
                elif mark != marks[session.name, table.name]:
                    batches = (with_session(rows, session.name) for rows in session.batches(table.name))
                    write_parquet(path, table.schema.insert(0, pa.field("session", pa.string())), batches, mark)
                    written += 1
        if stale:
            yield f"{session.name}: left out, as out of date: {', '.join(stale)}. Run: {session.command(stale[0])}"
        if not session.record("sync") and len(session.devices()) > 1:
            yield f"{session.name}: the times of all devices but one are null until you run: {session.command('sync')}"
    present = sum(any((out / table.name).glob("*.parquet")) for table in tables)
    yield f"{out}: {present} tables exported" if written else f"{out}: the export is up to date"


def export_training(corpus: Corpus, sessions: list[Session], out: Path) -> Iterator[str]:
    from mdmcorpus.analysis.training import training_table

    _check_place(corpus, out)
    frames = 0
    for session in progress(sessions, "Exporting", len(sessions)):
        path = _part(out, "training", session)
        if session.is_current("gaze") and len(rows := training_table(session)):
            write_frame(path, rows)
            frames += len(rows)
        else:
            if mark_of(path) is not None:
                path.unlink()
            yield f"{session.name}: left out, as it has no gaze labels that are up to date. See: mdm status"
    yield f"{out / 'training'}: {frames} frames exported"


def _check_place(corpus: Corpus, out: Path) -> None:
    if out.resolve().is_relative_to(corpus.path.resolve() / "sessions"):
        raise MdmError(f"{out}: is inside the corpus's own store. Choose another folder with --out.")


def _part(out: Path, table: str, session: Session) -> Path:
    return out / table / f"part-{session.name}.parquet"
