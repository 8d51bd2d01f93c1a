"""Edits to a session's annotations. The `annotate` step merges them with the raw files'."""

import numpy as np
import pandas as pd

from mdmcorpus.annotations.statements import ID_DIGITS
from mdmcorpus.annotations.tiers import tier
from mdmcorpus.errors import MdmError, listed
from mdmcorpus.query.session import SessionView
from mdmcorpus.store.durable import digest
from mdmcorpus.store.edits import History, read_edit, write_edit
from mdmcorpus.store.facts import Edit
from mdmcorpus.store.reading import Query, as_pandas
from mdmcorpus.store.tables import TABLES

DOCUMENT_DIGITS = 8


def earlier_annotations(session: SessionView) -> pd.DataFrame:
    query, clocks = Query(TABLES["annotations"]), session.clocks()
    versions = History(session.path).versions()
    parts = {number: as_pandas(query.read(file, clocks)) for number, file in versions.items()}
    rows = pd.concat(parts or {0: as_pandas(query.read(None, clocks))}, names=["version", None])
    return rows.reset_index(0).reset_index(drop=True)


def add_edit(session: SessionView, statements: pd.DataFrame, source: str) -> None:
    """Store an edit. It replaces an earlier saving of the same file: one of the same export that came from the same
    source, or that has an addition in common with it. The caller holds the session's lock."""
    new = Edit(file=write_edit(session, statements), document=statements["document"].iloc[0], source=digest(source))
    added = statements["id"][statements["says"] == "added"]

    def is_earlier_saving(edit: Edit) -> bool:
        if edit.document != new.document:
            return False
        return edit.source == new.source or not set(added).isdisjoint(read_edit(session, edit)["id"].to_pylist())

    with session.deciding() as decisions:
        decisions.edits = [*(edit for edit in decisions.edits if not is_earlier_saving(edit)), new]


def add_tiers(session: SessionView, given: pd.DataFrame, replace: bool) -> None:
    """Store rows in session time as an edit. The caller holds the session's lock."""
    rows = _checked(given)
    stored = session.table("annotations")
    replaced = pd.concat(tier(stored, name) for name in rows["tier"].unique())
    if len(replaced) and not replace:
        raise MdmError(
            f"{session.name}: already has the tier {listed(map(repr, replaced['tier'].unique()))}. "
            "Choose another name, or pass replace=True."
        )
    document = digest([rows.to_json(), [edit.file for edit in session.decisions.edits]])[:DOCUMENT_DIGITS]
    added = rows.assign(id=[f"{document}-{number:0{ID_DIGITS}d}" for number in range(len(rows))], says="added")
    removed = replaced[["id"]].assign(says="removed")
    add_edit(session, pd.concat([added, removed], ignore_index=True).assign(document=document), source="")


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
