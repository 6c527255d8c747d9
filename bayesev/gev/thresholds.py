"""Average the posteriors of several thresholds, by how well each explains and predicts.

The score of prediction follows Northrop, Attalides and Jonathan (2017). docs/methods.md has more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import kl_div, softmax

from bayesev.core.arrays import Array
from bayesev.data.declustering import level_under
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.gev import law
from bayesev.gev.exact.posterior import ExactPosterior
from bayesev.gev.posterior import Model, Posterior, Sample, posterior
from bayesev.gev.screening.ties import settle_ties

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


def candidates(data: Observations) -> Array:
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
        """Return the mixture's log density at columns of parameters in the user's units."""
        terms = [
            each.target.log_posterior(each.target.standard(points)) + np.log(weight) - log_total
            for each, weight, log_total in zip(self.posteriors, self.weights, log_evidence)
            if weight
        ]
        return np.logaddexp.reduce(terms, axis=0)
