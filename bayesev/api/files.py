"""Save a result, and open it again."""

from pathlib import Path
from typing import Any

import xarray as xr

from bayesev.io import grid_files
from bayesev.results import storage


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
        grid_files.write_grid(result, Path(path), like)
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
    return grid_files.from_cf(tree.to_dataset()) if "status" in tree else tree
