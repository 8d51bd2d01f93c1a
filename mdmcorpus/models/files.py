"""Model files: a NumPy `.npz` archive of plain arrays, with a JSON header. Nothing in them is code."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from mdmcorpus.errors import MdmError, reading
from mdmcorpus.models.base import GazeModel
from mdmcorpus.models.baselines import DensityNetwork, LinearGaze, NetworkGaze
from mdmcorpus.models.exact_gp import ExactGP
from mdmcorpus.models.gaze_gp import GazeGP
from mdmcorpus.store.durable import replacing

KIND, FORMAT = "mdm.gaze-model", 1
MAX_BYTES = 2**32
CLASSES = {kind.__name__: kind for kind in (GazeGP, ExactGP, LinearGaze, NetworkGaze, DensityNetwork)}


def write_models(path: Path, models: Mapping[str, GazeModel], about: Mapping[str, Any]) -> None:
    if path.exists():
        with reading(path, "an earlier model to replace", "Move it away, or choose another name."):
            _header(path)
    header: dict[str, Any] = {"kind": KIND, "format": FORMAT, "about": about, "models": {}}
    arrays = {}
    for name, model in models.items():
        header["models"][name] = {"class": type(model).__name__, "parameters": model.get_params()}
        for key, value in vars(model).items():
            if key.endswith("_"):
                arrays[f"{name}.{key}"] = np.asarray(value, str if key == "feature_names_in_" else None)
    with replacing(path) as partial, partial.open("wb") as file:
        text = json.dumps(header, default=lambda value: value.tolist())
        np.savez_compressed(file, allow_pickle=False, header=text, **arrays)


def _header(path: Path) -> dict[str, Any]:
    with ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise ValueError("it unpacks to more than the limit of 4 GB")
        header = json.loads(str(np.load(archive.open("header.npy"))))
    if header["kind"] != KIND:
        raise ValueError("it is not a model file")
    if header["format"] != FORMAT:
        raise MdmError(f"{path}: is in format {header['format']}, and this release reads {FORMAT}. Upgrade mdmcorpus.")
    return header


def read_models(path: Path) -> tuple[dict[str, GazeModel], dict[str, Any]]:
    with reading(path, "a gaze model", "Name a file that `mdm gaze train` or `save_model` wrote."):
        header, models = _header(path), {}
        with np.load(path) as archive:
            for name, own in header["models"].items():
                models[name] = CLASSES[own["class"]](**own["parameters"])
                for key in (
                    key for key in archive if key.startswith(f"{name}.") and re.fullmatch(r"\w+\.[a-z]\w*_", key)
                ):
                    value = archive[key]
                    setattr(models[name], key.split(".")[1], value.astype(object) if value.dtype.kind == "U" else value)
        return models, header["about"]


def save_model(model: GazeModel, path: str | os.PathLike[str]) -> None:
    write_models(Path(path), {"all": model}, {})


def load_model(path: str | os.PathLike[str], condition: str = "all") -> GazeModel:
    """A saved estimator. A file with separate models has the conditions `parked` and `driving`."""
    models = read_models(Path(path))[0]
    if condition not in models:
        raise MdmError(f"{path}: has no model for {condition!r}. Choose a condition from: {', '.join(models)}")
    return models[condition]
