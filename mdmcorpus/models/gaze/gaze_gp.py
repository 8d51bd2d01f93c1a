"""The default gaze model: sparse Gaussian processes for the mean and for the noise, calibrated on held-out drivers.

For each angle, y = features(x) · mean + exp(features(x) · noise) e, where e follows Student's t. Both vectors of
coefficients have a Gaussian prior, so every step of the fit is a weighted ridge regression.
"""

import warnings
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.stats import chi, t

from mdmcorpus.models.gaze.base import BLOCK, Data, GazeModel, similarity, subsample, with_ones
from mdmcorpus.models.gaze.exact_gp import LENGTHS, best_hyperparameters

warnings.filterwarnings("ignore", "One of the clusters is empty")  # its inducing point then stays where it was

# This model is not the paper's. Its settings are our choices, and none is derived from theory.
MOST_FOLDS = 16  # further drivers share a fold
ROUNDS = 5  # of fitting the mean and the noise in turn
TAILS = 8  # degrees of freedom of Student's t, under which an outlier pulls ever less
DRIVER_OFFSET = 0.97  # the share of a driver's mean error that is put down to that driver
PRECISIONS = np.geomspace(1, 1e-6, 10)  # of the prior, against the data's; the best for held-out drivers is used
CLEARLY_LOWER = 0.999  # the share of the held-out loss that a weaker prior must get below
LINEAR_PRECISION = 1e-7  # of the linear terms' prior, against the data's: just enough to keep the system solvable
LEAST_ERROR = 1e-4  # of the angle's standard deviation; it keeps the log noise finite where the fit is exact
FARTHEST = 6  # standard deviations of an input beyond which linear trends are not followed

# Choosing the features.
PILOT_ROWS = 500  # of the exact process that gives the length scales
SAMPLED_ROWS = 5000  # further ones, for the line that is taken out first and for the inducing points
INLIER_PERCENTILES = (5, 95)  # residuals beyond these are drawn in
SHORTEST_LENGTH = 1  # standard deviations of an input
LONGEST_LENGTH = 6  # likewise; an input that the mean ignores may still tell on the noise
JITTER = 1e-6  # added to the eigenvalues of the inducing points' kernel, which is singular where they repeat

CALIBRATED_LEVEL = 0.95
LEVELS = np.concatenate([np.linspace(0, 0.99, 100), [0.995, 0.999]])  # at which model files hold the radius


@dataclass(frozen=True)
class Features:
    """1, the d inputs, and m functions whose inner product stands for a squared-exponential kernel (Nyström's)."""

    lengths: np.ndarray  # (d,)
    inducing: np.ndarray  # (m, d), already divided by the length scales
    whitening: np.ndarray  # (m, m): an inverse square root of the inducing points' kernel

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """(n, 1 + d + m) for (n, d) inputs."""
        linear = with_ones(X.clip(-FARTHEST, FARTHEST))
        return np.hstack([linear, similarity(X / self.lengths, self.inducing) @ self.whitening])


class Regression(NamedTuple):
    coefficients: np.ndarray  # (k,), for k features
    held_out: np.ndarray  # (n,): each row's prediction without its own fold
    precision: np.ndarray  # (k, k), of the coefficients
    prior_precision: float  # of each coefficient that is not linear


class AngleFit(NamedTuple):
    features: Features
    mean: Regression
    log_sd: Regression
    errors: np.ndarray  # (n,): each row's held-out error, in standard deviations


