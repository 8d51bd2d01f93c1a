from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, RawFolders, running
from mdmcorpus.cli.export import ExportFolder

if TYPE_CHECKING:
    from mdmcorpus.store.corpus import Session


def run(
    raw: RawFolders,
    rig: Annotated[Path | None, typer.Option(help="A rig folder to calibrate and to label new sessions with.")] = None,
    out: ExportFolder = Path("export"),
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Ingest, sync, calibrate, label and export, skipping what is up to date."""
    from mdmcorpus.export.parquet import export_parquet

    with running(corpus, jobs, create=True) as runner:
        sessions = runner.each(raw, runner.ingest)
        number = runner.calibrate(rig) if rig and sessions else None
        has_rig = bool(runner.corpus.versions("rig"))

        def process(session: "Session") -> "Session":
            return runner.label(session, rig=number) if has_rig or session.decision("rig") else runner.sync(session)

        runner.say_unchanged(runner.each(sessions, process))
        if sessions and not has_rig:
            print("There is no rig, so nothing was labelled. To label, add: --rig RIG")
        for line in export_parquet(runner.corpus, runner.corpus.sessions(), out) if sessions else ():
            print(line)
