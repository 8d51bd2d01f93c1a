"""The report's files. Jinja escapes every text that reaches a page."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from mdmcorpus.errors import MdmError
from mdmcorpus.export.owned import mark_of, stamp, write_bytes
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.pipeline.pools import LocalPool, keep_to_one_thread, local_pool
from mdmcorpus.progress import parallel, progress
from mdmcorpus.query.session import SessionView
from mdmcorpus.report import cabin, clocks, frames, motion, overview
from mdmcorpus.report.distributions import distributions
from mdmcorpus.report.parts import Section
from mdmcorpus.report.style import STYLE
from mdmcorpus.store.durable import digest

SECTIONS = (
    clocks.timeline,
    clocks.claps,
    clocks.drift,
    cabin.calibration,
    cabin.cabin,
    motion.over_time,
    motion.slips,
    frames.worst_frames,
)
MOST_ROWS = 200  # of a table
LONGEST_CELL = 200  # characters
PAGES_A_PROCESS = 2  # the fewest that are worth starting one for; a rule of thumb


class SessionPage(NamedTuple):
    path: Path
    mark: str  # a digest of all that the page is made from
    session: SessionView
    summary: overview.Summary


def write_report(sessions: Sequence[SessionView], out: Path, jobs: int) -> None:
    """`index.html`, and a page for each session that has changed since its last."""
    index = out / "index.html"
    written_index_mark = mark_of(index)
    pages = [_session_page(session, out) for session in progress(sessions, "Summing up", len(sessions))]
    outdated = [page for page in pages if page.mark != mark_of(page.path)]
    with _drawing_pool(jobs, len(outdated)) as pool:
        parallel(pool, _write_session, outdated, "Drawing the sessions' pages")
    index_mark = digest([page.mark for page in pages])
    if index_mark != written_index_mark:
        _write_index(index, index_mark, sessions, [page.summary for page in pages], jobs)


def _session_page(session: SessionView, out: Path) -> SessionPage:
    summary = overview.summary(session)
    records = [record.folder for record in map(session.record, STEPS) if record]
    mark = digest([version("mdmcorpus"), records, summary.problems, summary.warnings])
    return SessionPage(out / "sessions" / f"{session.name}.html", mark, session, summary)


def _drawing_pool(jobs: int, n_pages: int) -> Executor:
    """Drawing holds the interpreter's lock, so many pages are worth starting processes for."""
    workers = min(jobs, n_pages // PAGES_A_PROCESS)
    return ProcessPoolExecutor(workers, get_context("spawn")) if workers > 1 else LocalPool(1)


@contextmanager
def _drawing() -> Iterator[None]:
    keep_to_one_thread()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _write_index(
    path: Path, mark: str, sessions: Sequence[SessionView], summaries: list[overview.Summary], jobs: int
) -> None:
    with _drawing(), local_pool(jobs) as pool:
        sections = [
            overview.people(summaries, sessions),
            *distributions(sessions),
            *overview.reliability(sessions, pool),
        ]
    by_urgency = sorted(summaries, key=lambda summary: summary.urgency, reverse=True)
    coverage = overview.coverage(by_urgency)
    _write(path, "corpus", mark, sessions, summaries=by_urgency, coverage=coverage, sections=sections)


def _write_session(page: SessionPage) -> None:
    with _drawing():
        sections = list(_sections(page.session))
        _write(page.path, "session", page.mark, [page.session], summary=page.summary, sections=sections)


def _sections(session: SessionView) -> Iterator[Section]:
    for make in SECTIONS:
        try:
            if section := make(session):
                yield section
        except MdmError as error:
            yield Section(make.__name__.replace("_", " ").capitalize(), f"Cannot be shown. {error}")


def _cell(value: Any) -> str:
    if pd.isna(value):
        return ""
    return f"{value:z.3f}" if isinstance(value, float) else str(value)[:LONGEST_CELL]


def _write(path: Path, template: str, mark: str, sessions: Sequence[SessionView], **content: object) -> None:
    def without_paths(value: object) -> object:
        """Messages name raw files in full. A page gets passed on, so there they start at the session's folder."""
        # Markup, a subclass of str, is what the macros give. Its texts have been through here already.
        if type(value) is not str or value.startswith("data:image/"):
            return value
        for session in sessions:
            value = value.replace(str(session.raw.path), session.raw.path.name)
            value = value.replace(str(session.path), session.name)
        return value

    templates = Environment(
        loader=PackageLoader("mdmcorpus.report"), autoescape=True, undefined=StrictUndefined, finalize=without_paths
    )
    templates.filters["cell"] = _cell
    simulated = any((session.settings.driver.model_extra or {}).get("simulated") for session in sessions)
    page = templates.get_template(f"{template}.html").render(
        mark=stamp(mark), simulated=simulated, most_rows=MOST_ROWS, **content
    )
    write_bytes(path, page.encode(errors="replace"))
