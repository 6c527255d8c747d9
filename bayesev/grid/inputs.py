"""Check a grid's array, and read its axis of time and the covariates that its cells share."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing
from bayesev.core.notes import noted, warn
from bayesev.data import coverage, grid_blocks
from bayesev.data.blocks import annual_extremes
from bayesev.data.cf_attributes import require_one_version, stated_extremes
from bayesev.data.covariates import (
    SOURCE,
    YEARS_LACKING,
    Parts,
    Terms,
    named_columns,
    read_covariates,
)
from bayesev.data.coverage import Blocking
from bayesev.data.grid_blocks import OBSERVED_SHARE
from bayesev.data.largest import SEPARATION
from bayesev.data.observations import Observations
from bayesev.data.record import Metadata, Record
from bayesev.data.scenario import Course, Scenario
from bayesev.data.time.labels import times_of
from bayesev.data.time.timeline import Timeline
from bayesev.gev.options import Suspects
from bayesev.gev.regression import require_enough
from bayesev.gev.result import read_at
from bayesev.gev.screening.policy import screen_covariates
from bayesev.grid.cells import Declustering, fit_blocks, fit_largest_of, fit_peaks_of, fit_series_of
from bayesev.grid.dataset import RESULTS
from bayesev.grid.task import Climates
from bayesev.io.netcdf import GridSeries
from bayesev.io.objects import columns_of, described_by

MAX_BLOCKS = 100_000


class Cells(NamedTuple):
    """A grid's values, with the function that fits a batch of them."""

    fit: Callable[..., dict[str, Array]]  # of a task, the values and the `coordinates`
    series: GridSeries
    axis: Record  # a row of 0 for each year, to which covariates are joined as to one site's record
    coordinates: Sequence[xr.DataArray] = ()

    @property
    def values(self) -> xr.DataArray:
        return self.series.pieces[0]

    @property
    def years(self) -> Array | None:
        return None if self.axis.times is None else self.axis.times.years()

    def in_years(self, years: list[int]) -> Array:
        """Return a mask of the axis."""
        known = np.full(len(self.axis), np.nan) if self.years is None else self.years
        if len(absent := np.setdiff1d(years, known)):
            raise InputError(f"the grid has no {listing(absent)}, so it cannot be left out")
        return np.isin(known, years)


def cells_of_series(series: GridSeries, blocking: Blocking) -> Cells:
    """Return cells whose events are still to be chosen."""
    assert series.times is not None
    order, plan = grid_blocks.ordered(series.times, series.dim, blocking)
    coverage.require_season(plan)
    grid_blocks.warn_of_running_totals(series.pieces[0], series.dim, series.times)
    fit = partial(fit_series_of, series.times[order], plan, order)
    return Cells(fit, series, _axis_of(plan.years, blocking.direction))


def _axis_of(years: Array, direction: Direction) -> Record:
    blocking = Blocking(direction=direction)
    return Record(np.zeros(len(years)), Timeline.of_years(years), blocking=blocking)


def read_cells(array: xr.DataArray, dim: str, direction: Direction, member: str | None) -> Cells:
    """Return the cells of an array of block extremes, of peaks or of the largest events."""
    are_peaks = "peaks" in getattr(array, "attrs", {})
    _check(array, dim := "peak" if are_peaks else dim)
    if not isinstance(array.dtype, np.dtype):  # one of pandas'
        array = array.copy(data=as_floats(array.to_numpy(), "the array"))
    if are_peaks:
        if member is not None:
            raise InputError(
                "each member's peaks have a threshold of their own, so they cannot be pooled"
            )
        return _of_peaks(array, direction)
    along = {name: each for name, each in array.coords.items() if each.dims == (dim,)}
    units = tuple((str(name), each.units) for name, each in along.items() if "units" in each.attrs)
    metadata = described_by(Metadata(bare=True, column_units=units), array.attrs)
    axis = Record(
        np.zeros(array.sizes[dim]),
        times_of(array, dim),
        metadata,
        labels=array.indexes.get(dim),
        column=columns_of(along),
    )
    axis = annual_extremes(axis.blocked(direction is Direction.MINIMA))[0]
    _check_cell_methods(array, dim, direction)
    has_shares = OBSERVED_SHARE in array.coords and axis.times is not None
    is_ranked = "largest" in array.attrs and "rank" in array.dims
    if member is None and not is_ranked:
        shares = [array[OBSERVED_SHARE]] if has_shares else []
        return Cells(fit_blocks, GridSeries([array], dim, None), axis, shares)
    if member is not None:
        if member not in array.dims or member == dim:
            raise InputError(
                f"there is no dimension {member!r} of members: there are {listing(array.dims)}"
            )
        axis = axis.take(np.tile(np.arange(len(axis)), array.sizes[member]))
    # All of a cell's values go along one dimension: member by member, then year by year.
    dims = [name for name in (member, dim, "rank" if is_ranked else None) if name is not None]
    coords = {name: each for name, each in array.coords.items() if not set(dims) & set(each.dims)}
    values = xr.DataArray(array.variable.stack(values_=dims), coords, name=array.name)
    others = (
        [xr.DataArray(array[OBSERVED_SHARE].broadcast_like(array).variable.stack(values_=dims))]
        if has_shares
        else []
    )
    if is_ranked and has_shares and set(SEPARATION) <= set(array.coords):
        others += [
            array[name].median(member).round(6) if member else array[name] for name in SEPARATION
        ]
    values.attrs = array.attrs
    fit = fit_largest_of if is_ranked else fit_blocks
    return Cells(fit, GridSeries([values], "values_", None), axis, others)


