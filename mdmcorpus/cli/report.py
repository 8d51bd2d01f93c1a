from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Sessions, opened


def report(
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The folder for the pages.")] = Path("report"),
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Write pages that show the corpus and each session, and open offline."""
    from mdmcorpus.pipeline.pools import cores
    from mdmcorpus.report.pages import write_report

    write_report(opened(corpus, sessions, "files", "Run: mdm ingest RAW"), out, jobs or cores())
    print(f"Wrote {out / 'index.html'}")
