"""What a user must be told about a spin fit, in sentences."""

from typing import TYPE_CHECKING

import numpy as np

from bayesev.normality.marginals import highest_density
from bayesev.results.notes import Note, warning
from bayesev.spin.counts import Groups
from bayesev.spin.family import PARAMETERS
from bayesev.spin.free_energy import Line
from bayesev.spin.likelihood import Box, Likelihood
from bayesev.spin.transitions import posterior_at_transition
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import chance, number, percent

if TYPE_CHECKING:
    from bayesev.spin.model import SpinModel

_CLEAR, _TOUCHES = 0.025, 0.1  # shares of the posterior near or beyond a transition


def why_improper(likelihood: Likelihood, escapes: list[Array], free: list[int]) -> str:
    groups, direction = likelihood.groups, escapes[0]
    moving = [
        f"{PARAMETERS[i]} goes to {'-' if direction[i] < 0 else '+'}infinity"
        for i in free
        if direction[i]
    ]
    remedy = "Give a proper prior or bounds"
    if np.all(groups.counts.max(axis=1) == groups.sizes):
        cause = "every group is unanimous"
    elif len(free) == 2 and len(np.unique(groups.counts, axis=0)) == 1:
        cause, remedy = (
            "one realisation cannot fix both beta and h",
            f"{remedy}, fix one, or add groups",
        )
    else:
        cause = "the data lie on the boundary of what the model can give"
    return (
        f"the posterior is improper under a flat prior: {cause}, so the likelihood never falls as "
        f"{' and '.join(moving)}. {remedy}"
    )


def caveats(
    model: "SpinModel", groups: Groups, draws: Array, free: list[int], box: Box
) -> list[Note]:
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
        notes.append(warning("beta_uninformed", text, width=upper - lower))
    for i in free:
        reach = np.ptp(highest_density(draws[:, i], 0.95)) / 20
        for bound in box[i]:
            if (share := np.mean(np.abs(draws[:, i] - bound) < reach)) > 0.025:
                text = (
                    f"The bound {PARAMETERS[i]} = {bound:g} shapes the answer: {percent(share)} of "
                    "the posterior lies right beside it."
                )
                notes.append(warning("at_prior_bound", text, bound=bound, mass=share))
    return notes


def nearest_transition(model: "SpinModel", draws: Array, n: int) -> tuple[str, str]:
    """Say how much of the posterior is at a transition and, if much is, what that explains."""
    (beta, h), share = posterior_at_transition(Line(model), draws, n)
    if share >= _TOUCHES:
        reading, reason = "touches it", "The reason is the phase transition that it touches."
    else:
        reading, reason = "is clear of it" if share < _CLEAR else "is probably clear of it", ""
    return (
        f"The nearest phase transition is at beta = {beta:.4g} and h = {h:.4g}. With groups of up "
        f"to {n:,}, {chance(share)} of the posterior lies near or beyond a transition, so the fit "
        f"{reading}."
    ), reason
