"""A spin fit's part of the result tree, written and read."""

import numpy as np
import xarray as xr

from bayesev.results import tree as trees
from bayesev.results.description import Description, Prior, Spin
from bayesev.results.storage import describe
from bayesev.spin.counts import Groups, Window, log_multiplicity
from bayesev.spin.family import PARAMETERS
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel
from bayesev.spin.truncation import normalizer
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


def description_of(
    model: SpinModel,
    known: dict[str, float],
    prior: str,
    transition: str = "",
    reason: str = "",
    window: Window | None = None,
) -> Description:
    return Description(
        family="curie_weiss" if isinstance(model, CurieWeissModel) else "potts",
        prior=Prior(prior),
        spin=Spin(model.p, model.q, known, transition, reason, window),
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
    return model, Groups(counts.to_numpy(), weights.to_numpy(), spin.truncated), beta, h


def colour_names(tree: xr.DataTree) -> list[str]:
    data, model = trees.group(tree, "observed_data"), from_tree(tree)[0]
    if "colour" in data.coords:
        return [str(name) for name in data["colour"].values]
    return ["-1", "+1"] if model.field_colour else [f"colour {r + 1}" for r in range(model.q)]


def shown_colours(model: SpinModel, groups: Groups) -> list[int]:
    """Return the colours whose frequencies are checked and plotted: at most nine."""
    return [model.field_colour] if model.q == 2 or groups.window else list(range(model.q))[:9]


def pointwise_group(
    model: SpinModel, groups: Groups, points: Array, shape: tuple[int, int]
) -> xr.Dataset:
    """Return the pointwise log-likelihood at each row (beta, h) of `points`.

    It has a term for each time that a group was seen, since that is what LOO leaves out.
    """
    trees.require_pointwise_size(len(points) * groups.weights.sum())
    sizes, where = np.unique(groups.sizes, return_inverse=True)
    logs = np.array(
        [[normalizer(model, n, at, groups.ends(n), 0)[0] for n in sizes] for at in points]
    )
    energies = points @ (groups.sizes[:, None] * model.statistics(groups.counts)).T
    terms = log_multiplicity(groups.counts) + energies - logs[:, where]
    terms = np.repeat(terms, groups.weights, axis=1).reshape(*shape, -1)
    dim = "group" if np.all(groups.weights == 1) else "any_group"
    return trees.draws_group({}, shape).assign(counts=((*trees.SAMPLE_DIMS, dim), terms))
