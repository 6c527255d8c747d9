"""Daily series of the European Climate Assessment & Dataset."""

import html
import re

import numpy as np

from bayesev.data.record import Metadata, Record
from bayesev.io.request import Request, choose, one_station, with_checked_tenths, without_failed
from bayesev.io.text.table import Table
from bayesev.io.text.times import find_times

_MISSING = -9999
_SUSPECT = 1
_ABSENT = 9


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read an ECA&D series, or return None for any other table."""
    elements = [name for name in table.names if f"Q_{name}" in table.names]
    if not elements or not {"SOUID", "DATE"} <= set(table.names):
        return None
    table.require_rectangle()
    element = choose(elements, request.column and table.find(request.column))
    times = find_times(table, "DATE", [element])[0]
    assert times is not None
    values = table.numbers(element)
    quality = table.numbers(f"Q_{element}")
    values = np.where((values == _MISSING) | (quality == _ABSENT), np.nan, values)
    values, notes = without_failed(values, quality == _SUSPECT, times)
    if "STAID" in table.names:
        one_station(table.text("STAID"))
    legend = re.search(
        rf'\b{re.escape(element)} *: *(.*?) in (.*?)[\s,;|"]*$', html.unescape(text), re.MULTILINE
    )
    station = re.search(r"series.* of (?:station )?(.*?) *\(STAID", text)
    units = legend[2].strip() if legend else None
    name = station[1] if station else None
    metadata = Metadata(element, units, name, layout="an ECA&D series", notes=notes)
    return with_checked_tenths(Record(values, times, metadata), request)
