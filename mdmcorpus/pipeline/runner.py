"""Running what is out of date, and nothing else."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeVar

from mdmcorpus.errors import MdmError, system_fault
from mdmcorpus.pipeline import intake
from mdmcorpus.pipeline.graph import STEPS
from mdmcorpus.pipeline.pools import Pool
from mdmcorpus.progress import overall
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.records import Record
from mdmcorpus.store.session import quoted

T = TypeVar("T")
CAP_STEPS = ("rig", "cap_model", "cap")
HEAD_STEPS = ("reference", "head", "gaze")  # wait for the corpus's reference face
GAZE_STEPS = ("board", "gaze")


@dataclass
class Runner:
    """Does one command's work. What goes wrong in one session is reported, and does not stop the others."""

    corpus: Corpus
    pool: Pool
    say: Callable[[str], None]
    complain: Callable[[str], None]
    failed: bool = False
    worked: set[str] = field(default_factory=set)  # the sessions in which a step ran

    def ingest(self, paths: Sequence[Path], replace: bool = False) -> list[Session]:
        """Raw folders go side by side. Edited ELAN files, and folders that share a name, follow in turn."""
        folders: dict[str, Path] = {}
        for path in (path for path in paths if not _is_edit(path)):
            folders.setdefault(path.absolute().name.casefold(), path)
        work = partial(self._ingest, replace=replace)
        sessions = self._each(list(folders.values()), work)
        sessions += [one for path in paths if path not in folders.values() for one in self._each([path], work)]
        return list({session.name: session for session in sessions}.values())

    def sync(self, sessions: Sequence[Session], claps: dict[str, float | None] | None = None) -> list[Session]:
        def work(session: Session) -> Session:
            with session.lock():
                if claps:
                    given = (session.decision("claps") or {}) | claps
                    session.decide("claps", {name: time for name, time in given.items() if time is not None} or None)
                return self._run(session, ["sync"])

        return self._each(sessions, work)

    def calibrate(self, folder: Path) -> int:
        """The number of the rig that a folder makes. A folder that was calibrated before is not calibrated again."""
        from mdmcorpus.calibrate.folder import RigFolder

        prepared = RigFolder(folder)
        source = prepared.source
        self.corpus.create()
        with self.corpus.lock("rig"):
            for number, rig in reversed(self.corpus.versions("rig").items()):
                if rig.fact("rig", "source") == source:
                    self.say(f"{folder}: is rig {number}, and is up to date")
                    self._problems(None, rig.record("rig"))
                    return number
            from mdmcorpus.calibrate.step import calibrate

            rig = self.corpus.next_version("rig")
            with rig.writing("rig", {}) as out:
                out.facts.update(source=source, number=int(rig.path.name))
                calibrate(prepared, out, self.pool)
        self._report(None, f"{folder}: calibrated as rig {rig.path.name}", out.record)
        return int(rig.path.name)

    def label(
        self, sessions: Sequence[Session], only_cap: bool = False, rig: int | None = None, switch: bool = False
    ) -> list[Session]:
        """Each session keeps its own rig. One that has none, or is told to switch, takes `rig` or else the latest."""

        def measure(session: Session) -> Session:
            with session.lock():
                self._choose_rig(session, rig, switch)
                return self._run(session, CAP_STEPS if only_cap else [name for name in STEPS if name not in HEAD_STEPS])

        def conclude(session: Session) -> Session:
            with session.lock():
                self._choose_reference(session)
                return self._run(session, HEAD_STEPS)

        with _tracking_bar(sessions):
            sessions = self._each(sessions, measure)
        if only_cap:
            return sessions
        first = [one for one in sessions if one.file("face")][: not self.corpus.versions("reference")]
        done = self._each(first, conclude) + self._each([one for one in sessions if one not in first], conclude)
        return [session for session in sessions if session in done]

    def _each(self, items: Sequence[T], work: Callable[[T], Session]) -> list[Session]:
        """The sessions for which the work succeeded. These threads only wait: the pool does the work."""

        def attempt(item: T) -> Session | None:
            try:
                return work(item)
            except MdmError as error:
                self.fail(str(error))
            except OSError as error:
                self.fail(system_fault(error))
            return None

        threads = ThreadPoolExecutor(self.pool.sessions)
        try:
            futures = [threads.submit(attempt, item) for item in items]
            while wait(futures, 0.2).not_done:  # a wait without a time limit may be deaf to Ctrl-C
                pass
            return [session for future in futures if (session := future.result())]
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def _ingest(self, path: Path, replace: bool) -> Session:
        if _is_edit(path):
            session, root = intake.take_edit(self.corpus, path), None
        else:
            session, root = intake.session_for(self.corpus, path)
            self.corpus.create()
        with session.lock():
            if root and not intake.is_untouched(session, root):
                self._report(session, "ingest", self.pool.run(partial(intake.take_folder, session.path, root, replace)))
            if self._annotate(session) and session.record("gaze") and session.is_current("head"):
                self._run(session, GAZE_STEPS)
        return session

    def _annotate(self, session: Session) -> bool:
        if stale := not session.is_current("annotate"):
            from mdmcorpus.annotations.edits import update_annotations

            self._report(session, "annotations", update_annotations(session))
        return stale

    def _choose_rig(self, session: Session, rig: int | None, switch: bool) -> None:
        rigs, own = self.corpus.versions("rig"), session.decision("rig")
        if own is not None and not switch:
            if rig is not None and rigs[rig].fact("rig", "source") != own["source"]:
                change = f"mdm label {quoted(session.name)} --rig {rig}"
                self.say(f"{session.name}: keeps rig {own['number']}, which it was labelled with. To change: {change}")
            return
        if not rigs:
            raise MdmError(f"{self.corpus.path}: has no rig yet, which labelling needs. Run: mdm calibrate RIG")
        if (number := max(rigs) if rig is None else rig) not in rigs:
            raise MdmError(f"{self.corpus.path}: has no rig {number}. Choose from: {', '.join(map(str, rigs))}")
        session.decide("rig", {"number": number, "source": rigs[number].fact("rig", "source")})

    def _choose_reference(self, session: Session) -> None:
        """The first face that is labelled becomes the reference, and later ones never move it."""
        if session.decision("reference") is None and session.file("face"):
            with self.corpus.lock("reference"):
                if not self.corpus.versions("reference"):
                    self._make_reference(session)
            self._take_reference(session, max(self.corpus.versions("reference")))

    def change_reference(self, source: Session) -> None:
        with self.corpus.lock("reference"):
            number = self._make_reference(source)
        for session in self.corpus.sessions():
            with session.lock():
                if session.decision("reference"):
                    self._take_reference(session, number)

    def _make_reference(self, session: Session) -> int:
        from mdmcorpus.label.head import make_reference

        folder = self.corpus.next_version("reference")
        with folder.writing("reference", {}) as out:
            make_reference(session, out)
        self.say(f"{session.name}: its driver's face is now the corpus's reference, which sets the zero of head pose")
        return int(folder.path.name)

    def _take_reference(self, session: Session, number: int) -> None:
        source = self.corpus.versions("reference")[number].fact("reference", "source")
        session.decide("reference", {"number": number, "source": source})

    def _run(self, session: Session, names: Sequence[str]) -> Session:
        """Each step starts as soon as those that it is made from are done. They are reported in order."""
        session.require("files")
        self._annotate(session)
        stale = session.stale_steps()
        if all(name not in stale and STEPS[name].has_run_on(session) for name in names):
            for name in names:
                self._problems(session, session.record(name))
            return session

        def run(name: str, sources: list[Future[Record | None]]) -> Record | None:
            for source in sources:
                source.result()
            step = STEPS[name]
            if step.has_run_on(session) and not session.is_stale(name):
                return None
            return self.pool.run(partial(step.run, session.path), step.splits)

        for name in names:
            STEPS[name].load()  # before any of them runs, and imports more
        running: dict[str, Future[Record | None]] = {}
        with ThreadPoolExecutor(len(names)) as threads:
            for name in names:
                sources = [running[source] for source in STEPS[name].sources if source in running]
                running[name] = threads.submit(run, name, sources)
            for name, future in running.items():
                if record := future.result():
                    self._report(session, name, record)
                else:
                    self._problems(session, session.record(name))
        return session

    def _report(self, session: Session | None, title: str, record: Record | None) -> None:
        if record is None:
            return
        if session:
            self.worked.add(session.name)
            title = f"{session.name}: {title}"
        if record.skipped:
            self.say(f"{title} skipped: {record.skipped}")
        elif record.notes or not session:
            self.say("\n  ".join([title, *record.notes]))
        self._problems(session, record)

    def _problems(self, session: Session | None, record: Record | None) -> None:
        for problem in record.problems if record else ():
            self.fail(f"{session.name}: {problem}" if session else problem)

    def fail(self, message: str) -> None:
        self.failed = True
        self.complain(message)

    def say_unchanged(self, sessions: Iterable[Session]) -> None:
        for session in sessions:
            if session.name not in self.worked:
                self.say(f"{session.name}: up to date, nothing to do")


def _is_edit(path: Path) -> bool:
    return path.suffix.lower() == ".eaf" and path.is_file()


def _tracking_bar(sessions: Sequence[Session]) -> AbstractContextManager[None]:
    """The time left for all sessions. Nearly all of it goes into tracking the cap, which takes as long as its video."""
    seconds = {one.name: one.fact("ingest", "seconds") or 0 for one in sessions if not one.file("cap_pose")}
    return overall(f"All {len(seconds)} sessions", seconds) if len(seconds) > 1 else nullcontext()
