"""A solution as a result tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.observations import Observations
from bayesev.extremes.design import Design, designs, law_at, split_slopes
from bayesev.extremes.law import PARAMETERS, pointwise_loglik
from bayesev.extremes.priors import is_named
from bayesev.extremes.result import CLIMATES, description_of
from bayesev.extremes.solution import Solution
from bayesev.extremes.stored import constants_of
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array


def as_tree(
    solution: Solution,
    shape: tuple[int, int],
    log_likelihood: bool,
    stats: Mapping[str, Array] = {},
    others: Mapping[str, xr.Dataset] = {},
) -> xr.DataTree:
    parts = designs(solution.data, solution.terms)
    slopes = split_slopes(solution.draws, parts)
    labels = {f"{part}_covariate": design.names for part, design in parts.items()}
    variables = dict(zip(PARAMETERS, solution.draws)) | {
        f"{p}_slope": s.T for p, s in slopes.items()
    }
    groups = {
        "posterior": trees.draws_group(variables, shape, dict(list(labels.items())[: len(slopes)])),
        "sample_stats": trees.draws_group(
            {**({} if solution.lp is None else {"lp": solution.lp}), **stats}, shape
        ),
        **_data_groups(solution, parts, labels),
        **others,
    }
    if (climates := _climates(solution.data)) is not None:
        groups[CLIMATES] = climates
    if log_likelihood:
        groups["log_likelihood"] = _pointwise(solution, parts, shape)
        groups["log_prior"] = trees.log_prior_group(groups, "gev")
    reason = solution.laplace if isinstance(solution.laplace, str) else None
    if not isinstance(solution.laplace, str):
        groups["laplace"] = solution.laplace
    return storage.build(groups, description_of(*solution[:5], no_laplace=reason, **solution.facts))


def _data_groups(
    solution: Solution, parts: dict[str, Design], labels: dict[str, list[str]]
) -> dict[str, xr.Dataset]:
    data = solution.data
    coords = None if data.labels is None else {"block": data.labels}
    observed = xr.Dataset({"y": ("block", data.shown(data.values))}, coords)
    constants: dict[str, Any] = constants_of(data)
    months = data.metadata.months
    if data.kind == "blocks" and data.years is not None and len(set(months.values())) > 1:
        constants["month"] = "block", np.array([months.get(year, 0) for year in data.years], "int8")
    if not is_named(solution.prior):
        eta, log_density = solution.prior.table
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
    by_block = coords and "block" in known.dims
    return {
        "observed_data": observed,
        "constant_data": known.assign_coords(observed.coords) if by_block else known,
    }


def _climates(data: Observations) -> xr.Dataset | None:
    """Covariates that were given by year, so that a year can stand for them in `at`."""
    if not data.climates:
        return None
    has_more_years = any(len(each) > len(np.unique(data.years)) for each in data.climates.values())  # type: ignore[arg-type]
    if not (has_more_years or "year" in data.covariates):
        return None
    table = pd.DataFrame(data.climates)
    coords = {"climate_year": table.index.to_numpy(), "covariate": list(data.climates)}
    return xr.Dataset({"value": (tuple(coords), table.to_numpy())}, coords)


def _pointwise(solution: Solution, parts: dict[str, Design], shape: tuple[int, int]) -> xr.Dataset:
    data, centred = solution.data, {part: design.centred for part, design in parts.items()}
    terms = pointwise_loglik(data, law_at(solution.draws, data, parts, centred))
    dim = "any_block" if len(data.thresholds.levels) else "block"
    group = trees.draws_group({}, shape).assign(
        y=((*trees.SAMPLE_DIMS, dim), terms.reshape(*shape, -1))
    )
    labelled = dim == "block" and data.labels is not None
    return group.assign_coords(block=data.labels) if labelled else group


def replicated(solution: Solution, shape: tuple[int, int], rng: np.random.Generator) -> xr.Dataset:
    """Return the group `posterior_predictive`: each row of the record, drawn anew."""
    data, parts = solution.data, designs(solution.data, solution.terms)
    law = law_at(solution.draws, data, parts, {part: each.centred for part, each in parts.items()})
    values = law.level(rng.gumbel(np.log(data.level_weights), size=(len(law.xi), len(data))))
    group = trees.draws_group({}, shape)
    group["y"] = (*trees.SAMPLE_DIMS, "block"), values.reshape(*shape, -1)
    return group if data.labels is None else group.assign_coords(block=data.labels)
