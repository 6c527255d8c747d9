"""`fit_gev_grid`: the exact posterior in every cell of a labelled array."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.extraction import read_censoring, require_annual, require_direction
from bayesev.data.fill_values import masked
from bayesev.data.time import labels
from bayesev.extremes import law
from bayesev.extremes.grid.batch import STATUSES, Task
from bayesev.extremes.grid.batch_of_peaks import PeaksTask
from bayesev.extremes.grid.covariates import read_regression
from bayesev.extremes.priors import Bounds, PriorLike, shape_prior
from bayesev.extremes.risk import read_periods
from bayesev.extremes.screening.suspects import Suspects, require_policy
from bayesev.results.direction import Direction
from bayesev.results.storage import FORMAT_VERSION
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import ImproperPosteriorError, InputError
from bayesev.utils.formatting import listing
from bayesev.utils.progress import progress as show_progress
from bayesev.utils.spelling import option

MAX_BLOCKS = 100_000
_BATCH = 32  # cells whose draws fit in the processor's cache
_MEASURED = object()  # in the units of the data
# Each result's own dimensions, long name and units.
_RESULTS: dict[str, tuple[tuple[str, ...], str, Any]] = {
    "mu": (("quantile",), "GEV location", _MEASURED),
    "tau": (("quantile",), "GEV scale", _MEASURED),
    "xi": (("quantile",), "GEV shape, positive for a heavy tail", "1"),
    "return_level": (("period", "quantile"), "return level", _MEASURED),
    "location_slope": (("location_covariate", "quantile"), "change in mu for one unit", _MEASURED),
    "scale_slope": (("scale_covariate", "quantile"), "change in log tau for one unit", "1"),
    "proportional_slope": (
        ("proportional_covariate", "quantile"),
        "change in every log level for one unit",
        "1",
    ),
    "probability_ratio": (
        ("period", "quantile"),
        "probability over that in the other climate",
        "1",
    ),
    "intensity_change": (
        ("period", "quantile"),
        "return level less that in the other climate",
        _MEASURED,
    ),
    "percent_change": (
        ("period", "quantile"),
        "the same, in per cent of a positive level",
        "percent",
    ),
    "event_period": (("quantile",), "return period of the event", "year"),
    "event_ratio": (("quantile",), "the event's probability over that in the other climate", "1"),
    "event_change": (("quantile",), "the event less one as rare in the other climate", _MEASURED),
    "mu_mle": ((), "maximum-likelihood mu", _MEASURED),
    "tau_mle": ((), "maximum-likelihood tau", _MEASURED),
    "xi_mle": ((), "maximum-likelihood xi", "1"),
    "tv_distance": ((), "distance from the Laplace approximation", "1"),
    "trend": ((), "rank correlation of the extremes with time", "1"),
    "trend_p": ((), "p-value of the rank correlation with time", "1"),
    "n": ((), "number of blocks used", None),
    "status": ((), "status of the fit", None),
}


def fit_gev_grid(
    array: xr.DataArray,
    dim: str = "year",
    periods: Sequence[float] = (100,),
    *,
    quantiles: Sequence[float] = (0.025, 0.5, 0.975),
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    at: Mapping[str, float] | None = None,
    versus: Mapping[str, float] | None = None,
    event_year: int | None = None,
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
    """Summarise the GEV posterior of each cell's block extremes. xi > 0 is a heavy tail.

    A dask array gives a lazy result. A cell's numbers depend on its own values alone, whatever the
    chunks or threads.

    Parameters
    ----------
    array : xarray.DataArray
        Block extremes along `dim`; NaNs are missing blocks. Or ``find_peaks(series, per_year=)``.
    periods : list of float
    quantiles : list of float
        From 0.001 to 0.999. Any beyond 0.02 or 0.98 makes the fit about eight times slower.
    location, scale, proportional : dict, optional
        Covariates along `dim`, which all cells share. One with years is joined by them.
    at, versus : dict, optional
        The covariates of the levels, by default the last block's; and of a climate to compare with.
    event_year : int, optional
        Attribute each cell's value of this year, whose covariates are then the default `at`.
    prior, xi_bounds, minima, censor_below, censor_above, floor, suspects
        As in `fit_gev`. A cell that `fit_gev` would refuse gets NaN and a status.
    threads : int, optional
        By default one for each core; with dask, one for each chunk.
    progress : callable, optional
        Called with the number of cells just finished, unless the array is dask's.

    Returns
    -------
    xarray.Dataset
        `mu`, `tau` and `xi` by quantile, `return_level` by period and quantile, `mu_mle`,
        `tau_mle`, `xi_mle`, `tv_distance`, the rank correlation with time `trend` and its
        `trend_p`, the count `n`, and `status`. Status 0 is a good fit; 1 to 7 and 17 have no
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
    peaks = getattr(array, "attrs", {}).get("peaks")
    _check(array, dim := "peak" if peaks else dim)
    if not isinstance(array.dtype, np.dtype):  # one of pandas'
        array = array.copy(data=as_floats(array.to_numpy(), "the array"))
    require_policy(suspects)
    direction, times, array = Direction.of(minima), labels.times_of(array, dim), masked(array)
    years = None if times is None else require_annual(times)
    frames = {"location": location, "scale": scale, "proportional": proportional}
    if peaks:
        array = _with_watch(array, direction, [*frames.values(), censor_below, censor_above])
    else:
        require_direction(array, direction)
    axis, levels = (
        np.atleast_1d(read_periods(periods)),
        np.atleast_1d(as_floats(quantiles, "quantiles")),
    )
    if axis.size == 0:
        raise InputError("periods must hold at least one return period")
    if levels.ndim > 1 or not levels.size or not np.all((levels >= 0.001) & (levels <= 0.999)):
        raise InputError(
            f"quantiles must be a list of numbers from 0.001 to 0.999, not {quantiles}"
        )
    if threads is not None and threads < 1:
        raise InputError(f"threads must be at least 1, not {threads}")
    chosen = shape_prior(prior, xi_bounds)
    if chosen.tail_index > 0.99:
        raise ImproperPosteriorError(
            f"g grows with xi, too fast for short cells: give {option('xi_bounds')}"
        )
    if isinstance(censor_below, str):
        raise InputError("on a grid, censor_below is one number")
    censor = read_censoring(direction, (censor_below, None), (censor_above, None))[0]
    regression, used = read_regression(array, dim, years, frames, at, versus, event_year, suspects)
    units, variates = array.attrs.get("units"), law.period_variate(axis)
    task = (PeaksTask if peaks else Task)(
        chosen, censor, direction, suspects, years, variates, levels, regression, floor, units, used
    )
    chosen.table  # noqa: B018  (made once here, not in every worker)

    lazy = array.chunks is not None
    if lazy and len(array.chunksizes[dim]) > 1:
        array = array.chunk(dict.fromkeys(array.dims, "auto") | {dim: -1})
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with show_progress("Fitting the cells", array.size / array.sizes[dim]) as advance:
        packed = xr.apply_ufunc(
            partial(
                _fit_chunk,
                task,
                threads or (1 if lazy else cores),
                None if lazy else progress or advance,
            ),
            array,
            input_core_dims=[[dim]],
            output_core_dims=[["packed_"]],
            dask="parallelized",
            output_dtypes=[float],
            dask_gufunc_kwargs={"output_sizes": {"packed_": task.width}},
            keep_attrs="override",
        )
    result = _unpack(packed.transpose("packed_", ...), task, axis, units)
    _keep_grid(result, array)
    censoring = {} if censor == -np.inf else {"censored_at": direction.mirror(censor)}
    settings = {"prior": chosen.name, "xi_lower": chosen.lower, "xi_upper": chosen.upper}
    for key, climate in (("at", regression.at), ("versus", regression.versus)):
        settings |= {key: listing(f"{k} = {v:.6g}" for k, v in climate.items())} if climate else {}
    settings |= {} if event_year is None else {"event_year": event_year}
    return result.assign_attrs(
        Conventions="CF-1.11",
        title=f"Levels from the {'peaks' if peaks else direction} of {array.name or 'a grid'}",
        bayesev_format=FORMAT_VERSION,
        minima=int(minima),
        **settings,
        **censoring,
    )


