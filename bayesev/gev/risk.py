"""What a GEV posterior says of risk: return levels, predictive levels and probabilities."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.special import logit

from bayesev.core import simd
from bayesev.core import tree as trees
from bayesev.core.arrays import Array, as_floats
from bayesev.core.compilation import inner, kernel
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.gev.law import Law, level, period_variate
from bayesev.gev.result import SELECT_ONE, At, GEVFit


def _numbers(values: Any, name: str) -> Array:
    array = as_floats(values, name)
    if array.ndim > 1 or np.isnan(array).any():
        raise InputError(f"{name} must be a number or a list of numbers, none of them missing")
    return array


def _axis(values: Any, name: str) -> xr.DataArray:
    array = _numbers(values, name)
    return xr.DataArray(array, coords={name: array}, dims=[name] * array.ndim)


def checked_periods(periods: Any) -> Array:
    array = _numbers(periods, "period")
    if not np.all((array > 1) & np.isfinite(array)):
        raise InputError(
            f"a return period is a finite number of years above 1, not {periods}. For peaks, "
            "shorter times are mean recurrence intervals"
        )
    return array


def beside(law: Law, axis: xr.DataArray) -> Law:
    """Refuse a law that would be matched with the axis, element by element."""
    if set(law.dims) & set(axis.coords) & {"period", "level", "recurrence_interval"}:
        raise InputError(f"the fit has its own dimension {next(iter(axis.coords))!r}: rename it")
    return law


def _arranged(result: xr.DataArray, axis: xr.DataArray, name: str) -> xr.DataArray:
    return result.transpose(*trees.SAMPLE_DIMS, *axis.dims, ...).rename(name)


def return_level(fit: GEVFit, periods: Any, at: At = None) -> xr.DataArray:
    return rising(fit, levels_of(fit.law(at), periods))


def rising(fit: GEVFit, levels: xr.DataArray) -> xr.DataArray:
    """Sort each draw's depths by duration, since a longer duration holds the shorter."""
    if not fit.about.family or "duration" not in levels.dims or "hours" not in levels.coords:
        return levels
    ranks = np.argsort(np.argsort(levels["hours"].values))
    axis = levels.dims.index("duration")
    return levels.copy(data=np.sort(levels.values, axis=axis).take(ranks, axis))


def checked_level(fit: GEVFit, periods: Any, at: At, recurrence: bool = False) -> xr.DataArray:
    """Return the levels, and refuse any on the wrong side of a threshold."""
    levels = (recurrence_levels if recurrence else levels_of)(fit.law(at), periods)
    levels = rising(fit, levels)
    if not np.isnan(fit.threshold).all():
        shortest = f"{np.min(periods):g}-year level"
        fit.require_beyond_threshold(np.median(levels.values, axis=(0, 1)), f"the {shortest}", at)
    return levels


def recurrence_levels(law: Law, intervals: Any) -> xr.DataArray:
    """Passed by one event in so many years, on average."""
    axis = _axis(intervals, "recurrence_interval")
    if not np.all((axis > 0) & np.isfinite(axis)):
        raise InputError(f"a recurrence interval is a positive number of years, not {intervals}")
    return _arranged(beside(law, axis).level(np.log(axis)), axis, "recurrence_level")


def levels_of(law: Law, periods: Any) -> xr.DataArray:
    axis = _axis(checked_periods(periods), "period")
    levels = beside(law, axis).level(axis.copy(data=period_variate(axis)))
    return _arranged(levels, axis, "return_level")


def read_levels(fit: GEVFit, level: Any, at: At = None) -> xr.DataArray:
    """Levels that are labelled by the fit's own sites go each with its site, and may be NaN."""
    if isinstance(level, xr.DataArray) and level.ndim and list(level.dims) == fit.varies_over:
        levels = level.reindex_like(fit.draws(fit.place.xi))
        fit.require_beyond_threshold(levels.values, "that level", at)
        return levels
    axis = _axis(level, "level")
    fit.require_beyond_threshold(axis.values[..., None, None], "that level", at)
    return axis


def exceedance_probability(fit: GEVFit, level: Any, at: At = None) -> xr.DataArray:
    axis = read_levels(fit, level, at)
    return _arranged(beside(fit.law(at), axis).exceedance(axis), axis, "exceedance_probability")


def end_point(fit: GEVFit, at: At = None) -> xr.DataArray:
    law = fit.law(at)
    return law.end_point().assign_coords(bounds_extremes=law.xi < 0).rename("beta")


class Change(NamedTuple):
    """Of one event, draw by draw, between the present climate and another."""

    probability: Any
    probability_versus: Any
    intensity_change: Any  # the event, less the level that is as rare in the other climate
    percent_change: Any  # the same in per cent, where that level is positive

    @property
    def ratio(self) -> Any:
        return self.probability / self.probability_versus


def compare_climates(now: Law, then: Law, level: Any) -> Change:
    """Compare an event in two scenarios, for a site's DataArrays or a cell's arrays."""
    # An impossible event is the end point itself, so its change is that of the end point.
    variate = now.variate(level).clip(-1e100, 1e100)
    here, there = (_snapped_to_floor(law.level(variate), now) for law in (now, then))
    is_positive = there > 0
    positive = (
        there.where(is_positive)
        if isinstance(there, xr.DataArray)
        else np.where(is_positive, there, np.nan)
    )
    change = here - there
    return Change(now.exceedance(level), then.exceedance(level), change, 100 * change / positive)


