"""A grid's result as a CF file or as a table."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.io.netcdf import open_grid
from bayesev.results import storage
from bayesev.utils.files import write_whole


def write_grid(result: xr.Dataset, path: Path, like: Any = None) -> None:
    """`like` is the grid's source, or its path."""
    if path.suffix.lower() == ".csv":
        write_whole(path, as_table(result).to_csv(index=False).encode(errors="replace"))
    elif isinstance(like, str | Path):
        with open_grid(Path(like)) as source:
            storage.save(_as_cf(result, source), path)
    else:
        storage.save(_as_cf(result, xr.Dataset() if like is None else like), path)


def _as_cf(result: xr.Dataset, source: xr.Dataset) -> xr.Dataset:
    """With the source's cell bounds, which a DataArray cannot carry."""
    mapping = result["status"].encoding.get("grid_mapping")
    out = result.drop_encoding().copy()
    for name in result.coords:
        bounds = source[name].encoding.get("bounds") if name in source.variables else None
        if bounds in source.variables:
            out.coords[bounds] = source[bounds].variable.load().drop_encoding()
            out[name].encoding["bounds"] = bounds
    for name, variable in out.variables.items():
        if name in out.coords:
            variable.encoding["_FillValue"] = None
            continue
        if mapping:
            variable.encoding["grid_mapping"] = mapping
        # xarray would leave out lat, for being a part of the name lat_vertices.
        auxiliary = [str(key) for key in result[name].coords if key not in (*result.dims, mapping)]
        variable.encoding["coordinates"] = " ".join(auxiliary) or None
    history = [source.attrs.get("history"), f"Fitted by bayesev {version('bayesev')}"]
    return out.assign_attrs(history="\n".join(map(str, filter(None, history))))


def as_table(result: xr.Dataset) -> pd.DataFrame:
    """A row for each cell, and a column for each period and quantile."""
    columns = {}
    for name, array in result.data_vars.items():
        result_dims = [str(dim) for dim in array.dims if dim not in result["status"].dims]
        for index in np.ndindex(*(array.sizes[dim] for dim in result_dims)):
            part = array.isel(dict(zip(result_dims, index)))
            words = [_word(dim, part[dim].item()) for dim in result_dims]
            columns["_".join([str(name), *words])] = part.drop_vars(result_dims)
    cells = xr.Dataset(columns).drop_vars([name for name, c in result.coords.items() if not c.ndim])
    table = (cells if cells.dims else cells.expand_dims("cell")).to_dataframe().reset_index()
    meanings = np.array(result["status"].attrs["flag_meanings"].split())
    labels = [name for name in table if name not in columns]
    units = {"units": units} if (units := result["return_level"].attrs.get("units")) else {}
    return table[[*labels, *columns]].assign(status_name=meanings[table["status"]], **units)


def _word(dim: str, label: float | str) -> str:
    return label if isinstance(label, str) else f"{'q' * (dim == 'quantile')}{label:g}"
