"""What the times that a record lacks stand for: gaps, zeros, or quiet time between events."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import counted, listing, percent
from bayesev.core.notes import noted
from bayesev.data.coverage import Plan, make_plan
from bayesev.data.record import Listing, Record, concatenated
from bayesev.data.time.steps import NoStepError
from bayesev.data.time.timeline import DAY, Timeline

MAX_FILLED = 50_000_000
_SPARSE = 1 / 3  # of the time of the months that have values; under it, they may be a list
_MANY_A_YEAR = 20  # values; a record with fewer and no step is plainly a list
_SCATTERED = 0.03  # gaps for each value, from which they are no breakdowns of a gauge


def filled_share(plan: Plan) -> float:
    """Return the share of the time that has values, in the months that have any."""
    inside = plan.slots >= 0
    by_month = np.bincount(plan.slots[inside], plan.shares[inside])
    return float(np.minimum(by_month[by_month > 0], 1).mean())


def plan_of(series: Record) -> Plan:
    """Return the series' plan, even if so many times are absent that its step is hidden."""
    times = series.dates
    try:
        return make_plan(times, series.blocking)
    except NoStepError:
        gaps = np.diff(times.seconds)
        if len(times) < _MANY_A_YEAR * times.year_count or np.any(gaps % gaps.min()):
            raise
    bounds = np.column_stack([times.seconds, times.seconds + gaps.min()])
    return make_plan(replace(times, bounds=bounds), series.blocking)


def require_known(series: Record, plan: Plan) -> None:
    """Ask about absent times that may have been the quiet ones. `series` has no NaN."""
    if series.metadata.absent is not None or (share := filled_share(plan)) >= 0.9:
        return
    gaps = np.sum(np.diff(series.dates.seconds) > 1.5 * plan.steps[-1])
    lowest, low, middle = np.quantile(series.values, [0, 0.1, 0.5])
    # With its zeros or its small values gone, a series is thickest at its lowest value.
    is_cut_off = lowest != 0 and low - lowest < (middle - lowest) / 3
    if share > _SPARSE and not (is_cut_off and gaps > _SCATTERED * len(series)):
        return
    zero, gap = (
        either(f"read it with absent={word!r}", f"give --absent {word}") for word in ("zero", "gap")
    )
    raise InputError(
        f"{percent(1 - share)} of the times are absent or blank, which could be gaps or only "
        f"quiet. If they are zeros, as dry days are, {zero}; if nothing was measured, {gap}. If "
        f"this is a list of events, fit its peaks with {option('years')}, the time observed, or "
        f"with its {option('gaps')}"
    )


def with_zeros(record: Record) -> Record:
    """Add a 0 at each time that is absent between the first and the last."""
    return concatenated([_with_zeros(member) for member in record.each_member()])


def _with_zeros(record: Record) -> Record:
    """Add a 0 at each absent time of one member's series."""
    times = record.dates
    ticks = times.seconds if times.grain == "time" else times.months
    if len(distinct := np.unique(ticks)) < 2:
        raise InputError(f"{option('absent', 'zero')} needs a dated series")
    step = 12 if times.grain == "year" else np.diff(distinct).min()
    if times.grain == "time" and step >= 28 * DAY:  # months are of unequal lengths
        ticks = times.months
        distinct = np.unique(times.months)
        step = np.diff(distinct).min()
        times = Timeline.of_months(times.months, times.calendar)
    if np.any((distinct - distinct[0]) % step) or np.ptp(distinct) / step > MAX_FILLED:
        raise InputError(
            f"the times keep to no step, so {option('absent', 'zero')} cannot tell which are "
            f"absent: for a list of events, give {option('years')} or {option('gaps')}"
        )
    absent = np.setdiff1d(np.arange(distinct[0], distinct[-1], step), distinct, assume_unique=True)
    added = Timeline(absent, times.calendar)
    if times.grain != "time":
        added = replace(Timeline.of_months(absent, times.calendar), grain=times.grain)
    members = None if record.members is None else np.repeat(record.members[:1], len(absent))
    zeros = Record(np.zeros(len(absent)), added, members=members)
    whole = concatenated([replace(record, times=replace(times, bounds=None)), zeros])
    if (column := record.column) is not None:
        whole = replace(
            whole, column=lambda name: np.r_[column(name), np.full(len(absent), np.nan)]
        )
    text = "Absent times and blank cells are taken as 0, as you asked."
    return whole.take(np.argsort(whole.dates.seconds, kind="stable")).adding(
        [noted("absent_zero", text)]
    )