def _snapped_to_floor(levels: Any, law: Law) -> Any:
    """Put back on the floor those levels that rounding has moved off it."""
    if law.floor == -np.inf:
        return levels
    return law.floor + (levels - law.floor) * (levels - law.floor > 1e-9 * law.tau)


# Solve for the level that a mixture of GEVs passes with a given chance, by Newton's method.
#
# The unknown is x in level = centre + scale sinh(x), and the equation is on the log-odds of the
# chance. That is close to a straight line for light and heavy tails alike.

_WIDEST = 400.0  # of x; a level beyond is infinite
_CERTAIN = 1e30  # a rate of exceedances that makes one certain
_SATURATED = 100.0  # log-odds
_CLOSE = 1e-6  # a Newton step this small leaves an error of about its square


@inner
def _odds(gevs: Array, weights: Array, level: float, work: Array) -> tuple[float, float]:
    """Return the log-odds of passing the level, and minus their derivative."""
    rate = work[0]
    slope = work[1]
    for m in range(len(weights)):
        rate[m] = 0.0
        slope[m] = 0.0
    for part in range(gevs.shape[1]):
        mu = gevs[0, part]
        tau = gevs[1, part]
        shapes = gevs[2, part]
        for m in range(len(weights)):
            xi = shapes[m] if abs(shapes[m]) > 1e-14 else 1e-14
            x = xi * (level - mu[m]) / tau[m]
            own = simd.exp(-simd.log(1 + x, x) / xi)
            is_inside = x > -1 and own < _CERTAIN
            rate[m] += own if is_inside else _CERTAIN if x > -1 or xi > 0 else 0.0
            slope[m] += own / (tau[m] * (1 + x)) if is_inside else 0.0
    passed = 1e-300
    within = 1e-300
    density = 0.0
    for m in range(len(weights)):
        stays = weights[m] * simd.exp(-rate[m])
        passed -= weights[m] * simd.expm1(-rate[m])
        within += stays
        density += stays * slope[m]
    return math.log(passed / within), density / passed + density / within


@kernel
def solve(
    gevs: Array, weights: Array, targets: Array, centre: float, scale: float, work: Array, x: Array
) -> None:
    """Turn each first guess in `x` into the root for the log-odds in `targets`.

    `gevs` holds mu, tau and xi over (part, draw). The largest of a draw's parts counts.
    """
    for k in range(len(targets)):
        low = -_WIDEST
        high = _WIDEST
        for _ in range(200):
            odds, fall = _odds(gevs, weights, centre + scale * math.sinh(x[k]), work)
            if odds > targets[k]:
                low = x[k]
            else:
                high = x[k]
            step = (odds - targets[k]) / (fall * scale * math.cosh(x[k]))
            if abs(step) < _CLOSE and abs(odds - targets[k]) < _CLOSE:
                x[k] += step
                break
            reach = 1 + abs(x[k])
            # Where the chance is all but 0 or 1, the slope is rounding error.
            if not (low < x[k] + step < high and abs(step) < reach and abs(odds) < _SATURATED):
                step = max(min((low + high) / 2 - x[k], reach), -reach)
            x[k] += step
            if high - low < 1e-13 * reach:
                break
        if abs(x[k]) > _WIDEST - 1:
            x[k] *= math.inf


# GEVs in a mixture; and the draws of which one is taken at first.
_MANY = 100_000
_STRIDE = 16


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
        few = np.ascontiguousarray(gevs[..., ::_STRIDE])
        shares = weights[::_STRIDE]
        solve(few, shares / shares.sum(), log_odds, centre, scale, work, x)
        x = x.clip(-20, 20)
    solve(np.ascontiguousarray(gevs), weights, log_odds, centre, scale, work, x)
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
    law = fit.law(at)
    axis = _axis(checked_periods(periods), "period")
    columns, cases = _stacked(beside(law, axis))
    log_odds = -np.log(np.ravel(axis) - 1)
    found = np.empty((axis.size, cases.size))
    for i in range(cases.size):
        by_part = np.reshape([column[:, i] for column in columns], (len(law.parts), 3, -1))
        found[:, i] = _passed_with_odds(by_part.swapaxes(0, 1), log_odds)
    values = np.maximum(law.direction.mirror(found), law.floor).reshape(axis.shape + cases.shape)
    coords = {**axis.coords, **cases.coords}
    return rising(fit, xr.DataArray(values, coords, axis.dims + cases.dims, "predictive_level"))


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
        """Return the probability that the extreme is at most `level`."""
        return np.vectorize(lambda x: self._tail(x, False), otypes=[float])(level)[()]

    def sf(self, level: Any) -> Array:
        """Return the probability that the extreme is above `level`."""
        return np.vectorize(lambda x: self._tail(x, True), otypes=[float])(level)[()]

    def ppf(self, probability: Any) -> Array:
        """Return the level that the extreme stays under with this probability."""
        chances = np.asarray(probability, float)
        mirror = self.law.direction.mirror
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