def _with_watch(peaks: xr.DataArray, direction: Direction, unused: list[Any]) -> xr.DataArray:
    """With each cell's facts after its peaks, as `PeaksTask` takes them."""
    if peaks.attrs["peaks"] != direction:
        raise InputError(f"these are the peaks of {peaks.attrs['peaks']}: set minima= to match")
    if any(each is not None for each in unused):
        raise InputError(
            "a grid of peaks takes no covariates or censoring: use its annual extremes"
        )
    facts = "mildest", "threshold", "years_observed"
    if lost := set(facts) - set(peaks.coords):
        raise InputError(f"the peaks have lost their coordinate {listing(lost)}")
    parts = [peaks.variable, *(peaks[name].variable for name in facts)]
    own = [part.set_dims({**peaks.sizes, "peak": part.sizes.get("peak", 1)}) for part in parts]
    return xr.DataArray(
        xr.Variable.concat(own, "peak"), peaks.coords, name=peaks.name, attrs=peaks.attrs
    ).drop_vars("mildest")


def _keep_grid(result: xr.Dataset, array: xr.DataArray) -> None:
    """Name the grid's mapping if it came along, and no cell bounds, which cannot have."""
    mapping = (array.attrs | array.encoding).get("grid_mapping")
    for name in list(result.variables):
        if name in result.coords:
            result[name] = own = result[name].variable.copy(deep=False)
            result[name].attrs = {key: value for key, value in own.attrs.items() if key != "bounds"}
            result[name].encoding = {}
        elif mapping and mapping.split(":")[0] in result.coords:
            result[name].encoding["grid_mapping"] = mapping


