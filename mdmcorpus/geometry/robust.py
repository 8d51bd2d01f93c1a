"""The one robust loss: errors count as Student's t, so that an outlier pulls a fit only a little.

With `v` degrees of freedom and a scale `s`, a residual `r` has the negative log likelihood
`(v + 1) / 2 * log(1 + r² / (v s²))`. Least squares minimises that if it weights each residual by
`(v + 1) / (v s² + r²)` and repeats (iteratively reweighted least squares).
"""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

from mdmcorpus.geometry.jit import ARITHMETIC

DEGREES_OF_FREEDOM = 4  # the customary choice: heavy tails, yet a finite variance
Residuals = TypeVar("Residuals", float, np.ndarray)


@register_jitable(**ARITHMETIC)
def student_weight(residual: Residuals, variance: float | Residuals) -> Residuals:
    """The least-squares weight of residuals whose scale is `sqrt(variance)`. Compiled code may call it too."""
    return (1 + 1 / DEGREES_OF_FREEDOM) / (variance + residual * residual / DEGREES_OF_FREEDOM)


def student_loss(residual: np.ndarray, scale: float) -> np.ndarray:
    """The negative log likelihood of each residual, less a constant."""
    return (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p((residual / scale) ** 2 / DEGREES_OF_FREEDOM)
