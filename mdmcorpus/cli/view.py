import math
from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, running
from mdmcorpus.errors import MdmError


def view(
    session: Annotated[str | None, typer.Argument(help="The session's name, if the corpus has several.")] = None,
    start: Annotated[float, typer.Option(help="The session time to start at.")] = 0,
    end: Annotated[float, typer.Option(show_default=False, help="The session time to end at.")] = math.inf,
    fps: Annotated[
        float | None, typer.Option(min=0.01, help="Pictures a second; by default up to 2000 in all.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write this .rrd file, and open no window.")] = None,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Play a session back in Rerun: videos, point cloud, cabin, head, gaze, CAN and annotations."""
    from mdmcorpus.report.playback import play

    with running(corpus, jobs) as runner:
        if session is None and len(runner.corpus) != 1:
            raise MdmError(f"{corpus}: has {len(runner.corpus)} sessions. Name one: mdm view SESSION")
        play(runner.corpus[session or next(iter(runner.corpus))], start, end, fps, out, runner.pool)
    if out:
        print(f"Wrote {out}. Open it with: rerun {out}")
