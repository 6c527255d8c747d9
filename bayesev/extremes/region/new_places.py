"""Read the places at which a region is to predict: a table, a grid, or durations."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.extremes.region.durations import duration_places, seconds_of
from bayesev.extremes.region.places import Places, require_on_the_globe, rows_for
from bayesev.extremes.region.prediction import FittedRegion
from bayesev.io import netcdf
from bayesev.io.places import axes_among, coordinates_in, numbers_in, read_places
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing


def read_new_places(
    region: FittedRegion, coordinates: Any, descriptors: Any
) -> tuple[Places, xr.DataArray]:
    """Return the places, and an array in the result's layout that is true at each of them."""
    if region.dim == "duration":
        places = duration_places(seconds_of(coordinates))
        layout = _along("duration", places.coordinates)
        return places, layout.assign_coords(hours=("duration", seconds_of(coordinates) / 3600))
    sources = [_opened(each) for each in (coordinates, descriptors) if each is not None]
    if any(isinstance(each, xr.Dataset | xr.DataArray) for each in sources):
        return _of_grid(region.places, sources)
    tables = [read_places(each) for each in sources if not isinstance(each, list | tuple)]
    if not tables:
        raise InputError("give the places in a table, with their coordinates and descriptors")
    table = tables[0]
    if len(tables) > 1:
        # One place needs no name by which to be matched.
        extra = tables[1].set_axis(table.index) if len(table) == len(tables[1]) == 1 else tables[1]
        table = table.assign(
            **rows_for(extra.rename(columns=str), list(table.index), "descriptors")
        )
    places = _of_table(region.places, table)
    if (is_lacking := _lacks_values(places)).any():
        raise InputError(f"{listing(table.index[is_lacking])} lacks a coordinate or a descriptor")
    return places, _along("site", places.coordinates)


def _opened(source: Any) -> Any:
    if isinstance(source, str | Path) and netcdf.is_netcdf(Path(source)):
        return xr.load_dataset(source, decode_times=False)
    return source


def _along(dim: str, coordinates: pd.DataFrame) -> xr.DataArray:
    coords = {str(name): (dim, column.to_numpy()) for name, column in coordinates.items()}
    labels = coordinates.index.to_numpy()
    return xr.DataArray(np.ones(len(labels), bool), {dim: labels, **coords}, [dim])  # type: ignore[dict-item]


def _lacks_values(places: Places) -> np.ndarray:
    return ~np.isfinite(np.hstack([places.coordinates, places.descriptors]).astype(float)).all(
        axis=1
    )


def _of_table(network: Places, table: pd.DataFrame) -> Places:
    table, axes = table.rename(columns=str), list(network.coordinates)
    if not len(table):
        raise InputError("there are no places at which to predict")
    located = coordinates_in(table) if axes else table[[]]
    if located is None or list(located) != axes:
        raise InputError(f"the region was fitted with {listing(axes)}: give each place those too")
    require_on_the_globe(located)
    if absent := [name for name in network.descriptors if name not in table]:
        raise InputError(
            f"the region was fitted with the descriptor {listing(absent)}: give it too"
        )
    return Places(located, numbers_in(table, network.descriptors.columns))


def _of_grid(network: Places, sources: list[Any]) -> tuple[Places, xr.DataArray]:
    """A cell with a missing descriptor, as at sea, has no prediction."""
    names = list(network.descriptors)
    parts = [
        each.to_dataset(name=names[0] if len(names) == 1 else each.name or "")
        if isinstance(each, xr.DataArray)
        else xr.Dataset(each)
        if isinstance(each, dict)
        else each
        for each in sources
        if not isinstance(each, list | tuple)
    ]
    try:
        grid = xr.merge(
            parts, join="exact", compat="override" if len(parts) < 2 else "no_conflicts"
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"the coordinates and descriptors must be on one grid: {error}") from error
    used = [
        *reversed(axes_among(grid.variables).values()),
        *(n for n in names if n in grid.variables),
    ]
    arrays = xr.broadcast(*(grid[name] for name in used))
    table = pd.DataFrame({name: array.values.ravel() for name, array in zip(used, arrays)})
    places = _of_table(network, table)
    is_known = ~_lacks_values(places)
    if not is_known.any():
        raise InputError("no cell of the grid has all its coordinates and descriptors")
    layout = xr.DataArray(is_known.reshape(arrays[0].shape), arrays[0].coords, arrays[0].dims)
    return places.take(np.flatnonzero(is_known)), layout.assign_coords(
        {name: grid[name] for name in axes_among(grid.variables).values()}
    )
