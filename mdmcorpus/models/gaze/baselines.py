"""The gaze paper's baselines."""

from typing import Any

import numpy as np

from mdmcorpus.models.gaze.base import Data, GazeModel, with_ones
from mdmcorpus.models.gaze.network import network_outputs, train_networks


class LinearGaze(GazeModel):
    """Linear regression, with the training data's RMS error as its standard deviation."""

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.coefficients_ = np.linalg.lstsq(with_ones(X), y)[0]
        self.sd_ = (y - with_ones(X) @ self.coefficients_).std(0)

    def _predict(self, X: np.ndarray) -> Data:
        mean = with_ones(X) @ self.coefficients_
        return mean, self.sd_ + 0 * mean


class NetworkGaze(GazeModel):
    """The 12-12 network on squared error, with the training data's RMS error as its standard deviation."""

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.networks_ = train_networks(X, y, development, False, self.random_state)
        self.sd_ = np.sqrt(((y - network_outputs(self.networks_, X)[0]) ** 2).mean(0))

    def _predict(self, X: np.ndarray) -> Data:
        mean = network_outputs(self.networks_, X)[0]
        return mean, self.sd_ + 0 * mean


class DensityNetwork(NetworkGaze):
    """The 12-12 network on Gaussian log loss, which learns a standard deviation for each head pose."""

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.networks_ = train_networks(X, y, development, True, self.random_state)

    def _predict(self, X: np.ndarray) -> Data:
        mean, log_sd = network_outputs(self.networks_, X)
        return mean, np.exp(log_sd.clip(-30, 30))
