"""Test a fit to events against the record's own annual extremes, and use no more than they support.

A fit to peaks or to the r largest states the distribution of the annual extreme, on the assumption
that the events are a Poisson process. Three things speak against that: storms that fill much of
their season, years with too many events, and levels that the annual extremes contradict.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, kl_div, ndtri

from bayesev.data import dispersion
from bayesev.data.declustering import level_under
from bayesev.data.observations import Observations, has_spread
from bayesev.data.peaks import Peaks
from bayesev.data.record import Separation
from bayesev.extremes.design import residuals
from bayesev.extremes.law import Law
from bayesev.extremes.model import Model
from bayesev.extremes.posterior import Posterior, posterior
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

PERIODS = np.array([2.0, 10.0, 100.0])
FEWEST_YEARS = 10  # fewer annual extremes can neither judge the events nor take their place
# Normal scores. Where bayesev chooses, a doubt is enough, since the annual extremes cost little.
DOUBTFUL, CLEAR = 1.8, 3.1
# Distances from the annual extremes' median level, in their standard deviations. The two fits
# share their data, so by chance the distance is only about 0.6.
APART, FAR_APART = 1.3, 2.5
# The level of the test of the events' sizes. Where a user listed the events, it takes more to
# set them aside than where they were taken from a series.
_MISFIT_IF_LISTED, _MISFIT_IF_TAKEN = 0.02, 0.15
_CLASSES = 8


class Objection(NamedTuple):
    """Why some events are not used. The reason can follow "because"."""

    reason: str
    is_clear: bool = False
    is_of_all_ranks: bool = False  # fewer events would only hide it from the test

    def annual_alone(self, direction: Direction) -> Note:
        return self.note("annual_alone", f"the annual {direction} alone")

    def note(self, code: str, used: str) -> Note:
        text = f"Used {used}, because {self.reason}."
        return (warning if self.is_clear else info)(code, text)


CROWDED = Objection(
    "the series is too persistent, or too coarse, to show more separate events", True
)


def bunched(score: float) -> Objection:
    return Objection("the events come in bunches, with good and bad years", score > CLEAR, True)


def can_judge(annual: Observations | None) -> bool:
    return annual is not None and annual.exact.sum() >= FEWEST_YEARS and has_spread(annual)


def rough_law(of: Posterior) -> Law:
    """Return a few thousand draws as maxima, at any covariates' means."""
    return Law(*of.fixed_law().as_maxima)


def distances(of_events: Law, of_annual: Law, threshold: float = -np.inf) -> Array:
    """Return how far the events' median level of each of `PERIODS` is from the annual extremes'.

    Each is a normal score in the annual extremes' posterior, and 0 for a level under the threshold.
    """
    medians = np.median(of_events.return_level(PERIODS[:, None]), axis=1)
    shares = np.mean(of_annual.return_level(PERIODS[:, None]) < medians[:, None], axis=1)
    return np.where(medians > threshold, np.abs(ndtri(shares.clip(1e-4, 1 - 1e-4))), 0)


def contradicted(scores: Array) -> Objection:
    period = PERIODS[scores.argmax()]
    reason = f"the annual extremes contradict the events' {period:g}-year level"
    return Objection(reason, scores.max() > FAR_APART)


def bunching_of_peaks(
    peaks: Peaks, data: Observations, level: float, by_year: bool
) -> tuple[float, float]:
    """Return the yearly counts' index of dispersion and its score, given any covariates.

    `by_year` allows for a trend that the fit lacks, of which its user is told anyway.
    """
    if peaks.coverage is None or data.years is None:
        return 1.0, 0.0
    years = peaks.coverage.index.to_numpy()
    is_over = data.is_peak & (data.steady.values > level)
    counts = np.bincount(np.searchsorted(years, data.years[is_over]), minlength=len(years))
    columns = [data.covariate_by_year(name).reindex(years) for name in data.covariates]
    table = np.array([*columns, *([years] if by_year else [])], float).reshape(-1, len(years)).T
    is_fitted = ~np.isnan(table).any(axis=1) & ~np.isin(years, data.years_left_out)
    shares = peaks.coverage.to_numpy() * is_fitted
    return dispersion.given_covariates(counts[: len(years)], shares, np.nan_to_num(table))


def supported_ranks(
    events: Observations, separation: Separation | None, model: Model
) -> tuple[Observations, list[Note]]:
    """Return as many of the r largest as the record supports, and a note if that is fewer."""
    annual, most = events.block_extremes(), int(events.blocks_and_ranks[1].max()) + 1
    if most == 1 or not can_judge(annual):
        return events, []
    ranks, objection = most, None
    if separation is not None and separation.ranks < most:
        ranks, objection = separation.ranks, CROWDED
    if separation is not None and separation.bunching > DOUBTFUL and not model.terms:
        ranks, objection = 1, objection or bunched(separation.bunching)
    level = _MISFIT_IF_LISTED if separation is None else _MISFIT_IF_TAKEN
    try:
        of_annual = rough_law(posterior(annual, model))
        while ranks > 1:
            against = _against_ranks(events.first_ranks(ranks), of_annual, model, level)
            if against is None:
                break
            ranks, objection = 1 if against.is_of_all_ranks else ranks - 1, objection or against
    except InputError:  # the fit itself will say what is wrong
        return events, []
    if objection is None:
        return events, []
    if ranks == 1:
        return annual, [objection.annual_alone(events.direction)]
    used = f"only the {ranks} {events.direction.pick('largest', 'lowest')} events of each year"
    return events.first_ranks(ranks), [objection.note("fewer_events", used)]


def _against_ranks(
    events: Observations, of_annual: Law, model: Model, level: float
) -> Objection | None:
    block, rank = events.blocks_and_ranks
    table = np.full((block[-1] + 1, rank.max() + 1), np.nan)
    is_gauged = events.exact & ~events.is_historic & ~events.is_partial
    table[block[is_gauged], rank[is_gauged]] = residuals(events, model.terms).values[is_gauged]
    table = table[~np.isnan(table[:, 0])]
    if (score := dispersion.of_ranks(table)) > DOUBTFUL:
        return bunched(score)
    of_events = rough_law(posterior(events, model))
    if (scores := distances(of_events, of_annual)).max() > APART:
        return contradicted(scores)
    if not model.terms and _chance_of_misfit(table, of_events) < level:
        return Objection("the lesser events do not follow the distribution of the larger")
    return None


def _chance_of_misfit(table: Array, fitted: Law) -> float:
    """Return the p-value of the counts of events in classes of size, by the deviance."""
    values, lowest = np.sort(table[~np.isnan(table)])[::-1], np.nanmin(table, axis=1)
    counts = np.arange(1, _CLASSES) * len(values) / _CLASSES
    edges = np.unique([-np.inf, *(level_under(values, count) for count in counts)])
    # Each year is watched down to its own last event.
    levels = np.maximum(edges[:, None], lowest)
    beyond = -fitted.map(np.median).log_within(levels).sum(axis=1)
    seen, expected = (
        -np.diff(each, append=0) for each in ((values > edges[:, None]).sum(axis=1), beyond)
    )
    return float(chdtrc(max(len(edges) - 2, 1), 2 * kl_div(seen, expected.clip(1e-9)).sum()))
