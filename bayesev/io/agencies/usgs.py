"""Annual peaks of the US Geological Survey, in its text files."""

import re
from dataclasses import replace

import numpy as np

from bayesev.data.record import Record
from bayesev.data.time.timeline import Timeline
from bayesev.io.agencies.usgs_codes import FLOW, HEIGHT, OCTOBER, Codes, Peaks, apply_codes
from bayesev.io.request import Request, choose, one_station
from bayesev.io.text.table import Table
from bayesev.utils.arrays import Array

_CODE = "B[dm]|[1-9A-Z]"


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read a USGS file of annual peaks, or return None for any other table."""
    dates = next((name for name in ("peak_dt", "datetime") if name in table.names), None)
    if FLOW not in table.names or dates is None:
        return None
    return _from_text(table, text, dates, request)


def station_name(site: str, text: str) -> str | None:
    """Return a site's number, with its name if the file's comments give that."""
    named = re.search(rf'^"?#\s+(USGS +0*{re.escape(site)} +\S.*?)[\s,;"]*$', text, re.MULTILINE)
    return named[1] if named else f"USGS {site}" if site else None


def _from_text(table: Table, text: str, dates: str, request: Request) -> Record:
    """Read the flows or heights of a peak file, with their codes."""

    def codes(name: str) -> Codes:
        cells = table.text(name).tolist() if name in table.names else [""] * len(table)
        # pandas writes an empty cell as NaN, and the code 6 as 6.0.
        listed = [re.sub(r"(?i)^(nan?|null)$|(?<=\d)[.,]0(e\+00)?\b", "", cell) for cell in cells]
        for row, cell in enumerate(listed):
            if not re.fullmatch(rf"(({_CODE})[,; ]*)*", cell):
                raise table.blame(name)(row, "is not a list of USGS codes: correct it")
        return [set(re.findall(_CODE, cell)) for cell in listed]

    def numbers(name: str) -> Array:
        return table.numbers(name) if name in table.names else np.full(len(table), np.nan)

    if table.rows.sep != "\t":  # the agency's own files end each row at its last value
        table.require_rectangle()
    site = one_station(table.text("site_no")) if "site_no" in table.names else ""
    column = table.find(request.column) if request.column else FLOW
    column = choose([name for name in (FLOW, HEIGHT) if name in table.names], column)
    values = numbers(column)
    column_codes = codes("peak_cd")
    since = numbers("year_last_pk")
    if column == HEIGHT:
        highest = numbers("ag_gage_ht")
        has_highest = ~np.isnan(highest)
        column_codes = [
            other if apart else with_peak
            for with_peak, other, apart in zip(
                codes("gage_ht_cd"), codes("ag_gage_ht_cd"), has_highest
            )
        ]
        values = np.where(has_highest, highest, values)
        since = np.full(len(table), np.nan)
    years = replace(_water_years(table, dates), lines=table.lines)
    has_flow = ~np.isnan(numbers(FLOW))
    peaks = Peaks(column, values, years, column_codes, codes("peak_cd"), has_flow, since)
    record = apply_codes(peaks, request).described(station=station_name(site, text))
    return replace(record, column=table.column)


def _water_years(table: Table, name: str) -> Timeline:
    """Return each peak's water year, which starts in October. With month 00, the year stands."""
    cells = table.text(name)
    parts = [re.fullmatch(r"(\d{4})(?:-(\d\d))?(?:-\d\d.*)?", cell) for cell in cells.tolist()]
    years = np.array(
        [int(match[1]) + (int(match[2] or 0) >= OCTOBER) if match else 0 for match in parts]
    )
    if len(rows := np.flatnonzero(years == 0)):  # a spreadsheet has written them its own way
        years[rows] = replace(table, body=table.body[rows]).times(name).years(OCTOBER)
    return Timeline.of_years(years)
