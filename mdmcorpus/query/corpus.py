"""A corpus as analyses, exports and users read it."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.query.session import SessionView
from mdmcorpus.store import draws
from mdmcorpus.store.corpus import CorpusFolder
from mdmcorpus.store.tables import TABLES


class UnknownSession(MdmError, KeyError):
    __str__ = MdmError.__str__


class CorpusView(CorpusFolder, Mapping[str, SessionView]):
    """Sessions by name."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._sessions: dict[str, SessionView] = {}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> "CorpusView":
        """A corpus that must exist."""
        folder = Path(path).expanduser()
        corpus = cls(folder)
        if not corpus.exists:
            raise MdmError(f"{folder}: is not a corpus. Name the right folder, or start one with: mdm ingest RAW")
        return corpus

    def __iter__(self) -> Iterator[str]:
        return iter(self.names())

    def __len__(self) -> int:
        return len(self.names())

    def __contains__(self, name: object) -> bool:
        return name in self.names()

    def __getitem__(self, name: str) -> SessionView:
        if name not in self:
            raise UnknownSession(str(unknown("session", str(name), self)))
        return self.session(name)

    def session(self, name: str) -> SessionView:
        """Whether or not it has been ingested."""
        if name not in self._sessions:
            self._sessions[name] = SessionView(self.session_path(name))
        return self._sessions[name]

    def sessions(self, names: Sequence[str] | None = None) -> list[SessionView]:
        """The sessions with these names; all when there are none."""
        return [self[name] for name in dict.fromkeys(names)] if names else list(map(self.session, self))

    def tables(self) -> list[str]:
        """Those that any session has, up to date."""
        states = [session.freshness for session in self.sessions()]
        return [name for name in TABLES if any(freshness.has(name) for freshness in states)]

    def splits(self, shares: Sequence[float] = draws.USUAL_SHARES, seed: int = 0) -> pd.DataFrame:
        return draws.splits(self.path, {session.name: session.driver for session in self.sessions()}, shares, seed)


def with_session(rows: pa.Table, name: str) -> pa.Table:
    return rows.add_column(0, "session", pa.repeat(pa.scalar(name), len(rows)))
