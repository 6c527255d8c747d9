"""Average the posteriors of several thresholds, by how well each explains and predicts.

The score of prediction follows Northrop, Attalides and Jonathan (2017). docs/methods.md has more.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import kl_div, softmax

from bayesev.data.declustering import level_under
from bayesev.data.observations import MIN_DISTINCT, Observations
from bayesev.extremes import law, solution
from bayesev.extremes.design import rough_fit
from bayesev.extremes.exact.posterior import Posterior
from bayesev.extremes.law import Law
from bayesev.extremes.model import Model
from bayesev.extremes.sampled import posterior as sampling
from bayesev.extremes.sampled.target import Target
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.screening.ties import settle_ties
from bayesev.extremes.solution import Solution
from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array

CANDIDATES = 7
_JUDGES = 20  # peaks over the highest candidate, at least: fewer cannot tell candidates apart
_MOST_A_YEAR, _MOST_IF_SHORT = 8, 320  # peaks over the lowest candidate
_NEGLIGIBLE = 1e-3  # of the weight


def most_peaks(years: float) -> int:
    """Return how many peaks should pass the lowest candidate threshold."""
    return max(_MOST_A_YEAR * round(years), _MOST_IF_SHORT)


def candidates(data: Observations) -> Array:
    """Return thresholds from the data's own up to one that is passed about once a year."""
    peaks = np.sort(data.values[data.level_weights == 0])[::-1]
    fewest = min(max(round(data.weighted.as_level[0]), _JUDGES), len(peaks) / 2)
    levels = [level_under(peaks, k) for k in np.geomspace(len(peaks), fewest, CANDIDATES)[1:]]
    return np.unique([data.threshold, *(u for u in levels if u < np.unique(peaks)[-MIN_DISTINCT])])


def _prediction(data: Observations, posterior: Posterior, highest: float) -> float:
    """Return the leave-one-out log predictive density of the peaks over `highest`."""

    def log_intensity(values: Array, table: Posterior) -> Array:
        mu, tau, xi = table.even_draws
        u = law.gumbel_variate(values[:, None], mu, tau, xi)
        with np.errstate(invalid="ignore"):
            return np.where(np.isfinite(u), -np.log(tau / unit) - (1 + xi) * u, -np.inf)

    rows = np.flatnonzero((data.level_weights == 0) & (data.values > highest))
    rows = rows[np.argsort(data.values[rows])]
    unit = data.values[rows].max() - highest
    rest = np.exp(-log_intensity(data.values[rows[:-1]], posterior)).mean(axis=1)
    # The largest moves the end of the support, which no reweighting can show.
    without = settle_ties(data.take(np.arange(len(data)) != rows[-1]), posterior.prior)[1]
    largest = np.logaddexp.reduce(log_intensity(data.values[rows[-1:]], without)[0])
    return float(largest - np.log(rest).sum() - _expected(data, posterior, np.array([highest]))[0])


def _expected(data: Observations, posterior: Posterior, levels: Array) -> Array:
    """Return the expected number of the series' peaks over each level."""
    rates = np.exp(-law.gumbel_variate(levels[:, None], *posterior.even_draws))
    return rates.mean(axis=1) * data.weighted.as_level[0]


def _explanation(data: Observations, posterior: Posterior, edges: Array) -> float:
    """Return Akaike's log weight for the counts between edges.

    Each class left out costs a parameter.
    """
    peaks = data.values[data.level_weights == 0]
    edges = edges[edges >= data.threshold]
    seen, expected = (
        -np.diff(over, append=0)
        for over in ((peaks > edges[:, None]).sum(axis=1), _expected(data, posterior, edges))
    )
    return float(len(edges) - kl_div(seen, np.maximum(expected, 1e-9)).sum())


def weigh(subsets: list[Observations], tables: list[Posterior]) -> Array:
    """Return the weight of each candidate threshold, lowest first."""
    top = np.sort(subsets[-1].values[subsets[-1].level_weights == 0])[::-1]
    within = [level_under(top, len(top) / part) for part in (2, 5)]
    edges = np.unique([*(data.threshold for data in subsets), *within])
    scores = [
        _prediction(data, table, subsets[-1].threshold) + _explanation(data, table, edges)
        for data, table in zip(subsets, tables)
    ]
    weights = softmax(np.maximum(scores, -1e300))
    weights[weights < _NEGLIGIBLE] = 0
    return weights / weights.sum()


