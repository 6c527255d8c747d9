"""A posterior that presses against a bound on xi."""

from collections.abc import Callable
from typing import Any

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.priors import ShapePrior
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import percent, plain

_PRESSING = 0.5  # of the mass, within the margin of a bound


def margins(prior: ShapePrior) -> tuple[float, float]:
    """The values of xi beyond which mass counts as lying at a bound."""
    margin = min(0.1, (prior.upper - prior.lower) / 10)
    return prior.lower + margin, prior.upper - margin


def bound_codes(prior: ShapePrior, low: Array | float, high: Array | float) -> dict[str, Array]:
    """Which note applies, given the mass beyond each margin. Only -1 is the GEV's own bound."""
    at_lower, at_upper = np.greater(low, _PRESSING), np.greater(high, _PRESSING)
    return {
        "does_not_fit": at_lower & (prior.lower == -1),
        "at_prior_bound": at_upper | (at_lower & (prior.lower > -1)),
    }


def bound_notes(
    observations: Observations, prior: ShapePrior, cdf: Callable[[float], Any]
) -> list[Note]:
    """`cdf` is that of xi."""
    least, most = margins(prior)
    low, high = cdf(least), 1 - cdf(most)
    code = next((code for code, applies in bound_codes(prior, low, high).items() if applies), None)
    if code is None:
        return []
    bound, mass = prior.lower if low > high else prior.upper, max(low, high)
    where = (
        f"{percent(mass)} of the posterior lies within {least - prior.lower:g} of xi = {bound:g}"
    )
    text = f"The prior's bound decides the answer: {where}. Check the values, or widen the bound."
    if code == "does_not_fit":
        top = observations.values[~observations.under].max()
        count, shown = (observations.points == top).sum(), plain(observations.shown(top))
        cause = f"{count} values at {shown}, as from a saturated gauge"
        cause = cause if count > 1 else f"values crowding against {shown}"
        text = f"The GEV does not fit these data: {where}. The record has {cause}."
    return [warning(code, text, bound=bound, mass=mass)]
