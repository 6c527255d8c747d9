"""`fit_gev_grid`: the exact posterior in every cell of a labelled array."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import ImproperPosteriorError, InputError, option
from bayesev.core.formatting import listing
from bayesev.core.progress import progress as show_progress
from bayesev.core.storage import FORMAT_VERSION
from bayesev.core.threads import cores, finish_lazy_imports
from bayesev.data import grid_blocks
from bayesev.data.cf_attributes import masked, read_in_units
from bayesev.data.covariates import SOURCE, Terms
from bayesev.data.coverage import Blocking
from bayesev.data.grid_blocks import CellFunction, over_cells
from bayesev.data.largest import SEPARATION
from bayesev.data.peaks import require_one_kind
from bayesev.data.record import Metadata, Record
from bayesev.data.scenario import Climate
from bayesev.gev.options import (
    BLOCKING,
    BLOCKS,
    GRID,
    LARGEST,
    PEAKS,
    FitOptions,
    picked,
    refuse_given,
    takes_options,
    without,
)
from bayesev.gev.posterior import covariates_in, specify
from bayesev.gev.prepare import years_in
from bayesev.gev.risk import checked_periods
from bayesev.gev.screening.policy import require_policy
from bayesev.grid import dataset
from bayesev.grid.cells import fit_blocks, fit_largest_of, fit_peaks_of
from bayesev.grid.inputs import Cells, cells_of_series, read_cells, read_climates
from bayesev.grid.task import Climates, Task
from bayesev.io.netcdf import GridSeries, opened

_BATCH = 32  # cells whose draws fit in the processor's cache


@takes_options(GRID)
def fit_gev_grid(
    array: xr.DataArray | str | Path | Sequence[str | Path],
    dim: str | None = None,
    periods: Sequence[float] = (100,),
    *,
    quantiles: Sequence[float] = (0.025, 0.5, 0.975),
    at: Mapping[str, float] | float | None = None,
    versus: Mapping[str, float] | float | None = None,
    event_year: int | None = None,
    member: str | None = None,
    variable: str | None = None,
    annual: bool = False,
    missing: Sequence[float] = (),
    to_units: str | None = None,
    threads: int | None = None,
    progress: Callable[[int], object] | None = None,
    **options: Unpack[FitOptions],
) -> xr.Dataset:
    """Summarise the GEV posterior of each cell's block extremes or peaks. xi > 0 is a heavy tail.

    A dask array gives a lazy result. A cell's numbers depend on its own values alone, whatever the
    chunks or threads. A cell that `fit_gev` would refuse gets NaN and a status. All the cells share
    any covariates, whose names are "year" or a coordinate.

    Parameters
    ----------
    array : xarray.DataArray, or one or more paths
        Block extremes along `dim`, by default "year"; NaNs are missing blocks. Or the result of
        ``find_peaks(series, per_year=)`` or of ``block_maxima(series, largest=)``. Or a dated
        series, with the options that say what to take from it.
    periods : list of float
    quantiles : list of float
        From 0.001 to 0.999. Any beyond 0.02 or 0.98 makes the fit about eight times slower.
    at, versus : dict, optional
        The covariates of the levels, by default the last year's; and of a climate to compare with.
        A year stands for the covariates of that year.
    event_year : int, optional
        Attribute each cell's extreme of this year, whose covariates are then the default `at`.
    member : str, optional
        The dimension of an ensemble's members, which are then pooled in each cell.
    variable, annual, missing, to_units
        For files, as in `read_grid`.
    threads : int, optional
        By default one for each core; with dask, one for each chunk.
    progress : callable, optional
        Called with the number of cells just finished, unless the array is dask's.

    Returns
    -------
    xarray.Dataset
        `mu`, `tau` and `xi` by quantile, `return_level` by period and quantile,
        `predictive_level` by period, `mu_mle`, `tau_mle`, `xi_mle`, `tv_distance`, the rank
        correlation with time `trend` and its `trend_p`,
        the count `n`, and `status`. Status 0 is a good fit; 1 to 7 and 17 have no
        results; the rest have a caveat. CF attributes name them. Covariates give slopes in place of
        the MLE and the distance. `versus` adds `probability_ratio`, `intensity_change` and
        `percent_change`, for the event of each period in the climate `at`. `event_year` adds
        `event_period`, `event_ratio` and `event_change`.

    See Also
    --------
    block_maxima, find_peaks, plot_grid

    Examples
    --------
    >>> import xarray as xr
    >>> array = xr.DataArray([port_pirie, 0 * port_pirie], dims=["site", "year"])
    >>> result = bev.fit_gev_grid(array, "year", [100])
    >>> result.return_level.sel(period=100, quantile=0.5).values.round(1), result.status.values
    (array([4.7, nan]), array([0, 2], dtype=int8))
    """
    require_policy(options["suspects"])
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    model = specify(options)
    model.prior.require_only_shape("a grid")
    if model.prior.tail_index > 0.99:
        raise ImproperPosteriorError(
            f"g grows with xi, too fast for short cells: give {option('xi_bounds')}"
        )
    model.prior.table  # noqa: B018  (made once here, not in every worker)
    with ExitStack() as files:
        source: xr.DataArray | GridSeries = array  # type: ignore[assignment]
        if isinstance(array, str | Path | list | tuple):
            source = files.enter_context(opened(array, variable, dim, annual, missing, to_units))
        elif isinstance(array, xr.DataArray) and (to_units or len(missing)):
            source = masked(read_in_units(array, to_units), missing)
        cells, options, like = _cells_to_fit(source, dim, member, options)
        climates, used = read_climates(
            cells.axis.described(
                units=like.attrs.get("units"), first_units=like.attrs.get("first_units")
            ),
            covariates_in(options),
            model.terms,
            at,
            versus,
            event_year,
            options["suspects"],
        )
        used &= ~cells.in_years(years_in(options["leave_out"]))
        task = Task(
            model=model,
            climates=climates,
            periods=_read_periods(periods),
            quantiles=_read_quantiles(quantiles),
            options=_options_of_a_cell(options, cells, model.terms, climates, used),
            axis=_as_extremes(cells.axis, like, model.terms),
            used=used,
            finds_peaks=options["per_year"] is not None,
        )
        results = _fit_all(task, cells, threads, progress)
    return dataset.described(results, task, like).assign_attrs(_attributes(task, like))


def _cells_to_fit(
    source: xr.DataArray | GridSeries, dim: str | None, member: str | None, options: FitOptions
) -> tuple[Cells, FitOptions, xr.DataArray]:
    """Return the cells, the options still to be applied, and an array with their attributes."""
    direction = Direction.of(options["minima"])
    events: tuple[Any, Any, Any] = options["per_year"], options["largest"], options["window"]
    extraction = *BLOCKING, "per_year", "largest", "window"
    if not isinstance(source, GridSeries) and picked(options, extraction):
        source = GridSeries([source], *grid_blocks.dated_dimension(source, None))
    if isinstance(source, GridSeries):
        blocking = Blocking().changed(direction, **picked(options, BLOCKING))
        kind = PEAKS if events[0] else LARGEST if events[1] else BLOCKS
        refuse_given(options, kind)
        # Events that are to follow the covariates can be chosen only cell by cell.
        follows = kind != BLOCKS and covariates_in(options) and not (member or blocking.duration)
        if follows and source.times is not None:
            require_one_kind(*events)
            attrs = grid_blocks.kept_attributes(source.pieces[0], blocking)
            attrs |= grid_blocks.attributes(None, blocking)
            like = source.pieces[0].drop_attrs(deep=False).assign_attrs(attrs)
            return cells_of_series(source, blocking), without(options, BLOCKING), like
        source = source.extracted(blocking, *events)
        dim = None
    cells = read_cells(source, dim or "year", direction, member)
    options = without(options, extraction)
    refuse_given(options, {fit_peaks_of: PEAKS, fit_largest_of: LARGEST}.get(cells.fit, BLOCKS))
    return cells, options, source


def _options_of_a_cell(
    options: FitOptions, cells: Cells, terms: Terms, climates: Climates, used: Array
) -> FitOptions:
    """Return the options with the covariates as they were read, and the years that are not used."""
    columns: Mapping[str, Any] = climates.by_block
    if cells.fit not in (fit_blocks, fit_largest_of):  # whose records have a row for each year
        columns = {name: pd.Series(each, cells.years).dropna() for name, each in columns.items()}
    own: Any = {part: {name: columns[name] for name in names} for part, names in terms.items()}
    is_masked = cells.fit is fit_blocks or cells.years is None
    return options | own | {"leave_out": None if is_masked else cells.years[~used]}  # type: ignore[index]


def _as_extremes(axis: Record, like: xr.DataArray, terms: Terms) -> Record:
    """Return the axis as a record that `prepare` takes for annual extremes, with no more checks."""
    units = like.attrs.get("units")
    # The offsets have been converted already, whatever units their names end in.
    converted = tuple((name, units) for name in terms.get("offset", ()) if units)
    metadata = Metadata(
        str(like.name), units, annual=True, is_extracted=True, column_units=converted
    )
    return Record(axis.values, axis.times, metadata, blocking=axis.blocking)


def _fit_all(
    task: Task, cells: Cells, threads: int | None, progress: Callable[[int], object] | None
) -> xr.Dataset:
    """Fit every cell, in threads or lazily, and return the bare results."""
    pieces, dim, _, missing, _ = cells.series
    is_lazy = cells.values.chunks is not None
    finish_lazy_imports()
    with show_progress(
        "Fitting the cells", cells.values.size // cells.values.sizes[dim]
    ) as advance:
        function = partial(
            _in_batches,
            partial(cells.fit, task),
            threads or (1 if is_lazy else cores()),
            None if is_lazy else progress or advance,
        )
        results = over_cells(function, pieces, dim, task.shapes, cells.coordinates, missing)
    return results.drop_vars(["mildest", *SEPARATION], errors="ignore")


def _read_periods(periods: Any) -> Array:
    if not (axis := np.atleast_1d(checked_periods(periods))).size:
        raise InputError("periods must hold at least one return period")
    return axis


def _read_quantiles(quantiles: Any) -> Array:
    axis = np.atleast_1d(as_floats(quantiles, "quantiles"))
    if axis.ndim > 1 or not axis.size or not np.all((axis >= 0.001) & (axis <= 0.999)):
        raise InputError(
            f"quantiles must be a list of numbers from 0.001 to 0.999, not {quantiles}"
        )
    return axis


def _in_batches(
    fit: CellFunction, threads: int | None, progress: Callable[[int], Any] | None, *arrays: Array
) -> dict[str, Array]:
    """Fit the rows of the arrays a batch at a time, and join the results."""
    count = len(arrays[0])
    results = dict[str, Array]()
    batches = [slice(start, start + _BATCH) for start in range(0, max(count, 1), _BATCH)]
    with ThreadPoolExecutor(threads) as pool:
        fitted = pool.map(lambda rows: fit(*(array[rows] for array in arrays)), batches)
        for rows, batch in zip(batches, fitted):
            for name, values in batch.items():
                if name not in results:
                    results[name] = np.empty((count, *values.shape[1:]))
                results[name][rows] = values
            if progress:
                progress(len(batch["status"]))
    return results


def _attributes(task: Task, values: xr.DataArray) -> dict[str, Any]:
    """Return the global attributes of a grid's result."""
    prior = task.model.prior
    direction = task.direction
    source = [values.attrs.get(SOURCE), *task.climates.source]
    kind = "peaks" if "peaks" in values.attrs or task.finds_peaks else direction
    attrs = {
        "Conventions": "CF-1.11",
        "title": f"Levels from the {kind} of {values.name or 'a grid'}",
        "variable": None if values.name is None else str(values.name),
        "bayesev_format": FORMAT_VERSION,
        "minima": int(direction is Direction.MINIMA),
        "prior": prior.name,
        "xi_lower": prior.lower,
        "xi_upper": prior.upper,
        "season": values.attrs.get("season"),
        "at": _in_words(task.climates.at),
        "versus": _in_words(task.climates.versus),
        "event_year": task.climates.event_year,
        "censored_at": None if task.censor == -np.inf else direction.mirror(task.censor),
        "source": " ".join(filter(None, source)) or None,
    }
    return {key: value for key, value in attrs.items() if value is not None}


def _in_words(climate: Climate | None) -> str | None:
    if not climate:
        return None
    values = listing(f"{name} = {value:.6g}" for name, value in climate.items())
    if climate.changes:
        return f"{values}, a climate {climate.label}"
    return f"{values}, the climate of {climate.label}" if climate.notes else values
