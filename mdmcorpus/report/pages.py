"""The report's files. Jinja escapes every text that reaches a page."""

import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import version
from multiprocessing import get_context
from pathlib import Path
from typing import Any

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
from mdmcorpus.report.parts import Section
from mdmcorpus.report.style import STYLE
from mdmcorpus.store.durable import digest

SECTIONS = (
    clocks.timeline, clocks.claps, clocks.drift, cabin.calibration, cabin.cabin, motion.over_time, motion.slips,
    frames.worst_frames,
)  # fmt: skip
MOST_ROWS = 200


def _cell(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:z.3f}" if isinstance(value, float) else str(value)[:200]


def write_report(sessions: Sequence[SessionView], out: Path, jobs: int) -> None:
    """`index.html`, and a page for each session that has changed since its last."""
    index_mark, summaries, marks, pages = mark_of(out / "index.html"), [], [], []
    for session in progress(sessions, "Summing up", len(sessions)):
        summaries.append(own := overview.summary(session))
        records = [record.folder for record in map(session.record, STEPS) if record]
        marks.append(mark := digest([version("mdmcorpus"), records, own.problems, own.warnings]))
        if mark != mark_of(path := out / "sessions" / f"{session.name}.html"):
            pages.append((path, mark, session, own))
    # Drawing holds the interpreter's lock, so many pages are worth starting processes for.
    workers = min(jobs, len(pages) // 2)
    with ProcessPoolExecutor(workers, get_context("spawn")) if workers > 1 else LocalPool(1) as pool:
        parallel(pool, _write_session, pages, "Drawing the sessions' pages")
    if (mark := digest(marks)) != index_mark:
        with _drawing(), local_pool(jobs) as threads:
            sections = [overview.people(summaries, sessions), *overview.distributions(sessions)]
            sections += overview.reliability(sessions, threads)
        summaries.sort(key=lambda own: own.urgency, reverse=True)
        content = {"summaries": summaries, "coverage": overview.coverage(summaries), "sections": sections}
        _write(out / "index.html", "corpus", mark, sessions, **content)


@contextmanager
def _drawing() -> Iterator[None]:
    keep_to_one_thread()
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _write_session(page: tuple[Path, str, SessionView, overview.Summary]) -> None:
    path, mark, session, summary = page
    with _drawing():
        _write(path, "session", mark, [session], summary=summary, sections=list(_sections(session)))


def _sections(session: SessionView) -> Iterator[Section]:
    for make in SECTIONS:
        try:
            if section := make(session):
                yield section
        except MdmError as error:
            yield Section(make.__name__.replace("_", " ").capitalize(), f"Cannot be shown. {error}")


def _write(path: Path, template: str, mark: str, sessions: Sequence[SessionView], **content: Any) -> None:
    def without_paths(value: Any) -> Any:
        """Messages name raw files in full. A page gets passed on, so there they start at the session's folder."""
        if type(value) is str and not value.startswith("data:image/"):
            for session in sessions:
                value = value.replace(str(session.raw.path), session.raw.path.name).replace(
                    str(session.path), session.name
                )
        return value

    pages = Environment(
        loader=PackageLoader("mdmcorpus.report"), autoescape=True, undefined=StrictUndefined, finalize=without_paths
    )
    pages.filters["cell"] = _cell
    simulated = any((own.settings.driver.model_extra or {}).get("simulated") for own in sessions)
    page = pages.get_template(f"{template}.html").render(
        mark=stamp(mark), simulated=simulated, most_rows=MOST_ROWS, **content
    )
    write_bytes(path, page.encode(errors="replace"))
