"""What surrounds every change to a session."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mdmcorpus.graph import format1
from mdmcorpus.graph.freshness import Watcher
from mdmcorpus.graph.inputs import basis_of
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.store.session import SessionFolder


@contextmanager
def changing(session: SessionFolder) -> Iterator[None]:
    """Hold the session's lock, with its records in the present format."""
    if session.path.exists() and not os.access(session.path, os.W_OK):  # a command with nothing to do still succeeds
        yield
        return
    with session.lock():
        if any(record.format == 1 for record in filter(None, map(session.record, STEPS))):
            format1.upgrade(SessionFolder(session.path))  # which reads even the tables that a view would refuse
        yield
        _note_unaffected(session)


def _note_unaffected(session: SessionFolder) -> None:
    """Give a new basis to the steps whose inputs came through a change, so that no query need compare them again."""
    watcher = Watcher(session.path)
    for name in STEPS:
        record = session.record(name)
        if record is not None and (basis := basis_of(session, list(record.basis))) != record.basis:
            freshness = watcher.freshness()
            if name not in freshness.stale and name not in freshness.unfinished:
                session.commit(name, replace(record, basis=basis))
