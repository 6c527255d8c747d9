"""Annual peaks of the US Geological Survey: its text files, and its Water Data API's CSV."""

import re
from dataclasses import replace

import numpy as np

from bayesev.data.record import History, Metadata, Record
from bayesev.data.time.timeline import Timeline
from bayesev.io.request import Request, choose, one_station
from bayesev.io.text.table import Table
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing
from bayesev.utils.spelling import option

FLOW, HEIGHT = "peak_va", "gage_ht"
_OCTOBER = 10
_CODE = "B[dm]|[1-9A-Z]"
_DAM_FAILURE, _UNDER, _HISTORIC, _OVER, _OPPORTUNISTIC = "3", "4", "7", "8", "O"
_OTHER_DATUM = ("3", "6")  # codes of a height
_CAUTIONS = {
    FLOW: {
        "6": "affected by regulation or diversion, so not natural floods",
        "5": "affected to an unknown degree by regulation or diversion",
        "C": "affected by urbanisation or other changes to the basin",
        "1": "daily means, which lie under the true peaks",
    },
    HEIGHT: {"1": "affected by backwater", "2": "not the year's highest, yet taken as that"},
}
# The API spells its codes out. The first pattern that a word matches gives a flow's and a height's.
_WORDS = {
    "HISTORIC": ("7", ""),
    "OPPORTUN": ("O", ""),
    "DAMFAIL": ("3", ""),
    "LESSTHAN|BELOWMIN": ("4", "4"),
    "GREATERTHAN": ("8", "8"),
    "UNKNOWN.*REGULAT|REGULAT.*UNKNOWN": ("5", ""),
    "REGULAT": ("6", ""),
    "URBAN": ("C", ""),
    "DAILY": ("1", ""),
    "DATUMCHANGE": ("", "6"),
    "DATUM": ("", "3"),
    "NOTMAX": ("", "2"),
    "BACKWATER": ("", "1"),
    "ESTIMAT|REVISED|AGENCY|EVENT|ICE|SNOW|DEBRIS|TID[AE]|(DAY|MONTH|YEAR|DATE)UNKNOWN": ("", ""),
}

type Codes = list[set[str]]


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read USGS annual peaks, or return None for any other table."""
    names = set(table.names)
    if FLOW in names and (
        dates := next((name for name in ("peak_dt", "datetime") if name in names), None)
    ):
        return _from_text(table, text, dates, request)
    if {"monitoring_location_id", "value", "water_year", "qualifier"} <= names:
        return _from_api(table, request)
    return None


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
    named = re.search(rf"^#\s+(USGS +0*{re.escape(site)} +\S.*?)\s*$", text, re.MULTILINE)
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
    record = _apply_codes(values, years, column, codes("peak_cd"), column_codes, since, request)
    station = named[1] if named else f"USGS {site}" if site else None
    return replace(record.described(station=station), column=table.column)


def _water_years(table: Table, name: str) -> Timeline:
    """Return each peak's water year, which starts in October. With month 00, the year stands."""
    cells = table.text(name)
    parts = [re.fullmatch(r"(\d{4})(?:-(\d\d))?(?:-\d\d.*)?", cell) for cell in cells.tolist()]
    years = np.array(
        [int(match[1]) + (int(match[2] or 0) >= _OCTOBER) if match else 0 for match in parts]
    )
    if len(rows := np.flatnonzero(years == 0)):  # a spreadsheet has written them its own way
        years[rows] = replace(table, body=table.body[rows]).times(name).years(_OCTOBER)
    return Timeline.of_years(years)


def _from_api(table: Table, request: Request) -> Record:
    """Read the Water Data API's CSV, turning its qualifiers into the peak files' codes."""
    table.require_rectangle()
    site = one_station(table.text("monitoring_location_id")).replace("-", " ")
    kinds = table.numbers("parameter_code") if "parameter_code" in table.names else 60
    rows_of = {
        name: np.broadcast_to(kinds == code, len(table))
        for name, code in ((FLOW, 60), (HEIGHT, 65))
    }
    present = [name for name, rows in rows_of.items() if rows.any()]
    asked = None if request.column == "value" else request.column
    column = FLOW if asked is None and FLOW in present else choose(present, asked)
    table = replace(table, body=table.body[rows_of[column]])
    flows: Codes = []
    heights: Codes = []
    for row, cell in enumerate(table.text("qualifier").tolist()):
        pairs = []
        for word in re.findall(r"\w+", re.sub(r"[_ ]|^NAN?$", "", cell.upper())):
            known = next((pair for key, pair in _WORDS.items() if re.search(key, word)), None)
            if known is None and word not in map(str.upper, request.drop_codes):
                raise table.blame("qualifier")(
                    row,
                    f"is a qualifier that bayesev does not know: delete {word} if it is "
                    f"harmless, or give {option('drop_codes', word)}",
                )
            pairs.append([{code, word} for code in known or ("", "")])
        flows.append(set().union(*(pair[0] for pair in pairs)))
        heights.append(set().union(*(pair[1] for pair in pairs)))
    years = table.numbers("water_year")
    if np.isnan(years).any():
        raise table.blame("water_year")(int(np.isnan(years).argmax()), "is not a year")
    times = replace(Timeline.of_years(years), lines=table.lines)
    since = (
        table.numbers("peak_since") if "peak_since" in table.names else np.full(len(years), np.nan)
    )
    column_codes = flows if column == FLOW else heights
    record = _apply_codes(
        table.numbers("value"), times, column, flows, column_codes, since, request
    )
    return record.described(station=site)


