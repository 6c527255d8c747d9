"""Block maxima from a dated series, with an account of how complete each block is."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data import coverage
from bayesev.data import grid_blocks as fields
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.declustering import Storms
from bayesev.data.fill_values import masked
from bayesev.data.largest import of_series, require_count
from bayesev.data.running import running, window_of
from bayesev.data.time import labels
from bayesev.data.time.calendars import DAY
from bayesev.data.time.durations import read_duration, spoken
from bayesev.data.time.timeline import Timeline
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warn, warning
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, plain
from bayesev.utils.spelling import option

_MIXED = 0.05  # of the times; if more have several values, they are no stray repeats
_CHANGE_OF_STEP = 2.5


class Dated(NamedTuple):
    """One series, in the order given."""

    values: Array
    times: Timeline
    name: Any = None
    units: str | None = None
    labels: pd.Index | None = None  # the user's own
    notes: Sequence[Note] = ()  # its reader's

    def take(self, rows: Array) -> "Dated":
        own = None if self.labels is None else self.labels[rows]
        return self._replace(values=self.values[rows], times=self.times[rows], labels=own)


def read_series(series: Any, bounds: Any = None) -> Dated:
    """From pandas, xarray or `read_record`."""
    if isinstance(series, Dated):
        return series
    if hasattr(series, "dated"):
        return series.dated()
    if isinstance(series, xr.DataArray):
        if series.ndim != 1:
            raise InputError(f"the series has dimensions {listing(series.dims)}: select one place")
        times, series = fields.times_with_bounds(series, None, bounds), masked(series)
    elif isinstance(series, pd.Series):
        times = labels.times_of(series)
    else:
        raise InputError(f"expected a pandas or xarray series, not {type(series).__name__}")
    if times is None or (times.grain == "year" and len(times) > len(np.unique(times.seconds))):
        raise InputError("the series must be indexed by time: see pandas.to_datetime")
    values = as_floats(series, "the series")
    if np.isinf(values).any():
        raise InputError(f"the series is infinite at {times.name(int(np.isinf(values).argmax()))}")
    coverage.refuse_codes(values)
    return Dated(values, times, series.name, series.attrs.get("units"), labels.index_of(series))


def blocking_for(series: Any, direction: Direction, **asked: Any) -> Blocking:
    """What a `Record` was read with, wherever its user asks for nothing now, by None."""
    own = series.own_blocking(direction) if hasattr(series, "dated") else Blocking()
    given = {name: value for name, value in asked.items() if value is not None}
    if given.keys() & {"start_month", "months"}:
        given = {"start_month": 1, "months": None} | given
    return replace(own, direction=direction, **given)


def history_left_out(series: Any) -> list[Note]:
    if not getattr(series, "history", None):
        return []
    text = (
        "The record's history is left out: only fit_gev and fit_peaks of the record itself use it."
    )
    return [warning("historic_unused", text)]


def in_order(series: Dated, direction: Direction) -> tuple[Array, list[Note]]:
    """The rows that have a value, by time. Of those that share a time the most extreme counts."""
    rows = np.flatnonzero(series.values == series.values)
    seconds = series.times.seconds[rows]
    if not len(rows):
        raise InputError("the series has no values")
    if (seconds[1:] > seconds[:-1]).all():
        return rows, []
    rows = rows[np.lexsort((-direction.mirror(series.values[rows]), seconds))]
    seconds, values = series.times.seconds[rows], series.values[rows]
    repeats = np.r_[False, seconds[1:] == seconds[:-1]]
    conflicts = rows[repeats & (values != np.roll(values, 1))]
    if series.times.lines is not None and len(conflicts) > _MIXED * (~repeats).sum():
        raise InputError(
            f"{len(conflicts):,} times have several different values, first "
            f"{series.times.name(conflicts[0])}, as if several sites were mixed: keep one site's "
            "rows, or add the time of day"
        )
    text = f"{counted(len(conflicts), 'time')} had several values; the most extreme counts."
    return rows[~repeats], [info("repeated_time", text)] if len(conflicts) else []


def ordered(series: Dated, direction: Direction) -> Dated:
    rows, notes = in_order(series, direction)
    if len(rows) == len(series.times) and (rows[1:] > rows[:-1]).all():
        return series
    return series.take(rows)._replace(notes=(*series.notes, *notes))


def _in_season(given: Dated, blocking: Blocking) -> tuple[Dated, Array, Array, Plan]:
    """The values whose extremes count, the place of each one's year, and each year's coverage."""
    series = ordered(given, blocking.direction)
    plan = coverage.make_plan(series.times, blocking)
    covered, inside = coverage.of_years(series.values, plan)[1], plan.slots >= 0
    if blocking.duration is not None:
        seconds, used = series.times.seconds, blocking.keeps(covered)
        values, notes = running(series.values, seconds, plan, window_of(seconds, plan), used)
        series = series._replace(values=values, notes=(*series.notes, *notes))
        if not (inside := inside & (series.values == series.values)).any():
            raise InputError(f"the series has no {spoken(blocking.seconds)} without a gap")
    series = series if inside.all() else series.take(np.flatnonzero(inside))
    return series, plan.slots[inside] // len(blocking.season), covered, plan


def account(given: Dated, blocking: Blocking) -> tuple[pd.DataFrame, list[Note]]:
    """`block_coverage`'s table, and what its user must know."""
    series, years, covered, plan = _in_season(given._replace(notes=()), blocking)
    direction, values, notes = blocking.direction, series.values, list(series.notes)
    starts, extremes = np.flatnonzero(np.diff(years, prepend=-1)), np.full(len(covered), np.nan)
    extremes[years[starts]] = np.maximum.reduceat(direction.mirror(values), starts)
    hits = np.flatnonzero(direction.mirror(values) == extremes[years])
    found, first = np.unique(years[hits], return_index=True)
    peaks = hits[first]
    when = series.times[peaks].to_index() if series.labels is None else series.labels[peaks]
    used = blocking.keeps(covered) & (extremes == extremes)
    percents = np.maximum(np.floor(100 * covered + 1e-6), 1)
    reasons = [f"only {p:.0f}% covered" if c else "no data" for p, c in zip(percents, covered)]
    reasons = np.where(blocking.keeps(covered) & (covered > 0), "no whole window", reasons).tolist()
    table = pd.DataFrame(
        {"value": direction.mirror(extremes), "time": pd.Series(when, plan.years[found])},
        pd.Index(plan.years, name="year"),
    ).assign(coverage=covered, used=used, reason=np.where(used, "", reasons))
    turn = _split_season(series.times[peaks[used[found]]], blocking)
    return table, notes + _left_out(table, direction) + changing_step(plan) + turn


