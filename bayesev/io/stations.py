"""The annual extremes of many stations: from a wide table, a long one, or a folder of files."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.coverage import Blocking
from bayesev.data.history import History
from bayesev.data.time.timeline import not_annual_advice
from bayesev.data.units import same_units
from bayesev.extremes.given import Extremes
from bayesev.extremes.region.sites import about_site, left_out
from bayesev.io.agencies.formats import read_table_of
from bayesev.io.read import Record, read_file
from bayesev.io.request import Reading, Request
from bayesev.io.tables import is_row_number
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, Table, read_table
from bayesev.io.text.times import find_times
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, warning
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing
from bayesev.utils.progress import progress
from bayesev.utils.spelling import option

_SITE = re.compile(
    r"(station|site|gauge|gage|stn|sta)([\W_]?(id|no|number|code|name))?|id|name", re.I
)
_PLACE = {
    "lon": re.compile("lon(g|gitude)?|x|easting", re.I),
    "lat": re.compile("lat(itude)?|y|northing", re.I),
}
_FIXED = re.compile("elev(ation)?|alt(itude)?|x|y|easting|northing|long", re.I)
_UNNAMED = "value"

type Readers = Iterator[tuple[str, Callable[[], Reading]]]


@dataclass
class Network:
    table: pd.DataFrame  # years by stations
    source: str
    notes: list[Note]
    censoring: dict[str, float | str] = field(default_factory=dict)  # that the files ask for
    places: pd.DataFrame | None = None


def read_network(
    path: Path,
    form: Format,
    request: Request,
    blocking: Blocking,
    site: str | None,
    skipped: list[Path],
    stated: bool,
) -> Network:
    """A station that cannot be read is left out with a note, and a folder's `skipped` without.

    `stated` says that the user gave the month in which the years start.
    """
    places = None
    if path.is_dir():
        others = {each.resolve() for each in skipped}
        files = [f for f in sorted(path.iterdir()) if f.is_file() and f.resolve() not in others]
        files = [file for file in files if not file.name.startswith(".")]
        stems = [file.stem for file in files]
        readers: list[tuple[str, Callable[[], Reading]]] = [
            (f.stem if stems.count(f.stem) == 1 else f.name, partial(read_file, f, form, request))
            for f in files
        ]
    else:
        table = _with_names(read_content(path, form.encoding), form)
        name = table.find(site) if site else next(filter(_SITE.fullmatch, table.names), None)
        readers = list(_wide(table, request) if name is None else _long(table, name, request))
        with suppress(InputError):  # a map that nobody asked for must not stop the fit
            places = None if name is None else _places(table, name)
    found, notes, causes = dict[str, Extremes](), [], dict[str, str]()
    starts = dict[int | None, str]()
    with progress(f"Reading {counted(len(readers), 'station')}", len(readers)) as advance:
        for name, read in readers:
            try:
                record = Record(read(), name, request, blocking, History())
                start = _first_month(record)
                if path.is_dir() and record.is_by_year:
                    record = replace(record, blocking=replace(blocking, start_month=1))
                found[name] = annual_of(record, blocking.direction)
                starts.setdefault(start, name)
                notes += [about_site(name, note) for note in found[name].notes]
            except (InputError, OSError) as error:
                notes.append(
                    left_out(name, cause := str(error).removesuffix(f". {not_annual_advice()}"))
                )
                causes.setdefault(cause, name)
            advance()
    if not found and len(causes) == 1:  # no station's fault, but an option's
        raise InputError(next(iter(causes)))
    if len(found) < 3:
        raise InputError(
            f"pooling needs at least 3 usable sites, and {path.name} gives {len(found)}"
            + "".join(f". At {name}: {cause}" for cause, name in list(causes.items())[:2])
        )
    if stated and None in starts:
        starts.setdefault(blocking.start_month, starts.pop(None))
    if len(starts) > 1:
        raise InputError(
            f"the years of {listing(starts.values(), 3)} may not start in the same month, and "
            "shared storms are found by year: give the annual files' own first month as "
            f"{option('start_month')}"
        )
    frame = pd.DataFrame({name: y.values for name, y in found.items()}).sort_index()
    quantities = {y.values.name for y in found.values()} - {_UNNAMED}
    first, *rest = [y.values.attrs.get("units") for y in found.values()]
    frame.attrs["quantity"] = quantities.pop() if len(quantities) == 1 else None
    if first and all(units and same_units(first, units) for units in rest):
        frame.attrs["units"] = first
    elif (known := sorted({first, *rest} - {None})) and not all(
        same_units(known[0], u) for u in known
    ):
        notes.append(warning("mixed_units", f"The sites' units differ: {listing(known)}."))
    censoring: dict[str, float | str] = {k: "auto" for k, y in found.items() if y.test_low_floods}
    return Network(
        frame,
        f"Read {counted(len(readers), 'station')} from {path.name}.",
        notes,
        censoring,
        places,
    )


def _with_names(content: Any, form: Format) -> Table:
    """Stations' numbers make a header look like data, but for its blank corner."""
    table = read_table(content, form)
    if table.headed or form.header is not None or table.text(table.names[0])[0]:
        return table
    return read_table(content, replace(form, header=True))


