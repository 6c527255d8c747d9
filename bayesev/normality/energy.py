"""The energy test of normality (Szekely and Rizzo, 2005)."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import hyp1f1, poch

from bayesev.utils.arrays import Array

MAX_DRAWS = 1000
_ENOUGH = 10  # null statistics above ours, after which more simulation would change nothing
_POOL = 2000


class EnergyTest(NamedTuple):
    statistic: float
    p_value: float
    draws: int


def _to_normal(squares: Array, k: int) -> Array:
    """E|a - Z| for a standard normal Z in k dimensions, given |a|^2."""
    return np.sqrt(2) * poch(k / 2, 0.5) * hyp1f1(-0.5, k / 2, -squares / 2)


def statistic(points: Array) -> float:
    """n times the energy distance between n points and the standard normal distribution."""
    n, k = points.shape
    squares, ones = (points**2).sum(axis=1), np.ones(n, points.dtype)
    # |a - b|^2 as one matrix product, over the upper triangle, in strips that stay in cache.
    left = np.column_stack([-2 * points, squares, ones])
    right = np.vstack([points.T, ones, squares])
    pairs = 0.0
    for start in range(0, n, 100):
        strip = left[start : start + 100] @ right[:, start:]
        np.fill_diagonal(strip, 0)
        np.sqrt(np.abs(strip, out=strip), out=strip)
        pairs += 2 * float(strip.sum()) - float(strip[:, :100].sum())
    return float(
        2 * _to_normal(squares.astype(float), k).sum() - 2 * n * poch(k / 2, 0.5) - pairs / n
    )


def standardize(points: Array) -> Array:
    """Whiten the points by their own mean and covariance."""
    centered = points - points.mean(axis=0)
    root = np.linalg.cholesky(centered.T @ centered / (len(points) - 1))
    return solve_triangular(root, centered.T, lower=True, check_finite=False).T


@lru_cache(maxsize=4096)
def _null(n: int, k: int, fitted: bool, replicate: int) -> float:
    """Return the statistic of one simulated normal sample, which `replicate` seeds."""
    points = np.random.default_rng([replicate, n, k]).standard_normal((n, k), dtype=np.float32)
    return statistic(standardize(points) if fitted else points)


def energy_test(points: Array, fitted: bool) -> EnergyTest:
    """Test independent points against the standard normal or, if `fitted`, against any normal.

    The p-value is Besag and Clifford's sequential one, which stops early if it is large.
    """
    n, k = points.shape
    if fitted and n < 2 * k + 10:
        return EnergyTest(np.nan, np.nan, n)
    points = np.clip(points, -1e6, 1e6)
    try:
        observed = statistic(standardize(points) if fitted else points)
    except np.linalg.LinAlgError:
        return EnergyTest(np.nan, np.nan, n)
    # From this size on, 2,000 replicates cannot tell the null distribution from 1,000 points'.
    size = min(n, max(200, 80 * k))
    above, most = 0, 99  # so the least p-value is 0.01
    # One set of replicates for all data would put its own luck into every test's level.
    first = int(observed * 1e6)
    for replicate in range(1, most + 1):
        above += _null(size, k, fitted, (first + replicate) % _POOL) >= observed
        if above == _ENOUGH:
            return EnergyTest(observed, above / replicate, n)
    return EnergyTest(observed, (above + 1) / (most + 1), n)


def thinned(draws: Array, effective_size: float) -> Array:
    """At most 1,000 nearly independent rows of (chain, draw, parameter)."""
    total = draws.shape[0] * draws.shape[1]
    # A step of one autocorrelation time still leaves a correlation of 0.14; two leave 0.02.
    step = int(max(np.ceil(2 * total / effective_size - 1), total // MAX_DRAWS, 1))
    return draws.reshape(total, -1)[::step][:MAX_DRAWS]
