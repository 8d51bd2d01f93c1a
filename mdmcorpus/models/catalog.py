"""Every model, declared once. The public names, the classes of model files, `--model` and the figures follow this.

To add a gaze model, subclass `GazeModel` and give it an entry in `MODELS`. Classes are named here and imported on
first use, because `mdm --help` reads this module and must not wait for scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any


@dataclass(frozen=True)
class Model:
    """A choice of `--model`."""

    location: str  # of its class, as "module.Class" within this package. Model files store the class's name.
    colour: str  # in every figure
    parameters: Mapping[str, Any] = field(default_factory=dict)
    studied: bool = False  # whether evaluation also runs it with fewer inputs, and with less data


def _exact_gp(mean: str, ard: bool, colour: str, studied: bool = False) -> Model:
    return Model("gaze.exact_gp.ExactGP", colour, {"mean": mean, "ard": ard}, studied)


MODELS = {
    "default": Model("gaze.gaze_gp.GazeGP", "black", studied=True),
    "linear": Model("gaze.baselines.LinearGaze", "#1f77b4"),
    "network": Model("gaze.baselines.NetworkGaze", "#ff7f0e"),
    "density": Model("gaze.baselines.DensityNetwork", "#2ca02c"),
    "gp-zero": _exact_gp("zero", ard=False, colour="#d62728"),
    "gp-zero-ard": _exact_gp("zero", ard=True, colour="#ff9896"),
    "gp-constant": _exact_gp("constant", ard=False, colour="#9467bd"),
    "gp-constant-ard": _exact_gp("constant", ard=True, colour="#c5b0d5"),
    "gp-linear": _exact_gp("linear", ard=False, colour="#8c564b"),
    "gp-linear-ard": _exact_gp("linear", ard=True, colour="#c49c94", studied=True),
    "gp-neural": _exact_gp("neural", ard=False, colour="#e377c2", studied=True),
    "gp-neural-ard": _exact_gp("neural", ard=True, colour="#f7b6d2"),
}


def _by_name(*locations: str) -> dict[str, str]:
    return {location.rpartition(".")[2]: location for location in locations}


GAZE_CLASSES = _by_name(*(model.location for model in MODELS.values()))
PUBLIC = GAZE_CLASSES | _by_name("gaze.files.load_model", "gaze.files.save_model")
PUBLIC_WITH_TORCH = _by_name("head.dataset.HeadPoseDataset", "head.network.PointCloudPose")


def imported(location: str) -> Any:
    module, _, name = location.rpartition(".")
    return getattr(import_module(f"mdmcorpus.models.{module}"), name)
