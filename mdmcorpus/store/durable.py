"""Writes that happen whole or not at all, and the digests that tell whether something changed."""

import hashlib
import json
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from mdmcorpus.errors import reading


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path, durable: bool = True) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` once it is complete and, if `durable`, on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        yield partial
        if durable:
            flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    with reading(path, "JSON", "Restore it from a backup, or delete it and run the last command again."):
        return json.loads(path.read_bytes()) if path.exists() else None


def digest(value: Any, as_json: Callable[[Any], object] | None = None) -> str:
    """`as_json` converts what JSON has no type for."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=as_json).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


class FileVersion(NamedTuple):
    size: int
    modified: int
    inode: int


def file_version(path: str, absent: type[OSError] = OSError) -> FileVersion | None:
    """What changes whenever a file is written; None on an error that counts as the file being `absent`."""
    try:
        status = os.stat(path)  # noqa: PTH116 (several times as quick, and a query of a corpus makes thousands)
    except absent:
        return None
    return FileVersion(status.st_size, status.st_mtime_ns, status.st_ino)
