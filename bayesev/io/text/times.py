"""Find the columns of a table that give its times."""

import re

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing
from bayesev.data.time import labels, text
from bayesev.data.time.timeline import DAY, YEAR, Timeline, from_fields
from bayesev.io.text.table import Table

_TIME_NAME = re.compile(
    r"(.*[\W_])?(dates?|time|datetime|timestamp|datum|fecha|yyyymm\w*)([\W_].*)?", re.IGNORECASE
)
# The parts of a time in order, each with its usual names, its range, and what it can follow.
_PARTS = {
    "month": ("months?|mnth|mon|mo|mm|monat|mois|mes|maand", 1, 12, ["year"]),
    "day": ("days?|dy|dd|tag|jour|d[ií]a|dag", 1, 31, ["month"]),
    "doy": ("doy|yday|jday|day_?of_?year|days?", 1, 366, ["year"]),
    "hour": ("hours?|hr|hh|stunde|heure|hora|uur", 0, 24, ["day", "doy", "time"]),
    "minute": ("minutes?|min|mi|mn|mm", 0, 59, ["hour"]),
}
_PART_NAME = re.compile("months?|days?|doy|hours?|minutes?", re.IGNORECASE)
_TIMING_NAME = re.compile(f"years?|{_PART_NAME.pattern}", re.IGNORECASE)
_TIMELIKE = re.compile(r"\d.*[-/:. ].*\d|[^\W\d]{3}.*\d")
# Times need more parts if so few of the first are distinct.
_SOME = 20_000
_REPEATING = 0.7
_MISTYPED = 3 * YEAR  # beyond all the other times, and out of its place among them


def find_times(
    table: Table, chosen: str | None, taken: list[str]
) -> tuple[Timeline | None, list[str]]:
    """Return the times, and the columns that gave them.

    `chosen` may list the year, month, day and hour.
    """
    names = [name for name in table.names if name not in taken]
    if chosen is None and table.stated_times is not None:
        timing = [name for name in names if _TIMING_NAME.fullmatch(name)]
        return table.stated_times[table.body], timing
    asked = [] if chosen is None else [chosen] if chosen in names else chosen.split(",")
    columns = [table.find(name) for name in asked] or _main_column(table, names)
    if not columns:
        return _from_labels(table, names)
    main = columns[0]
    # A constant before the times is a station's number, and no part of them.
    labelling = [name for name in table.names[: table.names.index(main)] if table.is_constant(name)]
    others = columns[1:] or [name for name in names if name not in (main, *labelling)]
    times = table.times(main)
    if main == "YY" and times.years().max() < 100:
        raise table.blame(main)(0, "has no century: save the years with four digits")
    distinct = len(np.unique(some := times.seconds[:_SOME])) / len(some)
    if distinct < (1 if any(map(_PART_NAME.fullmatch, others)) else _REPEATING):
        times, used = _with_parts(
            table,
            times,
            main,
            others,
            len(columns) > 1 or not table.headed,
            bool(taken or columns[1:]),
        )
    else:  # they say when in its year each extreme fell
        used = [name for name in others if _PART_NAME.fullmatch(name)]
    times = table.located(times)
    _refuse_mistyped(times)
    return times, [main, *used]


def _from_labels(table: Table, names: list[str]) -> tuple[Timeline | None, list[str]]:
    """Take years from labels such as WY1950, and refuse times that cannot be read."""
    for name in names:
        if name not in table.numeric and (times := labels.embedded_years(table.text(name))):
            return table.located(times), [name]
    if len(table.names) > 1 and (parts := list(filter(_PART_NAME.fullmatch, names))):
        raise InputError(
            f"there is a column {parts[0]}, but none of years: name that with {option('date')} "
            f"or, if each value is a year's extreme, give {option('annual', True)}"
        )
    for name in names if len(table.names) > 1 else ():
        named = _TIME_NAME.fullmatch(name) or re.fullmatch(
            f"period|{_PARTS['month'][0]}", name, re.IGNORECASE
        )
        if named and table.mostly(name, _TIMELIKE.match):
            raise InputError(
                f"cannot read {table.sample(name)[0]!r} in {name} as a time: write it like "
                f"1999-12-31 or, if each value is a year's extreme, give {option('annual', True)}"
            )
    return None, []


def _main_column(table: Table, names: list[str]) -> list[str]:
    """Return the main column of times, in a list that is empty if there is none.

    It is known by its cells if they can only be dates; else by its name; else by looking like
    years.
    """
    digits = [name for name in names if table.mostly(name, re.compile(r"\d[^:]*$").match)]
    timelike = [
        name for name in digits[:4] if len(table.names) > 1 and _shows_times(table.sample(name))
    ]
    named = [name for name in digits if labels.YEAR_NAME.fullmatch(name) or name == "YY"]
    # Under "time", small numbers are steps of no known length, and not years.
    vague = [
        name
        for name in filter(_TIME_NAME.fullmatch, digits)
        if not re.fullmatch(r"\d{1,3}(\.\d*)?", table.sample(name)[0])
    ]
    dated = [name for name in names if table.is_dated(name)]
    finer = [name for name in timelike if name in vague]
    years = sorted(named, key=lambda name: name not in timelike)
    candidates = dated or finer or years or vague or timelike
    return candidates[:1]


