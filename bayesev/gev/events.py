"""Test a fit to events against the record's own annual extremes, and use no more than they support.

A fit to peaks or to the r largest states the distribution of the annual extreme, on the assumption
that the events are a Poisson process. Three things speak against that: storms that fill much of
their season, years with too many events, and levels that the annual extremes contradict.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np
from scipy.special import chdtrc, kl_div, ndtri, softmax

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing, number, percent
from bayesev.core.notes import Note, noted
from bayesev.data import declustering
from bayesev.data.declustering import MOST_CROWDING, level_under
from bayesev.data.observations import MIN_DISTINCT, Observations, has_spread
from bayesev.data.peaks import Peaks
from bayesev.data.record import Separation
from bayesev.data.scenario import Course
from bayesev.data.time.timeline import DAY
from bayesev.gev import law
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.law import Law
from bayesev.gev.posterior import Model, Posterior, Sample, posterior
from bayesev.gev.regression import residuals, with_slopes
from bayesev.gev.screening.ties import settle_ties
from bayesev.gev.screening.trend import find_trend

PERIODS = np.array([2.0, 10.0, 100.0])
FEWEST_YEARS = 10  # fewer annual extremes can neither judge the events nor take their place
# Normal scores. Where bayesev chooses, a doubt is enough, since the annual extremes cost little.
DOUBTFUL = 1.8
CLEAR = 3.1
# Distances from the annual extremes' median level, in their standard deviations. The two fits
# share their data, so by chance the distance is only about 0.6.
APART = 1.3
FAR_APART = 2.5
# The level of the test of the events' sizes. Where a user listed the events, it takes more to
# set them aside than where they were taken from a series.
_MISFIT_IF_LISTED = 0.02
_MISFIT_IF_TAKEN = 0.15
_CLASSES = 8


class Objection(NamedTuple):
    """Why some events are not used. The reason can follow "because"."""

    reason: str
    is_clear: bool = False
    is_of_all_ranks: bool = False  # fewer events would only hide it from the test

    def annual_alone(self, direction: Direction) -> Note:
        return self.note("annual_alone", f"the annual {direction} alone")

    def note(self, code: str, used: str) -> Note:
        return noted(code, f"Used {used}, because {self.reason}.", is_grave=self.is_clear)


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


@lru_cache(maxsize=4)  # several tests ask for it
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
    columns = [Course.of(data, name, None).in_years(years)[0] for name in data.covariates]
    table = np.array([*columns, *([years] if by_year else [])], float).reshape(-1, len(years)).T
    is_fitted = ~np.isnan(table).any(axis=1) & ~np.isin(years, data.years_left_out)
    shares = peaks.coverage.to_numpy() * is_fitted
    return declustering.given_covariates(counts[: len(years)], shares, np.nan_to_num(table))


def supported_ranks(
    events: Observations, separation: Separation | None, model: Model
) -> tuple[Observations, list[Note]]:
    """Return as many of the r largest as the record supports, and a note if that is fewer."""
    annual = events.block_extremes()
    most = int(events.blocks_and_ranks[1].max()) + 1
    if most == 1 or not can_judge(annual):
        return events, []
    ranks = most
    objection = None
    if separation is not None and separation.ranks < most:
        ranks = separation.ranks
        objection = CROWDED
    if separation is not None and separation.bunching > DOUBTFUL and not with_slopes(model.terms):
        ranks = 1
        objection = objection or bunched(separation.bunching)
    level = _MISFIT_IF_LISTED if separation is None else _MISFIT_IF_TAKEN
    try:
        of_annual = rough_law(posterior(annual, model))
        while ranks > 1:
            against = _against_ranks(events.first_ranks(ranks), of_annual, model, level)
            if against is None:
                break
            ranks = 1 if against.is_of_all_ranks else ranks - 1
            objection = objection or against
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
    """Return why the r largest events cannot be trusted, or None if they can."""
    block, rank = events.blocks_and_ranks
    table = np.full((block[-1] + 1, rank.max() + 1), np.nan)
    is_gauged = events.exact & ~events.is_historic & ~events.is_partial
    table[block[is_gauged], rank[is_gauged]] = residuals(events, model.terms).values[is_gauged]
    table = table[~np.isnan(table[:, 0])]
    if (score := declustering.of_ranks(table)) > DOUBTFUL:
        return bunched(score)
    of_events = rough_law(posterior(events, model))
    if (scores := distances(of_events, of_annual)).max() > APART:
        return contradicted(scores)
    if not with_slopes(model.terms) and _chance_of_misfit(table, of_events) < level:
        return Objection("the lesser events do not follow the distribution of the larger")
    return None


def _chance_of_misfit(table: Array, fitted: Law) -> float:
    """Return the p-value of the counts of events in classes of size, by the deviance."""
    values = np.sort(table[~np.isnan(table)])[::-1]
    lowest = np.nanmin(table, axis=1)
    counts = np.arange(1, _CLASSES) * len(values) / _CLASSES
    edges = np.unique([-np.inf, *(level_under(values, count) for count in counts)])
    # Each year is watched down to its own last event.
    levels = np.maximum(edges[:, None], lowest)
    beyond = -fitted.map(np.median).log_within(levels).sum(axis=1)
    seen, expected = (
        -np.diff(each, append=0) for each in ((values > edges[:, None]).sum(axis=1), beyond)
    )
    return float(chdtrc(max(len(edges) - 2, 1), 2 * kl_div(seen, expected.clip(1e-9)).sum()))


_LONGEST_RUN = 7 * DAY  # of a run length that the record itself called for
_WORTHWHILE = 1.8  # peaks a year; fewer say less than the annual extremes do
# From which a user's own threshold gets a warning.
VERY_CROWDED = 0.25
BUNCHED = 1.5


@dataclass
class PeakTests:
    """What a record says for and against its peaks."""

    peaks: Peaks
    data: Observations  # of all the peaks
    annual: Observations | None
    model: Model

    @cached_property
    def trend(self) -> list[Note]:
        return [] if self.annual is None or self.model.terms else find_trend(self.annual)

    @cached_property
    def _of_annual(self) -> Law | None:
        if self.annual is None or not can_judge(self.annual):
            return None
        try:
            return rough_law(posterior(self.annual, self.model))
        except InputError:
            return None

    def bunching(self, level: float) -> tuple[float, float]:
        return bunching_of_peaks(self.peaks, self.data, level, bool(self.trend))

    def distances(self, fitted: Posterior, level: float) -> Array:
        """Return those of the 2- and 10-year levels. Further out, the peaks may know better."""
        if self._of_annual is None:
            return np.zeros(2)
        return distances(rough_law(fitted), self._of_annual, level)[:2]

    def supported(self, levels: Array, has_run_length: bool) -> tuple[Array, Objection | None]:
        """Return the candidate thresholds that may be averaged, and why any may not."""
        kept = levels[[self.peaks.crowding(level) < MOST_CROWDING for level in levels]]
        objection = CROWDED._replace(is_clear=False) if len(kept) < len(levels) else None
        if not can_judge(self.annual):
            return kept if len(kept) else levels[-1:], objection
        # Dependence that lasts so long is a spell's and no storm's, and runs do not remove it.
        is_lasting = self.peaks.run_length > max(_LONGEST_RUN, self.peaks.observed.storms.step)
        if is_lasting and not (has_run_length or self.peaks.observed.is_excerpt):
            return levels[:0], CROWDED
        rate = np.sum(self.peaks.values > kept[0]) / self.peaks.years if len(kept) else 0.0
        if rate < _WORTHWHILE and (objection or not self.peaks.observed.is_excerpt):
            return levels[:0], CROWDED
        # The counts at a low threshold show bunches best, and those further up matter most.
        middle = kept[min(2, len(kept) - 1)]
        score = max(
            bunching_of_peaks(self.peaks, self.data, level, False)[1] for level in {kept[0], middle}
        )
        return (levels[:0], bunched(score)) if score > DOUBTFUL else (kept, objection)

    def failure(self, fitted: Posterior, level: float) -> Objection | None:
        """Return what speaks clearly against a fit at one threshold."""
        scores = self.distances(fitted, level)
        if scores.max() > FAR_APART or (scores.max() > APART and self.bunching(level)[1] > CLEAR):
            return contradicted(scores)._replace(is_clear=True)
        return None

    def doubt(self, level: float) -> Objection | None:
        """Return why the peaks over a threshold that the user did not give should not be used."""
        if not can_judge(self.annual) or not self.cautions(level):
            return None
        return CROWDED if self.peaks.crowding(level) > VERY_CROWDED else bunched(np.inf)

    def refusal(self, objection: Objection, fixed: list[str]) -> InputError:
        """Say what would pass, in place of the options that the user `fixed`."""
        names = listing(map(option, fixed))
        advice = f"Leave {names} out, and no more events are used than the record supports"
        for level in threshold_candidates(self.data)[1:] if "threshold" in fixed else ():
            fitted = posterior(self.data.over(level), self.model)
            if not self.cautions(level) and self.distances(fitted, level).max() < APART:
                shown = number(self.data.shown(level), np.ptp(self.peaks.values) / 20)
                advice += f"; a threshold of {shown} would pass too"
                break
        return InputError(f"with this {names}, {objection.reason}", advice)

    def cautions(self, level: float) -> list[Note]:
        """Warn of what would make the intervals at one threshold too narrow."""
        remedy = f"Leave {option('threshold')} out, so that only the events that agree are used."
        index, score = self.bunching(level)
        if index >= BUNCHED and score > CLEAR:
            text = (
                f"The number of peaks varies from year to year {index:.1f} times as much as that "
                "of independent storms would, so the intervals are too narrow."
            )
            return [noted("bunched_peaks", text, remedy, dispersion=index)]
        if (crowding := self.peaks.crowding(level)) > VERY_CROWDED:
            text = (
                f"The storms fill {percent(min(crowding, 1))} of their season, so they cannot be "
                "independent events, and the lower return levels may be biased."
            )
            return [noted("bunched_peaks", text, remedy, crowding=crowding)]
        return []


# Average the posteriors of several thresholds, by how well each explains and predicts.
#
# The score of prediction follows Northrop, Attalides and Jonathan (2017). docs/methods.md has more.

CANDIDATES = 7
_JUDGES = 20  # peaks over the highest candidate, at least: fewer cannot tell candidates apart
# Peaks over the lowest candidate.
_MOST_A_YEAR = 8
_MOST_IF_SHORT = 320
_NEGLIGIBLE = 1e-3  # of the weight

_FEWEST_DRAWS = 50  # of a candidate, from which its Laplace approximation can still be found


def most_peaks(years: float) -> int:
    """Return how many peaks should pass the lowest candidate threshold."""
    return max(_MOST_A_YEAR * round(years), _MOST_IF_SHORT)


def threshold_candidates(data: Observations) -> Array:
    """Return thresholds from the data's own up to one that is passed about once a year."""
    peaks = np.sort(data.steady.values[data.is_peak])[::-1]
    fewest = min(max(round(data.years_observed), _JUDGES), len(peaks) / 2)
    levels = [level_under(peaks, k) for k in np.geomspace(len(peaks), fewest, CANDIDATES)[1:]]
    return np.unique([data.threshold, *(u for u in levels if u < np.unique(peaks)[-MIN_DISTINCT])])


