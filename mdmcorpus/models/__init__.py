"""Gaze regions from head pose, as scikit-learn estimators."""

from mdmcorpus.models.baselines import DensityNetwork, LinearGaze, NetworkGaze
from mdmcorpus.models.exact_gp import ExactGP
from mdmcorpus.models.files import load_model, save_model
from mdmcorpus.models.gaze_gp import GazeGP

__all__ = ["DensityNetwork", "ExactGP", "GazeGP", "LinearGaze", "NetworkGaze", "load_model", "save_model"]
