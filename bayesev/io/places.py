"""Tables of the stations' coordinates and descriptors."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.io.frames import table_of
from bayesev.io.request import SITE
from bayesev.io.text.table import Format, Table

_NAME = re.compile(r"((station|site|gauge|gage)[\W_]?)?name", re.I)
_AXES = {"lon": "lon(g|gitude)?", "lat": "lat(itude)?"}, {"x": "x|easting", "y": "y|northing"}


def axes_among(names: Iterable[Any]) -> dict[str, Any]:
    """Return the names that stand for `lon` and `lat`, or else for `x` and `y`, or none."""
    names = list(names)
    for axes in _AXES:
        found = {
            axis: name
            for axis, pattern in axes.items()
            for name in reversed(names)
            if re.fullmatch(pattern, str(name), re.I)
        }
        if len(found) == len(axes):
            return found
    return {}


def coordinates_in(table: pd.DataFrame) -> pd.DataFrame | None:
    """From a table that is indexed by station, and may have many rows for each."""
    if not (axes := axes_among(table)):
        return None
    columns = numbers_in(table, axes.values()).set_axis(list(axes), axis=1)
    return columns.groupby(level=0, sort=False).first()


def coordinates_of(table: Table, site: str) -> pd.DataFrame | None:
    columns = {name: table.numbers(name) for name in axes_among(table.names).values()}
    return coordinates_in(pd.DataFrame(columns, table.cells(site)))


def numbers_in(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Return these columns as numbers, or say which of them is absent or holds text."""
    columns = {}
    for name in names:
        if name not in table:
            raise InputError(
                f"the stations have no column {name!r}: there are {listing(table, 40)}"
            )
        columns[name] = pd.to_numeric(table[name], errors="coerce").astype(float)
        if (is_text := columns[name].isna() & table[name].notna()).any():
            raise InputError(
                f"the column {name!r} must hold numbers, and at {table.index[is_text][0]} it has "
                f"{table[name][is_text].iloc[0]!r}"
            )
    return pd.DataFrame(columns, table.index)


def read_places(source: Any, encoding: str | None = None) -> pd.DataFrame:
    """Read a table with a row for each station or place: its coordinates, descriptors and name.

    Parameters
    ----------
    source : path, dict, or a pandas or polars table
        The places are named in a column such as `station`, or else in a table's index or in a
        file's first column.
    encoding : str, optional
        As in `read_record`.

    Returns
    -------
    pandas.DataFrame
        Indexed by place.

    See Also
    --------
    fit_gev_region, predict_sites

    Examples
    --------
    >>> bev.read_places({"station": ["A", "B"], "lon": [7.1, 7.4], "lat": [46.2, 46.9]}).index[0]
    'A'
    """
    is_one_place = isinstance(source, dict) and all(map(pd.api.types.is_scalar, source.values()))
    table = table_of([source] if is_one_place else source, Format(encoding=encoding, header=True))
    frame = pd.DataFrame({name: _numbers_or_text(table, name) for name in table.names})
    sites = [*table.labelling, *filter(SITE.fullmatch, table.names)]
    if table.labels is None and table.names[0] not in axes_among(table.names).values():
        sites.append(table.names[0])
    if table.labels is not None and (table.labels.dtype.kind != "i" or not sites):
        frame = frame.drop(columns=table.labelling).set_axis(table.labels)
    elif sites:
        frame = frame.drop(columns=sites[0]).set_axis(
            pd.Index(table.cells(sites[0]).tolist(), name=sites[0])
        )
    frame = frame[~frame.assign(_=frame.index).duplicated().to_numpy()]
    if frame.index.has_duplicates:
        twice = frame.index[frame.index.duplicated()].unique()
        raise InputError(f"{listing(twice)} is listed twice, with different values: keep one row")
    return frame


def _numbers_or_text(table: Table, name: str) -> Any:
    with suppress(InputError):  # text matters only in a column that is used
        return table.numbers(name)
    return [text or None for text in table.text(name).tolist()]


def names_in(coordinates: Any) -> pd.Series | None:
    """Return the column that gives each numbered station a name, if there is one."""
    table = read_places(coordinates)
    found = [name for name in table if _NAME.fullmatch(str(name))]
    return table[found[0]].rename(index=str).dropna().astype(str) if found else None


def read_tables(
    coordinates: Any, descriptors: Any
) -> tuple[pd.DataFrame | None, pd.DataFrame | None]:
    """Read both arguments of a region. Descriptors may be names of the coordinates' columns."""
    table = None if coordinates is None else read_places(coordinates)
    located = None if table is None else coordinates_in(table)
    if table is not None and located is None:
        raise InputError(
            "the coordinates need a column of stations, and the columns lon and lat, or x and y"
        )
    if descriptors is None:
        return located, None
    if isinstance(descriptors, str) and table is not None and not Path(descriptors).exists():
        descriptors = [descriptors]
    if isinstance(descriptors, list | tuple):
        if table is None:
            raise InputError(
                "descriptors that are given by name must be columns of the coordinates"
            )
        return located, numbers_in(table, descriptors).rename(columns=str)
    own = read_places(descriptors)
    return located, numbers_in(own, own.columns).rename(columns=str)
