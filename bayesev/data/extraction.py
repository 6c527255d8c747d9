"""From a user's values and options to Observations. Minima are mirrored here."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data import low_outliers
from bayesev.data.floors import with_floor
from bayesev.data.observations import Observations, Watched, exactly
from bayesev.data.time import labels
from bayesev.data.time.timeline import NotAnnualError, Timeline, annual_years, not_annual_advice
from bayesev.extremes.given import Extremes, as_extremes, periods_of
from bayesev.results.direction import Direction
from bayesev.results.notes import info
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, plain
from bayesev.utils.spelling import either, option

MIN_DISTINCT, FEWEST_PEAKS = 4, 10
CHANGED_PEAKS = (
    "the peaks have changed since find_peaks, and their threshold has not: change the series first"
)
MAX_VALUES = 50_000_000
MAX_SPAN = 1e140  # and its inverse the least, so that a covariance neither overflows nor vanishes


def read_observations(
    y: Any,
    minima: bool = False,
    censor_below: float | str | None = None,
    below: Any = None,
    censor_above: float | None = None,
    above: Any = None,
    *,
    covariates: Mapping[str, Array] | None = None,
    resolution: float | None = None,
    floor: float | None = None,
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
    test = (censor_below is None and given.test_low_floods) or (
        isinstance(censor_below, str) and censor_below == "auto"
    )
    censor, thresholds = read_censoring(
        direction, (0 if test else censor_below, below), (censor_above, above)
    )
    given, thresholds = given.with_years_of(thresholds)
    index, name = labels.index_of(y), getattr(y, "name", None)
    units, absent = getattr(y, "attrs", {}).get("units"), np.isnan(values)
    watched = _read_watched(thresholds, given, direction)
    require_direction(y, direction)
    years = None
    if (times := labels.times_of(y)) is not None:
        years = times.years().copy()
        years[~absent] = require_annual(
            times[~absent], bool(len(watched.levels) or given.source or given.bounds is not None)
        )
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
        periods=given.periods or periods_of(given.quiet_years),
    )
    if given.bounds is not None:
        lower, upper = np.sort(direction.mirror(given.bounds), axis=0)
        lower, upper = (np.where(lower == upper, found.values, each) for each in (lower, upper))
        found = replace(found, lower=lower, upper=upper)
    if test:
        censor, found = _without_low_floods(
            found, ~absent if given.gauged is None else given.gauged & ~absent
        )
    if absent.any():
        found = replace(found.take(~absent), missing=int(absent.sum()))
    found = with_floor(found.censored_below(censor), floor) if len(found) else found
    require_spread(found)
    return found if resolution is None else replace(found, resolution=_step(resolution, found))


def _without_low_floods(found: Observations, gauged: Array) -> tuple[float, Observations]:
    if (flows := found.values[gauged & (found.upper < np.inf)]).min(initial=0) < 0:
        raise InputError(f"{option('censor_below', 'auto')} is for flows, which are never negative")
    if (level := low_outliers.censoring_level(flows)) == -np.inf:
        return level, found
    text = (
        "The multiple Grubbs-Beck test finds "
        f"{counted(int((flows < level).sum()), 'low outlier')}, "
        f"under {plain(level)}. "
        + either("censor_below=-np.inf", "--censor-below=-inf")
        + " keeps them exact."
    )
    return level, replace(found, notes=(*found.notes, info("low_outliers", text, level=level)))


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
    if "peaks" in getattr(y, "attrs", {}):
        raise InputError("these are peaks over a threshold, not one a year: use fit_peaks")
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
    if level.ndim or not direction.mirror(level) < np.inf:
        raise InputError(f"the censoring level must be one finite number, not {censor!r}")
    return float(direction.mirror(level)), thresholds


def has_spread(observations: Observations) -> bool:
    """A level under all the points says as much about the spread as one more value."""
    as_point = observations.weighted.as_point
    return np.count_nonzero(as_point) + (as_point[:1] == 0).sum() >= MIN_DISTINCT


def require_spread(observations: Observations) -> None:
    values, as_point = observations.weighted[:2]
    if not observations.fits_the_table and not observations.resolution:
        lower, upper = observations.lower, observations.upper
        if np.isfinite(upper - lower).sum() < MIN_DISTINCT or lower.max() <= upper.min():
            raise InputError(
                f"these bounds cannot fix a GEV: at least {MIN_DISTINCT} blocks need both, and no "
                "one value may lie within them all"
            )
    if not has_spread(observations):
        left = "y has" if observations.exact.all() else "censoring leaves"
        constant = " (it is constant)" if len(values) == 1 and as_point[0] else ""
        raise InputError(
            f"a GEV fit needs at least {MIN_DISTINCT} distinct values, and {left} "
            f"{np.count_nonzero(as_point)}{constant}"
        )
    if not 1 / MAX_SPAN < values[as_point > 0][-1] / 2 - values[0] / 2 < MAX_SPAN:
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


def _read_watched(thresholds: Any, given: Extremes, direction: Direction) -> Watched:
    quiet = Counter(given.quiet)
    quiet.update(() if given.quiet_years is None else given.quiet_years.tolist())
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
