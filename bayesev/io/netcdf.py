"""Block extremes for a grid, from NetCDF files or Zarr stores of extremes or of a dated series."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data import grid_blocks as fields
from bayesev.data.coverage import Blocking
from bayesev.data.fill_values import masked
from bayesev.data.grid_peaks import sliced_peaks
from bayesev.data.time import labels
from bayesev.data.time.timeline import NotAnnualError, Timeline, annual_years, not_annual_advice
from bayesev.io.read import MAX_UNDATED
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

MAX_VALUES = 1_000_000_000  # block extremes, which are held in memory


def open_grid(path: Path) -> xr.Dataset:
    """Times stay numbers, since xarray reads only some of their units."""
    if path.is_dir() and not find_spec("zarr"):
        raise InputError(f"{path.name} is a folder: to read a Zarr store, install zarr")
    try:
        with warnings.catch_warnings(action="ignore"):
            return xr.open_dataset(
                path,
                engine="zarr" if path.is_dir() else None,
                decode_times=False,
                decode_timedelta=False,
                decode_coords="all",
                cache=False,
            )
    except (OSError, ValueError, KeyError) as error:
        kind = "a Zarr store" if path.is_dir() else "NetCDF"
        raise InputError(
            f"cannot read {path.name} as {kind}: {str(error).split('. ')[0]}"
        ) from error


def require_not_an_input(target: Path, name: str) -> None:
    """With `grid *.nc` and no output, the last of the inputs would stand in its place."""
    with suppress(InputError, FileNotFoundError), open_grid(target) as data:
        if name not in data or "bayesev_format" in data.attrs:
            return
        raise FileExistsError(
            f"will not write to {target}, which holds {name}: name an output last"
        )


def choose(data: xr.Dataset, name: str | None, dim: str | None) -> tuple[str, str]:
    """The variable, and its dimension of time."""
    names = [
        str(key)
        for key, array in data.data_vars.items()
        if array.dtype.kind in "fiu" and array.ndim and not str(key).endswith(("_bnds", "_bounds"))
    ]
    widest = [key for key in names if data[key].ndim == max(data[other].ndim for other in names)]
    if name not in names and (name or len(widest) != 1):
        lead = f"there is no variable {name!r}: choose" if name else "choose with --variable"
        raise InputError(f"{lead} from {listing(names, 40)}")
    array = data[name or widest[0]]
    if (found := dim or fields.time_dimension(array)) not in array.dims:
        lead = f"there is no dimension {dim!r}: choose" if dim else "choose the time with --dim"
        raise InputError(f"{lead} from {listing(array.dims)}")
    return str(array.name), str(found)


def _times(data: xr.Dataset, name: str, dim: str) -> Timeline | None:
    stated = (data[dim].attrs | data[dim].encoding).get("bounds") if dim in data.coords else None
    names = [stated, f"{dim}_bnds", f"{dim}_bounds"]
    bounds = next((data[key].transpose(dim, ...) for key in names if key in data.variables), None)
    return labels.times_of(data[name], dim, bounds)


def _joined(sources: Sequence[xr.Dataset], name: str, dim: str) -> Timeline | None:
    """The times of all the files, which must hold the same cells in the same units."""
    first = sources[0][name]
    for data in sources[1:]:
        if name not in data or set(data[name].dims) != set(first.dims):
            problem = f"has no {name} over {listing(first.dims)}"
        elif data[name].attrs.get("units") != first.attrs.get("units"):
            problem = f"has {name} in other units"
        elif not all(
            data[key].variable.equals(sources[0][key].variable) for key in first.dims if key != dim
        ):
            problem = "is on another grid"
        else:
            continue
        raise InputError(
            f"{Path(data.encoding.get('source', '')).name} {problem}, unlike the first"
        )
    found = [_times(data, name, dim) for data in sources]
    parts = [times for times in found if times is not None]
    if len(parts) < len(found):
        return None
    if len({times.calendar for times in parts}) > 1:
        raise InputError(
            f"the files have different calendars: {listing(t.calendar for t in parts)}"
        )
    bounds = [times.bounds for times in parts if times.bounds is not None]
    if 0 < len(bounds) < len(parts):
        raise InputError(f"only some of the files have bounds for {dim}")
    seconds = np.concatenate([times.seconds for times in parts])
    grain = "time" if len({times.grain for times in parts}) > 1 else parts[0].grain
    return replace(
        parts[0], seconds=seconds, grain=grain, bounds=np.vstack(bounds) if bounds else None
    )


def read_extremes(
    sources: Sequence[xr.Dataset],
    name: str,
    dim: str,
    blocking: Blocking,
    missing: Sequence[float],
    annual: bool,
    advance: Callable[[float], Any],
    peaks: Mapping[str, Any] = {},
) -> tuple[xr.DataArray, str]:
    """The extremes, and their dimension. `annual` is the user's word that each value is one.

    `peaks` has the number a year and the window, to take those in place of block extremes.
    """
    times = None if annual else _joined(sources, name, dim)
    pieces = [data[name].transpose(*sources[0][name].dims) for data in sources]
    steps, years = sum(piece.sizes[dim] for piece in pieces), None
    blocks = steps if times is None else len(np.unique(times.years()))
    if pieces[0].size / max(pieces[0].sizes[dim], 1) * blocks > MAX_VALUES:
        raise InputError(f"over {MAX_VALUES:,} block extremes: use fit_gev_grid on a dask array")
    if peaks:
        if times is None:
            raise InputError(f"peaks need dates along {dim}")
        clean = partial(masked, missing=missing)
        return sliced_peaks(pieces, dim, times, blocking, clean, advance, **peaks), "peak"
    if times is not None:
        try:
            years = annual_years(times)
        except NotAnnualError as error:
            if times.grain == "year" or steps < 1.5 * blocks:
                raise InputError(f"along {dim} {error}. {not_annual_advice()}") from None
            extremes = fields.sliced_extremes(
                pieces, dim, times, blocking, lambda part: masked(part, missing), advance
            )
            return extremes, "year"
    elif not annual and (steps > MAX_UNDATED or dim.lower().startswith(("day", "month", "hour"))):
        raise InputError(
            f"{dim} has {steps:,} steps and no dates: give it CF units or, if each step is a "
            "year's extreme, say so with --annual"
        )
    if blocking.months or blocking.start_month != 1:
        raise InputError(
            f"--start-month and --months need a dated series, and {dim} is annual or has no dates"
        )
    first = masked(pieces[0].isel({dim: slice(0)}))
    parts = [masked(piece, missing).variable for piece in pieces]
    coords = {key: c for key, c in first.coords.items() if dim not in c.dims}
    array = xr.DataArray(xr.Variable.concat(parts, dim), coords, name=name, attrs=first.attrs)
    array.encoding = {key: value for key, value in first.encoding.items() if key == "grid_mapping"}
    advance(1)
    if years is None:
        return array, dim
    return array.rename({dim: "year"}).assign_coords(year=years), "year"
