"""Reading stored tables, with filters pushed down to Parquet and session time applied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from pyarrow.fs import LocalFileSystem

from mdmcorpus.errors import MdmError, reading, unknown
from mdmcorpus.store.clocks import SESSION_CLOCK, UNALIGNED, Clock
from mdmcorpus.store.tables import Table
from mdmcorpus.store.writing import conform

FEW_COLUMNS = 4  # that are read quicker without threads
DAMAGED = "Run `mdm validate --repair`, then the command that it names."


@dataclass(frozen=True)
class Query:
    """Which part of a table to read."""

    table: Table
    columns: Sequence[str] | None = None
    start: float | None = None
    end: float | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    coded: bool = False  # text comes as categories, which is quicker where it repeats

    def __post_init__(self) -> None:
        for name in [*(self.columns or ()), *self.where]:
            if name not in self.table.schema.names:
                raise unknown(f"column of {self.table.name!r} named", name, self.table.schema.names)
        if (self.is_timed and not self.table.times) or set(self.where) & set(self.table.times):
            raise MdmError(f"start and end filter by session time, in tables that have it; {self.table.name!r} "
                           f"has {' and '.join(self.table.times) or 'none'}.")  # fmt: skip

    @property
    def is_timed(self) -> bool:
        return self.start is not None or self.end is not None

    @property
    def span(self) -> tuple[float, float]:
        return -np.inf if self.start is None else self.start, np.inf if self.end is None else self.end

    @cached_property
    def wanted(self) -> dict[str, pa.Array]:
        """`where`, with each column's values as an array of its type."""
        arrays = {}
        for name, wanted in self.where.items():
            values, kind = (
                list(wanted) if pd.api.types.is_list_like(wanted) else [wanted],
                self.table.schema.field(name).type,
            )
            try:
                arrays[name] = pa.array(values).cast(kind)
            except pa.ArrowException:
                raise MdmError(
                    f"the column {name!r} of {self.table.name!r} holds values of the type {kind}, and cannot hold "
                    f"{wanted!r}. Give a value of that type, or a list of them."
                ) from None
        return arrays

    @property
    def devices(self) -> list[str] | None:
        """The only devices whose rows it asks for; None if it asks for any."""
        return self.wanted[self.table.clock].to_pylist() if self.table.clock in self.where else None

    @cached_property
    def schema(self) -> pa.Schema:
        names = self.table.schema.names if self.columns is None else self.columns
        return pa.schema([self.table.schema.field(name) for name in names], self.table.schema.metadata)

    @cached_property
    def times(self) -> list[str]:
        """The session times that must be worked out."""
        return [name for name in self.table.times if self.is_timed or name in self.schema.names]

    def read(self, file: Path | None, clocks: Mapping[str, Clock]) -> pa.Table:
        if file is None:
            return self.schema.empty_table()
        with reading(file, "a stored table", DAMAGED):
            return self._scanned(*self._opened(file), clocks)

    def read_rows(self, rows: list[dict[str, Any]]) -> pa.Table:
        """The same query of rows that are not in a file."""
        return self._scanned(ds.dataset(conform(pd.DataFrame(rows), self.table.stored)), None, {})

    def batches(self, file: Path | None, clocks: Mapping[str, Clock]) -> Iterator[pa.Table]:
        if file is not None:
            with reading(file, "a stored table", DAMAGED):
                whole, device = self._opened(file)
                for group in whole.split_by_row_group():
                    yield self._scanned(group, device, clocks)

    def _opened(self, file: Path) -> tuple[Any, str | None]:
        """Text that is only filtered by need never be spelled out."""
        coded = (name for name in self.table.texts if self.coded or name not in self.schema.names)
        return _fragment(file, file.stat().st_mtime_ns, self.table.clock, tuple(coded))

    def _scanned(self, source: Any, device: str | None, clocks: Mapping[str, Clock]) -> pa.Table:
        """`device` is that of every row, if they share one."""
        needed = {*self.schema.names, *(f"device_{name}" for name in self.times)}
        needed |= {self.table.clock} if self.times and not device else set()
        rows = source.to_table(
            columns=[name for name in self.table.stored.names if name in needed],
            use_threads=len(needed) > FEW_COLUMNS,
            filter=self._filter({device: clocks.get(device, UNALIGNED)} if device else clocks, device),
        )
        columns, times = dict(zip(rows.column_names, rows.columns)), self._session_times(rows, device, clocks)
        columns |= {name: pa.array(column, from_pandas=True) for name, column in times.items()}
        rows = pa.table([columns[name] for name in self.schema.names], self.schema.names)
        if self.is_timed:
            (start, end), first, last = self.span, times[self.times[0]], times[self.times[-1]]
            if not (inside := (first < end) & ((first >= start) | (last > start))).all():
                rows = rows.filter(inside)
        return rows if self.coded else pa.Table.from_arrays(rows.columns, schema=self.schema)

    def _filter(self, clocks: Mapping[str, Clock], device: str | None) -> Any:
        table = self.table
        filters = [pc.field(name).isin(values) for name, values in self.wanted.items()]
        if self.is_timed:
            first, last = pc.field(f"device_{table.times[0]}"), pc.field(f"device_{table.times[-1]}")
            spans = [] if device else [pc.field(table.clock).is_null()]
            for name, clock in clocks.items():
                low, high = clock.bounds(*self.span)
                within = (last >= low) & (first <= high)
                spans.append(within if device else within & (pc.field(table.clock) == name))
            filters.append(reduce(or_, spans))
        return reduce(and_, filters) if filters else None

    def _session_times(self, rows: pa.Table, device: str | None, clocks: Mapping[str, Clock]) -> dict[str, np.ndarray]:
        device_times = {name: rows[f"device_{name}"].to_numpy() for name in self.times}
        if device or not device_times:
            clock = clocks.get(device or "", UNALIGNED)
            return {name: clock.to_session(times, ends=name == "end") for name, times in device_times.items()}
        session_times = {name: np.empty(len(rows)) for name in device_times}
        owners = rows[self.table.clock].cast(pa.string()).combine_chunks().dictionary_encode("encode")
        for index, owner in enumerate(owners.dictionary.to_pylist()):
            clock = SESSION_CLOCK if owner is None else clocks.get(owner, UNALIGNED)
            mask = owners.indices.to_numpy() == index
            for name, times in device_times.items():
                session_times[name][mask] = clock.to_session(times[mask], ends=name == "end")
        return session_times


@lru_cache(256)
def _fragment(file: Path, version: int, clock: str, coded: tuple[str, ...]) -> tuple[Any, str | None]:
    """A stored table with its footer read; and the device of all its rows, if the footer shows that they share one."""
    parquet = ds.ParquetFileFormat(dictionary_columns=coded, page_checksum_verification=True, pre_buffer=False)
    fragment = parquet.make_fragment(str(file.absolute()), LocalFileSystem())
    footer, devices = fragment.metadata, set()
    if clock in (names := footer.schema.names):
        for group in map(footer.row_group, range(footer.num_row_groups)):
            seen = group.column(names.index(clock)).statistics
            devices |= {seen.min, seen.max} if seen and seen.has_min_max and not seen.null_count else {None}
    return fragment, devices.pop() if len(devices) == 1 else None


def stored_rows(file: Path) -> list[dict[str, Any]]:
    """All of a small table, without the cost of a scan."""
    with reading(file, "a stored table", DAMAGED), pq.ParquetFile(file, page_checksum_verification=True) as stored:
        return stored.read(use_threads=False).to_pylist()


def as_pandas(rows: pa.Table) -> pd.DataFrame:
    return rows.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
