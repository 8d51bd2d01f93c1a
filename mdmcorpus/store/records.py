"""A folder of step outputs. Each appears whole or not at all, with a record of what it was made from.

`<step>.json` is the step's record, and names the folder that holds its tables. Replacing that one file commits.
"""

import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.store.durable import FileVersion, digest, file_digest, file_version, flush, read_json, write_json
from mdmcorpus.store.facts import Facts
from mdmcorpus.store.tables import TABLES
from mdmcorpus.store.writing import write_table

FORMAT = 2
DAMAGED_RECORD = "Delete it, and run the last command again."
F = TypeVar("F", bound=Facts)


class Skip(Exception):
    """Raised by a step whose inputs do not allow it, with the reason."""


@dataclass
class Record:
    folder: str
    version: int = 1  # of the step that wrote it
    inputs: dict[str, str | None] = field(default_factory=dict)  # a digest of each value that the step read
    basis: dict[str, str | None] = field(default_factory=dict)  # while this holds, no input can have changed
    tables: dict[str, str] = field(default_factory=dict)  # digests
    sizes: dict[str, int] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # the step's `Facts`, as JSON
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # notes that something was left out, or is uncertain
    problems: list[str] = field(default_factory=list)  # results that the user must attend to
    skipped: str | None = None
    format: int = FORMAT


def check_format(path: Path, found: object) -> None:
    if found not in range(1, FORMAT + 1):
        raise MdmError(f"{path}: is in format {found}, and this release reads up to {FORMAT}. Upgrade mdmcorpus.")


class Output:
    """What a running step writes. Nothing of it is visible until the step has finished."""

    def __init__(self, step: str, path: Path, record: Record) -> None:
        self.step = step
        self.path = path
        self.record = record

    @property
    def scratch(self) -> Path:
        """A folder that outlives a killed run, for as long as what the step has read so far stays the same."""
        return self.path.with_name(f"{self.step}.scratch-{digest([self.record.version, self.record.inputs])}")

    def note(self, text: str) -> None:
        self.record.notes.append(text)

    def warn(self, text: str) -> None:
        self.note(text)
        self.record.warnings.append(text)

    def problem(self, text: str) -> None:
        self.record.problems.append(text)

    def keep(self, facts: Facts) -> None:
        self._check_writer(type(facts).__name__, facts.step)
        self.record.facts = facts.model_dump(mode="json")

    def write(self, table: str, rows: Any) -> None:
        self.write_parts(table, [rows])

    def write_parts(self, table: str, parts: Iterable[Any]) -> None:
        write_table(self.file(table), TABLES[table], parts)

    def file(self, table: str) -> Path:
        self._check_writer(table, TABLES[table].step)
        return self.path / f"{table}.parquet"

    def _check_writer(self, name: str, writer: str) -> None:
        if writer != self.step:
            raise RuntimeError(f"the step {self.step!r} writes {name}, which belongs to the step {writer!r}")


class StepFolder:
    """A session's folder, or that of one of the corpus's rigs or reference faces."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records: dict[str, tuple[FileVersion, Record]] = {}
        self._facts: dict[type[Facts], tuple[Record, Facts]] = {}

    def record_file(self, step: str) -> str:
        return f"{self.path}/{step}.json"

    def record(self, step: str) -> Record | None:
        # A record that merely cannot be reached must not pass for none.
        version = file_version(self.record_file(step), absent=FileNotFoundError)
        if version is None:
            return None
        if step not in self._records or self._records[step][0] != version:
            path = Path(self.record_file(step))
            values = read_json(path)
            with reading(path, "a step's record", DAMAGED_RECORD):
                check_format(path, values["format"])
                self._records[step] = version, Record(**values)
        return self._records[step][1]

    def commit(self, step: str, record: Record) -> None:
        write_json(Path(self.record_file(step)), asdict(record))

    def find_facts(self, kind: type[F]) -> F | None:
        """A step's facts; None if it has not run, or was skipped."""
        record = self.record(kind.step)
        if record is None or not record.facts:
            return None
        if kind not in self._facts or self._facts[kind][0] is not record:
            with reading(Path(self.record_file(kind.step)), "a step's record", DAMAGED_RECORD):
                self._facts[kind] = record, kind.model_validate(record.facts)
        return cast(F, self._facts[kind][1])

    def facts(self, kind: type[F]) -> F:
        facts = self.find_facts(kind)
        if facts is None:
            raise MdmError(f"{self.path.name}: the step {kind.step!r} has not run yet. See: mdm status")
        return facts

    def file(self, table: str) -> Path | None:
        """Where a table is stored, if its step has written it."""
        record = self.record(TABLES[table].step)
        return self.path / record.folder / f"{table}.parquet" if record and table in record.tables else None

    def table_digest(self, table: str) -> str | None:
        record = self.record(TABLES[table].step)
        return record.tables.get(table) if record else None

    def table_files(self, record: Record) -> dict[str, str]:
        return {table: f"{self.path}/{record.folder}/{table}.parquet" for table in record.sizes}

    def lost_tables(self, record: Record) -> list[str]:
        """Those of a record whose files are gone, or have another size. This reads none of them."""
        versions = {table: file_version(file) for table, file in self.table_files(record).items()}
        return [table for table, version in versions.items() if not version or version.size != record.sizes[table]]

    def is_damaged(self, table: str) -> bool:
        """Whether a table's bytes differ from those that were written. This reads all of it."""
        file = self.file(table)
        return file is not None and (not file.is_file() or file_digest(file) != self.table_digest(table))

    @contextmanager
    def writing(self, step: str, version: int) -> Iterator[Output]:
        """Run a step. Its earlier output stays in place unless it finishes. The caller holds the folder's lock."""
        record = Record(f"{step}.{secrets.token_hex(4)}", version)
        out = Output(step, self.path / record.folder, record)
        out.path.mkdir(parents=True)
        try:
            try:
                yield out
            except Skip as reason:
                record.skipped = str(reason)
            for file in sorted(out.path.glob("*.parquet")):
                flush(file)
                record.tables[file.stem] = file_digest(file)
                record.sizes[file.stem] = file.stat().st_size
            self.commit(step, record)
        except Exception:
            shutil.rmtree(out.path, ignore_errors=True)
            raise
        for old in self.path.glob(f"{step}.*"):
            if old.is_dir() and old != out.path:
                shutil.rmtree(old, ignore_errors=True)

    def copy_to(self, out: Output) -> None:
        """Make an output a copy of this folder's, so that a session holds all that it was labelled with."""
        record = self.record(out.step)
        assert record is not None
        for table, file in self.table_files(record).items():
            if self.is_damaged(table):
                raise MdmError(f"{file}: is damaged. Restore it from a backup, or delete {self.path}.")
            shutil.copyfile(file, out.file(table))
        out.record.facts = record.facts
