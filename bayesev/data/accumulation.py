"""Running totals, such as the rain since midnight: how to know them, and how to undo them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bayesev.data.time.calendars import DAY, month_starts
from bayesev.data.time.timeline import Timeline
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_FEWEST_RISES = 30
_STRAY = 0.05  # of all that a total rises, that it may fall between its restarts
_NOISE = 0.02  # of the mean rise: a smaller fall comes of rounding or packing
_LEVEL = 0.1  # of the steps: a total stays level when it is dry, as a daily cycle does not
_HOUR = 3600


class RunningTotal(NamedTuple):
    period: str | None  # after which it starts again, if it keeps to one
    restarts: Array  # a mask of the values that hold their own step's amount alone

    def __str__(self) -> str:
        return "running totals" + (f" that start again each {self.period}" if self.period else "")


def find_running_total(values: Array, times: Timeline) -> RunningTotal | None:
    """Return how a series in order of time accumulates, or None if it does not.

    A running total hardly falls, but for its restarts.
    """
    if len(values) <= _FEWEST_RISES or (values < -1e-3 * np.fmax.reduce(values)).any():
        return None
    changes = _changes(values, times)
    rises, falls = np.flatnonzero(changes > 0), np.flatnonzero(changes < 0)
    if len(rises) < _FEWEST_RISES:
        return None
    # One wild value must not outweigh all the ordinary falls.
    allowed = _STRAY * np.minimum(changes[rises], np.quantile(changes[rises], 0.99)).sum()
    if -changes[falls].sum() > allowed:
        for period, restarts in _schedules(times, falls, -changes[falls], allowed):
            if _starts_again(values, changes, restarts):
                return RunningTotal(period, restarts)
        # A gauge that is emptied when it is full falls seldom, and then far.
        is_far = values[falls] < values[falls - 1] / 2
        if is_far.sum() > len(rises) / 5 or -changes[falls[~is_far]].sum() > allowed:
            return None
    # A steady climb is a trend.
    climbs = changes[changes >= 0]
    is_uneven = climbs.std() > climbs.mean() / 2
    return RunningTotal(None, np.zeros(len(values), bool)) if is_uneven else None


def differenced(values: Array, times: Timeline, total: RunningTotal) -> Array:
    """Return each step's amount. It is NaN after a gap, over which the total may have grown."""
    changes = _changes(values, times)
    amounts = np.where(total.restarts, values, changes)
    if (is_stray := amounts < -_NOISE * amounts[amounts > 0].mean()).any():
        raise InputError(
            f"the values are {total}, which cannot be summed, and their fall on "
            f"{times.name(int(is_stray.argmax()))} is no regular restart. Give the amount of each "
            "step: each value less the one before it, or the value itself after a restart"
        )
    return np.maximum(amounts, 0)


def _changes(values: Array, times: Timeline) -> Array:
    """Return each value less that of one step before, or NaN if there is none."""
    follows = np.diff(times.seconds) < 1.5 * times.step
    return np.r_[np.nan, np.where(follows, np.diff(values), np.nan)]


def _schedules(
    times: Timeline, falls: Array, drops: Array, allowed: float
) -> Iterator[tuple[str, Array]]:
    """Yield each period in which the falls keep to one moment, with a mask of those moments."""
    at_falls = times[falls]
    for period in ("year", "month", "day"):
        phases = _phases(at_falls, period)
        moments, which = np.unique(phases, return_inverse=True)
        moment = moments[np.bincount(which, drops).argmax()]
        # Summer time moves midnight by an hour. Such totals are known here, and refused later.
        slack = _HOUR if times.step <= _HOUR else 0
        apart = np.abs(phases - moment)
        if period == "day":
            apart = np.minimum(apart, DAY - apart)
        if drops[apart > slack].sum() <= allowed:
            yield period, _phases(times, period) == moment


def _phases(times: Timeline, period: str) -> Array:
    """Return the seconds since the start of the period, as if all months had 31 days."""
    if period == "day":
        return times.middles % DAY
    in_month = times.middles - month_starts(times.months, times.calendar)
    return in_month + (times.months % 12 * 31 * DAY if period == "year" else 0)


def _starts_again(values: Array, changes: Array, restarts: Array) -> bool:
    """Return whether the values at these moments are as small as the amounts of single steps."""
    known = ~np.isnan(changes)
    rows, between = np.flatnonzero(restarts & known), ~restarts & known
    if not len(rows) or between.sum() < len(rows) / 2:
        return False
    after, before = values[rows].mean(), values[rows - 1].mean()
    stays_level = np.mean(changes[between & (values > 0)] == 0) if values[between].any() else 0
    if between.sum() < 5 * len(rows) and stays_level < _LEVEL:
        return False
    usual = np.maximum(changes[between], 0).mean()
    return bool(after < 0.75 * before and after < max(5 * usual, 0.1 * before))
