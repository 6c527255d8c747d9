"""The UK's National River Flow Archive: annual maxima (.AM), peaks (.PT) and daily flows."""

import re
from dataclasses import replace

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, listing, plain, spans
from bayesev.core.notes import noted
from bayesev.data.absences import with_gaps, within
from bayesev.data.coverage import Blocking
from bayesev.data.record import History, Listing, Metadata, Record
from bayesev.data.time.text import is_date
from bayesev.data.time.timeline import DAY, Timeline
from bayesev.io.request import Request, choose
from bayesev.io.text.cells import Rows, split_text
from bayesev.io.text.table import Format, Table

_UNITS = {"flow": "m³/s", "stage": "m"}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_WATER_DAY = 9 * 3600  # and so the water year, starts at 09:00


def read(text: str, form: Format, request: Request) -> Record | None:
    """Read an NRFA file, or return None for any other text."""
    top = text[:5000]
    if re.search(r'^[\s"]*\[STATION NUMBER\]', top, re.MULTILINE | re.IGNORECASE):
        # The archive writes commas and decimal points, but a spreadsheet may have saved others.
        sep = form.sep or next(
            (mark for mark in ";\t|" if re.search(rf"\d[ \"]*[{mark}][ \"]*[\d.]", text)), ","
        )
        rows = split_text(text, sep, None)
        has_commas = rows.sep != "," and re.search(r"\d,\d", text)
        decimal = form.decimal or ("," if has_commas else ".")
        return _peak_flows(rows, replace(form, decimal=decimal), request)
    if named := re.search(r'^"?database"?(\W)\W*id\W+nrfa', top, re.MULTILINE):
        # This line shows the separator, which dates such as 18 May 1989 would hide.
        return _daily(split_text(text, form.sep or named[1], form.decimal), form)
    return None


def _table(rows: Rows, body: list[int] | Array, form: Format, *names: str) -> Table:
    return Table(rows, np.array(body, int), {name: j for j, name in enumerate(names)}, True, form)


def _daily(rows: Rows, form: Format) -> Record:
    """Read a daily series under its rows of metadata."""
    start = next((i for i in range(len(rows.widths)) if is_date("".join(rows.row(i)[:1]))), None)
    if start is None:
        raise InputError("the NRFA file has no dated rows")
    details = {tuple(row[:2]): row[2] for row in map(rows.row, range(start)) if len(row) > 2}
    body = np.arange(start, len(rows.widths))
    table = _table(rows, body[rows.column(0, body) != ""], form, "date", "value")
    station = " ".join(filter(None, (details.get(("station", key)) for key in ("id", "name"))))
    quantity = details.get(("dataType", "name"), "flow")
    units = details.get(("dataType", "units"))
    metadata = Metadata(quantity, units, f"NRFA {station}", layout="an NRFA series")
    return Record(table.numbers("value"), table.times("date"), metadata)


