"""Ties at the lowest value, and a posterior that presses against a bound on xi."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.formatting import percent, plain
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations
from bayesev.gev.exact.posterior import ExactPosterior, tabulate
from bayesev.gev.priors import ShapePrior


def tie_level(ordered: Array) -> Array:
    """Halfway from the lowest value of each row to the next: true of zeros and rounding alike."""
    lowest = ordered[..., :1]
    following = np.take_along_axis(ordered, (ordered > lowest).argmax(axis=-1, keepdims=True), -1)
    return ((lowest + following) / 2)[..., 0]


@lru_cache(maxsize=4)  # the test of the low values and the fit ask for the same one
def settle_ties(
    observations: Observations, prior: ShapePrior
) -> tuple[Observations, ExactPosterior]:
    """Return the posterior, and its observations: the tied ones are censored if they have to be."""
    if posterior := tabulate(observations.tempered, prior):
        return observations, posterior
    return settle_ties(observations.censored_below(float(tie_level(observations.points))), prior)


def tie_notes(observations: Observations, fitted: Observations) -> list[Note]:
    if fitted is observations:
        return []
    tied = observations.exact & ~fitted.exact
    direction = observations.direction
    value = observations.shown(observations.values[tied][0])
    level = observations.shown(fitted.upper[tied][0])
    text = (
        f"{tied.sum()} values tie at the {direction.pick('lowest', 'highest')}, {plain(value)}. "
        "Taken as exact they make the posterior improper, so they count only as being "
        f"{direction.pick('under', 'over')} {plain(level)}, halfway to the next value."
    )
    return [noted("ties_censored", text, count=tied.sum(), value=value, level=level)]


_PRESSING = 0.5  # of the mass, within the margin of a bound


def margins(prior: ShapePrior) -> tuple[float, float]:
    """Return the values of xi beyond which mass counts as lying at a bound."""
    margin = min(0.1, (prior.upper - prior.lower) / 10)
    return prior.lower + margin, prior.upper - margin


def bound_codes(prior: ShapePrior, low: Array | float, high: Array | float) -> dict[str, Array]:
    """Return which note applies, given the mass beyond each margin. The GEV's own bound is -1."""
    at_lower = np.greater(low, _PRESSING)
    at_upper = np.greater(high, _PRESSING)
    return {
        "does_not_fit": at_lower & (prior.lower == -1),
        "at_prior_bound": at_upper | (at_lower & (prior.lower > -1)),
    }


def bound_notes(
    observations: Observations, prior: ShapePrior, cdf: Callable[[float], Any]
) -> list[Note]:
    """`cdf` is that of xi."""
    least, most = margins(prior)
    low = cdf(least)
    high = 1 - cdf(most)
    code = next((code for code, applies in bound_codes(prior, low, high).items() if applies), None)
    if code is None:
        return []
    bound = prior.lower if low > high else prior.upper
    mass = max(low, high)
    where = (
        f"{percent(mass)} of the posterior lies within {least - prior.lower:g} of xi = {bound:g}"
    )
    text = f"The prior's bound decides the answer: {where}. Check the values, or widen the bound."
    if code == "does_not_fit":
        top = observations.values[~observations.under].max()
        count = (observations.points == top).sum()
        shown = plain(observations.shown(top))
        cause = f"{count} values at {shown}, as from a saturated gauge"
        cause = cause if count > 1 else f"values crowding against {shown}"
        text = f"The GEV does not fit these data: {where}. The record has {cause}."
    return [noted(code, text, bound=bound, mass=mass)]
