"""Which of a session's results can be served, and which steps have work to do."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mdmcorpus.errors import MdmError
from mdmcorpus.graph import format1
from mdmcorpus.graph.inputs import Basis, basis_of
from mdmcorpus.graph.raw_edits import StalePart, edited_parts
from mdmcorpus.graph.source import DECISIONS, Part, parse_input, table
from mdmcorpus.graph.steps import STEPS, Step
from mdmcorpus.store.durable import FileVersion, file_version
from mdmcorpus.store.records import Record
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES


@dataclass
class Freshness:
    """A session at one moment. Each list of steps has only some that have run, in order."""

    records: dict[str, Record]
    stale: list[str] = field(default_factory=list)  # some or all of their results are not served
    unfinished: list[str] = field(default_factory=list)  # something that they consult has changed
    older: list[str] = field(default_factory=list)  # an older version of the step made their results
    changed_files: list[str] = field(default_factory=list)  # raw files that were edited since they were ingested
    _void: set[str] = field(default_factory=set)  # the stale steps of which nothing is served
    _parts: set[StalePart] = field(default_factory=set)  # what is not served of the other stale steps

    def is_stale(self, part: Part, devices: Iterable[str] | None = None) -> bool:
        """Whether a part is out of date; or, given devices, their rows of it."""
        if part.step in self._void:
            return True
        stale_devices = {stale.device for stale in self._parts if stale.part == part}
        return bool(stale_devices if devices is None else stale_devices & {None, *devices})

    def is_current(self, step: str) -> bool:
        """Whether a step has run, and all of its results are served."""
        return step in self.records and step not in self.stale

    def needs(self, step: str) -> bool:
        """Whether a step's command would run it."""
        return not self.is_current(step) or step in self.unfinished or step in self.older

    def can_read(self, name: str, devices: Iterable[str] | None = None) -> bool:
        """Whether a table is served. It is empty if its step was skipped."""
        return TABLES[name].step in self.records and not self.is_stale(table(name), devices)

    def has(self, name: str) -> bool:
        """Whether a table has been written, and is served."""
        return self.can_read(name) and name in self.records[TABLES[name].step].tables

    def _rests_on_stale(self, input_name: str) -> bool:
        source, key = parse_input(input_name)
        return source is None or any(self.is_stale(part, key or None) for part in source.parts)


class Watcher:
    """Every query asks how fresh its session is, so the answer is kept while the files that it rests on stay."""

    def __init__(self, path: Path) -> None:
        self._session = SessionFolder(path)
        self._last: tuple[dict[str, FileVersion | None], Freshness] | None = None
        self._compared: dict[str, tuple[object, list[str]]] = {}

    def freshness(self) -> Freshness:
        last = self._last
        if last is None or any(file_version(file) != version for file, version in last[0].items()):
            session = self._session
            # Versions are taken before what they vouch for is read, so a change in between is seen the next time.
            versions = _versions([str(session.decisions_file), *map(session.record_file, STEPS)])
            records = {name: record for name in STEPS if (record := session.record(name))}
            versions |= _versions(file for record in records.values() for file in session.table_files(record).values())
            if "ingest" in records:
                versions |= _versions(session.raw.watched())
            self._last = last = versions, self._assess(records)
        return last[1]

    def _assess(self, records: dict[str, Record]) -> Freshness:
        found = Freshness(records)
        present = basis_of(self._session, [*STEPS, DECISIONS.name])
        for name, record in records.items():
            step = STEPS[name]
            lost = self._session.lost_tables(record)
            found._parts.update(StalePart(table(table_name)) for table_name in lost)
            if name == "ingest":
                self._assess_raw(found)
            else:
                self._assess_inputs(step, record, present, found)
            if lost or name in found._void or (name == "ingest" and found.changed_files):
                found.stale.append(name)
            elif format1.version_of(self._session, name, record) < step.version:
                found.older.append(name)
        return found

    def _assess_raw(self, found: Freshness) -> None:
        """Tables can be read while the raw data is out of reach, but not once it says something else."""
        found.changed_files = [path for path, change in self._session.raw.changes().items() if change == "changed"]
        if found.changed_files:
            try:
                found._parts.update(edited_parts(self._session, found.changed_files))
            except MdmError:  # the table of files is damaged, so nothing tells what they were
                found._void.add("ingest")

    def _assess_inputs(self, step: Step, record: Record, present: Basis, found: Freshness) -> None:
        def is_consulted(input_name: str) -> bool:
            return parse_input(input_name)[0] in step.consults

        if found.stale:
            names = format1.input_names(self._session, step.name) if record.format == 1 else record.inputs
            if any(found._rests_on_stale(name) for name in names if not is_consulted(name)):
                found._void.add(step.name)
                return
        changed = self._changed_inputs(step, record, present)
        if not all(map(is_consulted, changed)):
            found._void.add(step.name)
        elif changed:
            found.unfinished.append(step.name)

    def _changed_inputs(self, step: Step, record: Record, present: Basis) -> list[str]:
        if record.format == 1:
            return format1.changed_inputs(self._session, record)
        basis = {name: present.get(name) for name in record.basis}
        if basis == record.basis:
            return []
        occasion = record.folder, basis
        if step.name not in self._compared or self._compared[step.name][0] != occasion:
            try:
                changed = [name for name, before in record.inputs.items() if self._digest(name) != before]
            except MdmError:  # a table that it read is damaged or gone
                return list(record.inputs)
            self._compared[step.name] = occasion, changed
        return self._compared[step.name][1]

    def _digest(self, input_name: str) -> str:
        source, key = parse_input(input_name)
        return source.digest(self._session, *key) if source else "no such source"


def _versions(files: Iterable[str]) -> dict[str, FileVersion | None]:
    return {file: file_version(file) for file in files}
