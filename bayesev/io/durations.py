"""Rain for IDF curves: a series, or a table of annual maxima with a column for each duration."""

import re
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError
from bayesev.data.coverage import refuse_codes
from bayesev.data.record import Record, in_common_units
from bayesev.data.time.calendars import read_duration
from bayesev.io import netcdf
from bayesev.io.frames import as_pandas
from bayesev.io.read import read_record
from bayesev.io.stations import Stations, read_stations
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, read_table

_HEADING = re.compile(r"(?:\D*[\W_]|\D)?(\d[\d.]*)[ _-]?([a-z]+)(?:\s*[(\[](.+)[)\]])?", re.I)
_DURATION = re.compile(r"(?:duration|dur|dauer)(?:[\W_]+([a-z]+)\W*)?", re.IGNORECASE)
_FEWEST = 2  # columns that are named for durations, in a table
_HEAD = 20_000  # characters, which hold a table's header


def _seconds(name: Any) -> float | None:
    """Return the duration in a name such as "5min", "rain_1h" or "24 h (mm)"."""
    if isinstance(name, pd.Timedelta):
        return name.total_seconds()
    with suppress(InputError):
        if match := _HEADING.fullmatch(str(name).strip()):
            return read_duration(match[1] + match[2], "")
    return None


def _names(source: Any, form: Format) -> list[Any]:
    """Return the columns of a table, from the top of its file."""
    if isinstance(source, str | Path) and not netcdf.is_netcdf(Path(source)):
        content = read_content(Path(source), form.encoding)
        with suppress(InputError):  # as for an agency's own format, which `read_record` knows
            return read_table(content[:_HEAD] if isinstance(content, str) else content, form).names
    return list(source) if isinstance(source, pd.DataFrame | dict) else []


def _read_table(source: Any, column: str | None, form: Format, **options: Any) -> Stations | None:
    """Return the records of a table of durations, wide or long, or None for any other source."""
    names = _names(source, form)
    if sum(str(name).isdecimal() for name in names) > _FEWEST and column is None:
        raise InputError("the columns' durations have no units: write them as in 5min or 1h")
    site = next((name for name in names if _DURATION.fullmatch(str(name))), None)
    if site is None and (column or sum(_seconds(name) is not None for name in names) < _FEWEST):
        return None
    if options.pop("member", None) or options.pop("gaps", None):
        raise InputError("a table of annual maxima takes no members or file of gaps")
    table = read_stations(source, column, site=site, **options)
    if unit := site and _DURATION.fullmatch(site)[1]:  # type: ignore[index]
        for name in list(table):
            table[f"{name} {unit}"] = table.pop(name)
    lines = [line.replace("station", "duration", 1) for line in table.metadata.source]
    table.metadata = replace(table.metadata, source=tuple(lines))
    return table


def as_table_of_durations(source: Any) -> Stations | None:
    """Return each duration's record by its seconds, or None if the source is no such table."""
    source = as_pandas(source)
    if not isinstance(source, Stations) and (source := _read_table(source, None, Format())) is None:
        return None
    table = Stations()
    for name, record in in_common_units(source)[0].items():
        if (seconds := _seconds(name)) is None or seconds in table:
            raise InputError(
                f"the column {name!r} is no duration, such as 5min, or repeats one: rename it"
            )
        refuse_codes(record.values, str(name), record.times)
        if not np.isnan(record.values).all():
            table[seconds] = record
    units = next((record.units for record in table.values() if record.units), None)
    table.metadata = replace(source.metadata, units=units or source.metadata.units)
    return table


def read_durations(path: Any, column: str | None = None, **options: Any) -> Record | Stations:
    """Read rain for `fit_durations`: a series, or a table with a column for each duration.

    The arguments are those of `read_record`, and for a table those of `read_stations`.

    Examples
    --------
    >>> stations.iloc[:, :3].set_axis(["1h", "6h", "1D"], axis=1).to_csv(tmp_path / "idf.csv")
    >>> list(bev.read_durations(tmp_path / "idf.csv"))
    ['1h', '6h', '1D']
    """
    names = {field.name for field in fields(Format)}
    form = Format.of(**{name: value for name, value in options.items() if name in names})
    table = _read_table(as_pandas(path), column, form, **options)
    return read_record(path, column, **options) if table is None else table
