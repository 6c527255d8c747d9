"""Block extremes in every cell of a dated array, which is read a part at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import noted, warn
from bayesev.data import amounts, blocks, coverage
from bayesev.data.amounts import running, window_of
from bayesev.data.cf_attributes import OF_CELLS, bounds_name, masked, require_one_version
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.time import labels
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.timeline import Timeline, month_starts
from bayesev.data.units import summed

_SLICE = 10_000_000  # values read at once
_SLAB = 30_000_000  # months times cells held at once, at about 30 bytes each
# In which running totals are looked for.
_SAMPLE_STEPS = 750
_SAMPLE_CELLS = 36
OBSERVED_SHARE = "observed_share"  # of each year: 1 if it counts as whole, and 0 with no data
_STALE = (
    *("valid_range", "valid_min", "valid_max", "actual_range", "cell_methods"),
    *("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"),
)


def attributes(units: str | None, blocking: Blocking) -> dict[str, Any]:
    """Return the attributes of block extremes, which keep minima from being fitted as maxima."""
    attrs = {
        "extremes": blocking.direction.value,
        "units": units,
        "season": list(blocking.part_of_year),
    }
    return {key: value for key, value in attrs.items() if value}


def time_dimension(array: xr.DataArray) -> str | None:
    """Return the one dimension that has dates, or else the one that is named for time."""
    require_one_version(array)
    named = [str(dim) for dim in array.dims if str(dim).lower() in ("time", "t", "year", "years")]
    named = named or [str(dim) for dim in array.dims if YEAR_NAME.fullmatch(str(dim))]
    dated = [
        str(dim)
        for dim in array.dims
        if dim in array.coords
        and (
            hasattr(array.indexes.get(dim), "year")
            or any(word in str(array[dim].attrs.get("units")) for word in (" since ", " as %"))
        )
    ]
    candidates = dated if len(dated) == 1 else named
    return candidates[0] if len(candidates) == 1 else None


def times_with_bounds(array: xr.DataArray, dim: str | None, bounds: Any) -> Timeline | None:
    """Refuse stamps that could open or close their months, if bounds that tell were left behind."""
    dim = dim or str(array.dims[0])
    times = labels.times_of(array, dim, bounds)
    name = dim in array.coords and bounds_name(array[dim])
    if times is not None and bounds is None and name and times.grain == "time":
        on_the_turn = times.seconds == month_starts(times.months, times.calendar)
        if on_the_turn.all() and np.median(np.abs(np.diff(times.months))) < 12:
            raise InputError(
                f"each {dim} could be the start of its month or the end of the one before: pass "
                f"bounds=dataset[{name!r}]"
            )
    return times


def dated_dimension(array: xr.DataArray, bounds: Any) -> tuple[str, Timeline]:
    dim = time_dimension(array)
    if dim is None or (times := times_with_bounds(array, dim, bounds)) is None:
        raise InputError(f"found no one dimension of dates among {listing(array.dims)}")
    return dim, times


def block_extremes(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """Return each cell's block extremes. The arguments are as in `over_cells`.

    Files are mostly chunked by time, so to take a slab of cells at a time would read a whole file
    for each slab. Plain extremes need no whole series, and are taken a slice of time at a time.
    """
    order, plan = ordered(times, dim, blocking)
    coverage.require_season(plan)
    if blocking.statistic != "sum":
        warn_of_running_totals(pieces[0], dim, times)
    if blocking.duration is not None:
        in_order = times[order]
        window = window_of(in_order, plan)
        units = pieces[0].attrs.get("units") if blocking.statistic == "sum" else None
        factors = amounts.step_factors(
            units and str(units), units and pieces[0].attrs.get("first_units"), in_order
        )
        function = partial(_of_durations, order, in_order, factors, plan, window)
        shapes = {"extremes_": {"parts_": 2, "years_": len(plan.years)}}
        results = over_cells(function, pieces, dim, shapes, missing=missing, advance=advance)
        values = results["extremes_"].transpose("parts_", "years_", ...).data
    elif pieces[0].chunks:
        values = _lazily(masked(pieces[0], missing).transpose(dim, ...).data, order, plan)
    else:
        values = _by_slices(
            [piece.transpose(dim, ...) for piece in pieces], order, plan, missing, advance
        )
    return _labelled(values, pieces[0], dim, plan)


def _of_durations(
    order: Array,
    times: Timeline,
    factors: Array | float,
    plan: Plan,
    window: tuple[int, float],
    values: Array,
) -> dict[str, Array]:
    """Return each cell's annual extremes of running sums or means, and their shares."""
    coverage.refuse_codes(values)
    seconds = times.seconds
    annual = np.empty((len(values), 2, len(plan.years)))
    for cell, row in zip(annual, values):
        series = row[order].astype(float)
        if plan.blocking.statistic == "sum":
            if problem := amounts.running_total_among(series[None], times):
                raise InputError(f"the grid cannot be summed: its {problem}")
            series *= factors
        covered = coverage.of_years(series[:, None], plan)[1][:, 0]
        used = plan.blocking.keeps(covered)
        extremes = coverage.of_years(running(series, seconds, plan, window, used)[0], plan)[0]
        cell[:] = _listed(extremes, covered, plan.blocking)
    return {"extremes_": annual}


