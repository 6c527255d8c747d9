"""Daily and instantaneous values of the US Geological Survey: its text files and its API's CSV."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import option
from bayesev.core.formatting import counted, listing, plain, spans
from bayesev.core.notes import Note, noted
from bayesev.data.record import Metadata, Record
from bayesev.io.agencies.usgs_api import NO_FLOW, of_one_sensor, qualifiers
from bayesev.io.agencies.usgs_peaks import station_name
from bayesev.io.request import Request, choose, one_station, without_failed
from bayesev.io.text.table import Table

_MISSING = -999999
_PARAMETERS = {
    "00060": ("discharge", "ft³/s"),
    "00065": ("gauge height", "ft"),
    "00010": ("water temperature", "°C"),
    "00045": ("precipitation", "in"),
}
_STATISTICS = {"00001": "daily maximum", "00002": "daily minimum", "00003": "daily mean"}
# As in 51605_00060_00003 or 51605_00060, and in R's X_00060_00003 and Python's 00060_Mean.
_SUMMER = ["EDT", "CDT", "MDT", "PDT", "AKDT", "ADT", "HDT"]
_SERIES = re.compile(r"(?:x_|[1-9]\d*_|\d\d_)?(\d{5})(?:_(\w+))?")
_WORDS = ("Ice", "Eqp", "Ssn", "Bkw", "Dis", "Fld", "Mnt", "Pr", "Pmp", "Rat", "Tst", "***")
_WORDS_OF_NO_FLOW = ("ZFl", "Dry")
_API_CODES = {
    "APPROVED": "A",
    "PROVISIONAL": "P",
    "ESTIMATED": "E",
    "LESSTHAN": "<",
    "BLWMIN": "<",
    "GREATERTHAN": ">",
    "EQUIP": "EQP",
    "FLOOD": "FLD",
    "BACKWATER": "BKW",
    "ZEROFLOW": "ZFL",
}
_HIGH_WATER = ("FLD", "BKW")
_ERRONEOUS = "X"
_HARMLESS = {"A", "R", "REVISED", "ZFL", *NO_FLOW}
_BOUNDS = {"<": "upper bounds", ">": "lower bounds"}
_REMARKS = {"P": "provisional", "E": "estimated", **_BOUNDS}


def read(table: Table, text: str, request: Request) -> Record | None:
    """Read a USGS series, or return None for any other table."""
    names = set(table.names)
    if {"monitoring_location_id", "parameter_code", "time", "value", "qualifier"} <= names:
        return _from_api(table, request)
    series = [name for name in table.names if _SERIES.fullmatch(name) and f"{name}_cd" in names]
    dates = next((name for name in ("datetime", "date") if name in names), None)
    if not series or dates is None:
        return None
    return _from_text(table, text, series, dates, request)


def _from_text(table: Table, text: str, series: list[str], dates: str, request: Request) -> Record:
    """Read one series of a file that has a column of codes beside each."""
    if table.sep != "\t":  # the agency's own files may end a row at its last value
        table.require_rectangle()
    site = one_station(table.text("site_no")) if "site_no" in table.names else ""
    if not request.column:
        series = [name for name in series if name not in map(str.lower, request.covariates)]
    name = choose(series, request.column and table.find(request.column))
    words = [*_WORDS, *_WORDS_OF_NO_FLOW]
    table = replace(table, form=replace(table.form, missing=[*table.form.missing, *words]))
    cells = pd.Series(table.text(name).tolist()).str.upper()
    in_place = cells.where(cells.isin([word.upper() for word in words]), "")
    codes = pd.Series(table.text(f"{name}_cd").tolist()).str.upper() + " " + in_place
    match = _SERIES.fullmatch(name)
    assert match is not None
    metadata = _metadata(match[1], match[2], name, _units_in_legend(text, match[1]))
    times = table.times(dates)
    if "tz_cd" in table.names:  # keep to standard time, so that no hour is lost or repeated
        times = replace(times, seconds=times.seconds - 3600 * np.isin(table.text("tz_cd"), _SUMMER))
    record = Record(table.numbers(name), times, metadata, column=table.column)
    return _apply_codes(record, codes, request).described(station=station_name(site, text))


def _units_in_legend(text: str, parameter: str) -> str | None:
    """Return the last phrase of a parameter's description, if it sounds like units."""
    line = re.search(rf"^\W*\d+\s+{parameter}\s.*,([^,(\"\n]+)", text, re.MULTILINE)
    is_units = line and re.search(r"\b(per|feet|meters|inches|degrees|percent)\b", line[1])
    return line[1].strip(" \t;") if line and is_units else None


