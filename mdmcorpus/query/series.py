"""A session's tables as series that each have one value at a time, side by side on a camera's frames."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from mdmcorpus.errors import MdmError
from mdmcorpus.query.align import covering, sample
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.session import SessionStore
from mdmcorpus.store.tables import Table, declared

SIGNAL_TABLES = {"can": ["bus", "message", "signal"], "vehicle": ["signal"]}


def aligned(session: SessionStore, names: Sequence[str], on: str, method: str, tolerance: float | None) -> pd.DataFrame:
    frames = session.table("frames", ["frame", "t"], where={"stream": on})
    at = frames["t"].to_numpy()

    def columns(series: tuple[str, pd.DataFrame]) -> pd.DataFrame:
        prefix, rows = series
        if "t" in rows:
            values = sample(rows, at, method, tolerance)
        else:
            values = rows.drop(columns=["start", "end"]).reset_index(drop=True).reindex(covering(rows, at))
        values.columns = [prefix if column == "value" else f"{prefix}.{column}" for column in values]
        return values.reset_index(drop=True)

    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        parts = pool.map(columns, (series for name in names for series in _series(session, declared(name))))
        return pd.concat([frames, *parts], axis=1)


def _series(session: SessionStore, table: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    name = table.name
    if not table.times:
        raise MdmError(f"the table {name!r} has no times, so it cannot be aligned. Read it with table().")
    if name in SIGNAL_TABLES:
        yield from _signals(session, table)
    elif name == "annotations":
        for tier, rows in session.table(name, ["tier", "start", "end", "value"]).groupby("tier"):
            yield f"{name}.{tier}", rows.drop(columns="tier")
    else:
        rows = session.table(name, [column.name for column in table.declared])
        for device, own in (groups := list(rows.groupby(table.clock))) or [("", as_pandas(table.schema.empty_table()))]:
            unwanted = [column for column in own if column == table.clock or column.startswith("device_")]
            yield name if len(groups) < 2 else f"{name}.{device}", own.drop(columns=unwanted)


def _signals(session: SessionStore, table: Table) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each under the shortest name that is unique: the signal, else with its message, else with its bus too."""
    keys, pieces = SIGNAL_TABLES[table.name], defaultdict[tuple[Any, ...], list[Any]](list)
    for batch in session.batches(Query(table, [*keys, "t", "value"], coded=True)):
        groups = (
            batch.unify_dictionaries().group_by(keys, use_threads=False).aggregate([("t", "list"), ("value", "list")])
        )
        names = zip(*(groups[key].to_pylist() for key in keys))
        for key, times, values in zip(names, groups["t_list"], groups["value_list"]):
            pieces[key].append([own.values.to_numpy(zero_copy_only=False) for own in (times, values)])
    for key in sorted(pieces, key=str):
        tail = next(key[-n:] for n in (1, 2, 3) if sum(other[-n:] == key[-n:] for other in pieces) == 1)
        times, values = map(np.concatenate, zip(*pieces[key]))
        yield ".".join(map(str, [table.name, *tail])), pd.DataFrame({"t": times, "value": values}, copy=False)
