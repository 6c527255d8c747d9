"""A spin fit's part of the result tree, written and read."""

import numpy as np
import xarray as xr

from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.description import Description, Prior, Spin
from bayesev.core.errors import InputError
from bayesev.core.formatting import chance, number, percent
from bayesev.core.notes import Note, noted
from bayesev.core.storage import build, describe
from bayesev.normality.marginals import highest_density
from bayesev.spin import rows
from bayesev.spin.counts import Groups, Window
from bayesev.spin.family import PARAMETERS
from bayesev.spin.likelihood import Box, Likelihood
from bayesev.spin.model import CurieWeissModel, PottsModel, SpinModel
from bayesev.spin.phases import Line
from bayesev.spin.transitions import posterior_at_transition
from bayesev.spin.truncation import normalizer

_MOST_TRIES = 2000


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


def data_groups(groups: Groups, names: list[str] | None = None) -> dict[str, xr.Dataset]:
    coords = {"colour": names} if names else None
    return {
        "observed_data": xr.Dataset({"counts": (("group", "colour"), groups.counts)}, coords),
        "constant_data": xr.Dataset({"weights": ("group", groups.weights)}),
    }


def from_tree(tree: xr.DataTree) -> tuple[SpinModel, Groups, Array, Array]:
    """Return the model, the data, and the draws of beta and h, in which a known parameter is
    repeated.
    """
    if (spin := (about := describe(tree)).spin) is None:
        raise InputError("this is not the result of fit_curie_weiss or fit_potts")
    posterior = trees.group(tree, "posterior")
    model = PottsModel(spin.p, spin.q) if about.family == "potts" else CurieWeissModel(spin.p)
    constants = trees.group(tree, "constant_data")  # which has the counts if there are replicas
    counts = (constants if "counts" in constants else trees.group(tree, "observed_data"))["counts"]
    weights = constants["weights"]
    size = posterior.sizes["chain"] * posterior.sizes["draw"]
    beta, h = (
        trees.flat(posterior[name]) if name in posterior else np.full(size, spin.known[name])
        for name in PARAMETERS
    )
    h = h if h.ndim == 1 else np.column_stack([h, np.zeros(size)])  # the last colour's field is 0
    return model, Groups(counts.to_numpy(), weights.to_numpy(), spin.truncated), beta, h


def colour_names(tree: xr.DataTree) -> list[str]:
    data = trees.group(tree, "observed_data")
    model = from_tree(tree)[0]
    if "colour" in data.coords:
        return [str(name) for name in data["colour"].values]
    return ["-1", "+1"] if model.field_colour else [f"colour {r + 1}" for r in range(model.q)]


def shown_colours(model: SpinModel, groups: Groups) -> list[int]:
    """Return the colours whose frequencies are checked and plotted: at most nine."""
    return [model.field_colour] if model.q == 2 or groups.window else list(range(model.q))[:9]


def with_checks(tree: xr.DataTree, replicas: bool, rng: np.random.Generator) -> xr.DataTree:
    """Add the groups that ArviZ's checks need: the two log densities and, if asked, replicas.

    There is a term for each time that a group was seen, since that is what LOO leaves out.
    """
    model, groups, beta, h = from_tree(tree)
    trees.require_pointwise_size(len(beta) * groups.weights.sum())
    made = {name: trees.group(tree, name) for name in tree.children}
    shape = made["posterior"].sizes["chain"], made["posterior"].sizes["draw"]
    by_draw = rows.rows_of(model, groups.sizes, beta[:, None], rows.each_field(model, h)[:, None])
    sizes, firsts, where = np.unique(groups.sizes, return_index=True, return_inverse=True)
    if groups.window:
        points = np.column_stack([beta, h])
        logs = np.array(
            [[normalizer(model, n, at, groups.ends(n), 0)[0] for n in sizes] for at in points]
        )
    else:
        logs = rows.log_normalizers(model, by_draw[:, firsts])
    terms = rows.log_weights(model, by_draw, groups.counts) - logs[:, where]
    terms = np.repeat(terms, groups.weights, axis=1)
    dims = *trees.SAMPLE_DIMS, "group" if replicas or np.all(groups.weights == 1) else "any_group"
    empty = trees.draws_group({}, shape)
    made["log_likelihood"] = empty.assign(counts=(dims, terms.reshape(*shape, -1)))
    made["log_prior"] = trees.log_prior_group(made, "parameters")
    if replicas:  # the data too then need a row for each time that a group was seen
        each = np.repeat(np.arange(len(groups.counts)), groups.weights)
        groups = Groups(groups.counts[each], np.ones(len(each), int), groups.window)
        drawn = _seen(model, groups, by_draw[:, each], rng).reshape(*shape, -1, model.q)
        # ArviZ would pool the colours of one variable, so it is given one colour's counts, as k.
        own = groups.counts[:, model.field_colour]
        table = made["observed_data"].isel(group=each)
        made["observed_data"] = table.drop_vars("counts").assign(k=("group", own))
        made["log_likelihood"] = made["log_likelihood"].rename(counts="k")
        made["posterior_predictive"] = empty.assign(k=(dims, drawn[..., model.field_colour]))
        made["constant_data"] = data_groups(groups)["constant_data"].assign(table)
        made["predictions"] = empty.assign_coords(made["observed_data"].coords).assign(
            counts=((*dims, "colour"), drawn)
        )
    return build(made, describe(tree))


