"""A session as analyses, exports and users read it: a table that is out of date is never served."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError, quoted, unknown
from mdmcorpus.graph import steps
from mdmcorpus.graph.freshness import Freshness, Watcher
from mdmcorpus.graph.source import Key, Source, T
from mdmcorpus.store.clocks import UNALIGNED, Clock
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.session import CLOCK_TABLES, SessionFolder
from mdmcorpus.store.tables import TABLES, declared

if TYPE_CHECKING:
    from mdmcorpus.query.streams import DepthStream, Stream


class SessionView(SessionFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._watcher = Watcher(path)
        # What is kept holds for as long as the watcher gives the very same `Freshness`.
        self._clocks: tuple[Freshness, Mapping[str, Clock]] | None = None
        self._streams: dict[str, tuple[Freshness, Stream]] = {}

    @property
    def freshness(self) -> Freshness:
        """This looks at some sixty files, so a loop over steps or tables should take it once."""
        return self._watcher.freshness()

    def is_current(self, step: str) -> bool:
        return self.freshness.is_current(step)

    @property
    def has_older_calibration(self) -> bool:
        """A rig never changes, so only a new one mends that."""
        return self.record("rig") is not None and self.rig.version < steps.CALIBRATION_VERSION

    def needs(self, step: str) -> bool:
        return self.freshness.needs(step)

    def can_read(self, name: str, devices: Sequence[str] | None = None) -> bool:
        return self.freshness.can_read(name, devices)

    def has(self, name: str) -> bool:
        return self.freshness.has(name)

    def require(self, name: str, devices: Sequence[str] | None = None) -> None:
        if not self.can_read(name, devices):
            raise self.refusal(f"the table {name!r}", TABLES[name].step)

    def refusal(self, what: str, step: str) -> MdmError:
        """The error for something that a step must make first."""
        if changed := self.freshness.changed_files:
            cause = f"is out of date, since {self.raw.path / changed[0]} has changed"
            return MdmError(f"{self.name}: {what} {cause}. Run: {self.raw.ingest_command}")
        cause = "is out of date" if self.record(step) else "has not been made yet"
        return MdmError(f"{self.name}: {what} {cause}. Run: {self.command(step)}")

    def command(self, step: str) -> str:
        """The command that brings a step up to date."""
        verb = steps.STEPS[step].command
        return self.raw.ingest_command if verb == "ingest" else f"mdm {verb} {quoted(self.name)}"

    def get(self, source: Source[T, *Key], *key: *Key) -> T:
        return source.read(self, *key)

    def table(
        self,
        name: str,
        columns: Sequence[str] | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
        where: Mapping[str, Any] | None = None,
    ) -> pd.DataFrame:
        return as_pandas(self.read(Query(declared(name), columns, start, end, where or {})))

    def read(self, query: Query) -> pa.Table:
        self.require(query.table.name, query.devices)
        if query.table.name == "clocks":
            stretches = (stretch for clock in self.clocks().values() for stretch in clock.stretches)
            return query.read_rows([stretch._asdict() for stretch in stretches])
        return super().read(query)

    def batches(self, query: Query) -> Iterator[pa.Table]:
        """`read`, a part at a time."""
        if query.table.name == "clocks":
            return iter([self.read(query)])
        self.require(query.table.name, query.devices)
        return query.batches(self.file(query.table.name), self.clocks())

    def clocks(self) -> Mapping[str, Clock]:
        """Each device's clock, as well as it is known now. Before sync, that is only the session's own."""
        freshness = self.freshness
        if self._clocks is None or self._clocks[0] is not freshness:
            self._clocks = freshness, self.clocks_from(list(filter(freshness.can_read, CLOCK_TABLES)))
        return self._clocks[1]

    def clock(self, device: str) -> Clock:
        return self.clocks().get(device, UNALIGNED)

    def stream(self, camera: str) -> "Stream":
        """A camera's frames, which stay open for the next call."""
        from mdmcorpus.query.streams import open_stream  # which loads the decoders

        self.check_camera(camera)
        freshness = self.freshness
        if camera not in self._streams or self._streams[camera][0] is not freshness:
            self._streams[camera] = freshness, open_stream(self, camera)
        return self._streams[camera][1]

    def depth_stream(self, camera: str) -> "DepthStream":
        if camera not in self.devices("depth"):
            raise unknown(f"depth camera in {self.name} named", camera, self.devices("depth"))
        return cast("DepthStream", self.stream(camera))

    def check_camera(self, camera: str) -> None:
        if camera not in self.cameras:
            raise unknown(f"camera in {self.name} named", camera, self.cameras)
