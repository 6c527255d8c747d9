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
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy.special import chdtrc

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted
from bayesev.data.time.labels import YEAR_NAME
from bayesev.gev import law
from bayesev.gev.residuals import DRAWS, Rows, anywhere_between
from bayesev.modeling.distributions.formulas import GEVRV, GPDRV, RoundedGEVRV
from bayesev.modeling.frontends import Frontend
from bayesev.modeling.gev_draws import draws_of
from bayesev.modeling.gev_variables import ModelGEV, for_each_value, model_gevs, unwrap
from bayesev.modeling.graphs import depends, evaluate, lowered
from bayesev.region import storms

# Draws times rows, which a tree keeps.
_MOST_VALUES = 2_000_000
_FEWEST_DRAWS = 100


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
    op, inputs = unwrap(rv)
    (y,) = evaluate([model.rvs_to_values[rv].ravel()], {})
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

    low = cdf(y - step / 2)
    high = cdf(y + step / 2)
    if isinstance(rv.owner.op, TruncatedRV):
        low = high = (high - cdf(least)) / (cdf(most) - cdf(least))
    else:
        low = np.where(y <= least, 0, low)
        high = np.where(y >= most, 1, high)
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
        table = front.bambi.data
        used = front.predictors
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


# Of the test; and how much wider an interval should be.
_LEVEL = 0.001
_WORTH_TELLING = 1.1
_FEWEST_SITES = 3
_FEWEST_YEARS = 8


def dependence_notes(model: pm.Model, tree: xr.DataTree) -> list[Note]:
    """Return a warning for each observed GEV whose residuals are correlated across sites."""
    posterior = trees.group(tree, "posterior")
    notes = []
    if any(rv.name not in posterior for rv in model.free_RVs):
        return []
    point = {rv: _typical(trees.flat(posterior[rv.name])) for rv in model.free_RVs}
    for gev in (gev for gev in model_gevs(model) if gev.observed is not None):
        rv = gev.observed
        parameters = unwrap(gev.observed)[1][2:5]
        if (places := _places(model, gev)) is None:
            continue
        parts = [for_each_value(model, rv, each) for each in parameters]
        y, mu, tau, xi = evaluate([model.rvs_to_values[rv].ravel(), *parts], point)
        rows = pd.Series(law.gumbel_variate(y, mu, tau, xi).clip(-5, 50), places)
        if rows.index.is_unique:
            table = rows.unstack()
            table = table.loc[:, table.count() >= _FEWEST_YEARS].dropna(how="all")
            notes += _judged(gev.name, table.to_numpy())
    return notes


def _typical(draws: Array) -> Array:
    return np.asarray(draws.mean(axis=0) if draws.dtype.kind == "f" else draws[0])


def _places(model: pm.Model, gev: ModelGEV) -> list[Array] | None:
    """Return the year and the site of each observed value, or None if the model has no sites."""
    rv = model[gev.name]
    dims = [str(dim) for dim in model.named_vars_to_dims.get(gev.name, ())]
    partly = gev.observed is not None and isinstance(gev.observed.owner.op, PartialObservedRV)
    known = gev.observed.owner.inputs[1] if partly else model.rvs_to_values[rv]  # type: ignore[union-attr]
    (array,) = evaluate([known], {})
    seen = ~array if partly else np.ones(array.shape, bool)
    if seen.ndim == 2:
        named = [bool(YEAR_NAME.fullmatch(dim)) or dim == "time" for dim in dims]
        by_row = all(p.ndim < 2 or p.broadcastable[1] for p in gev.parameters) and any(
            p.ndim == 2 and not p.broadcastable[0] for p in gev.parameters
        )
        return list(np.nonzero(seen))[:: -1 if (named[1] if any(named) else by_row) else 1]
    if seen.ndim != 1:
        return None
    parameters = unwrap(gev.observed)[1][2:5]
    indexes = [
        each for each in evaluate(_indexes(model, parameters), {}) if each.shape == seen.shape
    ]
    if not indexes:
        return None
    sites = indexes[0]
    columns = {
        data.name: values
        for data, values in zip(model.data_vars, evaluate(model.data_vars, {}))
        if np.shape(values) == seen.shape
    }
    columns |= {dim: np.asarray(model.coords[dim]) for dim in dims if model.coords.get(dim)}
    years = next((column for name, column in columns.items() if YEAR_NAME.match(name)), None)
    if years is None:  # in their order: were that wrong, it could only hide the dependence
        years = pd.Series(sites).groupby(sites).cumcount().to_numpy()
    return [years[seen], sites[seen]]


def _indexes(model: pm.Model, parameters: list[Tensor]) -> list[Tensor]:
    """Return the fixed indexes inside the parameters, as in mu[site], except any of years."""
    return [
        each.owner.inputs[1]
        for each in ancestors(parameters)
        if each.owner and isinstance(each.owner.op, AdvancedSubtensor)
        if not any(depends(each.owner.inputs[1:], rv) for rv in model.free_RVs)
        if not YEAR_NAME.match(str(each.owner.inputs[1].name))
    ]


def _judged(name: str, residuals: Array) -> list[Note]:
    """Test residuals over (year, site) for dependence, and say how much it narrows intervals."""
    years, sites = residuals.shape
    if sites < _FEWEST_SITES or years < _FEWEST_YEARS:
        return []
    in_shared_years, overlap = storms.mean_correlation(residuals)
    r = overlap * in_shared_years
    rho = overlap * storms.of_order(in_shared_years, storms.SKEW)
    # The design effect: the factor by which correlation inflates the variance of a mean over sites.
    mu_inflation, xi_inflation = (1 + (sites - 1) * each for each in (r, rho))
    # For independent sites, this is the variance of the years' totals over its due.
    if mu_inflation < _WORTH_TELLING**2 or chdtrc(years - 1, (years - 1) * mu_inflation) > _LEVEL:
        return []
    text = (
        f"The sites of {name} are dependent: their residuals have a mean correlation of {r:.2f}. "
        "The model takes them as independent, so the intervals of what they share are too narrow: "
        f"about {xi_inflation**0.5:.1f} times for a shape, and {mu_inflation**0.5:.1f} times "
        "for a location or a trend."
    )
    advice = "Correct them with adjust_for_dependence, or pool the sites with fit_gev_region."
    factors = {"shape_factor": xi_inflation**0.5, "location_factor": mu_inflation**0.5}
    return [noted("dependent_sites", text, advice, correlation=r, **factors)]
