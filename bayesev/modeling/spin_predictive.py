"""The counts of a user's own spin model, with replicas of them from its posterior."""

from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayesev.modeling.distributions.spin_rvs import SpinRV
from bayesev.modeling.frontends import frontend
from bayesev.modeling.gev_variables import unwrap
from bayesev.modeling.graphs import evaluate, uncompiled
from bayesev.modeling.lowering import lowered
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_REPLICAS = 200


def counts_and_replicas(tree: xr.DataTree, model: Any, var_name: str | None) -> tuple[Array, Array]:
    """Return the counts over (group, colour), and predictions over (replica, group, colour)."""
    front = frontend(model, tree, "a fit that is not bayesev's own")
    plain_model = lowered(front.model)
    rvs = {rv.name: rv for rv in plain_model.observed_RVs if isinstance(unwrap(rv)[0], SpinRV)}
    if len(chosen := [rv for name, rv in rvs.items() if var_name in (None, name)]) != 1:
        raise InputError(
            f"choose an observed spin variable with var_name=: {listing(rvs) or 'none'}"
        )
    rv, posterior = chosen[0], front.sampled(trees.group(tree, "posterior"))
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