def _apply_codes(
    values: Array,
    times: Timeline,
    column: str,
    flow_codes: Codes,
    column_codes: Codes,
    since: Array,
    request: Request,
) -> Record:
    """Apply the codes: drop, censor or flag each peak, and gather the historical thresholds.

    `flow_codes` say why each peak was recorded; `column_codes` qualify the column that is read.
    """
    years = times.years()
    present = ~np.isnan(values)
    notes = list[Note]()

    def having(codes: Codes, *wanted: str) -> Array:
        return np.array([bool(each & set(wanted)) for each in codes]) & present

    def described(rows: Array) -> str:
        return f"{counted(rows.sum(), 'peak')} ({listing(years[rows], 5)})"

    opportunistic, failure = having(flow_codes, _OPPORTUNISTIC), having(flow_codes, _DAM_FAILURE)
    drop_codes = [code if code in ("Bd", "Bm") else code.upper() for code in request.drop_codes]
    asked = having(column_codes, *drop_codes)
    # Of two peaks in one water year, only the larger is its maximum.
    usable = np.where(opportunistic | failure | asked | ~present, -np.inf, values)
    order = np.lexsort((-usable, years))
    lesser = np.zeros(len(years), bool)
    lesser[order[1:][np.diff(years[order]) == 0]] = True
    for rows, why in (
        (~present, f"No {column} is given"),
        (failure, "Code 3, a dam failure"),
        (opportunistic & ~failure, "Code O, not from regular gauging"),
        (asked & ~opportunistic & ~failure, f"Codes {listing(request.drop_codes)}, as you asked"),
        (lesser & (usable > -np.inf), "Not the largest of its water year"),
    ):
        if rows.any():
            notes.append(
                info("peaks_left_out", f"{why}: left out {described(rows)}.", years=years[rows])
            )
    present &= ~(opportunistic | failure | asked | lesser)
    if column == HEIGHT and (moved := having(column_codes, *_OTHER_DATUM)).any():
        raise InputError(
            f"the gauge's site or datum changed (gage_ht_cd 3 or 6, first in "
            f"{times.name(int(moved.argmax()))}), "
            f"so its heights do not compare: give {option('drop_codes', '3,6')} to keep those of "
            "the present datum, or fit the flows"
        )
    for code, caution in _CAUTIONS[column].items():
        if (rows := having(column_codes, code)).any():
            advice = f"{option('drop_codes', code)} leaves them out"
            text = f"Code {code}, {caution}: {described(rows)}. {advice}."
            notes.append(warning("usgs_code", text, usgs_code=code, years=years[rows]))
    at_least = having(column_codes, _OVER) if column == FLOW else np.zeros(len(years), bool)
    at_most = having(column_codes, _UNDER)
    recorded = values
    values = np.where(present, recorded, np.nan)
    bounds = np.array([np.where(at_most, -np.inf, values), np.where(at_least, np.inf, values)])
    # A peak that is the highest since some year is a threshold for those between. The lowest holds.
    stated: dict[int, float] = {}
    highest_since = np.flatnonzero(present & ~at_least & (since < years))
    for row in sorted(highest_since, key=lambda i: -values[i]):
        stated |= dict.fromkeys(range(int(since[row]) + 1, int(years[row]) + 1), values[row])
    history = History(
        stated=stated,
        historic=frozenset(years[having(flow_codes, _HISTORIC)].tolist()),
        unknown=frozenset(years[~present & ~opportunistic].tolist()),
        by_chance=dict(zip(years[opportunistic].tolist(), recorded[opportunistic])),
    )
    metadata = Metadata(
        column,
        "ft³/s" if column == FLOW else "ft",
        layout="a USGS file of annual peaks, in water years from October",
        notes=tuple(notes),
        extremes=Direction.MAXIMA,
        first_month=_OCTOBER,
        test_low_floods=column == FLOW,
    )
    return Record(
        values, times, metadata, history, bounds=bounds if (at_most | at_least).any() else None
    )
