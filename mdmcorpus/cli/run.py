from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, RawFolders, Scheduler, running
from mdmcorpus.cli.export import ExportFolder


def run(
    raw: RawFolders,
    rig: Annotated[Path | None, typer.Option(help="A rig folder to calibrate and to label new sessions with.")] = None,
    out: ExportFolder = Path("export"),
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Ingest, sync, calibrate, label and export, skipping what is up to date."""
    from mdmcorpus.export.parquet import export_parquet
    from mdmcorpus.export.sharing import Sharing

    with running(corpus, jobs, create=True, scheduler=scheduler) as runner:
        if not (sessions := runner.ingest(raw)):
            return
        number = runner.calibrate(rig.absolute() if scheduler else rig) if rig else None
        has_rig = bool(runner.corpus.versions("rig"))
        rigged = [session for session in sessions if has_rig or session.decision("rig")]
        done = runner.label(rigged, rig=number) + runner.sync([one for one in sessions if one not in rigged])
        runner.say_unchanged(done)
        if not has_rig:
            print("There is no rig, so nothing was labelled. To label, add: --rig RIG")
        for line in export_parquet(Sharing(runner.corpus).views(None, out), out, runner.pool.sessions):
            print(line)
