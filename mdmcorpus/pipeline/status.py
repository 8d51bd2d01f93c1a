"""Where each session stands, and what to do next."""

from collections.abc import Iterator
from enum import StrEnum

from mdmcorpus.graph.freshness import Freshness
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.tables import TABLES


class State(StrEnum):
    DONE = "done"
    SKIPPED = "skipped"  # its inputs did not allow it
    PROBLEM = "problem"  # it ran, and found something that the user must attend to
    OLDER = "older"  # an older version of the step made its tables, which are still served
    STALE = "stale"
    TO_DO = "to do"


def states(session: SessionView) -> dict[str, State]:
    freshness = session.freshness
    return {step: _state(freshness, step) for step in STEPS}


def _state(freshness: Freshness, step: str) -> State:
    record = freshness.records.get(step)
    if record is None or step in freshness.unfinished:
        return State.TO_DO
    if step in freshness.stale:
        return State.STALE
    if step in freshness.older:
        return State.OLDER
    if record.problems:
        return State.PROBLEM
    return State.SKIPPED if record.skipped else State.DONE


def older_tables(session: SessionView) -> list[str]:
    """Those that an older version of their step made."""
    freshness = session.freshness
    return [name for name, table in TABLES.items() if table.step in freshness.older and freshness.has(name)]


def next_command(session: SessionView) -> str | None:
    step = next(filter(session.freshness.needs, STEPS), None)
    if step == "rig" and not session.decisions.rig and not session.corpus.numbered("rig"):
        return "mdm calibrate RIG (to label), or mdm export --parquet"
    return session.command(step) if step else None


def problems(session: SessionView) -> Iterator[str]:
    """What is wrong with a session, as far as its records tell."""
    raw = session.raw
    if not raw.path.is_dir():
        yield f"its raw folder {raw.path} is not there. If it moved, run `mdm ingest` on its new place"
    else:
        for path, change in raw.changes().items():
            remedy = "Put it back" if change == "missing" else f"Run: {raw.ingest_command}"
            yield f"the raw file {path} is {change}. {remedy}"
    freshness = session.freshness
    for step, record in freshness.records.items():
        if freshness.is_current(step):
            yield from record.problems


def warnings(session: SessionView) -> list[str]:
    return [warning for record in session.freshness.records.values() for warning in record.warnings]
