"""The records of many stations or durations, from a table, a NetCDF file or a folder."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted
from bayesev.core.notes import site_left_out
from bayesev.core.progress import progress
from bayesev.data.coverage import refuse_codes
from bayesev.data.grid_blocks import time_dimension
from bayesev.data.record import Metadata, Record, in_common_units
from bayesev.data.time.timeline import read_duration
from bayesev.data.units import parse, split_name
from bayesev.io import netcdf
from bayesev.io.frames import as_pandas, lengthened, table_of
from bayesev.io.objects import described_by, with_attributes
from bayesev.io.places import coordinates_in, coordinates_of
from bayesev.io.read import as_asked, from_object, in_asked_units, read_file, read_record, read_rows
from bayesev.io.request import MEMBER_NAME, SITE, Request
from bayesev.io.selection import parse_conditions, read_where, rows_where, within_years
from bayesev.io.tables import column_record, is_row_number
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, Table, read_table
from bayesev.io.text.times import find_times

_STATE = re.compile(r"\([A-Z]{2}\)$")
_FIXED = re.compile("elev(ation)?|alt(itude)?|x|y|easting|northing|long", re.I)


type Readers = list[tuple[Any, Callable[[], Record]]]


class Stations(dict[Any, Any]):
    """Each station's record by its name, as `read_stations` gives them to `fit_gev_region`.

    Attributes
    ----------
    coordinates : pandas.DataFrame or None
        Each station's `lon` and `lat`, or `x` and `y`, if the source has them.
    """

    coordinates: pd.DataFrame | None = None
    metadata = Metadata()  # what holds for them all, and notes on those that could not be read


def read_stations(
    path: Any,
    column: str | None = None,
    *,
    site: str | None = None,
    date: str | None = None,
    where: str | Sequence[str] = (),
    absent: str | None = None,
    start_month: int | None = None,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    duration: Any = None,
    statistic: str | None = None,
    fill_gaps: bool = False,
    units: str | None = None,
    to_units: str | None = None,
    quantity: str | None = None,
    ignore: Sequence[Any] = (),
    **form: Any,
) -> Stations:
    """Read many stations for `fit_gev_region`. One that cannot be read is left out, with a note.

    Parameters
    ----------
    path : path, or a pandas, xarray or polars table
        A table with a column for each station, one with a row for each station and time, a NetCDF
        file with a dimension of stations, or a folder with a file for each. The values are annual
        or a series.
    site : str, optional
        In a table with a row for each station and time, the column of stations.
    start_month : int, optional
        Of the years of each series, and of those of a folder's annual files.
    ignore : list of paths
        Files of the folder that are no station's.
    column, date, where, absent, months, min_coverage, duration, statistic, fill_gaps, units
        As in `read_record`, and so are `to_units`, `quantity` and `**form`.

    Examples
    --------
    >>> stations.to_csv(tmp_path / "stations.csv")
    >>> list(bev.read_stations(tmp_path / "stations.csv"))
    ['A', 'B', 'C', 'D', 'E', 'F']
    """
    stations = Stations()
    request = Request(column, date, absent=absent, units=units, where=parse_conditions(where))
    layout = Format.of(**form)
    is_path = isinstance(path, str | Path)
    readers, stations.coordinates = _readers(path, layout, request, site, ignore)
    blocking = {"months": months, "min_coverage": min_coverage, "duration": duration}
    blocking |= {"statistic": statistic, "fill_gaps": fill_gaps or None}
    notes = []
    causes = set[str]()
    with progress(f"Reading {counted(len(readers), 'station')}", len(readers)) as advance:
        for name, read in _named_once(readers):
            try:
                record = within_years(read(), request.where, absent).described(bare=False)
                has_years = record.is_by_year and record.metadata.file
                if has_years and not record.metadata.first_month:
                    record = record.described(first_month=start_month)
                first_month = None if has_years else start_month
                record = as_asked(record, False, units, absent, start_month=first_month, **blocking)
                stations[name] = in_asked_units(record, to_units)
            except (InputError, OSError) as error:
                causes.add(cause := getattr(error, "cause", str(error)))
                notes.append(site_left_out(name, cause))
            advance()
    if not stations and len(causes) == 1:  # no station's fault, but an option's
        raise InputError(causes.pop())
    source = (
        (f"Read {counted(len(readers), 'station')} from {Path(path).name}.",) if is_path else ()
    )
    stations.metadata = Metadata(quantity, to_units or units, source=source, notes=tuple(notes))
    return stations


def as_stations(source: Any) -> Stations:
    """Return a region's input as stations. A table's columns are taken as they stand."""
    source = as_pandas(source)
    if isinstance(source, Mapping) and not isinstance(source, xr.Dataset):
        return source if isinstance(source, Stations) else Stations(source)
    is_long = isinstance(source, pd.DataFrame) and _site_column(table_of(source), None)
    if is_long or isinstance(source, str | Path | xr.Dataset):
        return read_stations(source)
    if np.ndim(source) != 2 and not isinstance(source, xr.DataArray):
        raise InputError("give a table with a row for each year and a column for each site")
    stations = Stations()
    readers, stations.coordinates = _readers(source, Format(), Request(), None)
    for name, read in _named_once(readers):
        try:
            stations[name] = read()
        except InputError as error:
            raise type(error)(f"at {name}: {error}") from None
    stations.metadata = described_by(Metadata(), getattr(source, "attrs", {}))
    return stations


def _named_once(readers: Readers) -> Readers:
    """Return the readers, unless one station would overwrite another of the same name."""
    if (names := pd.Index([name for name, _ in readers])).has_duplicates:
        raise InputError(f"two stations are called {names[names.duplicated()][0]}: rename one")
    return readers


def _readers(
    source: Any, form: Format, request: Request, site: str | None, ignore: Sequence[Any] = ()
) -> tuple[Readers, pd.DataFrame | None]:
    """Return a reader for each station, and their coordinates if the source has them."""
    if isinstance(source, xr.DataArray | xr.Dataset):
        return _of_labelled(source, form, request, site)
    if isinstance(source, str | Path):
        if (path := Path(source)).is_dir() and path.suffix != ".zarr":
            return _of_folder(path, form, request, ignore), None
        if netcdf.is_netcdf(path):
            with netcdf.open_grid(path) as data:
                return _of_labelled(data.load(), form, request, site)
    table = table_of(source, form)
    if not table.headed and form.header is None and not table.text(table.names[0])[0]:
        # Stations' numbers make a header look like data, but for its blank corner.
        table = table_of(source, replace(form, header=True))
    long, request = lengthened(table, request)
    if long is not table and site is None:
        site = _site_column(long, None) or long.names[0]
    if (name := _site_column(table := long, site)) is None:
        return _wide(table, request), None
    places = None
    with suppress(InputError):  # coordinates that nobody asked for must not stop the fit
        places = coordinates_of(table, name)
    return _long(table, name, request), places


def _of_folder(path: Path, form: Format, request: Request, ignore: Sequence[Any]) -> Readers:
    others = {Path(each).resolve() for each in ignore}
    files = [f for f in sorted(path.iterdir()) if f.is_file() and f.resolve() not in others]
    files = [file for file in files if not file.name.startswith(".")]
    stems = [file.stem for file in files]
    names = [file.stem if stems.count(file.stem) == 1 else file.name for file in files]
    return [(name, partial(read_file, file, form, request)) for name, file in zip(names, files)]


def _site_column(table: Table, site: str | None) -> str | None:
    """Return the column of stations, if the table has a row for each station and time."""
    if site is not None:
        return table.find(site)
    names = filter(SITE.fullmatch, table.names)
    return next((name for name in names if pd.Index(table.cells(name)).has_duplicates), None)


def _of_labelled(
    data: xr.DataArray | xr.Dataset, form: Format, request: Request, site: str | None
) -> tuple[Readers, pd.DataFrame | None]:
    """Stations along one dimension, and times along the other."""
    arrays = [data] if isinstance(data, xr.DataArray) else list(data.values())
    arrays = [array for array in arrays if not str(array.name).endswith(("_bnds", "_bounds"))]
    shapes = [
        [dim for dim in array.dims if not MEMBER_NAME.fullmatch(str(dim))] for array in arrays
    ]
    if not (fitting := [pair for pair in zip(arrays, shapes) if len(pair[1]) == 2]):
        raise InputError("found no variable with one dimension of stations and one of times")
    array, dims = fitting[0]
    # Failing a clear sign, the times come first, unless that dimension is named for stations.
    unlike_sites = sorted(dims, key=lambda dim: dim == site or bool(SITE.fullmatch(str(dim))))
    time = time_dimension(array) or unlike_sites[0]
    dim = site or next(str(other) for other in dims if other != time)
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords
    ids = [
        key for key, each in variables.items() if "cf_role" in each.attrs and each.dims == (dim,)
    ]
    names = data[ids[0] if ids and dim not in data.coords else dim].to_numpy()
    names = (names.astype(str) if names.dtype.kind == "S" else names).tolist()
    readers: Readers = [
        (name, partial(from_object, data.isel({dim: i}), form, request))
        for i, name in enumerate(names)
    ]
    along = {str(key): each.to_numpy() for key, each in variables.items() if each.dims == (dim,)}
    return readers, coordinates_in(pd.DataFrame(along, names))


def _wide(table: Table, request: Request) -> Readers:
    """Return a reader for each column of a table that has a row for each time."""
    table.require_rectangle()
    times, timing = find_times(table, request.date, [])
    if times is None and table.labels is None:
        raise InputError(f"found no column of years or dates: name it with {option('date')}")
    if request.column or (times and len(np.unique(times.seconds)) < len(times) / 2):
        raise InputError(
            f"for a row a station and time, name the stations' column with {option('site')}"
        )
    attrs = {key: table.attrs[key] for key in ("units", "extremes") if key in table.attrs}

    # Beside "Ely (NV)", the bracket of "Gary (IN)" holds a state and no inches.
    has_states = any(_STATE.search(n) and not parse(table.units_of(n)) for n in table.names)

    def has_units(name: str) -> bool:
        return bool(parse(table.units_of(name))) and not (has_states and _STATE.search(name))

    def station(name: str) -> Any:
        """Return a heading without its units, as in "A (mm/h)". Other brackets are its own."""
        stem, units = split_name(name)
        is_bracketed = has_units(name) and parse(units) and name.endswith((")", "]"))
        return stem if is_bracketed else table.heading(name)

    def column(name: str, part: Table) -> Record:
        own_times = times and times[np.searchsorted(table.body, part.body)]
        record = column_record(part, name, own_times, request)
        units = record.units if has_units(name) else table.units.get("")
        return with_attributes(record.described(quantity=None, units=units, bare=not timing), attrs)

    def read(name: str) -> Record:
        return read_where(table, request.where, request.absent, partial(column, name))

    conditions = [table.find(each.column) for each in request.where if not each.is_on_years]
    taken = {*timing, *conditions, *table.labelling}
    names = [name for name in table.names if name not in taken and not is_row_number(table, name)]
    return [(station(name), partial(read, name)) for name in names]


def _long(table: Table, site: str, request: Request) -> Readers:
    """Return a reader for each station of a table that has a row for each station and time."""
    # A station's number, place and height would pass for values.
    fixed = [site, *filter(_FIXED.fullmatch, table.names)]
    of_sites = [c for c in request.where if not c.is_on_years and table.find(c.column) in fixed]
    request = request._replace(where=[c for c in request.where if c not in of_sites], fixed=fixed)
    table = rows_where(table, of_sites)
    if (blank := table.text(site) == "").any():
        raise InputError(f"{table.at(int(blank.argmax()))} has no {site}: name one on every line")
    cells = table.cells(site)
    groups = pd.Series(cells).groupby(cells, sort=False).indices
    names = pd.Index(list(groups)).tolist()
    return [
        (name, partial(read_rows, table.take(rows), "", request))
        for name, rows in zip(names, groups.values())
    ]


_HEADING = re.compile(
    r"(?:\D*?[\W_]|\D)??((?:(?<![a-z])\.)?\d[\d.]*)[ _-]?([a-z]+)(?:\s*[(\[](.+)[)\]])?", re.I
)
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
