"""What all gaze models share: each predicts a mean and a standard deviation for one or two angles."""

from typing import Any, Self

import numpy as np
from scipy.stats import chi
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

BLOCK = 4096  # rows that are predicted at a time

Data = tuple[np.ndarray, np.ndarray]


class GazeModel(RegressorMixin, BaseEstimator):
    """A region is the ellipse of angles within `radius(level)` standard deviations of the mean.

    Subclasses work on standardised inputs and (n, angles) targets, and keep all that they learn in arrays whose names
    end in an underscore.
    """

    def fit(self, X: Any, y: Any, groups: Any = None, *, glances: Any = None, development: Any = None) -> Self:
        """`groups` names each row's driver, and `glances` its glance. `development` is `(X, y)` of another driver,
        on which networks choose their best epoch."""
        X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, dtype=float, ensure_min_samples=2)
        self.flat_, y = np.array(y.ndim == 1), y.reshape(len(y), -1).astype(float)
        self.centre_, spread = X.mean(0), X.std(0)
        self.scale_ = np.where(spread > 1e-12 * (1 + np.abs(self.centre_)), spread, 1)
        if development is not None:
            inputs, targets = (np.asarray(part, dtype=float) for part in development)
            development = (inputs - self.centre_) / self.scale_, targets.reshape(len(targets), -1)
        self._fit(
            (X - self.centre_) / self.scale_, y, _numbered(groups, len(y)), _numbered(glances, len(y)), development
        )
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean, and the standard deviation of a new observation. Both are NaN for a row with a missing input."""
        if not (isinstance(X, np.ndarray) and X.shape[1:] == np.shape(getattr(self, "centre_", 0)) and X.ndim == 2):
            check_is_fitted(self)
            X = validate_data(self, X, reset=False, dtype=float, ensure_all_finite="allow-nan", ensure_min_samples=0)
        parts = [
            self._predict((X[row : row + BLOCK] - self.centre_) / self.scale_) for row in range(0, len(X) or 1, BLOCK)
        ]
        mean, sd = (np.concatenate(part)[:, 0] if self.flat_ else np.concatenate(part) for part in zip(*parts))
        return (mean, sd) if return_std else mean

    def radius(self, level: Any) -> Any:
        """How many standard deviations out the region that holds `level` of all gaze ends."""
        return chi.ppf(level, self.n_angles)

    @property
    def n_angles(self) -> int:
        return self._predict(np.zeros((1, len(self.centre_))))[0].shape[1]

    def _fit(
        self,
        X: np.ndarray,
        y: np.ndarray,
        drivers: np.ndarray | None,
        glances: np.ndarray | None,
        development: Data | None,
    ) -> None:
        raise NotImplementedError

    def _predict(self, X: np.ndarray) -> Data:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags


def _numbered(names: Any, length: int) -> np.ndarray | None:
    import pandas as pd

    if names is None:
        return None
    if len(names) != length:
        raise ValueError(f"groups and glances need one entry for each of the {length} rows, not {len(names)}")
    return pd.factorize(np.asarray(names), use_na_sentinel=False)[0]


def subsample(length: int, most: int | None, seed: int) -> np.ndarray:
    """At most so many rows, in random order, so that any first few are a sample too."""
    return np.random.default_rng(seed).permutation(length)[:most]


def with_ones(X: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(X), X.dtype), X])


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The squared-exponential kernel of inputs that are already divided by their length scales."""
    kernel = first @ second.T
    kernel -= 0.5 * np.einsum("ij,ij->i", first, first)[:, None]
    kernel -= 0.5 * np.einsum("ij,ij->i", second, second)
    return np.exp(np.clip(kernel, -40, 0, out=kernel), out=kernel)  # denormal numbers would slow all later algebra
