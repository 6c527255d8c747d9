"""NOAA's daily network, GHCN-Daily: its files, its units and its totals over several days."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, spans
from bayesev.core.notes import noted
from bayesev.data.record import Metadata, Record, concatenated
from bayesev.data.time.timeline import DAY, Timeline, from_fields
from bayesev.data.units import same_units, split_multiple
from bayesev.io.qualifiers import with_totals
from bayesev.io.request import (
    Request,
    are_multiples,
    choose,
    one_station,
    with_checked_tenths,
    with_unknown_units,
    without_failed,
)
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
_FEWEST = 5  # values, so that a wild one does not decide
_MOST_WHOLES = 140  # of degrees Fahrenheit and, on all but a few days, of millimetres
_SHARE_LARGE = 0.02  # of the wet days: nearly everywhere more pass 14 mm, and fewer pass 140 mm
NEVER_CONVERTED = ("%", "degrees", "minutes", "days")


def archived_units(element: str) -> str | None:
    """Return an element's units in the archive, or None for a code or a time of day."""
    return next((units for units, names in _ARCHIVED.items() if re.fullmatch(names, element)), None)


def _is_as_archived(table: Table, values: Array) -> bool:
    """Say whether a wide CSV still has its tenths, which are whole numbers.

    Converted rain has a decimal point, and converted values are far smaller.
    """
    rain = table.sample("PRCP") if "PRCP" in table.names else []
    is_bare = len(set(rain)) > _FEWEST and all(map(str.isdecimal, rain))
    is_large = np.abs(values[np.abs(values) > 0]) > _MOST_WHOLES
    fewest = max(_FEWEST, _SHARE_LARGE * len(is_large))
    return are_multiples(values, 1) and bool(is_bare or is_large.sum() >= fewest)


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


def with_multiday(daily: Record, reports: Record, day_counts: Record | None) -> Record:
    """Return the daily record with each report of several days on the day that it was made."""
    notes = [replace(note, text=f"In {reports.quantity}: {note.text}") for note in reports.notes]
    reports = reports.take(~np.isnan(reports.values)).described(notes=())
    is_total = MULTIDAY[str(daily.quantity)].is_total
    if len(reports) and not is_total:
        text = f"Used {counted(len(reports), 'value')} of {reports.quantity} as {daily.quantity}."
        notes.append(noted("multiday_used", text, count=len(reports)))
    is_replaced = np.isin(daily.dates.seconds, reports.dates.seconds)
    joined = concatenated([daily.take(~is_replaced).adding(notes), reports])
    joined = joined.take(np.argsort(joined.dates.seconds, kind="stable"))
    days = np.nan if day_counts is None else _on_days(day_counts, joined)
    is_report = np.isin(joined.dates.seconds, reports.dates.seconds) & is_total
    return with_totals(joined, np.where(is_report, np.where(np.isnan(days), np.inf, days), 1))


def _on_days(source: Record, target: Record) -> Array:
    """Return the source's values on the target's days, with NaN where it has none."""
    by_day = pd.Series(source.values).groupby(source.dates.seconds).max()
    return by_day.reindex(target.dates.seconds).to_numpy()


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
    station = str(table.text("STATION")[0]) if "STATION" in table.names else ""
    if re.fullmatch(r"A?\d{10,11}", station):  # of NOAA's GSOD, which has other units and flags
        return []
    if flagged := [name for name in table.names if f"{name}_ATTRIBUTES" in table.names]:
        return flagged
    # Ordered without its flags, the file is known by its station's identifier.
    is_ours = re.fullmatch(f"(GHCND:)?{_STATION}", station)
    if not is_ours or request.date or request.member or request.annual:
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
        beside = table.names[table.names.index(name) + 1 :][:2]  # as the older layout has them
        if len(beside) == 2 and beside[1].startswith("QUALITY_FLAG"):
            flags = np.column_stack([table.text(each) for each in beside])
        return _Days(values, times, flags[:, 0], flags[:, 1])

    units = archived_units(element)
    record = _series(element, units, elements, days_of, request)
    if units is not None and units not in NEVER_CONVERTED:
        tenths = [name for name in (element, "PRCP", "TMAX") if name in elements]
        values = np.concatenate([_checked(days_of(name), name).values for name in tenths])
        # The user's word overrules that guess, unless it names the wholes of these very tenths.
        whole = split_multiple(units)[1]
        is_told = _is_as_archived(table, values) and (whole != units or "PRCP" in table.names)
        if not is_told or not same_units(whole, request.units or whole):
            reason = f"NOAA serves this layout in {units}, or converted to metric or US units"
            record = with_unknown_units(record, reason, request)
        else:
            text = f"The file does not state its units. By its values, they are {units}."
            record = record.adding([noted("units_inferred", text, units=units)])
    station = " ".join(
        one_station(table.text(key)) for key in ("STATION", "NAME") if key in table.names
    )
    column = table.column if len(record) == len(table) else None
    return replace(record.described(station=station), column=column)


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
        return record.adding([noted("multiday_totals", text, is_grave=True)])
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
    note = noted("presumed_zero", text, advice, count=presumed.sum())
    return replace(record, values=np.where(presumed, np.nan, record.values)).adding([note])
