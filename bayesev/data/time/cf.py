"""The time units of NetCDF files."""

import re
from typing import Any

import numpy as np

from bayesev.data.time.calendars import DAY, GREGORIAN, from_fields, month_starts
from bayesev.data.time.text import from_decimal_years
from bayesev.data.time.timeline import Timeline
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_SINCE = re.compile(r"(\w+?)s? +since +(-?\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)
_YEARS = re.compile(
    r"(decimal[ _]|calendar[ _]|common_)?(years?|yrs?|a)( ?(a\.?d\.?|ce|as %y\.%f))?"
)


def from_dates(dates: Any) -> Timeline:
    """Return the times of cftime's or Python's dates, as they read on their own clock."""
    dates = np.ravel(dates)
    calendar = getattr(dates[0], "calendar", None) or GREGORIAN
    keys = ("year", "month", "day", "hour", "minute", "second")
    fields = np.array([[getattr(date, key, 0) for key in keys] for date in dates], float).T
    # By the month's start, since the Julian part of a mixed calendar has more leap days.
    starts = month_starts(12 * fields[0] + fields[1] - 1, calendar)
    return Timeline(starts + (fields[2] - 1) * DAY + [3600, 60, 1] @ fields[3:], calendar)


def from_numbers(numbers: Array, units: str, calendar: str | None) -> Timeline | None:
    """Decode a numeric time axis, or return None if its units are not those of a time."""
    numbers = np.ravel(numbers).astype(float)
    units = units.strip()
    calendar = (calendar or "standard").lower()
    if calendar.isdigit():
        calendar += "_day"
    has_leap_seconds = calendar == "utc"
    if calendar in ("utc", "tai"):
        calendar = GREGORIAN
    if not np.isfinite(numbers).all():
        raise InputError("the time axis has a missing value")
    if units.lower().startswith(("day as", "month as")):  # CDO's absolute time
        return _absolute(numbers, units.lower().startswith("day"), calendar)
    if _YEARS.fullmatch(units.lower()):
        return from_decimal_years(numbers, calendar)
    if re.fullmatch("(second|minute|hour|day|month)s?", units.lower()):
        raise InputError(f"the time axis is in {units}, but says not since when: add that date")
    if not (since := _SINCE.match(units)):
        return None
    if since[1].lower() in ("month", "year"):
        origin = 12 * int(since[2]) + int(since[3] or 1) - 1 + (int(since[4] or 1) - 1) / 31
        months = origin + numbers * (12 if since[1].lower() == "year" else 1)
        return Timeline.of_months(np.floor(months + 0.01), calendar)
    import cftime

    try:
        zero = int(since[2]) == 0 or None
        times = from_dates(cftime.num2date(numbers, units, calendar, has_year_zero=zero))
    except (ValueError, OverflowError) as error:
        raise InputError(f"the time axis, in {units!r}, cannot be read: {error}") from error
    # UTC has had 27 leap seconds, which some writers count and some do not. Either way the nearest
    # minute keeps a midnight in its own day.
    if has_leap_seconds and (np.diff(np.unique(times.seconds)) >= 59).all():
        return Timeline((times.seconds / 60).round() * 60, calendar)
    return times


def _absolute(numbers: Array, daily: bool, calendar: str) -> Timeline:
    """Decode CDO's absolute times, which are written as YYYYMMDD or YYYYMM."""
    months, days = np.divmod(numbers, 100) if daily else (np.floor(numbers), 1)
    seconds = from_fields(months // 100, months % 100, days, calendar)
    if np.isnan(seconds).any():
        raise InputError(f"the time {numbers[np.isnan(seconds)][0]} is not a date")
    return Timeline(seconds.round(), calendar, "time" if daily else "month")
