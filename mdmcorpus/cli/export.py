from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions
from mdmcorpus.errors import MdmError

ExportFolder = Annotated[Path, typer.Option(help="The folder to export to.")]


def export(
    sessions: Sessions = None,
    parquet: Annotated[bool, typer.Option("--parquet", help="Every table, as OUT/<table>/.")] = False,
    out: ExportFolder = Path("export"),
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Write tables for use outside the corpus."""
    from mdmcorpus.export.parquet import export_parquet
    from mdmcorpus.store.corpus import open_corpus

    if not parquet:
        raise MdmError("say what to export: mdm export --parquet")
    store = open_corpus(corpus)
    for line in export_parquet(store, store.sessions(sessions), out):
        print(line)
