"""Block extremes for a grid, from NetCDF files or Zarr stores of extremes or of a dated series."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.files import readable
from bayesev.core.formatting import listing, spans
from bayesev.core.progress import progress
from bayesev.data import grid_blocks
from bayesev.data.blocks import MAX_UNDATED
from bayesev.data.cf_attributes import (
    masked,
    read_in_units,
    time_bounds,
    with_references_as_coordinates,
)
from bayesev.data.covariates import SOURCE
from bayesev.data.coverage import MIN_COVERAGE, Blocking
from bayesev.data.declustering import peaks_in_cells
from bayesev.data.grid_blocks import OBSERVED_SHARE
from bayesev.data.largest import largest_in_cells
from bayesev.data.peaks import require_one_kind
from bayesev.data.time import labels
from bayesev.data.time.timeline import NotAnnualError, Timeline, annual_years, not_annual_advice

MAX_VALUES = 1_000_000_000  # block extremes, which are held in memory


def is_netcdf(path: Path) -> bool:
    """Return whether it is a NetCDF file, by its first bytes, or a folder such as a Zarr store."""
    if not path.is_file():  # a pipe can be read only once
        return path.is_dir()
    with path.open("rb") as file:
        return file.read(4) in (b"CDF\x01", b"CDF\x02", b"CDF\x05", b"\x89HDF")


def open_grid(path: Path) -> xr.Dataset:
    """Times stay numbers, since xarray reads only some of their units."""
    if path.is_dir() and not find_spec("zarr"):
        raise InputError(f"{path.name} is a folder: to read a Zarr store, install zarr")
    try:
        with warnings.catch_warnings(action="ignore"):
            opened = xr.open_dataset(
                path,
                engine="zarr" if path.is_dir() else None,
                decode_times=False,
                decode_timedelta=False,
                cache=False,
            )
    except IndexError as error:  # SciPy's reader, at the CDF-5 format
        raise InputError(f"to read {path.name}, which is CDF-5, install netCDF4") from error
    except (OSError, ValueError, KeyError) as error:
        kind = "a Zarr store" if path.is_dir() else "NetCDF"
        raise InputError(
            f"cannot read {path.name} as {kind}: {str(error).split('. ')[0]}"
        ) from error
    for variable in opened.variables.values():  # only some of xarray's readers set this
        variable.encoding["source"] = str(path)
    # Not by xarray, which would forget a cell measure that lies in another file.
    data = with_references_as_coordinates(opened)
    data.set_close(opened.close)
    return data


class GridSeries(NamedTuple):
    """The values of a grid, in pieces that follow each other in time and may still be on disk."""

    pieces: Sequence[xr.DataArray]
    dim: str
    times: Timeline | None
    missing: Sequence[float] = ()  # fill values that the data do not declare
    annual: bool = False  # the user's word that each step is a year's extreme

    def extracted(
        self, blocking: Blocking, per_year: Any, largest: Any, window: Any
    ) -> xr.DataArray:
        """Return each cell's peaks, largest events or annual extremes."""
        pieces, dim, times, missing, annual = self
        require_one_kind(per_year, largest, window)
        if per_year is not None and (blocking.min_coverage != MIN_COVERAGE or blocking.duration):
            raise InputError(
                f"{option('per_year')} takes no {option('min_coverage')} or {option('duration')}"
            )
        if times is None and (per_year or largest):
            raise InputError(f"to tell events apart, {dim} needs dates")
        with progress("Reading", 1) as advance:
            if times is not None and largest is not None:
                return largest_in_cells(
                    pieces, dim, times, blocking, largest, window, missing, advance
                )
            if times is not None and per_year is not None:
                return peaks_in_cells(
                    pieces, dim, times, blocking, per_year, window, missing, advance
                )
            if not _is_series(pieces, dim, times, annual):
                return _annual_values(pieces, dim, times, blocking, missing).load()
            assert times is not None
            return grid_blocks.block_extremes(pieces, dim, times, blocking, missing, advance)


