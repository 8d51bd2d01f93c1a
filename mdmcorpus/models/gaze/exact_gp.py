"""The gaze paper's Gaussian process regression."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_solve, lapack

from mdmcorpus.models.gaze.base import Data, GazeModel, similarity, subsample, with_ones
from mdmcorpus.models.gaze.network import network_outputs, train_networks

MEANS = ("zero", "constant", "linear", "neural")
ROUGH_FIT = 400  # rows whose quick fit starts the fit to all
MOST_STEPS, LONGEST_STEP, SETTLED = 60, 1.0, 2e-3  # the last two in log hyperparameters, and in log likelihood


@dataclass
class Posterior:
    """One angle's process, for the hyperparameters `amplitude, noise, *length_scales`."""

    X: np.ndarray
    y: np.ndarray
    basis: np.ndarray  # of the mean, whose coefficients are fitted by generalised least squares
    hyperparameters: np.ndarray

    def __post_init__(self) -> None:
        amplitude, noise, *lengths = self.hyperparameters
        self.scaled = self.X / lengths
        self.kernel = similarity(self.scaled, self.scaled)
        covariance = amplitude**2 * self.kernel.T  # in LAPACK's order
        covariance[np.diag_indices(len(self.y))] += noise**2
        self.factor, failed = lapack.dpotrf(covariance, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the covariance is singular; give the model more noise")
        solved = cho_solve((self.factor, True), np.column_stack([self.basis, self.y]), check_finite=False)
        self.coefficients = np.linalg.lstsq(self.basis.T @ solved[:, :-1], self.basis.T @ solved[:, -1])[0]
        self.weights = solved[:, -1] - solved[:, :-1] @ self.coefficients
        fit = (self.y - self.basis @ self.coefficients) @ self.weights
        self.log_likelihood = -0.5 * (fit + len(self.y) * np.log(2 * np.pi)) - np.log(self.factor.diagonal()).sum()

    def gradient(self) -> np.ndarray:
        """Of the log likelihood, by the log hyperparameters. It needs no n x n matrix for each length scale."""
        amplitude, noise, *lengths = self.hyperparameters
        surplus = blas.dsyr(
            -1.0, self.weights, a=lapack.dpotri(self.factor, lower=True)[0], lower=True, overwrite_a=True
        )
        by_noise = -(noise**2) * surplus.trace()
        surplus *= self.kernel.T
        sums = -(amplitude**2) * blas.dsymm(1.0, surplus, with_ones(self.scaled), lower=True)
        by_length = 2 * (sums[:, 0] @ self.scaled**2 - (self.scaled * sums[:, 1:]).sum(0))
        return np.array([sums[:, 0].sum(), by_noise, *(by_length if len(lengths) > 1 else [by_length.sum()])])

    def information(self) -> np.ndarray:
        """The average of the observed and the expected curvature, which costs little beside the gradient."""
        amplitude, noise, *lengths = self.hyperparameters
        own, count = self.scaled, self.scaled.shape[1]
        sums = amplitude**2 * (self.kernel @ (np.hstack([with_ones(own), own**2]) * self.weights[:, None]))
        by_length = own**2 * sums[:, :1] - 2 * own * sums[:, 1 : 1 + count] + sums[:, 1 + count :]
        moves = np.column_stack(
            [2 * sums[:, 0], 2 * noise**2 * self.weights, by_length if len(lengths) > 1 else by_length.sum(1)]
        )
        return moves.T @ cho_solve((self.factor, True), moves, check_finite=False) / 2


def _climbed(at: Callable[[np.ndarray], Posterior], logs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Damped Newton steps. Each costs as much as one of L-BFGS, and a third as many are needed."""
    best, damping = at(np.exp(logs)), 0.1
    for _ in range(MOST_STEPS):
        gradient, information = best.gradient(), best.information()
        free = ~(((logs <= bounds[:, 0]) & (gradient < 0)) | ((logs >= bounds[:, 1]) & (gradient > 0)))
        while True:
            step = np.linalg.solve(information * np.outer(free, free) + damping * np.eye(len(logs)), gradient * free)
            if step @ gradient < SETTLED:
                return logs
            tried = np.clip(logs + step / max(1, np.abs(step).max() / LONGEST_STEP), *bounds.T)
            if (other := at(np.exp(tried))).log_likelihood > best.log_likelihood:
                best, logs, damping = other, tried, damping / 5
                break
            damping = 10 * damping + 0.1
    return logs


def best_hyperparameters(
    X: np.ndarray, y: np.ndarray, basis: np.ndarray, ard: bool, shortest: float = 0.01
) -> np.ndarray:
    """By maximum likelihood, for standardised inputs in random order."""
    size = np.sqrt(np.mean((y - basis @ np.linalg.lstsq(basis, y)[0]) ** 2)) + 1e-9
    lengths = X.shape[1] if ard else 1
    logs = np.log([size, size / 2, *[2.0] * lengths])
    bounds = np.log([(size * 1e-3, size * 100), (size * 1e-3, size * 10), *[(shortest, 1e4)] * lengths])
    for rows in (ROUGH_FIT, len(y)) if len(y) > 2 * ROUGH_FIT else (len(y),):
        if rows > ROUGH_FIT:  # from a length scale far out, where the likelihood is flat, there would be no way back
            logs[2:] = logs[2:].clip(None, np.log(10))
        logs = _climbed(partial(Posterior, X[:rows], y[:rows], basis[:rows]), logs.clip(*bounds.T), bounds)
    return np.exp(logs)


class ExactGP(GazeModel):
    """A squared-exponential process with white noise for each angle, on a random subsample of `max_samples` rows.

    `mean` is `zero`, `constant`, `linear` or `neural`. With `ard`, each input has its own length scale.
    `hyperparameters` fixes the amplitude, the noise and the length scales, in the data's units.
    """

    def __init__(
        self,
        mean: str = "linear",
        ard: bool = True,
        max_samples: int | None = 2000,
        hyperparameters: Any = None,
        random_state: int = 0,
    ) -> None:
        self.mean, self.ard, self.max_samples = mean, ard, max_samples
        self.hyperparameters, self.random_state = hyperparameters, random_state

    def _basis(self, X: np.ndarray) -> np.ndarray:
        return with_ones(X)[:, : {"constant": 1, "linear": None}.get(self.mean, 0)]

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        if self.mean not in MEANS:
            raise ValueError(f"mean is {self.mean!r}, and must be one of {', '.join(MEANS)}")
        if self.mean == "neural":
            self.networks_ = train_networks(X, y, development, False, self.random_state)
            y = y - network_outputs(self.networks_, X)[0]
        rows = subsample(len(y), self.max_samples, self.random_state)
        X, basis, posteriors = X[rows], self._basis(X[rows]), []
        for targets in y[rows].T:
            if self.hyperparameters is None:
                own = best_hyperparameters(X, targets, basis, self.ard)
            else:
                own = np.concatenate([self.hyperparameters[:2], self.hyperparameters[2:] / self.scale_])
            posteriors.append(Posterior(X, targets, basis, own))
        self.inputs_ = X
        self.hyperparameters_ = np.array([own.hyperparameters for own in posteriors])
        self.coefficients_ = np.array([own.coefficients for own in posteriors])
        self.weights_ = np.array([own.weights for own in posteriors])
        self.whitening_ = np.array([lapack.dtrtri(own.factor, lower=True)[0] for own in posteriors])
        self.log_likelihood_ = np.array([own.log_likelihood for own in posteriors])

    def _predict(self, X: np.ndarray) -> Data:
        mean = self._basis(X) @ self.coefficients_.T
        if self.mean == "neural":
            mean += network_outputs(self.networks_, X)[0]
        sd = np.empty(mean.shape)
        for angle, (amplitude, noise, *lengths) in enumerate(self.hyperparameters_):
            kernel = amplitude**2 * similarity(X / lengths, self.inputs_ / lengths)
            mean[:, angle] += kernel @ self.weights_[angle]
            explained = ((kernel @ self.whitening_[angle].T) ** 2).sum(1)
            sd[:, angle] = np.sqrt((amplitude**2 - explained).clip(0) + noise**2)
        return mean, sd
