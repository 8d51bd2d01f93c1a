from enum import StrEnum
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Scheduler, Sessions, running


class Part(StrEnum):
    cap = "cap"


def label(
    sessions: Sessions = None,
    only: Annotated[Part | None, typer.Option(help="Stop after the cap's pose.")] = None,
    rig: Annotated[int | None, typer.Option(metavar="NUMBER", help="Label with this rig from now on.")] = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Label cap pose, cameras, head pose and gaze, as far as the inputs allow."""
    with running(corpus, jobs, scheduler=scheduler) as runner:
        chosen = runner.corpus.sessions(sessions)
        runner.say_unchanged(runner.label(chosen, only and only.value, rig, rig is not None))
