"""The default gaze model: sparse Gaussian processes for the mean and for the noise, calibrated on held-out drivers."""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.stats import chi, t

from mdmcorpus.models.gaze.base import BLOCK, Data, GazeModel, similarity, subsample, with_ones
from mdmcorpus.models.gaze.exact_gp import best_hyperparameters

warnings.filterwarnings("ignore", "One of the clusters is empty")  # its inducing point then stays where it was

MOST_FOLDS = 16
ROUNDS = 5
PILOT = 500  # rows of the exact process that gives the length scales
TAILS = 8  # degrees of freedom of Student's t, under which an outlier pulls ever less
OWN_OFFSET = 0.97  # the share of a driver's mean error that is put down to that driver
PRECISIONS = np.geomspace(1, 1e-6, 10)  # of the prior, against the data's; the best for held-out drivers is used
CLEARLY = 0.999  # of the held-out loss, for a weaker prior to count as better
LINEAR_PRECISION = 1e-7
LEVELS = np.concatenate([np.linspace(0, 0.99, 100), [0.995, 0.999]])
FARTHEST = 6  # standard deviations of an input beyond which linear trends are not followed


@dataclass(frozen=True)
class Features:
    """1, the inputs, and a finite basis that stands for a squared-exponential process."""

    lengths: np.ndarray
    inducing: np.ndarray
    whitening: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.hstack(
            [with_ones(X.clip(-FARTHEST, FARTHEST)), similarity(X / self.lengths, self.inducing) @ self.whitening]
        )


class Regression(NamedTuple):
    coefficients: np.ndarray
    held_out: np.ndarray  # each row's prediction without its own fold
    precision: np.ndarray  # of the coefficients
    prior: float


class Folds:
    """The training rows in order of fold. Sums over rows are kept by fold, so that holding one out is a subtraction."""

    def __init__(self, X: np.ndarray, bounds: np.ndarray, features: Features) -> None:
        self.features, self.count, self.linear = features, len(bounds) - 1, X.shape[1] + 1
        parts = [
            (fold, slice(row, min(row + BLOCK, end)))
            for fold, (start, end) in enumerate(pairwise(bounds))
            for row in range(start, end, BLOCK)
        ]
        self.blocks = [(fold, rows, features(X[rows]).astype(np.float32)) for fold, rows in parts]

    def regression(self, targets: np.ndarray, weights: np.ndarray) -> Regression:
        linear, size = self.linear, self.blocks[0][2].shape[1]
        sums = np.zeros((self.count, size + 1, size + 1))
        for fold, rows, features in self.blocks:
            terms = np.column_stack([features, targets[rows]])
            terms *= np.sqrt(weights[rows, None])
            sums[fold] += terms.T @ terms
        # An offset that a fold's rows share is integrated out, or the seat's position would be blamed for it.
        own = sums - OWN_OFFSET * sums[:, 0, :, None] * sums[:, 0, None, :] / sums[:, :1, :1].clip(1e-300)
        whole, lowest = own.sum(0), np.inf
        for share in PRECISIONS:
            prior = np.diag(np.where(np.arange(size) < linear, LINEAR_PRECISION, share) * weights.sum())
            others = whole - own
            solved = np.linalg.solve(others[:, :-1, :-1] + prior, others[:, :-1, -1:])[..., 0]
            misses = np.column_stack([solved, -np.ones(len(sums))])
            if (loss := np.einsum("fi,fi->", misses, (sums @ misses[..., None])[..., 0])) < CLEARLY * lowest:
                lowest, by_fold, chosen = loss, solved, prior
        held_out = np.empty(len(targets))
        for fold, rows, features in self.blocks:
            held_out[rows] = features @ by_fold[fold]
        precision = whole[:-1, :-1] + chosen
        return Regression(np.linalg.solve(precision, whole[:-1, -1]), held_out, precision, chosen[-1, -1])


