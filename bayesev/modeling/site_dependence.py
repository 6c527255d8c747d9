"""Whether the sites of a user's own model share their storms, by its residuals."""

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.distributions.distribution import PartialObservedRV
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor
from pytensor.tensor.subtensor import AdvancedSubtensor
from scipy.special import chdtrc

from bayesev.data.time.labels import YEAR_NAME
from bayesev.extremes import law
from bayesev.extremes.region import storms
from bayesev.modeling.gev_variables import ModelGEV, for_each_value, model_gevs, unwrap
from bayesev.modeling.graphs import depends, evaluate
from bayesev.results import tree as trees
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array

_LEVEL, _WORTH_TELLING = 0.001, 1.1  # of the test; and how much wider an interval should be
_FEWEST_SITES, _FEWEST_YEARS = 3, 8


def dependence_notes(model: pm.Model, tree: xr.DataTree) -> list[Note]:
    """Return a warning for each observed GEV whose residuals are correlated across sites."""
    posterior, notes = trees.group(tree, "posterior"), []
    if any(rv.name not in posterior for rv in model.free_RVs):
        return []
    point = {rv: _typical(trees.flat(posterior[rv.name])) for rv in model.free_RVs}
    for gev in (gev for gev in model_gevs(model) if gev.observed is not None):
        rv, parameters = gev.observed, unwrap(gev.observed)[1][2:5]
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
    r, rho = overlap * in_shared_years, overlap * storms.of_order(in_shared_years, storms.SKEW)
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
    return [warning("dependent_sites", text, advice, correlation=r, **factors)]
