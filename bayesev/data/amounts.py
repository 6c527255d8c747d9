"""The amount of each step of a series, and its running sums and means over a duration."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import number, spans
from bayesev.core.notes import Note, noted
from bayesev.data.coverage import Plan
from bayesev.data.record import Record
from bayesev.data.time.timeline import DAY, MONTH, Timeline, month_starts, spoken
from bayesev.data.units import summed, units_in

_FEWEST_RISES = 30
_STRAY = 0.05  # of all that a total rises, that it may fall between its restarts
_NOISE = 0.02  # of the mean rise: a smaller fall comes of rounding or packing
_LEVEL = 0.1  # of the steps: a total stays level when it is dry, as a daily cycle does not
_HOUR = 3600
_WITHIN_A_DAY = {"day": DAY, **{f"{hours} hours": hours * _HOUR for hours in (12, 6, 3)}}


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
    rises = np.flatnonzero(changes > 0)
    falls = np.flatnonzero(changes < 0)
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
    amounts = np.where(total.restarts, values, _changes(values, times))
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
    for period in ("year", "month", *_WITHIN_A_DAY):
        phases = _phases(at_falls, period)
        moments, which = np.unique(phases, return_inverse=True)
        moment = moments[np.bincount(which, drops).argmax()]
        # Summer time moves midnight by an hour. Such totals are known here, and refused later.
        slack = _HOUR if times.step <= _HOUR and "hours" not in period else 0
        apart = np.abs(phases - moment)
        if period == "day":
            apart = np.minimum(apart, DAY - apart)
        if drops[apart > slack].sum() <= allowed:
            yield period, _phases(times, period) == moment


def _phases(times: Timeline, period: str) -> Array:
    """Return the seconds since the start of the period, as if all months had 31 days."""
    if period in _WITHIN_A_DAY:
        return times.middles % _WITHIN_A_DAY[period]
    in_month = times.middles - month_starts(times.months, times.calendar)
    return in_month + (times.months % 12 * 31 * DAY if period == "year" else 0)


def _starts_again(values: Array, changes: Array, restarts: Array) -> bool:
    """Return whether the values at these moments are as small as the amounts of single steps."""
    known = ~np.isnan(changes)
    rows = np.flatnonzero(restarts & known)
    between = ~restarts & known
    if not len(rows) or between.sum() < len(rows) / 2:
        return False
    after = values[rows].mean()
    before = values[rows - 1].mean()
    stays_level = np.mean(changes[between & (values > 0)] == 0) if values[between].any() else 0
    if between.sum() < 5 * len(rows) and stays_level < _LEVEL:
        return False
    usual = np.maximum(changes[between], 0).mean()
    return bool(after < 0.75 * before and after < max(5 * usual, 0.1 * before))


_MANY_RESTARTS = 100  # so many are not all dry by chance


def step_factors(units: str | None, first_units: str | None, times: Timeline) -> Array | float:
    """Return what turns each value into its step's amount. That is 1, but for a rate."""
    if (period := summed(units)[1]) is None:
        if first_units and summed(first_units)[1] and abs(times.step - DAY) > _HOUR:
            raise InputError(
                f"a rate in {first_units} is no depth of a step of {spoken(times.step)}: leave "
                f"{option('to_units')} out, and the sum will be a depth"
            )
        return 1.0
    if abs(times.step - MONTH) >= 2 * DAY:
        return times.step / period
    if period >= MONTH:
        return MONTH / period
    starts, ends = (month_starts(times.months + later, times.calendar) for later in (0, 1))
    return (ends - starts) / period


def as_amounts(series: Record) -> Record:
    """Return a series in order of time with each step's amount, and notes on what that took."""
    times = series.dates
    units = series.units or units_in(series.quantity or "")  # a Series has only its name
    sum_units, period = summed(units)
    notes = series.notes
    values = series.values * step_factors(units, series.metadata.first_units, times)
    if period is not None:
        text = f"The rates in {units} were turned into each step's amount, in {sum_units}."
        notes.append(noted("converted", text))
    if total := find_running_total(series.values, times):
        if period is not None:
            raise InputError(
                f"the values are {total}, but {units} are the units of a rate: rename the column, "
                "or set the attribute units, to those of the total"
            )
        values = differenced(values, times, total)
        text = f"The values are {total}. Their differences were taken as each step's amount."
        if total.restarts.sum() >= _MANY_RESTARTS and not values[total.restarts].any():
            text += " Each restart reads 0, so what fell in the step before it is lost."
        notes.append(noted("differenced", text))
    return replace(series, values=values).described(units=sum_units, notes=tuple(notes))


def running_total_notes(series: Record) -> list[Note]:
    """Return a warning if a series in order of time holds running totals."""
    if not (total := find_running_total(series.values, series.dates)):
        return []
    step = series.dates.step
    duration = spoken(MONTH if abs(step - MONTH) < 2 * DAY else step).replace(" ", "")
    text = f"The values look like {total}, so their extremes are not those of each step's amount."
    advice = (
        f"For those, fit annual extremes with {option('duration', duration)} and "
        f"{option('statistic', 'sum')}, which takes the differences."
    )
    return [noted("running_total", text, advice)]


def running_total_among(cells: Array, times: Timeline) -> str | None:
    """Return a sentence on the first of a grid's cells, as rows, that holds running totals."""
    for cell in cells:
        if total := find_running_total(np.asarray(cell, float), times):
            return (
                f"values look like {total}, and not like each step's amount. For that, take each "
                "value less the one before it, or the value itself after a restart"
            )
    return None


FILLED = "Each short gap was given the milder of its two neighbours."
_SLIP = 0.25  # of a step: a reading by hand is not on the minute
_SHORT = 0.25  # of the duration: the longest gap that can be filled, if that is over one step
_FEWEST = 3  # years that gaps must spoil, for that to be the rule and not an accident


