"""The times that label a user's pandas or xarray values, or a NetCDF file's."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.data.time import text
from bayesev.data.time.text import from_decimal_years
from bayesev.data.time.timeline import (
    DAY,
    GREGORIAN,
    NotAnnualError,
    Timeline,
    annual_years,
    from_fields,
    month_starts,
)

YEAR_NAME = re.compile(
    r"(.*[\W_])?(years?|yr|yyyy|wy|jahr|jaar|année|annee|año|anno|ano)([\W_].*)?|\w*year",
    re.IGNORECASE,
)

WATER_YEAR = re.compile(r"water|^w_?y|hyd|^h_?y|abfluss", re.IGNORECASE)
_EMBEDDED_YEAR = re.compile(r"(?<![\d.])(1[5-9]\d\d|2[01]\d\d)(?![\d.])")
_CALENDAR_YEARS = (500, 3000)  # numbers that are taken for years without a name to say so


def index_of(values: Any, dim: str | None = None) -> pd.Index | None:
    """Return the labels of a pandas or xarray input, unless they only count its rows."""
    if isinstance(values, xr.DataArray):
        index = values.indexes.get(dim or values.dims[0])
    else:
        index = values.index if isinstance(values, pd.Series | pd.DataFrame) else None
    counts_rows = isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None
    return None if counts_rows else index


def times_of(values: Any, dim: str | None = None, bounds: Any = None) -> Timeline | None:
    """Return the times of a pandas or xarray input, if it has any.

    `bounds` are CF's bounds of those times.
    """
    if not isinstance(values, xr.DataArray):
        return from_index(index_of(values))
    dim = dim or str(values.dims[0])
    along = [coord for name, coord in values.coords.items() if coord.dims == (dim,) and name != dim]
    main = [values.coords[dim]] if dim in values.coords else []
    for coordinate in main + [
        coord for coord in along if coord.dtype.kind == "M" or coord.name in ("time", "year")
    ]:
        if (times := _from_coordinate(coordinate, coordinate.to_index())) is not None:
            if bounds is None:
                return times
            if np.shape(bounds) != (len(times), 2):
                raise InputError(f"the bounds of {dim} must be a start and an end for each time")
            return _with_bounds(times, coordinate, bounds)
    return None


def _with_bounds(times: Timeline, coordinate: xr.DataArray, bounds: Any) -> Timeline:
    """Return the times with their bounds, unless those are empty or belong to other times."""
    # xarray may write the bounds in other units than their times.
    own = {key: value for key, value in getattr(bounds, "attrs", {}).items() if key == "units"}
    ends = _from_coordinate(coordinate.assign_attrs(own), pd.Index(np.ravel(bounds)))
    if ends is None or times.grain == "year":
        return times
    first, last = np.sort(ends.seconds.reshape(-1, 2)).T
    is_near = abs(times.seconds - (first + last) / 2) <= 2 * (last - first) + DAY
    is_usable = (last > first).all() and is_near.all()
    return replace(times, bounds=np.column_stack([first, last])) if is_usable else times


def _from_coordinate(coordinate: xr.DataArray, index: pd.Index) -> Timeline | None:
    """Decode an index by its coordinate's CF units or, failing that, by its values."""
    # xarray decodes a time, and moves its units, but leaves its climatological bounds as numbers.
    attrs = coordinate.attrs if coordinate.dtype.kind in "iuf" else coordinate.encoding
    if len(index) and index.dtype.kind in "iuf" and (units := attrs.get("units")):
        times = from_numbers(index.to_numpy(), str(units), attrs.get("calendar"))
        if times is not None:
            return times
    return from_index(index.rename(coordinate.name) if index.nlevels == 1 else index)


