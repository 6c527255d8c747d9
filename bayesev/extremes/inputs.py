"""From a user's values and options to Observations. Minima are mirrored here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import Array, as_floats
from bayesev.errors import InputError
from bayesev.extremes.gaps import masked
from bayesev.extremes.observations import Observations, Watched, exactly
from bayesev.results.direction import Direction
from bayesev.results.notes import Note
from bayesev.spelling import option
from bayesev.timeline import labels
from bayesev.timeline.line import NotAnnualError, Timeline, annual_years, not_annual_advice

MIN_DISTINCT = 4
MAX_VALUES = 50_000_000
MAX_SPAN = 1e140  # and its inverse the least, so that a covariance neither overflows nor vanishes


class Extremes(NamedTuple):
    """One value a block, with what its file says of it. `read_record`'s result gives these."""

    values: Any
    at_most: Array | None = None  # a mask: the true value was no greater
    at_least: Array | None = None
    quiet: Mapping[float, int] = {}  # further blocks that did not pass a level
    covariates: Mapping[str, Array] = {}
    station: str | None = None
    source: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()


def as_extremes(y: Any, minima: bool) -> Extremes:
    if isinstance(y, Extremes):
        return y
    if hasattr(y, "dated"):
        return y.extremes(Direction.of(minima))
    return Extremes(masked(y) if isinstance(y, xr.DataArray) else y)


def read_observations(
    y: Any,
    minima: bool = False,
    censor_below: float | None = None,
    below: Mapping[float, int] | None = None,
    censor_above: float | None = None,
    above: Mapping[float, int] | None = None,
    *,
    covariates: Mapping[str, Array] | None = None,
    resolution: float | None = None,
) -> Observations:
    """`covariates` have a row for each value of y, missing or not."""
    given, direction = as_extremes(y, minima), Direction.of(minima)
    y, values = given.values, as_floats(given.values, "y")
    if values.ndim != 1:
        raise InputError(
            f"y must be one-dimensional, a value a block, but has shape {values.shape}"
        )
    if len(values) > MAX_VALUES:
        raise InputError(f"y has {len(values):,} values, and the limit is {MAX_VALUES:,}")
    if np.isinf(values).any():
        raise InputError(f"y has an infinite value, at position {np.argmax(np.isinf(values))}")
    censor, thresholds = read_censoring(direction, (censor_below, below), (censor_above, above))
    index, name = labels.index_of(y), getattr(y, "name", None)
    units, absent = getattr(y, "attrs", {}).get("units"), np.isnan(values)
    watched = _read_watched(thresholds, given.quiet, direction)
    require_direction(y, direction)
    years = None
    if (times := labels.times_of(y)) is not None:
        years = times.years().copy()
        years[~absent] = require_annual(times[~absent], bool(len(watched.levels) or given.source))
    found = exactly(
        merge_lowest(direction.mirror(values)),
        direction=direction,
        watched=watched,
        labels=_labels(index),
        years=years,
        covariates=covariates or {},
        quantity=None if name is None else str(name),
        units=None if units is None else str(units),
        station=given.station,
        source=given.source,
        notes=given.notes,
    )
    if given.at_least is not None and (given.at_least & ~absent).any():
        raise InputError(
            f"the value {found.place(int(np.argmax(given.at_least & ~absent)))} is known only to "
            "have been exceeded (USGS code 8), and bayesev cannot yet fit such a bound: put in "
            "your best estimate of it, without the code"
        )
    if given.at_most is not None and given.at_most.any():
        found = replace(found, lower=np.where(given.at_most, -np.inf, found.lower))
    if absent.any():
        found = replace(found.take(~absent), missing=int(absent.sum()))
    found = found.censored_below(censor)
    require_spread(found)
    return found if resolution is None else replace(found, resolution=_step(resolution, found))


def require_annual(times: Timeline, events_too: bool = False) -> Array:
    """The year of each value."""
    try:
        return annual_years(times, events_too=events_too)
    except NotAnnualError as error:
        raise InputError(
            f"{error}. For a series, take block_maxima first. {not_annual_advice()}"
        ) from None


