"""The peaks of a series or a list, with the time that was really observed."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data import blocks, coverage
from bayesev.data.blocks import Dated
from bayesev.data.coverage import Blocking
from bayesev.data.declustering import Storms
from bayesev.data.extraction import CHANGED_PEAKS
from bayesev.data.time import labels
from bayesev.data.time.calendars import DAY, YEAR
from bayesev.data.time.durations import read_duration, spoken
from bayesev.data.time.steps import NoStepError
from bayesev.data.time.timeline import Timeline
from bayesev.results.direction import Direction
from bayesev.results.notes import warn
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, plain
from bayesev.utils.spelling import either, option

_SCATTERED = 10  # gaps a year, from which the absent times may simply have been the quiet ones
_UNLIKELY = 1e-6


@dataclass(frozen=True)
class Watch:
    """Values in order of time and in the direction of maxima, with how long they were watched."""

    storms: Storms
    direction: Direction
    years: float
    series: Dated  # whose rows are the storms'
    blocks: Array | None = None  # the year of each value; None if they have no dates
    coverage: pd.Series | None = None  # of each year, where that is known
    floor: float = -np.inf  # a list is complete only over this
    listed: bool = False  # the values are separate events already


def read_watch(given: Any, blocking: Blocking, years: float | None) -> Watch:
    """From a series, a `Record`, the result of `find_peaks`, or a list of events with `years`."""
    attrs, floor = getattr(given, "attrs", {}), -np.inf
    if blocking.duration is not None:
        raise InputError(f"{option('duration')} is for block maxima: give peaks a running series")
    if "extremes" in attrs:
        raise InputError(f"these are block {attrs['extremes']}: give the series that they are from")
    if attrs.get("peaks", blocking.direction) != blocking.direction:
        raise InputError(
            f"these are the peaks of {attrs['peaks']}: set {option('minima')} to match"
        )
    if "peaks" in attrs:
        floor = blocking.direction.mirror(attrs["threshold"])
        # A slice keeps the attributes, but not the time; a change of units, not the threshold.
        whole, mildest = attrs["count"] == len(given), np.nanmin(blocking.direction.mirror(given))
        years = attrs["years"] if years is None and whole else years
        if whole and not np.isclose(blocking.direction.mirror(mildest), attrs["mildest"], 1e-6, 0):
            raise InputError(CHANGED_PEAKS)
    if years is not None and not (np.isscalar(years) and 0 < as_floats(years, "years") < 1e7):
        raise InputError(
            f"{option('years')} is the time observed, a positive number, not {years!r}"
        )
    reading = getattr(given, "reading", None)
    if reading is not None and reading.peaks is not None and years is None:
        if blocking.direction is Direction.MINIMA:
            raise InputError(f"{given.file} holds maxima, not minima")
        found = _of_series(given.watched_days(), blocking)
        return replace(found, floor=reading.peaks.threshold, listed=True)
    own = given if isinstance(given, Dated) else reading
    times = labels.times_of(given) if own is None else own.times
    if times is None or (times.grain == "year" and years is not None):
        return replace(_undated(given, blocking, years), floor=floor)
    series = blocks.read_series(given) if times.grain != "year" else None
    if series is not None and years is not None:
        return replace(_of_list(series, blocking, years), floor=floor)
    try:
        if series is not None and "peaks" not in attrs:
            return _of_series(series, blocking)
    except NoStepError:
        pass
    raise InputError(
        "this is a list of events, which does not show how long was observed: give "
        f"{option('years')}. Its dates span {np.ptp(times.years()) + 1} calendar years"
    )


def _undated(given: Any, blocking: Blocking, years: float | None) -> Watch:
    if years is None:
        raise InputError(
            f"peaks without dates need {either('years=', '--years')}, the time that was observed"
        )
    if blocking.months is not None:
        raise InputError(f"{option('months')} needs dates")
    own = getattr(given, "series", given)
    values = as_floats(own, "the peaks")
    if values.ndim != 1 or np.isinf(values).any() or np.isnan(values).all():
        raise InputError("the peaks must be one list of finite numbers")
    coverage.refuse_codes(values := values[values == values])
    zeros, units = np.zeros(len(values), int), getattr(own, "attrs", {}).get("units")
    storms = Storms(blocking.direction.mirror(values), np.arange(len(values)), zeros, zeros, 0.0)
    series = Dated(values, Timeline(storms.seconds), getattr(own, "name", None), units)
    return Watch(storms, blocking.direction, years, series, listed=True)


def _of_list(series: Dated, blocking: Blocking, years: float) -> Watch:
    series, season = blocks.ordered(series, blocking.direction), blocking.season
    series = series.take(np.flatnonzero(np.isin(series.times.months % 12 + 1, season)))
    if not len(series.values):
        raise InputError("the list has no values in the chosen months")
    own = series.times.years(int(season[0]) if season[-1] < season[0] else 1)
    gaps = np.diff(series.times.seconds)
    step = float(np.median(gaps)) if len(gaps) and np.median(gaps) <= 7 * DAY else 0.0
    step = float(np.quantile(gaps, 0.1, method="lower")) if step else step
    if years < len(np.unique(own)) / 2 - 1:
        raise InputError(
            f"the dates fall in {len(np.unique(own))} years, far more than the {plain(years)} of "
            f"{option('years')}"
        )
    span, count = np.arange(own[0], own[-1] + 1), len(own)
    # The chance that events at random in so many years would keep to so few.
    if count * min((len(span) + 1) / years, 1) ** (count - 1) < _UNLIKELY:
        raise InputError(
            f"the {count:,} dates span only {len(span)} years, so {option('years')} cannot be "
            f"{plain(years)}. Years that are known only by their floods are history"
        )
    if (held := count * step / YEAR) > years + 1:
        raise InputError(f"the series has {held:.0f} years of values: leave {option('years')} out")
    known = pd.Series(years / len(span), span) if abs(len(span) - years) <= 2 else None
    storms = _storms(series, own, blocking, step)
    return Watch(storms, blocking.direction, years, series, own, known, listed=not step)


def _storms(series: Dated, years: Array, blocking: Blocking, step: float) -> Storms:
    values, times = blocking.direction.mirror(series.values), series.times
    return Storms(
        values, times.seconds, times.months % 12, years * (len(blocking.season) < 12), step
    )


def _of_series(given: Dated, blocking: Blocking) -> Watch:
    series = blocks.ordered(given, blocking.direction)
    plan = coverage.plan_for_rates(series.times, coverage.make_plan(series.times, blocking))
    covered = coverage.of_years(series.values, plan)[1]
    series = series._replace(notes=(*series.notes, *blocks.changing_step(plan)))
    gaps = np.diff(given.times.seconds)
    low, middle = np.quantile(series.values, [0.1, 0.5]) - series.values.min()
    cut_off = series.values.min() != 0 and low < middle / 3
    scattered = (np.abs(gaps) > 1.5 * plan.steps[-1]).sum() > _SCATTERED * len(plan.years)
    if scattered and cut_off and covered.mean() < coverage.MIN_COVERAGE:
        raise InputError(
            "many times are absent, which may be gaps or only quiet: mark gaps as missing values "
            f"or, if no peak was missed, give {option('years')}"
        )
    step = series.times.step
    series = series.take(np.flatnonzero(plan.slots >= 0))
    own = plan.years[plan.slots[plan.slots >= 0] // len(blocking.season)]
    known = pd.Series(covered, plan.years)[covered > 0]
    storms = _storms(series, own, blocking, step)
    return Watch(storms, blocking.direction, float(covered.sum()), series, own, known)


@dataclass(frozen=True)
class Found:
    rows: Array
    threshold: float  # in the direction of maxima
    window: float
    sentence: str  # on how storms were told apart


def separate(watch: Watch, threshold: Any, window: Any, count: float) -> Found:
    """Over the threshold or, without one, over a level that about `count` storms pass."""
    storms, mirror = watch.storms, watch.direction.mirror
    level = None if threshold is None else _read_threshold(threshold, watch)
    if window is not None:
        seconds, why = read_duration(window, option("window")), ""
        if seconds and watch.blocks is None:
            raise InputError(f"{option('window')} needs dates")
    elif watch.listed:
        seconds, why = 0.0, ""
    else:
        seconds = storms.window_for(count) if level is None else storms.window(level)
        why = ", a window chosen from the record by its extremal index"
    if level is None:
        whole = watch.floor > -np.inf and (storms.values > watch.floor).sum() <= count
        level = watch.floor if whole else max(storms.threshold_for(count, seconds), watch.floor)
    sentence = "Every value beyond the threshold counts as a peak of its own."
    if seconds:
        sentence = f"A storm ends after {spoken(seconds)} within the threshold{why}."
        sentence = sentence.replace("within", watch.direction.pick("under", "over"))
    if not len(rows := storms.peaks(level, seconds)):
        raise InputError(
            f"no value is {watch.direction.pick('over', 'under')} the threshold of "
            f"{plain(mirror(level))}: the {watch.direction.pick('highest', 'lowest')} is "
            f"{plain(mirror(storms.values.max()))}"
        )
    return Found(rows, level, seconds, sentence)


def _read_threshold(threshold: Any, watch: Watch) -> float:
    level = as_floats(threshold, "the threshold")
    if level.ndim or not np.isfinite(level):
        raise InputError(f"the threshold must be one finite number, not {threshold!r}")
    own, values = float(watch.direction.mirror(level)), watch.storms.values
    # Peaks come thickly at the lowest level of their list, so a wide space under it is not chance.
    nearest = np.unique(values)[:11]
    empty = len(nearest) > 10 and nearest[0] - own > 2 * np.ptp(nearest)
    if own < watch.floor or (empty and watch.floor == -np.inf):
        start = watch.floor if own < watch.floor else nearest[0]
        raise InputError(
            f"the values start at {plain(watch.direction.mirror(start))}, so they cannot be all "
            f"the peaks beyond {plain(float(level))}: move the threshold"
        )
    return own


def find_peaks(
    series: Any,
    threshold: float | None = None,
    window: Any = None,
    *,
    per_year: float | None = None,
    minima: bool = False,
    months: Sequence[int] | None = None,
    bounds: Any = None,
) -> Any:
    """The peak of each storm that passes a threshold.

    Parameters
    ----------
    series : pandas.Series, xarray.DataArray or Record
        As in `block_maxima`. A DataArray with further dimensions needs `per_year`, and gives the
        peaks of each cell along `peak`, for `fit_gev_grid`.
    threshold : float
        A peak is strictly over it; for minima, under it.
    window : str or timedelta, optional
        A storm ends after this long without passing the threshold, as in "3D". "0D" keeps every
        exceedance. By default the extremal index of the record chooses it.
    per_year : float
        In place of `threshold`: the number of peaks that a year is to have, on average.
    minima, months, bounds
        As in `block_maxima`.

    Returns
    -------
    pandas.Series
        By time. Its `attrs` give the `threshold`, the `window`, the `years` that were observed,
        which leave out gaps, the yearly `rate` and the `extremal_index`.

    See Also
    --------
    fit_peaks

    Examples
    --------
    >>> peaks = bev.find_peaks(daily, 5.0, "2D")
    >>> bool(peaks.min() > 5), round(peaks.attrs["years"], 1), peaks.attrs["window"]
    (True, 10.0, '2 days')
    """
    if (threshold is None) == (per_year is None):
        raise InputError("give either a threshold or per_year; fit_peaks needs neither")
    if per_year is not None and not 0 < per_year <= 100:
        raise InputError(
            f"the number of peaks a year must be over 0 and at most 100, not {per_year}"
        )
    blocking = blocks.blocking_for(series, Direction.of(minima), months=months)
    if isinstance(series, xr.DataArray) and (series.ndim > 1 or series.chunks):
        from bayesev.data.grid_peaks import peaks_in_cells

        if per_year is None:
            raise InputError(f"the series has dimensions {listing(series.dims)}: give per_year")
        return peaks_in_cells(series, per_year, window, blocking, bounds)
    if bounds is not None:
        series = blocks.read_series(series, bounds)
    watch = read_watch(series, blocking, None)
    found = separate(watch, threshold, window, round((per_year or 0) * watch.years))
    warn([*watch.series.notes, *blocks.history_left_out(series)])
    logging.getLogger("bayesev").info(found.sentence)
    own = watch.series.take(found.rows)
    index = own.times.to_index() if own.labels is None else own.labels
    peaks = pd.Series(own.values, index, name=own.name)
    peaks.attrs.update({"units": own.units} if own.units else {})
    peaks.attrs.update(
        peaks=blocking.direction.value,
        threshold=blocking.direction.mirror(found.threshold),
        mildest=float(blocking.direction.pick(np.min, np.max)(own.values)),
        window=spoken(found.window),
        years=watch.years,
        count=len(peaks),
        rate=len(peaks) / watch.years,
        extremal_index=watch.storms.extremal_index(found.threshold),
    )
    return peaks
