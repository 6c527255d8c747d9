"""A solution as a result tree."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import numpy as np
import xarray as xr

from bayesev.extremes.design import Design, designs
from bayesev.extremes.law import PARAMETERS
from bayesev.extremes.priors import is_named
from bayesev.extremes.result import constants_of, description_of
from bayesev.extremes.solution import Solution
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array


def as_tree(
    found: Solution,
    shape: tuple[int, int],
    log_likelihood: bool,
    stats: Mapping[str, Array] = {},
    others: Mapping[str, xr.Dataset] = {},
) -> xr.DataTree:
    parts = designs(found.data, found.terms)
    slopes = split_slopes(found.draws, parts)
    labels = {f"{part}_covariate": design.names for part, design in parts.items()}
    variables = dict(zip(PARAMETERS, found.draws)) | {f"{p}_slope": s.T for p, s in slopes.items()}
    groups = {
        "posterior": trees.draws_group(variables, shape, labels),
        "sample_stats": trees.draws_group(
            {**({} if found.lp is None else {"lp": found.lp}), **stats}, shape
        ),
        **_data_groups(found, parts, labels),
        **others,
    }
    if log_likelihood:
        groups["log_likelihood"] = _pointwise(found, parts, shape)
    reason = found.laplace if isinstance(found.laplace, str) else None
    if not isinstance(found.laplace, str):
        groups["laplace"] = found.laplace
    return storage.build(groups, description_of(*found[:5], no_laplace=reason, **found.facts))


def split_slopes(draws: Array, parts: dict[str, Design]) -> dict[str, Array]:
    ends = list(accumulate([len(PARAMETERS), *(len(design.names) for design in parts.values())]))
    return {part: draws[start:end] for part, start, end in zip(parts, ends, ends[1:])}


def at_covariates(
    draws: Array, slopes: dict[str, Array], centred: dict[str, Array]
) -> tuple[Array, Array]:
    """mu and tau over (draw, row), for each part's covariates over (row, covariate)."""
    shifts = {part: (centred[part] @ own).T for part, own in slopes.items()}
    mu, tau = draws[0, :, None] + shifts.get("location", 0.0), draws[1, :, None]
    tau = tau * np.exp(shifts["scale"]) if "scale" in shifts else tau
    if "proportional" not in shifts:
        return mu, tau
    return mu * (growth := np.exp(shifts["proportional"])), tau * growth


def _data_groups(
    found: Solution, parts: dict[str, Design], labels: dict[str, list[str]]
) -> dict[str, xr.Dataset]:
    data = found.data
    coords = None if data.labels is None else {"block": data.labels}
    observed = xr.Dataset({"y": ("block", data.shown(data.values))}, coords)
    constants: dict[str, Any] = constants_of(data)
    if not is_named(found.prior):
        eta, log_density = found.prior.table
        constants |= {"prior_eta": ("knot", eta), "prior_log_density": ("knot", log_density)}
    for part, design in parts.items():
        dim = f"{part}_covariate"
        constants |= {
            f"{part}_values": (("block", dim), design.values),
            f"{part}_mean": (dim, design.mean),
        }
    if not constants:
        return {"observed_data": observed}
    known = xr.Dataset(constants, trees.labelled(labels))
    by_block = coords and (parts or not data.exact.all() or data.weights is not None)
    return {
        "observed_data": observed,
        "constant_data": known.assign_coords(observed.coords) if by_block else known,
    }


def _pointwise(found: Solution, parts: dict[str, Design], shape: tuple[int, int]) -> xr.Dataset:
    data, centred = found.data, {part: design.centred for part, design in parts.items()}
    mu, tau = at_covariates(found.draws, split_slopes(found.draws, parts), centred)
    terms = data.pointwise_loglik(data.direction.mirror(mu), tau, found.draws[2, :, None])
    dim = "any_block" if len(data.watched.levels) else "block"
    group = trees.draws_group({}, shape).assign(
        y=((*trees.SAMPLE_DIMS, dim), terms.reshape(*shape, -1))
    )
    labelled = dim == "block" and data.labels is not None
    return group.assign_coords(block=data.labels) if labelled else group
