"""What a GEV posterior says about risk: return levels, probabilities and the end point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from bayesev.extremes.law import Law, period_variate
from bayesev.extremes.result import SELECT_ONE, At, GEVFit
from bayesev.results import tree as trees
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array, as_floats, quantiles
from bayesev.utils.errors import InputError


def _axis(values: Any, name: str) -> xr.DataArray:
    array = as_floats(values, name)
    if array.ndim > 1 or np.isnan(array).any():
        raise InputError(f"{name} must be a number or a list of numbers, none of them missing")
    return xr.DataArray(array, coords={name: array}, dims=[name] * array.ndim)


def read_periods(periods: Any) -> xr.DataArray:
    axis = _axis(periods, "period")
    if not np.all((axis.values > 1) & np.isfinite(axis.values)):
        raise InputError(
            f"a return period is a finite number of years above 1, not {periods}. For peaks, "
            "shorter times are mean recurrence intervals"
        )
    return axis


def _beside(law: Law, axis: xr.DataArray) -> Law:
    """Refuse a law that would be matched with the axis, element by element."""
    if set(law.dims) & set(axis.coords) & {"period", "level", "recurrence_interval"}:
        raise InputError(f"the fit has its own dimension {next(iter(axis.coords))!r}: rename it")
    return law


def _arranged(result: xr.DataArray, axis: xr.DataArray, name: str) -> xr.DataArray:
    return result.transpose(*trees.SAMPLE_DIMS, *axis.dims, ...).rename(name)


def return_level(fit: GEVFit, periods: Any, at: At = None) -> xr.DataArray:
    return _rising(fit, levels_of(fit.law(at), periods))


def _rising(fit: GEVFit, levels: xr.DataArray) -> xr.DataArray:
    """A longer duration holds the shorter, so each draw's depths are put in that order."""
    if not fit.about.family or "duration" not in levels.dims or "hours" not in levels.coords:
        return levels
    ranks = np.argsort(np.argsort(levels["hours"].values))
    axis = levels.dims.index("duration")
    return levels.copy(data=np.sort(levels.values, axis=axis).take(ranks, axis))


def checked_level(fit: GEVFit, periods: Any, at: At, recurrence: bool = False) -> xr.DataArray:
    """For users, who must get no level on the wrong side of a threshold."""
    levels = (recurrence_levels if recurrence else levels_of)(fit.law(at), periods)
    levels = _rising(fit, levels)
    if not np.isnan(fit.threshold).all():
        shortest = f"{np.min(periods):g}-year level"
        fit.require_beyond_threshold(np.median(levels.values, axis=(0, 1)), f"the {shortest}")
    return levels


def recurrence_levels(law: Law, intervals: Any) -> xr.DataArray:
    """Passed by one event in so many years, on average."""
    axis = _axis(intervals, "recurrence_interval")
    if not np.all((axis > 0) & np.isfinite(axis)):
        raise InputError(f"a recurrence interval is a positive number of years, not {intervals}")
    return _arranged(_beside(law, axis).level(np.log(axis)), axis, "recurrence_level")


def levels_of(law: Law, periods: Any) -> xr.DataArray:
    axis = read_periods(periods)
    levels = _beside(law, axis).level(axis.copy(data=period_variate(axis)))
    return _arranged(levels, axis, "return_level")


def read_levels(fit: GEVFit, level: Any) -> xr.DataArray:
    """Levels that are labelled by the fit's own sites go each with its site, and may be NaN."""
    if isinstance(level, xr.DataArray) and level.ndim and list(level.dims) == fit.varies_over:
        levels = level.reindex_like(fit.draws(fit.place.xi))
        fit.require_beyond_threshold(levels.values, "that level")
        return levels
    axis = _axis(level, "level")
    fit.require_beyond_threshold(axis.values[..., None], "that level")
    return axis


def exceedance_probability(fit: GEVFit, level: Any, at: At = None) -> xr.DataArray:
    axis = read_levels(fit, level)
    return _arranged(_beside(fit.law(at), axis).exceedance(axis), axis, "exceedance_probability")


def end_point(fit: GEVFit, at: At = None) -> xr.DataArray:
    law = fit.law(at)
    return law.end_point().assign_coords(bounds_extremes=law.xi < 0).rename("beta")


@dataclass(frozen=True)
class PredictiveMaximum:
    """A mixture of GEV laws, one for each draw, with SciPy's names for its methods.

    The law's arrays are (draw, climate); each climate lasts `blocks`.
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
        return np.vectorize(self._quantile, otypes=[float])(probability)[()]

    def _quantile(self, probability: float) -> float:
        if not 0 < probability < 1:
            raise InputError(f"a probability must lie between 0 and 1, not {probability}")
        from scipy.optimize import brentq  # slow to import, and only this needs it

        center, scale = np.median(self.law.mu), quantiles(self.law.tau, 0.5)

        def miss(x: float) -> float:
            level = center + scale * np.sinh(x)
            if probability > 0.5:
                return 1 - probability - self._tail(level, True)
            return self._tail(level, False) - probability

        if (
            self.law.floor > -np.inf
            and miss(np.arcsinh((self.law.floor - center) / scale) + 1e-9) > 0
        ):
            return self.law.floor
        if miss(-400) > 0 or miss(400) < 0:
            return np.inf if miss(400) < 0 else -np.inf
        return float(max(center + scale * np.sinh(brentq(miss, -400, 400)), self.law.floor))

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
    flat = [trees.flat(array) for array in xr.broadcast(*law[:3])]
    mu, tau, xi = (array.reshape(len(array), -1) for array in flat)
    if mu.shape[1] not in (1, blocks):
        raise InputError(f"at= has {mu.shape[1]} values for a design life of {blocks} blocks")
    return PredictiveMaximum(law._replace(mu=mu, tau=tau, xi=xi), blocks / mu.shape[1])
