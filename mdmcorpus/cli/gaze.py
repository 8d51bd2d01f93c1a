from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Sessions, opened
from mdmcorpus.errors import MdmError
from mdmcorpus.models import catalog

if TYPE_CHECKING:
    from mdmcorpus.models.gaze.dataset import Dataset
    from mdmcorpus.query.session import SessionView

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Gaze regions from head pose: train, evaluate and use models."
)

MODEL_NAMES = f"One of {', '.join(catalog.MODELS)}"
Table = Annotated[Path | None, typer.Option(help="A CSV or Parquet table to use in place of the corpus.")]
Inputs = Annotated[str, typer.Option(help="pose, picture, orientation, or column names with commas between.")]
Targets = Annotated[str, typer.Option(help="The columns of the horizontal and vertical angle, or of one; in degrees.")]
Driver = Annotated[str, typer.Option(help="The table's column that names the driver.")]
Normalise = Annotated[bool, typer.Option("--normalise", help="Take each driver's mean pose from the inputs.")]
Together = Annotated[bool, typer.Option("--together", help="One model for parked and driving, not one for each.")]
Samples = Annotated[int, typer.Option(min=20, max=10_000, help="The frames that an exact GP trains on.")]
Zones = Annotated[Path | None, typer.Option(help="A rig folder whose zones replace those of the sessions' rigs.")]
ModelFile = Annotated[Path, typer.Argument(help="A file from `mdm gaze train`.")]


def _labelled(corpus: Path, names: list[str] | None) -> list["SessionView"]:
    return opened(corpus, names, "head_pose", "Run `mdm label`, or give a --table.")


def _dataset(
    corpus: Path,
    sessions: list[str] | None,
    table: Path | None,
    inputs: str,
    targets: str,
    driver: str,
    normalise: bool,
    together: bool,
) -> "Dataset":
    from mdmcorpus.models.gaze.dataset import INPUT_SETS, Columns, Dataset, from_corpus, from_file

    given, angles = ([name.strip() for name in text.split(",")] for text in (inputs, targets))
    if len(angles) > 2 or len({*given, *angles}) < len(given + angles):
        raise MdmError("--targets takes one or two columns, and no column may be named twice among inputs and targets.")
    columns = Columns(INPUT_SETS.get(inputs, given), angles, normalise)
    data = (
        from_file(table, columns, driver) if table else from_corpus(_labelled(corpus, sessions), columns)
    ).complete()
    return Dataset(data.rows.drop(columns="driving", errors="ignore"), columns) if together else data


