"""The gaze paper's Gaussian process regression (its equations 1 to 10), with white noise.

For one angle, y ~ N(H b, C) with C = amplitude² K + noise² I, where H is the basis of the mean and K the
squared-exponential kernel. Hyperparameters are always in the order `amplitude, noise, *length_scales`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import blas, cho_solve, lapack

from mdmcorpus.models.gaze.base import Data, GazeModel, similarity, subsample, with_ones
from mdmcorpus.models.gaze.network import network_outputs, train_networks

MEANS = ("zero", "constant", "linear", "neural")
LENGTHS = slice(2, None)  # the length scales among the hyperparameters

# The search for hyperparameters. These are our choices, not the paper's.
ROUGH_FIT = 400  # rows whose quick fit starts the fit to all
MOST_STEPS = 60
LONGEST_STEP = 1.0  # in any log hyperparameter, so a factor of e
SETTLED = 2e-3  # the gain in log likelihood that a step must promise
FIRST_DAMPING = 0.1  # added to the curvature; it shrinks after a good step, and grows after a bad one
AMPLITUDE_RANGE = (1e-3, 100)  # times the RMS of what the mean leaves unexplained
NOISE_RANGE = (1e-3, 10)  # likewise
FIRST_LENGTH = 2.0  # this and the next two in standard deviations of an input
LONGEST_START = 10  # further out the likelihood is flat, and the search would find no way back
LONGEST_LENGTH = 1e4


@dataclass
class Posterior:
    """One angle's process, given n observations."""

    X: np.ndarray  # (n, inputs)
    y: np.ndarray  # (n,)
    basis: np.ndarray  # (n, terms): H, whose coefficients b are fitted by generalised least squares
    hyperparameters: np.ndarray  # with one length scale, or one for each input

    def __post_init__(self) -> None:
        amplitude, noise, *lengths = self.hyperparameters
        self.scaled = self.X / lengths
        self.kernel = similarity(self.scaled, self.scaled)
        covariance = amplitude**2 * self.kernel.T  # in LAPACK's order
        covariance[np.diag_indices(len(self.y))] += noise**2
        self.factor, failed = lapack.dpotrf(covariance, lower=True, overwrite_a=True)  # L, with C = L Lᵀ
        if failed:
            raise np.linalg.LinAlgError("the covariance is singular; give the model more noise")
        solved = self._solve(np.column_stack([self.basis, self.y]))
        solved_basis, solved_y = solved[:, :-1], solved[:, -1]
        self.coefficients = np.linalg.lstsq(self.basis.T @ solved_basis, self.basis.T @ solved_y)[0]
        self.weights = solved_y - solved_basis @ self.coefficients  # w = C⁻¹ (y - H b)
        misfit = (self.y - self.basis @ self.coefficients) @ self.weights
        self.log_likelihood = -0.5 * (misfit + len(self.y) * np.log(2 * np.pi)) - np.log(self.factor.diagonal()).sum()

    def gradient(self) -> np.ndarray:
        """Of the log likelihood by each log hyperparameter: -tr((C⁻¹ - w wᵀ) dC) / 2.

        For a length scale, dC[i, j] = amplitude² K[i, j] (x[i] - x[j])² in scaled inputs. With the square expanded,
        one matrix product serves all inputs, and none needs an n x n matrix of its own.
        """
        amplitude, noise, *_ = self.hyperparameters
        inverse, _ = lapack.dpotri(self.factor, lower=True)
        surplus = blas.dsyr(-1.0, self.weights, a=inverse, lower=True, overwrite_a=True)  # C⁻¹ - w wᵀ
        by_noise = -(noise**2) * surplus.trace()
        surplus *= self.kernel.T
        sums = -(amplitude**2) * blas.dsymm(1.0, surplus, with_ones(self.scaled), lower=True)
        of_ones, of_inputs = sums[:, 0], sums[:, 1:]
        by_input = 2 * (of_ones @ self.scaled**2 - (self.scaled * of_inputs).sum(0))
        return np.array([of_ones.sum(), by_noise, *self._by_length(by_input)])

    def information(self) -> np.ndarray:
        """The mean of the observed and the expected curvature by the log hyperparameters: (dC w)ᵀ C⁻¹ (dC w) / 2.

        This "average information" has no trace terms, so it costs little beside the gradient.
        """
        amplitude, noise, *_ = self.hyperparameters
        inputs = self.scaled
        sums = amplitude**2 * (self.kernel @ (np.hstack([with_ones(inputs), inputs**2]) * self.weights[:, None]))
        of_ones, of_inputs, of_squares = np.split(sums, [1, 1 + inputs.shape[1]], axis=1)
        by_input = inputs**2 * of_ones - 2 * inputs * of_inputs + of_squares
        moves = np.column_stack([2 * of_ones, 2 * noise**2 * self.weights, self._by_length(by_input)])  # each dC w
        return moves.T @ self._solve(moves) / 2

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        return cho_solve((self.factor, True), columns, check_finite=False)

    def _by_length(self, by_input: np.ndarray) -> np.ndarray:
        """Derivatives by each input's length scale, on the last axis; their sum where the inputs share one."""
        return by_input if len(self.hyperparameters[LENGTHS]) > 1 else by_input.sum(-1, keepdims=True)


