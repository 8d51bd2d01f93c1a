"""Taking raw folders and edited ELAN files into a corpus, if they have changed."""

import os
import shutil
import time
import unicodedata
from concurrent.futures import Executor
from pathlib import Path

from mdmcorpus.errors import MdmError, unknown
from mdmcorpus.ingest.layout import scan
from mdmcorpus.store.corpus import Corpus, Session
from mdmcorpus.store.durable import read_json, write_json
from mdmcorpus.store.raw import stamp
from mdmcorpus.store.records import Record

SETTLED_NS = 3 * 10**9  # a change this soon after another may leave a file's time as it was


def session_for(corpus: Corpus, raw: Path) -> tuple[Session, Path]:
    """The place of a raw folder's session, and that folder's full path."""
    root = Path(os.path.abspath(raw.expanduser()))  # noqa: PTH100 (a link keeps its own name)
    if corpus.path.resolve().is_relative_to(root.resolve()):
        raise MdmError(f"{root}: holds the corpus, and raw folders are never written to. Choose --corpus elsewhere.")
    name = unicodedata.normalize("NFC", root.name)
    if not name or name[0] == "." or not name.isprintable() or len(name.encode()) > 200:
        raise MdmError(f"{root}: a session cannot be named {name!r}. Give its folder a plain name of up to 200 bytes.")
    if not root.is_dir():
        cause = "is a file" if root.exists() else "does not exist"
        raise MdmError(f"{root}: {cause}. Name the folder that holds one session's recordings.")
    alike = (old.name for old in corpus.path.glob("sessions/*") if old.name.casefold() == name.casefold())
    return corpus.folder_for(next(alike, name)), root


def is_untouched(session: Session, root: Path) -> bool:
    """Whether no file or folder has changed since the last look. It spares listing 100,000 depth frames."""
    seen = read_json(session.path / "seen.json")
    return (
        seen is not None
        and session.is_current("ingest")
        and seen["ingest"] == session.digests(["ingest.files"])
        and session.raw == root
        and all(stamp(root / path) == before for path, before in seen["stamps"].items())
    )


def take_folder(folder: Path, root: Path, replace: bool, pool: Executor) -> Record | None:
    """Ingest a raw folder into a session's. The caller holds the session's lock."""
    started, session, layout, record = time.time_ns(), Session(folder), scan(root), None
    fingerprints = layout.fingerprints()
    now = {path: [stamp(root / path), mark] for path, mark in fingerprints.items()}
    if not (session.fact("ingest", "files") == now and session.raw == root and session.is_current("ingest")):
        from mdmcorpus.ingest.step import check_same_session, ingest

        check_same_session(session, root, fingerprints, replace)
        try:
            with session.writing("ingest", {}) as out:
                out.facts["files"], record = now, out.record
                ingest(session, layout, fingerprints, out)
        finally:
            if not session.record("ingest"):
                shutil.rmtree(session.path, ignore_errors=True)
    if all(abs(started - own[1]) > SETTLED_NS for own in layout.stamps.values() if own):
        write_json(session.path / "seen.json", {"ingest": session.digests(["ingest.files"]), "stamps": layout.stamps})
    return record


def take_edit(corpus: Corpus, path: Path) -> Session:
    """Store what was edited in a file from `mdm export --elan`."""
    from mdmcorpus.annotations.edits import add_edit
    from mdmcorpus.formats.elan import read_eaf
    from mdmcorpus.formats.elan_receipt import Receipt
    from mdmcorpus.ingest.annotations import edited_statements

    elan = read_eaf(path)
    if (receipt := Receipt.of(elan, path)) is None:
        raise MdmError(f"{path}: is not from `mdm export --elan`. Put it in its session's raw folder, and ingest that.")
    if receipt.session not in corpus:
        raise MdmError(f"{path}: is from another corpus: {unknown('session', receipt.session, corpus)}")
    session = corpus[receipt.session]
    with session.lock():
        if len(rows := edited_statements(session, path.name, elan, receipt)):
            add_edit(session, rows, str(path.resolve()))
    return session
