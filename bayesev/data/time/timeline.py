"""The one type for times, in any CF calendar, and the proof that values are one a year."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import listing

# Months are counted from the start of the year 0.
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


_SLIPS = 0.05  # of the values: a year given twice beside one that is absent is a slip in a label
# Of the steps; with fewer of a year, they are events.
_FEWEST_TO_JUDGE = 8
_CONSECUTIVE = 1 / 3
_ANNUAL_MONTHS = [1, 10, 9, 7, 4, 11, 12, 8, 6, 5, 3, 2]  # as starts of a year, the usual first


class NotAnnualError(InputError):
    """The times show that the values are not one a year."""


@dataclass(frozen=True)
class Timeline:
    """A time for each value, in the order given. `steps.py` says what each one covers."""

    seconds: Array
    calendar: str = GREGORIAN
    grain: Literal["year", "month", "time"] = "time"  # the most that the times state
    bounds: Array | None = None  # (value, 2), if the source states what each value covers
    lines: Array | None = None  # of a file

    @classmethod
    def of_years(cls, years: Array) -> Self:
        return cls(month_starts(12 * np.asarray(years), GREGORIAN), grain="year")

    @classmethod
    def of_months(cls, months: Array, calendar: str = GREGORIAN) -> Self:
        return cls(month_starts(months, calendar), calendar, "month")

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the times of all the parts, one after the other."""
        if len({times.calendar for times in parts}) > 1:
            calendars = listing(times.calendar for times in parts)
            raise InputError(f"the files have different calendars: {calendars}")
        bounds = [times.bounds for times in parts if times.bounds is not None]
        if 0 < len(bounds) < len(parts):
            raise InputError("only some of the files have bounds for their times")
        return cls(
            np.concatenate([times.seconds for times in parts]),
            parts[0].calendar,
            "time" if len({times.grain for times in parts}) > 1 else parts[0].grain,
            np.vstack(bounds) if bounds else None,
        )

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, rows: Array | slice) -> Self:
        bounds, lines = (None if each is None else each[rows] for each in (self.bounds, self.lines))
        return replace(self, seconds=self.seconds[rows], bounds=bounds, lines=lines)

    @cached_property
    def middles(self) -> Array:
        """Return the middle of what each value covers.

        A stamp may stand at the very end of that, in the next month.
        """
        if self.bounds is None:
            return self.seconds
        starts, ends = self.bounds.T
        is_a_year = abs(ends - starts - YEAR) < MONTH  # which is named by its end
        return np.where(is_a_year, ends - MONTH / 2, (starts + ends) / 2)

    @cached_property
    def months(self) -> Array:
        """Return the month of each value, counted from January of the year 0."""
        if self.grain == "year":  # which may run to millions
            return (
                self.seconds.astype("datetime64[s]").astype("datetime64[M]").astype(int) + 12 * 1970
            )
        return months_of(self.middles, self.calendar)

    def years(self, start_month: int = 1) -> Array:
        """Return each value's year, named by the calendar year in which it ends."""
        shift = 0 if self.grain == "year" else (13 - start_month) % 12
        return (self.months + shift) // 12

    @cached_property
    def step(self) -> float:
        """Return the median step of times that are in order, in seconds."""
        return float(np.median(np.diff(self.seconds)))

    @property
    def year_count(self) -> int:
        """Return the number of calendar years that have a value."""
        months = self.months
        return len(np.unique(np.r_[months[:1], months[1:][months[1:] != months[:-1]]] // 12))

    def name(self, row: int) -> str:
        """Write a time as its owner would look for it, with its line in a file."""
        month = self.months[row]
        day = (self.middles[row] - month_starts(month, self.calendar)) // DAY + 1
        parts = [f"{month // 12}", f"{month % 12 + 1:02}", f"{day:02.0f}"]
        text = "-".join(parts[: 1 + ["year", "month", "time"].index(self.grain)])
        return text if self.lines is None else f"{text} on line {self.lines[row]}"

    def to_index(self) -> pd.Index:
        if self.grain == "year":
            return pd.Index(self.years(), name="year")
        if self.calendar not in (GREGORIAN, "standard", "gregorian"):
            import cftime

            dates = cftime.num2date(self.seconds, "seconds since 1970-01-01", self.calendar)
            return xr.CFTimeIndex(dates, name="time")
        return pd.DatetimeIndex(self.seconds.round().astype("datetime64[s]"), name="time")


def annual_years(times: Timeline, start_month: int = 1, events_too: bool = False) -> Array:
    """Return the year of each value, or raise NotAnnualError unless there is one a year.

    Dated extremes may be those of water years, so any month can start the year. `events_too`
    allows most years to be absent, as they are among historical floods.
    """
    if not len(times):
        return np.empty(0, int)
    starts = [1] if times.grain == "year" else [start_month, *_ANNUAL_MONTHS]
    too_many = len(times) > np.ptp(times.months) // 12 + 2
    choices = [times.years(start) for start in starts[: 1 if too_many else None]]
    years = max(choices, key=lambda years: len(np.unique(years)))
    distinct, first = np.unique(years, return_index=True)
    repeats = np.setdiff1d(np.arange(len(years)), first, assume_unique=True)
    absent = [np.isin(years[repeats] + side, distinct, invert=True) for side in (-1, 1)]
    slip = (absent[0] & (years[repeats] > distinct[0])) | (
        absent[1] & (years[repeats] < distinct[-1])
    )
    span = distinct[-1] - distinct[0] + 1
    if len(repeats) > _SLIPS * len(years) or len(years) > span or not slip.all():
        row = repeats[np.argmin(slip)]
        raise NotAnnualError(
            f"there are {len(years):,} values in {len(distinct):,} years, and {years[row]} appears "
            f"again{_at(times, row)}"
        )
    scattered = np.mean(np.diff(distinct) == 1) < _CONSECUTIVE if len(distinct) > 1 else False
    if scattered and len(years) >= _FEWEST_TO_JUDGE and not events_too:
        raise NotAnnualError(f"there are {len(years):,} values scattered over {span:,} years")
    return years


def _at(times: Timeline, row: int) -> str:
    """Return the words that locate a row in a message."""
    if times.grain != "year":
        return f" with {times.name(row)}"
    return "" if times.lines is None else f" on line {times.lines[row]}"


def not_annual_advice() -> str:
    """Return the advice for values that are not one a year."""
    return (
        "Give one extreme a year from one site. A list of storms or floods needs a fit to peaks "
        f"over a threshold, by {either('fit_peaks', 'bayesev peaks')}. If each value really is a "
        "whole year's extreme, " + either("drop the times", "say so with --annual")
    )
