"""Doing one command's work on many sessions: what is out of date, and nothing else."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from mdmcorpus.errors import MdmError, quoted, system_fault
from mdmcorpus.graph.changing import changing
from mdmcorpus.graph.steps import STEPS, Step, from_on, up_to
from mdmcorpus.pipeline import choices, intake
from mdmcorpus.pipeline.pools import Pool
from mdmcorpus.pipeline.schedule import run_steps
from mdmcorpus.progress import overall
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.facts import Choice, IngestFacts
from mdmcorpus.store.records import Record

T = TypeVar("T")
POLL = 0.2  # seconds; a wait without a time limit may be deaf to Ctrl-C


@dataclass
class Runner:
    """What goes wrong in one session is reported, and does not stop the others. Each verb gives the sessions for
    which it succeeded."""

    corpus: CorpusView
    pool: Pool
    say: Callable[[str], object]
    complain: Callable[[str], object]
    failed: bool = False
    worked: set[str] = field(default_factory=set)  # the sessions in which a step ran

    def ingest(self, paths: Sequence[Path], replace: bool = False) -> list[SessionView]:
        """Raw folders go side by side. Edited ELAN files, and folders that share a name, follow in turn."""
        folders: dict[str, Path] = {}
        for path in paths:
            if not intake.is_edit(path):
                folders.setdefault(path.absolute().name.casefold(), path)
        ingest = partial(self._ingest, replace=replace)
        sessions = self._each(list(folders.values()), ingest)
        for path in paths:
            if path not in folders.values():
                sessions += self._each([path], ingest)
        return list({session.name: session for session in sessions}.values())

    def sync(self, sessions: Sequence[SessionView], claps: Mapping[str, float | None] = {}) -> list[SessionView]:
        """`claps` are times that a person gives; None takes one back."""
        steps = [step for step in STEPS.values() if step.command != "label"]

        def sync(session: SessionView) -> SessionView:
            with changing(session):
                if claps:
                    with session.deciding() as decisions:
                        given = {**(decisions.claps or {}), **claps}
                        decisions.claps = {name: time for name, time in given.items() if time is not None} or None
                return self._run(session, steps)

        return self._each(sessions, sync)

    def calibrate(self, folder: Path) -> int:
        """The number of the rig that a folder makes."""
        number, record, is_new = choices.calibrated_rig(self.corpus, folder, self.pool)
        if is_new:
            self.say("\n  ".join([f"{folder}: calibrated as rig {number}", *record.notes]))
        else:
            self.say(f"{folder}: is rig {number}, and is up to date")
        for problem in record.problems:
            self.fail(problem)
        return number

    def label(
        self, sessions: Sequence[SessionView], only: str | None = None, rig: int | None = None, switch: bool = False
    ) -> list[SessionView]:
        """All steps, or `only` one and those that it rests on.

        Each session keeps its own rig. One that has none, or is told to switch, takes `rig` or else the latest.
        The reference face is the corpus's, so the steps that rest on it wait until all sessions have done the others.
        """
        steps = up_to(only) if only else list(STEPS.values())
        after_reference = [step for step in from_on("reference") if step in steps]

        def measure(session: SessionView) -> SessionView:
            with changing(session):
                self._choose_rig(session, rig, switch)
                return self._run(session, [step for step in steps if step not in after_reference])

        def conclude(session: SessionView) -> SessionView:
            with changing(session):
                self._choose_reference(session)
                return self._run(session, after_reference)

        with _tracking_bar(sessions):
            measured = self._each(sessions, measure)
        if not after_reference:
            return measured
        with_face = [session for session in measured if session.file("face")]
        if with_face and not self.corpus.numbered("reference"):
            self._each(with_face[:1], self._make_first_reference)  # so that no race decides whose face it is
        return self._each(measured, conclude)

    def change_reference(self, source: SessionView) -> None:
        with self.corpus.lock("reference"):
            choice = self._make_reference(source)
        for session in self.corpus.sessions():
            if session.decisions.reference:
                with changing(session), session.deciding() as decisions:
                    decisions.reference = choice

    def fail(self, message: str) -> None:
        self.failed = True
        self.complain(message)

    def say_unchanged(self, sessions: Iterable[SessionView]) -> None:
        for session in sessions:
            if session.name not in self.worked:
                self.say(f"{session.name}: up to date, nothing to do")

    def _each(self, items: Sequence[T], work: Callable[[T], SessionView]) -> list[SessionView]:
        """The sessions for which the work succeeded. These threads only wait: the pool does the work."""

        def attempt(item: T) -> SessionView | None:
            try:
                return work(item)
            except MdmError as error:
                self.fail(str(error))
            except OSError as error:
                self.fail(system_fault(error))
            return None

        waiters = ThreadPoolExecutor(self.pool.sessions)
        try:
            futures = [waiters.submit(attempt, item) for item in items]
            while wait(futures, POLL).not_done:
                pass
            return [session for future in futures if (session := future.result())]
        finally:
            waiters.shutdown(wait=False, cancel_futures=True)

    def _ingest(self, path: Path, replace: bool) -> SessionView:
        if intake.is_edit(path):
            session, root = intake.take_edit(self.corpus, path), None
        else:
            session, root = intake.session_for(self.corpus, path)
            self.corpus.create()
        with changing(session):
            if root and not intake.is_untouched(session, root):
                record = self.pool.run(partial(intake.take_folder, session.path, root, replace))
                if record:
                    self._report(session, STEPS["ingest"], record)
            self._run_and_report(session, [STEPS["annotate"]])
            self._run_and_report(session, _relabelled_with_annotations(session))
        return session

    def _choose_rig(self, session: SessionView, rig: int | None, switch: bool) -> None:
        kept = session.decisions.rig
        if kept is None or switch:
            with session.deciding() as decisions:
                decisions.rig = choices.rig_choice(self.corpus, rig)
        elif rig is not None and choices.rig_choice(self.corpus, rig).source != kept.source:
            change = f"mdm label {quoted(session.name)} --rig {rig}"
            self.say(f"{session.name}: keeps rig {kept.number}, which it was labelled with. To change: {change}")

    def _choose_reference(self, session: SessionView) -> None:
        """The first face that is labelled becomes the reference, and later ones never move it."""
        if session.decisions.reference is None and session.file("face"):
            self._make_first_reference(session)
            with session.deciding() as decisions:
                decisions.reference = choices.reference_choice(self.corpus)

    def _make_first_reference(self, session: SessionView) -> SessionView:
        with self.corpus.lock("reference"):
            if not self.corpus.numbered("reference"):
                self._make_reference(session)
        return session

    def _make_reference(self, session: SessionView) -> Choice:
        choice = choices.make_reference(self.corpus, session)
        self.say(f"{session.name}: its driver's face is now the corpus's reference, which sets the zero of head pose")
        return choice

    def _run(self, session: SessionView, steps: Sequence[Step]) -> SessionView:
        """Only `mdm ingest` takes in the raw files, and everything else waits for that."""
        if not session.is_current("ingest"):
            raise session.refusal("what was ingested", "ingest")
        self._run_and_report(session, [step for step in steps if step.name != "ingest"])
        return session

    def _run_and_report(self, session: SessionView, steps: Sequence[Step]) -> None:
        """Problems are repeated until they are mended, even by a step that has nothing to do."""
        for step, new_record in run_steps(session, steps, self.pool):
            if new_record:
                self._report(session, step, new_record)
            elif record := session.record(step.name):
                self._report_problems(session, record)

    def _report(self, session: SessionView, step: Step, record: Record) -> None:
        self.worked.add(session.name)
        title = f"{session.name}: {step.name}"
        if record.skipped:
            self.say(f"{title} skipped: {record.skipped}")
        elif record.notes:
            self.say("\n  ".join([title, *record.notes]))
        self._report_problems(session, record)

    def _report_problems(self, session: SessionView, record: Record) -> None:
        for problem in record.problems:
            self.fail(f"{session.name}: {problem}")


def _relabelled_with_annotations(session: SessionView) -> list[Step]:
    """The stale labels that rest on annotations, if they need nothing else to run first. They take seconds."""
    freshness, followers = session.freshness, from_on("annotate")
    others = [step for step in up_to(*(step.name for step in followers)) if step not in followers]
    if not all(freshness.is_current(step.name) for step in others):
        return []
    return [step for step in followers if step.name in freshness.stale]


def _tracking_bar(sessions: Sequence[SessionView]) -> AbstractContextManager[None]:
    """The time left for all sessions. Nearly all of it goes into tracking the cap, which takes as long as its video."""
    untracked = [session for session in sessions if not session.file("cap_pose")]
    seconds = {session.name: session.facts(IngestFacts).seconds for session in untracked}
    return overall(f"All {len(seconds)} sessions", seconds) if len(seconds) > 1 else nullcontext()
