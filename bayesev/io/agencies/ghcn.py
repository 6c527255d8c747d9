"""NOAA's daily network, GHCN-Daily: its files, its units and its totals over several days."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing, plain, spans
from bayesev.core.notes import Note, info, warning
from bayesev.data.record import Metadata, Record
from bayesev.data.time.calendars import DAY, from_fields
from bayesev.data.time.timeline import Timeline
from bayesev.io.agencies.tenths import are_multiples, with_checked_tenths, with_unknown_units
from bayesev.io.request import Request, choose, one_station, without_failed
from bayesev.io.text.table import Table

_ARCHIVED = {
    "0.1 mm": "PRCP|MDPR|EVAP|MDEV|THIC|WESD|WESF",
    "0.1 °C": r"TMAX|TMIN|TAVG|TAXN|TOBS|MDTN|MDTX|MNPN|MXPN|ADPT|AWBT|S[NX]\d\d",
    "0.1 m/s": "AWND|WSF[125GIM]",
    "0.1 hPa": "ASLP|ASTP",
    "mm": "SNOW|SNWD|MDSF",
    "cm": "FRGB|FRGT|FRTH|GAHT",
    "km": "WDMV|MDWM",
    "%": "AC[MS][CH]|PSUN|RHAV|RHMN|RHMX",
    "degrees": "AWDR|WDF[125GIM]",
    "minutes": "TSUN",
    "days": "DA(EV|PR|SF|TN|TX|WM)|DWPR",
}
NEVER_CONVERTED = ("%", "degrees", "minutes", "days")
_METRIC = {"0.1 mm": "mm", "0.1 °C": "°C", "0.1 m/s": "m/s", "mm": "mm"}
_CUSTOMARY = {"0.1 mm": "in", "0.1 °C": "°F", "0.1 m/s": "mph", "mm": "in"}
_FEWEST = 20  # values other than 0, whose last digits cannot then all be 0 by chance
# Beyond any day's.
_MOST_INCHES = 75
_MOST_FAHRENHEIT = 140


def archived_units(element: str) -> str | None:
    """Return an element's units in the archive, or None for a code or a time of day."""
    return next((units for units, names in _ARCHIVED.items() if re.fullmatch(names, element)), None)


def served_units(element: str, values: Array, rain: Array) -> str | None:
    """Return the units that the numbers of a wide CSV show, or None if they leave a doubt.

    The file does not say whether it was converted. Its `rain` tells, being whole in tenths of
    a millimetre, and having one decimal in millimetres and two in inches.
    """
    archived = archived_units(element)
    if archived is None or archived in NEVER_CONVERTED:
        return archived
    whole = are_multiples(values, 1)
    if archived == "0.1 °C":
        # A high quantile, since one wild value must not decide.
        size = np.quantile(np.abs(np.r_[0, values[~np.isnan(values)]]), 0.99)
        if not whole:
            return "°C" if _rain_units(rain) == "mm" else None
        if size > _MOST_FAHRENHEIT:
            return archived
        return "°F" if _rain_units(rain) == "in" else None
    match _rain_units(rain):
        case "0.1 mm" if whole:
            return archived
        case "mm":
            return _METRIC.get(archived)
        case "in":
            return _CUSTOMARY.get(archived)
    return None


def _rain_units(rain: Array) -> str | None:
    """Return the units that the decimals of daily precipitation show, if they show any."""
    wet = rain[rain > 0]
    if len(wet) < _FEWEST:
        return None
    if are_multiples(wet, 1):
        return "0.1 mm"
    if are_multiples(wet, 0.1):
        return "mm"
    # Inches that someone has turned into millimetres have two decimals too, but start at 0.25.
    is_inches = are_multiples(wet, 0.01) and wet.min() < 0.2 and wet.max() < _MOST_INCHES
    return "in" if is_inches else None


class Multiday(NamedTuple):
    element: str  # its values stand on the last of their days
    day_count: str  # the element that counts those days
    is_total: bool = True  # or else the extreme of the days


