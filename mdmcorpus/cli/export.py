import inspect
from pathlib import Path
from typing import Annotated, Any

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Seed, Sessions, Shares, running
from mdmcorpus.errors import MdmError
from mdmcorpus.export.catalog import EXPORTS, Export

ExportFolder = Annotated[Path, typer.Option(help="The folder to export to.")]


def _flag(name: str, about: str) -> object:
    return typer.Option(f"--{name}", help=about)


def _options(exports: list[Export], conjunction: str) -> str:
    *others, last = [f"--{kind.option}" for kind in exports]
    return f"{', '.join(others)} {conjunction} {last}" if others else last


TABLE_OPTIONS = _options([kind for kind in EXPORTS if kind.takes_tables], "or")


def export(
    sessions: Sessions = None,
    *,
    proxies: Annotated[
        bool, _flag("proxies", "With --elan: link small, joined, aligned copies of the videos.")
    ] = False,
    table: Annotated[list[str] | None, typer.Option(help=f"With {TABLE_OPTIONS}: only this table; repeatable.")] = None,
    every: Annotated[int, typer.Option(min=1, help="With --samples: take one frame in so many.")] = 10,
    shares: Shares = (0.6, 0.2, 0.2),
    seed: Seed = 0,
    anonymise: Annotated[bool, _flag("anonymise", "Rename drivers and sessions; drop dates and free text.")] = False,
    gps: Annotated[bool, _flag("gps", "Keep the signals that give the car's position.")] = False,
    out: ExportFolder = Path("export"),
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
    **given: Any,
) -> None:
    """Write tables, training samples or ELAN files for use outside the corpus."""
    from mdmcorpus.export.request import Request
    from mdmcorpus.export.sharing import Sharing

    given["elan"] |= proxies
    wanted = [kind for kind in EXPORTS if given[kind.option]]
    if not wanted:
        raise MdmError(f"say what to export: {_options(list(EXPORTS), 'or')}")
    if anonymise and (with_media := [kind for kind in wanted if kind.has_media]):
        raise MdmError(f"an anonymised export holds no media. Leave out {_options(with_media, 'and')}, or --anonymise.")
    if table and not any(kind.takes_tables for kind in wanted):
        raise MdmError(f"--table chooses only for {TABLE_OPTIONS}. Add one of them, or leave it out.")
    with running(corpus, jobs) as runner:
        sharing = Sharing(runner.corpus, gps, anonymise)
        views = sharing.views(sessions, out)
        request = Request(sharing, views, out, runner.pool, runner.fail, table or (), every, shares, seed, proxies)
        said = set()
        for line in (line for kind in wanted for line in kind.run(request, given[kind.option])):
            if line not in said:  # several exports may lack the same thing
                print(line)
                said.add(line)


def _parameter(kind: Export) -> inspect.Parameter:
    keyword = inspect.Parameter.KEYWORD_ONLY
    if kind.takes_stream:
        stream = Annotated[str | None, typer.Option(metavar="STREAM", help=kind.about)]
        return inspect.Parameter(kind.option, keyword, default=None, annotation=stream)
    return inspect.Parameter(
        kind.option, keyword, default=False, annotation=Annotated[bool, _flag(kind.option, kind.about)]
    )


# Typer takes a command's options from its signature, so there an option for each export stands in for `**given`.
_sessions, *_settings, _given = inspect.signature(export).parameters.values()
vars(export)["__signature__"] = inspect.Signature([_sessions, *map(_parameter, EXPORTS), *_settings])
