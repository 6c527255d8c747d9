"""What each value of a series covers, from its bounds or from the steps that the series keeps."""

from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.data.time.timeline import (
    DAY,
    MONTH,
    YEAR,
    Timeline,
    month_starts,
    months_of,
    not_annual_advice,
)

_RUN = 8  # like gaps in a row, which missing values would seldom make by chance
_LIKE = 0.25  # a reading by hand is not on the minute
_READINGS = (2, 3, 4, 5, 6)  # a day, at uneven hours
_MONTHS = (1, 2, 3, 4, 6)  # that a value can cover, and fill a year
# How long a series must keep a step before it counts as its own, if it also has a finer one.
_KEPT_IF_DAILY = 0.5 * YEAR
_KEPT_IF_SLOWER = 1.5 * YEAR
_UNEVEN = 5  # median gaps, which cover 97% of the time between readings at random
_STRAY_YEARS = 10
_CLOSED = 0.03  # of the busiest weekday's values, under which a weekday is closed
_HOLIDAYS = 2.5  # days of a month that a working calendar may lack as well


class NoStepError(InputError):
    """The times are those of events, and not of a series."""


class Cover(NamedTuple):
    month: Array  # that each value counts in
    share: Array  # of that month; over 1 for a value that covers several
    first: Array  # the first month that it covers
    steps: Array  # the distinct ones that the series keeps, in seconds
    has_closed_days: bool = False