def _left_out(table: pd.DataFrame, direction: Direction) -> list[Note]:
    dropped, kept = table[~table["used"]], direction.mirror(table["value"][table["used"]])
    if dropped.empty:
        return []
    blocks = listing((f"{year} ({reason})" for year, reason in dropped["reason"].items()), 30)
    text = f"Left out for too little data: {blocks}."
    notes = [warning("incomplete_blocks", text, years=dropped.index)]
    large = direction.mirror(dropped["value"])[lambda values: values > kept.median()]
    if len(large):
        named = listing(
            f"{year} had {plain(float(f'{direction.mirror(value):.6g}'))} "
            f"(rank {(kept > value).sum() + 1})"
            for year, value in large.sort_values(ascending=False).items()
        )
        text = (
            f"Some of the {direction.pick('higher', 'lower')} extremes are among those left out: "
            f"{named}. Lower {option('min_coverage')} to see what they change."
        )
        values = direction.mirror(large.to_numpy())
        notes.append(warning("extreme_left_out", text, years=large.index, values=values))
    return notes


def changing_step(plan: Plan) -> list[Note]:
    if plan.steps[-1] < _CHANGE_OF_STEP * plan.steps[0]:
        return []
    fine, coarse = (
        f"{step / DAY:.3g} d" if step >= DAY else f"{step / 3600:.3g} h"
        for step in plan.steps[[0, -1]]
    )
    text = (
        f"The step of the series varies from {fine} to {coarse}. Readings that are further apart "
        "miss more of a peak, and totals over longer steps are larger."
    )
    note = warning if plan.steps[-1] > 1.5 * DAY else info
    return [note("changing_step", text, seconds=plan.steps[[0, -1]])]


def _split_season(peaks: Timeline, blocking: Blocking) -> list[Note]:
    month = (peaks.months + 1 - blocking.start_month) % 12
    if blocking.months is not None or len(month) < 10:
        return []
    if (
        min(np.mean(month == 0), np.mean(month == 11)) <= 0.1
        or np.isin(month, [0, 1, 11]).mean() <= 0.6
    ):
        return []
    better = option("start_month", (blocking.start_month + 5) % 12 + 1)
    text = (
        "The extremes cluster at the turn of the year, so one event can count in two years: "
        f"try {better}."
    )
    return [warning("split_season", text)]


