"""The `annotate` step: the raw files' annotations, with every edit that was made since.

Raw files, edited exports and DataFrames all become rows of `statements`, whose order does not matter. So edits by
several people add up, and a corpus that is built afresh from the same files has the same annotations.
"""

from concurrent.futures import Executor

import pandas as pd

from mdmcorpus.annotations.statements import ID_DIGITS
from mdmcorpus.graph import sources
from mdmcorpus.graph.inputs import Inputs
from mdmcorpus.store.edits import History
from mdmcorpus.store.records import Output


def annotate(inputs: Inputs, out: Output, pool: Executor) -> None:
    statements = inputs.get(sources.statements)
    annotations = _merged(statements)
    out.write("annotations", annotations)
    out.write("vocabularies", statements.loc[statements["says"] == "allowed", ["tier", "value"]].drop_duplicates())
    if kept := History(out.path.parent).keep_before(out.file("annotations")):
        version, before = kept
        now = set(annotations["id"])
        out.note(f"{len(now - before)} added, {len(before - now)} removed; version {version} keeps the earlier")


def _merged(statements: pd.DataFrame) -> pd.DataFrame:
    """An export's kept annotations count only once their source is gone, as when it has replaced the raw file."""
    added, kept, removed = (statements[statements["says"] == says] for says in ("added", "kept", "removed"))
    source = [kept["document"], kept["file"].fillna(""), kept["id"].str.slice(stop=-ID_DIGITS)]
    has_source = kept["id"].isin(added["id"]).groupby(source).transform("any")
    standing = pd.concat([added, kept[~has_source]]).drop_duplicates("id")
    return standing[~standing["id"].isin(removed["id"])].drop(columns=["says", "document"])