def cover(times: Timeline) -> Cover:
    """Return the month and the share of it that each value covers.

    The times must be distinct and in order.
    """
    _refuse_strays(times)
    if times.bounds is not None:
        # CDO ends each day at its last reading. A hole that follows every value is no gap.
        hole = np.min(times.bounds[1:, 0] - times.bounds[:-1, 1])
        spans = steps = times.bounds[:, 1] - times.bounds[:, 0] + hole * (0 < hole < DAY)
    elif months := _whole_months(times):
        spans = steps = np.full(len(times), months * MONTH)
    elif (working := _cover_of_working_week(times)) is not None:
        return working
    else:
        gaps = np.diff(times.seconds)
        steps = _steps(gaps, times)
        if (yearly := steps > 0.8 * YEAR).any():
            raise InputError(
                f"the series has one value a year from {times.name(int(yearly.argmax()))}, and "
                "more elsewhere: take the annual extremes of that part, and fit them together"
            )
        steps = np.r_[steps, steps[-1]]
        spans = np.where(steps > 0.8 * MONTH, steps, np.minimum(np.r_[gaps, np.inf], steps))
    value_months = times.months
    edges = month_starts(np.arange(value_months[0], value_months[-1] + 2), times.calendar)
    lengths = np.diff(edges)
    slot = value_months - value_months[0]
    if spans.max() > DAY:
        # Weeks do not fit a month, so one that is full to within a step counts as just full.
        totals = np.bincount(slot, spans)
        longest = np.zeros(len(lengths))
        longest[slot] = steps
        lengths = np.where(
            (longest > 1.5 * DAY) & (abs(totals - lengths) < longest), totals, lengths
        )
    share = spans / lengths[slot]
    first = value_months
    if (whole := spans > 0.8 * MONTH).any():
        counts = np.round(spans / MONTH).astype(int)
        first = np.where(whole & (counts > 1), _first_months(times, counts), value_months)
        value_months = np.where(whole, first + (counts - 1) // 2, value_months)
        share = np.where(whole, counts, share)
    changes = steps[np.r_[True, steps[1:] != steps[:-1]]]
    return Cover(value_months, share, first, np.unique(changes))


def _cover_of_working_week(times: Timeline) -> Cover | None:
    """Return the cover of a series that skips the same weekdays, as trading days do, or None."""
    days = np.floor(times.seconds / DAY).astype(int)
    by_weekday = np.bincount(days % 7, minlength=7)
    is_open = by_weekday > _CLOSED * by_weekday.max()
    if not 4 <= is_open.sum() < 7 or by_weekday.max() < 50:
        return None
    months = times.months
    _, day, readings = np.unique(days, return_inverse=True, return_counts=True)
    edges = (month_starts(np.arange(months[0], months[-1] + 2), times.calendar) // DAY).astype(int)
    open_days = np.add.reduceat(is_open[np.arange(edges[0], edges[-1]) % 7], edges[:-1] - edges[0])
    parts = 1 / np.maximum(readings, np.median(readings))[day]  # of its day, for each value
    seen = np.bincount(months - months[0], parts)
    lengths = np.where(seen >= open_days - _HOLIDAYS, seen, open_days)
    return Cover(months, parts / lengths[months - months[0]], months, np.array([times.step]), True)


def _refuse_strays(times: Timeline) -> None:
    """Refuse a date that lies further off than the series is long, as a mistyped year does."""
    seconds = times.seconds
    for row, rest in ((0, seconds[1:]), (len(seconds) - 1, seconds[:-1])):
        gap = max(rest[0] - seconds[row], seconds[row] - rest[-1])
        if gap > max(rest[-1] - rest[0], _STRAY_YEARS * YEAR):
            raise InputError(
                f"{times.name(row)} is far from every other date: correct or remove it"
            )


def _place_in_month(times: Timeline) -> tuple[Array, Array]:
    """Return the whole days since each time's month began, and until it ends."""
    start, end = (month_starts(times.months + i, times.calendar) for i in (0, 1))
    return (times.seconds - start) // DAY, (end - 1 - times.seconds) // DAY


def _whole_months(times: Timeline) -> int:
    """Return the step in months if each time has the same place in its month, or else 0."""
    gaps = np.diff(times.months)
    if gaps.min() == 0:
        return 0
    since, until = _place_in_month(times)
    step = int(np.gcd.reduce(gaps))
    alike = times.grain == "month" or min(np.ptp(since), np.ptp(until)) <= 2
    return step if alike and step in _MONTHS and np.mean(gaps == step) > 1 / 3 else 0


def _first_months(times: Timeline, counts: Array) -> Array:
    """Return the first month of values that cover several.

    They may be stamped at their start, end or middle.
    """
    if times.bounds is not None:
        return months_of(times.bounds[:, 0] + MONTH / 2, times.calendar)
    since, until = _place_in_month(times)
    if not since.any() or not until.any():
        return times.months - (counts - 1) * since.any()
    return months_of(times.seconds - (counts - 1) * MONTH / 2, times.calendar)


def _runs(like: Array, period: int) -> Array:
    """Mask the gaps that lie in a long run, given which are like the one `period` later."""
    edges = np.flatnonzero(np.diff(np.r_[False, like, False])).reshape(-1, 2)
    edges = edges[edges[:, 1] - edges[:, 0] >= _RUN * period - 1]
    marks = np.zeros(len(like) + period + 1, np.int32)
    marks[edges[:, 0]] += 1
    marks[edges[:, 1] + period] -= 1
    return np.cumsum(marks[:-1]) > 0


def _steps(gaps: Array, times: Timeline) -> Array:
    """Return the longest step that is usual at each gap. Anything beyond it is missing time."""
    if gaps.min() == gaps.max():
        return gaps
    regular = _runs(np.abs(np.diff(gaps)) <= _LIKE * gaps[1:], 1)
    steps = np.where(regular, gaps, np.inf)
    for count in _READINGS if regular.mean() < 0.99 else ():
        if len(gaps) > _RUN * count:
            day = np.abs(times.seconds[count + 1 :] - times.seconds[1:-count] - DAY) < DAY / 48
            longest = np.max([np.roll(gaps, -i) for i in range(count)], axis=0)
            longest[-count:] = longest[-count - 1]
            steps = np.where(_runs(day, count) & (steps == np.inf), longest, steps)
    # Steps of about one size are one kind. A coarse kind that is soon over was a spell of gaps.
    rows = np.flatnonzero(steps < np.inf)
    if len(rows):
        kinds = np.round(np.log2(steps[rows] / DAY)).astype(int)
        held = np.bincount(kinds - kinds.min(), gaps[rows])
        needed = np.where(kinds <= 0, _KEPT_IF_DAILY, _KEPT_IF_SLOWER)
        rows = rows[(held[kinds - kinds.min()] > needed) | (kinds == kinds.min())]
    if not len(rows):
        if np.median(gaps) > 1.5 * DAY:
            raise NoStepError(
                f"the {len(times):,} dates are neither one a year nor a series with a regular "
                f"step. {not_annual_advice()}"
            )
        # If most gaps are the shortest, as on working days, the others are missing time.
        usual = np.median(gaps)
        return np.full(len(gaps), usual if usual == gaps.min() else _UNEVEN * usual)
    nearest = np.searchsorted((rows[1:] + rows[:-1]) / 2, np.arange(len(gaps)))
    # A little more than the step, for a reading that comes late.
    local_steps = steps[rows[nearest]]
    return np.where(
        gaps <= (1 + 2 * _LIKE) * local_steps, np.maximum(local_steps, gaps), local_steps
    )
