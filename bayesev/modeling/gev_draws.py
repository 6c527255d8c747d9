"""The draws of a model's GEV parameters, worked out from its posterior."""

from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor import TensorVariable as Tensor

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import GEVPlace, Variable
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.gev.law import PARAMETERS
from bayesev.modeling.gev_variables import ModelGEV, for_each_value, model_gevs
from bayesev.modeling.graphs import bare, evaluate, lowered
from bayesev.modeling.provenance import (
    OtherModelError,
    observed_of,
    require_same_data,
    require_same_gev,
    require_unshifted,
)

GROUP = "bayesev_gev"
MAX_VALUES = 200_000_000


def with_gevs(
    tree: xr.DataTree,
    model: pm.Model,
    var_name: str | None = None,
    only_its_own: bool = False,
    whole: xr.DataTree | None = None,
) -> tuple[xr.DataTree, tuple[GEVPlace, ...]]:
    """Return a shallow copy of the tree that holds the model's GEVs, and where they are in it.

    `only_its_own` refuses a posterior with variables that the model does not know. `whole` is
    the tree before variables were left out of it.
    """
    if not isinstance(model, pm.Model):
        raise InputError(f"model must be a PyMC model, not {type(model).__name__}")
    model = lowered(model)
    posterior = trees.group(tree, "posterior")
    gevs = model_gevs(model, var_name)
    if var_name and not gevs:
        names = listing(repr(each.name) for each in model_gevs(model)) or "none"
        raise InputError(f"the model has no GEV called {var_name!r}: it has {names}")
    known = {*model.named_vars, *(value.name for value in model.value_vars)}
    if only_its_own and (not gevs or set(posterior) - known):
        raise OtherModelError("the draws are from another model")
    require_same_data(tree, model)
    computed: dict[str, xr.DataArray] = {}
    places = []
    for gev in gevs:
        source = posterior if whole is None else trees.group(whole, "posterior")
        require_unshifted(source)
        arrays = _labelled(model, gev, draws_of(model, gev.parameters, source), source)
        variables = []
        for key, parameter, array in zip(PARAMETERS, gev.parameters, arrays):
            saved = posterior.get(bare(parameter).name)
            if (
                saved is not None
                and saved.dims == array.dims
                and np.allclose(saved, array, 1e-6, 0)
            ):
                variables.append(Variable("posterior", str(saved.name)))
            else:
                variables.append(Variable(GROUP, f"{gev.name}_{key}"))
                computed[variables[-1].name] = array
        place = GEVPlace(gev.name, variables[0], variables[1], variables[2], gev.plain)
        if (record := _records(tree, model, gev, arrays)) is not None:
            computed[f"{gev.name}_values"] = record
            place = place._replace(record=Variable(GROUP, f"{gev.name}_values"))
        require_same_gev(tree, model, gev, arrays)
        places.append(place)
    tree = tree.copy()
    if computed:
        tree[GROUP] = xr.Dataset(computed)
    return tree, tuple(places)


def record_gevs(tree: xr.DataTree, model: pm.Model, whole: xr.DataTree | None = None) -> None:
    """Store the draws of the model's GEV parameters in the tree, unless they are too many."""
    if not model_gevs(model := lowered(model)):
        return
    try:
        with_draws, places = with_gevs(tree, model, whole=whole)
    except InputError:
        return
    if GROUP in with_draws.children:
        tree[GROUP] = trees.group(with_draws, GROUP)
    storage.amend(tree, gevs=places)


def _records(
    tree: xr.DataTree, model: pm.Model, gev: ModelGEV, arrays: list[xr.DataArray]
) -> xr.DataArray | None:
    """Arrange the observed values by element of the GEV, so that a site keeps its record.

    The result is padded with NaN. It is None if there are no observed values, or if the tree
    already has them in that form.
    """
    frame = xr.broadcast(*(each.isel(chain=0, draw=0, drop=True) for each in arrays))[0]
    frame = frame.transpose(
        *dict.fromkeys(d for names in gev.dims for d in names if d in frame.dims)
    )
    y = observed_of(tree, gev)
    if gev.observed is None or y is None or (y.name == gev.name and set(frame.dims) <= set(y.dims)):
        return None
    places = np.arange(frame.size).reshape(
        [next((frame.sizes[d] for d in names if d in frame.dims), 1) for names in gev.dims]
    )
    try:
        element = pt.as_tensor(places) if gev.groups is None else pt.as_tensor(places)[gev.groups]
        (groups,) = evaluate([for_each_value(model, gev.observed, element)], {})
    except (ValueError, IndexError, AssertionError):  # the data were changed, to predict
        groups = np.empty(0, int)
    values = np.ravel(y)[: len(groups)] if len(groups) == y.size else np.empty(0)
    rank = pd.Series(groups[: len(values)]).groupby(groups[: len(values)]).cumcount().to_numpy()
    table = np.full((frame.size, rank.max(initial=0) + 1), np.nan)
    table[groups[: len(values)], rank] = values
    dims = (*frame.dims, f"{gev.name}_block")
    return xr.DataArray(table.reshape(*frame.shape, -1), frame.coords, dims)


