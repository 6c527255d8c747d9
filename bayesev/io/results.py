"""Save a result and open it again. A grid's is written as a CF file or as a table."""

from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.core.files import csv_bytes, write_whole
from bayesev.data.cf_attributes import OF_CELLS, attribute, named_by, with_references_as_coordinates
from bayesev.io.netcdf import open_grid


def save(result: xr.DataTree | xr.Dataset, path: str | Path, *, like: Any = None) -> Path:
    """Write a fit or a grid's result as NetCDF. An existing file is replaced whole or not at all.

    Parameters
    ----------
    path : str or Path
        One named .csv gets a table: a fit's draws alone, or a row for each cell of a grid.
    like : Dataset or path, optional
        For a grid, its source, whose cell bounds, measures, mapping and history are copied.

    Examples
    --------
    >>> bev.load(bev.save(idata, tmp_path / "fit.nc")).attrs["family"]
    'gev'
    """
    if isinstance(result, xr.Dataset):
        write_grid(result, Path(path), like)
    else:
        storage.save_any(result, Path(path))
    return Path(path)


def load(path: str | Path) -> xr.DataTree | xr.Dataset:
    """Read a fit, or a grid's result, that any release saved as NetCDF.

    Examples
    --------
    >>> bev.load(bev.save(idata, tmp_path / "fit.nc"))["posterior"].sizes["draw"]
    1000
    """
    tree = storage.load(path)
    return from_cf(tree.to_dataset()) if "status" in tree else tree


_LABELS_OF = "bayesev_labels_of"  # marks the text that is a dimension's index in memory


def write_grid(result: xr.Dataset, path: Path, like: Any = None) -> None:
    """`like` is the grid's source, or its path."""
    if path.suffix.lower() == ".csv":
        write_whole(path, csv_bytes(as_table(result), index=False))
    elif isinstance(like, str | Path):
        with open_grid(Path(like)) as source:
            storage.save(_as_cf(result, source), path)
    else:
        storage.save(_as_cf(result, xr.Dataset() if like is None else like), path)


def from_cf(saved: xr.Dataset) -> xr.Dataset:
    """Return a saved result as it was in memory, where text can index a dimension."""
    for name, variable in dict(saved.variables).items():
        if dim := variable.attrs.get(_LABELS_OF):
            attrs = {key: value for key, value in variable.attrs.items() if key != _LABELS_OF}
            saved = saved.drop_vars([name]).assign_coords({dim: (dim, variable.values, attrs)})
    for variable in saved.variables.values():
        variable.encoding.pop("coordinates", None)
    return with_references_as_coordinates(saved)


def _as_cf(result: xr.Dataset, source: xr.Dataset) -> xr.Dataset:
    """Return the result with what a DataArray cannot carry from its source, such as cell bounds."""
    cells = {dim: result[dim] for dim in result["status"].dims if dim in source.indexes}
    source = source.reindex({dim: labels for dim, labels in cells.items() if dim in result.indexes})
    references = _cell_references(result, source)
    out = _with_cf_coordinates(result.drop_encoding().copy())
    bounds = {
        name: attribute(coordinate, "bounds")
        or (attribute(source[name], "bounds") if name in source.variables else "")
        for name, coordinate in result.coords.items()
        if name in out.coords
    }
    referred = [name for key, text in references.items() for name in named_by(key, text)]
    for name in {*referred, *bounds.values()} & set(source.variables) - set(out.variables):
        out.coords[name] = source[name].variable.load().drop_encoding()
    if not set(named_by("grid_mapping", references.get("grid_mapping", ""))) <= set(out.variables):
        del references["grid_mapping"]
    results = [name for name in out.data_vars if name not in referred]
    # These are no coordinates to CF, and xarray would list them as such.
    out = out.reset_coords(list({*referred, *bounds.values()} & set(out.coords) - set(out.dims)))
    for label, variable in out.variables.items():
        if label in results:
            variable.attrs.update(references)
            auxiliary = [str(key) for key in out[label].coords if key not in out.dims]
            variable.encoding["coordinates"] = " ".join(auxiliary) or None
            continue
        variable.encoding |= {"_FillValue": None, "coordinates": None}
        if bounds.get(label) in out.variables:
            variable.attrs["bounds"] = bounds[label]
    measures = named_by("cell_measures", references.get("cell_measures", ""))
    if external := [name for name in measures if name not in out.variables]:
        out.attrs["external_variables"] = " ".join(external)
    history = [source.attrs.get("history"), f"Fitted by bayesev {version('bayesev')}"]
    return out.assign_attrs(history="\n".join(map(str, filter(None, history))))


def _cell_references(result: xr.Dataset, source: xr.Dataset) -> dict[str, str]:
    """Return the result's grid mapping and cell measures, or else those of its source's cells."""
    cells = set(result["status"].dims)
    alike = [array for array in source.data_vars.values() if cells < set(array.dims)]
    references = {}
    for key in OF_CELLS:
        texts = {attribute(array, key) for array in alike} - {""}
        if text := attribute(result["status"], key) or (texts.pop() if len(texts) == 1 else ""):
            references[key] = text
    return references


def _with_cf_coordinates(result: xr.Dataset) -> xr.Dataset:
    """Return the result with numbers in strict order, and no text, named after a dimension."""
    for dim, index in dict(result.indexes).items():
        is_monotonic = index.is_monotonic_increasing or index.is_monotonic_decreasing
        if dim in ("period", "quantile") and not (is_monotonic and index.is_unique):
            result = result.isel({dim: np.unique(index, return_index=True)[1]})
        elif dim in result.dims and index.inferred_type in ("string", "bytes"):
            name = f"{dim}_name"
            while name in result.variables:
                name += "_"
            labels = dim, result[dim].values, result[dim].attrs | {_LABELS_OF: dim}
            result = result.drop_vars([dim]).assign_coords({name: labels})
    return result


def as_table(result: xr.Dataset) -> pd.DataFrame:
    """Return a row for each cell, and a column for each period and quantile."""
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