MULTIDAY = {
    "PRCP": Multiday("MDPR", "DAPR"),
    "SNOW": Multiday("MDSF", "DASF"),
    "EVAP": Multiday("MDEV", "DAEV"),
    "WDMV": Multiday("MDWM", "DAWM"),
    "TMAX": Multiday("MDTX", "DATX", is_total=False),
    "TMIN": Multiday("MDTN", "DATN", is_total=False),
}
_NAMED = 5


def with_multiday(daily: Record, reports: Record, day_counts: Record | None) -> Record:
    """Return the daily record with the reports that are one day's value, and notes on the rest."""
    daily = daily.adding(
        [replace(note, text=f"In {reports.quantity}: {note.text}") for note in reports.notes]
    )
    reports = reports.take(~np.isnan(reports.values))
    days = np.full(len(reports), np.nan) if day_counts is None else _on_days(day_counts, reports)
    is_one_day = (days == 1) | (not MULTIDAY[str(daily.quantity)].is_total)
    if is_one_day.any():
        daily = _with_reports(daily, reports.take(is_one_day))
    if not is_one_day.all():
        daily = daily.adding([_totals_note(daily, reports.take(~is_one_day), days[~is_one_day])])
    return daily


def _on_days(source: Record, target: Record) -> Array:
    """Return the source's values on the target's days, with NaN where it has none."""
    by_day = pd.Series(source.values).groupby(source.dates.seconds).max()
    return by_day.reindex(target.dates.seconds).to_numpy()


def _with_reports(daily: Record, reports: Record) -> Record:
    """Return the record with each report as a value of the day on which it was made."""
    reported = _on_days(reports, daily)
    more_extreme = np.fmin if daily.quantity == "TMIN" else np.fmax
    daily = replace(daily, values=more_extreme(daily.values, reported))
    unlisted = reports.take(~np.isin(reports.dates.seconds, daily.dates.seconds))
    if len(unlisted):
        times = daily.dates.joined([daily.dates, unlisted.dates])
        daily = replace(daily, values=np.r_[daily.values, unlisted.values], times=times)
        daily = daily.take(np.argsort(times.seconds, kind="stable"))
    text = (
        f"Used {counted(len(reports), 'value')} of {reports.quantity} as {daily.quantity}, each "
        "on the day of its report."
    )
    return daily.adding([info("multiday_used", text, count=len(reports))])