class GazeGP(GazeModel):
    """Learns from every frame, with noise that depends on the head pose, and is not thrown by outliers.

    The noise is fitted to the errors on held-out drivers, and scaled so that the usual Gaussian 95% region holds 95% of
    their gaze. `radius` gives the other levels as they were on those drivers. Without `groups`, consecutive blocks of
    rows are held out instead. Each of the `glances` counts once, however many frames it has; without them, the
    correlation of neighbouring rows' errors says how much they count.
    """

    lengths_: np.ndarray
    inducing_: np.ndarray
    whitening_: np.ndarray
    mean_: np.ndarray
    noise_: np.ndarray
    doubt_: np.ndarray
    prior_: np.ndarray

    def __init__(self, n_inducing: int = 64, random_state: int = 0) -> None:
        self.n_inducing, self.random_state = n_inducing, random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        if drivers is None or not drivers.any():
            drivers = np.arange(len(y)) * min(MOST_FOLDS, len(y)) // len(y)
        order = np.argsort(drivers % MOST_FOLDS, kind="stable")
        X, y, drivers = X[order], y[order], drivers[order]
        bounds = np.append(0, np.bincount(drivers % MOST_FOLDS).cumsum())
        evidence, apart = None, np.arange(len(y))
        if glances is not None:
            _, apart, glance, frames = np.unique_all(drivers * (glances.max() + 1) + glances[order])
            evidence = 1 / frames[glance]
        fits = [self._fit_angle(Folds(X, bounds, self._features(X, own, apart)), own, evidence) for own in y.T]
        for name in fits[0][0]:
            setattr(self, f"{name}_", np.array([learnt[name] for learnt, _ in fits]))

        distances = np.linalg.norm([errors for _, errors in fits], axis=0)
        by_driver = 1 / np.bincount(drivers)[drivers]
        radii = np.quantile(distances, LEVELS, weights=by_driver, method="inverted_cdf") * (LEVELS > 0)
        self.calibration_ = np.array(max(np.interp(0.95, LEVELS, radii), 1e-9) / chi.ppf(0.95, y.shape[1]))
        self.radii_ = radii / self.calibration_

    def _features(self, X: np.ndarray, y: np.ndarray, apart: np.ndarray) -> Features:
        """Length scales from an exact process on a few rows, and inducing points where the data is. Those rows are
        spread evenly over the ones that lie `apart`: two frames of one glance would pass for fine detail."""
        pilot = apart[np.unique(np.linspace(0, len(apart) - 1, PILOT).astype(int))]
        pilot = pilot[subsample(len(pilot), None, self.random_state)]
        some = np.append(pilot, subsample(len(y), 5000, self.random_state))
        inputs, basis = X[some].clip(-FARTHEST, FARTHEST), with_ones(X[some].clip(-FARTHEST, FARTHEST))
        tamed = y[some]
        for _ in range(4):  # outliers are drawn in, so that they bend neither the line nor the length scales
            line = basis @ np.linalg.lstsq(basis, tamed)[0]
            left = (y[some] - line).clip(*np.percentile(y[some] - line, [5, 95]))
            tamed = line + left
        few = slice(len(pilot))
        lengths = best_hyperparameters(inputs[few], left[few], basis[few], ard=True, shortest=1)[2:]
        lengths = lengths.clip(None, 6)  # an input that the mean ignores may still tell on the noise
        distinct = np.unique(inputs / lengths, axis=0)
        if len(distinct) > self.n_inducing:
            distinct = kmeans2(distinct, self.n_inducing, iter=3, minit="++", missing="warn", rng=self.random_state)[0]
        inducing = np.resize(distinct, (self.n_inducing, X.shape[1]))
        values, vectors = np.linalg.eigh(similarity(inducing, inducing))
        return Features(lengths, inducing, vectors / np.sqrt(values.clip(0) + 1e-6))

    def _fit_angle(self, folds: Folds, y: np.ndarray, evidence: np.ndarray | None) -> tuple[dict[str, Any], np.ndarray]:
        """Reweighted least squares on the mean and Fisher scoring on the log noise, in turn. Gives what was learnt,
        and each row's held-out error in standard deviations."""
        errors = y - np.median(y)
        floor = 1e-4 * y.std() + 1e-9
        log_sd = np.full(len(y), np.log(np.median(np.abs(errors)) + 100 * floor))
        counts = np.ones(len(y)) if evidence is None else evidence
        for round_ in range(ROUNDS):
            trust = (TAILS + 1) / (TAILS + (errors / np.exp(log_sd)) ** 2)
            mean = folds.regression(y, counts * trust * np.exp(-2 * log_sd))
            errors = np.hypot(y - mean.held_out, floor) * np.copysign(1, y - mean.held_out)
            squares = (errors / np.exp(log_sd)) ** 2
            level = np.median(squares) / t.ppf(0.75, TAILS) ** 2  # set at once, since scoring takes small steps
            log_sd, squares = log_sd + np.log(level) / 2, squares / level
            score = (TAILS + 1) * squares / (TAILS + squares) - 1
            noise = folds.regression(log_sd + score * (TAILS + 3) / (2 * TAILS), counts)
            log_sd = noise.held_out
            if evidence is None and round_ == 0:
                alike = np.clip(np.mean(np.sign(errors[1:]) * np.sign(errors[:-1])), 0, 0.99)
                counts = counts * np.tan(np.pi / 4 * (1 - alike)) ** 2  # (1 - r) / (1 + r) for a correlation r
        learnt = vars(folds.features) | {"mean": mean.coefficients, "noise": noise.coefficients}
        return learnt | {"doubt": np.linalg.inv(mean.precision), "prior": 1 / mean.prior}, errors / np.exp(log_sd)

    def _predict(self, X: np.ndarray) -> Data:
        mean, sd = np.empty((2, len(X), len(self.mean_)))
        linear, beyond = X.shape[1] + 1, X - X.clip(-FARTHEST, FARTHEST)
        for angle in range(len(self.mean_)):
            features = Features(self.lengths_[angle], self.inducing_[angle], self.whitening_[angle])(X)
            mean[:, angle] = features @ self.mean_[angle]
            unexplained = 1 - np.einsum("ij,ij->i", features[:, linear:], features[:, linear:])
            doubt = np.einsum("ij,ij->i", features @ self.doubt_[angle], features) + self.prior_[angle] * unexplained
            doubt += (beyond @ self.mean_[angle, 1:linear]) ** 2  # out there the trend may go on, or not
            noise = self.calibration_ * np.exp(features @ self.noise_[angle])
            sd[:, angle] = np.sqrt(noise * noise + np.abs(doubt))
        return mean, sd

    def radius(self, level: Any) -> Any:
        return np.interp(level, LEVELS, self.radii_)
