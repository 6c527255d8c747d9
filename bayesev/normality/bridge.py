"""The evidence by bridge sampling (Meng and Wong, 1996), and the distance that follows from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayesev.normality.comparison import Estimate, NormalComparison
from bayesev.normality.gaussian import Gaussian
from bayesev.utils.arrays import Array

MIN_OVERLAP = 10  # draws; with fewer shared between p and q, the evidence is a guess

# From values at the posterior's draws to the effective size of their mean.
type EffectiveSize = Callable[[Array], Any]


class Evidence(NamedTuple):
    """log C_n, with its error split into each posterior draw's share and q's variance."""

    value: float
    influence: Array
    proposal_variance: float
    overlap: float


def _variance_of_mean(values: Array, effective_size: EffectiveSize) -> float:
    spread = values.var()
    return float(spread / effective_size(values)) if spread > 1e-24 else 0.0


def evidence(comparison: NormalComparison) -> Evidence:
    posterior, proposal = comparison.log_ratio, comparison.proposal_log_ratio
    if (known := comparison.log_evidence) is not None:
        return Evidence(known.value, np.zeros_like(posterior), known.error**2, np.inf)
    return between(posterior, proposal, mirrored=comparison.named is not None)


def evidence_from_draws(
    points: Array, log_density: Callable[[Array], Array], rng: np.random.Generator
) -> float:
    """log C_n, bridged to the normal law with the points' own mean and covariance."""
    q = Gaussian(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
    posterior, proposal = (log_density(x) - q.logpdf(x) for x in (points, q.draw(len(points), rng)))
    return between(posterior, proposal).value


def between(posterior: Array, proposal: Array, mirrored: bool = False) -> Evidence:
    """From log(p/q), unnormalised, at draws from p and at draws from q, which may be pairs."""
    shift = np.log(posterior.size / proposal.size)

    def shares(log_evidence: float) -> tuple[Array, Array]:
        """How much each draw looks as if it came from the other law."""
        return expit(log_evidence - shift - posterior), expit(proposal + shift - log_evidence)

    def imbalance(log_evidence: float) -> float:
        ours, theirs = shares(log_evidence)
        return float(ours.sum() - theirs.sum())

    both = np.r_[posterior.ravel(), proposal]
    both = both[np.isfinite(both)]
    value = brentq(imbalance, both.min() - 50, both.max() + 50, maxiter=2000)
    ours, theirs = shares(value)
    slope = max((ours * (1 - ours)).sum() + (theirs * (1 - theirs)).sum(), 1e-100)
    influence = -(ours - ours.mean()) * ours.size / slope
    pairs = 2 * theirs.reshape(2, -1).mean(axis=0).var() if mirrored else theirs.var()
    return Evidence(value, influence, theirs.size * pairs / slope**2, ours.sum())


def log_evidence(found: Evidence, effective_size: EffectiveSize) -> Estimate:
    """With its standard error; NaN if p and q hardly overlap."""
    if found.overlap < MIN_OVERLAP:
        return Estimate(np.nan, np.nan)
    variance = _variance_of_mean(found.influence, effective_size) + found.proposal_variance
    return Estimate(found.value, float(np.sqrt(variance)))


def distance(log_ratio: Array, found: Evidence, effective_size: EffectiveSize) -> Estimate:
    """Total variation, the posterior mean of max(0, 1 - q/p), with its standard error."""
    ratio = np.exp(np.minimum(found.value - log_ratio, 0))
    # The same draws gave the evidence, so the two errors are combined draw by draw.
    slope = -np.mean(ratio * (ratio < 1))
    variance = _variance_of_mean(slope * found.influence - ratio, effective_size)
    error = np.sqrt(variance + slope**2 * found.proposal_variance)
    return Estimate(float(1 - ratio.mean()), float(error))
