"""How a corpus and a session show themselves, as text and in a notebook. It reads no long table."""

from collections.abc import Iterator
from html import escape

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from mdmcorpus.graph import sources
from mdmcorpus.pipeline.status import State, next_command, problems, states
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.facts import IngestFacts
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES

LABELS = ("cap_pose", "head_pose", "gaze")
RECORDED = {"video": "video", "depth": "depth", "sound": "sound", "can": "CAN", "signals": "signals"}  # by kind of file
MOST_SESSIONS = 60  # that are listed; of more, pandas shows the first and the last
Part = str | pd.DataFrame  # a paragraph, or a table


def devices(session: SessionView) -> pd.DataFrame:
    """As they were last ingested."""
    stored, clocks = SessionFolder(session.path), session.clocks()
    recordings = sources.recordings.read(stored)
    frames = stored.stored("frames", ["stream"])["stream"].value_counts()
    rows = []
    for device, kinds in session.facts(IngestFacts).devices.items():
        stretches = [row for row in clocks[device].stretches if np.isfinite(row.offset)] if device in clocks else []
        rows.append({
            "device": device,
            "recorded": ", ".join(name for kind, name in RECORDED.items() if kind in kinds),
            "seconds": sum(recording.end - recording.start for recording in recordings if recording.device == device),
            "frames": frames.get(device),
            "start": stretches[0].offset + stretches[0].rate * stretches[0].start if stretches else np.nan,
            "sync": stretches[0].method if stretches else "not aligned",
            "sync_error": max((row.error for row in stretches), default=np.nan),
        })  # fmt: skip
    columns = ["device", "recorded", "seconds", "frames", "start", "sync", "sync_error"]
    return pd.DataFrame(rows, columns=columns).astype({"frames": "Int64"})


def sessions(corpus: CorpusView) -> pd.DataFrame:
    rows = [
        (
            session.name,
            session.driver,
            _seconds(session),
            ", ".join(session.devices("video", "depth", "sound")),
            ", ".join(name for name in LABELS if _rows(session, name)),
            _state(session),
        )
        for session in corpus.sessions()
    ]
    return pd.DataFrame(rows, columns=["session", "driver", "seconds", "streams", "labels", "state"])


def _seconds(session: SessionView) -> float:
    """The length of the recording on the session's clock."""
    ingested = session.facts(IngestFacts)
    if ingested.seconds:
        return ingested.seconds
    recordings = sources.recordings.read(SessionFolder(session.path))
    return sum(recording.end - recording.start for recording in recordings if recording.device == ingested.clock)


def _state(session: SessionView) -> str:
    """The steps that need attention, by their state."""
    found = states(session)
    steps = {state: [step for step in found if found[step] == state] for state in State}
    pending = [state for state in (State.PROBLEM, State.STALE, State.OLDER, State.TO_DO) if steps[state]]
    return "; ".join(f"{state}: {', '.join(steps[state])}" for state in pending) or "up to date"


def _length(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 2 * 3600 else f"{seconds / 3600:.1f} h"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _rows(session: SessionView, table: str) -> int:
    return pq.read_metadata(session.file(table)).num_rows if session.has(table) else 0


def _tables(session: SessionView) -> pd.DataFrame:
    """Those that an export holds and that have rows. The others serve the steps."""
    counts = {name: _rows(session, name) for name, table in TABLES.items() if table.exported}
    rows = [(name, f"{count:,}", TABLES[name].row) for name, count in counts.items() if count]
    return pd.DataFrame(rows, columns=["table", "rows", "one row per"])


def _session_parts(session: SessionView) -> Iterator[Part]:
    yield f"Session {session.name}: driver {session.driver}, {_length(_seconds(session))}, {_state(session)}"
    yield from (f"Problem: {problem}" for problem in problems(session))
    if command := next_command(session):
        yield f"Next: {command}"
    if session.can_read("files") or session.freshness.changed_files:  # else it is damaged
        yield devices(session).round({"seconds": 1, "start": 3, "sync_error": 4})
    yield _tables(session)


def _corpus_parts(corpus: CorpusView) -> Iterator[Part]:
    rows = sessions(corpus)
    counts = f"{_count(len(rows), 'session')}, {_count(rows['driver'].nunique(), 'driver')}"
    yield f"Corpus {corpus.path.name}: {counts}, {_length(rows['seconds'].sum())}"
    yield rows.rename(columns={"seconds": "length"}).assign(length=rows["seconds"].map(_length))
    if tables := [name for name in corpus.tables() if TABLES[name].exported]:
        yield f"Tables: {', '.join(tables)}"


def _cells(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.astype(object).where(rows.notna(), "").astype(str)


def _as_text(parts: Iterator[Part]) -> str:
    shown = (part for part in parts if len(part))
    return "\n\n".join(
        part if isinstance(part, str) else _cells(part).to_string(index=False, max_rows=MOST_SESSIONS) for part in shown
    )


def _as_html(parts: Iterator[Part]) -> str:
    """Names are anyone's text: they are escaped, and the classes keep a notebook from taking a `$` for maths."""
    pieces = [f"<p><b>{escape(str(next(parts)))}</b></p>"]
    for part in filter(len, parts):
        if isinstance(part, str):
            pieces.append(f"<p>{escape(part)}</p>")
        else:
            with pd.option_context("display.max_colwidth", None):
                pieces.append(_cells(part).to_html(index=False, border=0, max_rows=MOST_SESSIONS))
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(pieces)}</div>'


def session_text(session: SessionView) -> str:
    return _as_text(_session_parts(session))


def session_html(session: SessionView) -> str:
    return _as_html(_session_parts(session))


def corpus_text(corpus: CorpusView) -> str:
    return _as_text(_corpus_parts(corpus))


def corpus_html(corpus: CorpusView) -> str:
    return _as_html(_corpus_parts(corpus))
