"""Gaze regions from head pose, as scikit-learn estimators; and head pose from point clouds, which needs PyTorch."""

from importlib import import_module
from typing import Any

from mdmcorpus.errors import extra

_GAZE = {
    "DensityNetwork": "baselines",
    "ExactGP": "exact_gp",
    "GazeGP": "gaze_gp",
    "LinearGaze": "baselines",
    "NetworkGaze": "baselines",
    "load_model": "files",
    "save_model": "files",
}
_HEAD = {"HeadPoseDataset": "dataset", "PointCloudPose": "network"}
__all__ = ["DensityNetwork", "ExactGP", "GazeGP", "LinearGaze", "NetworkGaze", "load_model", "save_model"]


def __getattr__(name: str) -> Any:
    """Each is imported on first use, since scikit-learn and PyTorch take seconds to load."""
    if name in _HEAD:
        extra("torch", "learn", name)
        return getattr(import_module(f"{__name__}.head.{_HEAD[name]}"), name)
    if name in _GAZE:
        return getattr(import_module(f"{__name__}.gaze.{_GAZE[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*_GAZE, *_HEAD]