def draws_of(model: pm.Model, outputs: list[Tensor], posterior: xr.Dataset) -> list[Array]:
    """Evaluate `outputs` at every posterior draw, with the draws along the first axis."""
    absent = [rv for rv in model.free_RVs if rv.name not in posterior]
    # A Deterministic is worked out afresh, for the model's present data, wherever it can be.
    stand_ins = [
        each
        for each in model.deterministics
        if each.name in posterior and set(ancestors([each], model.basic_RVs)) & set(absent)
    ]
    reached = set(ancestors(outputs, [*model.basic_RVs, *stand_ins]))
    if lacking := [rv.name for rv in absent if rv in reached]:
        raise OtherModelError(
            f"the draws are from another model, or var_names left a variable out: they have no "
            f"{listing(lacking)}"
        )
    used = [each for each in (*model.free_RVs, *stand_ins) if each in reached]
    inputs = [each.type() for each in used]
    data = {rv: rv.type.filter_variable(model.rvs_to_values[rv]) for rv in model.observed_RVs}
    swaps = dict(zip(used, inputs)) | {rv: data[rv] for rv in data if rv in reached}
    graphs = graph_replace(outputs, swaps, strict=False)
    values = [_checked(model, each, posterior) for each in used]
    total = posterior.sizes["chain"] * posterior.sizes["draw"]
    firsts = evaluate(graphs, {each: draws[0] for each, draws in zip(inputs, values)})
    if total * sum(first.size for first in firsts) > MAX_VALUES:
        raise InputError(
            f"the GEV's parameters have over {MAX_VALUES:,} values in all: thin the draws, as with "
            "idata.sel(draw=slice(None, None, 10))"
        )
    batches = [pt.tensor(dtype=each.dtype, shape=(None, *each.type.shape)) for each in inputs]
    batched = vectorize_graph(graphs, dict(zip(inputs, batches))) if inputs else graphs
    function = pytensor.function(batches, batched, mode="FAST_COMPILE", on_unused_input="ignore")
    with np.errstate(all="ignore"):
        results = function(*values)
    return [np.broadcast_to(each, (total, *first.shape)) for each, first in zip(results, firsts)]


def _checked(model: pm.Model, variable: Tensor, posterior: xr.Dataset) -> Array:
    """Return a variable's draws, after checking their shape and labels against the model."""
    draws = posterior[variable.name]
    values = trees.flat(draws)
    dims = model.named_vars_to_dims.get(variable.name, ())
    sizes = zip(values.shape[1:], variable.type.shape)
    fits = values.ndim == variable.ndim + 1 and all(
        size in (None, actual) for actual, size in sizes
    )
    for dim in dims if fits else ():
        if (labels := model.coords.get(dim)) is not None and dim in draws.indexes:
            fits &= list(draws.indexes[dim]) == list(labels)
    if not fits:
        raise OtherModelError(
            f"the draws of {variable.name} have another shape or other labels than the model's: "
            "pass the whole tree, and select from the result"
        )
    return values.astype(variable.dtype)


def _labelled(
    model: pm.Model, gev: ModelGEV, draws: list[Array], posterior: xr.Dataset
) -> list[xr.DataArray]:
    """Label the draws of mu, tau and xi, each over only the axes along which it varies."""
    ndim = len(gev.dims)
    sample = [posterior.sizes[dim] for dim in trees.SAMPLE_DIMS]
    full = [d.reshape(*sample, *[1] * (ndim + 1 - d.ndim), *d.shape[1:]) for d in draws]
    shape = np.broadcast_shapes(*(array.shape[2:] for array in full))
    coords: dict[str, Any] = {dim: posterior[dim].values for dim in trees.SAMPLE_DIMS}
    for names, size in zip(gev.dims, shape):
        for dim in names:
            labels = model.coords.get(dim)
            labels = posterior[dim].values if labels is None and dim in posterior.dims else labels
            if dim not in coords and (labels is None or len(labels) == size):
                coords[dim] = np.arange(size) if labels is None else list(labels)
                break
    arrays = []
    for array in full:
        axes = [i for i, size in enumerate(array.shape) if i < 2 or size > 1]
        array_coords = {dim: labels for i, (dim, labels) in enumerate(coords.items()) if i in axes}
        values = np.array(array, float).reshape([array.shape[i] for i in axes])
        arrays.append(xr.DataArray(values, array_coords, list(array_coords)))
    return arrays
