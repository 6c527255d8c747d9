"""Block extremes for a grid, from a NetCDF file of extremes or of a dated series."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.extremes.screening.codes import FILL
from bayesev.records import blocks

MAX_VALUES = 1_000_000_000  # block extremes, which are held in memory


def open_grid(path: Path) -> xr.Dataset:
    try:
        return xr.open_dataset(
            path,
            decode_times=xr.coders.CFDatetimeCoder(use_cftime=True),
            decode_timedelta=False,
            decode_coords="all",
            cache=False,
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot read {path.name} as NetCDF: {str(error).split('. ')[0]}"
        ) from error


def choose(data: xr.Dataset, name: str | None, dim: str | None) -> tuple[xr.DataArray, str]:
    """The variable, and its dimension of time."""
    names = [
        key for key, array in data.data_vars.items() if array.dtype.kind in "fiu" and array.ndim
    ]
    widest = [key for key in names if data[key].ndim == max(data[other].ndim for other in names)]
    if name not in names and (name or len(widest) != 1):
        lead = (
            f"there is no variable {name!r}: choose"
            if name
            else "choose the variable with --variable"
        )
        raise InputError(f"{lead} from {listing(names, 40)}")
    array = data[name or widest[0]]
    named = [str(key) for key in array.dims if str(key).lower() in ("year", "years", "time")]
    found = dim or blocks.time_dimension(array) or next(iter(named), None)
    if found not in array.dims:
        lead = (
            f"there is no dimension {dim!r}: choose"
            if dim
            else "choose the dimension of time with --dim"
        )
        raise InputError(f"{lead} from {listing(array.dims)}")
    return array, str(found)


def read_extremes(
    array: xr.DataArray,
    dim: str,
    missing: Sequence[float],
    options: dict[str, Any],
    advance: Callable[[float], Any],
) -> tuple[xr.DataArray, str]:
    """`options` are those of `block_maxima`."""

    def clean(values: Array) -> Array:
        absent = np.abs(values) >= FILL
        for code in missing:
            absent |= np.isclose(values, code, 1e-6, 0)
        return np.where(absent & ~np.isinf(values), np.nan, values)

    times = array.indexes.get(dim)
    years = len(set(times.year)) if isinstance(times, xr.CFTimeIndex) else array.sizes[dim]
    if array.size / max(array.sizes[dim], 1) * years > MAX_VALUES:
        raise InputError(f"over {MAX_VALUES:,} block extremes: use fit_gev_grid on a dask array")
    if array.sizes[dim] > 1.5 * years:
        return blocks.gridded_extremes(array, dim, **options, clean=clean, advance=advance), "year"
    if options["months"] or options["start_month"] != 1:
        raise InputError(
            f"--start-month and --months need a dated series, and {dim} is annual or has no dates"
        )
    if dim.lower() == "time" and not isinstance(times, xr.CFTimeIndex) and array.sizes[dim] > 2000:
        raise InputError("time has no dates, and too many steps to be years: give it CF units")
    advance(1)
    return array.copy(data=clean(array.to_numpy())), dim
