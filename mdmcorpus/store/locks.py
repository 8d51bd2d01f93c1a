"""Keeping two commands from writing the same thing at once."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

SILENT_WAIT = 1  # seconds; a longer wait is announced


@contextmanager
def locked(corpus: Path, what: str) -> Iterator[None]:
    """Hold a lock file, waiting for another command to let go of it. The system frees a killed holder's lock."""
    if not os.access(corpus, os.W_OK):  # nothing can be written, so nothing needs a lock
        yield
        return
    (corpus / "locks").mkdir(exist_ok=True)
    lock = FileLock(corpus / "locks" / f"{what}.lock")
    try:
        lock.acquire(timeout=SILENT_WAIT)
    except Timeout:
        print(f"{what}: waiting for another mdm command to finish with it", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