def with_gaps(record: Record, gaps: Array) -> Record:
    """Mark known gaps, as (gap, 2) seconds. In a list of events, all other time was observed."""
    seconds = record.dates.seconds
    is_list = _is_list(record)
    # A gap that is given by days may begin or end on the day of an event.
    margin = DAY if is_list else 0
    inside = within(seconds, gaps + np.array([margin, -margin])) & ~np.isnan(record.values)
    if inside.any():
        first = listing((record.dates.name(row) for row in np.flatnonzero(inside)[:3]), 3)
        text = f"Left out for lying in a gap: {counted(inside.sum(), 'value')}, first on {first}."
        record = replace(record, values=np.where(inside, np.nan, record.values))
        record = record.adding([noted("in_gap", text, count=inside.sum())])
    record = record.described(absent=record.metadata.absent or "gap")
    if not is_list:
        return record
    listed = record.listing or Listing(np.nan)
    first_day, last_day = (
        np.array([min(seconds.min(), gaps.min()), max(seconds.max(), gaps.max())]) // DAY
    )
    spells = np.array([[first_day, last_day + 1]]) * DAY if listed.spells is None else listed.spells
    return replace(record, listing=listed._replace(spells=_without(spells, gaps)))


def within(seconds: Array, periods: Array) -> Array:
    """Mask the times that lie in any of the periods, each from its start to just before its end."""
    starts, ends = np.sort(periods[periods[:, 0] < periods[:, 1]], axis=0).T
    return np.searchsorted(starts, seconds, "right") > np.searchsorted(ends, seconds, "right")


def _without(spells: Array, gaps: Array) -> Array:
    edges = np.unique(np.r_[spells.ravel(), gaps.ravel()])
    pieces = np.column_stack([edges[:-1], edges[1:]])
    return pieces[within(edges[:-1], spells) & ~within(edges[:-1], gaps)]


def _is_list(record: Record) -> bool:
    if record.listing is not None:
        return True
    times = record.dates[~np.isnan(record.values)]
    try:
        return (
            filled_share(
                make_plan(times[np.unique(times.seconds, return_index=True)[1]], record.blocking)
            )
            <= _SPARSE
        )
    except NoStepError:
        return True


def quiet_level(events: Record) -> float:
    """Return the level that a list's other days did not pass: its threshold, or its mildest."""
    assert events.listing is not None
    if not np.isnan(events.listing.threshold):
        return events.listing.threshold
    return float(events.direction.pick(np.nanmin, np.nanmax)(events.values))


def as_daily_series(events: Record) -> Record:
    """Turn a list with its spells of observation into a series of each day's extreme."""
    assert events.listing is not None and events.listing.spells is not None
    mirror = events.direction.mirror
    days = np.concatenate(
        [np.arange(start // DAY * DAY, end, DAY) for start, end in events.listing.spells]
    )
    values = mirror(np.r_[np.full(len(days), quiet_level(events)), events.values])
    extremes = pd.Series(values).groupby(np.r_[days, events.dates.seconds // DAY * DAY]).max()
    times = Timeline(extremes.index.to_numpy())
    series = replace(
        events, values=mirror(extremes.to_numpy()), times=times, labels=None, column=None
    )
    return series.described(absent="gap")
