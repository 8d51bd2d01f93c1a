"""Running one session's steps, each as soon as those that it reads from are done."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path

from mdmcorpus.graph.inputs import run_step
from mdmcorpus.graph.steps import STEPS, Step
from mdmcorpus.pipeline.pools import Pool, keep_to_one_thread
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.records import Record
from mdmcorpus.store.session import SessionFolder


def run_steps(session: SessionView, steps: Sequence[Step], pool: Pool) -> Iterator[tuple[Step, Record | None]]:
    """Each step in order, with its new record, or None if it had nothing to do. The caller holds the lock."""
    freshness = session.freshness
    if not any(freshness.needs(step.name) for step in steps):
        yield from ((step, None) for step in steps)
        return

    def run(step: Step, upstream: list[Future[Record | None]]) -> Record | None:
        for earlier in upstream:
            earlier.result()
        # Only now is it known: a step that ran again may have given the same values as before.
        if not session.needs(step.name):
            return None
        return pool.run(partial(_run_anywhere, session.path, step.name), step.splits)

    for step in steps:
        step.load()  # before any of them runs, and imports more
    running: dict[str, Future[Record | None]] = {}
    with ThreadPoolExecutor(len(steps)) as waiters:  # which only wait: the pool does the work
        for step in steps:
            upstream = [running[name] for name in step.upstream if name in running]
            running[step.name] = waiters.submit(run, step, upstream)
        yield from ((step, running[step.name].result()) for step in steps)


def _run_anywhere(folder: Path, name: str, pool: Executor) -> Record:
    """Here, or on a cluster's worker."""
    step = STEPS[name]
    step.load()  # so that the libraries which it uses are among those that are limited
    keep_to_one_thread()
    return run_step(SessionFolder(folder), step, pool)