def _check(array: xr.DataArray, dim: str) -> None:
    if not isinstance(array, xr.DataArray):
        choices = (
            f": choose one of {listing(array.data_vars, 30)}"
            if isinstance(array, xr.Dataset)
            else ""
        )
        raise InputError(f"expected a DataArray, not a {type(array).__name__}{choices}")
    if dim not in array.dims:
        raise InputError(f"there is no dimension {dim!r}: there are {listing(array.dims)}")
    if array.dtype.kind not in "fiu":
        raise InputError(f"the array must hold real numbers, not {array.dtype}")
    if not array.sizes[dim]:
        raise InputError(f"{dim} has no blocks")
    if array.sizes[dim] > MAX_BLOCKS:
        raise InputError(f"{dim} has {array.sizes[dim]:,} blocks, and the limit is {MAX_BLOCKS:,}")
    if taken := {"period", "quantile", *_RESULTS} & (set(array.coords) | set(array.dims)) - {dim}:
        raise InputError(f"the result needs the name {listing(taken)}: rename that coordinate")


def _fit_chunk(
    task: Task, threads: int | None, progress: Callable[[int], Any] | None, values: Array
) -> Array:
    rows = values.reshape(int(np.prod(values.shape[:-1])), values.shape[-1])
    out = np.empty((len(rows), task.width))

    def fit(start: int) -> int:
        out[start : start + _BATCH] = task(rows[start : start + _BATCH])
        return min(_BATCH, len(rows) - start)

    with ThreadPoolExecutor(threads) as pool:
        for done in pool.map(fit, range(0, len(rows), _BATCH)):
            if progress:
                progress(done)
    return out.reshape(*values.shape[:-1], task.width)


def _unpack(packed: xr.DataArray, task: Task, periods: Array, units: str | None) -> xr.Dataset:
    names = {f"{part}_covariate": own for part, own in task.regression.terms.items()}
    axes: dict[str, Any] = {"period": periods, "quantile": task.quantiles} | names
    described = {
        "period": ("period", periods, {"long_name": "return period", "units": "year"}),
        "quantile": ("quantile", task.quantiles, {"long_name": "posterior quantile", "units": "1"}),
    }
    result = xr.Dataset(coords={**packed.coords, **described, **names})
    for name, (own, long_name, unit) in _RESULTS.items():
        if name not in task.columns:
            continue
        shape = *(len(axes[dim]) for dim in own), *packed.shape[1:]
        attrs = {"long_name": long_name, "units": units if unit is _MEASURED else unit}
        result[name] = (
            (*own, *packed.dims[1:]),
            packed.data[task.columns[name]].reshape(shape),
            {key: value for key, value in attrs.items() if value},
        )
    status = result["status"].astype("int8")
    return result.assign(
        n=result["n"].astype("int32"),
        status=status.assign_attrs(
            flag_values=np.arange(len(STATUSES), dtype="int8"), flag_meanings=" ".join(STATUSES)
        ),
    )
