"""A Potts fit with a field for each colour, which has too many parameters for a table."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayesev.errors import InputError
from bayesev.modeling.laplace import compute_laplace
from bayesev.modeling.spin import CurieWeissPotts
from bayesev.spin.counts import make_groups
from bayesev.spin.fit import data_groups, model_attributes
from bayesev.spin.model import PottsModel

_WIDE = 10.0


def fit_fields(
    counts: Any, names: list[str], p: int, beta: float | None, weights: Any, random_seed: Any
) -> xr.DataTree:
    """By NUTS, as a tree that the spin report takes. The last colour's field is 0."""
    family = PottsModel(p, len(names))
    groups = make_groups(family.read_counts(counts), weights)
    if (empty := ~groups.counts.any(axis=0)).any():
        raise InputError(
            f"{names[empty.argmax()]} never occurs, so its field is -infinity: leave it out"
        )
    if beta is None and len(np.unique(groups.counts, axis=0)) < 2:
        raise InputError(
            "one realisation cannot fix both beta and the fields: give beta, or more groups"
        )
    totals = groups.weights @ groups.counts
    with pm.Model(coords={"favoured": names[:-1]}, model=None) as model:
        coupling = pm.Normal("beta", 0, _WIDE) if beta is None else beta
        fields = pm.Normal("h", 0, _WIDE, dims="favoured", initval=np.log(totals[:-1] / totals[-1]))
        dist = CurieWeissPotts.dist(
            groups.sizes, family.q, coupling, pt.concatenate([fields, [0.0]]), p
        )
        pm.Potential("counts", groups.weights @ pm.logp(dist, groups.counts))
    tree = pm.sample(
        model=model,
        chains=4,
        nuts_sampler="pymc",
        init="adapt_full",
        random_seed=random_seed,
        quiet=True,
    )
    compute_laplace(tree, model, center="mle", space="natural")
    for name, data in data_groups(groups).items():
        tree[name] = data
    tree.attrs |= model_attributes(family) | ({} if beta is None else {"known_beta": beta})
    tree.attrs["prior"] = (
        f"Each parameter has a normal prior with a standard deviation of {_WIDE:g}."
    )
    return tree
