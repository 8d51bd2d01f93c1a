"""A folder of step outputs. Each appears whole or not at all, with the digests of what it was made from.

`<step>.json` is the step's record, and names the folder that holds its tables. Replacing that one file commits.
"""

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

    def record(self, step: str) -> Record | None:
        path = self.path / f"{step}.json"
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        version = status.st_ino, status.st_mtime_ns, status.st_size
        if step not in self._records or self._records[step][0] != version:
            values = read_json(path)
            with reading(path, "a step's record", "Delete it, and run the last command again."):
                check_format(path, values["format"])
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

    def is_stale(self, step: str, _known: dict[str, bool] | None = None) -> bool:
        """Whether a step has run, and its files or what it was made from have changed since."""
        known = {} if _known is None else _known
        if step not in known:
            record = self.record(step)
            known[step] = record is not None and (
                not self._is_intact(step, record)
                or self.digests(record.inputs) != record.inputs
                or any(self.is_stale(source, known) for source in sources_of(record.inputs))
            )
        return known[step]

    def stale_steps(self) -> list[str]:
        known: dict[str, bool] = {}
        return [step for step in STEP_ORDER if self.is_stale(step, known)]

    def is_current(self, step: str) -> bool:
        return self.record(step) is not None and not self.is_stale(step)

    def _is_intact(self, step: str, record: Record) -> bool:
        files = {self.path / record.folder / f"{table}.parquet": size for table, size in record.sizes.items()}
        return all(file.is_file() and file.stat().st_size == size for file, size in files.items())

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
