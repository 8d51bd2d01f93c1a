"""Taking raw folders and edited ELAN files into a corpus, if they have changed."""

import os
import shutil
import time
import unicodedata
from concurrent.futures import Executor, ThreadPoolExecutor
from pathlib import Path

import pandas as pd

from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.graph.changing import changing
from mdmcorpus.graph.inputs import run_step
from mdmcorpus.graph.steps import STEPS
from mdmcorpus.ingest.layout import scan
from mdmcorpus.query.corpus import CorpusView
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.durable import digest, read_json, write_json
from mdmcorpus.store.raw import RawFolder, stamp
from mdmcorpus.store.records import Record

SETTLED_NS = 3 * 10**9  # a change this soon after another may leave a file's time as it was; FAT's step is 2 s
LONGEST_NAME = 200  # bytes; file systems allow 255, and exports add to a session's name


def is_edit(path: Path) -> bool:
    return path.suffix.lower() == ".eaf" and path.is_file()


def session_for(corpus: CorpusView, raw: Path) -> tuple[SessionView, Path]:
    """The place of a raw folder's session, and that folder's full path."""
    root = Path(os.path.abspath(raw.expanduser()))  # noqa: PTH100 (a link keeps its own name)
    if corpus.path.resolve().is_relative_to(root.resolve()):
        raise MdmError(f"{root}: holds the corpus, and raw folders are never written to. Choose --corpus elsewhere.")
    name = unicodedata.normalize("NFC", root.name)
    if not name or name[0] == "." or not name.isprintable() or len(name.encode()) > LONGEST_NAME:
        raise MdmError(
            f"{root}: a session cannot be named {name!r}. Give its folder a plain name of up to {LONGEST_NAME} bytes."
        )
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise MdmError(f"{root}: {cause}. Name the folder that holds one session's recordings.")
    return corpus.session(corpus.stored_name(name)), root


def is_untouched(session: SessionView, root: Path) -> bool:
    """Whether no file or folder has changed since the last look. It spares listing 100,000 depth frames."""
    seen = read_json(session.path / "seen.json")
    return (
        seen is not None
        and not session.needs("ingest")
        and session.raw.path == root
        and seen["ingest"] == digest(session.raw.files)
        and all(stamp(root / path) == before for path, before in seen["stamps"].items())
    )


def take_folder(folder: Path, root: Path, replace: bool, pool: Executor) -> Record | None:
    """Ingest a raw folder into a session's, unless that has it as it is. The caller holds the session's lock."""
    started = time.time_ns()
    session, layout = SessionView(folder), scan(root)
    raw = RawFolder(root, {path: (stamp(root / path), mark) for path, mark in layout.fingerprints().items()})
    record = None
    if session.needs("ingest") or session.raw != raw:
        from mdmcorpus.ingest.step import check_same_session

        if not replace:
            check_same_session(session, raw)
        step, is_new = STEPS["ingest"], not folder.exists()
        try:
            with session.writing(step.name, step.version) as out:
                step.load()(session, layout, raw, out)
        except BaseException:
            if is_new:
                shutil.rmtree(folder, ignore_errors=True)
            raise
        record = out.record
    modified = (file_stamp[1] for file_stamp in layout.stamps.values() if file_stamp)
    if all(abs(started - time_ns) > SETTLED_NS for time_ns in modified):
        write_json(folder / "seen.json", {"ingest": digest(raw.files), "stamps": layout.stamps})
    return record


def take_edit(corpus: CorpusView, path: Path) -> SessionView:
    """Store what was edited in a file from `mdm export --elan`."""
    from mdmcorpus.annotations.edits import add_edit
    from mdmcorpus.annotations.statements import edited_statements
    from mdmcorpus.formats.elan import read_eaf
    from mdmcorpus.formats.elan_receipt import Receipt

    elan = read_eaf(path)
    receipt = Receipt.of(elan, path)
    if receipt is None:
        raise MdmError(f"{path}: is not from `mdm export --elan`. Put it in its session's raw folder, and ingest that.")
    if receipt.session not in corpus:
        raise MdmError(f"{path}: is from another corpus: {unknown('session', receipt.session, corpus)}")
    session = corpus[receipt.session]
    with changing(session):
        session.require("statements")
        statements = edited_statements(session, path.name, elan, receipt)
        if len(statements):
            add_edit(session, statements, str(path.resolve()))
    return session


def take_tiers(session: SessionView, rows: pd.DataFrame, replace: bool) -> None:
    """Store annotations from a DataFrame as an edit, and merge them with the others."""
    from mdmcorpus.annotations.edits import add_tiers

    def annotate() -> None:
        if session.needs("annotate"):
            run_step(session, STEPS["annotate"], pool)

    with changing(session), ThreadPoolExecutor(1) as pool:
        session.require("statements")
        annotate()
        add_tiers(session, rows, replace)
        annotate()
