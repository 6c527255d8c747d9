"""Annual peaks from the USGS Water Data API, whose CSV has a row for each flow and each height."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import option
from bayesev.data.record import Record
from bayesev.data.time.timeline import Timeline
from bayesev.io.agencies.usgs_peaks import (
    DAM_FAILURE,
    FLOW,
    HEIGHT,
    HISTORIC,
    OPPORTUNISTIC,
    Codes,
    Peaks,
    apply_codes,
)
from bayesev.io.qualifiers import require_one_series
from bayesev.io.request import Request, choose, one_station
from bayesev.io.text.table import Table

NO_FLOW = frozenset({"ZEROFLOW", "DRY"})
_PARAMETERS = {FLOW: 60, HEIGHT: 65}
# The API spells its codes out. The first pattern that a word matches gives its codes by column.
_WORDS: dict[str, dict[str, str]] = {
    "HISTORIC": {FLOW: HISTORIC},
    "OPPORTUN": {FLOW: OPPORTUNISTIC},
    "DAMFAIL": {FLOW: DAM_FAILURE},
    "LESSTHAN|BELOWMIN|BLWMIN": {FLOW: "4", HEIGHT: "4"},
    "^DRY$": {HEIGHT: "4"},  # the water stayed under the gauge
    "GREATERTHAN": {FLOW: "8", HEIGHT: "GREATERTHAN"},
    "UNKNOWN.*REGULAT|REGULAT.*UNKNOWN": {FLOW: "5"},
    "REGULAT": {FLOW: "6"},
    "URBAN": {FLOW: "C"},
    "DAILY": {FLOW: "1", HEIGHT: "MAXDAILYMEAN"},
    "DATUMCHANGE": {HEIGHT: "6"},
    "DATUM": {HEIGHT: "3"},
    "NOTMAX": {HEIGHT: "2"},
    "BACKWATER": {HEIGHT: "1"},
    "^EQUIP": {FLOW: "EQUIP", HEIGHT: "EQUIP"},
    "GHNOTASSCPKQ": {},  # the year's highest stage, which came at another time than its peak flow
    "ZEROFLOW|ESTIMAT|REVISED|AGENCY|EVENT|^ICE|SNOW|DEBRIS|TID[AE]": {},
    "(DAY|MONTH|YEAR|DATE)UNKNOWN": {},
}


def qualifiers(table: Table) -> Codes:
    """Return the words in each row's qualifier, in capitals."""
    cells = table.text("qualifier").tolist()
    return [
        set(re.findall(r"\w+", re.sub(r"[_ ]", "", cell.upper()))) - {"NA", "NAN", "NONE", "NULL"}
        for cell in cells
    ]


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read the API's annual peaks, or return None for any other table."""
    if not {"monitoring_location_id", "value", "water_year", "qualifier"} <= set(table.names):
        return None
    table.require_rectangle()
    site = one_station(table.text("monitoring_location_id")).replace("-", " ")
    parameters = _parameters(table)
    parts = {
        name: table.take(parameters == code)
        for name, code in _PARAMETERS.items()
        if code in parameters
    }
    asked = None if (request.column or "").lower() in ("", "value") else request.column
    column = FLOW if asked is None and FLOW in parts else choose(list(parts), asked)
    peaks = _peaks(parts[column], column, request)
    if column == HEIGHT and FLOW in parts:
        peaks = _with_codes_of_flows(peaks, parts[HEIGHT], parts[FLOW])
    return of_one_sensor(apply_codes(peaks, request), parts[column], request).described(
        station=site
    )


def of_one_sensor(record: Record, table: Table, request: Request) -> Record:
    """Refuse the rows of one parameter if they come from several sensors or datums."""
    name = "time_series_id"
    if name not in table.names or name in map(str.lower, request.settled):
        return record
    labels = pd.Series(table.text(name).tolist()).value_counts().index
    return require_one_series(record, table, name, list(labels))


def _parameters(table: Table) -> Array:
    """Return each row's parameter code, which its units show if the column was not ordered."""
    if "parameter_code" in table.names:
        return table.numbers("parameter_code")
    if "unit_of_measure" in table.names:
        is_height = table.text("unit_of_measure") == "ft"
        return np.where(is_height, _PARAMETERS[HEIGHT], _PARAMETERS[FLOW])
    return np.full(len(table), _PARAMETERS[FLOW])


def _meaning(word: str) -> dict[str, str] | None:
    """Return a qualifier's code in each column where it has one, or None if it is unknown."""
    return next((codes for pattern, codes in _WORDS.items() if re.search(pattern, word)), None)


def _codes(words: Codes, column: str) -> Codes:
    """Return each row's words, together with their codes in the peak files."""
    return [row | {(_meaning(word) or {}).get(column, word) for word in row} for row in words]


def _water_years(table: Table) -> Array:
    years = table.numbers("water_year")
    if np.isnan(years).any():
        raise table.blame("water_year")(int(np.isnan(years).argmax()), "is not a year")
    return years


def _peaks(table: Table, column: str, request: Request) -> Peaks:
    """Return the peaks in the rows of one parameter."""
    words = qualifiers(table)
    dropped = {code.upper() for code in request.drop_codes}
    for row, row_words in enumerate(words):
        for word in sorted(row_words - dropped):
            if _meaning(word) is None:
                raise table.blame("qualifier")(
                    row,
                    f"is a qualifier that bayesev does not know: delete {word} if the value "
                    f"stands, or leave its peaks out with {option('drop_codes', word)}",
                )
    values = table.numbers("value")
    if column == FLOW:  # a year without flow is a zero, and no gap
        is_dry = np.array([bool(row & NO_FLOW) for row in words])
        values = np.where(is_dry & np.isnan(values), 0.0, values)
    since = np.full(len(table), np.nan)
    if "peak_since" in table.names:
        since = table.numbers("peak_since")
    return Peaks(
        column,
        values,
        table.located(Timeline.of_years(_water_years(table))),
        codes=_codes(words, column),
        flow_codes=_codes(words, FLOW),
        has_flow=np.full(len(table), column == FLOW),
        highest_since=since,
    )


def _with_codes_of_flows(peaks: Peaks, heights: Table, flows: Table) -> Peaks:
    """Return the heights with the codes of their flows, which alone may call a flood historic."""
    flow_years = _water_years(flows)
    flow_codes = _codes(qualifiers(flows), FLOW)
    height_days, flow_days = (
        part.text("time") if "time" in part.names else np.full(len(part), "")
        for part in (heights, flows)
    )
    joined = []
    for year, day, codes in zip(peaks.years, height_days, peaks.flow_codes):
        in_year = np.flatnonzero(flow_years == year)
        on_day = in_year[flow_days[in_year] == day]
        shared = set[str]().union(*(flow_codes[row] for row in on_day))
        if len(in_year) and not len(on_day):
            # A year without gauging has none on its other days either, but a dam fails on one.
            shared = {HISTORIC, OPPORTUNISTIC}.intersection(*(flow_codes[row] for row in in_year))
        joined.append(codes | shared)
    return replace(peaks, flow_codes=joined, has_flow=np.isin(peaks.years, flow_years))
