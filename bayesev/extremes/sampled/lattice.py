"""Weighted draws from fixed, even points: quick, and the same every time. Grids use them."""

from functools import cache

import numpy as np
from scipy.special import stdtrit

from bayesev.arrays import Array
from bayesev.extremes.design import RoughFit
from bayesev.extremes.sampled import posterior
from bayesev.extremes.sampled.start import first_guess
from bayesev.extremes.sampled.target import Target

_FREEDOM = 8.0
_PILOT, _FINAL, _FINE = 8, 11, 14  # as powers of 2
_ROUNDS, _SETTLED = 6, 0.35  # of the pilot; and the efficiency from which its fit is kept
_ENOUGH, _LARGEST = 0.45, 12  # the final efficiency; and the largest weight, over the mean
_FALLBACK = 4000


@cache
def _points(power: int, dimension: int) -> tuple[Array, Array]:
    """Of a t law in each coordinate, with their log density up to a constant."""
    from scipy.stats import qmc  # slow to import

    z = stdtrit(_FREEDOM, qmc.Sobol(dimension, seed=power).random_base2(power) + 2.0**-31)
    return z, -(_FREEDOM + 1) / 2 * np.log1p(z * z / _FREEDOM).sum(axis=1)


def _weighed(target: Target, mean: Array, cov: Array, power: int) -> tuple[Array, Array, Array]:
    z, log_proposal = _points(power, len(mean))
    points = mean + z @ np.linalg.cholesky(cov).T
    heights, theta = target.weigh(points)
    with np.errstate(invalid="ignore"):
        weights = np.exp(heights - log_proposal - (heights - log_proposal).max())
    return points, theta, weights / weights.sum()


def weighted_draws(target: Target, rough: RoughFit, fine: bool) -> tuple[Array, Array]:
    """The parameters and their weights. A hard posterior goes to the general sampler."""
    mean, cov = first_guess(target, rough)
    final, power = _FINE if fine else _FINAL, _PILOT + (target.dimension > 4)
    for _ in range(_ROUNDS):
        points, theta, weights = _weighed(target, mean, cov, power)
        if not (efficiency := 1 / (weights @ weights) / len(weights)) > 0:
            break
        if (
            power >= final
            and efficiency * 2 ** (power - final) > _ENOUGH
            and weights.max() * 2**final < _LARGEST
        ):
            return theta, weights
        if efficiency < _SETTLED / 3:
            weights = np.sqrt(weights) / np.sqrt(weights).sum()
        mean, trust = weights @ points, 1 / (1 + 2 * len(mean) * (weights @ weights))
        cov = 0.9 * trust * ((points - mean).T * weights) @ (points - mean) + (1 - trust) * cov
        if efficiency > _SETTLED or power >= final:
            power = max(final, min(power + 1, final + 2))
    count = _FALLBACK * (8 if fine else 2)
    theta = posterior.draw(target, rough, count, np.random.default_rng(0)).theta
    return theta, np.full(count, 1 / count)
