"""Files that an export writes carry its mark. A file without the mark is someone else's, and is never touched.

A format that has no room for the mark gets a hidden note beside it, with the file's digest.
"""

import mmap
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError
from mdmcorpus.store.durable import file_digest, read_json, replacing, write_json

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MARK = "mdm.export"
STAMP = re.compile(rb"[a-z.]+=(\w*);")
LONGEST_STAMP = 80  # bytes
# A Parquet file ends in its footer, the footer's length in four bytes, and these four.
PARQUET_MAGIC = b"PAR1"
PARQUET_TAIL = 8  # bytes after the footer


def stamp(mark: str) -> str:
    """The text that `mark_of` finds in a file. `mark` is one word."""
    return f"{MARK}={mark};"


def mark_of(path: Path) -> str | None:
    """What a file of ours says that it holds; None if there is no file. Any other file is an error."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            start = _find_in_footer(data) if path.suffix == ".parquet" else data.find(MARK.encode())
            if start >= 0:
                stamped = STAMP.match(data[start : start + LONGEST_STAMP])
                return stamped[1].decode() if stamped else ""
    except FileNotFoundError:
        return None
    except (ValueError, OSError):  # an empty file, a folder, or one that cannot be read
        pass
    raise _foreign(path)


def _find_in_footer(data: mmap.mmap) -> int:
    """Where the mark is in a Parquet file's footer; -1 if it is not there."""
    if data[-len(PARQUET_MAGIC) :] != PARQUET_MAGIC:
        return -1
    footer_length = int.from_bytes(data[-PARQUET_TAIL : -len(PARQUET_MAGIC)], "little")
    return data.rfind(MARK.encode(), max(0, len(data) - PARQUET_TAIL - footer_length))


def check_replaceable(path: Path) -> None:
    """Raise `MdmError` if someone else's file is there."""
    mark_of(path)


def _foreign(path: Path) -> MdmError:
    return MdmError(
        f"{path}: was not written by mdm, or has changed. Move it away, or choose another place with --out."
    )


def _note(path: Path) -> Path:
    return path.with_name(f".{path.name}.mdm")


def is_noted(path: Path) -> bool:
    """Whether a place is free, or holds a file as it was written."""
    return not path.exists() or file_digest(path) in (read_json(_note(path)) or ())


@contextmanager
def writing_noted(path: Path) -> Iterator[Path]:
    if not is_noted(path):
        raise _foreign(path)
    with replacing(path) as partial:
        yield partial
        # Both digests are noted, so the file stays ours whether or not the replacement goes through.
        write_json(_note(path), [file_digest(version) for version in (partial, path) if version.exists()])


def remove_noted(path: Path) -> bool:
    """Remove a file of ours, and say whether there was one."""
    if not (path.exists() and is_noted(path)):
        return False
    path.unlink()
    _note(path).unlink()
    return True


def write_bytes(path: Path, data: bytes, durable: bool = True) -> None:
    """`data` holds the mark."""
    check_replaceable(path)
    with replacing(path, durable) as partial:
        partial.write_bytes(data)


def write_parquet(path: Path, schema: pa.Schema, batches: Iterable[pa.Table], mark: str = "") -> None:
    check_replaceable(path)
    schema = schema.with_metadata({**(schema.metadata or {}), "mdm": stamp(mark)})
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    with replacing(path) as partial, pq.ParquetWriter(partial, schema, use_dictionary=repeating) as writer:
        for rows in batches:
            writer.write_table(rows)


def write_frame(path: Path, frame: "pd.DataFrame", mark: str = "") -> None:
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    write_parquet(path, rows.schema, [rows], mark)


def write_figure(path: Path, figure: "Figure") -> None:
    check_replaceable(path)
    with replacing(path) as partial:
        figure.savefig(partial, format="png", dpi=120, metadata={"Software": MARK})