@app.command()
def train(
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The model file to write.")] = Path("gaze.npz"),
    model: Annotated[str, typer.Option(help=f"{MODEL_NAMES}.")] = "default",
    table: Table = None,
    inputs: Inputs = "pose",
    targets: Targets = "azimuth,elevation",
    driver: Driver = "driver",
    normalise: Normalise = False,
    together: Together = False,
    gp_samples: Samples = 2000,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Train a model of where a driver looks, given the head's pose."""
    from mdmcorpus.models.gaze.predictor import Predictor, fit_model, make_model

    data, models = _dataset(corpus, sessions, table, inputs, targets, driver, normalise, together), {}
    for condition, own in data.conditions().items():
        models[condition], drivers = fit_model(make_model(model, gp_samples), own), own.rows["driver"].nunique()
        few = "; that is too few for its regions to hold for a new driver" * (drivers < 5)
        print(f"{condition}: trained on {len(own)} frames of {drivers} drivers{few}")
    Predictor(models, data.columns).save(out)
    print(f"Wrote {out}")


@app.command()
def evaluate(
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The folder for the tables and figures.")] = Path("gaze-evaluation"),
    model: Annotated[
        list[str] | None, typer.Option(help=f"{MODEL_NAMES}. Repeat it for several; all by default.")
    ] = None,
    table: Table = None,
    inputs: Inputs = "pose",
    targets: Targets = "azimuth,elevation",
    driver: Driver = "driver",
    normalise: Normalise = False,
    together: Together = False,
    gp_samples: Samples = 600,
    jobs: Jobs = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Compare models, leaving one driver out at a time."""
    from mdmcorpus.models.catalog import MODELS
    from mdmcorpus.models.gaze import evaluation
    from mdmcorpus.pipeline.pools import local_pool
    from mdmcorpus.report.evaluation import write_evaluation

    data = _dataset(corpus, sessions, table, inputs, targets, driver, normalise, together)
    with local_pool(jobs) as pool:
        trials = evaluation.evaluate(data, list(dict.fromkeys(model or MODELS)), gp_samples, pool)
    results, whole = evaluation.summary(trials), "sphere" if len(data.columns.targets) == 2 else "circle"
    write_evaluation(trials, results, whole, out)
    shown = results[results["share"] == 1].set_index(["condition", "model", "inputs"])
    percent = (100 * shown.filter(regex="%$")).rename(columns=lambda name: name.replace("_", " "))
    print(percent.join(shown[["calibration_area", "log_loss"]]).round(3).to_string())
    print(
        f"Areas are % of the {whole}. Exact GPs trained on up to {gp_samples} frames. Wrote {out}, "
        "with the spread over drivers."
    )


@app.command()
def predict(
    model: ModelFile,
    sessions: Sessions = None,
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")] = Path("gaze-predictions.parquet"),
    table: Table = None,
    driver: Driver = "driver",
    zones: Zones = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Predict each frame's gaze region, and the probability of each zone of the rig."""
    import pandas as pd

    from mdmcorpus.calibrate.folder import RigFolder
    from mdmcorpus.export.owned import write_frame
    from mdmcorpus.models.gaze.dataset import TARGETS, from_file
    from mdmcorpus.models.gaze.predictor import Predictor
    from mdmcorpus.models.gaze.projection import projections
    from mdmcorpus.progress import progress

    predictor, parts = Predictor.load(model), []
    if table:
        data = from_file(table, predictor.columns, driver, labelled=False)
        if "all" not in predictor.models and "driving" not in data.rows:
            raise MdmError(f"{table}: has no column 'driving' to choose a model by. Add it, or train with --together.")
        parts.append(data.rows.assign(**predictor.predict(data)))
    for own in progress(projections(_labelled(corpus, sessions), predictor), "Predicting") if not table else ():
        named = (RigFolder(zones) if zones else own.session.rig).settings.zones
        shares = [own.zones(named)] if named and predictor.columns.targets == TARGETS else []
        parts.append(pd.concat([own.data.rows[["session", "frame", "t", "driving"]], own.predictions, *shares], axis=1))
    write_frame(out, rows := pd.concat(parts))
    print(f"Wrote {out}: {rows['area_95'].count()} of {len(rows)} rows have a prediction")


@app.command()
def project(
    model: ModelFile,
    session: Annotated[str, typer.Argument(help="The session's name.")],
    at: Annotated[
        float, typer.Option("--at", "--start", help="The session time of the picture, or of the video's start.")
    ],
    end: Annotated[float | None, typer.Option(help="Write a video of the road up to this time.")] = None,
    out: Annotated[Path | None, typer.Option(help="The file to write; gaze.png or gaze.mp4 by default.")] = None,
    corpus: CorpusFolder = DEFAULT_CORPUS,
) -> None:
    """Draw the gaze region on the windshield and the road camera."""
    from mdmcorpus.models.gaze.predictor import Predictor
    from mdmcorpus.models.gaze.projection import projections
    from mdmcorpus.report.projection import write_overlay, write_picture

    path = out or Path("gaze.png" if end is None else "gaze.mp4")
    if path.suffix.lower() != (suffix := ".png" if end is None else ".mp4"):
        raise MdmError(f"{path}: must end in {suffix}. A video needs --end, and a picture must not have it.")
    [own] = projections(_labelled(corpus, [session]), Predictor.load(model))
    if end is None:
        write_picture(own, at, path)
    else:
        write_overlay(own, at, end, path)
    print(f"Wrote {path}")
