"""The GEV's parameters in a tree, at given values of the covariates.

In a regression `mu` and `tau` hold at the covariates' means. mu moves by `location_slope`, and
log tau by `scale_slope`, for each unit of a covariate.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import as_floats
from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.extremes.observations import Record
from bayesev.results import tree as trees

type At = Mapping[str, Any] | None
PARTS = ("location", "scale")


def names(tree: xr.DataTree) -> list[str]:
    """The covariates of a fit, each once."""
    posterior = trees.group(tree, "posterior")
    found = [
        posterior[f"{part}_covariate"].values for part in PARTS if f"{part}_slope" in posterior
    ]
    return list(dict.fromkeys(str(name) for part in found for name in part))


def observed(tree: xr.DataTree) -> dict[str, xr.DataArray]:
    """Each covariate over the blocks of the record."""
    values = {}
    for part in PARTS:
        if (design := trees.constant(tree, f"{part}_values")) is not None:
            for name in design[f"{part}_covariate"].values:
                values[str(name)] = design.sel({f"{part}_covariate": name}, drop=True)
    return values


def latest(tree: xr.DataTree, at: At = None) -> dict[str, Any]:
    """`at`, with the last block's value for each covariate that it leaves out."""
    values = observed(tree)
    years = Record.from_tree(tree).years if values else None
    last = -1 if years is None else int(np.argmax(years))
    return {name: float(column[last]) for name, column in values.items()} | dict(at or {})


def parameters(tree: xr.DataTree, at: At = None) -> tuple[xr.DataArray, xr.DataArray, xr.DataArray]:
    """Draws of mu, tau and xi."""
    posterior = trees.group(tree, "posterior")
    if absent := [name for name in ("mu", "tau", "xi") if name not in posterior]:
        raise InputError(
            f"a GEV result has the variables mu, tau and xi, and this lacks {listing(absent)}: "
            "name them so in the model, with pm.Deterministic if they are computed"
        )
    if name := tree.attrs.get("partial_parameter"):
        raise InputError(
            f"the variable {name} is only a part of the GEV's {name}, such as its intercept: give "
            "that name to the whole, with pm.Deterministic, or use gev_model"
        )
    values = _read(at, names(tree))
    shifts: dict[str, Any] = dict.fromkeys(PARTS, 0.0)
    for part in PARTS:
        if f"{part}_slope" in posterior:
            dim, means = f"{part}_covariate", trees.group(tree, "constant_data")[f"{part}_mean"]
            for name in posterior[dim].values:
                slope = posterior[f"{part}_slope"].sel({dim: name}, drop=True)
                shifts[part] += slope * (values[name] - means.sel({dim: name}, drop=True))
    with xr.set_options(arithmetic_join="exact"):
        mu, tau = posterior["mu"] + shifts["location"], posterior["tau"] * np.exp(shifts["scale"])
    return mu, tau, posterior["xi"]


def _read(at: At, needed: list[str]) -> dict[str, xr.DataArray]:
    """Numbers add no dimension. Sequences go together, along one named after the first."""
    if at is not None and not hasattr(at, "items"):
        raise InputError(f"covariate values are given by name, as in {{'year': 2020}}, not {at!r}")
    given = {} if at is None else dict(at.items())
    if unknown := [name for name in given if name not in needed]:
        has = f"its covariates are {listing(needed)}" if needed else "it has none"
        raise InputError(f"{listing(map(repr, unknown))} is not a covariate of this fit: {has}")
    if omitted := [name for name in needed if name not in given]:
        raise InputError(f"the fit depends on {listing(map(repr, omitted))}: give its value in at=")
    values, axis = {}, None
    for name, value in given.items():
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
