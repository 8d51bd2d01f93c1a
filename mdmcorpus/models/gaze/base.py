"""What all gaze models share: each predicts a mean and a standard deviation for one or two angles."""

from typing import Any, Self

import numpy as np
from scipy.stats import chi
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

BLOCK = 4096  # rows that are worked on at a time, which bounds the memory for kernel matrices
CONSTANT_INPUT = 1e-12  # an input whose spread is below this share of its size varies only by rounding
LOWEST_LOG_KERNEL = -40  # smaller values would lead to denormal numbers, which slow all later algebra

Data = tuple[np.ndarray, np.ndarray]


class GazeModel(RegressorMixin, BaseEstimator):
    """A region is the ellipse of angles within `radius(level)` standard deviations of the mean.

    Subclasses work on standardised inputs and (n, angles) targets, and keep all that they learn in arrays whose names
    end in an underscore.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, *, glances: Any = None, development: Any = None) -> Self:
        """Learn where drivers look. Rows with a missing input are left out.

        Args:
            X: (n, inputs) head poses, in any units. NaN marks a missing input.
            y: (n,) or (n, angles) gaze angles, in degrees.
            groups: (n,) names of each row's driver. `GazeGP` holds drivers out by them.
            glances: (n,) names of each row's glance. `GazeGP` counts each glance once.
            development: `(X, y)` of another driver, on which networks choose their best epoch.

        Returns:
            The model itself.

        Raises:
            ValueError: If the lengths differ, a value is infinite, an angle is missing, fewer than two rows have
                every input, or a parameter of the model is not valid.
        """
        X, y = validate_data(
            self,
            X,
            y,
            multi_output=True,
            y_numeric=True,
            dtype=float,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2,
        )
        complete = _complete_rows(X, fewest=2, name="X")
        drivers = _numbered(groups, complete)
        glances = _numbered(glances, complete)
        if not complete.all():
            X, y = X[complete], y[complete]

        self.flat_ = np.array(y.ndim == 1)
        self.centre_ = X.mean(0)
        spread = X.std(0)
        self.scale_ = np.where(spread > CONSTANT_INPUT * (1 + np.abs(self.centre_)), spread, 1)
        if development is not None:
            inputs, targets = (np.asarray(part, dtype=float) for part in development)
            usable = _complete_rows(inputs, fewest=1, name="development")
            development = self._standardised(inputs[usable]), targets.reshape(len(targets), -1)[usable]
        self._fit(self._standardised(X), y.reshape(len(y), -1).astype(float), drivers, glances, development)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Predict the gaze for each head pose.

        Args:
            X: (n, inputs) head poses, with the columns and units of training. NaN marks a missing input.
            return_std: Whether to give the standard deviation of a new observation as well.

        Returns:
            The mean in degrees, or the pair of the mean and the standard deviation. Each is (n,) or (n, angles), as
            `y` was, and is NaN in a row with a missing input.

        Raises:
            sklearn.exceptions.NotFittedError: If the model has not been fitted.
            ValueError: If `X` has other columns than in training, or an infinite value.
        """
        if not self._needs_no_validation(X):
            check_is_fitted(self)
            X = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan", ensure_min_samples=0)
        starts = range(0, max(len(X), 1), BLOCK)  # no rows still make one block, which gives the result its shape
        blocks = [self._predict(self._standardised(X[start : start + BLOCK])) for start in starts]
        mean, sd = (np.concatenate(parts) for parts in zip(*blocks))
        if self.flat_:
            mean, sd = mean[:, 0], sd[:, 0]
        return (mean, sd) if return_std else mean

    def radius(self, level: Any) -> Any:
        """How far out the region that holds a share of all gaze ends, if errors are Gaussian.

        Args:
            level: The share, from 0 to 1; or an array of shares.

        Returns:
            The radius in standard deviations, shaped like `level`. The region's half axes are `radius * sd`.
        """
        return chi.ppf(level, self.n_angles)

    @property
    def n_angles(self) -> int:
        """How many angles the fitted model predicts."""
        mean, _ = self._predict(np.zeros((1, len(self.centre_))))
        return mean.shape[1]

    def _standardised(self, X: np.ndarray) -> np.ndarray:
        return (X - self.centre_) / self.scale_

    def _needs_no_validation(self, X: Any) -> bool:
        """scikit-learn's validation costs more than predicting one frame, so a plainly right array skips it."""
        return (
            hasattr(self, "centre_")
            and type(X) is np.ndarray
            and X.dtype in (np.float32, np.float64)
            and X.shape[1:] == self.centre_.shape
            and not np.isinf(X).any()
        )

    def _fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        drivers: np.ndarray | None,
        glances: np.ndarray | None,
        development: Data | None,
    ) -> None:
        """For (n, inputs) `X` and (n, angles) `y` without NaN. Drivers and glances are numbered from 0."""
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> Data:
        """The (n, angles) mean and standard deviation, both NaN in a row where `X` has one."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        return tags


def _complete_rows(X: np.ndarray, fewest: int, name: str) -> np.ndarray:
    complete = ~np.isnan(X).any(axis=1)
    if complete.sum() < fewest:
        raise ValueError(f"{name} has {complete.sum()} rows without a missing input, and needs at least {fewest}")
    return complete


def _numbered(names: Any, used: np.ndarray) -> np.ndarray | None:
    """The names of the used rows, as numbers from 0."""
    import pandas as pd

    if names is None:
        return None
    if len(names) != len(used):
        raise ValueError(f"groups and glances need one entry for each of the {len(used)} rows, not {len(names)}")
    return pd.factorize(np.asarray(names)[used], use_na_sentinel=False)[0]


def subsample(length: int, most: int | None, seed: int) -> np.ndarray:
    """At most so many rows, in random order, so that any first few are a sample too."""
    return np.random.default_rng(seed).permutation(length)[:most]


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X), X.dtype), X])


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The (n, m) kernel exp(-|a - b|² / 2) of (n, d) and (m, d) inputs, already divided by their length scales."""
    kernel = first @ second.T
    kernel -= 0.5 * np.einsum("ij,ij->i", first, first)[:, None]
    kernel -= 0.5 * np.einsum("ij,ij->i", second, second)
    return np.exp(np.clip(kernel, LOWEST_LOG_KERNEL, 0, out=kernel), out=kernel)
