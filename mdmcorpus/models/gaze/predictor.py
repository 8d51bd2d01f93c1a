"""Trained models together with the columns that they read: what `mdm gaze train` saves."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mdmcorpus.errors import MdmError, reading, unknown
from mdmcorpus.models.catalog import MODELS, imported
from mdmcorpus.models.gaze.base import GazeModel
from mdmcorpus.models.gaze.dataset import Columns, Dataset
from mdmcorpus.models.gaze.files import read_models, write_models
from mdmcorpus.models.gaze.regions import sphere_share

FEWEST_FRAMES = 20  # to train on; about three for each coefficient of a linear model of six inputs


def make_model(name: str, gp_samples: int) -> GazeModel:
    """The untrained estimator for a choice of `--model`. One that trains on a subsample takes `gp_samples` rows."""
    if name not in MODELS:
        raise unknown("model", name, MODELS)
    model = imported(MODELS[name].location)(**MODELS[name].parameters)
    return model.set_params(max_samples=gp_samples) if "max_samples" in model.get_params() else model


def fit_model(model: GazeModel, data: Dataset, development: Dataset | None = None) -> GazeModel:
    if len(data) < FEWEST_FRAMES:
        raise MdmError(
            f"only {len(data)} frames have every input and target, and a model needs {FEWEST_FRAMES}. Add more."
        )
    held_out = (development.inputs, development.targets) if development else None
    glances = data.rows.get("glance")
    return model.fit(data.inputs, data.targets, data.rows["driver"], glances=glances, development=held_out)


@dataclass(frozen=True)
class Predictor:
    models: dict[str, GazeModel]  # by condition
    columns: Columns

    @classmethod
    def load(cls, path: Path) -> "Predictor":
        models, about = read_models(path)
        with reading(path, "a model with named columns", "Train it with `mdm gaze train`, or use it from Python."):
            return cls(models, Columns(**about))

    def save(self, path: Path) -> None:
        write_models(path, self.models, asdict(self.columns))

    def predict(self, data: Dataset) -> pd.DataFrame:
        """Each target's `_mean` and `_sd`, and the 95% region's share of the sphere. Null where no model applies."""
        names = [f"{target}_{part}" for part in ("mean", "sd") for target in self.columns.targets]
        values = np.full((len(data), len(names) + 1), np.nan)
        for condition, model in self.models.items():
            rows = data.is_in(condition)
            mean, sd = model.predict(data.inputs[rows], return_std=True)
            values[rows] = np.column_stack([mean, sd, sphere_share(mean, sd, model.radius(0.95))])
        return pd.DataFrame(values, data.rows.index, [*names, "area_95"])
