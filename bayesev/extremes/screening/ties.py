"""Ties at the lowest value, which can make the posterior improper."""

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.exact.posterior import ExactPosterior, tabulate
from bayesev.extremes.priors import ShapePrior
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import plain
from bayesev.utils.spelling import option


def tie_level(ordered: Array) -> Array:
    """Halfway from the lowest value of each row to the next: true of zeros and rounding alike."""
    lowest = ordered[..., :1]
    following = np.take_along_axis(ordered, (ordered > lowest).argmax(axis=-1, keepdims=True), -1)
    return ((lowest + following) / 2)[..., 0]


def settle_ties(
    observations: Observations, prior: ShapePrior
) -> tuple[Observations, ExactPosterior]:
    """The posterior, and its observations: the tied ones are censored if they have to be."""
    if posterior := tabulate(observations.weighted, prior):
        return observations, posterior
    return settle_ties(observations.censored_below(float(tie_level(observations.points))), prior)


def tie_notes(observations: Observations, fitted: Observations) -> list[Note]:
    if fitted is observations:
        return []
    tied, direction = observations.exact & ~fitted.exact, observations.direction
    value, level = (
        observations.shown(observations.values[tied][0]),
        observations.shown(fitted.upper[tied][0]),
    )
    text = (
        f"{tied.sum()} values tie at the {direction.pick('lowest', 'highest')}, {plain(value)}. "
        "Taken as exact they make the posterior improper, so they count only as being "
        f"{direction.pick('under', 'over')} {plain(level)}, halfway to the next value."
    )
    advice = ""
    if value == 0 and direction is Direction.MAXIMA:
        advice = (
            "For floods, a higher censoring level is usual, so that small floods do not steer "
            f"the upper tail as well: set {option('censor_below')}."
        )
    return [warning("ties_censored", text, advice, count=tied.sum(), value=value, level=level)]