@contextmanager
def opened(
    paths: Any,
    variable: str | None,
    dim: str | None,
    annual: bool,
    missing: Sequence[float],
    to_units: str | None,
) -> Iterator[GridSeries]:
    """Keep NetCDF files or Zarr stores open, as one series."""
    files = [Path(path) for path in ([paths] if isinstance(paths, str | Path) else paths)]
    with ExitStack() as stack:
        sources = [stack.enter_context(open_grid(file)) for file in files]
        name, time = choose(sources[0], variable, dim)
        times = None if annual else _joined(sources, name, time)
        pieces = [data[name].transpose(*sources[0][name].dims) for data in sources]
        units = to_units or pieces[0].attrs.get("units")
        pieces = [read_in_units(piece, units) for piece in pieces]
        _require_size(pieces, time, times)
        sentence = f"Read {name} from {listing((readable(f.name) for f in files), 3)}."
        pieces[0].attrs = pieces[0].attrs | {SOURCE: sentence}
        yield GridSeries(pieces, time, times, missing, annual)


def read_grid(
    paths: Any,
    variable: str | None = None,
    *,
    dim: str | None = None,
    annual: bool = False,
    minima: bool = False,
    missing: Sequence[float] = (),
    to_units: str | None = None,
    per_year: float | None = None,
    largest: int | None = None,
    window: Any = None,
    **blocks: Any,
) -> xr.DataArray:
    """Read each cell's annual extremes, or its peaks, for `fit_gev_grid`.

    A series is read a slice at a time, so it may be far larger than the memory.

    Parameters
    ----------
    paths : path or list of paths
        NetCDF files or Zarr stores, which follow each other in time.
    variable, dim : str, optional
        The variable, and its dimension of time, if there is a choice.
    annual : bool
        Your word that each step is one year's extreme, whatever the times.
    missing : list of float
        Fill values that the files do not declare.
    to_units : str, optional
        Convert the values to these units. By default all files take those of the first.
    per_year, largest, window
        Take peaks as in `find_peaks`, or the r largest as in `block_maxima`.
    minima, **blocks
        `start_month`, `months`, `min_coverage`, `duration`, `statistic` and `fill_gaps`, as in
        `block_maxima`.

    Examples
    --------
    >>> stations.rename_axis(columns="site").stack().to_xarray().to_netcdf(tmp_path / "rain.nc")
    >>> bev.read_grid(tmp_path / "rain.nc").dims
    ('year', 'site')
    """
    blocking = Blocking().changed(Direction.of(minima), **blocks)
    with opened(paths, variable, dim, annual, missing, to_units) as series:
        return series.extracted(blocking, per_year, largest, window).load()


def choose(data: xr.Dataset, name: str | None, dim: str | None) -> tuple[str, str]:
    """Return the variable, and its dimension of time."""
    names = [
        str(key)
        for key, array in data.data_vars.items()
        if array.dtype.kind in "fiu" and array.ndim and not str(key).endswith(("_bnds", "_bounds"))
    ]
    widest = [key for key in names if data[key].ndim == max(data[other].ndim for other in names)]
    if name not in names and (name or len(widest) != 1):
        lead = (
            f"there is no variable {name!r}: choose"
            if name
            else f"choose with {option('variable')}"
        )
        raise InputError(f"{lead} from {listing(names, 40)}")
    array = data[name or widest[0]]
    if (time := dim or grid_blocks.time_dimension(array)) not in array.dims:
        lead = (
            f"there is no dimension {dim!r}: choose"
            if dim
            else f"choose the time with {option('dim')}"
        )
        raise InputError(f"{lead} from {listing(array.dims)}")
    return str(array.name), str(time)


def _times(data: xr.Dataset, name: str, dim: str) -> Timeline | None:
    return labels.times_of(data[name], dim, time_bounds(data, dim))


