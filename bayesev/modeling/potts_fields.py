"""A Potts fit with a field for each colour, which has too many parameters for a table."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from scipy.optimize import minimize

from bayesev.modeling.check.laplace import compute_laplace
from bayesev.modeling.distributions.spin import CurieWeissPotts
from bayesev.results import storage
from bayesev.spin.counts import Groups
from bayesev.spin.model import PottsModel
from bayesev.spin.result import data_groups, description_of
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_WIDE = 10.0


def fit_fields(
    counts: Any, names: list[str], p: int, beta: float | None, weights: Any, random_seed: Any
) -> xr.DataTree:
    """Fit a Potts model with a field on each colour by NUTS. The last colour's field is 0."""
    family = PottsModel(p, len(names))
    groups = family.read_groups(counts, weights)
    if (empty := ~groups.counts.any(axis=0)).any():
        raise InputError(
            f"{names[empty.argmax()]} never occurs, so its field is -infinity: leave it out"
        )
    if beta is None and len(np.unique(groups.counts, axis=0)) < 2:
        raise InputError(
            "one realisation cannot fix both beta and the fields: give beta, or more groups"
        )
    mode, cov = _mode_and_covariance(family, groups, beta)
    with pm.Model(coords={"favoured": names[:-1]}, model=None) as model:
        coupling = pm.Normal("beta", 0, _WIDE) if beta is None else beta
        fields = pm.Normal("h", 0, _WIDE, dims="favoured")
        dist = CurieWeissPotts.dist(
            groups.sizes, family.q, coupling, pt.concatenate([fields, [0.0]]), p
        )
        pm.Potential("counts", groups.weights @ pm.logp(dist, groups.counts))
        # The parameters are strongly correlated, which a diagonal mass matrix would pay dearly for.
        step = pm.NUTS(scaling=cov, is_cov=True)
    start = {"h": mode[1 - family.q :]} | ({"beta": mode[0]} if beta is None else {})
    tree = pm.sample(
        model=model,
        step=step,
        initvals=start,
        tune=300,
        chains=4,
        random_seed=random_seed,
        quiet=True,
    )
    compute_laplace(tree, model, center="mle", space="natural")
    for name, data in data_groups(groups).items():
        tree[name] = data
    prior = f"Each parameter has a normal prior with a standard deviation of {_WIDE:g}."
    about = description_of(family, {} if beta is None else {"beta": beta}, prior)
    return storage.stamp(tree, replace(about, no_laplace=storage.describe(tree).no_laplace))


def _mode_and_covariance(
    family: PottsModel, groups: Groups, beta: float | None
) -> tuple[Array, Array]:
    """Return the Laplace approximation over beta, if it is unknown, and the free fields."""
    free = slice(0 if beta is None else 1, family.q)
    power_sums = groups.sizes * family.statistics(groups.counts)[:, 0]
    totals = groups.weights @ np.column_stack([power_sums, groups.counts])

    def derivatives(x: Array) -> list[Any]:
        """Return minus the log posterior, with its gradient and Hessian."""
        point = np.r_[beta or 0.0, np.zeros(family.q)]
        point[free] = x
        parts: list[Any] = [-totals @ point, -totals, 0]
        for size, weight in zip(*groups.by_size):
            normalizer = family.evaluate(family.row(size, point[0], point[1:]), 2, 1 + family.q)
            parts = [part + weight * term for part, term in zip(parts, normalizer)]
        precision = np.eye(len(x)) / _WIDE**2
        return [
            parts[0] + x @ precision @ x / 2,
            parts[1][free] + precision @ x,
            parts[2][free, free] + precision,
        ]

    start = np.zeros(family.q)[free]
    mode = minimize(
        lambda x: derivatives(x)[:2],
        start,
        jac=True,
        hess=lambda x: derivatives(x)[2],
        method="trust-exact",
    ).x
    return mode, np.linalg.inv(derivatives(mode)[2])
