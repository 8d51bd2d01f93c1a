"""Reading stored tables, with filters pushed down to Parquet and session time applied."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import and_, or_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from mdmcorpus.errors import MdmError, reading, unknown
from mdmcorpus.store.clocks import SESSION_CLOCK, UNALIGNED, Clock
from mdmcorpus.store.steps import conform
from mdmcorpus.store.tables import Table

PARQUET = ds.ParquetFileFormat(page_checksum_verification=True)
DAMAGED = "Run `mdm validate --repair`, then the command that it names."


@dataclass(frozen=True)
class Query:
    """Which part of a table to read."""

    table: Table
    columns: Sequence[str] | None = None
    start: float | None = None
    end: float | None = None
    where: Mapping[str, Any] = field(default_factory=dict)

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

    @property
    def schema(self) -> pa.Schema:
        names = self.table.schema.names if self.columns is None else self.columns
        return pa.schema([self.table.schema.field(name) for name in names], self.table.schema.metadata)

    @property
    def times(self) -> list[str]:
        """The session times that must be worked out."""
        return [name for name in self.table.times if self.is_timed or name in self.schema.names]

    def read(self, file: Path | None, clocks: Mapping[str, Clock]) -> pa.Table:
        if file is None:
            return self.schema.empty_table()
        with reading(file, "a stored table", DAMAGED):
            stored = ds.dataset(file, format=PARQUET).to_table(**self._pushed_down(clocks))
        return self._finished(stored, clocks)

    def read_rows(self, rows: list[dict[str, Any]]) -> pa.Table:
        """The same query of rows that are not in a file."""
        table = conform(pd.DataFrame(rows), self.table.stored)
        return self._finished(ds.dataset(table).to_table(**self._pushed_down({})), {})

    def batches(self, file: Path | None, clocks: Mapping[str, Clock]) -> Iterator[pa.Table]:
        if file is not None:
            with reading(file, "a stored table", DAMAGED):
                for group in next(ds.dataset(file, format=PARQUET).get_fragments()).split_by_row_group():
                    yield self._finished(group.to_table(**self._pushed_down(clocks)), clocks)

    def _pushed_down(self, clocks: Mapping[str, Clock]) -> dict[str, Any]:
        table, filters = self.table, []
        for name, wanted in self.where.items():
            values = [wanted] if np.ndim(wanted) == 0 and not isinstance(wanted, set) else list(wanted)
            filters.append(pc.field(name).isin(pa.array(values).cast(table.schema.field(name).type)))
        if self.is_timed:
            first, last = pc.field(f"device_{table.times[0]}"), pc.field(f"device_{table.times[-1]}")
            spans = [pc.field(table.clock).is_null()]
            for device, clock in clocks.items():
                low, high = clock.bounds(*self.span)
                spans.append((pc.field(table.clock) == device) & (last >= low) & (first <= high))
            filters.append(reduce(or_, spans))
        needed = {
            *self.schema.names,
            *(f"device_{name}" for name in self.times),
            *([table.clock] if self.times else []),
        }
        columns = [name for name in table.stored.names if name in needed]
        return {"columns": columns, "filter": reduce(and_, filters) if filters else None}

    def _finished(self, rows: pa.Table, clocks: Mapping[str, Clock]) -> pa.Table:
        if self.times:
            devices = rows[self.table.clock]
            names = devices.unique().to_pylist()
            owner = pc.index_in(devices, pa.array(names, pa.string())).to_numpy() if len(names) > 1 else None
        for name in self.times:
            times = np.array(rows[f"device_{name}"].to_numpy(), dtype=float)
            for index, device in enumerate(names):
                own = slice(None) if owner is None else owner == index
                clock = SESSION_CLOCK if device is None else clocks.get(device, UNALIGNED)
                times[own] = clock.to_session(times[own], ends=name == "end")
            rows = rows.append_column(name, pa.array(times, from_pandas=True))
        if self.is_timed:
            (start, end), first = self.span, pc.field(self.times[0])
            rows = rows.filter((first < end) & ((first >= start) | (pc.field(self.times[-1]) > start)))
        return pa.Table.from_arrays([rows[name] for name in self.schema.names], schema=self.schema)


def as_pandas(rows: pa.Table) -> pd.DataFrame:
    return rows.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