def mixture(targets: list[Target], weights: Array, evidence: Array) -> Callable[[Array], Array]:
    """Return the mixture's log density, a function of columns in the user's units."""

    def log_density(points: Array) -> Array:
        terms = [
            target.log_posterior(target.standard(points)) + np.log(weight) - log_evidence
            for target, weight, log_evidence in zip(targets, weights, evidence)
            if weight
        ]
        return np.logaddexp.reduce(terms, axis=0)

    return log_density


class Average(NamedTuple):
    solution: Solution
    weights: Array
    evidence: Array  # each candidate's log, of its own peaks
    drawn: Array  # the threshold of each draw


def average(
    observations: Observations,
    model: Model,
    levels: Array,
    suspects: Suspects,
    count: int,
    rng: np.random.Generator,
) -> Average:
    """Draw from the posteriors at several thresholds, in proportion to their weights."""
    # At the highest, so that no peak is doubted for a low candidate's poor fit.
    prior = model.prior
    top = observations.over(levels[-1])
    kept, notes = policy.screen_record(top, prior, suspects, model.terms)
    assert top.positions is not None and kept.positions is not None
    dropped = np.setdiff1d(top.positions, kept.positions)
    base = observations.take(np.isin(np.arange(len(observations)), dropped, invert=True))
    subsets = [base.over(level) for level in levels]
    tables = [settle_ties(data, prior)[1] for data in subsets]
    weights = weigh(subsets, tables)
    chosen = rng.choice(len(levels), count, p=weights)
    best = int(weights.argmax())
    sizes = np.bincount(chosen, minlength=len(levels))
    is_exact = model.is_exact_for(observations)
    main = solution.solve_screened(subsets[best], model, notes, max(sizes[best], 2), rng)
    draws = np.empty((len(main.draws), count))
    evidence = np.full(len(levels), np.nan)
    draws[:, chosen == best] = main.draws[:, : sizes[best]]
    evidence[best] = main.facts["evidence"].log
    rough = [rough_fit(data, model.terms) for data in subsets]
    effective = 0.0
    targets = [
        Target(data, fit.designs, prior, prior.upper, model.level_priors)
        for data, fit in zip(subsets, rough)
    ]
    for k in np.setdiff1d(np.flatnonzero(weights), best):
        if is_exact:
            drawn = Law.of_maxima(tables[k].draw(sizes[k], rng), base)
            draws[:, chosen == k] = drawn.mu, drawn.tau, drawn.xi
            evidence[k] = tables[k].log_evidence
        else:
            sampled = sampling.draw(targets[k], rough[k], max(sizes[k], 2), rng)
            draws[:, chosen == k] = targets[k].shown(sampled.theta)[:, : sizes[k]]
            evidence[k] = sampled.log_evidence[0]
            effective += sampled.effective
    facts: dict[str, Any] = main.facts | {"irregular_mass": float(np.mean(draws[2] <= -0.5))}
    # For an exact fit the density would take as long as all the rest, so the check works it out.
    whole = main._replace(data=base, draws=draws, lp=None, facts=facts | {"evidence": None})
    if not is_exact:
        whole.facts["effective_draws"] = min(facts["effective_draws"] + effective, count)
        whole = _with_density(whole, mixture(targets, weights, evidence), rng)
    return Average(whole, weights, evidence, levels[chosen])


def _with_density(
    averaged: Solution, log_density: Callable[[Array], Array], rng: np.random.Generator
) -> Solution:
    """Attach the mixture's density, against which one threshold's approximation is checked."""
    if not isinstance(laplace := averaged.laplace, str):
        q = Gaussian(laplace["mean"].to_numpy(), laplace["cov"].to_numpy())
        proposals = q.mirrored_draws(solution.OWN_DRAWS, rng)
        points = np.vstack([q.mean, proposals]).T
        if averaged.prior.fixed is not None:
            points = np.insert(points, 2, averaged.prior.fixed, axis=0)
        log_densities = log_density(points)
        laplace = laplace.assign(
            proposal_log_ratio=("proposal", log_densities[1:] - q.logpdf(proposals))
        )
        laplace = laplace.assign_attrs(log_peak=log_densities[0], skew_distance=np.nan)
    return averaged._replace(lp=log_density(averaged.draws), laplace=laplace)
