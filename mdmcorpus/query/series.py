"""A session's tables as series that each have one value at a time, side by side on a camera's frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError
from mdmcorpus.query.align import sample
from mdmcorpus.query.session import SessionView
from mdmcorpus.query.spans import covering
from mdmcorpus.store.reading import Query
from mdmcorpus.store.tables import Table, declared

SIGNAL_TABLES = {"can": ["bus", "message", "signal"], "vehicle": ["signal"]}  # the columns that name a signal
SignalKey = tuple[object, ...]


class Series(NamedTuple):
    name: str
    rows: pd.DataFrame  # with `t`, or with `start` and `end`


def aligned(session: SessionView, tables: Sequence[str], on: str, method: str, tolerance: float | None) -> pd.DataFrame:
    session.check_camera(on)
    frames = session.table("frames", ["frame", "t"], where={"stream": on})
    at = frames["t"].to_numpy()

    def columns(series: Series) -> pd.DataFrame:
        if "t" in series.rows:
            values = sample(series.rows, at, method, tolerance)
        else:
            values = series.rows.drop(columns=["start", "end"]).reset_index(drop=True)
            values = values.reindex(covering(series.rows, at)).reset_index(drop=True)
        return values.rename(columns=lambda column: series.name if column == "value" else f"{series.name}.{column}")

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parts = pool.map(columns, (series for name in tables for series in _series(session, declared(name))))
        return pd.concat([frames, *parts], axis=1)


def _series(session: SessionView, table: Table) -> Iterator[Series]:
    if not table.times:
        raise MdmError(f"the table {table.name!r} has no times, so it cannot be aligned. Read it with table().")
    if table.name in SIGNAL_TABLES:
        yield from _signals(session, table)
    elif table.name == "annotations":
        for tier, rows in session.table(table.name, ["tier", "start", "end", "value"]).groupby("tier"):
            yield Series(f"{table.name}.{tier}", rows.drop(columns="tier"))
    else:
        yield from _devices(session, table)


def _devices(session: SessionView, table: Table) -> Iterator[Series]:
    """A table with rows of several devices is a series for each."""
    columns = [column.name for column in table.declared]
    rows = session.table(table.name, columns)
    if rows[table.clock].nunique() > 1:
        for device, device_rows in rows.groupby(table.clock):
            yield Series(f"{table.name}.{device}", device_rows.drop(columns=table.clock))
    else:
        yield Series(table.name, rows.drop(columns=table.clock))


def _signals(session: SessionView, table: Table) -> Iterator[Series]:
    """Each under the shortest name that is unique: the signal, else with its message, else with its bus too."""
    key_columns = SIGNAL_TABLES[table.name]
    pieces: dict[SignalKey, list[list[np.ndarray]]] = defaultdict(list)  # times and values, from each batch
    for batch in session.batches(Query(table, [*key_columns, "t", "value"], coded=True)):
        grouped = batch.unify_dictionaries().group_by(key_columns, use_threads=False)
        signals = grouped.aggregate([("t", "list"), ("value", "list")])
        keys = zip(*(signals[column].to_pylist() for column in key_columns))
        for key, *lists in zip(keys, signals["t_list"], signals["value_list"]):
            pieces[key].append([values.values.to_numpy(zero_copy_only=False) for values in lists])
    for key in sorted(pieces, key=str):
        unique_tail = next(key[-n:] for n in (1, 2, 3) if sum(other[-n:] == key[-n:] for other in pieces) == 1)
        times, values = map(np.concatenate, zip(*pieces[key]))
        name = ".".join(map(str, [table.name, *unique_tail]))
        yield Series(name, pd.DataFrame({"t": times, "value": values}, copy=False))
