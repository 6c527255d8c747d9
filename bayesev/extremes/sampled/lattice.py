"""Fixed, even points: they fit a proposal quickly, and give a grid one answer every time."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, stdtrit

from bayesev.extremes.design import RoughFit
from bayesev.extremes.sampled.start import first_guess
from bayesev.extremes.sampled.target import Target
from bayesev.numerics.lattices import even_points
from bayesev.utils.arrays import Array

_FREEDOM = 10.0
_WIDER, _STRETCH = 1.4, 0.6  # of the final points, which must serve the tails
_PILOT, _FINAL, _FINE, _MOST = 8, 11, 14, 16  # as powers of 2
_ROUNDS, _SETTLED = 5, 0.3  # of the pilot; and the efficiency from which its fit is kept
_ENOUGH, _LARGEST = 0.3, 16  # the final efficiency; and the largest weight, over the mean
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
    power, values, uneven = final, aim(trial.theta), 0
    while trial.effective > 0 and power <= _MOST and uneven < 3:
        trial = _trial(target, mean, _aligned(np.linalg.cholesky(cov), trial, values), power)
        values = aim(trial.theta)
        if trial.effective > _ENOUGH * 2**final and trial.weights.max() * 2**final < _LARGEST:
            excess = trial.tail_error(values) / _TAIL_ERROR
            if excess <= 1 or power == _MOST:
                return trial
            power = min(power + int(np.ceil(2 * np.log2(excess))), _MOST)
        else:
            power, uneven = power + 1, uneven + 1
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