def block_coverage(
    series: Any,
    start_month: int | None = None,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    bounds: Any = None,
) -> pd.DataFrame:
    """For each block of `block_maxima`: its extreme, when that fell, and whether it is used.

    Examples
    --------
    >>> bev.block_coverage(daily).loc[2010, "reason"]
    'only 4% covered'
    """
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    blocking = blocking_for(series, Direction.of(minima), **asked)
    return account(read_series(series, bounds), blocking)[0]


def block_maxima(
    series: Any,
    start_month: int | None = None,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    bounds: Any = None,
    duration: Any = None,
    statistic: str | None = None,
    fill_gaps: bool | None = None,
    largest: int | None = None,
    window: Any = None,
) -> Any:
    """The extreme of each year, water year or season of a series with a step of up to half a year.

    Parameters
    ----------
    series : pandas.Series, xarray.DataArray or Record
        Indexed by time, in any order, time zone or CF calendar. NaNs are gaps. A Record keeps the
        options that it was read with, unless others are given. A DataArray with
        further dimensions, or with dask's chunks, gives one over `year`, with NaN for the blocks
        left out. For dask it is lazy.
    start_month : int
        1 by default, and 10 for the US water year. A block is named by the year in which it ends.
    minima : bool
        Take the lowest value. Pass ``minima=True`` to the fit as well.
    months : sequence of int, optional
        A season, in order, such as [12, 1, 2].
    min_coverage : float
        A block with data for less of its time than this, by default 0.9, is left out, with a
        warning. Time is weighted by the season of the series' own extremes.
    bounds : xarray.DataArray, optional
        The start and end of each time of a DataArray, such as ``dataset["time_bnds"]``.
    duration : str or timedelta, optional
        Take the extremes of a running `statistic` over this time, as in "7D". A window counts in
        the block in which it ends, and not at all if it holds a gap.
    statistic : {"sum", "mean"}
        Needed with a duration.
    fill_gaps : bool
        Give each gap of one step, or of up to a quarter of the duration, the milder of its two
        neighbours. Without this, gaps that cost many years their extreme are an error.
    largest : int, optional
        Take so many separate events of each block, as the columns of a table for `fit_largest`.
    window : str or timedelta, optional
        An event is the extreme of this much time on either side. By default, as in `find_peaks`.

    See Also
    --------
    block_coverage, find_peaks

    Examples
    --------
    >>> bev.block_maxima(daily[:"2009"], months=[6, 7, 8]).index[[0, -1]].tolist()
    [2000, 2009]
    """
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    totals = {"duration": duration, "statistic": statistic, "fill_gaps": fill_gaps}
    blocking = blocking_for(series, Direction.of(minima), **asked, **totals)
    if window is not None and largest is None:
        raise InputError("window parts the events of largest=; a running sum or mean is duration=")
    if isinstance(series, xr.DataArray) and (series.ndim > 1 or series.chunks) and largest is None:
        return fields.block_extremes(series, blocking, bounds)
    dated = read_series(series, bounds)
    table, notes = account(dated, blocking)
    warn([*dated.notes, *notes, *history_left_out(series)])
    extremes = table.loc[table["used"], "value"].rename(blocking.named(dated.name))
    if largest is not None:
        extremes = largest_events(dated, blocking, largest, window).loc[extremes.index]
    extremes.attrs.update(fields.attributes(dated.units, blocking))
    return extremes


def largest_events(given: Dated, blocking: Blocking, most: int, window: Any) -> pd.DataFrame:
    """Of every year, however little of it has data."""
    series, years, _, plan = _in_season(given, blocking)
    times, values, most = (
        series.times,
        blocking.direction.mirror(series.values),
        require_count(most),
    )
    storms = Storms(values, times.seconds, times.months % 12, 0 * years, times.step)
    if window is None:
        seconds = storms.window_for(most * len(plan.years))
        seconds = seconds if blocking.duration is None else max(seconds, blocking.seconds)
    else:
        seconds = read_duration(window, option("window"))
    table = of_series(storms, plan.years[years], blocking, most, seconds)
    table.attrs.update(window=spoken(seconds), quantity=blocking.named(given.name))
    return table
