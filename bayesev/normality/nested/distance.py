"""How far a posterior is from its nested approximation."""

import numpy as np

from bayesev.normality import bridge
from bayesev.normality.comparison import Estimate, NestedComparison
from bayesev.normality.importance.weighted import Weighted
from bayesev.normality.nested.approximation import Nested, NestedSample
from bayesev.utils.arrays import Array

_FEWEST, _MOST = 64, 4000  # draws from each of the two


def compare_nested(
    nested: Nested,
    pilot: NestedSample,
    points: Array,
    log_densities: Array,
    effective: float,
    aim: float,
    rng: np.random.Generator,
) -> NestedComparison:
    """Return the posterior's distance from its nested approximation, by bridge sampling.

    `points` are posterior draws, worth `effective` independent ones.

    Each draw takes a Newton solve, so only as many are used as give a standard error of `aim`.
    """
    exact, count = nested.exactly(), int(np.clip((0.1 / aim) ** 2, _FEWEST, _MOST))
    comparison = _compared(exact, pilot, points, log_densities, count, effective, rng)
    assert comparison.distance is not None
    if comparison.distance.error < aim:
        return comparison
    count = int(min(1.2 * max(count, len(pilot)) * (comparison.distance.error / aim) ** 2, _MOST))
    sample = exact.draw(nested.proposal, count, rng)
    return _compared(exact, sample, points, log_densities, count, effective, rng)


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
    evidence = bridge.between(posterior_ratios, q_ratios)
    evidence = evidence._replace(
        proposal_variance=evidence.proposal_variance * len(sample) / q_effective
    )
    size = min(len(rows), effective)
    log_evidence, error = bridge.log_evidence(evidence, lambda values: size)
    return NestedComparison(
        proposal_log_ratio=q_ratios,
        distance=bridge.distance(posterior_ratios, evidence, lambda values: size),
        log_evidence=Estimate(log_evidence, float(np.hypot(error, constant_error))),
        inner_size=noise.shape[1],
        inner_squares=(noise**2).sum(axis=1),
        log_nested_evidence=log_constant,
    )


def approximate_draws(nested: Nested, count: int, rng: np.random.Generator) -> Array:
    """Draws of the nested approximation itself, in mirrored pairs."""
    conditional, pairs = nested.conditional, count // 2
    outer = nested.proposal.draw_pairs(int(1.3 * pairs), rng)[0]
    normals = nested.normals(outer)
    rows = Weighted.of(nested.proposal, outer, normals.log_marginal).pick(pairs, rng)[0][1]
    normals = normals.take(rows)
    inner = conditional.inner_at(normals, rng.standard_normal(normals.mode.shape))
    return conditional.points(
        np.tile(outer[rows], (2, 1)), np.vstack([inner, 2 * normals.mode - inner])
    )