def from_index(index: pd.Index | None) -> Timeline | None:
    """Return the times that an index holds, or None if its labels are not times."""
    if index is None or not len(index):
        return None
    if isinstance(index, pd.MultiIndex):
        return _from_levels([index.get_level_values(i) for i in range(index.nlevels)])
    if index.hasnans and (index.dtype.kind == "M" or isinstance(index, pd.PeriodIndex)):
        raise InputError(f"the time at position {np.argmax(index.isna())} is missing")
    if isinstance(index, pd.PeriodIndex):
        ends = [_seconds(each.to_timestamp()) for each in (index, index + 1)]
        if index.freqstr.startswith("Y"):  # a fiscal year is named by its end
            return Timeline.of_years(index.year.to_numpy())
        return Timeline(ends[0], bounds=np.column_stack(ends))
    if isinstance(index, pd.DatetimeIndex):
        return Timeline(_on_its_own_clock(index))
    if isinstance(index, pd.TimedeltaIndex):
        return Timeline(index.total_seconds().to_numpy())
    if index.dtype.kind in "iuf":
        return _from_numbers(index.to_numpy(float), bool(YEAR_NAME.fullmatch(str(index.name))))
    if all(hasattr(label, "year") for label in index):
        return from_dates(index.to_numpy())
    return _from_text(np.array([str(label).strip() for label in index]))


def _seconds(index: pd.DatetimeIndex) -> Array:
    return index.asi8 / {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[index.unit]


def _on_its_own_clock(index: pd.DatetimeIndex) -> Array:
    """Return local times, on which years turn. Steps under a day keep New Year's clock."""
    local = _seconds(index.tz_localize(None))
    if index.tz is None or not 0 < np.median(np.abs(np.diff(local, prepend=0))) < DAY / 2:
        return local
    return _seconds(index) + (local - _seconds(index))[index.dayofyear.argmin()]


def _from_levels(levels: list[pd.Index]) -> Timeline | None:
    """Return the finest times in a MultiIndex, joining levels of years, months, days and hours."""
    named = {str(level.name).lower(): level for level in levels}
    timelines = [times for level in levels if (times := from_index(level)) is not None]
    if not timelines or timelines[0].grain != "year" or "month" not in named:
        return max(timelines, key=lambda times: times.grain != "year", default=None)
    month, day = [np.asarray(named.get(key, 1), float) for key in ("month", "day")]
    if any(WATER_YEAR.search(name) for name in named):
        raise InputError("an index of water years and months needs to be columns: reset it")
    hours = np.asarray(named.get("hour", 0), float) + np.asarray(named.get("minute", 0), float) / 60
    seconds = from_fields(timelines[0].years(), month, day) + 3600 * hours
    return timelines[0] if np.isnan(seconds).any() else Timeline(seconds)


def _from_numbers(numbers: Array, named_year: bool) -> Timeline | None:
    """Read numbers as years, or as compact dates such as 19991231, if they can be."""
    low = numbers.min()
    high = numbers.max()
    earliest, latest = (-1e9, 1e9) if named_year else _CALENDAR_YEARS
    if earliest < low <= high < latest:
        return text.from_decimal_years(numbers)
    if 1e5 < low <= high < 1e14 and (numbers % 1 == 0).all():
        return _from_text(numbers.astype(np.int64).astype(str))
    return None


def _from_text(cells: Array) -> Timeline | None:
    """Read text labels as dates or, failing that, for a year, as in WY1950 and 1950-DJF."""
    if np.strings.isdigit(cells).all() and np.strings.str_len(cells).max() <= 4:
        return _from_numbers(cells.astype(float), False)
    readings = []
    for order in ("dmy", "mdy"):
        try:
            readings.append(text.parse_times(cells, order, lambda *_: InputError("no time")))
        except InputError:
            continue
    if readings and np.array_equal(readings[0].seconds, readings[-1].seconds):
        return readings[0]
    return Timeline.of_years(readings[0].years()) if readings else embedded_years(cells)


def embedded_years(cells: Array) -> Timeline | None:
    """Return the year inside each cell, or None unless all have one and they differ."""
    years = []
    for cell in cells:
        if not (match := _EMBEDDED_YEAR.search(cell)):
            return None
        years.append(int(match[1]))
    return Timeline.of_years(np.array(years)) if len(set(years)) > 1 else None


def years_of(values: Any) -> Array | None:
    """Return the year of each label, or its water year if only those are one a year.

    Years may repeat.
    """
    times = from_index(values) if isinstance(values, pd.Index) else times_of(values)
    try:
        return None if times is None else annual_years(times, events_too=True)
    except NotAnnualError:
        return None if times is None else times.years()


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
