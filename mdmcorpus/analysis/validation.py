"""What `mdm validate` finds."""

from collections.abc import Iterator

from mdmcorpus.annotations.edits import statements
from mdmcorpus.annotations.faults import annotation_faults
from mdmcorpus.errors import MdmError
from mdmcorpus.pipeline.status import problems, warnings
from mdmcorpus.store.corpus import Corpus
from mdmcorpus.store.tables import TABLES


def validate_corpus(corpus: Corpus, names: list[str] | None, repair: bool) -> Iterator[str]:
    """Every problem, found by reading every stored byte. A dropped table leaves its step stale, to be run again."""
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
