"""Tables of the stations' coordinates and descriptors."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.io.frames import table_of
from bayesev.io.request import SITE
from bayesev.io.selection import label_key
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
    """Return the coordinates in a table that is indexed by station, with one or more rows each."""
    if not (axes := axes_among(table)):
        return None
    columns = numbers_in(table, axes.values()).set_axis(list(axes), axis=1)
    return columns.groupby(level=0, sort=False).first()


def coordinates_of(table: Table, site: str) -> pd.DataFrame | None:
    columns = {name: table.numbers(name) for name in axes_among(table.names).values()}
    return coordinates_in(pd.DataFrame(columns, table.cells(site)))


def source_of(descriptor: Any) -> Any:
    """Return the column that a descriptor comes from, as "log(area)" does from "area"."""
    match = re.fullmatch(r"log\((.+)\)", str(descriptor))
    return match[1] if match else descriptor


def numbers_in(table: pd.DataFrame, names: Iterable[Any]) -> pd.DataFrame:
    """Return these columns as numbers, or say which of them is absent or holds text."""
    columns = {}
    for name in names:
        if name not in table and (inner := source_of(name)) != name:
            column = numbers_in(table, [inner])[inner]
            if (column <= 0).any():
                raise InputError(
                    f"{inner} is not positive at {column.idxmin()}, and has no logarithm"
                )
            columns[name] = np.log(column)
            continue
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
    numbered = sorted(filter(SITE.fullmatch, table.names), key=lambda n: bool(_NAME.fullmatch(n)))
    sites = [*table.labelling, *numbered]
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


def rows_for(table: pd.DataFrame | None, names: Sequence[Any], what: str) -> pd.DataFrame:
    """Return the table's row for each site, by its index or by whichever column names the most.

    A number and its text are one name, with or without leading zeros, as files mix them.
    """
    index = pd.Index(names, tupleize_cols=False)
    if table is None:
        return pd.DataFrame(index=index)
    labels = [table.index, *(pd.Index(table[name]) for name in table if SITE.fullmatch(str(name)))]
    matches = [
        keys.get_indexer(index.map(str).map(key))
        for key in (str, label_key)
        for each in labels
        if (keys := each.map(str).map(key)).is_unique
    ]
    rows = max(matches, key=lambda found: np.sum(found >= 0), default=np.array([-1]))
    if (rows < 0).all():
        raise InputError(f"the {what} name none of the stations: spell them alike")
    found = table.reset_index(drop=True).reindex(rows).set_axis(index)
    return found.replace([np.inf, -np.inf], np.nan)


def names_in(coordinates: Any, sites: Sequence[Any]) -> pd.Series | None:
    """Return the column that gives each numbered station a name, if there is one."""
    table = rows_for(read_places(coordinates), sites, "coordinates")
    found = [name for name in table if _NAME.fullmatch(str(name))]
    return table[found[0]].rename(index=str).dropna().astype(str) if found else None


def read_tables(
    coordinates: Any, descriptors: Any, sites: Sequence[Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read both arguments of a region. Descriptors may be names of the coordinates' columns."""
    table = rows_for(
        None if coordinates is None else read_places(coordinates), sites, "coordinates"
    )
    located = table if coordinates is None else coordinates_in(table)
    if located is None:
        raise InputError(
            "the coordinates need a column of stations, and the columns lon and lat, or x and y"
        )
    if isinstance(descriptors, str) and coordinates is not None and not Path(descriptors).exists():
        descriptors = [descriptors]
    if descriptors is not None and not isinstance(descriptors, list | tuple):
        table = rows_for(read_places(descriptors), sites, "descriptors")
        descriptors = list(table)
    elif descriptors and coordinates is None:
        raise InputError("descriptors that are given by name must be columns of the coordinates")
    return located, numbers_in(table, descriptors or []).rename(columns=str)
