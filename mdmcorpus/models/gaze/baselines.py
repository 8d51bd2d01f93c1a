"""The gaze paper's baselines."""

from typing import Any

import numpy as np

from mdmcorpus.models.gaze.base import Data, GazeModel, with_ones
from mdmcorpus.models.gaze.network import LOG_SD_LIMIT, network_outputs, train_networks


class LinearGaze(GazeModel):
    """Linear regression (the paper's equations 11 and 12), with its RMS training error as the standard deviation."""

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.coefficients_ = np.linalg.lstsq(with_ones(X), y)[0]
        self.sd_ = (y - with_ones(X) @ self.coefficients_).std(0)

    def _predict(self, X: np.ndarray) -> Data:
        mean = with_ones(X) @ self.coefficients_
        return mean, _for_each_row(self.sd_, mean)


class NetworkGaze(GazeModel):
    """A network of two hidden layers of 12 units, with its RMS training error as the standard deviation.

    Args:
        random_state: The seed of the first weights, and of the order of the rows.
    """

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.networks_ = train_networks(X, y, development, density=False, seed=self.random_state)
        self.sd_ = np.sqrt(((y - network_outputs(self.networks_, X)[0]) ** 2).mean(0))

    def _predict(self, X: np.ndarray) -> Data:
        mean = network_outputs(self.networks_, X)[0]
        return mean, _for_each_row(self.sd_, mean)


class DensityNetwork(NetworkGaze):
    """The network of `NetworkGaze` on Gaussian log loss, so that it learns a standard deviation for each head pose.

    Args:
        random_state: The seed of the first weights, and of the order of the rows.
    """

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        self.networks_ = train_networks(X, y, development, density=True, seed=self.random_state)

    def _predict(self, X: np.ndarray) -> Data:
        mean, log_sd = network_outputs(self.networks_, X)
        return mean, np.exp(log_sd.clip(-LOG_SD_LIMIT, LOG_SD_LIMIT))


def _for_each_row(sd: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """(angles,) standard deviations in the shape of (n, angles) means, and missing where those are."""
    return np.where(np.isnan(mean), np.nan, sd)
