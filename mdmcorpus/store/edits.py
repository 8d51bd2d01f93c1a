"""The files that hold a session's edits to its annotations, and their earlier versions."""

import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import reading
from mdmcorpus.store.durable import digest, file_digest, replacing
from mdmcorpus.store.facts import Edit
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.session import SessionFolder
from mdmcorpus.store.tables import TABLES
from mdmcorpus.store.writing import conform

STATEMENTS = TABLES["statements"].stored


def write_edit(session: SessionFolder, rows: pd.DataFrame) -> str:
    """Store statements, and give their file's name. They count once the session's decisions list that."""
    name = f"{digest(rows.to_json(double_precision=15))}.parquet"
    with replacing(session.path / "edits" / name) as partial:
        pq.write_table(conform(rows, STATEMENTS), partial, write_page_checksum=True)
    return name


def read_edit(session: SessionFolder, edit: Edit) -> pa.Table:
    path = session.path / "edits" / edit.file
    with reading(path, "a stored edit", "Restore it from a backup."):
        return pq.read_table(path, page_checksum_verification=True).cast(STATEMENTS)


def all_statements(session: SessionFolder) -> pd.DataFrame:
    """What the raw ELAN files say, and then what each edit says."""
    edits = [read_edit(session, edit) for edit in session.decisions.edits]
    return as_pandas(pa.concat_tables([session.read(Query(TABLES["statements"], STATEMENTS.names)), *edits]))


class History:
    """The versions of a session's annotations that were replaced, numbered from 1."""

    def __init__(self, session_path: Path) -> None:
        self._session = SessionFolder(session_path)

    def versions(self) -> dict[int, Path]:
        return dict(sorted((int(file.stem), file) for file in self._session.path.glob("history/[0-9]*.parquet")))

    def keep_before(self, successor: Path) -> tuple[int, set[str]] | None:
        """Keep the stored annotations, which a file is about to replace. Gives their version and their ids; or None
        if there is nothing to keep."""
        file = self._session.file("annotations")
        if file is None or self._session.is_damaged("annotations") or file_digest(file) == file_digest(successor):
            return None
        ids = set(pq.read_table(file)["id"].to_pylist())
        if not ids:
            return None
        versions = self.versions()
        version = max(versions, default=0)
        if not versions or file_digest(versions[version]) != file_digest(file):  # else a killed run has kept it
            version += 1
            with replacing(self._session.path / "history" / f"{version}.parquet") as partial:
                shutil.copyfile(file, partial)
        return version, ids
