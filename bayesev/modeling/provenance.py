"""Whether a tree's draws can be a model's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import listing
from bayesev.modeling.gev_variables import ModelGEV
from bayesev.modeling.graphs import evaluate
from bayesev.modeling.internals import data_groups

ANOTHER = "the draws are from another model"


class OtherModelError(InputError):
    """The draws cannot be this model's."""


def shifted_by_bambi(posterior: xr.Dataset) -> bool:
    """Return whether the draws carry the mark that Bambi leaves on shifting their intercept."""
    return posterior.attrs.get("modeling_interface") == "bambi"


def require_unshifted(posterior: xr.Dataset) -> None:
    """Refuse draws that Bambi has shifted, since a PyMC model cannot shift them back."""
    if shifted_by_bambi(posterior):
        raise InputError(
            "Bambi has shifted the intercept of these draws: "
            + either(
                "pass the bambi.Model itself as model=, and not its backend.model",
                "in Python, call compute_laplace with the bambi.Model before you save",
            )
        )


def as_posterior(tree: xr.DataTree, group: str, draws: xr.Dataset, model: Any) -> xr.Dataset:
    """Return the draws of the prior or of the predictions, with all that the model needs."""
    if group == "prior":
        # Bambi marks its prior draws as its own, but has not shifted their intercept.
        unshifted = draws.drop_dims("__obs__", errors="ignore").drop_attrs(deep=False)
        return unshifted.assign_attrs(inference_library="pymc")
    if not isinstance(model, pm.Model):
        raise InputError("for a Bambi model, give the new rows in at=")
    if changed := changed_data(tree, model, ["predictions_constant_data"]):
        raise InputError(f"the predictions had other data for {listing(changed)}: set those again")
    posterior = trees.group(tree, "posterior")
    moved = [
        dim
        for dim in set(posterior.dims) & set(draws.dims) - set(trees.SAMPLE_DIMS)
        if not posterior[dim].equals(draws[dim])
    ]
    return posterior.drop_dims(moved).sel(chain=draws["chain"], draw=draws["draw"]).assign(draws)


def changed_data(
    tree: xr.DataTree, model: pm.Model, groups: Sequence[str] = ("constant_data", "observed_data")
) -> list[str]:
    """Return the model's `pm.Data` that hold other values than when the draws were made."""
    return [
        data.name
        for data in model.data_vars
        for group in groups
        if data.name in tree.children.get(group, ())
        and not np.array_equal(tree[group][data.name], evaluate([data], {})[0])
    ]


def observed_of(tree: xr.DataTree, gev: ModelGEV) -> xr.DataArray | None:
    data = tree.children.get("observed_data")
    return None if data is None or gev.observed is None else data.dataset.get(gev.observed.name)


def require_same_gev(
    tree: xr.DataTree, model: pm.Model, gev: ModelGEV, arrays: list[xr.DataArray]
) -> None:
    """Refuse a model that, on the same data, gives another GEV than the sampler recorded."""
    if (y := observed_of(tree, gev)) is None or changed_data(tree, model):
        return
    if y.size != evaluate([model.rvs_to_values[gev.observed]], {})[0].size:
        return
    for place in storage.describe(tree).gevs:
        for array, (group, name) in zip(arrays, place[1:4] if place.name == gev.name else ()):
            if name in tree.children.get(group, ()):
                kept = trees.group(tree, group)[name]
                comparable = all(kept[dim].equals(array[dim]) for dim in trees.SAMPLE_DIMS)
                if comparable and (
                    kept.shape != array.shape or not np.allclose(kept, array, 1e-5, 0)
                ):
                    raise OtherModelError(
                        f"the draws are from another model, which gave {gev.name} other "
                        "parameters: leave model= out or, to predict, change its pm.Data"
                    )


def require_same_data(tree: xr.DataTree, model: pm.Model) -> None:
    """Refuse a model with other constant observations. `pm.Data` may change, to predict."""
    for rv in model.observed_RVs:
        value = model.rvs_to_values[rv]
        if rv.name in tree.children.get("observed_data", ()) and isinstance(value, pt.Constant):
            saved = tree["observed_data"][rv.name].to_numpy().ravel()
            if saved.size == value.data.size and not np.allclose(
                saved, value.data.ravel(), 1e-6, 0
            ):
                raise OtherModelError(
                    f"the draws are from another model, or a part: their {rv.name} differs"
                )


def require_same_model(
    tree: xr.DataTree, posterior: xr.Dataset, model: pm.Model, example: xr.Dataset
) -> None:
    """Refuse a model with other free variables or data. `example` has the model's variables."""
    for name in (rv.name for rv in model.free_RVs):
        if name not in posterior:
            raise OtherModelError(
                f"{ANOTHER}, or var_names left a variable out: they have no {name}"
            )
        if (shape := trees.flat(posterior[name]).shape[1:]) != (
            expected := example[name].shape[2:]
        ):
            raise OtherModelError(f"{ANOTHER}: their {name} has shape {shape}, not {expected}")
    for kind, group in data_groups(model).items():
        for name in set(map(str, group)) & set(tree.children.get(kind, ())):
            saved = np.ravel(tree[kind][name])
            current = np.ravel(group[name])
            if saved.size != current.size or not np.allclose(saved, current, 1e-6, 0, True):
                raise OtherModelError(
                    f"{ANOTHER}: its data {name} have changed since they were drawn"
                )
