"""One session's folder, as it is stored. Whether its tables are up to date is for `graph` to say."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError, quoted, reading
from mdmcorpus.settings.session import SessionSettings
from mdmcorpus.store.clocks import Clock, Stretch
from mdmcorpus.store.corpus import CorpusFolder
from mdmcorpus.store.durable import read_json, write_json
from mdmcorpus.store.facts import Decisions, IngestFacts, RigFacts, SyncFacts
from mdmcorpus.store.locks import locked
from mdmcorpus.store.raw import RawFolder
from mdmcorpus.store.reading import Query, as_pandas, stored_rows
from mdmcorpus.store.records import StepFolder
from mdmcorpus.store.tables import TABLES

CLOCK_TABLES = ("clocks", "depth_clocks")  # a device's rows in a later one replace those in an earlier one


class SessionFolder(StepFolder):
    def __reduce__(self) -> tuple[type, tuple[Path]]:
        """Another process gets the place, and none of what is cached."""
        return type(self), (self.path,)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def corpus(self) -> CorpusFolder:
        return CorpusFolder(self.path.parent.parent)

    def lock(self) -> AbstractContextManager[None]:
        """Only one command at a time may write a session."""
        return locked(self.path.parent.parent, f"session {self.name}")

    @property
    def settings(self) -> SessionSettings:
        """As they were when the session was last ingested."""
        return self.facts(IngestFacts).settings

    @property
    def driver(self) -> str:
        return self.settings.driver.id or self.name

    @property
    def raw(self) -> RawFolder:
        ingested = self.facts(IngestFacts)
        return RawFolder(Path(ingested.raw), ingested.files)

    @property
    def rig(self) -> RigFacts:
        rig = self.find_facts(RigFacts)
        if rig is None:
            raise MdmError(f"{self.name}: has no rig yet. Run `mdm calibrate RIG`, then: mdm label {quoted(self.name)}")
        return rig

    def devices(self, *kinds: str) -> list[str]:
        """The devices that have files of any of these kinds; all devices when none is given."""
        devices = self.facts(IngestFacts).devices
        return [device for device, its_kinds in devices.items() if not kinds or set(its_kinds) & set(kinds)]

    @property
    def cameras(self) -> list[str]:
        return self.devices("video", "depth")

    @property
    def decisions_file(self) -> Path:
        return self.path / "decisions.json"

    @property
    def decisions(self) -> Decisions:
        with reading(self.decisions_file, "decisions", "Restore it from a backup."):
            return Decisions.model_validate(read_json(self.decisions_file) or {})

    @contextmanager
    def deciding(self) -> Iterator[Decisions]:
        """The decisions, to change. The caller holds the session's lock."""
        decisions = self.decisions
        yield decisions
        write_json(self.decisions_file, decisions.model_dump(mode="json", exclude_defaults=True))

    def read(self, query: Query) -> pa.Table:
        return query.read(self.file(query.table.name), self.clocks() if query.times else {})

    def stored(self, table: str, columns: Sequence[str] | None = None, **where: Any) -> pd.DataFrame:
        """Rows in their devices' own times, which depend on no clock."""
        return as_pandas(self.read(Query(TABLES[table], columns or TABLES[table].stored.names, where=where)))

    def clocks(self) -> Mapping[str, Clock]:
        """Each device's clock, as well as it is known."""
        return self.clocks_from(CLOCK_TABLES)

    def clocks_from(self, tables: Sequence[str]) -> dict[str, Clock]:
        """The session's own clock, overlaid with the rows of some of `CLOCK_TABLES`."""
        ingested, synced = self.facts(IngestFacts), self.find_facts(SyncFacts)
        stretches: dict[str, list[Stretch]] = {}
        if ingested.clock:
            stretches[ingested.clock] = [Stretch(ingested.clock, 0, 0, 1, "reference")]
            if ingested.restarted is not None:
                stretches[ingested.clock].append(Stretch(ingested.clock, ingested.restarted))
        for file in filter(None, map(self.file, tables)):
            found: dict[str, list[Stretch]] = {}
            for row in stored_rows(file):
                known = {column: value for column, value in row.items() if value is not None}
                found.setdefault(row["device"], []).append(Stretch(**known))
            stretches |= found
        for device, end in synced.ends.items() if synced else ():
            has_grown = ingested.ends.get(device, end) > end  # by a log that was added, and that sync has not seen
            if has_grown and device in stretches and device != ingested.clock:
                stretches[device].append(Stretch(device, end))
        return {device: Clock(stretches[device]) for device in sorted(stretches)}