class Folds:
    """The training rows in order of fold. Sums over rows are kept by fold, so that holding one out is a subtraction."""

    def __init__(self, X: np.ndarray, bounds: np.ndarray, features: Features) -> None:
        """Fold f has the rows from `bounds[f]` up to `bounds[f + 1]`."""
        self.features = features
        self.count = len(bounds) - 1
        self.n_linear = 1 + X.shape[1]
        self.n_features = self.n_linear + len(features.inducing)
        self.blocks = []
        for fold, (start, end) in enumerate(pairwise(bounds)):
            for first in range(start, end, BLOCK):
                rows = slice(first, min(first + BLOCK, end))
                self.blocks.append((fold, rows, features(X[rows]).astype(np.float32)))

    def regression(self, targets: np.ndarray, weights: np.ndarray) -> Regression:
        """Weighted ridge regression of (n,) targets, with the prior under which held-out folds are predicted best."""
        sums = self._sums(targets, weights)
        # An offset that a fold's rows share is integrated out, or the seat's position would be blamed for it.
        totals = sums[:, 0]  # the first feature is 1
        centred = sums - DRIVER_OFFSET * totals[:, :, None] * totals[:, None, :] / sums[:, :1, :1].clip(1e-300)
        whole = centred.sum(0)
        prior, by_fold = self._best_prior(sums, whole - centred, weights.sum())
        held_out = np.empty(len(targets))
        for fold, rows, features in self.blocks:
            held_out[rows] = features @ by_fold[fold]
        precision = whole[:-1, :-1] + prior
        return Regression(np.linalg.solve(precision, whole[:-1, -1]), held_out, precision, prior[-1, -1])

    def _sums(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """(folds, k + 1, k + 1): each fold's [F y]ᵀ W [F y], which holds both sides of its normal equations."""
        sums = np.zeros((self.count, self.n_features + 1, self.n_features + 1))
        for fold, rows, features in self.blocks:
            terms = np.column_stack([features, targets[rows]])
            terms *= np.sqrt(weights[rows, None])
            sums[fold] += terms.T @ terms
        return sums

    def _best_prior(self, sums: np.ndarray, others: np.ndarray, total_weight: float) -> tuple[np.ndarray, np.ndarray]:
        """Its (k, k) precision, and the (folds, k) coefficients that it gives from the `others`' sums."""
        is_linear = np.arange(self.n_features) < self.n_linear
        lowest_loss = np.inf
        for share in PRECISIONS:
            prior = np.diag(np.where(is_linear, LINEAR_PRECISION, share) * total_weight)
            by_fold = np.linalg.solve(others[:, :-1, :-1] + prior, others[:, :-1, -1:])[..., 0]
            # With v = [coefficients, -1], a fold's weighted squared error is vᵀ sums v.
            extended = np.column_stack([by_fold, -np.ones(self.count)])
            loss = np.einsum("fi,fi->", extended, (sums @ extended[..., None])[..., 0])
            if loss < CLEARLY_LOWER * lowest_loss:
                lowest_loss = loss
                best = prior, by_fold
        return best


def _fit_angle(folds: Folds, y: np.ndarray, evidence: np.ndarray | None) -> AngleFit:
    """Reweighted least squares on the mean and Fisher scoring on the log noise, in turn, both on held-out errors.

    `evidence` is how much each row counts. Without it, the errors of neighbouring rows tell.
    """
    errors = y - np.median(y)
    least_error = LEAST_ERROR * y.std() + 1e-9
    log_sd = np.full(len(y), np.log(np.median(np.abs(errors)) + 100 * least_error))
    for _ in range(ROUNDS):
        counts = np.ones(len(y)) if evidence is None else evidence
        trust = (TAILS + 1) / (TAILS + (errors / np.exp(log_sd)) ** 2)  # a row's weight under Student's t
        mean = folds.regression(y, counts * trust * np.exp(-2 * log_sd))
        errors = np.copysign(np.hypot(y - mean.held_out, least_error), y - mean.held_out)
        noise = folds.regression(_scored_log_sd(errors, log_sd), counts)
        log_sd = noise.held_out
        if evidence is None:
            evidence = np.full(len(y), _independent_share(errors))
    return AngleFit(folds.features, mean, noise, errors / np.exp(log_sd))


def _scored_log_sd(errors: np.ndarray, log_sd: np.ndarray) -> np.ndarray:
    """Each row's target for one step of Fisher scoring on the log scale of Student's t: log_sd + score / information.

    Scoring takes small steps, so the overall level is first set at once, from the median error.
    """
    squares = (errors / np.exp(log_sd)) ** 2
    level = np.median(squares) / t.ppf(0.75, TAILS) ** 2
    squares /= level
    score = (TAILS + 1) * squares / (TAILS + squares) - 1
    return log_sd + np.log(level) / 2 + score * (TAILS + 3) / (2 * TAILS)


def _independent_share(errors: np.ndarray) -> float:
    """How much a row counts if neighbours' errors correlate by r: (1 - r) / (1 + r), as in an AR(1) process.

    r is taken from the mean product s of their signs, which outliers cannot sway: r = sin(s π / 2) for Gaussian errors.
    """
    same_sign = np.clip(np.mean(np.sign(errors[1:]) * np.sign(errors[:-1])), 0, 0.99)  # at 1, nothing would count
    return np.tan(np.pi / 4 * (1 - same_sign)) ** 2


def _tamed_residuals(basis: np.ndarray, y: np.ndarray) -> np.ndarray:
    """What a line leaves of y, with outliers drawn in so that they bend neither the line nor the length scales."""
    tamed = y
    for _ in range(4):
        line = basis @ np.linalg.lstsq(basis, tamed)[0]
        residuals = (y - line).clip(*np.percentile(y - line, INLIER_PERCENTILES))
        tamed = line + residuals
    return residuals


class GazeGP(GazeModel):
    """Learns from every frame, with noise that depends on the head pose, and is not thrown by outliers.

    The noise is fitted to the errors on held-out drivers, and scaled so that the usual Gaussian 95% region holds 95% of
    their gaze. `radius` gives the other levels as they were on those drivers. Without `groups`, consecutive blocks of
    rows are held out instead. Each of the `glances` counts once, however many frames it has; without them, the
    correlation of neighbouring rows' errors says how much they count.

    Args:
        n_inducing: How many points stand for the process. More can follow finer detail, and take longer.
        random_state: The seed for the rows that give the length scales and the inducing points.
    """

    def __init__(self, n_inducing: int = 64, random_state: int = 0) -> None:
        self.n_inducing = n_inducing
        self.random_state = random_state

    def _fit(self, X: np.ndarray, y: np.ndarray, drivers: Any, glances: Any, development: Data | None) -> None:
        if drivers is None or not drivers.any():
            drivers = np.arange(len(y)) * min(MOST_FOLDS, len(y)) // len(y)
        order = np.argsort(drivers % MOST_FOLDS, kind="stable")
        X, y, drivers = X[order], y[order], drivers[order]
        bounds = np.append(0, np.bincount(drivers % MOST_FOLDS).cumsum())
        if glances is None:
            evidence = None
            independent_rows = np.arange(len(y))
        else:
            distinct = np.unique_all(drivers * (glances.max() + 1) + glances[order])
            evidence = 1 / distinct.counts[distinct.inverse_indices]
            independent_rows = distinct.indices
        fits = [
            _fit_angle(Folds(X, bounds, self._features(X, targets, independent_rows)), targets, evidence)
            for targets in y.T
        ]
        # Model files hold the arrays under these names. Each has the angle as its first axis.
        self.lengths_ = np.array([fit.features.lengths for fit in fits])
        self.inducing_ = np.array([fit.features.inducing for fit in fits])
        self.whitening_ = np.array([fit.features.whitening for fit in fits])
        self.mean_ = np.array([fit.mean.coefficients for fit in fits])
        self.noise_ = np.array([fit.log_sd.coefficients for fit in fits])
        self.doubt_ = np.array([np.linalg.inv(fit.mean.precision) for fit in fits])  # the covariance of `mean_`
        self.prior_ = np.array([1 / fit.mean.prior_precision for fit in fits])  # the process's variance
        self._calibrate(np.array([fit.errors for fit in fits]), drivers)

    def _features(self, X: np.ndarray, y: np.ndarray, independent_rows: np.ndarray) -> Features:
        """Length scales from an exact process on a few pilot rows, and inducing points where the data is.

        The pilot is spread evenly over the independent rows: two frames of one glance would pass for fine detail.
        """
        pilot = independent_rows[np.unique(np.linspace(0, len(independent_rows) - 1, PILOT_ROWS).astype(int))]
        pilot = pilot[subsample(len(pilot), None, self.random_state)]
        rows = np.append(pilot, subsample(len(y), SAMPLED_ROWS, self.random_state))
        inputs = X[rows].clip(-FARTHEST, FARTHEST)
        basis = with_ones(inputs)
        residuals = _tamed_residuals(basis, y[rows])
        first = slice(len(pilot))
        found = best_hyperparameters(inputs[first], residuals[first], basis[first], ard=True, shortest=SHORTEST_LENGTH)
        lengths = found[LENGTHS].clip(None, LONGEST_LENGTH)

        points = np.unique(inputs / lengths, axis=0)
        if len(points) > self.n_inducing:
            points, _ = kmeans2(points, self.n_inducing, iter=3, minit="++", missing="warn", rng=self.random_state)
        inducing = np.resize(points, (self.n_inducing, X.shape[1]))
        values, vectors = np.linalg.eigh(similarity(inducing, inducing))
        return Features(lengths, inducing, vectors / np.sqrt(values.clip(0) + JITTER))

    def _calibrate(self, errors: np.ndarray, drivers: np.ndarray) -> None:
        """From (angles, n) held-out errors in standard deviations. Each driver counts alike."""
        weights = 1 / np.bincount(drivers)[drivers]
        radii = np.quantile(np.linalg.norm(errors, axis=0), LEVELS, weights=weights, method="inverted_cdf")
        radii[0] = 0  # a region that holds nothing
        found = max(np.interp(CALIBRATED_LEVEL, LEVELS, radii), 1e-9)
        self.calibration_ = np.array(found / chi.ppf(CALIBRATED_LEVEL, len(errors)))
        self.radii_ = radii / self.calibration_

    def _predict(self, X: np.ndarray) -> Data:
        mean, sd = np.empty((2, len(X), len(self.mean_)))
        n_linear = 1 + X.shape[1]
        beyond = X - X.clip(-FARTHEST, FARTHEST)
        for angle, coefficients in enumerate(self.mean_):
            features = Features(self.lengths_[angle], self.inducing_[angle], self.whitening_[angle])(X)
            mean[:, angle] = features @ coefficients
            # The mean's variance has three parts: that of its coefficients, that of the process away from the
            # inducing points, and that of a trend which may or may not go on beyond the data.
            variance = np.einsum("ij,ij->i", features @ self.doubt_[angle], features)
            variance += self.prior_[angle] * (1 - np.einsum("ij,ij->i", features[:, n_linear:], features[:, n_linear:]))
            variance += (beyond @ coefficients[1:n_linear]) ** 2
            noise = self.calibration_ * np.exp(features @ self.noise_[angle])
            sd[:, angle] = np.sqrt(noise * noise + np.abs(variance))
        return mean, sd

    def radius(self, level: Any) -> Any:
        """How far out the region ended that held a share of the held-out drivers' gaze.

        Args:
            level: The share, from 0 to 1; or an array of shares. One above 0.999 counts as 0.999.

        Returns:
            The radius in standard deviations, shaped like `level`. The region's half axes are `radius * sd`.
        """
        return np.interp(level, LEVELS, self.radii_)