def _prediction(data: Observations, table: ExactPosterior, highest: float) -> float:
    """Return the leave-one-out log predictive density of the peaks over `highest`."""

    def log_intensity(values: Array, given: ExactPosterior) -> Array:
        mu, tau, xi = given.even_draws
        u = law.gumbel_variate(values[:, None], mu, tau, xi)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(u), -np.log(tau / unit) - (1 + xi) * u, -np.inf)

    rows = np.flatnonzero(data.is_peak & (data.values > highest))
    rows = rows[np.argsort(data.values[rows])]
    unit = data.values[rows].max() - highest
    rest = np.exp(-log_intensity(data.values[rows[:-1]], table)).mean(axis=1)
    # The largest moves the end of the support, which no reweighting can show.
    without = settle_ties(data.take(np.arange(len(data)) != rows[-1]), table.prior)[1]
    largest = np.logaddexp.reduce(log_intensity(data.values[rows[-1:]], without)[0])
    return float(largest - np.log(rest).sum() - _expected(data, table, np.array([highest]))[0])


def _expected(data: Observations, table: ExactPosterior, levels: Array) -> Array:
    """Return the expected number of the series' peaks over each level."""
    rates = np.exp(-law.gumbel_variate(levels[:, None], *table.even_draws))
    return rates.mean(axis=1) * data.years_observed


