"""NOAA's daily network, GHCN-Daily: its .dly files, and both layouts of its CSV."""

import re
from dataclasses import replace

import numpy as np

from bayesev.data.record import Metadata, Record
from bayesev.data.time.calendars import from_fields
from bayesev.data.time.timeline import Timeline
from bayesev.io.request import Request, choose, one_station, without_failed
from bayesev.io.text.table import Table
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_KIND, _MISSING = "a GHCN-Daily file", -9999
_UNITS = {"PRCP": "0.1 mm", "SNOW": "mm", "SNWD": "mm", "AWND": "0.1 m/s"}
_UNITS |= dict.fromkeys(("TMAX", "TMIN", "TAVG", "TOBS"), "0.1 °C")
_STATION, _ELEMENT = "[A-Z]{2}[A-Z0-9_-]{9}", "[A-Z][A-Z0-9]{3}"
_DAY = r"([ \d-]{4}\d)(.)(.)(.)"  # the value, and the flags of measurement, quality and source
_MONTH = re.compile(rf"({_STATION})(\d{{4}})(\d\d)({_ELEMENT})((?:{_DAY}){{31}})")
_LONG = _STATION, r"\d{4}-?\d\d-?\d\d", _ELEMENT
_LINE = 269


def _record(values: Array, failed: Array, times: Timeline, element: str, station: str) -> Record:
    values, notes = without_failed(np.where(values == _MISSING, np.nan, values), failed, times)
    return Record(
        values, times, Metadata(element, _UNITS.get(element), station, layout=_KIND, notes=notes)
    )


def read_dly(text: str, request: Request) -> Record | None:
    """Read a .dly file, or return None for any other text."""
    if not _MONTH.match(text[:1000].lstrip()[:_LINE].partition("\n")[0].ljust(_LINE)):
        return None
    months = {}
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            if not (match := _MONTH.fullmatch(line.rstrip().ljust(_LINE))):
                raise InputError(
                    f"line {number} is not a month of a .dly file: correct or remove it"
                )
            months[number] = match
    station = one_station(np.array([month[1] for month in months.values()]))
    element = choose(list(dict.fromkeys(month[4] for month in months.values())), request.column)
    months = {number: month for number, month in months.items() if month[4] == element}
    days = np.array([day for month in months.values() for day in re.findall(_DAY, month[5])])
    year, month = np.repeat([(int(m[2]), int(m[3])) for m in months.values()], 31, axis=0).T
    seconds = from_fields(year, month, np.tile(np.arange(1, 32), len(months)))
    exists = ~np.isnan(seconds)
    times = Timeline(seconds, lines=np.repeat(list(months), 31))[exists]
    return _record(days[exists, 0].astype(float), days[exists, 2] != " ", times, element, station)


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read either CSV layout, or return None for any other table."""
    first = table.rows.row(table.body[0])
    for start in (0, 1):  # pandas and R write their row numbers first
        if len(first) >= start + 6 and all(map(re.fullmatch, _LONG, first[start:])):
            return _long(table, start, request)
    elements = [name for name in table.names if f"{name}_ATTRIBUTES" in table.names]
    if not elements or "DATE" not in table.names:
        return None
    table.require_rectangle()
    times = table.times("DATE")
    if times.grain != "time":
        return None  # the monthly summaries, whose attributes mean other things
    element = choose(elements, request.column and table.find(request.column))
    flags = table.text(f"{element}_ATTRIBUTES").tolist()
    failed = np.array([bool("".join(cell.split(",")[1:2]).strip()) for cell in flags])
    station = " ".join(
        one_station(table.text(key)) for key in ("STATION", "NAME") if key in table.names
    )
    # The same layout is served in tenths, in millimetres and in inches, and does not say which.
    return _record(table.numbers(element), failed, times, element, station).described(units=None)


def _long(table: Table, start: int, request: Request) -> Record:
    """Read the layout that has a row for each day and element, with or without a header."""
    places = {"ID": 0, "DATE": 1, "ELEMENT": 2, "VALUE": 3, "Q_FLAG": 5}
    table = replace(table, columns={name: start + j for name, j in places.items()})
    station = one_station(table.text("ID"))
    elements = table.text("ELEMENT")
    element = choose(list(dict.fromkeys(elements.tolist())), request.column)
    table = replace(table, body=table.body[elements == element])
    return _record(
        table.numbers("VALUE"),
        ~np.isin(table.text("Q_FLAG"), ["", "NA"]),
        table.times("DATE"),
        element,
        station,
    )
