"""The corpus and its sessions, as users query them."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError, listed, unknown
from mdmcorpus.store.durable import read_json, write_json
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.records import FORMAT, StepFolder, check_format
from mdmcorpus.store.session import SessionStore, locked
from mdmcorpus.store.tables import declared

if TYPE_CHECKING:
    from mdmcorpus.query.streams import Stream


class Session(SessionStore):
    """One recording session: `corpus["session42"]`."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._streams: dict[tuple[Any, ...], Stream] = {}

    def align(
        self, tables: str | Sequence[str], on: str, *, method: str = "nearest", tolerance: float | None = None
    ) -> pd.DataFrame:
        """Tables side by side, with a row for each frame of the stream `on`.

        Columns are named `table.column`, `can.signal` and `annotations.tier`. `method` is `nearest`, `previous` or
        `interpolate` (slerp for rotations). A value is null where its series has no sample within `tolerance`
        seconds or, to interpolate, where two samples lie further apart than that. The default tolerance follows
        each series' own rate.
        """
        from mdmcorpus.query.series import aligned

        if on not in self.devices("video", "depth"):
            raise unknown(f"camera in {self.name} named", on, self.devices("video", "depth"))
        return aligned(self, [tables] if isinstance(tables, str) else tables, on, method, tolerance)

    def select(self, name: str, during: Mapping[str, Any], columns: Sequence[str] | None = None) -> pd.DataFrame:
        """A table's rows inside annotations: `select("head_pose", {"Activity": "driving*", "Gaze_markers": 14})`.

        A row must lie in every named tier. Tiers and values match in any letter case; a value may be a list, or
        hold the wildcards `*` and `?`.
        """
        check_tiers(self.table("annotations", ["tier"]), during)
        return self._selected(name, during, columns)

    def _selected(self, name: str, during: Mapping[str, Any], columns: Sequence[str] | None) -> pd.DataFrame:
        from mdmcorpus.query.align import inside

        if not (times := declared(name).times):
            raise MdmError(f"the table {name!r} has no times to select by. Read it with table().")
        mask = inside(self.table("annotations"), self.table(name, times[:1])[times[0]].to_numpy(), during)
        return self.table(name, columns)[mask].reset_index(drop=True)

    def add_tiers(self, rows: pd.DataFrame, *, replace: bool = False) -> None:
        """Add annotations with `tier`, `start`, `end` (session time) and `value`, and perhaps `annotator`.

        With `replace`, they take the place of the tiers of those names. The earlier version is kept.
        """
        from mdmcorpus.annotations.edits import add_tiers

        with self.lock():
            add_tiers(self, rows, replace)

    def earlier_annotations(self) -> pd.DataFrame:
        """Every earlier `version` of the annotations, from 1."""
        from mdmcorpus.annotations.edits import earlier_annotations

        return earlier_annotations(self)

    def frame_at(self, stream: str, t: float) -> int:
        """The frame of a stream that is nearest to a session time."""
        if (frame := int(self._stream(stream).nearest(self.clock(stream).to_device(t)))) < 0:
            raise MdmError(f"{self.name}: {stream!r} has no frame at {t} s, or is not aligned. See table('frames').")
        return frame

    def image(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """A video frame as (rows, columns, 3) RGB, or a depth camera's picture as (rows, columns) grey."""
        picture = self._stream(stream).picture(frame := self._frame(stream, frame, t))
        if picture is None:
            raise MdmError(f"{self.name}: frame {frame} of {stream!r} is damaged or has no picture. Use another.")
        return picture

    def depth(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """A depth frame's z as (rows, columns) metres, NaN where there is no return."""
        return self._depth_stream(stream).depth(self._frame(stream, frame, t)).z

    def points(self, stream: str, frame: int | None = None, *, t: float | None = None) -> np.ndarray:
        """A depth frame's (n, 3) points in the camera's frame. Depth pictures need the rig's lens."""
        xyz = self._depth_stream(stream).xyz(self._frame(stream, frame, t)).reshape(-1, 3)
        return xyz.compress(np.isfinite(xyz[:, 2]), axis=0)

    def sound(self, stream: str, start: float, end: float) -> tuple[np.ndarray, int]:
        """A span of session time as float32 (samples, channels), NaN where nothing was recorded, and their rate."""
        from mdmcorpus.query.sound import read_sound, sound_files

        if stream not in self.devices("sound"):
            raise unknown(f"device with sound in {self.name} named", stream, self.devices("sound"))
        first, last = self.clock(stream).to_device(np.array([start, end], dtype=float))
        if not abs((last - first) - (end - start)) < 0.01 + 1e-3 * (end - start):
            raise MdmError(f"{self.name}: {stream!r} has no unbroken clock from {start} to {end} s. See its clocks.")
        return read_sound(sound_files(self, stream), first, last)

    def _stream(self, name: str) -> "Stream":
        from mdmcorpus.query.streams import open_stream

        if (key := (name, *(own and own.folder for own in map(self.record, ("ingest", "rig"))))) not in self._streams:
            self._streams[key] = open_stream(self, name)
        return self._streams[key]

    def _frame(self, stream: str, frame: int | None, t: float | None) -> int:
        if frame is None and t is not None:
            return self.frame_at(stream, t)
        if frame is None or t is not None:
            raise MdmError("give either a frame or a time t.")
        if not 0 <= frame < (count := len(self._stream(stream))):
            raise MdmError(f"{self.name}: {stream!r} has no frame {frame}. Its frames are 0 to {count - 1}.")
        return int(frame)

    def _depth_stream(self, stream: str) -> Any:
        if stream not in self.devices("depth"):
            raise unknown(f"depth camera in {self.name} named", stream, self.devices("depth"))
        return self._stream(stream)


def check_tiers(annotations: pd.DataFrame, names: Iterable[str]) -> None:
    from mdmcorpus.query.align import tier

    for name in names:
        if tier(annotations, name).empty:
            raise unknown("annotated tier", name, annotations["tier"].unique())


def with_session(rows: pa.Table, name: str) -> pa.Table:
    return rows.add_column(0, "session", pa.repeat(pa.scalar(name), len(rows)))


class Corpus(Mapping[str, Session]):
    """Sessions by name."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self._sessions: dict[str, Session] = {}
        if (marker := read_json(self.path / "corpus.json")) is not None:
            check_format(self.path, marker.get("format"))

    def __repr__(self) -> str:
        return f"<corpus {self.path} of {len(self)} sessions>"

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(record.parent.name for record in self.path.glob("sessions/*/ingest.json")))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in list(self)

    def __getitem__(self, name: str) -> Session:
        if name not in self:
            raise UnknownSession(str(unknown("session", name, self)))
        return self.folder_for(name)

    def table(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        *,
        sessions: str | Sequence[str] | None = None,
        start: float | None = None,
        end: float | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """`Session.table` for all sessions, or those named, with a `session` column."""
        columns = columns and [column for column in columns if column != "session"]
        query = Query(declared(name), columns, start, end, where or {})
        with ThreadPoolExecutor(2 * pa.cpu_count()) as pool:
            parts = pool.map(lambda one: with_session(one.read(query), one.name), self._having(name, sessions))
            return as_pandas(pa.concat_tables([with_session(query.schema.empty_table(), ""), *parts]))

    def select(
        self,
        name: str,
        during: Mapping[str, Any],
        columns: Sequence[str] | None = None,
        *,
        sessions: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """`Session.select` for all sessions, or those named, with a `session` column."""
        check_tiers(self.table("annotations", ["tier"]), during)
        parts = {one.name: one._selected(name, during, columns) for one in self._having(name, sessions)}
        return pd.concat(parts, names=["session", None]).reset_index(0).reset_index(drop=True)

    def _having(self, table: str, names: str | Sequence[str] | None) -> list[Session]:
        if names is not None:
            return [self[name] for name in ([names] if isinstance(names, str) else names)]
        sessions = self.sessions()
        ready = [session for session in sessions if session.record(declared(table).step)]
        if ready and len(ready) < len(sessions):
            lacking = listed(session.name for session in sessions if session not in ready)
            warnings.warn(f"{table!r} has not been made yet for {lacking}. See `mdm status`.", stacklevel=3)
        return ready or sessions

    def sessions(self, names: Sequence[str] | None = None) -> list[Session]:
        """The sessions with these names; all when there are none."""
        return [self[name] for name in dict.fromkeys(names)] if names else [self.folder_for(name) for name in self]

    def folder_for(self, name: str) -> Session:
        """A session's place, whether or not it has been ingested."""
        return self._sessions.get(name) or self._sessions.setdefault(name, Session(self.path / "sessions" / name))

    def create(self) -> None:
        if not (self.path / "corpus.json").exists():
            write_json(self.path / "corpus.json", {"format": FORMAT})

    def splits(self, shares: Sequence[float] = (0.6, 0.2, 0.2), seed: int = 0) -> pd.DataFrame:
        """Each session's `driver` and `split`: `train`, `validation` or `test`. A driver never changes sides."""
        from mdmcorpus.store.draws import splits

        return splits(self.path, {session.name: session.driver for session in self.sessions()}, shares, seed)

    def lock(self, kind: str) -> AbstractContextManager[None]:
        """Only one command at a time may write the rigs, or the reference faces."""
        return locked(self.path, kind)

    def versions(self, kind: str) -> dict[int, StepFolder]:
        """The corpus's `rig` or `reference` folders by number. Each is written once, and never changed."""
        folders = (record.parent for record in self.path.glob(f"{kind}s/*/{kind}.json"))
        return dict(sorted((int(path.name), StepFolder(path)) for path in folders if path.name.isdecimal()))

    def next_version(self, kind: str) -> StepFolder:
        return StepFolder(self.path / f"{kind}s" / str(max(self.versions(kind), default=0) + 1))


class UnknownSession(MdmError, KeyError):
    __str__ = MdmError.__str__


def open_corpus(path: str | os.PathLike[str] | None = None) -> Corpus:
    """Open the corpus in a folder: by default the one that `MDM_CORPUS` names, else `./corpus`."""
    folder = Path(path or os.environ.get("MDM_CORPUS") or "corpus").expanduser()
    if not (folder / "corpus.json").is_file():
        raise MdmError(f"{folder}: is not a corpus. Name the right folder, or start one with: mdm ingest RAW")
    return Corpus(folder)
