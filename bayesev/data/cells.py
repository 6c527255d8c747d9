"""Apply a function to the whole time axis of every cell of a grid, a chunk of cells at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.fill_values import masked
from bayesev.utils.arrays import Array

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
    """The first `ndim` axes of each array are those of the cells."""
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
