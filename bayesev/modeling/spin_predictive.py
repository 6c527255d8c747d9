"""The counts of a user's own spin model, with replicas of them from its posterior."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.modeling.distributions.spin_ops import SpinRV
from bayesev.modeling.frontends import frontend
from bayesev.modeling.gev_draws import draws_of
from bayesev.modeling.gev_variables import unwrap
from bayesev.modeling.graphs import evaluate, lowered, uncompiled
from bayesev.modeling.provenance import require_same_data
from bayesev.spin.family import CurieWeissFamily, PottsFamily
from bayesev.spin.summary import Regression, draws_to_take

_REPLICAS = 200


def _observed_spins(model: pm.Model) -> dict[str, Any]:
    return {rv.name: rv for rv in model.observed_RVs if isinstance(unwrap(rv)[0], SpinRV)}


def has_spins(model: Any) -> bool:
    return bool(_observed_spins(lowered(frontend(model).model)))


def _variable(tree: xr.DataTree, model: Any, var_name: str | None) -> tuple[Any, Any, xr.Dataset]:
    """Return the plain model, its observed spin variable, and the draws of its free ones."""
    front = frontend(model, tree, "a fit that is not bayesev's own")
    require_same_data(tree, plain_model := lowered(front.model))
    rvs = _observed_spins(plain_model)
    if len(chosen := [rv for name, rv in rvs.items() if var_name in (None, name)]) != 1:
        raise InputError(
            f"choose an observed spin variable with var_name=: {listing(rvs) or 'none'}"
        )
    return plain_model, chosen[0], front.sampled(trees.group(tree, "posterior"))


def spin_regression(tree: xr.DataTree, model: Any, var_name: str | None) -> Regression:
    """Return the counts, with some draws of each group's parameters."""
    plain_model, rv, posterior = _variable(tree, model, var_name)
    op, inputs = unwrap(rv)
    family = PottsFamily(op.p, op.q) if op.potts else CurieWeissFamily(op.p)
    value = plain_model.rvs_to_values[rv]
    like = value[..., 0] if op.potts else value
    columns = [
        pt.broadcast_arrays(pt.as_tensor(each), like)[0].ravel()
        for each in op.columns(op.q, *inputs[2:5])
    ]
    counts, sizes = evaluate([value, columns[0]], {})
    counts = (
        counts.reshape(-1, op.q)
        if op.potts
        else np.column_stack([sizes - counts.ravel(), counts.ravel()])
    )
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    some = posterior.isel(draw=slice(None, None, max(total // draws_to_take(family, sizes), 1)))
    by_draw = np.stack(draws_of(plain_model, columns, some), axis=-1, dtype=float)
    dims = plain_model.named_vars_to_dims.get(rv.name, [None])
    labels = plain_model.coords.get(dims[-1]) if op.potts else ("-1", "+1")
    names = list(map(str, labels or (f"colour {r + 1}" for r in range(op.q))))
    has_units = sizes > 0
    return Regression(
        family, counts[has_units].astype(int), by_draw[:, has_units], names, op is not rv.owner.op
    )


def counts_and_replicas(tree: xr.DataTree, model: Any, var_name: str | None) -> tuple[Array, Array]:
    """Return the counts over (group, colour), and predictions over (replica, group, colour)."""
    plain_model, rv, posterior = _variable(tree, model, var_name)
    stride = max(posterior.sizes["chain"] * posterior.sizes["draw"] // _REPLICAS, 1)
    some = posterior[[each.name for each in plain_model.free_RVs]].isel(
        draw=slice(None, None, stride)
    )
    with uncompiled():
        predicted = pm.sample_posterior_predictive(
            some, plain_model, progressbar=False, random_seed=0
        )
    op, inputs = unwrap(rv)
    counts, n = evaluate([plain_model.rvs_to_values[rv], inputs[2]], {})
    both = np.concatenate([counts[None], trees.flat(predicted["posterior_predictive"][rv.name])])
    both = both if op.potts else np.stack([n - both, both], axis=-1)
    both = both.reshape(len(both), -1, op.q)
    return both[0], both[1:]
