"""Writing rows as a stored table."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.store.tables import Table

ROW_GROUP = 2**17  # rows; a query skips whole groups, and an export holds one at a time
REPEATED_TEXT = pa.dictionary(pa.int32(), pa.string())


def write_table(path: Path, table: Table, parts: Iterable[Any]) -> None:
    """`parts` are whatever `conform` takes."""
    repeating = [field.name for field in table.stored if field.type in (pa.string(), pa.int64())]
    # Parquet takes repeated text quickest as a dictionary. Without Arrow's own schema, it reads back as text.
    fields = [field.with_type(REPEATED_TEXT) if field.type == pa.string() else field for field in table.stored]
    schema = pa.schema(fields)
    with pq.ParquetWriter(path, schema, use_dictionary=repeating, write_page_checksum=True, store_schema=False) as file:
        for rows in parts:
            file.write_table(conform(rows, schema), ROW_GROUP)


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
    if kind == REPEATED_TEXT and array.type != REPEATED_TEXT:
        array = array.cast(pa.string())
    return array.cast(kind)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")
