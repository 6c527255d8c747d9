"""Daily and hourly station files of the Royal Netherlands Meteorological Institute."""

import re

import numpy as np

from bayesev.data.record import Metadata, Record
from bayesev.io.request import Request, choose, one_station, with_checked_tenths
from bayesev.io.text.table import Table
from bayesev.io.text.times import find_times

_TRACE = -1  # under half the last digit
_WITH_TRACES = ("RH", "RHX", "SQ")
# From here on, kinds of cover and no depths.
_SNOW = "SX"
_SNOW_CODES = 997
_NO_ELEMENT = re.compile(r"STN|YYYYMMDD|COLUMN1")  # the last holds the row numbers of pandas and R
# An element's name fixes its units, so the legend may be in Dutch, in English or absent.
_UNITS = {
    "0.1 mm": ("RD", "RH", "RHX", "EV24"),
    "0.1 °C": ("T", "TD", "TG", "TN", "TX", "T10", "T10N"),
    "0.1 m/s": ("FF", "FG", "FH", "FHN", "FHVEC", "FHX", "FX", "FXX"),
    "0.1 hPa": ("P", "PG", "PN", "PX"),
    "0.1 hour": ("DR", "SQ"),
    "J/cm²": ("Q",),
    "%": ("SP", "U", "UG", "UN", "UX"),
    "degrees": ("DD", "DDVEC"),
    "cm": (_SNOW,),
}


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read a KNMI station's file, or return None for any other table."""
    if not {"STN", "YYYYMMDD"} <= set(table.names):
        return None
    table.require_rectangle()
    number = one_station(table.text("STN"))
    hours = [n for n in table.names if n in ("HH", "H")]
    elements = [name for name in table.names if not _NO_ELEMENT.fullmatch(name)]
    choices = [name for name in elements if name not in hours and name in table.numeric]
    choices = [name for name in choices if name != _SNOW or request.column]  # it is mostly codes
    element = choose(choices, request.column and table.find(request.column))
    times = find_times(table, ",".join(["YYYYMMDD", *hours]), [element])[0]
    values = table.numbers(element)
    if element in _WITH_TRACES:
        values[values == _TRACE] = 0
    if element == _SNOW:
        values[values >= _SNOW_CODES] = np.nan
    units = next((units for units, names in _UNITS.items() if element in names), None)
    place = re.search(
        rf"^\W*{re.escape(number)}:?(?: +[-\d.]+){{3}} +(\S.*?)[\s,;\"]*$", text, re.MULTILINE
    )
    station = f"KNMI {number} {place[1] if place else ''}".strip()
    metadata = Metadata(element, units, station, layout="a KNMI station's file")
    return with_checked_tenths(Record(values, times, metadata, column=table.column), request)
