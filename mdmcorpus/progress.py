"""Progress of long work, on standard error. All work that goes on at once shares one display."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

T = TypeVar("T")
R = TypeVar("R")
LOG_SECONDS = 15


class _Display:
    """Bars on a terminal, and a line now and then in a log."""

    def __init__(self) -> None:
        self.lock, self.logged = threading.RLock(), 0.0
        self.bars = Progress()
        self.whole: tuple[TaskID, Mapping[str, float]] | None = None

    @contextmanager
    def task(self, label: str, total: float | None) -> Iterator[TaskID]:
        with self.lock:
            if not self.bars.tasks:
                columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
                console, self.logged = Console(stderr=True), time.monotonic()
                self.bars = Progress(
                    *columns, TimeRemainingColumn(), console=console, transient=True, speed_estimate_period=600,
                    redirect_stdout=sys.stdout.isatty(), disable=not console.is_terminal,
                )  # fmt: skip
                self.bars.start()
            task = self.bars.add_task(label, total=total)
        try:
            yield task
        finally:
            with self.lock:
                self.bars.remove_task(task)
                if not self.bars.tasks:
                    self.bars.live.stop()

    def advance(self, task: TaskID, part: str | None, share: float) -> None:
        with self.lock:
            self.bars.advance(task)
            if self.whole and part and part in self.whole[1]:
                self.bars.advance(self.whole[0], share * self.whole[1][part])
            if self.bars.disable and time.monotonic() - self.logged > LOG_SECONDS:
                self.logged = time.monotonic()
                with suppress(OSError):
                    print("; ".join(self._lines()), file=sys.stderr)

    def _lines(self) -> Iterator[str]:
        for task in self.bars.tasks:
            left = f", {timedelta(seconds=task.time_remaining)} left" if task.time_remaining else ""
            yield f"{task.description}: " + (f"{task.percentage:.0f}%{left}" if task.total else f"{task.completed:.0f}")


_display = _Display()
interrupted = threading.Event()  # while it is set, long work on any thread stops at its next item


@contextmanager
def overall(label: str, weights: Mapping[str, float]) -> Iterator[None]:
    """A bar for the whole of several parts, which moves with each part's own `progress`."""
    with _display.task(label, sum(weights.values())) as task:
        _display.whole = task, weights
        try:
            yield
        finally:
            _display.whole = None


def progress(items: Iterable[T], label: str, total: int | None = None, part: str | None = None) -> Iterator[T]:
    with _display.task(label, total) as task:
        for item in items:
            if interrupted.is_set():
                raise CancelledError
            yield item
            _display.advance(task, part, 1 / (total or 1))


def parallel(
    pool: Executor, work: Callable[[T], R], items: Sequence[T], label: str, part: str | None = None
) -> list[R]:
    """`work` applied to every item on the pool, in order."""
    return list(progress(pool.map(work, items), label, len(items), part))


def bounded_map(pool: Executor, work: Callable[[T], R], items: Sequence[T], at_once: int) -> Iterator[R]:
    """`pool.map`, but so many items at a time, so that results do not pile up in memory before they are used."""
    for first in range(0, len(items), at_once):
        yield from pool.map(work, items[first : first + at_once])
