"""The records of many stations: from a wide table, a long one, a NetCDF file or a folder."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing
from bayesev.core.notes import site_left_out
from bayesev.core.progress import progress
from bayesev.data.grid_blocks import time_dimension
from bayesev.data.record import Metadata, Record
from bayesev.data.time import labels
from bayesev.io import netcdf
from bayesev.io.objects import as_pandas, from_dataset, from_object, times_of_table
from bayesev.io.places import SITE, coordinates_in, coordinates_of
from bayesev.io.read import as_asked, read_file, read_rows, require_only_years
from bayesev.io.request import MEMBER_NAME, Frame, Request
from bayesev.io.selection import (
    Columns,
    Condition,
    parse_conditions,
    read_where,
    rows_where,
    within_years,
)
from bayesev.io.tables import is_row_number
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, Table, read_table
from bayesev.io.text.times import find_times

_FIXED = re.compile("elev(ation)?|alt(itude)?|x|y|easting|northing|long", re.I)

type Readers = Iterator[tuple[Any, Callable[[], Record]]]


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
        As in `read_record`, and so are `quantity` and `**form`.

    Examples
    --------
    >>> stations.to_csv(tmp_path / "stations.csv")
    >>> list(bev.read_stations(tmp_path / "stations.csv"))
    ['A', 'B', 'C', 'D', 'E', 'F']
    """
    stations, request, layout = Stations(), Request(column, date, absent=absent), Format.of(**form)
    request = request._replace(where=parse_conditions(where))
    is_path = isinstance(path, str | Path)
    if is_path:
        readers, stations.coordinates = _of_path(Path(path), layout, request, site, ignore)
    else:
        readers, stations.coordinates = _of_object(as_pandas(path), request, site)
    blocking = {"months": months, "min_coverage": min_coverage, "duration": duration}
    blocking |= {"statistic": statistic, "fill_gaps": fill_gaps or None}
    notes, causes = [], set[str]()
    with progress(f"Reading {counted(len(readers), 'station')}", len(readers)) as advance:
        for name, read in readers:
            try:
                record = within_years(read(), request.where, absent).described(bare=False)
                first_month = start_month
                if (
                    record.is_by_year and is_path and Path(path).is_dir()
                ):  # it has its years already
                    record = record.described(
                        first_month=record.metadata.first_month or start_month
                    )
                    first_month = None
                stations[name] = as_asked(
                    record, False, units, absent, start_month=first_month, **blocking
                )
            except (InputError, OSError) as error:
                causes.add(cause := getattr(error, "cause", str(error)))
                notes.append(site_left_out(name, cause))
            advance()
    if not stations and len(causes) == 1:  # no station's fault, but an option's
        raise InputError(causes.pop())
    source = (
        (f"Read {counted(len(readers), 'station')} from {Path(path).name}.",) if is_path else ()
    )
    stations.metadata = Metadata(quantity, units, source=source, notes=tuple(notes))
    return stations


def as_stations(source: Any) -> Stations:
    """What `fit_gev_region` was given. A table's columns are taken as they stand."""
    source = as_pandas(source)
    if isinstance(source, Stations):
        return source
    if isinstance(source, str | Path | xr.Dataset):
        return read_stations(source)
    if isinstance(source, Mapping):
        return Stations(source)
    if np.ndim(source) != 2 and not isinstance(source, xr.DataArray):
        raise InputError("give a table with a row for each year and a column for each site")
    if isinstance(source, pd.DataFrame) and _site_column(source, None) is not None:
        return read_stations(source)
    readers, coordinates = _of_object(
        source if hasattr(source, "attrs") else pd.DataFrame(source), Request(), None
    )
    stations, attrs = Stations(), getattr(source, "attrs", {})
    for name, read in readers:
        try:
            stations[name] = read()
        except InputError as error:
            raise type(error)(f"at {name}: {error}") from None
    stations.coordinates = coordinates
    stations.metadata = Metadata(attrs.get("quantity"), attrs.get("units"))
    return stations