def window_of(times: Timeline, plan: Plan) -> tuple[int, float]:
    """Return the number of values in a window, and their step."""
    duration = plan.blocking.seconds
    step = MONTH if abs(times.step - MONTH) < 2 * DAY else times.step
    if plan.steps[-1] > 1.9 * plan.steps[0]:
        raise InputError(
            f"the series changes its step, so {option('duration')} would hold different numbers of "
            "values: bring it to one step"
        )
    if (count := round(duration / step)) < 1 or abs(duration / step - count) > 0.01:
        raise InputError(
            f"a duration of {spoken(duration)} is not a whole number of the series' steps of "
            f"{spoken(step)}"
        )
    return count, step


def running(
    values: Array, seconds: Array, plan: Plan, window: tuple[int, float], used: Array
) -> tuple[Array, list[Note]]:
    """Return the running sum or mean at each window's last time, with notes on gaps.

    A window that holds a gap gives NaN. `used` masks the years that count.
    """
    count, step = window
    blocking = plan.blocking
    out = np.full(len(values), np.nan)
    rows = np.flatnonzero(~np.isnan(values) & (plan.slots >= 0))
    if not len(rows):
        return out, []
    divisor = count if blocking.statistic == "mean" else 1
    if len(rows) == len(values) and (np.diff(seconds) == step).all():  # there is no gap
        return _sums(values, count) / divisor, []
    steps = np.diff(seconds[rows]) / step
    as_maxima = blocking.direction.mirror(values[rows])
    years = plan.slots[rows] // len(blocking.season)
    _require_even_extremes(as_maxima, steps, years, plan)
    missing = np.where(np.abs(steps - steps.round()) <= _SLIP, steps.round() - 1, -1).astype(int)
    longest = max(int(_SHORT * count), 1)
    notes = []
    totals = _totals(as_maxima, missing, count, longest if blocking.fill_gaps else 0) / divisor
    if not blocking.fill_gaps and ((missing > 0) & (missing <= longest)).any():
        filled = _totals(as_maxima, missing, count, longest) / divisor
        notes = _cost_of_gaps(np.array([totals, filled]), years, used, plan)
    out[rows] = blocking.direction.mirror(totals)
    return out, notes


def _require_even_extremes(values: Array, steps: Array, years: Array, plan: Plan) -> None:
    """Refuse extra readings at a year's extreme, whose windows would otherwise be left out.

    Many loggers read more often in a storm. `steps` are in units of the usual one.
    """
    is_short = steps < 1 - _SLIP
    if not is_short.any():
        return
    extremes = pd.Series(values).groupby(years).idxmax().to_numpy()
    is_uneven = (np.r_[is_short, False] | np.r_[False, is_short])[extremes]
    if is_uneven.any():
        raise InputError(
            "the series has extra readings at its extremes of "
            f"{spans(plan.years[years[extremes[is_uneven]]])}, so {option('duration')} would hold "
            "different numbers of values: keep only the readings at the usual step or, if they are "
            "amounts, add them up to it"
        )


def _totals(values: Array, missing: Array, count: int, longest: int) -> Array:
    """Return running totals of `count` values, filling gaps of up to `longest` steps.

    A gap takes the lower of its neighbours, and so makes no extreme.
    """
    short = (missing >= 0) & (missing <= longest)
    lengths = np.r_[1, np.where(short, missing, 1) + 1]
    regular = np.repeat(
        np.r_[0, np.where(short, np.minimum(values[1:], values[:-1]), np.nan)], lengths
    )
    ends = lengths.cumsum() - 1
    regular[ends] = values
    # A window that ends in a filled gap counts at the next real time.
    return np.fmax.reduceat(_sums(regular, count), ends - lengths + 1)


def _sums(values: Array, count: int) -> Array:
    """Return the sum of each `count` values in a row, at the last of them.

    Differences of a running total would be quicker, but would turn zeros into rounding error.
    """
    sums = np.convolve(values, np.ones(count))[: len(values)]
    sums[: count - 1] = np.nan
    return sums


def _cost_of_gaps(totals: Array, years: Array, used: Array, plan: Plan) -> list[Note]:
    """Report the years whose extreme window holds a gap, and refuse too many.

    One missing value spoils many windows, so a year can have its data and lack its extreme.
    """
    starts = np.flatnonzero(np.diff(years, prepend=-1))
    whole, filled = np.fmax.reduceat(totals, starts, axis=1)
    kept = used[years[starts]] & ~np.isnan(filled)
    if kept.sum() < 2:
        return []
    years = plan.years[years[starts][kept]]
    spread = filled[kept].std()
    lost = np.nan_to_num(filled - whole, nan=2 * spread)[kept]
    remedy = f"{option('fill_gaps', True)} gives each short gap the milder of its neighbours"
    windows = f"windows of {spoken(plan.blocking.seconds)}"
    # Beyond the standard error of their mean, the bias would outweigh the interval.
    if (lost > 0).sum() >= _FEWEST and lost.mean() > spread / np.sqrt(len(lost)):
        raise InputError(
            f"scattered gaps spoil so many {windows} that {(lost > 0).sum()} of {len(lost)} years "
            f"lose their extreme, and the levels would be too mild: {remedy}"
        )
    if not (spoilt := lost > 0.1 * spread).any():
        return []
    text = (
        f"In {spans(years[spoilt])} the most extreme of the {windows} holds a gap, and is left "
        f"out. That changes a year's value by up to {number(lost.max())}."
    )
    return [noted("gap_in_extreme", text, f"{remedy}.", lost.max() > spread, years=years[spoilt])]
