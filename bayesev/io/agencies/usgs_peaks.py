"""Annual peaks in the US Geological Survey's text files, and what their codes mean for a fit."""

import re
from dataclasses import dataclass, replace

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing, spans
from bayesev.core.notes import Note, noted
from bayesev.data.record import History, Metadata, Record
from bayesev.data.time.timeline import Timeline
from bayesev.io.request import Request, choose, one_station
from bayesev.io.selection import spelled
from bayesev.io.text.table import Table

FLOW = "peak_va"
HEIGHT = "gage_ht"
OCTOBER = 10
# Codes of a flow.
DAM_FAILURE = "3"
HISTORIC = "7"
OPPORTUNISTIC = "O"
_REGULATED = "6"
_UNDER = "4"
_OVER = {FLOW: "8", HEIGHT: "GREATERTHAN"}  # a height's 8 is the tide, and only the API has a bound
_OTHER_DATUM = ("3", "6")  # codes of a height
_FAULT = {"EQUIP": "measured with faulty equipment"}
_CAUTIONS = {
    FLOW: {
        "6": "affected by regulation or diversion, so not natural floods",
        "5": "affected to an unknown degree by regulation or diversion",
        "C": "affected by urbanisation or other changes to the basin",
        "1": "daily means, which lie under the true peaks",
        **_FAULT,
    },
    HEIGHT: {
        "1": "affected by backwater",
        "2": "not the year's highest, yet taken as that",
        "MAXDAILYMEAN": "daily means, which lie under the true peaks",
        **_FAULT,
    },
}

type Codes = list[set[str]]


@dataclass(frozen=True)
class Peaks:
    """One column of a file's peaks, with all that the file says of each."""

    column: str
    values: Array
    times: Timeline  # water years
    codes: Codes  # of the column
    flow_codes: Codes  # which say why the peak was recorded, whatever the column
    has_flow: Array
    highest_since: Array  # a year, or NaN

    @property
    def years(self) -> Array:
        return self.times.years()

    @property
    def present(self) -> Array:
        return ~np.isnan(self.values)

    def coded(self, *wanted: str) -> Array:
        """Mask the values that have any of these codes."""
        return np.array([not each.isdisjoint(wanted) for each in self.codes]) & self.present

    def flow_coded(self, code: str) -> Array:
        """Mask the values whose flow has this code."""
        return np.array([code in each for each in self.flow_codes]) & self.present

    def described(self, rows: Array) -> str:
        return f"{counted(rows.sum(), 'peak')} ({spans(self.years[rows])})"


def apply_codes(recorded: Peaks, request: Request) -> Record:
    """Return the record of the peaks that count, with their bounds, history and notes."""
    kept, notes = _without_unusable(recorded, request)
    _require_one_datum(kept)
    _require_one_regime(kept, request)
    metadata = Metadata(
        kept.column,
        "ft³/s" if kept.column == FLOW else "ft",
        layout="a USGS file of annual peaks, in water years from October",
        notes=(*notes, *_cautions(kept), *_lone_early_heights(kept)),
        extremes=Direction.MAXIMA,
        first_month=OCTOBER,
    )
    return Record(kept.values, kept.times, metadata, _history(recorded, kept), bounds=_bounds(kept))


def _without_unusable(peaks: Peaks, request: Request) -> tuple[Peaks, list[Note]]:
    """Return the peaks with NaN for those that do not count, and a note for each reason."""
    asked = [code if code in ("Bd", "Bm") else code.upper() for code in request.drop_codes]
    reasons = {
        f"No {peaks.column} is given": ~peaks.present,
        "Code 3, a dam failure": peaks.flow_coded(DAM_FAILURE),
        "Code O, not from regular gauging": peaks.flow_coded(OPPORTUNISTIC),
        f"Codes {listing(request.drop_codes)}, as you asked": peaks.coded(*asked),
    }
    usable = np.where(np.any(list(reasons.values()), axis=0), -np.inf, peaks.values)
    reasons["Not the largest of its water year"] = _lesser(usable, peaks.years)
    notes = []
    dropped = np.zeros(len(usable), bool)
    for reason, matches in reasons.items():
        if (rows := matches & ~dropped).any():
            text = f"{reason}: left out {peaks.described(rows)}."
            notes.append(noted("peaks_left_out", text, years=peaks.years[rows]))
        dropped |= matches
    return replace(peaks, values=np.where(dropped, np.nan, peaks.values)), notes


