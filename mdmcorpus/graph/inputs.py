"""Running a step on what it declares, and on nothing else."""

from concurrent.futures import Executor
from typing import NoReturn

from mdmcorpus.graph.source import DECISIONS, Key, Source, T
from mdmcorpus.graph.steps import Step
from mdmcorpus.store.durable import digest
from mdmcorpus.store.records import Record
from mdmcorpus.store.session import SessionFolder

Basis = dict[str, str | None]


class UndeclaredInput(RuntimeError):
    """A mistake in a step's code."""


class Inputs:
    """All that a step sees of its session. It notes each value that the step gets."""

    def __init__(self, session: SessionFolder, step: Step, digests: dict[str, str | None]) -> None:
        self._session = session
        self._step = step.name
        self._declared = {source.name for source in (*step.reads, *step.consults)}
        self._digests = digests

    @property
    def name(self) -> str:
        return self._session.name

    def get(self, source: Source[T, *Key], *key: *Key) -> T:
        if source.name not in self._declared:
            raise UndeclaredInput(f"the step {self._step!r} reads {source.name!r}. Declare that in graph/steps.py.")
        name = source.input_name(*key)
        if name not in self._digests:
            self._digests[name] = source.digest(self._session, *key)
        return source.read(self._session, *key)

    def __reduce__(self) -> NoReturn:
        raise UndeclaredInput("what another process reads would not be noted. Send it the values instead.")


def basis_of(session: SessionFolder, names: list[str]) -> Basis:
    """Which run of each named step the session holds, and the state of its decisions if those are named."""

    def state(name: str) -> str | None:
        if name == DECISIONS.name:
            return digest(session.decisions.model_dump(mode="json", exclude_defaults=True))
        record = session.record(name)
        return record.folder if record else None

    return {name: state(name) for name in names}


def step_basis(session: SessionFolder, step: Step) -> Basis:
    return basis_of(session, [*step.upstream, DECISIONS.name] if step.reads_decisions else step.upstream)


def run_step(session: SessionFolder, step: Step, pool: Executor) -> Record:
    """The caller holds the session's lock, and has brought the steps that this one reads from up to date."""
    function = step.load()
    with session.writing(step.name, step.version) as out:
        out.record.basis = step_basis(session, step)
        function(Inputs(SessionFolder(session.path), step, out.record.inputs), out, pool)
    return out.record
