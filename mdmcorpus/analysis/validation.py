"""What `mdm validate` finds."""

from collections.abc import Iterator

from mdmcorpus.annotations.faults import annotation_faults
from mdmcorpus.errors import MdmError
from mdmcorpus.pipeline.status import problems, warnings
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.edits import all_statements
from mdmcorpus.store.tables import TABLES


def validate_corpus(corpus: CorpusView, names: list[str] | None, repair: bool) -> Iterator[str]:
    """Every problem, found by reading every stored byte."""
    for folder in [*corpus.numbered("rig").values(), *corpus.numbered("reference").values()]:
        for table in filter(folder.is_damaged, TABLES):
            yield f"{folder.file(table)}: is damaged. Restore it from a backup, or delete {folder.path}"
    for session in corpus.sessions(names):
        try:
            yield from (f"{session.name}: {problem}" for problem in _session_problems(session, repair))
        except MdmError as error:
            yield str(error)


def _session_problems(session: SessionView, repair: bool) -> Iterator[str]:
    """A damaged table that is dropped leaves its step stale, to be run again."""
    damaged = list(filter(session.is_damaged, TABLES))
    for table in damaged:
        if repair and (file := session.file(table)):
            file.unlink(missing_ok=True)
        remedy = session.command(TABLES[table].step) if repair else "mdm validate --repair"
        yield f"the table {table!r} is damaged. Run: {remedy}"
    yield from problems(session)
    if session.is_current("ingest") and session.is_current("annotate") and not damaged:
        all_statements(session)  # reads the stored edits
        yield from annotation_faults(session)
    yield from warnings(session)
    if stale := session.freshness.stale:
        yield f"out of date: {', '.join(stale)}. Run: {session.command(stale[0])}"
