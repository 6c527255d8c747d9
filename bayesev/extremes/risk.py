"""What a GEV posterior says about risk: return levels, probabilities and the end point."""

from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.extremes.law import Law, period_variate
from bayesev.extremes.result import At, GEVFit
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError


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


def period_axis(periods: Any) -> xr.DataArray:
    return _axis(checked_periods(periods), "period")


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
    """A longer duration holds the shorter, so each draw's depths are put in that order."""
    if not fit.about.family or "duration" not in levels.dims or "hours" not in levels.coords:
        return levels
    ranks = np.argsort(np.argsort(levels["hours"].values))
    axis = levels.dims.index("duration")
    return levels.copy(data=np.sort(levels.values, axis=axis).take(ranks, axis))


def checked_level(fit: GEVFit, periods: Any, at: At, recurrence: bool = False) -> xr.DataArray:
    """For users, who must get no level on the wrong side of a threshold."""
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
    axis = period_axis(periods)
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
    """One site and each cell of a grid are attributed by this, on DataArrays or on arrays."""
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
    """From a level to its variate and back leaves rounding error."""
    if law.floor == -np.inf:
        return levels
    return law.floor + (levels - law.floor) * (levels - law.floor > 1e-9 * law.tau)
