from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions
from mdmcorpus.errors import MdmError

ExportFolder = Annotated[Path, typer.Option(help="The folder to export to.")]


def export(
    sessions: Sessions = None,
    parquet: Annotated[bool, typer.Option("--parquet", help="Every table, as OUT/<table>/.")] = False,
    training: Annotated[bool, typer.Option("--training", help="Head pose with gaze, as OUT/training/.")] = False,
    out: ExportFolder = Path("export"),
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Write tables for use outside the corpus."""
    from mdmcorpus.export.parquet import export_parquet, export_training
    from mdmcorpus.store.corpus import open_corpus

    if not (parquet or training):
        raise MdmError("say what to export: mdm export --parquet, or --training")
    store = open_corpus(corpus)
    for wanted, write in ((parquet, export_parquet), (training, export_training)):
        for line in write(store, store.sessions(sessions), out) if wanted else ():
            print(line)
