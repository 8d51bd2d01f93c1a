"""Options and set-up that the verbs share."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.errors import MdmError

if TYPE_CHECKING:
    from mdmcorpus.pipeline.runner import Runner
    from mdmcorpus.query.session import SessionView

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
RawFolders = Annotated[
    list[Path],
    typer.Argument(help="Raw session folders, each a session of its name; or edited files from `mdm export --elan`."),
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Cores to use; all by default.")]
Seed = Annotated[int, typer.Option(min=0, help="Of whatever is drawn at random.")]
Shares = Annotated[tuple[float, float, float], typer.Option(help="Of the drivers in train, validation and test.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's cluster; or name its scheduler file."),
]


def say(message: str) -> None:
    sys.stdout.write(f"{message}\n")  # in one piece, since sessions report side by side


def complain(message: str) -> None:
    sys.stderr.write(f"error: {message}\n")


def opened(corpus: Path, names: list[str] | None, table: str, remedy: str) -> list["SessionView"]:
    """The sessions that are named; else all that have a table."""
    from mdmcorpus.query.corpus import CorpusView

    sessions = [session for session in CorpusView.open(corpus).sessions(names) if names or session.file(table)]
    if not sessions:
        raise MdmError(f"{corpus}: no session has the table {table!r} yet. {remedy}")
    return sessions


@contextmanager
def running(
    corpus: Path, jobs: int | None = None, create: bool = False, scheduler: str | None = None
) -> Iterator["Runner"]:
    """A runner for a corpus. If it reported a failure, the command exits with 1."""
    from mdmcorpus.pipeline.pools import cluster_pool, local_pool
    from mdmcorpus.pipeline.runner import Runner
    from mdmcorpus.query.corpus import CorpusView

    store = CorpusView(corpus) if create else CorpusView.open(corpus)
    if scheduler:
        store.create()
    with cluster_pool(scheduler, store.path) if scheduler else local_pool(jobs) as pool:
        runner = Runner(store, pool, say, complain)
        yield runner
    if runner.failed:
        raise typer.Exit(1)
