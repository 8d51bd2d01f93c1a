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
    from mdmcorpus.export.request import Request
    from mdmcorpus.export.sharing import Sharing

    with running(corpus, jobs, create=True, scheduler=scheduler) as runner:
        if not (sessions := runner.ingest(raw)):
            return
        number = runner.calibrate(rig.absolute() if scheduler else rig) if rig else None
        has_rig = bool(runner.corpus.numbered("rig"))
        rigged = [session for session in sessions if has_rig or session.decisions.rig]
        done = runner.label(rigged, rig=number) + runner.sync([one for one in sessions if one not in rigged])
        runner.say_unchanged(done)
        if not has_rig:
            print("There is no rig, so nothing was labelled. To label, add: --rig RIG")
        sharing = Sharing(runner.corpus)
        for line in export_parquet(Request(sharing, sharing.views(None, out), out, runner.pool, runner.fail)):
            print(line)