def _shows_times(cells: list[str]) -> bool:
    """Say whether numbers are years or compact dates.

    Measurements may look like those, but not in order and without gaps.
    """
    try:
        times = text.parse_times(np.array(cells), None, lambda *_: InputError("no time"))
    except InputError:
        return False
    years = times.years()
    steps = np.diff(times.seconds)
    ordered = len(steps) > 1 and max(np.mean(steps >= 0), np.mean(steps <= 0)) > 0.95
    dense = np.ptp(years) < 1.2 * len(np.unique(years)) or np.median(np.abs(np.diff(years))) <= 1
    whole = len(years) > 9 and len(np.unique(years)) == len(years) == np.ptp(years) + 1
    known = np.quantile(years, 0.02) >= 1000 and np.quantile(years, 0.98) < 2400
    return bool(
        np.ptp(times.seconds) and known and (whole or (ordered and (dense or len(cells[0]) > 7)))
    )


def _with_parts(
    table: Table, times: Timeline, main: str, names: list[str], by_place: bool, has_values: bool
) -> tuple[Timeline, list[str]]:
    """Add the months, days and hours that further columns give to times that repeat."""
    parts: dict[str, Array] = {}
    used: list[str] = []
    after: str = times.grain
    for part, (pattern, low, high, follows) in _PARTS.items():
        unused = [name for name in names if name not in used and name in table.numeric]
        if not by_place:
            unused = [
                name for name in unused if re.fullmatch(f"(.*/)?({pattern})", name, re.IGNORECASE)
            ]
        # With no header, the last column is left for the values.
        reserved = int(by_place and not has_values)
        if after in follows and len(unused) > reserved:
            values = table.numbers(unused[0])
            if part == "doy" and by_place and np.nanmax(values) == 31:
                raise InputError(
                    f"{unused[0]} holds days of the month, and no earlier column holds the month. "
                    f"Name the columns of the year, the month and the day with {option('date')}; "
                    "or, if each month is a column, add a header such as year day jan feb mar"
                )
            if np.mean((values >= low) & (values <= high) & (values % 1 == 0)) > 0.99:
                parts[part] = values
                used.append(unused[0])
                after = part
    seconds = times.seconds
    grain = times.grain
    if {"month", "day"} & set(parts):
        month = parts.get("month", times.months % 12 + 1)
        years = _calendar_years(times.years(), month, main) if "month" in parts else times.years()
        seconds = from_fields(years, month, parts.get("day", 1))
        grain = "time" if "day" in parts else "month"
    elif "doy" in parts:
        seconds = seconds + (parts["doy"] - 1) * DAY
        grain = "time"
    clocks = [name for name in names if table.mostly(name, text.CLOCK.fullmatch)][:1]
    if "hour" in parts:
        seconds = seconds + text.within_day(parts["hour"], parts.get("minute", 0.0))
    elif grain == "time" and (digits := [n for n in names if _is_bare_clock(table, n)][:1]):
        seconds = seconds + text.within_day(*np.divmod(table.numbers(digits[0]), 100))
        used += digits
    elif clocks and grain == "time":
        seconds = seconds + text.parse_clocks(table.text(clocks[0]), table.blame(clocks[0]))
        used += clocks
    if (bad := np.isnan(seconds)).any():
        raise InputError(f"{listing(used)} on {table.at(int(bad.argmax()))} do not make a date")
    return Timeline(seconds, grain=grain), used


def _is_bare_clock(table: Table, name: str) -> bool:
    """Say whether a column holds times of day such as 0930."""
    return name.lower() in ("time", "hhmm") and table.mostly(name, re.compile(r"\d{3,4}").fullmatch)


def _calendar_years(years: Array, months: Array, name: str) -> Array:
    """Convert water years, named by their end, to calendar years.

    A year that turns in another month than January is a water year.
    """
    rise = np.diff(years)
    turns = np.r_[months[1:][rise == 1], months[:-1][rise == -1]]
    start = np.median(turns) if len(turns) > 1 else 1
    wraps = ((rise == 0) & (np.abs(np.diff(months)) == 11)).sum()
    if start > 1 and np.mean(turns == start) > 0.8 and wraps > len(turns) / 2:
        return years - (months >= start)
    if labels.WATER_YEAR.search(name):
        raise InputError(
            f"the rows do not show in which month {name} starts: give a column of calendar years "
            f"or dates, with {option('date')}"
        )
    return years


def _refuse_mistyped(times: Timeline) -> None:
    """Refuse a time that is out of order, and far from all the others."""
    seconds = times.seconds
    if len(seconds) < 10:
        return
    steps = np.diff(seconds)
    if max(np.mean(steps >= 0), np.mean(steps <= 0)) < 0.8:
        return
    for row in (int(seconds.argmin()), int(seconds.argmax())):
        rest = np.delete(seconds, row)
        beyond = max(rest.min() - seconds[row], seconds[row] - rest.max())
        if (
            0 < row < len(rest)
            and beyond > _MISTYPED
            and abs(rest[row] - rest[row - 1]) < _MISTYPED
        ):
            raise InputError(
                f"{times.name(row)} is out of place, and far from every other time: correct it"
            )
