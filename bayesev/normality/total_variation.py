"""Distances from a posterior that is known by weighted draws and its evidence."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import logsumexp

from bayesev.normality.comparison import Estimate
from bayesev.normality.gaussian import Gaussian
from bayesev.normality.importance.mixture import shrunk_moments
from bayesev.normality.importance.weighted import Weighted
from bayesev.utils.arrays import Array

type LogDensity = Callable[[Array], Array]

AIM, TOLERATED = 0.004, 0.007  # standard errors of a distance
ENOUGH = 600  # effective pairs, for the table
NESTED_DRAWS = 8000  # of a nested approximation, for its side of the table


def distance(sample: Weighted, q: Gaussian) -> Estimate:
    """Return the total variation distance, the integral of max(0, p - q), and its error."""
    p = np.exp(sample.log_densities - sample.log_evidence[0] - sample.log_proposal)
    with np.errstate(over="ignore"):
        excess = np.maximum(p - np.exp(q.logpdf(sample.points) - sample.log_proposal), 0)
    # The same draws gave the evidence, so the two errors are combined draw by draw.
    error = sample.mean(excess - p * np.mean(p * (excess > 0)))[1]
    return Estimate(float(np.clip(sample.mean(excess)[0], 0, 1)), error)


def shortfall(sample: Weighted, q: Gaussian | None, effective: float) -> float:
    """By what factor the sample falls short of `effective` draws, or of q's distance."""
    error = 0 if q is None else distance(sample, q).error
    return max(effective / sample.effective, (error / AIM) ** 2)


def least_distance(log_ratio: Array, least_log_evidence: float) -> float:
    """Return a lower bound on the distance.

    From log(p/q) at q's draws. The overlap of p and q only shrinks as the evidence grows.
    """
    if least_log_evidence == -np.inf:
        return 0.0
    overlap = np.exp(np.minimum(log_ratio - least_log_evidence, 0))
    return float(max(1 - overlap.mean() - 3 * overlap.std() / np.sqrt(len(overlap) / 2), 0))


def skew_distance(log_ratio: Array, log_evidence: float) -> float:
    """Return the distance left once skew is corrected. q's draws must be mirrored pairs.

    The corrected approximation is skew-symmetric: it keeps one point of each pair in proportion to
    p. Its distance is that of q from p averaged over the pair.
    """
    pairs = np.logaddexp(*log_ratio.reshape(2, -1)) - np.log(2)
    return float(1 - np.exp(np.minimum(pairs - log_evidence, 0)).mean())


@dataclass(frozen=True)
class Posterior:
    """A posterior p as weighted points, with its normalised log density."""

    points: Array
    weights: Array  # which sum to 1
    log_p: Array  # normalised
    log_density: LogDensity  # the same, anywhere

    @classmethod
    def of(
        cls,
        points: Array,
        log_densities: Array,
        weights: Array,
        log_evidence: float,
        target: LogDensity,
    ) -> Self:
        kept = weights.ravel() > 0
        return cls(
            points.reshape(len(kept), -1)[kept],
            weights.ravel()[kept] / weights.sum(),
            log_densities.ravel()[kept] - log_evidence,
            lambda x: target(x) - log_evidence,
        )

    @cached_property
    def effective(self) -> float:
        return float(1 / (self.weights @ self.weights))

    def distance(self, q: Gaussian) -> float:
        """Return the total variation distance from q, as 1 - E min(1, q / p)."""
        return float(1 - self.weights @ np.exp(np.minimum(q.logpdf(self.points) - self.log_p, 0)))

    def some(self, count: int) -> Array:
        """Return `count` row numbers, each repeated in proportion to its weight."""
        return np.searchsorted(np.cumsum(self.weights), (np.arange(count) + 0.5) / count)

    def fitted(self, near: Gaussian | None = None) -> Gaussian:
        """The normal with its moments. `near` stands in for what the draws cannot tell."""
        if near is None:
            mean = self.weights @ self.points
            near = Gaussian(mean, np.diag(self.weights @ (self.points - mean) ** 2))
        return _moved(near, self.points, self.weights, 1.0)


def _moved(near: Gaussian, points: Array, weights: Array, power: float) -> Gaussian:
    """Return the normal with the points' weighted moments, shrunk towards `near`."""
    shift, cov = shrunk_moments(near.whiten(points), weights, power=power)
    return Gaussian(near.mean + near.root @ shift, near.root @ cov @ near.root.T)


def distance_of_draws(
    draws: Array, posterior: Posterior, normal: Gaussian, rng: np.random.Generator
) -> tuple[Gaussian, Estimate]:
    """For an approximation that is known only by draws: a normal like them, and their distance.

    Pathfinder's draws have been moved part of the way to p. So their density is taken to be that
    normal times (p / `normal`) to the power that explains them best, `normal` having p's moments.
    """
    size, k = draws.shape
    q = _moved(normal, draws, np.ones(size), 0.5)  # takes the draws' noise out of the distance
    rows, q_draws = posterior.some(2000), q.draw(2000, rng)
    points = np.vstack([posterior.points[rows], q_draws])
    log_p, log_q = np.r_[posterior.log_p[rows], posterior.log_density(q_draws)], q.logpdf(points)
    # The pooled points are an importance sample from an equal mixture of p and q.
    log_both = np.logaddexp(log_p, log_q) + np.log(len(q_draws))
    tilt = np.maximum(log_p - normal.logpdf(points), -1e6)
    log_densities = posterior.log_density(draws)
    mean_tilt = np.maximum(log_densities - normal.logpdf(draws), -1e6).mean()
    # The maximum-likelihood power, on a grid. The second term normalises the tilted normal.
    power = max(
        np.linspace(0, 1, 21), key=lambda a: a * mean_tilt - logsumexp(log_q + a * tilt - log_both)
    )
    masses = [
        each - logsumexp(each) for each in (log_p - log_both, log_q + power * tilt - log_both)
    ]
    value = float(np.abs(np.exp(masses[0]) - np.exp(masses[1])).sum() / 2)
    tilted_fit = (
        q.logpdf(draws).mean() + power * mean_tilt - logsumexp(log_q + power * tilt - log_both)
    )
    if (
        log_densities.mean() - logsumexp(log_p - log_both) >= tilted_fit
    ):  # p itself explains them better
        value = 0.0
    unseen = 0.4 * np.sqrt(np.sqrt(k * (k + 3)) / size)  # a distance that so few draws would hide
    return q, Estimate(value, float(np.hypot(unseen**2 / max(value, unseen) / 2, 0.4 / size**0.5)))
