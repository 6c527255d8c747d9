"""World Weather Attribution's synthesis (Otto and others, 2024).

Each source is a row of its estimate and the two ends of its interval, on a scale on which errors
add: a change, or the logarithm of a ratio. `z` is the normal score of those ends.
"""

import numpy as np

from bayesev.utils.arrays import Array

_SIDES = np.array([-1.0, 1.0])


def _variances(rows: Array, z: float) -> Array:
    """Return each source's variance under and over its estimate."""
    return ((rows[:, 1:] - rows[:, :1]) / z) ** 2


def _row(estimate: float, variances: Array, z: float) -> Array:
    return np.r_[estimate, estimate + _SIDES * z * np.sqrt(variances)]


def of_observations(rows: Array, z: float) -> Array:
    """They describe the same weather, so more of them do not narrow the interval."""
    mean, between = rows.mean(axis=0), rows[:, 0].var(ddof=1) if len(rows) > 1 else 0.0
    return _row(mean[0], _variances(mean[None], z)[0] + between, z)


def of_models(rows: Array, z: float) -> Array:
    """Models that differ by more than their noise get a common variance that explains it."""
    from scipy.optimize import brentq  # slow to import

    estimates, variances = rows[:, 0], _variances(rows, z)

    def weights(spread: float) -> Array:
        precisions = 1 / (((rows[:, 2] - rows[:, 1]) / (2 * z)) ** 2 + spread)
        return precisions / precisions.sum()

    def excess(spread: float) -> float:
        gaps = estimates - weights(spread) @ estimates
        facing = np.where(gaps > 0, variances[:, 0], variances[:, 1])
        return float(np.sum(gaps**2 / (facing + spread))) - (len(rows) - 1)

    is_scattered = len(rows) > 1 and excess(0.0) > 0
    spread = brentq(excess, 0, 2 * np.ptp(estimates) ** 2) if is_scattered else 0.0
    return _row(float(weights(spread) @ estimates), weights(spread) @ variances + spread, z)


def of_both(rows: Array, z: float) -> Array:
    weights = (rows[:, 2] - rows[:, 1]) ** -2
    weights /= weights.sum()
    return _row(weights @ rows[:, 0], weights @ _variances(rows, z), z)


def combined(observed: Array, modelled: Array, z: float) -> Array:
    """Return the rows of the observations, the models and both; NaN where a source is unbounded."""
    parts = np.array(
        [
            combine(rows, z) if np.isfinite(rows).all() else np.full(3, np.nan)
            for combine, rows in ((of_observations, observed), (of_models, modelled))
        ]
    )
    return np.vstack([parts, of_both(parts, z)])
