"""Months, seconds and lengths of time, in any CF calendar and any year. Month 0 starts year 0."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError

DAY = 86_400
MONTH = 30.436875 * DAY
YEAR = 12 * MONTH
GREGORIAN = "proleptic_gregorian"
_EPOCH = 1970  # seconds count from its start, as NumPy's do
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_ALIASES = {
    "standard": GREGORIAN,
    "gregorian": GREGORIAN,
    "tai": GREGORIAN,
    "utc": GREGORIAN,
    "365_day": "noleap",
    "366_day": "all_leap",
}


def month_starts(months: Any, calendar: str) -> Array:
    """Return the second at which each month starts."""
    months = np.asarray(months, np.int64) - 12 * _EPOCH
    name = _ALIASES.get(calendar, calendar)
    if name == GREGORIAN:
        return months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
    if name == "360_day":
        return months * 30.0 * DAY
    years, month = np.divmod(months, 12)
    februaries = years + (month > 1)  # that have ended since the epoch
    leaps = {"noleap": 0, "all_leap": februaries, "julian": (februaries + 1) // 4}
    if name not in leaps:
        raise InputError(f"the calendar {calendar!r} is not one of CF's")
    return (365.0 * years + _DAYS_BEFORE[month] + leaps[name]) * DAY


def months_of(seconds: Array, calendar: str) -> Array:
    """Return the month in which each second lies."""
    if not len(seconds):
        return np.empty(0, int)
    rough = np.array([seconds.min(), seconds.max()]) / MONTH
    reach = 2 + 0.02 * np.abs(rough).max()  # the calendars' years differ by under 2%
    months = 12 * _EPOCH + np.arange(int(rough[0] - reach), int(rough[1] + reach) + 1)
    starts = month_starts(months, calendar)
    if (seconds[1:] >= seconds[:-1]).all():
        return np.repeat(months, np.diff(np.searchsorted(seconds, starts), append=len(seconds)))
    return months[np.searchsorted(starts, seconds, "right") - 1]


def from_fields(year: Any, month: Any, day: Any, calendar: str = GREGORIAN) -> Array:
    """Return the second at which each day starts, or NaN if there is no such day."""
    valid = (month >= 1) & (month <= 12) & (day >= 1) & (np.abs(year) < 1e5)
    valid &= (np.floor(year) == year) & (np.floor(month) == month)
    months = np.where(valid, 12 * year + month - 1, 12 * _EPOCH).astype(np.int64)
    first = months.min(initial=12 * _EPOCH)
    starts = month_starts(np.arange(first, months.max(initial=12 * _EPOCH) + 2), calendar)
    seconds = starts[months - first] + (day - 1.0) * DAY
    return np.where(valid & (seconds < starts[months - first + 1]), seconds, np.nan)


_UNITS = {"mo": MONTH, "w": 7 * DAY, "d": DAY, "h": 3600, "min": 60, "s": 1}
# A lone m could be minutes or months.
_WRITTEN = re.compile(
    r"(\d+\.?\d*|\.\d+)[ -]?"
    r"(?:(mo)(?:nths?)?|(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?|rs?)?|(min)(?:ute)?s?|(s))"
)


def read_duration(duration: Any, name: str) -> float:
    """Return a duration in seconds. `name` is its option, for the error message.

    >>> read_duration("7D", "window"), read_duration("1.5 hours", "window")
    (604800.0, 5400.0)
    """
    if isinstance(duration, timedelta | np.timedelta64) and pd.Timedelta(duration) >= pd.Timedelta(
        0
    ):
        return pd.Timedelta(duration).total_seconds()
    if not (match := _WRITTEN.fullmatch(str(duration).strip().lower())):
        raise InputError(
            f"{name} is a length of time with its unit, such as 3mo, 3D, 12h or 30min, not "
            f"{duration!r}"
        )
    return float(match[1]) * _UNITS[match[match.lastindex or 0]]


def spoken(seconds: float, adjective: bool = False) -> str:
    """Write a duration in the largest unit that divides it.

    >>> spoken(3 * DAY), spoken(3600), spoken(5400, adjective=True)
    ('3 days', '1 hour', '90-minute')
    """
    units: list[tuple[str, float]] = [("day", DAY), ("hour", 3600), ("minute", 60)]
    if seconds:
        units.insert(0, ("month", MONTH))
    name, size = next((unit for unit in units if seconds % unit[1] == 0), ("second", 1))
    count = float(seconds / size)
    if adjective:
        return f"{count:g}-{name}"
    return f"{count:g} {name}" if count == 1 else f"{count:g} {name}s"
