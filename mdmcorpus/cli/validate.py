from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Sessions


def validate(
    sessions: Sessions = None,
    repair: Annotated[bool, typer.Option("--repair", help="Drop damaged tables, so that they are made again.")] = False,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Check every stored table and annotation, and list the problems."""
    from mdmcorpus.analysis.validation import validate_corpus
    from mdmcorpus.query.corpus import CorpusView

    found = list(validate_corpus(CorpusView.open(corpus), sessions, repair))
    print("\n".join(found) or "No problems found.")
    if found:
        raise typer.Exit(1)
