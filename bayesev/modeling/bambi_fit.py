"""The GEV of a Bambi model, at its own rows or at new ones."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.covariates import far_from_record
from bayesev.extremes.law import Law
from bayesev.extremes.result import At, GEVFit
from bayesev.modeling.frontends import frontend
from bayesev.modeling.provenance import ANOTHER, OtherModelError, shifted_by_bambi
from bayesev.results import tree as trees
from bayesev.results.description import GEVPlace, Variable
from bayesev.results.notes import Note
from bayesev.results.storage import describe
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

_ROWS, _GROUP, _NAMES = "__obs__", "bayesev_gev", ("mu", "sigma", "xi")


@dataclass(frozen=True)
class BambiFit(GEVFit):
    """A GEV fit whose parameters Bambi computes at whichever rows are asked for."""

    model: Any

    def law(self, at: At = None) -> Law:
        if at is None:
            return super().law()
        parameters = _predicted(self.tree, self.model, at)
        return Law(parameters["mu"], parameters["sigma"], parameters["xi"])

    def far_from_record(self, *climates: At) -> list[Note]:
        data = self.model.data[frontend(self.model).predictors].select_dtypes("number")
        return far_from_record(
            {name: column.to_numpy(float) for name, column in data.items()}, *climates
        )


def bambi_fit(tree: xr.DataTree, model: Any) -> BambiFit:
    """Return the GEV of a Bambi model, after checking that the draws are that model's."""
    front, posterior = frontend(model), trees.group(tree, "posterior")
    free = {rv.name.removesuffix("_offset") for rv in front.model.free_RVs}
    if odd := (set(map(str, posterior)) - set(front.model.named_vars)) | (free - set(posterior)):
        raise OtherModelError(f"{ANOTHER}: only one of the two has {listing(sorted(odd))}")
    if not shifted_by_bambi(posterior):  # Bambi's predict takes the intercept in its own form
        tree = tree.copy()
        tree["posterior"] = front.shown(posterior.assign(front.sampled(posterior)))
    with_draws, parameters = tree.copy(), _predicted(tree, model, None)
    for recorded in describe(tree).gevs:  # which may have a row for each group, and not each value
        if recorded.mu.group in tree.children:
            recorded_mu = GEVFit(tree, describe(tree), recorded).draws(recorded.mu)
            one, other = [
                each.isel(chain=0, draw=0).quantile([0, 1])
                for each in (recorded_mu, parameters["mu"])
            ]
            if not np.allclose(one, other, 1e-5, 1e-5 * float(parameters["sigma"].min())):
                raise OtherModelError(f"{ANOTHER}, or from other data: it gave another mu")
    with_draws[_GROUP] = parameters
    mu, tau, xi = (Variable(_GROUP, name) for name in _NAMES)
    place = GEVPlace(model.response_term.name, mu, tau, xi)
    return BambiFit(with_draws, replace(describe(tree), gevs=(place,)), place, model)


def _predicted(tree: xr.DataTree, model: Any, at: Any) -> xr.Dataset:
    """Return the draws of mu, sigma and xi at the rows `at`, or at the model's own rows."""
    single = isinstance(at, dict) and not any(map(np.ndim, at.values()))
    rows, needed = (
        None if at is None else pd.DataFrame([at] if single else at),
        frontend(model).predictors,
    )
    if rows is not None and (lacking := set(needed) - set(rows)):
        raise InputError(f"the model depends on {listing(sorted(lacking))}: give its value in at=")
    if rows is not None and (unknown := set(rows) - set(model.data)):
        raise InputError(f"at= has {listing(unknown)}, and the covariates are {listing(needed)}")
    if rows is not None and rows[needed].isna().any(axis=None):
        raise InputError("at= has a missing value")
    predictions = xr.DataTree(children={"posterior": xr.DataTree(trees.group(tree, "posterior"))})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'sample_new_groups' is deprecated")
        model.predict(predictions, data=rows, sample_new_groups=True, random_seed=0)
    posterior, parameters = trees.group(predictions, "posterior"), {}
    for name in _NAMES:
        part = model.parameters[name]
        parameters[name] = posterior.get(part.alias or name, getattr(part, "prior", None))
    arrays = xr.Dataset(parameters).broadcast_like(posterior[list(trees.SAMPLE_DIMS)])
    if rows is not None:
        labels = {str(key): (_ROWS, np.asarray(column)) for key, column in rows.items()}
        arrays = arrays.assign_coords(labels)
    if single or not needed:
        arrays = arrays.isel({_ROWS: 0}, drop=True)
    return arrays.transpose(*trees.SAMPLE_DIMS, ...)