def _check_cell_methods(array: xr.DataArray, dim: str, direction: Direction) -> None:
    """Refuse a file's minima as maxima. Arithmetic keeps the attribute, so others only warn."""
    is_as_read = SOURCE in array.attrs or "source" in array.encoding
    stated = stated_extremes(array, dim, "time" if is_as_read else dim)
    if stated in (None, direction):
        return
    minima = option("minima", True)
    problem = (
        f"cell_methods says that the values are {stated}, not {direction}: "
        f"{direction.pick(f'give {minima}', f'leave {minima} out')} or, if that attribute is out "
        "of date, delete it"
    )
    if is_as_read and direction is Direction.MAXIMA:
        raise InputError(f"the attribute {problem}")
    warn([noted("cell_methods", f"The attribute {problem}.")])


def _of_peaks(peaks: xr.DataArray, direction: Direction) -> Cells:
    if peaks.attrs["peaks"] != direction:
        raise InputError(f"these are the peaks of {peaks.attrs['peaks']}: set minima= to match")
    if lost := {*Declustering._fields, "coverage_year"} - set(peaks.coords):
        raise InputError(f"the peaks lack the coordinate {listing(sorted(lost))}: find them again")
    axis = _axis_of(peaks["coverage_year"].dropna("peak").to_numpy().astype(int), direction)
    coordinates = [peaks[name] for name in Declustering._fields]
    return Cells(fit_peaks_of, GridSeries([peaks], "peak", None), axis, coordinates)


def _check(array: xr.DataArray, dim: str) -> None:
    """Refuse an array that cannot be fitted along `dim`."""
    if not isinstance(array, xr.DataArray):
        choices = (
            f": choose one of {listing(array.data_vars, 30)}"
            if isinstance(array, xr.Dataset)
            else ""
        )
        raise InputError(f"expected a DataArray, not a {type(array).__name__}{choices}")
    require_one_version(array)
    if dim not in array.dims:
        raise InputError(f"there is no dimension {dim!r}: there are {listing(array.dims)}")
    if array.dtype.kind not in "fiu":
        raise InputError(f"the array must hold real numbers, not {array.dtype}")
    if not array.sizes[dim]:
        raise InputError(f"{dim} has no blocks")
    if array.sizes[dim] > MAX_BLOCKS:
        raise InputError(f"{dim} has {array.sizes[dim]:,} blocks, and the limit is {MAX_BLOCKS:,}")
    if taken := {"period", "quantile", *RESULTS} & (set(array.coords) | set(array.dims)) - {dim}:
        raise InputError(f"the result needs the name {listing(taken)}: rename that coordinate")


def read_climates(
    axis: Record,
    parts: Parts,
    terms: Terms,
    at: Any,
    versus: Any,
    event_year: int | None,
    suspects: Suspects,
) -> tuple[Climates, Array]:
    """`axis` has a row for each block. With a mask of those whose covariates can be used."""
    for part, columns in parts.items():
        for name, column in named_columns(part, columns):
            if np.ndim(column) > 1:
                raise InputError(f"the covariate {name!r} must vary over the years alone")
    blocks = Observations.of(axis, axis.direction)
    covariates = read_covariates(parts, axis, blocks.years, is_series=False)
    every_block = blocks
    blocks = covariates.joined_to(blocks)
    require_enough(blocks, terms)
    kept, notes = screen_covariates(blocks, suspects)
    if event_year is not None:
        if versus is None:
            raise InputError(f"{option('event_year')} needs another climate, {option('versus')}")
        if blocks.years is None or np.sum(blocks.years == event_year) != 1:
            raise InputError(
                f"the grid and its covariates do not have the event's year, {event_year}, just once"
            )
    scenario = Scenario(
        list(blocks.covariates),
        lambda name: Course.of(blocks, name, blocks.climates.get(name)),
        covariates.source,
    )
    now = scenario.latest(None if event_year is None else {"year": event_year})
    now = now if at is None else scenario.stated(at, now)
    then = None if versus is None else scenario.versus(versus, now)
    for climate in filter(None, (now, then)):
        if any(value.ndim for value in read_at(climate, scenario.names).values()):
            raise InputError(
                f"on a grid, {option('at')} and {option('versus')} give each covariate one number"
            )
    lacking = [note for note in blocks.metadata.notes if note.code == YEARS_LACKING]
    warn([*lacking, *notes, *scenario.cautions(set(scenario.names), now, then)])
    source = [*dict.fromkeys(covariates.source), *(note.text for note in lacking)]
    by_block = {
        name: pd.Series(column, blocks.rows).reindex(every_block.rows).to_numpy()
        for name, column in blocks.covariates.items()
    }
    return Climates(source, by_block, now, then, event_year), np.isin(every_block.rows, kept.rows)