def require_direction(y: Any, direction: Direction) -> None:
    """Refuse the other kind of extreme."""
    if (kind := getattr(y, "attrs", {}).get("extremes")) in list(Direction) and kind != direction:
        advice = direction.pick("pass minima=True to the fit as well", "leave minima=True out")
        raise InputError(
            f"these are block {kind}: {advice} or, if you changed their sign, clear their attrs"
        )


def read_censoring(
    direction: Direction, below: tuple[Any, Any], above: tuple[Any, Any]
) -> tuple[float, Any]:
    """The censoring level, in the direction of maxima, and the thresholds that apply."""
    (censor, thresholds), unused = direction.pick((below, above), (above, below))
    if any(given is not None for given in unused):
        side = direction.pick("below", "above")
        raise InputError(
            f"for {direction}, only {direction.pick('low', 'high')} values can be censored: use "
            f"{option(f'censor_{side}')} and {option(side)}"
        )
    if censor is None:
        return -np.inf, thresholds
    level = as_floats(censor, "the censoring level")
    if level.ndim or not np.isfinite(level):
        raise InputError(f"the censoring level must be one finite number, not {censor!r}")
    return float(direction.mirror(level)), thresholds


def has_spread(observations: Observations) -> bool:
    """A level under all the points says as much about the spread as one more value."""
    as_point = observations.weighted.as_point
    return np.count_nonzero(as_point) + (as_point[:1] == 0).sum() >= MIN_DISTINCT


def require_spread(observations: Observations) -> None:
    values, as_point, _ = observations.weighted
    if not has_spread(observations):
        left = "y has" if observations.exact.all() else "censoring leaves"
        constant = " (it is constant)" if len(values) == 1 and as_point[0] else ""
        raise InputError(
            f"a GEV fit needs at least {MIN_DISTINCT} distinct values, and {left} "
            f"{np.count_nonzero(as_point)}{constant}"
        )
    if not 1 / MAX_SPAN < observations.points[-1] / 2 - values[0] / 2 < MAX_SPAN:
        raise InputError("the range of y is beyond 1e-140 to 1e140: check it, or change its units")


def merge_lowest(values: Array) -> Array:
    """Values that differ from the lowest by rounding error alone are ties, as they were meant."""
    lowest = np.fmin.reduce(values, axis=-1, initial=np.inf, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.where(values <= lowest + 4 * np.spacing(np.abs(lowest)), lowest, values)


def _labels(index: pd.Index | None) -> Array | None:
    if index is None:
        return None
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    labels = np.asarray(index)
    return labels if labels.dtype.kind in "iuf" else np.array([str(label) for label in labels])


def _step(resolution: Any, observations: Observations) -> float:
    step = as_floats(resolution, "resolution")
    if step.ndim or not 0 < step < np.ptp(observations.values) / 2:
        raise InputError(
            f"{option('resolution')} must be positive and under half y's range, not {resolution}"
        )
    return float(step)


def _read_watched(thresholds: Any, quiet: Mapping[float, int], direction: Direction) -> Watched:
    if thresholds is None and not quiet:
        return Watched()
    if not isinstance(thresholds, Mapping | pd.Series | None):
        raise InputError("thresholds are given as {level: number of blocks}, such as {7250: 127}")
    pairs = [*quiet.items(), *(() if thresholds is None else thresholds.items())]
    levels = as_floats([level for level, _ in pairs], "each threshold")
    blocks = as_floats([count for _, count in pairs], "each number of blocks")
    if not np.isfinite(levels).all():
        raise InputError("each threshold must be a finite level")
    if not np.all(np.isfinite(blocks) & (blocks >= 0) & (blocks == np.round(blocks))):
        raise InputError("the number of blocks at a threshold must be a whole number, 0 or more")
    # A level of weight 0 says nothing, but would keep the end point from passing it.
    return Watched(direction.mirror(levels[blocks > 0]), blocks[blocks > 0])
