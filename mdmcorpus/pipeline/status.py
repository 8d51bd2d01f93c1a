"""Where each session stands, and what to do next."""

from collections.abc import Iterator

from mdmcorpus.errors import MdmError
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.tables import STEP_ORDER, TABLES


def states(session: Session) -> dict[str, str]:
    """Each step as `done`, `skipped`, `problem`, `stale` or `to do`."""
    found, stale = {}, session.stale_steps()
    for name in STEP_ORDER:
        if (record := session.record(name)) is None:
            found[name] = "to do"
        elif name in stale:
            found[name] = "stale"
        else:
            found[name] = "problem" if record.problems else "skipped" if record.skipped else "done"
    return found


def next_command(corpus: Corpus, session: Session, found: dict[str, str]) -> str | None:
    step = next((name for name, state in found.items() if state in ("to do", "stale")), None)
    if step == "rig" and not session.decision("rig") and not corpus.versions("rig"):
        return "mdm calibrate RIG (to label), or mdm export --parquet"
    return session.command(step) if step else None


def problems(session: Session) -> Iterator[str]:
    """What is wrong with a session, as far as its records tell."""
    if not session.raw.is_dir():
        yield f"its raw folder {session.raw} is not there. If it moved, run `mdm ingest` on its new place"
    else:
        for path, change in session.raw_changes().items():
            yield f"the raw file {path} is {change}. " + (
                "Put it back" if change == "missing" else f"Run: {session.command('ingest')}"
            )
    for name in STEP_ORDER:
        if (record := session.record(name)) and record.problems and not session.is_stale(name):
            yield from record.problems


def warnings(session: Session) -> list[str]:
    return [warning for record in filter(None, map(session.record, STEP_ORDER)) for warning in record.warnings]


def validate_corpus(corpus: Corpus, names: list[str] | None, repair: bool) -> Iterator[str]:
    """Every problem, found by reading every stored byte. A dropped table leaves its step stale, to be run again."""
    from mdmcorpus.analysis.annotation_faults import annotation_faults
    from mdmcorpus.store.edits import statements

    for kind in ("rig", "reference"):
        for folder in corpus.versions(kind).values():
            for table in filter(folder.is_damaged, TABLES):
                yield f"{folder.file(table)}: is damaged. Restore it from a backup, or delete {folder.path}"
    for session in corpus.sessions(names):
        try:
            for table in (damaged := list(filter(session.is_damaged, TABLES))):
                if repair and (file := session.file(table)):
                    file.unlink(missing_ok=True)
                remedy = session.command(TABLES[table].step) if repair else "mdm validate --repair"
                yield f"{session.name}: the table {table!r} is damaged. Run: {remedy}"
            yield from (f"{session.name}: {problem}" for problem in problems(session))
            if session.is_current("annotate") and not damaged:
                statements(session)  # reads the stored edits
                yield from (f"{session.name}: {fault}" for fault in annotation_faults(session))
            yield from (f"{session.name}: {warning}" for warning in warnings(session))
            if stale := session.stale_steps():
                yield f"{session.name}: out of date: {', '.join(stale)}. Run: {session.command(stale[0])}"
        except MdmError as error:
            yield str(error)
