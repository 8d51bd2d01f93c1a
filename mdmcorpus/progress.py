"""Progress of long work, on standard error."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import TypeVar

from rich.console import Console
from rich.markup import escape
from rich.progress import track

T = TypeVar("T")
R = TypeVar("R")
LOG_SECONDS = 15


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterator[T]:
    """Yield the items, with a bar on a terminal and a line now and then in a log."""
    console = Console(stderr=True)
    if console.is_terminal:
        yield from track(items, escape(label), total=total, console=console, transient=True)
        return
    last = time.monotonic()
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() - last > LOG_SECONDS:
            console.out(f"{label}: {done}" + (f" of {total}" if total else ""), highlight=False)
            last = time.monotonic()


def parallel(pool: Executor, work: Callable[[T], R], items: Sequence[T], label: str) -> list[R]:
    """`work` applied to every item on the pool, in order."""
    return list(progress(pool.map(work, items), label, len(items)))
