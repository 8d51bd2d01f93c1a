"""Files that an export writes carry its mark. A file without the mark is someone else's, and is never touched."""

import mmap
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError
from mdmcorpus.store.durable import replacing

MARK = "mdm.export"


def mark_of(path: Path) -> str | None:
    """What a file of ours says that it holds; None if there is no file. Any other file is an error."""
    if not path.exists():
        return None
    try:
        if path.suffix == ".parquet":
            return (pq.read_schema(path).metadata or {})[MARK.encode()].decode()
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if data.find(MARK.encode()) >= 0:
                return ""
    except (KeyError, ValueError, OSError, pa.ArrowException):
        pass
    raise MdmError(f"{path}: was not written by mdm, or is damaged. Move it away, or choose another place with --out.")


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], mark: str = "") -> None:
    mark_of(path)
    schema = schema.with_metadata({**(schema.metadata or {}), MARK: mark})
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with replacing(path) as partial, pq.ParquetWriter(partial, schema, use_dictionary=repeating) as writer:
        for rows in batches:
            writer.write_table(rows)


def write_frame(path: Path, frame: Any) -> None:
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    write_parquet(path, rows.schema, [rows])


def write_figure(path: Path, figure: Any) -> None:
    mark_of(path)
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=120, metadata={"Software": MARK})
