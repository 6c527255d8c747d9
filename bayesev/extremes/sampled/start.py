"""A first guess at the posterior, in the sampler's coordinates."""

import numpy as np

from bayesev.extremes import law
from bayesev.extremes.design import RoughFit, with_slopes
from bayesev.extremes.robust_regression import middle
from bayesev.extremes.sampled.kernel import SLOPES
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening.ties import settle_ties
from bayesev.utils.arrays import Array

_PILOT_DRAWS = 400
_CORRELATIONS = np.array([[1, -0.6, -0.35], [-0.6, 1, -0.1], [-0.35, -0.1, 1]])  # typical ones


def first_guess(target: Target, rough: RoughFit) -> tuple[Array, Array]:
    """Return a rough mean and covariance of the posterior."""
    residuals = rough.residuals
    k = target.dimension
    mean = np.zeros(k)
    cov = np.zeros((k, k))
    n = residuals.informative.sum()
    plain = (
        residuals.exact.all()
        and not len(residuals.thresholds.levels)
        and residuals.level_weights.all()
    )
    guess = _from_moments if plain else _from_table
    mean[:SLOPES], cov[:SLOPES, :SLOPES], tau = guess(target, rough)
    first = SLOPES
    for part, design in with_slopes(target.designs).items():
        block = slice(first, first + len(design.names))
        first = block.stop
        mean[block] = design.from_slopes(part, rough.slopes[part])
        if part == "location":
            mean[block] /= target.unit
        if part == "scale":  # its rough fit is noisy
            mean[block] *= mean[block] ** 2 / (mean[block] ** 2 + 1 / n)
        size = target.unit if part == "location" else tau
        if part == "proportional":
            size = np.hypot(middle(residuals.stand_ins), tau)
        np.fill_diagonal(cov[block, block], (1.1 * tau / size) ** 2 / n)
    return target.adapted(mean, cov)


def _from_moments(target: Target, rough: RoughFit) -> tuple[Array, Array, float]:
    """Return the coordinates' mean and covariance, and tau, from L-moments.

    The two extremes' variates are those of any n Gumbel values.
    """
    ordered = rough.residuals.points
    n = len(rough.residuals)
    ranks = np.arange(n)
    x = ordered - ordered[0]
    b0 = x.mean()
    b1 = x @ ranks / n / (n - 1)
    b2 = x @ (ranks * (ranks - 1)) / n / (n - 1) / (n - 2)
    c = (2 * b1 - b0) / (3 * b2 - b0) - np.log(2) / np.log(3)
    xi = max(-7.859 * c - 2.9554 * c * c, -0.8)
    xi *= 1 + 0.4 * max(xi, 0)  # they understate a heavy tail
    rate = np.log(n) + np.euler_gamma
    d = rate + np.log(rate)
    low, high = ordered[[n // 5, n * 3 // 5]]
    sds = np.array([(0.8 + 0.5 * max(xi, 0)) / np.sqrt(n), 1.15 / d, 1.1 / rate])
    xi = min(max(xi, target.prior.lower + 0.05), target.xi_upper - 0.05)
    if target.prior.fixed is not None:
        xi, sds[0] = target.prior.fixed, (target.xi_upper - target.prior.lower) / 2.5
    tau = ((high - low) or (2 * b1 - b0)) / 1.15
    mean = np.array([target.coordinate(np.array(xi)), np.log(d), -np.log(rate)])
    return mean, _CORRELATIONS * sds * sds[:, None], tau


def _from_table(target: Target, rough: RoughFit) -> tuple[Array, Array, float]:
    """Return the coordinates' mean and covariance, and tau, from the residuals' exact table."""
    residuals = rough.residuals
    mu, tau, xi, _ = settle_ties(residuals, target.prior)[1].draw(
        _PILOT_DRAWS, np.random.default_rng(0)
    )
    lower, upper = residuals.intervals()
    ends = lower.max(), np.r_[upper, residuals.thresholds.levels].min()
    high, low = (law.gumbel_variate(end, mu, tau, xi) for end in ends)
    with np.errstate(all="ignore"):
        points = np.array([target.coordinate(np.minimum(xi, 5)), np.log(high - low), low])
    points = points[:, np.isfinite(points).all(axis=0)]
    if points.shape[1] < _PILOT_DRAWS / 10:
        return np.array([0.0, 1.0, -0.5]), np.diag([0.1, 0.3, 0.5]), middle(tau)
    return points.mean(axis=1), 1.1 * np.cov(points), middle(tau)
