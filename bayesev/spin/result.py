"""A spin fit's part of the result tree, written and read."""

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.results import tree as trees
from bayesev.results.description import Description, Prior, Spin
from bayesev.results.storage import describe
from bayesev.spin.counts import Groups
from bayesev.spin.family import PARAMETERS
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel


def description_of(
    model: SpinModel, known: dict[str, float], prior: str, transition: str = "", reason: str = ""
) -> Description:
    return Description(
        family="curie_weiss" if isinstance(model, CurieWeissModel) else "potts",
        prior=Prior(prior),
        spin=Spin(model.p, model.q, known, transition, reason),
    )


def data_groups(groups: Groups) -> dict[str, xr.Dataset]:
    return {
        "observed_data": xr.Dataset({"counts": (("group", "colour"), groups.counts)}),
        "constant_data": xr.Dataset({"weights": ("group", groups.weights)}),
    }


def from_tree(tree: xr.DataTree) -> tuple[SpinModel, Groups, Array, Array]:
    """The model, the data, and the draws of beta and h, in which a known parameter is repeated."""
    if (spin := (about := describe(tree)).spin) is None:
        raise InputError("this is not the result of fit_curie_weiss or fit_potts")
    posterior = trees.group(tree, "posterior")
    model = PottsModel(spin.p, spin.q) if about.family == "potts" else CurieWeissModel(spin.p)
    counts, weights = (
        trees.group(tree, "observed_data")["counts"],
        trees.group(tree, "constant_data")["weights"],
    )
    size = posterior.sizes["chain"] * posterior.sizes["draw"]
    beta, h = (
        trees.flat(posterior[name]) if name in posterior else np.full(size, spin.known[name])
        for name in PARAMETERS
    )
    h = h if h.ndim == 1 else np.column_stack([h, np.zeros(size)])  # the last colour's field is 0
    return model, Groups(counts.to_numpy(), weights.to_numpy()), beta, h


def pointwise_group(
    model: SpinModel, groups: Groups, points: Array, shape: tuple[int, int]
) -> xr.Dataset:
    """A term for each time that a group was seen, since that is what LOO leaves out."""
    trees.require_pointwise_size(len(points) * groups.weights.sum())
    terms = np.array([model.logpmf(groups.counts, beta, h) for beta, h in points])
    terms = np.repeat(terms, groups.weights, axis=1).reshape(*shape, -1)
    dim = "group" if np.all(groups.weights == 1) else "any_group"
    return trees.draws_group({}, shape).assign(counts=((*trees.SAMPLE_DIMS, dim), terms))