def _of_path(
    path: Path, form: Format, request: Request, site: str | None, ignore: Sequence[Any]
) -> tuple[list[tuple[Any, Callable[[], Record]]], pd.DataFrame | None]:
    """A reader for each station, and their coordinates."""
    if path.is_dir() and path.suffix != ".zarr":
        others = {Path(each).resolve() for each in ignore}
        files = [f for f in sorted(path.iterdir()) if f.is_file() and f.resolve() not in others]
        files = [file for file in files if not file.name.startswith(".")]
        stems = [file.stem for file in files]
        names = [file.stem if stems.count(file.stem) == 1 else file.name for file in files]
        return [(n, partial(read_file, f, form, request)) for n, f in zip(names, files)], None
    if netcdf.is_netcdf(path):
        with netcdf.open_grid(path) as data:
            return _of_object(data.load(), request, site)
    table, places = _with_names(read_content(path, form.encoding), form), None
    name = table.find(site) if site else next(filter(SITE.fullmatch, table.names), None)
    with suppress(InputError):  # coordinates that nobody asked for must not stop the fit
        places = None if name is None else coordinates_of(table, name)
    return list(_wide(table, request) if name is None else _long(table, name, request)), places


def _of_object(
    source: Any, request: Request, site: str | None
) -> tuple[list[tuple[Any, Callable[[], Record]]], pd.DataFrame | None]:
    if isinstance(source, xr.DataArray | xr.Dataset):
        require_only_years(request)
        return _of_labelled(source, request, site)
    if (name := _site_column(source, site)) is None:
        require_only_years(request)
        return list(_of_wide_frame(source, request)), None
    fixed = [key for key in source if _FIXED.fullmatch(str(key))]
    of_sites, request = _conditions_on([name, *fixed], Frame(source), request)
    source = rows_where(Frame(source), of_sites).data

    def read(rows: pd.DataFrame) -> Record:
        table = Frame(rows.drop(columns=[name, *fixed]))
        return read_where(
            table, request.where, request.absent, lambda part: from_object(part.data, request)
        )

    readers = [(key, partial(read, rows)) for key, rows in source.groupby(name, sort=False)]
    return readers, coordinates_in(source.set_index(name))  # type: ignore[return-value]


def _conditions_on(
    names: Sequence[Any], table: Columns, request: Request
) -> tuple[list[Condition], Request]:
    """Return the conditions on these columns, which pick stations, and the request without them."""
    picking = [c for c in request.where if not c.is_on_years and table.find(c.column) in names]
    return picking, request._replace(where=[c for c in request.where if c not in picking])


def _site_column(table: pd.DataFrame, site: str | None) -> Any:
    """In a table with a row for each station and time, the column in which names repeat."""
    if site is not None and site not in table:
        raise InputError(f"there is no column {site!r}: there are {listing(table.columns, 80)}")
    names = [name for name in table if SITE.fullmatch(str(name))]
    return site or next((name for name in names if table[name].duplicated().any()), None)


def _of_wide_frame(table: pd.DataFrame, request: Request) -> Readers:
    if not table.columns.is_unique:
        raise InputError(
            f"the site {listing(table.columns[table.columns.duplicated()])} comes twice"
        )
    times, timing = times_of_table(table.rename(columns=str), request)
    years = [name for name in table if re.fullmatch(r"\D{0,2}(1[6-9]|2[01])\d\d(\.0)?", str(name))]
    if len(years) > table.shape[1] / 2 and not (
        timing or labels.YEAR_NAME.fullmatch(str(table.index.name))
    ):
        raise InputError(
            "the columns look like years: give a row for each year, by transposing. If they are "
            "the numbers of stations, call the index year"
        )
    attrs = {key: table.attrs[key] for key in ("units", "extremes") if key in table.attrs}

    def read(column: pd.Series) -> Record:
        values = pd.Series(column.to_numpy())
        values.attrs.update(attrs)
        record = replace(from_object(values, request), times=times, labels=None)
        return record.described(bare=not timing)

    return (
        (name, partial(read, column)) for name, column in table.items() if str(name) not in timing
    )


