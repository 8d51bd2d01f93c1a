"""The `annotate` step: the raw files' annotations, with every edit that was made since.

Raw files, edited exports and DataFrames all become rows of `statements`, whose order does not matter. So edits by
several people add up, and a corpus that is built afresh from the same files has the same annotations.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mdmcorpus.errors import MdmError, listed, reading
from mdmcorpus.query.align import tier
from mdmcorpus.store.durable import digest, file_digest, replacing
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.records import Record, conform
from mdmcorpus.store.session import SessionStore
from mdmcorpus.store.tables import TABLES

INPUTS = ("statements", "decisions.edits", "ingest.settings")
STATEMENTS = TABLES["statements"].stored
PLACE = ["device", "device_start", "device_end"]


def statements(session: SessionStore) -> pd.DataFrame:
    edits = [_read_edit(session, edit) for edit in session.decision("edits") or ()]
    return as_pandas(pa.concat_tables([session.read(Query(TABLES["statements"], STATEMENTS.names)), *edits]))


def _read_edit(session: SessionStore, edit: dict[str, str]) -> pa.Table:
    with reading(path := session.path / "edits" / edit["file"], "a stored edit", "Restore it from a backup."):
        return pq.read_table(path, page_checksum_verification=True).cast(STATEMENTS)


def _merged(rows: pd.DataFrame) -> pd.DataFrame:
    """An export's kept annotations count only once their source is gone, as when it has replaced the raw file."""
    added, kept = rows[rows["says"] == "added"], rows[rows["says"] == "kept"]
    source = [kept["document"], kept["file"].fillna(""), kept["id"].str.slice(stop=-12)]
    orphans = kept[~kept["id"].isin(added["id"]).groupby(source).transform("any")]
    standing = pd.concat([added, orphans]).drop_duplicates("id")
    return standing[~standing["id"].isin(rows["id"][rows["says"] == "removed"])].drop(columns=["says", "document"])


def update_annotations(session: SessionStore) -> Record | None:
    """Run the step if it is out of date. The caller holds the session's lock."""
    if session.is_current("annotate"):
        return None
    rows, earlier = statements(session), None if session.is_damaged("annotations") else session.file("annotations")
    annotations = _merged(rows)
    with session.writing("annotate", session.digests(INPUTS)) as out:
        out.write("annotations", annotations)
        out.write("vocabularies", rows.loc[rows["says"] == "allowed", ["tier", "value"]].drop_duplicates())
        board = tier(annotations, session.settings.tiers.board)[PLACE]
        out.facts["board"] = digest(sorted(board.round(3).astype(str).fillna("").to_numpy().tolist()))
        if earlier and file_digest(earlier) != file_digest(out.file("annotations")):
            before, now = set(pq.read_table(earlier)["id"].to_pylist()), set(annotations["id"])
            if before:
                version = _keep(session, earlier)
                out.note(f"{len(now - before)} added, {len(before - now)} removed; version {version} keeps the earlier")
    return out.record


def _versions(session: SessionStore) -> dict[int, Path]:
    return dict(sorted((int(file.stem), file) for file in session.path.glob("history/[0-9]*.parquet")))


def _keep(session: SessionStore, file: Path) -> int:
    versions = _versions(session)
    if not (last := max(versions, default=0)) or file_digest(versions[last]) != file_digest(file):
        with replacing(session.path / "history" / f"{(last := last + 1)}.parquet") as partial:
            shutil.copyfile(file, partial)
    return last


def earlier_annotations(session: SessionStore) -> pd.DataFrame:
    query, clocks = Query(TABLES["annotations"]), session.clocks()
    parts = {number: as_pandas(query.read(file, clocks)) for number, file in _versions(session).items()}
    rows = pd.concat(parts or {0: as_pandas(query.read(None, clocks))}, names=["version", None])
    return rows.reset_index(0).reset_index(drop=True)


def add_edit(session: SessionStore, rows: pd.DataFrame, source: str) -> None:
    """Store an edit. It replaces an earlier saving of the same file: one of the same export that came from the same
    source, or that has an addition in common with it."""
    document, added = rows["document"].iloc[0], rows["id"][rows["says"] == "added"]

    def is_earlier(edit: dict[str, str]) -> bool:
        return edit["document"] == document and (
            edit["source"] == digest(source) or added.isin(_read_edit(session, edit)["id"].to_pylist()).any()
        )

    name = f"{digest(rows.to_json(double_precision=15))}.parquet"
    with replacing(session.path / "edits" / name) as partial:
        pq.write_table(conform(rows, STATEMENTS), partial, write_page_checksum=True)
    edits = [edit for edit in session.decision("edits") or () if not is_earlier(edit)]
    session.decide("edits", [*edits, {"file": name, "document": document, "source": digest(source)}])


def add_tiers(session: SessionStore, given: pd.DataFrame, replace: bool) -> None:
    rows = _checked(given)
    update_annotations(session)
    stored = session.table("annotations")
    taken = pd.concat(tier(stored, name) for name in rows["tier"].unique())
    if len(taken) and not replace:
        raise MdmError(
            f"{session.name}: already has the tier {listed(map(repr, taken['tier'].unique()))}. "
            "Choose another name, or pass replace=True."
        )
    document = digest([rows.to_json(), session.decision("edits")])[:8]
    rows = rows.assign(id=[f"{document}-{number:012d}" for number in range(len(rows))], says="added")
    add_edit(
        session,
        pd.concat([rows, taken[["id"]].assign(says="removed")], ignore_index=True).assign(document=document),
        "",
    )
    update_annotations(session)


def _checked(given: pd.DataFrame) -> pd.DataFrame:
    if (missing := [name for name in ("tier", "start", "end", "value") if name not in given]) or given.empty:
        cause = f"have no column {listed(missing)}" if missing else "are none"
        raise MdmError(f"the annotations to add {cause}. Give rows with tier, start, end and value.")
    given = given.reset_index(drop=True)
    start, end = (pd.to_numeric(given[name], errors="coerce").astype(float) for name in ("start", "end"))
    in_seconds = all(given[name].dtype.kind not in "mM" for name in ("start", "end"))
    rows = given.filter(["tier", "value", "parent_tier", "participant", "annotator"]).convert_dtypes().astype("string")
    bad = ~(np.isfinite(start + end) & (start < end) & in_seconds) | rows["tier"].fillna("").str.strip().eq("")
    if bad.any():
        raise MdmError(f"row {bad.argmax()} of the annotations needs a tier, and a start before its end, in seconds.")
    return rows.assign(value=rows["value"].fillna(""), device_start=start, device_end=end)
