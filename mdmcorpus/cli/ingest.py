from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, RawFolders, running


def ingest(
    raw: RawFolders,
    replace: Annotated[
        bool, typer.Option("--replace", help="Accept that a stored session's recordings are gone.")
    ] = False,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Index raw sessions into the corpus.

    Raw files are never copied or changed. Run it again when files were added, edited or moved.
    """
    with running(corpus, jobs, create=True) as runner:
        runner.say_unchanged(runner.ingest(raw, replace))