def _of_labelled(
    data: xr.DataArray | xr.Dataset, request: Request, site: str | None
) -> tuple[list[tuple[Any, Callable[[], Record]]], pd.DataFrame | None]:
    """Stations along one dimension, and times along the other."""
    arrays = [data] if isinstance(data, xr.DataArray) else list(data.values())
    arrays = [array for array in arrays if not str(array.name).endswith(("_bnds", "_bounds"))]
    shapes = [
        [dim for dim in array.dims if not MEMBER_NAME.fullmatch(str(dim))] for array in arrays
    ]
    if not (fitting := [pair for pair in zip(arrays, shapes) if len(pair[1]) == 2]):
        raise InputError("found no variable with one dimension of stations and one of times")
    array, dims = fitting[0]
    time = time_dimension(array) or dims[0]
    dim = site or next(str(other) for other in dims if other != time)
    ids = [name for name, each in data.coords.items() if "cf_role" in each.attrs]
    names = data[ids[0] if ids and dim not in data.coords else dim].to_numpy()
    names = (names.astype(str) if names.dtype.kind == "S" else names).tolist()
    read = from_dataset if isinstance(data, xr.Dataset) else from_object
    readers = [(name, partial(read, data.isel({dim: i}), request)) for i, name in enumerate(names)]  # type: ignore[arg-type]
    variables = data.variables if isinstance(data, xr.Dataset) else data.coords
    along = {str(key): each.to_numpy() for key, each in variables.items() if each.dims == (dim,)}
    return readers, coordinates_in(pd.DataFrame(along, names))  # type: ignore[return-value]


def _with_names(content: Any, form: Format) -> Table:
    """Stations' numbers make a header look like data, but for its blank corner."""
    table = read_table(content, form)
    if table.headed or form.header is not None or table.text(table.names[0])[0]:
        return table
    return read_table(content, replace(form, header=True))


def _wide(table: Table, request: Request) -> Readers:
    table.require_rectangle()
    times, timing = find_times(table, request.date, [])
    if times is None:
        raise InputError(f"found no column of years or dates: name it with {option('date')}")
    if request.column or len(np.unique(times.seconds)) < len(times) / 2:
        raise InputError(
            f"for a row a station and time, name the stations' column with {option('site')}"
        )

    def column(name: str, part: Table) -> Record:
        is_zero = (part.text(name) == "") & (request.absent == "zero")
        values = np.where(is_zero, 0.0, part.numbers(name))
        return Record(values, times[np.searchsorted(table.body, part.body)])

    def read(name: str) -> Record:
        return read_where(table, request.where, request.absent, partial(column, name))

    taken = [*timing, *(table.find(c.column) for c in request.where if not c.is_on_years)]
    names = [name for name in table.names if name not in taken and not is_row_number(table, name)]
    return ((name, partial(read, name)) for name in names)


def _long(table: Table, site: str, request: Request) -> Readers:
    of_sites, request = _conditions_on(
        [site, *filter(_FIXED.fullmatch, table.names)], table, request
    )
    table = rows_where(table, of_sites)
    cells = np.array(table.text(site).tolist())
    if (blank := cells == "").any():
        raise InputError(
            f"line {table.lines[blank.argmax()]} has no {site}: name one on every line"
        )
    for name, rows in pd.Series(cells).groupby(cells, sort=False).indices.items():
        yield str(name), partial(_station, table.take(rows), site, request)


def _station(table: Table, site: str, request: Request) -> Record:
    # Its number, place and height would pass for values.
    return read_rows(
        table, "", request._replace(fixed=[site, *filter(_FIXED.fullmatch, table.names)])
    )
