"""Rain for IDF curves: a series, or a table of annual maxima with a column for each duration."""

import re
from contextlib import suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from bayesev.core.errors import InputError
from bayesev.core.formatting import counted, listing
from bayesev.data.record import Record
from bayesev.data.time.calendars import read_duration, spoken
from bayesev.io import netcdf
from bayesev.io.frames import as_pandas
from bayesev.io.read import read_record
from bayesev.io.stations import Stations, read_stations
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, read_table

_HEADING = re.compile(r"(?:\D*[\W_]|\D)?(\d[\d.]*)[ _-]?([a-z]+)(?:\s*[(\[](.+)[)\]])?", re.I)
_FEWEST = 2  # columns that are named for durations, in a table
_HEAD = 20_000  # characters, which hold a table's header


def _heading(name: Any) -> tuple[float, str | None] | None:
    """Return the seconds and any units of a name such as "5min", "rain_1h" or "24 h (mm)"."""
    if isinstance(name, pd.Timedelta):
        return name.total_seconds(), None
    if not (match := _HEADING.fullmatch(str(name).strip())):
        return None
    try:
        return read_duration(match[1] + match[2], ""), match[3]
    except InputError:
        return None


def _is_table(source: Any, form: Format) -> bool:
    if isinstance(source, str | Path) and not netcdf.is_netcdf(Path(source)):
        content = read_content(Path(source), form.encoding)
        with suppress(InputError):  # as for an agency's own format, which `read_record` knows
            head = content[:_HEAD] if isinstance(content, str) else content
            source = dict.fromkeys(read_table(head, form).names)
    is_table = isinstance(source, pd.DataFrame | dict)
    return is_table and sum(_heading(name) is not None for name in source) >= _FEWEST


def _read_table(source: Any, **options: Any) -> Stations:
    table = read_stations(source, **options)
    if isinstance(source, str | Path):
        line = f"Read {counted(len(table), 'duration')} from {Path(source).name}."
        table.metadata = replace(table.metadata, source=(line,))
    return table


def as_table_of_durations(source: Any) -> Stations | None:
    """Return each duration's record by its seconds, or None if the source is no such table."""
    source = as_pandas(source)
    if not isinstance(source, Stations):
        if not _is_table(source, Format()):
            return None
        units = getattr(source, "attrs", {}).get("units")
        source = _read_table(source, units=units)
    if odd := [name for name in source if _heading(name) is None]:
        raise InputError(
            f"the column {listing(map(repr, odd))} is no duration, such as 5min or 1h: remove or "
            "rename it"
        )
    table = Stations()
    units = set()
    for name, record in source.items():
        seconds, own_units = _heading(name)  # type: ignore[misc]
        if seconds in table:
            raise InputError(f"two columns are of {spoken(seconds)}: remove one")
        table[seconds] = record
        units.add(own_units or source.metadata.units)
    if len(units) > 1:
        raise InputError("the columns' units differ: make them alike")
    table.metadata = replace(source.metadata, units=units.pop() if units else None)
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
    if column is not None or not _is_table(as_pandas(path), form):
        return read_record(path, column, **options)
    if any(options.pop(name, None) for name in ("member", "gaps")):
        raise InputError("a table of annual maxima takes no members or file of gaps")
    return _read_table(path, **options)