def _lesser(values: Array, years: Array) -> Array:
    """Mask all but the largest value of each year."""
    order = np.lexsort((-values, years))
    lesser = np.zeros(len(years), bool)
    lesser[order[1:][np.diff(years[order]) == 0]] = True
    return lesser


def _require_one_datum(peaks: Peaks) -> None:
    """Refuse heights that were measured from different zeros."""
    if peaks.column == HEIGHT and (moved := peaks.coded(*_OTHER_DATUM)).any():
        raise InputError(
            f"the gauge's site or datum changed (gage_ht_cd 3 or 6, first in "
            f"{peaks.times.name(int(moved.argmax()))}), "
            f"so its heights do not compare: give {option('drop_codes', '3,6')} to keep those of "
            "the present datum, or fit the flows"
        )


def _require_one_regime(peaks: Peaks, request: Request) -> None:
    """Refuse regulated flows among natural ones, unless the user has seen the codes."""
    regulated = peaks.flow_coded(_REGULATED)
    is_seen = {"peak_cd", "qualifier"} & set(map(str.lower, request.settled))
    if peaks.column == FLOW and 0 < regulated.sum() < peaks.present.sum() and not is_seen:
        since = spelled("year", ">=", [str(peaks.years[regulated].min())])
        raise InputError(
            f"code 6 marks {peaks.described(regulated)} as regulated, and the others are natural. "
            f"For the natural floods, give {option('drop_codes', _REGULATED)}; for the regulated "
            f"ones, {since}. To fit both as one, give {spelled('peak_cd', '=', ['*'])}, with "
            "qualifier in place of peak_cd for the API's files"
        )


def _cautions(peaks: Peaks) -> list[Note]:
    """Return a warning for each code whose peaks are used as exact, though they may mislead."""
    notes = []
    for code, caution in _CAUTIONS[peaks.column].items():
        if (rows := peaks.coded(code)).any():
            advice = f"{option('drop_codes', code)} leaves them out."
            text = f"Code {code}, {caution}: {peaks.described(rows)}."
            notes.append(
                noted(
                    "usgs_code",
                    text,
                    advice,
                    is_grave=True,
                    usgs_code=code,
                    years=peaks.years[rows],
                )
            )
    return notes


def _lone_early_heights(peaks: Peaks) -> list[Note]:
    """Return a warning of heights that look like old flood marks, and have no flow to say so."""
    years = peaks.years
    gauged = peaks.present & ~peaks.flow_coded(HISTORIC)
    has_neighbour = np.isin(years - 1, years[gauged]) | np.isin(years + 1, years[gauged])
    first_in_a_run = years[gauged & has_neighbour].min(initial=years.max())
    rows = gauged & ~peaks.has_flow & (years < first_in_a_run)
    if not rows.any():
        return []
    text = (
        f"Counted as gauged, though from before the yearly record and with no flow: "
        f"{peaks.described(rows)}. If they are known because they were high, the levels are too "
        "high: give them the peak_cd 7, or the qualifier HISTORIC."
    )
    return [noted("maybe_historic", text, years=years[rows])]


def _bounds(peaks: Peaks) -> Array | None:
    """Return each peak's lower and upper bound, or None if all are exact."""
    at_most = peaks.coded(_UNDER)
    at_least = peaks.coded(_OVER[peaks.column])
    if not (at_most | at_least).any():
        return None
    values = peaks.values
    return np.array([np.where(at_most, -np.inf, values), np.where(at_least, np.inf, values)])


def _history(recorded: Peaks, kept: Peaks) -> History:
    """Return what the file says of the years without a gauged value."""
    years = kept.years
    since = kept.highest_since
    # A peak that is the highest since some year is a threshold for those between. The lowest holds.
    stated: dict[int, float] = {}
    rows = np.flatnonzero(kept.present & ~kept.coded(_OVER[kept.column]) & (since < years))
    for row in sorted(rows, key=lambda row: -kept.values[row]):
        stated |= dict.fromkeys(range(int(since[row]) + 1, int(years[row]) + 1), kept.values[row])
    opportunistic = recorded.flow_coded(OPPORTUNISTIC)
    return History(
        stated=stated,
        historic=frozenset(years[kept.flow_coded(HISTORIC)].tolist()),
        unknown=frozenset(years[~kept.present & ~opportunistic].tolist()),
        by_chance=dict(zip(years[opportunistic].tolist(), recorded.values[opportunistic])),
    )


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

    if table.sep != "\t":  # the agency's own files end each row at its last value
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
    years = table.located(_water_years(table, dates))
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
        years[rows] = table.take(rows).times(name).years(OCTOBER)
    return Timeline.of_years(years)
