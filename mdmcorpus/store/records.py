"""A folder of step outputs. Each appears whole or not at all, with the digests of what it was made from.

`<step>.json` is the step's record, and names the folder that holds its tables. Replacing that one file commits.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.store.durable import digest, file_digest, flush, read_json, write_json
from mdmcorpus.store.tables import STEP_ORDER, TABLES

FORMAT = 1
ROW_GROUP = 2**17
REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())


class Skip(Exception):
    """Raised by a step whose inputs do not allow it, with the reason."""


@dataclass
class Record:
    folder: str
    inputs: dict[str, str | None]
    tables: dict[str, str] = field(default_factory=dict)  # digests
    sizes: dict[str, int] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)  # small results that are not tables
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # notes that something was left out, or is in doubt
    problems: list[str] = field(default_factory=list)  # results that the user must attend to
    skipped: str | None = None
    format: int = FORMAT


def check_format(path: Path, found: object) -> None:
    if found != FORMAT:
        raise MdmError(f"{path}: is in format {found}, and this release reads format {FORMAT}. Upgrade mdmcorpus.")


def conform(rows: Any, schema: pa.Schema) -> pa.Table:
    """A DataFrame or mapping, in a schema. NaN and absent columns become null; a scalar fills its column."""
    if isinstance(rows, pa.Table):
        return rows.select(schema.names).cast(schema)
    if undeclared := set(rows) - set(schema.names):
        raise KeyError(f"undeclared columns {undeclared}")
    columns = {name: rows[name] for name in rows if not _is_scalar(rows[name])}
    length = len(next(iter(columns.values()), ()))
    arrays = [
        _as_array(columns[field.name], field.type)
        if field.name in columns and length
        else pa.repeat(pa.scalar(rows.get(field.name) if length else None, field.type), length)
        for field in schema
    ]
    return pa.Table.from_arrays(arrays, schema=schema)


def _as_array(values: Any, kind: pa.DataType) -> pa.Array:
    array = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
    return array.cast(pa.string()).cast(kind) if kind == REPEATED_TEXT != array.type else array.cast(kind)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


class Output:
    """What a running step writes. Nothing of it is visible until the step has finished."""

    def __init__(self, path: Path, record: Record, scratch: Path) -> None:
        self.path, self.record = path, record
        self.scratch = scratch  # outlives a killed run, for as long as the inputs stay the same
        self.facts, self.note, self.problem = record.facts, record.notes.append, record.problems.append

    def warn(self, note: str) -> None:
        self.note(note)
        self.record.warnings.append(note)

    def write(self, table: str, rows: Any) -> None:
        self.write_parts(table, [rows])

    def write_parts(self, table: str, parts: Iterable[Any]) -> None:
        schema = TABLES[table].stored
        repeating = [column.name for column in schema if column.type in (pa.string(), pa.int64())]
        # Parquet takes repeated text quickest as a dictionary. Without Arrow's own schema, it reads back as text.
        schema = pa.schema([own.with_type(REPEATED_TEXT) if own.type == pa.string() else own for own in schema])
        options = {"use_dictionary": repeating, "write_page_checksum": True, "store_schema": False}
        with pq.ParquetWriter(self.file(table), schema, **options) as writer:
            for rows in parts:
                writer.write_table(conform(rows, schema), ROW_GROUP)

    def file(self, table: str) -> Path:
        return self.path / f"{table}.parquet"


class StepFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._records: dict[str, tuple[Any, Record]] = {}
        self._checked: tuple[list[str], list[Any], list[str]] | None = None  # files, their versions, the stale steps

    def record(self, step: str) -> Record | None:
        if (version := _version(path := f"{self.path}/{step}.json", FileNotFoundError)) is None:
            return None
        if step not in self._records or self._records[step][0] != version:
            values = read_json(Path(path))
            with reading(Path(path), "a step's record", "Delete it, and run the last command again."):
                check_format(Path(path), values["format"])
                self._records[step] = version, Record(**values)
        return self._records[step][1]

    def fact(self, step: str, name: str) -> Any:
        record = self.record(step)
        return record.facts.get(name) if record else None

    def file(self, table: str) -> Path | None:
        """Where a table is stored, if its step has written it."""
        record = self.record(TABLES[table].step)
        return self.path / record.folder / f"{table}.parquet" if record and table in record.tables else None

    def decision(self, name: str) -> Any:
        """What a person decided. It is kept apart from the steps, and outlives them."""
        return (read_json(self.path / "decisions.json") or {}).get(name)

    def decide(self, name: str, value: Any) -> None:
        write_json(self.path / "decisions.json", (read_json(self.path / "decisions.json") or {}) | {name: value})

    def digests(self, inputs: Iterable[str]) -> dict[str, str | None]:
        """The present state of inputs, each named `table`, `step.fact` or `decisions.name`."""
        return {name: self._digest(name) for name in inputs}

    def _digest(self, name: str) -> str | None:
        if name in TABLES:
            record = self.record(TABLES[name].step)
            return record.tables.get(name) if record else None
        step, fact = name.split(".", 1)
        value = self.decision(fact) if step == "decisions" else self.fact(step, fact)
        return None if value is None else digest(value)

    def stale_steps(self) -> list[str]:
        """Those that have run, and whose files or inputs have changed since. Every query asks, so the answer is kept
        for as long as the files that it rests on stay as they are."""
        if (checked := self._checked) is None or list(map(_version, checked[0])) != checked[1]:
            files = [f"{self.path}/{name}.json" for name in ("decisions", *STEP_ORDER)]
            versions = list(map(_version, files))
            records = {step: record for step in STEP_ORDER if (record := self.record(step))}
            more = [file for step, record in records.items() for file in self._files(step, record)]
            self._checked = checked = files + more, versions + list(map(_version, more)), self._stale(records)
        return checked[2]

    def _stale(self, records: Mapping[str, Record]) -> list[str]:
        stale: list[str] = []
        now = self.digests({name for record in records.values() for name in record.inputs})
        for step, record in records.items():
            changed = any(now[name] != before for name, before in record.inputs.items())
            if changed or sources_of(record.inputs).intersection(stale) or not self._is_intact(step, record):
                stale.append(step)
        return stale

    def is_stale(self, step: str) -> bool:
        return step in self.stale_steps()

    def is_current(self, step: str) -> bool:
        return self.record(step) is not None and not self.is_stale(step)

    def _files(self, step: str, record: Record) -> list[str]:
        """All that `_is_intact` looks at."""
        return [f"{self.path}/{record.folder}/{table}.parquet" for table in record.sizes]

    def _is_intact(self, step: str, record: Record) -> bool:
        versions = map(_version, self._files(step, record))
        return all(version and version[0] == size for version, size in zip(versions, record.sizes.values()))

    def is_damaged(self, table: str) -> bool:
        """Whether a table's bytes differ from those that were written. This reads all of it."""
        file = self.file(table)
        return file is not None and (not file.is_file() or file_digest(file) != self._digest(table))

    @contextmanager
    def writing(self, step: str, inputs: Mapping[str, str | None]) -> Iterator[Output]:
        """Run a step. Its earlier output stays in place unless it finishes. The caller holds the folder's lock."""
        record = Record(f"{step}.{secrets.token_hex(4)}", dict(inputs))
        out = Output(self.path / record.folder, record, self.path / f"{step}.scratch-{digest(dict(inputs))}")
        out.path.mkdir(parents=True)
        try:
            try:
                yield out
            except Skip as reason:
                record.skipped = str(reason)
            for file in sorted(out.path.glob("*.parquet")):
                flush(file)
                record.tables[file.stem], record.sizes[file.stem] = file_digest(file), file.stat().st_size
            write_json(self.path / f"{step}.json", asdict(record))
        except Exception:
            shutil.rmtree(out.path, ignore_errors=True)
            raise
        for old in self.path.glob(f"{step}.*"):
            if old.is_dir() and old != out.path:
                shutil.rmtree(old, ignore_errors=True)


def _version(path: str, absent: type[OSError] = OSError) -> tuple[int, int, int] | None:
    """None on an error that counts as `absent`. A record that merely cannot be reached must not pass for none."""
    try:
        status = os.stat(path)  # noqa: PTH116 (several times as quick, and a query of a corpus makes thousands)
    except absent:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ino


def sources_of(inputs: Iterable[str]) -> set[str]:
    """The steps that wrote these inputs."""
    return {TABLES[name].step if name in TABLES else name.split(".")[0] for name in inputs} - {"decisions"}


def copy_step(source: StepFolder, step: str, out: Output) -> None:
    """Make an output a copy of another folder's, so that a session holds all that it was labelled with."""
    record = source.record(step)
    assert record is not None
    for table in record.tables:
        if source.is_damaged(table):
            raise MdmError(f"{source.file(table)}: is damaged. Restore it from a backup, or delete {source.path}.")
        shutil.copyfile(source.path / record.folder / f"{table}.parquet", out.file(table))
    out.facts.update(record.facts)