def _peak_flows(rows: Rows, form: Format, request: Request) -> Record:
    """Read the bracketed sections of an .AM or .PT file."""
    sections: dict[str, list[int]] = {}
    current: list[int] = []
    for i in range(len(rows.widths)):
        first = "".join(rows.row(i)[:1])
        if first.startswith("["):
            current = sections.setdefault(first.strip("[]").lower(), [])
        elif first:
            current.append(i)
    kind = "am" if "am values" in sections else "pot"
    if not sections.get(f"{kind} values"):
        raise InputError("the NRFA file has no [AM Values] or [POT Values]")
    details = {rows.row(i)[0].lower(): i for i in sections.get(f"{kind} details", ())}
    table = _table(rows, sections[f"{kind} values"], form, "date", *_UNITS)
    name = choose(list(_UNITS), request.column or "flow")
    values = table.numbers(name)
    times = table.times("date")
    values[values <= -99] = np.nan
    number = "".join(rows.row(i)[0] for i in sections["station number"][:1])
    metadata = Metadata(name, _UNITS[name], f"NRFA {number}", extremes=Direction.MAXIMA)
    month = rows.row(details["year type"])[2:3] if "year type" in details else ["oct"]
    first_month = max(_MONTHS.find("".join(month)[:3].lower()), 0) // 4 + 1
    record = Record(values, times, metadata, blocking=Blocking(first_month))
    if kind == "am":
        cells = [cell for i in sections.get("am rejected", []) for cell in rows.row(i) if cell]
        years = [re.fullmatch(r"(\d{4})([.,]0*)?", cell) for cell in cells]
        if len(years) % 2 or not all(years):
            raise InputError("[AM Rejected] must list pairs of a first and a last year")
        return _annual(record, np.array([cell[:4] for cell in cells], int).reshape(-1, 2))
    if name != "flow" or not {"threshold", "record period"} <= set(details):
        raise InputError("a file of peaks needs its Threshold and Record Period, and is of flows")
    threshold = _table(rows, [details["threshold"]], form, "key", "threshold").numbers("threshold")
    period = _table(rows, [details["record period"]], form, "key", "from", "to")
    observed = _periods(period)
    record = replace(
        record.described(layout="an NRFA file of peaks over a threshold"),
        listing=Listing(float(threshold[0]), spells=observed),
    )
    gaps, rejected = (
        _periods(_table(rows, sections.get(key, []), form, "from", "to"))
        for key in ("pot gaps", "pot rejected")
    )
    record = _without_peaks(record, within(times.seconds, rejected), "as rejected by the NRFA")
    outside = ~within(times.seconds, observed)
    record = _without_peaks(
        record, outside, "until the file's Record Period is widened to hold them"
    )
    unobserved = np.vstack([gaps, rejected])
    return with_gaps(record, unobserved) if len(unobserved) else record


def _periods(table: Table) -> Array:
    """Return (period, 2) seconds, from the start of each first day to the end of each last."""
    if not len(table):
        return np.empty((0, 2))
    first, last = (table.times(key).seconds // DAY for key in ("from", "to"))
    if (backwards := last < first).any():
        raise table.blame("to")(int(backwards.argmax()), "is before its period starts: correct it")
    return np.column_stack([first, last + 1]) * DAY


def _without_peaks(record: Record, unwanted: Array, reason: str) -> Record:
    """Return the record without these peaks, and with a warning that names the largest."""
    rows = np.flatnonzero(unwanted & ~np.isnan(record.values))
    if not len(rows):
        return record
    rows = rows[np.argsort(-record.values[rows], kind="stable")]
    named = listing(
        f"{plain(record.values[row])} on {record.dates.name(row)}" for row in rows.tolist()
    )
    text = f"Left out {reason}: {counted(len(rows), 'peak')} ({named})."
    note = noted("peaks_left_out", text, is_grave=True, count=len(rows), values=record.values[rows])
    return replace(record, values=np.where(unwanted, np.nan, record.values)).adding([note])


def _annual(record: Record, rejected: Array) -> Record:
    """Assign annual maxima to their water years, and drop the years that the NRFA rejects."""
    times = record.dates
    first_month = record.blocking.start_month
    timed = (times.seconds % DAY).any()
    years = replace(times, seconds=times.seconds - timed * _WATER_DAY).years(first_month)
    # A peak dated on a year's first day came before 09:00 if that year has two and the last none.
    early = replace(times, seconds=times.seconds - DAY).years(first_month) < years
    years -= early & np.r_[years[1:] == years[:-1], False] & ~np.isin(years - 1, years)
    starts = years - (first_month > 1)  # the NRFA names a year by its start, and we by its end
    dropped = ((starts >= rejected[:, :1]) & (starts <= rejected[:, 1:])).any(axis=0)
    if dropped.any():
        text = f"Left out as rejected by the NRFA: the years that end in {spans(years[dropped])}."
        record = record.adding([noted("failed_quality", text, years=years[dropped])])
    layout = f"an NRFA file of annual maxima, in years from month {first_month}"
    return Record(
        np.where(dropped, np.nan, record.values),
        replace(Timeline.of_years(years), lines=times.lines),
        replace(record.metadata, layout=layout, first_month=first_month),
        History(unknown=frozenset(years[dropped].tolist())),
    )
