"""The report's files. Jinja escapes every text that reaches a page."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from importlib.metadata import version
from pathlib import Path
from typing import Any

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import MARK, mark_of, write_bytes
from mdmcorpus.progress import progress
from mdmcorpus.report import cabin, clocks, frames, motion, overview
from mdmcorpus.report.parts import Section
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.durable import digest
from mdmcorpus.store.tables import STEP_ORDER

SECTIONS = (
    clocks.timeline, clocks.claps, clocks.drift, cabin.calibration, cabin.cabin, motion.over_time, motion.slips,
    frames.worst_frames,
)  # fmt: skip
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
MOST_ROWS = 200


def _cell(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:z.3f}" if isinstance(value, float) else str(value)[:200]


def write_report(corpus: Corpus, sessions: Sequence[Session], out: Path, pool: Executor) -> None:
    """`index.html`, and a page for each session that has changed since its last."""
    paths = {session.name: out / "sessions" / f"{session.name}.html" for session in sessions}
    marks = {path: mark_of(path) for path in [out / "index.html", *paths.values()]}
    summaries, stamps = [], []
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for session in progress(sessions, "Drawing the sessions' pages", len(sessions)):
            summaries.append(own := overview.summary(corpus, session))
            records = [record.folder for record in map(session.record, STEP_ORDER) if record]
            stamps.append(stamp := digest([version("mdmcorpus"), records, own.problems, own.warnings]))
            if stamp != marks[paths[session.name]]:
                _write(paths[session.name], "session", stamp, [session], summary=own, sections=list(_sections(session)))
        if (stamp := digest(stamps)) != marks[out / "index.html"]:
            sections = [
                overview.people(summaries, sessions),
                *overview.distributions(sessions),
                *overview.reliability(sessions, pool),
            ]
            summaries.sort(key=lambda own: own.urgency, reverse=True)
            _write(
                out / "index.html",
                "corpus",
                stamp,
                sessions,
                summaries=summaries,
                coverage=overview.coverage(summaries),
                sections=sections,
            )


def _sections(session: Session) -> Iterator[Section]:
    for make in SECTIONS:
        try:
            if section := make(session):
                yield section
        except MdmError as error:
            yield Section(make.__name__.replace("_", " ").capitalize(), f"Cannot be shown. {error}")


def _write(path: Path, template: str, stamp: str, sessions: Sequence[Session], **content: Any) -> None:
    def without_paths(value: Any) -> Any:
        """Messages name raw files in full. A page gets passed on, so there they start at the session's folder."""
        if type(value) is str and not value.startswith("data:image/"):
            for session in sessions:
                value = value.replace(str(session.raw), session.raw.name).replace(str(session.path), session.name)
        return value

    pages = Environment(
        loader=PackageLoader("mdmcorpus.report"), autoescape=True, undefined=StrictUndefined, finalize=without_paths
    )
    pages.filters["cell"] = _cell
    simulated = any((own.settings.driver.model_extra or {}).get("simulated") for own in sessions)
    page = pages.get_template(f"{template}.html").render(
        mark=f"{MARK}={stamp};", simulated=simulated, most_rows=MOST_ROWS, **content
    )
    write_bytes(path, page.encode(errors="replace"))
