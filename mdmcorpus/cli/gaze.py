from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from mdmcorpus.cli.common import DEFAULT_CORPUS, CorpusFolder, Jobs, Sessions, opened
from mdmcorpus.errors import MdmError
from mdmcorpus.models import catalog

if TYPE_CHECKING:
    import pandas as pd

    from mdmcorpus.models.gaze.dataset import Dataset
    from mdmcorpus.models.gaze.predictor import Predictor
    from mdmcorpus.query.session import SessionView

app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Gaze regions from head pose: train, evaluate and use models."
)

FEWEST_DRIVERS = 5  # below which training warns; a rule of thumb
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

    input_names = [name.strip() for name in inputs.split(",")]
    target_names = [name.strip() for name in targets.split(",")]
    all_names = input_names + target_names
    if len(target_names) > 2 or len(set(all_names)) < len(all_names):
        raise MdmError("--targets takes one or two columns, and no column may be named twice among inputs and targets.")
    columns = Columns(INPUT_SETS.get(inputs, input_names), target_names, normalise)
    data = from_file(table, columns, driver) if table else from_corpus(_labelled(corpus, sessions), columns)
    data = data.complete()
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

    data = _dataset(corpus, sessions, table, inputs, targets, driver, normalise, together)
    models = {}
    for condition, part in data.conditions().items():
        models[condition] = fit_model(make_model(model, gp_samples), part)
        n_drivers = part.rows["driver"].nunique()
        caveat = "; that is too few for its regions to hold for a new driver" if n_drivers < FEWEST_DRIVERS else ""
        print(f"{condition}: trained on {len(part)} frames of {n_drivers} drivers{caveat}")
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
    from mdmcorpus.models.gaze import evaluation
    from mdmcorpus.pipeline.pools import local_pool
    from mdmcorpus.report.evaluation import write_evaluation

    data = _dataset(corpus, sessions, table, inputs, targets, driver, normalise, together)
    with local_pool(jobs) as pool:
        trials = evaluation.evaluate(data, list(dict.fromkeys(model or catalog.MODELS)), gp_samples, pool)
    results = evaluation.summary(trials)
    whole = "sphere" if len(data.columns.targets) == 2 else "circle"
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
    from mdmcorpus.export.owned import write_frame
    from mdmcorpus.models.gaze.predictor import Predictor

    predictor = Predictor.load(model)
    if table:
        rows = _table_predictions(predictor, table, driver)
    else:
        rows = _session_predictions(predictor, _labelled(corpus, sessions), zones)
    write_frame(out, rows)
    print(f"Wrote {out}: {rows['area_95'].count()} of {len(rows)} rows have a prediction")


def _table_predictions(predictor: "Predictor", table: Path, driver: str) -> "pd.DataFrame":
    from mdmcorpus.models.gaze.dataset import from_file

    data = from_file(table, predictor.columns, driver, labelled=False)
    if "all" not in predictor.models and "driving" not in data.rows:
        raise MdmError(f"{table}: has no column 'driving' to choose a model by. Add it, or train with --together.")
    return data.rows.assign(**predictor.predict(data))


def _session_predictions(predictor: "Predictor", sessions: list["SessionView"], rig: Path | None) -> "pd.DataFrame":
    """With the zones of a rig folder, or else of each session's rig."""
    import pandas as pd

    from mdmcorpus.calibrate.folder import RigFolder
    from mdmcorpus.models.gaze.projection import projections
    from mdmcorpus.progress import progress

    parts = []
    for projection in progress(projections(sessions, predictor), "Predicting"):
        zones = (RigFolder(rig) if rig else projection.session.rig).settings.zones
        parts.append(projection.table(zones))
    return pd.concat(parts)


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

    suffix = ".png" if end is None else ".mp4"
    path = out or Path(f"gaze{suffix}")
    if path.suffix.lower() != suffix:
        raise MdmError(f"{path}: must end in {suffix}. A video needs --end, and a picture must not have it.")
    [projection] = projections(_labelled(corpus, [session]), Predictor.load(model))
    if end is None:
        write_picture(projection, at, path)
    else:
        write_overlay(projection, at, end, path)
    print(f"Wrote {path}")
