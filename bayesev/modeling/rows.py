"""What a user's own GEV or GPD model says of each value that it observes."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pymc.distributions.censored import CensoredRV
from pymc.distributions.distribution import PartialObservedRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph.replace import graph_replace
from pytensor.tensor import TensorVariable as Tensor

from bayesev.extremes import law
from bayesev.extremes.residuals import DRAWS, Rows, anywhere_between
from bayesev.modeling.distributions.continuous_rvs import GEVRV, GPDRV, RoundedGEVRV
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.gev_draws import draws_of
from bayesev.modeling.gev_variables import for_each_value, unwrap
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.lowering import lowered
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_MOST_VALUES, _FEWEST_DRAWS = 2_000_000, 100  # draws times rows, which a tree keeps


def observed_extremes(model: pm.Model) -> dict[str, Tensor]:
    """Return the observed GEVs and GPDs, by the names that the user gave them."""
    return {
        whole_name(model, rv): rv
        for rv in model.observed_RVs
        if isinstance(op := unwrap(rv)[0], GEVRV | RoundedGEVRV | GPDRV)
        or type(op).__name__ == "GenExtremeRV"
    }


def whole_name(model: pm.Model, rv: Tensor) -> str:
    """PyMC splits a variable y with missing values into y_observed and y_unobserved."""
    name = rv.name.removesuffix("_observed")
    return name if {name, f"{name}_unobserved"} <= set(model.named_vars) else rv.name


def record_rows(tree: xr.DataTree, front: Frontend, posterior: xr.Dataset) -> None:
    """Keep the rows in the tree, if there is one such variable and it is not too large."""
    model = lowered(front.model)
    if len(rvs := list(observed_extremes(model).values())) == 1:
        (y,) = evaluate([model.rvs_to_values[rvs[0]]], {})
        if 1 < y.size <= _MOST_VALUES / _FEWEST_DRAWS:
            tree[trees.ROWS] = rows_of(front, posterior).data


def rows_of(front: Frontend, posterior: xr.Dataset, var_name: str | None = None) -> Rows:
    """`posterior` has the draws of the PyMC model's own variables."""
    rvs = observed_extremes(model := lowered(front.model))
    if len(names := [name for name in rvs if var_name in (None, name)]) != 1:
        raise InputError(f"choose an observed GEV or GPD with var_name=: {listing(rvs) or 'none'}")
    rv = rvs[names[0]]
    (op, inputs), (y,) = unwrap(rv), evaluate([model.rvs_to_values[rv].ravel()], {})
    wanted = max(min(DRAWS, _MOST_VALUES // y.size), _FEWEST_DRAWS)
    stride = max(posterior.sizes["chain"] * posterior.sizes["draw"] // wanted, 1)
    step = inputs[5] if isinstance(op, RoundedGEVRV) else 0.0
    parts = [
        for_each_value(model, rv, pt.as_tensor(each)) for each in (*inputs[2:5], step, *_limits(rv))
    ]
    mu, tau, xi, step, least, most = draws_of(
        model, parts, posterior.isel(draw=slice(None, None, stride))
    )

    def cdf(levels: Any) -> Array:
        if isinstance(op, GPDRV):
            return -np.expm1(-np.maximum(law.gumbel_variate(levels, mu, tau, xi), 0))
        return np.exp(law.logcdf(levels, mu, tau, xi))

    low, high = cdf(y - step / 2), cdf(y + step / 2)
    if isinstance(rv.owner.op, TruncatedRV):
        low = high = (high - cdf(least)) / (cdf(most) - cdf(least))
    else:
        low, high = np.where(y <= least, 0, low), np.where(y >= most, 1, high)
    draws = {"mu": mu, "tau": tau, "xi": xi, "probability": anywhere_between(low, high)}
    columns = {
        name: numbers
        for name, column in columns_of(front, model, rv).items()
        if np.isfinite(numbers := _as_numbers(column)).all() and np.ptp(numbers)
        if not np.array_equal(numbers, y)
    }
    return Rows.build(names[0], y.astype(float), draws, columns, isinstance(op, GPDRV))


def _limits(rv: Tensor) -> list[Any]:
    if isinstance(rv.owner.op, CensoredRV):
        return rv.owner.inputs[1:3]
    return rv.owner.inputs[-2:] if isinstance(rv.owner.op, TruncatedRV) else [-np.inf, np.inf]


def _as_numbers(column: Array) -> Array:
    """Dates become years, and any other labels are numbered."""
    index = pd.Index(column.tolist() if column.dtype.kind == "O" else column)
    if isinstance(index, pd.DatetimeIndex):
        return (index.year + (index.dayofyear - 1) / 366).to_numpy(float)
    return index.to_numpy(float) if index.dtype.kind in "iufb" else pd.factorize(index)[0] * 1.0


def present_in(model: pm.Model, rv: Tensor) -> Array:
    """Return a mask, in the shape of the variable as it was given, of its observed values."""
    if isinstance(rv.owner.op, PartialObservedRV):
        return ~evaluate([rv.owner.inputs[1]], {})[0]
    if (name := whole_name(model, rv)) != rv.name:  # PyMC has made two variables of one
        gaps = model[f"{name}_unobserved"]
        marks = {rv: pt.ones_like(rv), gaps: pt.zeros_like(gaps)}
        return evaluate([graph_replace(model[name], marks)], {})[0].astype(bool)
    return np.ones(evaluate([model.rvs_to_values[rv]], {})[0].shape, bool)


def columns_of(front: Frontend, model: pm.Model, rv: Tensor) -> dict[str, Array]:
    """Return the coordinates and the data that have a value for each that `rv` observes."""
    present = present_in(model, rv)
    if front.bambi is not None:
        table, used = front.bambi.data, front.predictors
        names = [*used, *(name for name in table if str(name).lower() in ("year", "time"))]
        return {name: table[name].to_numpy() for name in names if len(table) == len(present)}
    dims = model.named_vars_to_dims.get(whole_name(model, rv)) or [None] * present.ndim
    arrays = [(dim, (dim,), np.array(model.coords[dim])) for dim in dims if model.coords.get(dim)]
    for data, values in zip(model.data_vars, evaluate(model.data_vars, {})):
        arrays.append((data.name, model.named_vars_to_dims.get(data.name, ()), values))
    columns = {}
    for name, own_dims, values in arrays:
        if len(own_dims) == 1 == values.ndim and own_dims[0] in dims:
            values = values.reshape([-1 if dim == own_dims[0] else 1 for dim in dims])
        sizes = zip(values.shape[::-1], present.shape[::-1])
        if 0 < values.ndim <= present.ndim and all(own in (1, size) for own, size in sizes):
            columns[name] = np.broadcast_to(values, present.shape)[present]
    if present.ndim > 1:
        axes = zip(dims, np.nonzero(present))
        columns |= {
            dim or f"axis {i}": each for i, (dim, each) in enumerate(axes) if dim not in columns
        }
    return columns
