from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder

if TYPE_CHECKING:
    from mdmcorpus.analysis.estimates import Estimates

ScoresFolder = Annotated[Path, typer.Option(help="The folder for the tables and the figure.")]
Absolute = Annotated[bool, typer.Option("--absolute", help="Remove no mean rotation for each driver.")]


def benchmark(
    files: Annotated[
        list[Path], typer.Argument(help="Each estimator's table; or OpenFace's CSV files, or their folder.")
    ],
    out: ScoresFolder = Path("benchmark"),
    session: Annotated[str | None, typer.Option(help="The session, for a file that does not say.")] = None,
    stream: Annotated[
        str | None, typer.Option(help="The camera whose frames a file counts, if it does not say; else the cap's.")
    ] = None,
    absolute: Absolute = False,
    max_sd: Annotated[
        float | None, typer.Option(min=0, help="Leave out labels whose rotation_sd is over this; 1 degree by default.")
    ] = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Score head-pose estimators against the corpus's labels."""
    from mdmcorpus.analysis.estimates import read_estimators
    from mdmcorpus.query.corpus import CorpusView

    estimators = read_estimators(files, CorpusView.open(corpus), session, stream)
    score(estimators, absolute, max_sd, out)


def score(estimators: dict[str, list["Estimates"]], absolute: bool, max_sd: float | None, out: Path) -> None:
    from mdmcorpus.analysis.benchmark import benchmark
    from mdmcorpus.analysis.frame_labels import TRUSTED_SD
    from mdmcorpus.report.benchmark import write_benchmark

    table = benchmark(estimators, absolute, TRUSTED_SD if max_sd is None else max_sd)
    print(write_benchmark(table, out))
