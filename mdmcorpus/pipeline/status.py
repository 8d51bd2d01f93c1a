"""Where each session stands, and what to do next."""

from collections.abc import Iterator

from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.tables import STEP_ORDER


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
