"""A regression that outliers hardly move. Least squares fails, as a GEV may have no variance."""

import numpy as np

from bayesev.numerics.compilation import kernel
from bayesev.utils.arrays import Array

_STEPS = 150
_BEYOND = 0.55  # the mean of m^2 / (m^2 + spread^2) puts the spread near 0.7 of the median miss m


@kernel
def _fit(x: Array, y: Array, spread: float, fitted: Array, misses: Array) -> None:
    """Add the regression's coefficients to `fitted`, by gradient steps.

    The rows of x are orthogonal, with mean square 1. `y` is scratch, and `misses` the data.

    The loss is a square within the misses' typical size, and a line beyond.
    """
    n = len(y)
    for _ in range(_STEPS):
        beyond = 0.0
        for i in range(n):
            ratio = 1 / (misses[i] * misses[i] + spread * spread)
            beyond += misses[i] * misses[i] * ratio
            y[i] = misses[i] * spread * np.sqrt(ratio)
        for j in range(len(x)):
            step = 0.0
            for i in range(n):
                step += x[j, i] * y[i] / n
            fitted[j] += step
            for i in range(n):
                misses[i] -= step * x[j, i]
        spread *= 1 + 0.8 * (beyond / n - _BEYOND)


def robust_slopes(white: Array, y: Array) -> Array:
    """Return the slopes of y on columns that have mean 0, variance 1 and no correlation."""
    misses = y - middle(y)
    fitted = np.zeros(1 + white.shape[1])
    spread = middle(np.abs(misses)) or np.abs(misses).mean() or 1.0
    columns = np.vstack([np.ones(len(y)), white.T]).copy()
    _fit(columns, np.empty(len(y)), 1.0, fitted, misses / spread)
    return spread * fitted[1:]


def middle(values: Array) -> float:
    """Return the upper median, ten times as quickly as NumPy's median for a short record."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])