def _seen(model: SpinModel, groups: Groups, by_draw: Array, rng: np.random.Generator) -> Array:
    """Draw counts, again and again where truncation would have hidden them."""
    drawn = rows.counts_from(model, by_draw, rng)
    low, high = groups.ends(groups.sizes)
    for _ in range(_MOST_TRIES):
        own = drawn[..., model.field_colour]
        if not (is_hidden := (own < low) | (own > high)).any():
            return drawn
        drawn[is_hidden] = rows.counts_from(model, by_draw[is_hidden], rng)
    raise InputError("the range of truncation is too unlikely for replicas to be drawn")


# Shares of the posterior near or beyond a transition.
_CLEAR = 0.025
_TOUCHES = 0.1


def why_improper(likelihood: Likelihood, escapes: list[Array], free: list[int]) -> str:
    """Return the message that says why a flat prior gives no posterior."""
    groups = likelihood.groups
    direction = escapes[0]
    moving = [
        f"{PARAMETERS[i]} goes to {'-' if direction[i] < 0 else '+'}infinity"
        for i in free
        if direction[i]
    ]
    remedy = "Give a proper prior or bounds"
    if np.all(groups.counts.max(axis=1) == groups.sizes):
        cause = "every group is unanimous"
    elif len(free) == 2 and len(np.unique(groups.counts, axis=0)) == 1:
        cause = "one realisation cannot fix both beta and h"
        remedy = f"{remedy}, fix one, or add groups"
    else:
        cause = "the data lie on the boundary of what the model can give"
    return (
        f"the posterior is improper under a flat prior: {cause}, so the likelihood never falls as "
        f"{' and '.join(moving)}. {remedy}"
    )


def caveats(
    model: SpinModel, groups: Groups, draws: Array, free: list[int], box: Box
) -> list[Note]:
    """Return notes if the data hardly inform beta, or if a bound shapes the answer."""
    notes = []
    lower, upper = highest_density(draws[:, 0], 0.95)
    if upper - lower > model.critical_beta / 2:
        shares = groups.weights @ groups.counts / (groups.weights @ groups.sizes)
        uniform = (
            np.abs(shares - 1 / model.q).max() < 3 / np.sqrt(groups.sizes.max())
            and groups.sizes.max() > 50
        )
        why = (
            "In the uniform phase its effect vanishes, however large the group"
            if uniform
            else "More groups would help"
        )
        text = (
            f"The data hardly inform beta: its 95% interval is {number(upper - lower)} wide, "
            f"against a critical beta of {number(model.critical_beta)}, so the prior matters. "
            f"{why}."
        )
        notes.append(noted("beta_uninformed", text, width=upper - lower))
    for i in free:
        reach = np.ptp(highest_density(draws[:, i], 0.95)) / 20
        for bound in box[i]:
            if (share := np.mean(np.abs(draws[:, i] - bound) < reach)) > 0.025:
                text = (
                    f"The bound {PARAMETERS[i]} = {bound:g} shapes the answer: {percent(share)} of "
                    "the posterior lies right beside it."
                )
                notes.append(noted("at_prior_bound", text, bound=bound, mass=share))
    return notes


def nearest_transition(model: SpinModel, draws: Array, n: int) -> tuple[str, str]:
    """Say how much of the posterior is at a transition and, if much is, what that explains."""
    (beta, h), share = posterior_at_transition(Line(model), draws, n)
    if share >= _TOUCHES:
        reading = "touches it"
        reason = "The reason is the phase transition that it touches."
    else:
        reading = "is clear of it" if share < _CLEAR else "is probably clear of it"
        reason = ""
    return (
        f"The nearest phase transition is at beta = {beta:.4g} and h = {h:.4g}. With groups of up "
        f"to {n:,}, {chance(share)} of the posterior lies near or beyond a transition, so the fit "
        f"{reading}."
    ), reason
