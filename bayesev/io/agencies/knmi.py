"""Daily and hourly station files of the Royal Netherlands Meteorological Institute."""

import re

import numpy as np

from bayesev.data.record import Metadata, Record
from bayesev.io.request import Request, choose, one_station
from bayesev.io.text.table import Table
from bayesev.io.text.times import find_times

_TRACE = -1  # under half the last digit
_WITH_TRACES = ("RH", "RHX", "SQ")
_SNOW, _SNOW_CODES = "SX", 997  # from here on, kinds of cover and no depths


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read a KNMI station's file, or return None for any other table."""
    if table.names[:2] != ["STN", "YYYYMMDD"]:
        return None
    table.require_rectangle()
    number = one_station(table.text("STN"))
    hours = [n for n in table.names if n in ("HH", "H")]
    choices = [name for name in table.names[2:] if name not in hours and name in table.numeric]
    choices = [name for name in choices if name != _SNOW or request.column]  # it is mostly codes
    element = choose(choices, request.column and table.find(request.column))
    times = find_times(table, ",".join(["YYYYMMDD", *hours]), [element])[0]
    values = table.numbers(element)
    if element in _WITH_TRACES:
        values[values == _TRACE] = 0
    if element == _SNOW:
        values[values >= _SNOW_CODES] = np.nan
    legend = re.search(rf"^\W*{re.escape(element)} *[=:](.*\n(?: {{5,}}.*)?)", text, re.MULTILINE)
    units = legend and re.search(r"\bin (0\.1 (?:mm|m/s|hPa|degrees Celsius|hour))", legend[1])
    place = re.search(
        rf"^\W*{re.escape(number)}:?(?: +[-\d.]+){{3}} +(\S.*?)\s*$", text, re.MULTILINE
    )
    station = f"KNMI {number} {place[1] if place else ''}".strip()
    metadata = Metadata(
        element, units[1] if units else None, station, layout="a KNMI station's file"
    )
    return Record(values, times, metadata, column=table.column)
