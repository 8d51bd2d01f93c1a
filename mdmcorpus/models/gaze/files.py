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
LEARNT_ARRAY = re.compile(r"(?P<condition>\w+)\.(?P<attribute>[a-z]\w*_)")  # so a file can set nothing else


def write_models(path: Path, models: Mapping[str, GazeModel], about: Mapping[str, Any]) -> None:
    """Write a model for each condition. `about` goes into the header."""
    described = {}
    arrays = {}
    for condition, model in models.items():
        described[condition] = {"class": type(model).__name__, "parameters": model.get_params()}
        for attribute, value in vars(model).items():
            if attribute.endswith("_"):
                # scikit-learn keeps the columns' names as objects, which only a pickle could hold.
                arrays[f"{condition}.{attribute}"] = np.asarray(
                    value, str if attribute == "feature_names_in_" else None
                )
    FILE.write(path, {"about": about, "models": described}, arrays)


def read_models(path: Path) -> tuple[dict[str, GazeModel], dict[str, Any]]:
    """The model of each condition, and the header's `about`."""
    with reading(path, "a gaze model", "Name a file that `mdm gaze train` or `save_model` wrote."):
        header, arrays = FILE.read(path)
        models = {
            condition: imported(GAZE_CLASSES[saved["class"]])(**saved["parameters"])
            for condition, saved in header["models"].items()
        }
        for key, array in arrays.items():
            if found := LEARNT_ARRAY.fullmatch(key):
                value = array.astype(object) if array.dtype.kind == "U" else array
                setattr(models[found["condition"]], found["attribute"], value)
        return models, header["about"]


def save_model(model: GazeModel, path: str | os.PathLike[str]) -> None:
    """Write a gaze estimator to a NumPy archive, which holds no code.

    Args:
        model: A fitted estimator of this package.
        path: The file to write, usually named `.npz`. An earlier gaze model there is replaced.

    Raises:
        MdmError: If another kind of file is in its place.
    """
    write_models(Path(path), {"all": model}, {})


def load_model(path: str | os.PathLike[str], condition: str = "all") -> GazeModel:
    """Read a gaze estimator.

    Args:
        path: A file that `save_model` or `mdm gaze train` wrote.
        condition: `all`; or `parked` or `driving`, for a file with a model for each.

    Returns:
        The fitted estimator.

    Raises:
        MdmError: If the file is not a gaze model of a format that this release reads, or lacks the condition.
    """
    models, _ = read_models(Path(path))
    if condition not in models:
        raise MdmError(f"{path}: has no model for {condition!r}. Choose a condition from: {', '.join(models)}")
    return models[condition]