def _lowest_annual_maxima(daily: Record, totals: Record) -> Array:
    """Return the daily maximum of each total's year, at its lowest over the months of starting."""
    monthly = pd.Series(np.nan_to_num(daily.values)).groupby(daily.dates.months).max()
    maxima = []
    for shift in range(12):
        annual = monthly.groupby((monthly.index + shift) // 12).max()
        maxima.append(annual.reindex((totals.dates.months + shift) // 12, fill_value=0))
    return np.min(maxima, axis=0)


def _totals_note(daily: Record, totals: Record, days: Array) -> Note:
    """Return a note that names the largest totals, and warns if one may hold a year's maximum."""
    may_hide = totals.values > _lowest_annual_maxima(daily, totals)
    rows = np.flatnonzero(may_hide) if may_hide.any() else np.arange(len(totals))
    rows = rows[np.argsort(-totals.values[rows], kind="stable")]

    def described(row: int) -> str:
        length = "several days" if np.isnan(days[row]) else counted(days[row], "day")
        return f"{plain(totals.values[row])} in {length} to {totals.dates.name(row)}"

    units = f", in {daily.units}" if daily.units else ""
    text = f"Left out: {counted(len(totals), 'total')} of several days ({totals.quantity}{units})."
    named = listing(map(described, rows.tolist()), _NAMED)
    fields: dict[str, Any] = {"count": len(totals), "values": totals.values[rows[:100]]}
    if not may_hide.any():
        text += f" None passes its year's largest day: {named}."
        return info("multiday_totals", text, **fields)
    text += (
        f" The levels may be too low, as {len(rows):,} could hide a year's maximum: {named}. "
        "That maximum is at least the total's daily mean and the year's largest day, and at most "
        "the total."
    )
    advice = (
        f"A fit of annual maxima takes such bounds by {option('historical')}, as "
        "year,lower,upper in the units of the fit."
    )
    return warning("multiday_totals", text, advice, **fields)


_KIND = "a GHCN-Daily file"
_MISSING = -9999
_PRESUMED_ZERO = "P"  # a measurement flag
_NO_FLAG = ["", " ", "NA", "NaN", "nan"]  # as served, and as R and pandas write it
_STATION = "[A-Z]{2}[A-Z0-9_-]{9}"
_ELEMENT = "[A-Z][A-Z0-9]{3}"
_DAY = r"([ \d-]{4}\d)(.)(.)(.)"  # the value, and the flags of measurement, quality and source
_MONTH = re.compile(rf"({_STATION})(\d{{4}})(\d\d)({_ELEMENT})((?:{_DAY}){{31}})")
_LONG = _STATION, r".*\d.*", _ELEMENT  # a spreadsheet may spell the date in any way
_LINE = 269


class _Days(NamedTuple):
    """One element's values, with their flags."""

    values: Array
    times: Timeline
    measurement: Array
    quality: Array


def read_dly(text: str, request: Request) -> Record | None:
    """Read a .dly file, or return None for any other text."""
    if not _MONTH.match(text[:1000].lstrip()[:_LINE].partition("\n")[0].ljust(_LINE)):
        return None
    months = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if not (match := _MONTH.fullmatch(line.strip().ljust(_LINE))):
                raise InputError(
                    f"line {number} is not a month of a .dly file: correct or remove it"
                )
            months[number] = match

    def days_of(element: str) -> _Days:
        lines = {number: month for number, month in months.items() if month[4] == element}
        days = np.array([day for month in lines.values() for day in re.findall(_DAY, month[5])])
        year, month = np.repeat([(int(m[2]), int(m[3])) for m in lines.values()], 31, axis=0).T
        seconds = from_fields(year, month, np.tile(np.arange(1, 32), len(lines)))
        exists = ~np.isnan(seconds)
        times = Timeline(seconds, lines=np.repeat(list(lines), 31))[exists]
        return _Days(days[exists, 0].astype(float), times, days[exists, 1], days[exists, 2])

    station = one_station(np.array([month[1] for month in months.values()]))
    elements = list(dict.fromkeys(month[4] for month in months.values()))
    element = _choose_element(elements, request.column)
    record = _series(element, archived_units(element), elements, days_of, request)
    return record.described(station=station)


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read either CSV layout, or return None for any other table."""
    first = table.first_row()
    for start in (0, 1):  # pandas and R write their row numbers first
        if len(first) >= start + 6 and all(map(re.fullmatch, _LONG, first[start:])):
            return _long(table, start, request)
    elements = _wide_elements(table, request)
    if not elements:
        return None
    table.require_rectangle()
    times = table.times("DATE")
    steps = np.diff(np.unique(times.seconds))
    if times.grain != "time" or (len(steps) and steps.min() >= 28 * DAY):
        return None  # the monthly summaries, whose attributes mean other things
    return _wide(table, elements, times, request)


def _long(table: Table, start: int, request: Request) -> Record:
    """Read the layout that has a row for each day and element, with or without a header."""
    places = {"ID": 0, "DATE": 1, "ELEMENT": 2, "VALUE": 3, "M_FLAG": 4, "Q_FLAG": 5}
    table = replace(table, columns={name: start + j for name, j in places.items()})
    station = one_station(table.text("ID"))
    element_of_row = table.text("ELEMENT")
    times = table.times("DATE")  # of all rows, as a rare element's may not show their order

    def days_of(element: str) -> _Days:
        rows = element_of_row == element
        part = table.take(rows)
        return _Days(part.numbers("VALUE"), times[rows], part.text("M_FLAG"), part.text("Q_FLAG"))

    elements = list(dict.fromkeys(element_of_row.tolist()))
    element = _choose_element(elements, request.column)
    record = _series(element, archived_units(element), elements, days_of, request)
    return with_checked_tenths(record, request).described(station=station)


def _wide_elements(table: Table, request: Request) -> list[str]:
    """Return the columns of elements, if this is the layout that has one for each."""
    if "DATE" not in table.names:
        return []
    if flagged := [name for name in table.names if f"{name}_ATTRIBUTES" in table.names]:
        return flagged
    # Ordered without its flags, the file is known by its station's identifier.
    if "STATION" not in table.names or request.date or request.member or request.annual:
        return []
    if not re.fullmatch(f"(GHCND:)?{_STATION}", str(table.text("STATION")[0])):
        return []
    elements = [name for name in table.names if archived_units(name)]
    return elements if not request.column or table.find(request.column) in elements else []


def _wide(table: Table, elements: list[str], times: Timeline, request: Request) -> Record:
    """Read the layout that has a column for each element, in units that it does not state."""
    covariates = [name.upper() for name in request.covariates]
    choices = [name for name in elements if request.column or name not in covariates]
    element = _choose_element(choices, request.column and table.find(request.column))

    def days_of(name: str) -> _Days:
        values = table.numbers(name)
        flags = np.full((len(table), 2), "")
        if name == element and request.absent == "zero":
            values = np.where(table.text(name) == "", 0.0, values)
        if f"{name}_ATTRIBUTES" in table.names:
            cells = table.text(f"{name}_ATTRIBUTES").tolist()
            flags = np.array([re.split("[,;|\t]", f"{cell},")[:2] for cell in cells])
        return _Days(values, times, flags[:, 0], flags[:, 1])

    def passed(name: str) -> Array:
        return _checked(days_of(name), name).values if name in elements else np.empty(0)

    units = served_units(element, passed(element), passed("PRCP"))
    record = _series(element, units, elements, days_of, request)
    archived = archived_units(element)
    if units is None and archived is not None:
        reason = f"NOAA serves this layout in {archived}, or converted to metric or US units"
        record = with_unknown_units(record, reason, request)
    elif units is not None and units not in NEVER_CONVERTED:
        text = f"The file does not state its units. By its numbers' digits, they are {units}."
        record = record.adding([info("units_inferred", text, units=units)])
    station = " ".join(
        one_station(table.text(key)) for key in ("STATION", "NAME") if key in table.names
    )
    return replace(record.described(station=station), column=table.column)


def _choose_element(elements: list[str], column: str | None) -> str:
    """Return the element that was asked for, or the only one but for its multi-day reports."""
    if column is None:
        companions = {"DWPR"} if "PRCP" in elements else set()
        for name in MULTIDAY.keys() & elements:
            companions |= {MULTIDAY[name].element, MULTIDAY[name].day_count}
        elements = [name for name in elements if name not in companions]
    return choose(elements, column)


def _checked(days: _Days, element: str) -> Record:
    """Return an element's record, without what is missing or failed the quality check."""
    values = np.where(days.values == _MISSING, np.nan, days.values)
    values, notes = without_failed(values, ~np.isin(days.quality, _NO_FLAG), days.times)
    return Record(values, days.times, Metadata(element, layout=_KIND, notes=notes))


def _series(
    element: str,
    units: str | None,
    elements: list[str],
    days_of: Callable[[str], _Days],
    request: Request,
) -> Record:
    """Return an element's daily record, with its flags and its multi-day reports applied."""
    days = days_of(element)
    record = _checked(days, element).described(units=units)
    if request.absent != "zero":
        record = _without_presumed(record, days.measurement == _PRESUMED_ZERO)
    if any(element == each.element for each in MULTIDAY.values()):
        text = f"Each value of {element} covers several days, and their number varies."
        return record.adding([warning("multiday_totals", text)])
    multiday = MULTIDAY.get(element)
    if multiday is None or multiday.element not in elements:
        return record
    day_counts = None
    if multiday.day_count in elements:
        day_counts = _checked(days_of(multiday.day_count), multiday.day_count)
    return with_multiday(record, _checked(days_of(multiday.element), multiday.element), day_counts)


def _without_presumed(record: Record, presumed: Array) -> Record:
    """Return the record with gaps where nothing was reported and NOAA presumes a zero."""
    presumed = presumed & (record.values == 0)
    if not presumed.any():
        return record
    text = (
        f"Taken as gaps: {counted(presumed.sum(), 'day')} with no report, which NOAA presumes to "
        f"be 0 (flag P), in {spans(record.dates.years()[presumed])}."
    )
    advice = f"If the observer only skipped dry days, give {option('absent', 'zero')}."
    note = warning("presumed_zero", text, advice, count=presumed.sum())
    return replace(record, values=np.where(presumed, np.nan, record.values)).adding([note])
