"""A corpus's rigs and reference faces: making them, and choosing one for each session."""

from concurrent.futures import Executor
from pathlib import Path
from typing import NamedTuple

from mdmcorpus.errors import MdmError
from mdmcorpus.graph import steps
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.corpus import CorpusFolder
from mdmcorpus.store.facts import Choice, ReferenceFacts, RigFacts
from mdmcorpus.store.records import Record


class Calibration(NamedTuple):
    number: int
    record: Record
    is_new: bool


def calibrated_rig(corpus: CorpusFolder, path: Path, pool: Executor) -> Calibration:
    """The rig that a folder makes. A folder that was calibrated before is not calibrated again."""
    from mdmcorpus.calibrate.folder import RigFolder

    folder = RigFolder(path)
    folder.check_lenses()
    corpus.create()
    with corpus.lock("rig"):
        for number, rig in reversed(corpus.numbered("rig").items()):
            record = rig.record("rig")
            if record and record.version == steps.CALIBRATION_VERSION and folder.made(rig.facts(RigFacts)):
                return Calibration(number, record, is_new=False)
        from mdmcorpus.calibrate.step import calibrate

        number, rig = corpus.next_numbered("rig")
        with rig.writing("rig", steps.CALIBRATION_VERSION) as out:
            calibrate(folder, number, out, pool)
    return Calibration(number, out.record, is_new=True)


def rig_choice(corpus: CorpusFolder, number: int | None) -> Choice:
    """The rig of that number; by default the latest."""
    rigs = corpus.numbered("rig")
    if not rigs:
        raise MdmError(f"{corpus.path}: has no rig yet, which labelling needs. Run: mdm calibrate RIG")
    number = max(rigs) if number is None else number
    if number not in rigs:
        raise MdmError(f"{corpus.path}: has no rig {number}. Choose from: {', '.join(map(str, rigs))}")
    return Choice(number=number, source=rigs[number].facts(RigFacts).source)


def latest_reference(corpus: CorpusFolder) -> ReferenceFacts | None:
    references = corpus.numbered("reference")
    return references[max(references)].facts(ReferenceFacts) if references else None


def reference_choice(corpus: CorpusFolder) -> Choice:
    """The latest reference face, of which there must be one."""
    number, folder = corpus.numbered("reference").popitem()
    return Choice(number=number, source=folder.facts(ReferenceFacts).source)


def make_reference(corpus: CorpusFolder, session: SessionView) -> Choice:
    """A face is already in the frame of its driver's usual pose, which becomes the zero of head pose.

    The caller holds the corpus's lock on its references.
    """
    face, source = session.table("face"), session.table_digest("face")
    if face.empty or source is None:
        raise MdmError(f"{session.name}: has no face from a depth camera to be the reference. Choose another session.")
    number, folder = corpus.next_numbered("reference")
    with folder.writing("reference", steps.STEPS["reference"].version) as out:
        out.write("reference_face", face)
        out.keep(ReferenceFacts(session=session.name, source=source))
    return Choice(number=number, source=source)
