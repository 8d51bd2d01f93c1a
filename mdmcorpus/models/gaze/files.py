"""Saving and loading gaze models."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.models.archive import Archive
from mdmcorpus.models.catalog import GAZE_CLASSES, imported
from mdmcorpus.models.gaze.base import GazeModel

FILE = Archive("mdm.gaze-model", 1)


def write_models(path: Path, models: Mapping[str, GazeModel], about: Mapping[str, Any]) -> None:
    described, arrays = {}, {}
    for name, model in models.items():
        described[name] = {"class": type(model).__name__, "parameters": model.get_params()}
        for key, value in vars(model).items():
            if key.endswith("_"):
                arrays[f"{name}.{key}"] = np.asarray(value, str if key == "feature_names_in_" else None)
    FILE.write(path, {"about": about, "models": described}, arrays)


def read_models(path: Path) -> tuple[dict[str, GazeModel], dict[str, Any]]:
    with reading(path, "a gaze model", "Name a file that `mdm gaze train` or `save_model` wrote."):
        header, arrays = FILE.read(path)
        models = {
            condition: imported(GAZE_CLASSES[saved["class"]])(**saved["parameters"])
            for condition, saved in header["models"].items()
        }
        for key, value in arrays.items():
            if found := re.fullmatch(r"(\w+)\.([a-z]\w*_)", key):
                setattr(models[found[1]], found[2], value.astype(object) if value.dtype.kind == "U" else value)
        return models, header["about"]


def save_model(model: GazeModel, path: str | os.PathLike[str]) -> None:
    write_models(Path(path), {"all": model}, {})


def load_model(path: str | os.PathLike[str], condition: str = "all") -> GazeModel:
    """A saved estimator. A file with separate models has the conditions `parked` and `driving`."""
    models = read_models(Path(path))[0]
    if condition not in models:
        raise MdmError(f"{path}: has no model for {condition!r}. Choose a condition from: {', '.join(models)}")
    return models[condition]