def _first_month(record: Record) -> int | None:
    """Of its years; None where they are only numbers."""
    if record.is_by_year:
        return record.reading.labelled_from
    return record.own_blocking(record.blocking.direction).start_month


def annual_of(record: Record, direction: Direction) -> Extremes:
    """As a region can take them: exact, and from the gauge."""
    y = record.extremes(direction)
    if y.values.index.name != "year":
        raise InputError(f"it has no years, by which to join it to the rest: see {option('date')}")
    kept = y.values.notna() & (True if y.gauged is None else y.gauged)
    if y.bounds is not None and (y.bounds[0] < y.bounds[1])[kept].any():
        raise InputError("it has values within bounds: fit it alone, with the region's prior")
    if not y.values[kept].index.is_unique:
        raise InputError("a year comes twice")
    return y._replace(values=y.values[kept], notes=tuple(_told(y)))


def _told(y: Extremes) -> list[Note]:
    notes = [note for note in y.notes if note.code != "highest_since"]
    if y.gauged is None or y.gauged.all():
        return notes
    return [*notes, warning("historic_unused", "Its historical floods are left out.")]


def _wide(table: Table, request: Request) -> Readers:
    table.require_rectangle()
    times, timing = find_times(table, request.date, [])
    if times is None:
        raise InputError(f"found no column of years or dates: name it with {option('date')}")
    if request.column or len(np.unique(times.seconds)) < len(times) / 2:
        raise InputError(
            f"for a row a station and time, name the stations' column with {option('site')}"
        )

    def read(name: str) -> Reading:
        return Reading(table.numbers(name), times, _UNNAMED)

    names = [name for name in table.names if name not in timing and not is_row_number(table, name)]
    return ((name, partial(read, name)) for name in names)


def _long(table: Table, site: str, request: Request) -> Readers:
    cells = np.array(table.text(site).tolist())
    if (blank := cells == "").any():
        raise InputError(
            f"line {table.lines[blank.argmax()]} has no {site}: name one on every line"
        )
    for name, rows in pd.Series(cells).groupby(cells, sort=False).indices.items():
        yield str(name), partial(_station, replace(table, body=table.body[rows]), site, request)


def _station(table: Table, site: str, request: Request) -> Reading:
    # Its number, place and height would pass for values.
    return read_table_of(
        table, "", request._replace(fixed=[site, *filter(_FIXED.fullmatch, table.names)])
    )


def _places(table: Table, site: str) -> pd.DataFrame | None:
    names = {key: next(filter(own.fullmatch, table.names), None) for key, own in _PLACE.items()}
    if None in names.values():
        return None
    columns = {key: table.numbers(str(name)) for key, name in names.items()}
    return pd.DataFrame(columns, table.text(site).tolist()).groupby(level=0).first()


def read_places(path: Path, form: Format) -> pd.DataFrame:
    """Longitude and latitude, by station."""
    table = read_table(
        read_content(path, form.encoding), Format(encoding=form.encoding, header=True)
    )
    places = _places(table, next(filter(_SITE.fullmatch, table.names), table.names[0]))
    if places is None:
        raise InputError(f"{path.name} needs a column of stations, and the columns lon and lat")
    return places
