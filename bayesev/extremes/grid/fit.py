"""`fit_gev_grid`: the exact posterior in every cell of a labelled array."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.cells import CellFunction, over_cells
from bayesev.data.covariates import SOURCE, year_standing_for
from bayesev.data.extraction import censoring_level, pick_side
from bayesev.data.grid_events import SEPARATION
from bayesev.extremes.grid import dataset
from bayesev.extremes.grid.blocks import fit_blocks
from bayesev.extremes.grid.climates import read_climates
from bayesev.extremes.grid.inputs import read_cells
from bayesev.extremes.grid.largest import fit_largest
from bayesev.extremes.grid.peaks import fit_peaks
from bayesev.extremes.grid.task import Task
from bayesev.extremes.inputs import years_in
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.risk import checked_periods
from bayesev.extremes.screening.suspects import Suspects, require_policy
from bayesev.numerics.threads import cores
from bayesev.results.direction import Direction
from bayesev.results.storage import FORMAT_VERSION
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import ImproperPosteriorError, InputError
from bayesev.utils.formatting import listing
from bayesev.utils.progress import progress as show_progress
from bayesev.utils.spelling import option

_FITS: dict[str, CellFunction] = {"blocks": fit_blocks, "peaks": fit_peaks, "largest": fit_largest}
_BATCH = 32  # cells whose draws fit in the processor's cache


def fit_gev_grid(
    array: xr.DataArray,
    dim: str = "year",
    periods: Sequence[float] = (100,),
    *,
    quantiles: Sequence[float] = (0.025, 0.5, 0.975),
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    at: Mapping[str, float] | float | None = None,
    versus: Mapping[str, float] | float | None = None,
    event_year: int | None = None,
    leave_out: Any = None,
    member: str | None = None,
    prior: PriorLike = "reference",
    xi_bounds: Bounds | None = None,
    minima: bool = False,
    censor_below: float | None = None,
    censor_above: float | None = None,
    floor: float | None = None,
    suspects: Suspects = "refuse",
    threads: int | None = None,
    progress: Callable[[int], Any] | None = None,
) -> xr.Dataset:
    """Summarise the GEV posterior of each cell's block extremes or peaks. xi > 0 is a heavy tail.

    A dask array gives a lazy result. A cell's numbers depend on its own values alone, whatever the
    chunks or threads.

    Parameters
    ----------
    array : xarray.DataArray
        Block extremes along `dim`; NaNs are missing blocks. Or the result of
        ``find_peaks(series, per_year=)`` or of ``block_maxima(series, largest=)``.
    periods : list of float
    quantiles : list of float
        From 0.001 to 0.999. Any beyond 0.02 or 0.98 makes the fit about eight times slower.
    location, scale, proportional : str, list of str, dict or DataFrame, optional
        Covariates that all cells share, as in `fit_gev`. A name is "year" or a coordinate.
    at, versus : dict, optional
        The covariates of the levels, by default the last year's; and of a climate to compare with.
        A year stands for the covariates of that year.
    event_year : int, optional
        Attribute each cell's extreme of this year, whose covariates are then the default `at`.
    member : str, optional
        The dimension of an ensemble's members, which are then pooled in each cell.
    prior, xi_bounds, minima, censor_below, censor_above, floor, suspects, leave_out
        As in `fit_gev`. A cell that `fit_gev` would refuse gets NaN and a status.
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
    require_policy(suspects)
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    direction = Direction.of(minima)
    cells = read_cells(array, dim, direction, member)
    parts = {"location": location, "scale": scale, "proportional": proportional}
    model = specify(prior, xi_bounds, parts)
    model.prior.require_only_shape("a grid")
    if model.prior.tail_index > 0.99:
        raise ImproperPosteriorError(
            f"g grows with xi, too fast for short cells: give {option('xi_bounds')}"
        )
    model.prior.table  # noqa: B018  (made once here, not in every worker)
    censor = _read_censoring(
        pick_side(direction, censor_below, censor_above), direction, cells.kind != "blocks"
    )
    if cells.kind == "peaks" and cells.years is None and (model.terms or years_in(leave_out)):
        raise InputError(
            "these peaks have no years, as those of an earlier release: find them again"
        )
    climates, used = read_climates(cells.axis, parts, model.terms, at, versus, event_year, suspects)
    task = Task(
        model=model,
        climates=climates,
        periods=_read_periods(periods),
        quantiles=_read_quantiles(quantiles),
        direction=direction,
        censor=censor,
        floor=floor,
        suspects=suspects,
        units=cells.values.attrs.get("units"),
        years=cells.years,
        used=used & ~cells.in_years(years_in(leave_out)),
    )
    is_lazy = cells.values.chunks is not None
    with show_progress("Fitting the cells", cells.size) as advance:
        function = partial(
            _in_batches,
            partial(_FITS[cells.kind], task),
            threads or (1 if is_lazy else cores()),
            None if is_lazy else progress or advance,
        )
        results = over_cells(function, [cells.values], cells.dim, task.shapes, cells.coordinates)
    attrs = _attributes(task, cells.values, cells.kind == "peaks") | _climates(task, at, versus)
    return dataset.described(
        results.drop_vars(["mildest", *SEPARATION], errors="ignore"), task, array
    ).assign_attrs(attrs)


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


def _read_censoring(level: Any, direction: Direction, of_events: bool) -> float:
    if isinstance(level, str):
        raise InputError(f"on a grid, {option('censor_below')} is one number")
    if level is not None and of_events:
        raise InputError("peaks and the r largest take no censoring: take fewer of them a year")
    return censoring_level(level, direction)


def _in_batches(
    fit: CellFunction, threads: int | None, progress: Callable[[int], Any] | None, *arrays: Array
) -> dict[str, Array]:
    count, results = len(arrays[0]), dict[str, Array]()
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


def _attributes(task: Task, values: xr.DataArray, of_peaks: bool) -> dict[str, Any]:
    prior, direction = task.model.prior, task.direction
    source = [values.attrs.get(SOURCE), *dict.fromkeys(task.climates.covariates.source)]
    kind = "peaks" if of_peaks else direction
    attrs = {
        "Conventions": "CF-1.11",
        "title": f"Levels from the {kind} of {values.name or 'a grid'}",
        "bayesev_format": FORMAT_VERSION,
        "minima": int(direction is Direction.MINIMA),
        "prior": prior.name,
        "xi_lower": prior.lower,
        "xi_upper": prior.upper,
        "season": values.attrs.get("season"),
        "event_year": task.climates.event_year,
        "censored_at": None if task.censor == -np.inf else direction.mirror(task.censor),
        "source": " ".join(filter(None, source)) or None,
    }
    return {key: value for key, value in attrs.items() if value is not None}


def _climates(task: Task, at: Any, versus: Any) -> dict[str, str]:
    """The attributes that say in words which climates the results are for."""
    climates, attrs = task.climates, {}
    if at is None and climates.event_year is not None:
        at = {"year": climates.event_year}
    for key, asked, values in (("at", at, climates.at), ("versus", versus, climates.versus)):
        if values:
            attrs[key] = listing(f"{name} = {value:.6g}" for name, value in values.items())
            if (year := year_standing_for(asked, list(values))) is not None:
                attrs[key] += f", the climate of {year:g}"
    return attrs