def _explanation(data: Observations, table: ExactPosterior, edges: Array) -> float:
    """Return Akaike's log weight for the counts between edges.

    Each class left out costs a parameter.
    """
    peaks = data.values[data.is_peak]
    edges = edges[edges >= data.threshold]
    seen, expected = (
        -np.diff(over, append=0)
        for over in ((peaks > edges[:, None]).sum(axis=1), _expected(data, table, edges))
    )
    return float(len(edges) - kl_div(seen, np.maximum(expected, 1e-9)).sum())


def weigh(subsets: list[Observations], tables: list[ExactPosterior]) -> Array:
    """Return the weight of each candidate threshold, lowest first."""
    top = np.sort(subsets[-1].values[subsets[-1].is_peak])[::-1]
    within = [level_under(top, len(top) / part) for part in (2, 5)]
    edges = np.unique([*(data.threshold for data in subsets), *within])
    scores = [
        _prediction(data, table, subsets[-1].threshold) + _explanation(data, table, edges)
        for data, table in zip(subsets, tables)
    ]
    weights = softmax(np.maximum(scores, -1e300))
    weights[weights < _NEGLIGIBLE] = 0
    return weights / weights.sum()


@dataclass(frozen=True)
class Candidates:
    """Thresholds from the lowest up, with the posterior and the weight of each."""

    posteriors: list[Posterior]
    weights: Array

    @classmethod
    def at(cls, levels: Array, data: Observations, model: Model) -> Self:
        """Weigh the thresholds by stationary fits, to peaks from which any drift is taken out."""
        posteriors = [posterior(data.over(level), model) for level in levels]
        if len(levels) == 1:
            return cls(posteriors, np.ones(1))
        steady = posteriors
        if data.drift is not None:
            steady = [posterior(each.given.steady, model) for each in posteriors]
        weights = weigh([each.given for each in steady], [each.table for each in steady])
        return cls(posteriors, weights)

    @property
    def levels(self) -> Array:
        return np.array([each.given.threshold for each in self.posteriors])

    @property
    def main(self) -> Posterior:
        """The posterior with most weight."""
        return self.posteriors[self.weights.argmax()]

    def samples(self, count: int, rng: np.random.Generator) -> tuple[Array, dict[int, Sample]]:
        """Return the candidate of each draw, and a sample of each candidate that has any weight."""
        if len(self.weights) == 1:
            return np.zeros(count, int), {0: self.main.sample(count, rng)}
        chosen = rng.choice(len(self.weights), count, p=self.weights)
        sizes = np.maximum(np.bincount(chosen, minlength=len(self.weights)), _FEWEST_DRAWS)
        used = np.flatnonzero(self.weights).tolist()
        return chosen, {k: self.posteriors[k].sample(sizes[k], rng) for k in used}

    def log_density(self, points: Array, log_evidence: Array) -> Array:
        """Return the log density of the mixture over thresholds, at columns of parameters."""
        terms = [
            each.target.log_posterior(each.target.standard(points)) + np.log(weight) - log_total
            for each, weight, log_total in zip(self.posteriors, self.weights, log_evidence)
            if weight
        ]
        return np.logaddexp.reduce(terms, axis=0)
