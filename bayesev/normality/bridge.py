"""The evidence and the distance from an approximation, by bridge sampling (Meng and Wong, 1996)."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Target, Weighted
from bayesev.inference.modes import frame_of
from bayesev.inference.nested.approximation import Nested, NestedSample
from bayesev.normality.comparison import Estimate, NestedComparison, NormalComparison

MIN_OVERLAP = 30  # draws; with fewer shared between p and q, the evidence is a guess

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
    """Return the comparison's own log evidence, or else an estimate by bridge sampling."""
    posterior = comparison.log_ratio
    if (known := comparison.log_evidence) is not None:
        return Evidence(known.value, np.zeros_like(posterior), known.error**2, np.inf)
    return between(posterior, comparison.proposal_log_ratio, mirrored=comparison.named is not None)


def evidence_from_draws(
    points: Array, log_density: Callable[[Array], Array], rng: np.random.Generator
) -> float:
    """Estimate the log evidence by bridging to a normal with the points' own moments."""
    q = Gaussian(points.mean(axis=0), np.atleast_2d(np.cov(points.T)))
    posterior, proposal = (log_density(x) - q.logpdf(x) for x in (points, q.draw(len(points), rng)))
    return between(posterior, proposal).value


def between(posterior: Array, proposal: Array, mirrored: bool = False) -> Evidence:
    """Estimate the log evidence by Meng and Wong's optimal bridge, solved by Brent's method.

    The arguments are log(p/q), with p unnormalised, at draws from p and at draws from q. `mirrored`
    says that the second half of q's draws mirrors the first.
    """
    from scipy.optimize import brentq  # slow to import

    shift = np.log(posterior.size / proposal.size)

    def shares(log_evidence: float) -> tuple[Array, Array]:
        """Return how much each draw looks as if it came from the other distribution."""
        return expit(log_evidence - shift - posterior), expit(proposal + shift - log_evidence)

    def imbalance(log_evidence: float) -> float:
        of_posterior, of_proposal = shares(log_evidence)
        return float(of_posterior.sum() - of_proposal.sum())

    both = np.r_[posterior.ravel(), proposal]
    both = both[np.isfinite(both)]
    value = brentq(imbalance, both.min() - 50, both.max() + 50, maxiter=2000)
    of_posterior, of_proposal = shares(value)
    # The error follows by the delta method, from the slope of `imbalance` at its root.
    slope = max(
        (of_posterior * (1 - of_posterior)).sum() + (of_proposal * (1 - of_proposal)).sum(), 1e-100
    )
    influence = -(of_posterior - of_posterior.mean()) * of_posterior.size / slope
    pairs = 2 * of_proposal.reshape(2, -1).mean(axis=0).var() if mirrored else of_proposal.var()
    return Evidence(value, influence, of_proposal.size * pairs / slope**2, of_posterior.sum())


def log_evidence(bridged: Evidence, effective_size: EffectiveSize) -> Estimate:
    """Return the log evidence with its standard error, or NaN if p and q hardly overlap."""
    if bridged.overlap < MIN_OVERLAP:
        return Estimate(np.nan, np.nan)
    variance = _variance_of_mean(bridged.influence, effective_size) + bridged.proposal_variance
    return Estimate(bridged.value, float(np.sqrt(variance)))


def of_region(
    target: Target,
    points: Array,
    is_inside: Callable[[Array], Any],
    effective: float,
    rng: np.random.Generator,
) -> Estimate:
    """Return the log evidence within a region, from a Markov chain's draws there.

    Its error is NaN if the proposal hardly overlaps them. The first half of the draws shapes that
    proposal, since it would flatter those that made it.
    """
    shaping, points = np.array_split(points, 2)
    frame = frame_of(shaping[:, target.outer])
    proposal = Mixture.of([1], [frame.mean], [frame.cov])
    outer = points[:, target.outer]
    own = target.log_ratio(outer, target.noise_of(points)) - proposal.logpdf_and_control(outer)[0]
    sample = target.draw(proposal, max(len(points), 2000), rng)
    ratios = np.where(is_inside(sample.points), sample.log_densities - sample.log_proposal, -np.inf)
    bridged = between(own, ratios[0])
    return Estimate(bridged.value, log_evidence(bridged, lambda values: effective / 2).error)


