from pathlib import Path
from typing import Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, running


def calibrate(
    rig: Annotated[Path, typer.Argument(help="A folder with rig.toml, cap.mp4, survey/ and reference/.")],
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Build the cap model and the cabin map.

    Each calibration is a new, numbered rig. Sessions that are already labelled keep theirs.
    """
    with running(corpus, jobs, create=True) as runner:
        runner.calibrate(rig)