def _climbed(posterior_at: Callable[[np.ndarray], Posterior], logs: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Log hyperparameters of highest likelihood within (k, 2) bounds, by damped Newton steps from `logs`.

    Each step costs as much as one of L-BFGS, and a third as many are needed.
    """
    lowest, highest = bounds.T
    best = posterior_at(np.exp(logs))
    damping = FIRST_DAMPING
    for _ in range(MOST_STEPS):
        gradient = best.gradient()
        free = ~(((logs <= lowest) & (gradient < 0)) | ((logs >= highest) & (gradient > 0)))
        curvature = best.information() * np.outer(free, free)
        while True:
            step = np.linalg.solve(curvature + damping * np.eye(len(logs)), gradient * free)
            if step @ gradient < SETTLED:
                return logs
            tried_logs = np.clip(logs + step / max(1, np.abs(step).max() / LONGEST_STEP), lowest, highest)
            tried = posterior_at(np.exp(tried_logs))
            if tried.log_likelihood > best.log_likelihood:
                break
            damping = 10 * damping + FIRST_DAMPING
        best, logs = tried, tried_logs
        damping /= 5
    return logs


def best_hyperparameters(
    X: np.ndarray, y: np.ndarray, basis: np.ndarray, ard: bool, shortest: float = 0.01
) -> np.ndarray:
    """By maximum likelihood, for standardised inputs in random order. No length scale is below `shortest`."""
    residuals = y - basis @ np.linalg.lstsq(basis, y)[0]
    rms = np.sqrt(np.mean(residuals**2)) + 1e-9  # never 0, for its logarithm
    n_lengths = X.shape[1] if ard else 1
    logs = np.log([rms, rms / 2, *[FIRST_LENGTH] * n_lengths])
    bounds = np.log([*(rms * np.array([AMPLITUDE_RANGE, NOISE_RANGE])), *[(shortest, LONGEST_LENGTH)] * n_lengths])
    stages = [ROUGH_FIT, len(y)] if len(y) > 2 * ROUGH_FIT else [len(y)]
    for rows in stages:
        logs[LENGTHS] = logs[LENGTHS].clip(None, np.log(LONGEST_START))
        logs = _climbed(partial(Posterior, X[:rows], y[:rows], basis[:rows]), logs.clip(*bounds.T), bounds)
    return np.exp(logs)


class ExactGP(GazeModel):
    """The gaze paper's model: for each angle, a squared-exponential Gaussian process with white noise.

    Its cost grows with the cube of the rows, so it trains on a random subsample. `GazeGP` uses every row.

    Args:
        mean: The process's mean: `zero`, `constant`, `linear` or `neural` (the network of `NetworkGaze`).
        ard: Whether each input has its own length scale (automatic relevance determination).
        max_samples: The most rows to train on; None for all.
        hyperparameters: The amplitude, the noise and the length scales, in the data's units. None finds them by
            maximum likelihood.
        random_state: The seed of the subsample, and of the network.
    """

    def __init__(
        self,
        mean: str = "linear",
        ard: bool = True,
        max_samples: int | None = 2000,
        hyperparameters: Any = None,
        random_state: int = 0,
    ) -> None:
        self.mean = mean
        self.ard = ard
        self.max_samples = max_samples
        self.hyperparameters = hyperparameters
        self.random_state = random_state

    def _basis(self, X: np.ndarray) -> np.ndarray:
        terms = {"constant": 1, "linear": 1 + X.shape[1]}.get(self.mean, 0)
        return with_ones(X)[:, :terms]

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        if self.mean not in MEANS:
            raise ValueError(f"mean is {self.mean!r}, and must be one of {', '.join(MEANS)}")
        if self.mean == "neural":
            self.networks_ = train_networks(X, y, development, density=False, seed=self.random_state)
            y = y - network_outputs(self.networks_, X)[0]
        rows = subsample(len(y), self.max_samples, self.random_state)
        self.inputs_ = X[rows]
        posteriors = [self._posterior(self.inputs_, targets) for targets in y[rows].T]
        self.hyperparameters_ = np.array([posterior.hyperparameters for posterior in posteriors])
        self.coefficients_ = np.array([posterior.coefficients for posterior in posteriors])
        self.weights_ = np.array([posterior.weights for posterior in posteriors])
        self.whitening_ = np.array([lapack.dtrtri(posterior.factor, lower=True)[0] for posterior in posteriors])  # L⁻¹
        self.log_likelihood_ = np.array([posterior.log_likelihood for posterior in posteriors])

    def _posterior(self, X: np.ndarray, targets: np.ndarray) -> Posterior:
        basis = self._basis(X)
        if self.hyperparameters is None:
            return Posterior(X, targets, basis, best_hyperparameters(X, targets, basis, self.ard))
        amplitude, noise, *lengths = self.hyperparameters
        return Posterior(X, targets, basis, np.array([amplitude, noise, *(lengths / self.scale_)]))

    def _predict(self, X: np.ndarray) -> Data:
        """The paper's equations 7, 8 and 10, with the noise of a new observation added."""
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
