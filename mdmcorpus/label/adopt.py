"""A session keeps its own copy of the rig and the reference face that it is labelled with."""

from concurrent.futures import Executor

from mdmcorpus.errors import MdmError
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.records import Output, Skip, copy_step


def adopt_rig(session: Session, out: Output, pool: Executor) -> None:
    _adopt(session, "rig", "Choose another with: mdm label --rig NUMBER", out)


def adopt_reference(session: Session, out: Output, pool: Executor) -> None:
    if session.decision("reference") is None:
        raise Skip("there is no face to compare with it")
    _adopt(session, "reference", "Choose another with: mdm reference SESSION", out)


def _adopt(session: Session, kind: str, remedy: str, out: Output) -> None:
    source = session.decision(kind)["source"]
    for folder in Corpus(session.path.parent.parent).versions(kind).values():
        if folder.fact(kind, "source") == source:
            return copy_step(folder, kind, out)
    raise MdmError(f"{session.name}: its {kind} is not in this corpus. {remedy}")
