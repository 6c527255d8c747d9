"""The predictive level, and the distribution of the extreme of a design life."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import logit

from bayesev.extremes import risk
from bayesev.extremes.law import Law, level
from bayesev.extremes.predictive import kernel
from bayesev.extremes.result import SELECT_ONE, At, GEVFit
from bayesev.results import tree as trees
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_MANY, _STRIDE = 100_000, 16  # GEVs in a mixture; and the draws of which one is taken at first


def _passed_with_odds(gevs: Array, log_odds: Array, weights: Array | None = None) -> Array:
    """Return the levels that maxima pass with these log-odds.

    `gevs` holds mu, tau and xi over (part, draw), and the largest of a draw's parts counts.
    """
    count = gevs.shape[2]
    weights = np.full(count, 1 / count) if weights is None else weights
    sample = np.sort(gevs[:, 0, :: count // 32 + 1], axis=1)
    centre, scale, xi = sample[:, sample.shape[1] // 2]
    if np.isnan(sample[:, -1]).any():
        return np.full(len(log_odds), np.nan)
    variates = -np.log(np.logaddexp(0, log_odds))
    x = np.arcsinh(level(variates, 0, 1, xi)).clip(-20, 20)
    work = np.empty((2, count))
    if gevs[0].size > _MANY and count > 32 * _STRIDE:  # a few of the draws give a close start
        few, shares = np.ascontiguousarray(gevs[..., ::_STRIDE]), weights[::_STRIDE]
        kernel.solve(few, shares / shares.sum(), log_odds, centre, scale, work, x)
        x = x.clip(-20, 20)
    kernel.solve(np.ascontiguousarray(gevs), weights, log_odds, centre, scale, work, x)
    return centre + scale * np.sinh(x)


def of_draws(law: Law, periods: Array, weights: Array | None = None) -> Array:
    """Return the predictive level of each period, for parameters that are rows of draws."""
    gevs = np.array(law.as_maxima)[:, None]
    levels = _passed_with_odds(gevs, -np.log(periods - 1), weights)
    return np.maximum(law.direction.mirror(levels), law.floor)


def _stacked(law: Any) -> tuple[list[Array], xr.DataArray]:
    """Return each part's mu, tau and xi as maxima over (draw, case), and the cases' labels."""
    arrays = xr.broadcast(*(array for part in law.parts for array in part.as_maxima))
    cases = arrays[0].isel(dict.fromkeys(trees.SAMPLE_DIMS, 0), drop=True)
    return [trees.flat(array).reshape(-1, cases.size) for array in arrays], cases


def predictive_level(fit: GEVFit, periods: Any, at: At = None) -> xr.DataArray:
    law, axis = fit.law(at), risk.period_axis(periods)
    columns, cases = _stacked(risk.beside(law, axis))
    log_odds, found = -np.log(np.ravel(axis) - 1), np.empty((axis.size, cases.size))
    for i in range(cases.size):
        by_part = np.reshape([column[:, i] for column in columns], (len(law.parts), 3, -1))
        found[:, i] = _passed_with_odds(by_part.swapaxes(0, 1), log_odds)
    values = np.maximum(law.direction.mirror(found), law.floor).reshape(axis.shape + cases.shape)
    coords = {**axis.coords, **cases.coords}
    return risk.rising(
        fit, xr.DataArray(values, coords, axis.dims + cases.dims, "predictive_level")
    )


@dataclass(frozen=True)
class PredictiveMaximum:
    """A mixture of GEV laws, one for each draw, with SciPy's names for its methods.

    The law's arrays are (draw, part). A part is one climate of one population, and lasts `blocks`.
    """

    law: Law
    blocks: float

    def _tail(self, level: float, upper: bool) -> float:
        with np.errstate(over="ignore"):
            within = self.blocks * self.law.log_within(level).sum(axis=1)
        passed = upper == (self.law.direction is Direction.MAXIMA)
        return float(np.mean(0.0 - np.expm1(within) if passed else np.exp(within)))

    def cdf(self, level: Any) -> Array:
        """The probability that the extreme is at most `level`."""
        return np.vectorize(lambda x: self._tail(x, False), otypes=[float])(level)[()]

    def sf(self, level: Any) -> Array:
        """The probability that the extreme is above `level`."""
        return np.vectorize(lambda x: self._tail(x, True), otypes=[float])(level)[()]

    def ppf(self, probability: Any) -> Array:
        """The level that the extreme stays under with this probability."""
        chances, mirror = np.asarray(probability, float), self.law.direction.mirror
        if not np.all((chances > 0) & (chances < 1)):
            raise InputError(f"a probability must lie between 0 and 1, not {probability}")
        whole = self.law if self.blocks == 1 else self.law.to_the_power(self.blocks)
        gevs = np.array([array.T for array in whole.as_maxima])
        levels = mirror(_passed_with_odds(gevs, -mirror(logit(chances.ravel()))))
        return np.maximum(levels, self.law.floor).reshape(chances.shape)[()]

    def rvs(self, size: int = 1, random_seed: Any = None) -> Array:
        rng = np.random.default_rng(random_seed)
        rows = rng.integers(len(self.law.mu), size=size)
        u = rng.gumbel(np.log(self.blocks), size=(size, self.law.mu.shape[1]))
        levels = self.law.map(lambda array: array[rows]).level(u)
        return self.law.direction.pick(np.max, np.min)(levels, axis=1)


def predictive_maximum(fit: GEVFit, blocks: float, at: At = None) -> PredictiveMaximum:
    if not 1 <= blocks < np.inf:
        raise InputError(f"a design life is at least one block, not {blocks}")
    if fit.varies_over and at is None:
        raise InputError(f"the parameters vary over {fit.varies_over[0]!r}: {SELECT_ONE}")
    law = fit.law(at)
    columns, climates = _stacked(law)
    if climates.size not in (1, blocks):
        raise InputError(f"at= has {climates.size} values for a design life of {blocks} blocks")
    mu, tau, xi = (np.hstack(columns[i::3]) for i in range(3))
    whole = Law(law.direction.mirror(mu), tau, xi, law.direction, law.floor)
    return PredictiveMaximum(whole, blocks / climates.size)