def ordered(times: Timeline, dim: str, blocking: Blocking) -> tuple[Array, Plan]:
    order = np.argsort(times.middles, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(times.middles[order]) == 0)):
        raise InputError(
            f"{dim} repeats {len(repeats):,} times, first {times.name(order[repeats[0]])}: drop "
            "the duplicates"
        )
    return order, coverage.make_plan(times[order], blocking)


def warn_of_running_totals(array: xr.DataArray, dim: str, times: Timeline) -> None:
    """Look at the first steps of some cells, unless that would compute a lazy array."""
    if array.chunks or not array.size:
        return
    steps = slice(min(array.sizes[dim], _SAMPLE_STEPS))
    if (np.diff(times.seconds[steps]) <= 0).any():
        return
    side = round(_SAMPLE_CELLS ** (1 / max(array.ndim - 1, 1)))
    picks = {name: slice(None, None, -(-size // side)) for name, size in array.sizes.items()}
    sample = masked(array.isel(picks | {dim: steps})).transpose(..., dim).to_numpy()
    if problem := amounts.running_total_among(sample.reshape(-1, steps.stop), times[steps]):
        warn([noted("running_total", f"The grid's {problem}.")])


def kept_attributes(like: xr.DataArray, blocking: Blocking) -> dict[str, Any]:
    """Return the attributes of a series that hold for its extremes, with the units of those."""
    attrs = {key: value for key, value in like.attrs.items() if key not in _STALE}
    if (units := attrs.get("units")) is not None:
        attrs["units"] = summed(str(units))[0] if blocking.statistic == "sum" else str(units)
        if attrs["units"] != str(units):
            attrs.pop("standard_name", None)
    return attrs | {key: text for key, text in like.encoding.items() if key in OF_CELLS}


def _labelled(values: Any, like: xr.DataArray, dim: str, plan: Plan) -> xr.DataArray:
    coords = {name: c for name, c in like.coords.items() if dim not in c.dims and name != "year"}
    dims = ("year", *(other for other in like.dims if other != dim))
    attrs = kept_attributes(like, plan.blocking) | attributes(None, plan.blocking)
    # Named afterwards, or an unnamed array would take the name of its dask graph.
    extremes, shares = values
    coords |= {"year": plan.years, OBSERVED_SHARE: (dims, shares)}
    return xr.DataArray(extremes, coords, dims, attrs=attrs).rename(like.name)


def _months(values: Array, slots: Array, shares: Array, plan: Plan) -> Array:
    coverage.refuse_codes(values)
    return coverage.by_month(values, slots, shares, plan.blocking.direction)


def _years(months: Array, slots: Array, plan: Plan) -> Array:
    """Reduce months to the annual extremes and their shares, as `_listed` gives them.

    `months` holds the extremes and then the coverage, with a row for each of `slots`. Those are in
    order, and one comes twice where two slices of time each held a part of its month.
    """
    part_extremes, part_shares = months
    starts = np.flatnonzero(np.diff(slots, prepend=-1))
    extremes, shares = np.full((2, plan.size, *months.shape[2:]), np.nan)
    extremes[slots[starts]] = np.fmax.reduceat(part_extremes, starts, axis=0)
    shares[:] = 0
    shares[slots[starts]] = np.add.reduceat(part_shares, starts, axis=0)
    annual, covered = coverage.by_year(extremes, shares, plan)
    return _listed(annual, covered, plan.blocking)


def _listed(annual: Array, covered: Array, blocking: Blocking) -> Array:
    """Stack the extremes as the user gets them, and their shares. Years are the first axis."""
    shares = blocking.shares(annual, covered)
    listed = blocks.without_mild(annual.T, shares.T).T
    return np.stack([blocking.direction.mirror(listed), shares])


def _by_slices(
    arrays: Sequence[xr.DataArray],
    order: Array,
    plan: Plan,
    missing: Sequence[float],
    advance: Callable[[float], Any],
) -> Array:
    """Time is the first dimension of the arrays, which follow each other along it."""
    inside = plan.slots >= 0
    order = order[inside]
    slots = plan.slots[inside]
    shares = plan.shares[inside]
    ends = np.cumsum([len(array) for array in arrays])
    space = arrays[0].shape[1:]
    owner = np.searchsorted(ends, order, "right")
    out = np.empty((2, len(plan.years), *space))
    rows = max(_SLAB * space[0] // max(plan.size * out[0, 0].size, 1), 1) if space else 1
    for slab in (
        [(slice(i, min(i + rows, space[0])),) for i in range(0, space[0], rows)] if space else [()]
    ):
        size = out[0, 0][slab].size
        cuts = np.union1d(
            np.flatnonzero(np.diff(owner)) + 1, np.arange(0, len(order), _SLICE // max(size, 1) + 1)
        )
        parts = []
        places = []
        for part in np.split(np.arange(len(order)), cuts[1:]):
            array = arrays[owner[part[0]]]
            steps = order[part] - (ends[owner[part[0]]] - len(array))
            run = slice(steps[0], steps[-1] + 1) if (np.diff(steps) == 1).all() else steps
            values = masked(array[(run, *slab)], missing).values
            parts.append(_months(values, slots[part], shares[part], plan))
            places.append(np.unique(slots[part]))
            advance(len(part) / len(order) * size / max(out[0, 0].size, 1))
        out[(slice(None), slice(None), *slab)] = _years(
            np.concatenate(parts, 1), np.concatenate(places), plan
        )
    return out


def _lazily(data: Any, order: Array, plan: Plan) -> Any:
    """Reduce each chunk of a dask array to its months where it lies, so that only those move."""
    import dask.array as da

    inside = plan.slots >= 0
    if not np.array_equal(order[inside], np.arange(len(order))):
        data = data[order[inside]]
    slots = plan.slots[inside]
    places = [np.unique(part) for part in np.split(slots, np.cumsum(data.chunks[0])[:-1])]
    axes = tuple(range(1, data.ndim + 1))
    months = da.blockwise(
        partial(_months, plan=_light(plan)),
        (0, *axes),
        *(data, axes),
        *(da.from_array(slots, data.chunks[:1]), axes[:1]),
        *(da.from_array(plan.shares[inside], data.chunks[:1]), axes[:1]),
        new_axes={0: 2},
        adjust_chunks={1: tuple(map(len, places))},
        meta=np.empty((0,) * (data.ndim + 1)),
    ).rechunk({0: -1, 1: -1} | dict.fromkeys(axes[1:], "auto"), block_size_limit=2 * _SLICE * 4)
    return months.map_blocks(
        partial(_years, slots=np.concatenate(places), plan=_light(plan)),
        chunks=((2,), (len(plan.years),), *months.chunks[2:]),
        meta=np.empty((0,) * (data.ndim + 1)),
    )


def _light(plan: Plan) -> Plan:
    """Without its arrays over time, which every task would carry."""
    return Plan(
        plan.blocking, plan.years, plan.slots[:0], plan.shares.max(keepdims=True), plan.steps
    )


_CHUNK = 30_000_000  # values held at once

# It takes arrays with a row for each cell, and gives named arrays with a row for each cell.
type CellFunction = Callable[..., Mapping[str, Array]]
# Each of those results' further dimensions, with their sizes.
type Shapes = Mapping[str, Mapping[str, int]]


def over_cells(
    function: CellFunction,
    pieces: Sequence[xr.DataArray],
    dim: str,
    shapes: Shapes,
    others: Sequence[xr.DataArray] = (),
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.Dataset:
    """`pieces` follow each other along `dim`, as several files do. A dask array stays lazy.

    `others` are further arguments of the function, over the cells and perhaps `dim`. `missing` are
    fill values that the data do not declare, and `advance` is told each share that is done.
    """
    along = [name for name, coordinate in pieces[0].coords.items() if dim in coordinate.dims]
    cells = pieces[0].drop_vars(along).isel({dim: 0})
    spread = [_over_all_cells(each.variable, cells, dim) for each in others]
    on_chunk = partial(_on_chunk, function, shapes, cells.ndim)
    if pieces[0].chunks:
        results = _lazily_by_cells(
            on_chunk, [masked(pieces[0], missing).variable, *spread], dim, shapes
        )
    else:
        results = [np.empty((*cells.shape, *shape.values())) for shape in shapes.values()]
        for rows in _slabs(cells.shape, sum(piece.sizes[dim] for piece in pieces)):
            parts = [
                masked(piece.transpose(*cells.dims, dim)[rows], missing).values for piece in pieces
            ]
            values = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)
            for whole, part in zip(
                results, on_chunk(values, *(each[rows].values for each in spread))
            ):
                whole[rows] = part
            advance(values[..., 0].size / max(cells.size, 1))
    variables = {
        name: ((*cells.dims, *shape), result)
        for (name, shape), result in zip(shapes.items(), results)
    }
    return xr.Dataset(variables, cells.coords)


def _over_all_cells(variable: xr.Variable, cells: xr.DataArray, dim: str) -> xr.Variable:
    along = {dim: variable.sizes[dim]} if dim in variable.dims else {}
    return variable.set_dims({**cells.sizes, **along})


def _slabs(shape: tuple[int, ...], steps: int) -> list[Any]:
    """Slices of the first dimension, each with about `_CHUNK` values."""
    if not shape:
        return [...]
    rows = max(_CHUNK // max(int(np.prod(shape[1:])) * steps, 1), 1)
    return [slice(start, min(start + rows, shape[0])) for start in range(0, shape[0], rows)]


def _on_chunk(
    function: CellFunction, shapes: Shapes, ndim: int, *arrays: Array
) -> tuple[Array, ...]:
    """Apply a function to one chunk. The first `ndim` axes of each array are the cells'."""
    cells = arrays[0].shape[:ndim]
    count = int(np.prod(cells))
    results = function(*(array.reshape(count, *array.shape[ndim:]) for array in arrays))
    return tuple(results[name].reshape((*cells, *shape.values())) for name, shape in shapes.items())


def _lazily_by_cells(
    on_chunk: Callable[..., tuple[Array, ...]],
    variables: list[xr.Variable],
    dim: str,
    shapes: Shapes,
) -> list[Any]:
    first = variables[0]
    if len(first.chunksizes[dim]) > 1:
        first = first.chunk(dict.fromkeys(first.dims, "auto") | {dim: -1})
    others = [each.chunk({d: first.chunksizes[d] for d in each.dims}) for each in variables[1:]]
    # Made unlike any of the input's, since a result may have a dimension of the same name.
    core_dims = [[f"{name}_" for name in shape] for shape in shapes.values()]
    sizes = {f"{name}_": size for shape in shapes.values() for name, size in shape.items()}
    results = xr.apply_ufunc(
        on_chunk if len(shapes) > 1 else partial(_only_result, on_chunk),
        first,
        *others,
        input_core_dims=[[dim] if dim in each.dims else [] for each in variables],
        output_core_dims=core_dims,
        dask="parallelized",
        output_dtypes=[float] * len(shapes),
        dask_gufunc_kwargs={"output_sizes": sizes},
    )
    return [result.data for result in (results if len(shapes) > 1 else [results])]


def _only_result(on_chunk: Callable[..., tuple[Array, ...]], *arrays: Array) -> Array:
    return on_chunk(*arrays)[0]