def distance(log_ratio: Array, bridged: Evidence, effective_size: EffectiveSize) -> Estimate:
    """Total variation, the posterior mean of max(0, 1 - q/p), with its standard error."""
    ratio = np.exp(np.minimum(bridged.value - log_ratio, 0))
    # The same draws gave the evidence, so the two errors are combined draw by draw.
    slope = -np.mean(ratio * (ratio < 1))
    variance = _variance_of_mean(slope * bridged.influence - ratio, effective_size)
    error = np.sqrt(variance + slope**2 * bridged.proposal_variance)
    return Estimate(float(1 - ratio.mean()), float(error))


# Draws from each of the two.
_FEWEST = 64
_MOST = 4000
_UNREACHED = 0.03  # of the posterior's draws


def compare_nested(
    nested: Nested,
    pilot: NestedSample,
    points: Array,
    log_densities: Array,
    effective: float,
    aim: float,
    rng: np.random.Generator,
) -> NestedComparison | None:
    """Return the posterior's distance from its nested approximation, by bridge sampling.

    `points` are posterior draws, worth `effective` independent ones. The result is None if the
    outer proposal cannot stand for the approximation.

    Each draw takes a Newton solve, so only as many are used as give a standard error of `aim`.
    """
    exact = nested.exactly()
    if not _stands_for(exact, pilot, points):
        return None
    count = int(np.clip((0.1 / aim) ** 2, _FEWEST, _MOST))
    comparison = _compared(exact, pilot, points, log_densities, count, effective, rng)
    assert comparison.distance is not None
    if comparison.distance.error < aim:
        return comparison
    count = int(min(1.2 * max(count, len(pilot)) * (comparison.distance.error / aim) ** 2, _MOST))
    sample = exact.draw(nested.proposal, count, rng)
    return _compared(exact, sample, points, log_densities, count, effective, rng)


def _stands_for(nested: Nested, sample: NestedSample, points: Array) -> bool:
    """Return whether the proposal's weights are even, and it reaches where the posterior's draws
    lie.
    """
    assert sample.proposal is not None
    outer = points[:: len(points) // _FEWEST + 1, nested.outer]
    log_weights = nested.normals(outer).log_marginal - sample.proposal.logpdf_and_control(outer)[0]
    is_unreached = log_weights > np.max(sample.log_nested - sample.log_proposal) + 1
    return sample.of_approximation.effective > _FEWEST / 2 and is_unreached.mean() < _UNREACHED


def _compared(
    nested: Nested,
    sample: NestedSample,
    points: Array,
    log_densities: Array,
    count: int,
    effective: float,
    rng: np.random.Generator,
) -> NestedComparison:
    """Bridge between `count` of the posterior's `points` and the approximation's `sample`."""
    approximation = sample.of_approximation
    log_constant, constant_error = approximation.log_evidence
    rows = np.linspace(0, len(points) - 1, min(count, len(points))).astype(int)
    noise, log_nested = nested.standardised(points[rows])
    # Where Newton's method finds no mode, the approximation has no density.
    posterior_ratios = np.minimum(log_densities[rows] - log_nested + log_constant, 1e100)
    places, q_effective = approximation.pick(len(sample), rng)
    q_ratios = sample.log_densities[places] - sample.log_nested[places] + log_constant
    evidence = between(posterior_ratios, q_ratios)
    evidence = evidence._replace(
        proposal_variance=evidence.proposal_variance * len(sample) / q_effective
    )
    size = min(len(rows), effective)
    log_total, error = log_evidence(evidence, lambda values: size)
    return NestedComparison(
        proposal_log_ratio=q_ratios,
        distance=distance(posterior_ratios, evidence, lambda values: size),
        log_evidence=Estimate(log_total, float(np.hypot(error, constant_error))),
        inner_size=noise.shape[1],
        inner_squares=(noise**2).sum(axis=1),
        log_nested_evidence=log_constant,
    )


def approximate_draws(nested: Nested, count: int, rng: np.random.Generator) -> Array:
    """Draws of the nested approximation itself, in mirrored pairs."""
    pairs = count // 2
    outer = nested.proposal.draw_pairs(int(1.3 * pairs), rng)[0]
    normals = nested.normals(outer)
    rows = Weighted.of(nested.proposal, outer, normals.log_marginal).pick(pairs, rng)[0][1]
    normals = normals.take(rows)
    inner = nested.conditional.inner_at(normals, rng.standard_normal(normals.mode.shape))
    return nested.conditional.points(
        np.tile(outer[rows], (2, 1)), np.vstack([inner, 2 * normals.mode - inner])
    )
