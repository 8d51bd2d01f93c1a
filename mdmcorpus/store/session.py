"""One session's folder: its steps, tables, clocks and settings."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from filelock import FileLock, Timeout

from mdmcorpus.errors import MdmError
from mdmcorpus.settings.session import SessionSettings
from mdmcorpus.store import raw
from mdmcorpus.store.clocks import UNALIGNED, Clock, Recording, Stretch
from mdmcorpus.store.reading import Query, as_pandas, stored_rows
from mdmcorpus.store.records import Record, StepFolder
from mdmcorpus.store.tables import TABLES, declared

if TYPE_CHECKING:
    from mdmcorpus.store.rig import Rig


@contextmanager
def locked(corpus: Path, what: str) -> Iterator[None]:
    """Hold a lock file, waiting for another command to let go of it. The system frees a killed holder's lock."""
    if not os.access(corpus, os.W_OK):  # nothing can be written, so nothing needs a lock
        yield
        return
    (corpus / "locks").mkdir(exist_ok=True)
    lock = FileLock(corpus / "locks" / f"{what}.lock")
    try:
        lock.acquire(timeout=1)
    except Timeout:
        print(f"{what}: waiting for another mdm command to finish with it", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def command_for(step: str) -> str:
    return {"ingest": "ingest", "annotate": "ingest", "sync": "sync"}.get(step, "label")


def quoted(word: object) -> str:
    """A word as it must be typed in a suggested command."""
    text = str(word)
    return text if all(c.isalnum() or c in "_-+=.,:/@" for c in text) else "'" + text.replace("'", "'\"'\"'") + "'"


class SessionStore(StepFolder):
    """What the steps read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._fingerprints: dict[tuple[Path, int, int], str] = {}
        self._clocks: dict[bool, tuple[list[str], dict[str, Clock]]] = {}

    @property
    def name(self) -> str:
        return self.path.name

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Another process gets the place, and none of what is cached."""
        return type(self), (self.path,)

    def __repr__(self) -> str:
        return f"<session {self.name}>"

    def table(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        """A table, or the part of it that is asked for.

        `start` and `end` keep the rows in, or overlapping, that span of session time. `where` keeps those whose
        columns have the given value, or one of the given values. A table that is out of date is never served.
        """
        return as_pandas(self.read(Query(declared(name), columns, start, end, where or {})))

    def read(self, query: Query) -> pa.Table:
        name = query.table.name
        self.require(name)
        if name == "clocks":
            return query.read_rows(
                [stretch._asdict() for clock in self.clocks().values() for stretch in clock.stretches]
            )
        return query.read(self.file(name), self.clocks() if query.times else {})

    def batches(self, query: Query) -> Iterator[pa.Table]:
        """`read`, a part at a time."""
        if (name := query.table.name) == "clocks":
            return iter([self.read(query)])
        self.require(name)
        return query.batches(self.file(name), self.clocks())

    def require(self, table: str) -> None:
        step = TABLES[table].step
        if not self.is_current(step):
            state = "is out of date" if self.record(step) else "has not been made yet"
            if changed := [path for path, change in self.raw_changes().items() if change == "changed"]:
                step, state = "ingest", f"is out of date, since {self.raw / changed[0]} has changed"
            raise MdmError(f"{self.name}: the table {table!r} {state}. Run: {self.command(step)}")

    def command(self, step: str) -> str:
        """The command that brings a step up to date."""
        verb = command_for(step)
        return f"mdm {verb} {quoted(self.raw if verb == 'ingest' else self.name)}"

    def clocks(self, refined: bool = True) -> dict[str, Clock]:
        """Each device's clock, as well as it is known now. Before sync, that is only the session's own."""
        stale = self.stale_steps()
        if refined not in self._clocks or self._clocks[refined][0] is not stale:  # a new list for each new state
            self._clocks[refined] = stale, self._read_clocks(refined, stale)
        return self._clocks[refined][1]

    def _read_clocks(self, refined: bool, stale: list[str]) -> dict[str, Clock]:
        stretches = [Stretch(device, 0, 0, 1, "reference") for device in [self.fact("ingest", "clock")] if device]
        if stretches and self.fact("ingest", "restarted") is not None:
            stretches.append(Stretch(stretches[0].device, self.fact("ingest", "restarted")))
        for name in ("clocks", "depth_clocks") if refined else ("clocks",):
            if TABLES[name].step not in stale and (file := self.file(name)):
                rows = stored_rows(file)
                better = [Stretch(**{key: value for key, value in row.items() if value is not None}) for row in rows]
                stretches = [old for old in stretches if all(old.device != new.device for new in better)] + better
        devices = sorted({stretch.device for stretch in stretches})
        return {device: Clock(stretch for stretch in stretches if stretch.device == device) for device in devices}

    def clock(self, device: str, refined: bool = True) -> Clock:
        return self.clocks(refined).get(device, UNALIGNED)

    @property
    def settings(self) -> SessionSettings:
        return SessionSettings.model_validate(self.fact("ingest", "settings") or {})

    @property
    def rig(self) -> "Rig":
        from mdmcorpus.store.rig import Rig

        if not self.fact("rig", "settings"):
            raise MdmError(f"{self.name}: has no rig yet. Run `mdm calibrate RIG`, then: {self.command('rig')}")
        return Rig(self)

    @property
    def raw(self) -> Path:
        """The folder that the session was ingested from."""
        return Path(self.fact("ingest", "raw"))

    @property
    def driver(self) -> str:
        return self.settings.driver.id or self.name

    def lock(self) -> AbstractContextManager[None]:
        """Only one command at a time may write a session."""
        return locked(self.path.parent.parent, f"session {self.name}")

    def devices(self, *kinds: str) -> list[str]:
        """The devices that have files of any of these kinds; all devices when none is given."""
        found = self.fact("ingest", "devices") or {}
        return [device for device, own in found.items() if not kinds or set(own) & set(kinds)]

    def recordings(self) -> list[Recording]:
        files = self.table("files").dropna(subset="recording")
        return [
            Recording(device, int(number), rows["start"].min(), (rows["start"] + rows["duration"]).max())
            for (device, number), rows in files.groupby(["device", "recording"])
        ]

    def _files(self, step: str, record: Record) -> list[str]:
        """A sequence of frames is watched by its folder."""
        paths = [f"{record.facts['raw']}/{path}" for path in record.facts["files"]] if step == "ingest" else []
        return super()._files(step, record) + paths + [path.rpartition("/")[0] for path in paths if "*" in path]

    def _is_intact(self, step: str, record: Record) -> bool:
        """Tables can be read while the raw data is out of reach, but not once it says something else."""
        return super()._is_intact(step, record) and (step != "ingest" or "changed" not in self.raw_changes().values())

    def raw_changes(self) -> dict[str, str]:
        changes = {path: self._raw_change(path) for path in self.fact("ingest", "files") or ()}
        return {path: change for path, change in changes.items() if change}

    def _raw_change(self, path: str) -> str | None:
        """`missing` or `changed`, if a raw file is no longer what was ingested."""
        (stamp, fingerprint), file = self.fact("ingest", "files")[path], self.raw / path
        if (now := raw.stamp(file)) is None or now == stamp:
            return None if now else "missing"
        if (key := (file, now[0], now[1])) not in self._fingerprints:
            self._fingerprints[key] = raw.fingerprint(file)
        return None if self._fingerprints[key] == fingerprint else "changed"

    def raw_file(self, path: str) -> Path:
        """A raw file, checked to be the one that was ingested."""
        if change := self._raw_change(path):
            remedy = "If the raw data moved, run `mdm ingest` on its new folder." if change == "missing" else ""
            raise MdmError(f"{self.raw / path}: is {change}. {remedy or 'Run: ' + self.command('ingest')}")
        return self.raw / path
