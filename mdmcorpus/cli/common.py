"""Options and set-up that the verbs share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from mdmcorpus.pipeline.runner import Runner

DEFAULT_CORPUS = Path("corpus")


def _corpus_folder(context: typer.Context, given: Path) -> Path:
    """`--corpus` may stand before or after the verb."""
    source = context.get_parameter_source("corpus")
    if source and source.name == "DEFAULT":
        given = Path(context.find_root().params.get("corpus") or os.environ.get("MDM_CORPUS") or given)
    return given.expanduser()


CorpusFolder = Annotated[
    Path,
    typer.Option(
        callback=_corpus_folder, show_default=False, help="The corpus folder; else MDM_CORPUS, else ./corpus."
    ),
]
Sessions = Annotated[list[str] | None, typer.Argument(show_default=False, help="Session names; all if none is given.")]
RawFolders = Annotated[list[Path], typer.Argument(help="Raw session folders. Each becomes a session of its name.")]
Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use; all by default.")]


def complain(message: str) -> None:
    print(f"error: {message}", file=sys.stderr)


@contextmanager
def running(corpus: Path, jobs: int | None = None, create: bool = False) -> Iterator["Runner"]:
    """A runner for a corpus. If it reported a failure, the command exits with 1."""
    from mdmcorpus.pipeline.runner import Runner, local_pool
    from mdmcorpus.store.corpus import Corpus, open_corpus

    with local_pool(jobs) as pool:
        runner = Runner(Corpus(corpus) if create else open_corpus(corpus), pool, print, complain)
        yield runner
    if runner.failed:
        raise typer.Exit(1)