def _joined(sources: Sequence[xr.Dataset], name: str, dim: str) -> Timeline | None:
    """Return the times of all the files, which must hold the same cells."""
    first = sources[0][name]
    places = [key for key in first.dims if key != dim] + [
        key
        for key, each in sources[0].variables.items()
        if (key in first.coords or "cf_role" in each.attrs) and each.ndim and dim not in each.dims
    ]
    for data in sources[1:]:
        if name not in data or set(data[name].dims) != set(first.dims):
            problem = f"has no {name} over {listing(first.dims)}"
        elif not all(
            (key in data or key in data.dims)
            and data[key].variable.equals(sources[0][key].variable)
            for key in places
        ):
            problem = "is on another grid, or lists other stations"
        else:
            continue
        raise InputError(f"{_file_of(data)} {problem}, unlike the first")
    timelines = [_times(data, name, dim) for data in sources]
    parts = [times for times in timelines if times is not None]
    if len(parts) < len(timelines):
        return None
    in_order = sorted(zip(parts, sources), key=lambda pair: pair[0].seconds.min())
    for (earlier, one), (later, other) in pairwise(in_order):
        if (is_shared := np.isin(later.seconds, earlier.seconds)).any():
            raise InputError(
                f"{_file_of(one)} and {_file_of(other)} both hold the years "
                f"{spans(later.years()[is_shared])}: cut those from one, as by cdo selyear or "
                "xarray's sel"
            )
    return Timeline.joined(parts)


def _file_of(data: xr.Dataset) -> str:
    return Path(next(iter(data.variables.values())).encoding["source"]).name


def _require_size(pieces: Sequence[xr.DataArray], dim: str, times: Timeline | None) -> None:
    years = sum(piece.sizes[dim] for piece in pieces) if times is None else times.year_count
    if pieces[0].size / max(pieces[0].sizes[dim], 1) * years > MAX_VALUES:
        raise InputError(f"over {MAX_VALUES:,} block extremes: use fit_gev_grid on a dask array")


def _is_series(
    pieces: Sequence[xr.DataArray], dim: str, times: Timeline | None, annual: bool
) -> bool:
    """Return whether it has several steps a year. `annual` is the user's word that it has not."""
    steps = sum(piece.sizes[dim] for piece in pieces)
    if times is None:
        if not annual and (steps > MAX_UNDATED or dim.lower().startswith(("day", "month", "hour"))):
            raise InputError(
                f"{dim} has {steps:,} steps and no dates: give it CF units or, if each step is a "
                f"year's extreme, say so with {option('annual', True)}"
            )
        return False
    try:
        annual_years(times)
    except NotAnnualError as error:
        if times.grain == "year" or steps < 1.5 * times.year_count:
            raise InputError(f"along {dim} {error}. {not_annual_advice()}") from None
        return True
    return False


def _annual_values(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline | None,
    blocking: Blocking,
    missing: Sequence[float],
) -> xr.DataArray:
    """Join pieces that already hold one extreme a year, and label them by year."""
    if blocking.months or blocking.start_month != 1 or blocking.duration:
        names = listing(map(option, ("start_month", "months", "duration")))
        raise InputError(f"{names} need a dated series, and {dim} is annual or has no dates")
    first = masked(pieces[0].isel({dim: slice(0)}))
    values = xr.Variable.concat([masked(piece, missing).variable for piece in pieces], dim)
    coords = {key: each for key, each in first.coords.items() if dim not in each.dims}
    if all(OBSERVED_SHARE in piece.coords for piece in pieces):
        coords[OBSERVED_SHARE] = xr.Variable.concat(
            [piece[OBSERVED_SHARE].variable for piece in pieces], dim
        )
    array = xr.DataArray(values, coords, name=first.name, attrs=first.attrs).rename({dim: "year"})
    if methods := array.attrs.get("cell_methods"):
        array.attrs["cell_methods"] = re.sub(rf"\b{re.escape(dim)} *:", "year:", str(methods))
    return array if times is None else array.assign_coords(year=annual_years(times))
