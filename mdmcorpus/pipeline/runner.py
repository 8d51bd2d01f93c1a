"""Running what is out of date, and nothing else."""

import os
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from mdmcorpus.errors import MdmError, system_fault
from mdmcorpus.ingest.layout import scan
from mdmcorpus.pipeline.graph import STEPS
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.raw import stamp
from mdmcorpus.store.session import quoted
from mdmcorpus.store.steps import Record

T = TypeVar("T")
CAP_STEPS = ("rig", "cap_model", "cap")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_pool(jobs: int | None = None) -> Iterator[Executor]:
    """Threads suffice: the decoder, the detector and the compiled kernels all release the GIL."""
    from threadpoolctl import threadpool_limits

    pool = ThreadPoolExecutor(jobs or cores())
    try:
        with threadpool_limits(1):
            yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def session_name(root: Path) -> str:
    name = unicodedata.normalize("NFC", root.name)
    if not name or name[0] == "." or not name.isprintable() or len(name.encode()) > 200:
        raise MdmError(f"{root}: a session cannot be named {name!r}. Give its folder a plain name of up to 200 bytes.")
    return name


@dataclass
class Runner:
    """Does one command's work. What goes wrong in one session is reported, and does not stop the others."""

    corpus: Corpus
    pool: Executor
    say: Callable[[str], None]
    complain: Callable[[str], None]
    failed: bool = False
    worked: set[str] = field(default_factory=set)  # the sessions in which a step ran

    def each(self, items: Iterable[T], work: Callable[[T], Session | None]) -> list[Session]:
        done = []
        for item in items:
            try:
                done.append(work(item))
            except MdmError as error:
                self._fail(str(error))
            except OSError as error:
                self._fail(system_fault(error))
        return [session for session in done if session]

    def ingest(self, raw: Path, replace: bool = False) -> Session:
        root = Path(os.path.abspath(raw.expanduser()))  # noqa: PTH100 (a link keeps its own name)
        if self.corpus.path.resolve().is_relative_to(root.resolve()):
            raise MdmError(
                f"{root}: holds the corpus, and raw folders are never written to. Choose --corpus elsewhere."
            )
        layout, name = scan(root), session_name(root)
        fingerprints = layout.fingerprints()
        session = self.corpus.folder_for(next((old for old in self.corpus if old.casefold() == name.casefold()), name))
        self.corpus.create()
        with self.corpus.lock(session):
            now = {path: [stamp(root / path), mark] for path, mark in fingerprints.items()}
            if session.fact("ingest", "files") == now and session.raw == root and session.is_current("ingest"):
                return session
            from mdmcorpus.ingest.step import check_same_session, ingest

            check_same_session(session, root, fingerprints, replace)
            try:
                with session.writing("ingest", {}) as out:
                    out.facts["files"] = now
                    ingest(session, layout, fingerprints, out)
            finally:
                if not session.record("ingest"):
                    shutil.rmtree(session.path, ignore_errors=True)
        self._report(session, "ingest", out.record)
        return session

    def sync(self, session: Session, claps: dict[str, float | None] | None = None) -> Session:
        with self.corpus.lock(session):
            if claps:
                given = (session.decision("claps") or {}) | claps
                session.decide("claps", {name: time for name, time in given.items() if time is not None} or None)
            self._run(session, "sync")
        return session

    def calibrate(self, folder: Path) -> int:
        """The number of the rig that a folder makes. A folder that was calibrated before is not calibrated again."""
        from mdmcorpus.store.rig import RigFolder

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

    def label(self, session: Session, only_cap: bool = False, rig: int | None = None, switch: bool = False) -> Session:
        """Label with the session's own rig. One that has none, or is told to switch, takes `rig` or else the latest."""
        with self.corpus.lock(session):
            self._choose_rig(session, rig, switch)
            for name in CAP_STEPS if only_cap else STEPS:
                if name == "reference":
                    self._choose_reference(session)
                self._run(session, name)
        return session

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
            with self.corpus.lock(session):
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

    def _run(self, session: Session, name: str) -> None:
        session.require("files")
        step = STEPS[name]
        inputs, record = step.digests(session), session.record(name)
        if record is None or record.inputs != inputs or session.is_stale(name):
            with session.writing(name, inputs) as out:
                step.load()(session, out, self.pool)
            self._report(session, name, out.record)
        else:
            self._problems(session, record)

    def _report(self, session: Session | None, title: str, record: Record) -> None:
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
            self._fail(f"{session.name}: {problem}" if session else problem)

    def _fail(self, message: str) -> None:
        self.failed = True
        self.complain(message)

    def say_unchanged(self, sessions: Iterable[Session]) -> None:
        for session in sessions:
            if session.name not in self.worked:
                self.say(f"{session.name}: up to date, nothing to do")
