"""A corpus, as users query it."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mdmcorpus.annotations.tiers import check_tiers, unmatched_patterns
from mdmcorpus.api import display
from mdmcorpus.api.arguments import Names, as_list, selected, warn_unmatched
from mdmcorpus.api.session import Method, Session
from mdmcorpus.errors import listed, unknown
from mdmcorpus.query.corpus import CorpusView, with_session
from mdmcorpus.query.matching import unmatched_values
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.draws import USUAL_SHARES
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.tables import declared


def open_corpus(path: str | os.PathLike[str] | None = None) -> "Corpus":
    """Open a corpus. Nothing is read until you ask for it.

    Args:
        path: Its folder. The default is the one that the environment variable `MDM_CORPUS` names, else `./corpus`.

    Returns:
        The corpus.

    Raises:
        MdmError: If the folder is no corpus, or a later release of mdmcorpus wrote it.
    """
    return Corpus(CorpusView.open(path or os.environ.get("MDM_CORPUS") or "corpus"))


class Corpus(Mapping[str, Session]):
    """A mapping from names to sessions, as `open_corpus` gives it. Its calls read all sessions at once."""

    def __init__(self, view: CorpusView) -> None:
        self._view = view
        self._sessions: dict[str, Session] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._view)

    def __len__(self) -> int:
        return len(self._view)

    def __getitem__(self, name: str) -> Session:
        return self._sessions.setdefault(name, Session(self._view[name]))

    def __fspath__(self) -> str:
        return str(self.path)

    def __repr__(self) -> str:
        return display.corpus_text(self._view)

    def _repr_html_(self) -> str:
        return display.corpus_html(self._view)

    def _ipython_key_completions_(self) -> list[str]:
        return list(self)

    @property
    def path(self) -> Path:
        """Its folder."""
        return self._view.path

    @property
    def tables(self) -> list[str]:
        """The names of the tables that any session has, up to date."""
        return self._view.tables()

    @property
    def streams(self) -> list[str]:
        """The names of the devices that recorded video, depth or sound in any session."""
        return sorted({stream for session in self.values() for stream in session.streams})

    @property
    def sessions(self) -> pd.DataFrame:
        """A row for each session: its `driver`, length in `seconds`, `streams`, `labels` and `state`."""
        return display.sessions(self._view)

    def table(
        self,
        name: str,
        columns: Names | None = None,
        *,
        sessions: Names | None = None,
        start: float | None = None,
        end: float | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """Read a table of every session, as `Session.table` does for one.

        Args:
            name: One of `tables`.
            columns: The column or columns to read; all by default.
            sessions: The session or sessions to read. By default it is all, and those in which the table has not been
                made yet are left out with a warning.
            start: Keep the rows from this time of each session on.
            end: Keep the rows before this time.
            where: For each column that it names, the value, or a list of values, that a row must have. A text that
                no session has gives a `NoMatchWarning` with the nearest ones.

        Returns:
            The rows, with a `session` column.

        Raises:
            MdmError: If a session, the table or a column is unknown, or the table is out of date in a session.
        """
        query = Query(declared(name), _without_session(columns), start, end, where or {})
        chosen = self._having([name], sessions)
        with ThreadPoolExecutor(2 * pa.cpu_count()) as pool:
            parts = pool.map(lambda session: with_session(session.read(query), session.name), chosen)
            rows = pa.concat_tables([with_session(query.schema.empty_table(), ""), *parts])
        warn_unmatched(unmatched_values(chosen, query, rows))
        return as_pandas(rows)

    def select(
        self, name: str, during: Mapping[str, Any], columns: Names | None = None, *, sessions: Names | None = None
    ) -> pd.DataFrame:
        """Read the rows of every session that lie inside annotations, as `Session.select` does for one.

        Args:
            name: A table that has times.
            during: A value, a list or a pattern for each tier, such as `{"Activity": "driving*"}`. One that matches
                nothing in any session gives a `NoMatchWarning`.
            columns: The column or columns to read; all by default.
            sessions: As for `table`.

        Returns:
            The rows, with a `session` column.

        Raises:
            MdmError: If no session has annotations in a tier or the table has no times, and as for `table`.
        """
        chosen = self._having([name], sessions)
        annotated = [session for session in self._view.sessions() if session in chosen or session.has("annotations")]
        annotations = self.table("annotations", ["tier", "value"], sessions=[session.name for session in annotated])
        check_tiers(annotations, during)
        warn_unmatched(unmatched_patterns(annotations, during))
        return _stacked(
            {session.name: selected(session, name, during, _without_session(columns)) for session in chosen}
        )

    def align(
        self,
        tables: Names,
        on: str,
        *,
        method: Method = "nearest",
        tolerance: float | None = None,
        sessions: Names | None = None,
    ) -> pd.DataFrame:
        """Put tables side by side on a camera's frames in every session, as `Session.align` does for one.

        The result is held in memory. For more than fits there, use `mdm export --aligned`.

        Args:
            tables: The table or tables.
            on: The camera.
            method: `nearest`, `previous` or `interpolate`.
            tolerance: The seconds beyond which a value is null. The default follows each series' own rate.
            sessions: As for `table`. By default, sessions without that camera are left out with a warning too.

        Returns:
            `session`, `frame`, `t` and the tables' columns. A signal or tier that a session lacks is null in its rows.

        Raises:
            MdmError: If no session has the camera, and as for `Session.align`.
        """
        from mdmcorpus.query.series import aligned

        chosen = self._having(as_list(tables), sessions)
        if sessions is None:
            if not any(on in session.cameras for session in chosen):
                raise unknown("camera", on, {camera for session in chosen for camera in session.cameras})
            if lacking := [session.name for session in chosen if on not in session.cameras]:
                warnings.warn(f"there is no camera {on!r} in {listed(lacking)}.", stacklevel=2)
            chosen = [session for session in chosen if on in session.cameras]
        return _stacked({session.name: aligned(session, as_list(tables), on, method, tolerance) for session in chosen})

    def splits(self, shares: Sequence[float] = USUAL_SHARES, seed: int = 0) -> pd.DataFrame:
        """Split the drivers for machine learning. The corpus remembers the result, so a driver never changes sides.

        Args:
            shares: Those of `train`, `validation` and `test`.
            seed: Sets the order in which drivers are dealt out.

        Returns:
            Each `session` with its `driver` and `split`.

        Raises:
            MdmError: If the shares are not three numbers of 0 or more.
        """
        return self._view.splits(shares, seed)

    def _having(self, tables: list[str], names: Names | None) -> list[SessionView]:
        """The sessions that are named; else those in which the tables have been made, if there are any."""
        if names is not None:
            return [self._view[name] for name in as_list(names)]
        sessions = self._view.sessions()
        for table in tables:
            ready = [session for session in sessions if session.record(declared(table).step)]
            if ready and len(ready) < len(sessions):
                lacking = listed(session.name for session in sessions if session not in ready)
                warnings.warn(f"{table!r} has not been made yet for {lacking}. See `mdm status`.", stacklevel=3)
                sessions = ready
        return sessions


def _without_session(columns: Names | None) -> list[str] | None:
    return None if columns is None else [column for column in as_list(columns) if column != "session"]


def _stacked(parts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    if not parts:
        return pd.DataFrame(columns=["session"])
    return pd.concat(parts, names=["session", None]).reset_index(0).reset_index(drop=True)
