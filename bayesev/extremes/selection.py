"""What `at=` asks of a fit: values of its covariates, or one row of a user's own model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.extremes.law import Law
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import either


def read_at(at: Any, needed: list[str]) -> dict[str, xr.DataArray]:
    """Numbers add no dimension. Sequences go together, along one named after the first."""
    if at is not None and not hasattr(at, "items"):
        example = either("{'year': 2020}", "year=2020")
        raise InputError(f"covariate values are given by name, as in {example}, not {at!r}")
    stated = {} if at is None else dict(at.items())
    if unknown := [name for name in stated if name not in needed]:
        has = (
            f"its covariates are {listing(needed)}"
            if needed
            else "it has none (in your own model, use pm.set_data and model=)"
        )
        raise InputError(f"{listing(map(repr, unknown))} is not a covariate of this fit: {has}")
    if omitted := [name for name in needed if name not in stated]:
        raise InputError(f"the fit depends on {listing(map(repr, omitted))}: give its value in at=")
    values, axis = {}, None
    for name, value in stated.items():
        array = as_floats(value, f"the covariate {name!r}")
        if not np.isfinite(array).all():
            raise InputError(f"the value of the covariate {name!r} must be finite")
        if isinstance(value, xr.DataArray) or array.ndim == 0:
            values[name] = value if isinstance(value, xr.DataArray) else xr.DataArray(array)
            continue
        axis = axis or {name: array}
        if array.ndim > 1 or array.shape != next(iter(axis.values())).shape:
            raise InputError(
                f"the values of {name!r} must be one list, as long as any other in at="
            )
        values[name] = xr.DataArray(array, coords=axis, dims=list(axis))
    return values


def selected(law: Law, at: Any, by_row: Mapping[str, Array]) -> Law:
    """Pick from a user's own GEVs, by the labels of a dimension or by a row's covariates."""
    arrays, dims = (
        xr.Dataset(dict(zip("mtx", law[:3]))),
        [dim for dim in law.dims if dim not in trees.SAMPLE_DIMS],
    )
    is_by_row = len(dims) == 1 and {len(each) for each in by_row.values()} == {
        arrays.sizes[dims[0]]
    }
    columns = {dim: (dim, arrays[dim].values) for dim in dims}
    columns = {k: (dims[0], each) for k, each in by_row.items() if is_by_row} | columns
    if not hasattr(at, "items") or set(at) - set(columns):
        raise InputError(
            f"at= picks from {listing(map(repr, columns))} by name. For other values of the "
            "model's pm.Data, pass model= too"
        )
    masks: dict[str, Any] = {}
    for name, wanted in at.items():
        dim, labels = columns[name]
        masks[dim] = masks.get(dim, True) & np.isin(labels, wanted)
    for dim, mask in masks.items():
        sizes = [np.size(wanted) for name, wanted in at.items() if columns[name][0] == dim]
        if mask.sum() != max(sizes):
            raise InputError(
                f"at= matches {mask.sum()} rows of the model, and must match {max(sizes)}: "
                "name a row by enough of its covariates or, for new values of a pm.Data, "
                "pass model="
            )
        rows = np.flatnonzero(mask)
        arrays = arrays.isel({dim: rows[0] if len(rows) == 1 else rows}, drop=True)
    return law._replace(mu=arrays["m"], tau=arrays["t"], xi=arrays["x"])
