"""Fixed, even points: they fit a proposal quickly, and give a grid one answer every time."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from bayesev.core.arrays import Array
from bayesev.core.lattices import even_points
from bayesev.gev import law
from bayesev.gev.regression import RoughFit, middle, with_slopes
from bayesev.gev.sampled.kernel import SLOPES
from bayesev.gev.sampled.target import Target
from bayesev.gev.screening.ties import settle_ties
from bayesev.gev.screening.trend import moment_shape

_FREEDOM = 10.0
# Of the final points, which must serve the tails.
_WIDER = 1.4
_STRETCH = 0.6
# As powers of 2.
_PILOT = 8
_FINAL = 11
_FINE = 14
_MOST = 16
# Of the pilot; and the efficiency from which its fit is kept.
_ROUNDS = 5
_SETTLED = 0.3
# The final efficiency; and the largest weight, over the mean.
_ENOUGH = 0.3
_LARGEST = 16
# Of an interval's width, for random points. Even ones miss by a tenth of that, and seldom by half.
_TAIL_ERROR = 0.065
_TAIL = np.array([0.025, 0.95, 0.975, 0.99])


class Trial(NamedTuple):
    """One weighted sample from a proposal."""

    rows: Array  # of coordinates
    theta: Array
    weights: Array  # which sum to 1

    @property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))

    @np.errstate(all="ignore")
    def tail_error(self, values: Array) -> float:
        """Return the standard error of these values' 97.5% quantile, over their interval's width.

        It is what these weights would give if the points were random, and 0 if it cannot be told.
        """
        order = np.argsort(values)
        weights = self.weights[order]
        places = weights.cumsum().searchsorted(_TAIL)
        lower, before, upper, after = values[order[places]]
        slope = (after - before) / (_TAIL[3] - _TAIL[1])
        error = np.linalg.norm(weights[places[1] :]) * slope / (upper - lower)
        return float(error) if np.isfinite(error) else 0.0

    def moments(self, cov: Array) -> tuple[Array, Array]:
        """Return the weighted mean and covariance.

        `cov` is the proposal's, which stands in for what few effective draws cannot tell.
        """
        weights = self.weights
        if not self.effective > _SETTLED / 3 * len(weights):
            weights = np.sqrt(weights) / np.sqrt(weights).sum()
        mean = self.rows @ weights
        trust = 1 / (1 + 2 * len(cov) * (weights @ weights))
        centred = self.rows - mean[:, None]
        return mean, 1.05 * trust * (centred * weights) @ centred.T + (1 - trust) * cov


@cache
def _points(power: int, dimension: int) -> tuple[Array, Array]:
    """Return 2^power even points of independent t distributions, and their log density.

    The density is known up to a constant.
    """
    z = stdtrit(_FREEDOM, even_points(power, dimension))
    log_density = -(_FREEDOM + 1) / 2 * np.log1p(z * z / _FREEDOM).sum(axis=0)
    if power >= _FINAL:  # more of them far up the first axis
        log_density -= np.log1p(_STRETCH * expit(2 * z[0] - 1))
        z[0] += _STRETCH * np.logaddexp(0, 2 * z[0] - 1) / 2
        z *= _WIDER
    return z, log_density


@np.errstate(invalid="ignore")
def _trial(target: Target, mean: Array, root: Array, power: int) -> Trial:
    """Weigh 2^power even points of the proposal with this mean and covariance root."""
    z, log_proposal = _points(power, len(mean))
    rows = root @ z + mean[:, None]
    log_density, theta, _ = target.weigh(rows)
    log_ratios = log_density - log_proposal
    weights = np.exp(log_ratios - log_ratios.max())
    return Trial(rows, theta, weights / weights.sum())


def pilot(target: Target, rough: RoughFit) -> tuple[Array, Array, Trial]:
    """Fit a t proposal; return its mean, its covariance and the trial that gave them."""
    mean, cov = first_guess(target, rough)
    for _ in range(_ROUNDS):
        trial = _trial(target, mean, np.linalg.cholesky(cov), _PILOT + min(len(mean) - 3, 2))
        if not trial.effective > 0:
            break
        mean, cov = trial.moments(cov)
        if trial.effective > _SETTLED * len(trial.weights):
            break
    return mean, cov, trial


def weighted_draws(
    target: Target, rough: RoughFit, aim: Callable[[Array], Array], fine: bool
) -> Trial | None:
    """Return weighted draws, or None if the weights are too uneven.

    The points serve best the upper end of `aim`, and grow in number until that end is steady.
    """
    mean, cov, trial = pilot(target, rough)
    final = _FINE if fine else _FINAL
    power = final
    values = aim(trial.theta)
    uneven = 0
    while trial.effective > 0 and power <= _MOST and uneven < 3:
        trial = _trial(target, mean, _aligned(np.linalg.cholesky(cov), trial, values), power)
        values = aim(trial.theta)
        if trial.effective > _ENOUGH * 2**final and trial.weights.max() * 2**final < _LARGEST:
            excess = trial.tail_error(values) / _TAIL_ERROR
            if excess <= 1 or power == _MOST:
                return trial
            power = min(power + int(np.ceil(2 * np.log2(excess))), _MOST)
        else:
            power = power + 1
            uneven = uneven + 1
        mean, cov = trial.moments(cov)
    return None


@np.errstate(all="ignore")
def _aligned(root: Array, trial: Trial, values: Array) -> Array:
    """Return another square root, whose first column is the direction in which `values` grow."""
    ranks = np.argsort(np.argsort(values))
    weighted = trial.weights * (ranks - trial.weights @ ranks)
    mirror = np.linalg.solve(root, trial.rows @ weighted)
    mirror[0] -= np.sqrt(mirror @ mirror)
    return root - np.outer(root @ mirror, 2 * mirror / (mirror @ mirror + 1e-300))


_PILOT_DRAWS = 400
_CORRELATIONS = np.array([[1, -0.6, -0.35], [-0.6, 1, -0.1], [-0.35, -0.1, 1]])  # typical ones


def first_guess(target: Target, rough: RoughFit) -> tuple[Array, Array]:
    """Return a rough mean and covariance of the posterior."""
    residuals = rough.residuals
    k = target.dimension
    mean = np.zeros(k)
    cov = np.zeros((k, k))
    n = residuals.power * residuals.informative.sum()
    plain = (
        residuals.exact.all()
        and not len(residuals.thresholds.levels)
        and residuals.level_weights.all()
        and residuals.power == 1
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
    xi = max(moment_shape(ordered[None], n).item(), -0.8)
    xi *= 1 + 0.4 * max(xi, 0)  # they understate a heavy tail
    rate = np.log(n) + np.euler_gamma
    d = rate + np.log(rate)
    low, high = ordered[[n // 5, n * 3 // 5]]
    sds = np.array([(0.8 + 0.5 * max(xi, 0)) / np.sqrt(n), 1.15 / d, 1.1 / rate])
    xi = min(max(xi, target.prior.lower + 0.05), target.xi_upper - 0.05)
    if target.prior.fixed is not None:
        xi = target.prior.fixed
        sds[0] = (target.xi_upper - target.prior.lower) / 2.5
    tau = ((high - low) or ordered.std() / 2) / 1.15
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