def _from_api(table: Table, request: Request) -> Record:
    """Read one series of the API's CSV, which has them under one another."""
    table.require_rectangle()
    site = one_station(table.text("monitoring_location_id")).replace("-", " ")
    keys = [
        pd.Series(table.numbers(key)).map("{:05.0f}".format, "ignore").fillna("").astype(str)
        for key in ("parameter_code", "statistic_id")
        if key in table.names
    ]
    series = keys[0].str.cat(keys[1:], sep="_").str.rstrip("_") if keys[1:] else keys[0]
    asked = None if (request.column or "").lower() in ("", "value") else request.column
    name = choose(series.unique().tolist(), asked)
    table = table.take((series == name).to_numpy())
    words = qualifiers(table)
    if "approval_status" in table.names:
        statuses = table.text("approval_status").tolist()
        words = [row | {status.upper()} for row, status in zip(words, statuses)]
    codes = pd.Series([" ".join(_API_CODES.get(word, word) for word in row) for row in words])
    units = str(table.text("unit_of_measure")[0]) if "unit_of_measure" in table.names else None
    parameter, _, statistic = name.partition("_")
    metadata = _metadata(parameter, statistic, name, units)
    record = Record(table.numbers("value"), table.times("time"), metadata, column=table.column)
    record = _apply_codes(record, codes, request).described(station=site)
    return of_one_sensor(record, table, request)


def _metadata(parameter: str, statistic: str | None, name: str, units: str | None) -> Metadata:
    """Return what a series is, by its codes, or else by its name and the file's units."""
    if parameter in _PARAMETERS:
        quantity, units = _PARAMETERS[parameter]
        name = f"{_STATISTICS.get(statistic or '', '')} {quantity}".strip()
    return Metadata(name, units, layout="a USGS series")


def _rows_by_code(codes: pd.Series) -> dict[str, Array]:
    """Return a mask of the rows that have each code."""
    positions, cells = pd.factorize(codes)
    listed = [set(re.findall(r"[A-Z]+|[<>&]|\*+", cell)) - {"NA", "NAN"} for cell in cells]
    return {
        code: np.array([code in each for each in listed])[positions]
        for code in sorted(set[str]().union(*listed))
    }


def _apply_codes(record: Record, codes: pd.Series, request: Request) -> Record:
    """Return the record with the zeros and gaps that its codes stand for, and notes on them."""
    rows_of = _rows_by_code(codes)

    def having(*wanted: str) -> Array:
        masks = [rows for code, rows in rows_of.items() if code in wanted]
        return np.any([np.zeros(len(record), bool), *masks], axis=0)

    values = np.where(record.values == _MISSING, np.nan, record.values)
    notes = []
    if record.units == "ft³/s" and (dry := having("ZFL", "DRY") & np.isnan(values)).any():
        values = np.where(dry, 0.0, values)
        text = f"Taken as 0: {counted(dry.sum(), 'value')} marked as dry or without flow."
        notes.append(noted("usgs_no_flow", text, count=dry.sum()))
    notes += _gap_notes(replace(record, values=values), rows_of)
    values, failures = without_failed(values, having(_ERRONEOUS), record.dates)
    asked = [_API_CODES.get(code.upper(), code.upper()) for code in request.drop_codes]
    if (dropped := having(*asked) & ~np.isnan(values)).any():
        values = np.where(dropped, np.nan, values)
        text = (
            f"Codes {listing(request.drop_codes)}, as you asked: left out "
            f"{counted(dropped.sum(), 'value')}."
        )
        notes.append(noted("values_left_out", text, count=dropped.sum()))
    record = replace(record, values=values)
    if having(*_BOUNDS).any():
        bounds = np.where([having("<"), having(">")], [[-np.inf], [np.inf]], values)
        record = replace(record, bounds=bounds)
    return record.adding([*notes, *failures, *_value_notes(record, rows_of)])


def _gap_notes(record: Record, rows_of: dict[str, Array]) -> list[Note]:
    """Return a note for each reason that the file gives for having no value."""
    notes = []
    for code, coded in rows_of.items():
        rows = coded & np.isnan(record.values)
        if code in ("A", *_REMARKS) or not rows.any():
            continue
        text = (
            f"Taken as gaps: {counted(rows.sum(), 'row')} marked {code.capitalize()}, in "
            f"{spans(record.dates.years()[rows])}."
        )
        if code in _HIGH_WATER:
            text += " High water may be the cause, so they could hide a year's maximum."
        notes.append(
            noted("usgs_gap", text, is_grave=code in _HIGH_WATER, usgs_code=code, count=rows.sum())
        )
    return notes


def _value_notes(record: Record, rows_of: dict[str, Array]) -> list[Note]:
    """Return a note for each code whose values are used as they stand."""
    notes = []
    for code, coded in rows_of.items():
        rows = np.flatnonzero(coded & ~np.isnan(record.values))
        if code in _HARMLESS or not len(rows):
            continue
        count = counted(len(rows), "value")
        fields: dict[str, Any] = {"usgs_code": code, "count": len(rows)}
        if code in _REMARKS:
            text = f"Used {count} that the USGS marks as {_REMARKS[code]}."
            notes.append(noted("usgs_code", text, **fields))
            continue
        row = rows[np.argmax(record.values[rows])]
        text = (
            f"Used as exact, though qualified (code {code.capitalize()}): {count}, such as "
            f"{plain(record.values[row])} on {record.dates.name(row)}."
        )
        advice = f"{option('drop_codes', code.capitalize())} leaves them out."
        notes.append(noted("usgs_code", text, advice, is_grave=True, **fields))
    return notes
