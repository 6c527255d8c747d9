"""Unweighted draws of a target, its evidence, and its Laplace approximation."""

from typing import NamedTuple

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import ImproperPosteriorError, NoMLEError
from bayesev.extremes.design import RoughFit
from bayesev.extremes.sampled.start import first_guess
from bayesev.extremes.sampled.target import Target
from bayesev.importance import sampler
from bayesev.importance.mixture import Mixture
from bayesev.importance.weighted import Weighted
from bayesev.normality import differences
from bayesev.normality.gaussian import Gaussian
from bayesev.spelling import option

_DISTINCT, _FEWEST = 0.91, 2000  # of the draws; and the least number of them to be ready for
_BUDGET, _PER_DRAW = 400_000, 30  # pairs of evaluations
_MOST_TERMS = 2e9  # rows times evaluations, some ten seconds' work


class Draws(NamedTuple):
    theta: Array  # in the target's standard units
    lp: Array
    effective: float
    log_evidence: tuple[float, float]


def draw(target: Target, rough: RoughFit, count: int, rng: np.random.Generator) -> Draws:
    mean, cov = first_guess(target, rough)
    wanted = max(count, _FEWEST)

    def shortfall(sample: Weighted) -> float:
        if sample.distinct(wanted) >= _DISTINCT:
            return 1.0
        # At the size that is wanted, each share would be this many times smaller.
        growth = 1.05 * 1.25 ** np.arange(40)
        enough = (
            g
            for g in growth
            if g * len(sample) > wanted and sample.distinct(wanted / g) > _DISTINCT
        )
        return next(enough, np.inf)

    budget = int(max(min(_BUDGET, _MOST_TERMS / len(target.data)), _PER_DRAW * count / 5, 10_000))
    budget = max(budget, _PER_DRAW * count) if budget >= _BUDGET else budget
    sample = sampler.sample(
        target.log_density, Mixture.of([1], [mean], [cov]), shortfall, budget, rng
    )
    if not sample.trusted or sample.distinct(count) < 0.9:
        raise ImproperPosteriorError(
            "the posterior is too irregular to be sampled with confidence, as when few values "
            "carry several slopes or a very heavy tail: use fewer covariates, bound xi with "
            f"{option('xi_bounds')}, or sample gev_model with NUTS"
        )
    points, heights, effective = sample.resample(count, rng)
    theta, jacobian = target.parameters(points)
    return Draws(theta, heights - jacobian - target.log_volume, effective, sample.log_evidence)


def laplace(target: Target, draws: Draws) -> Gaussian:
    """In standard units, at the peak of the likelihood times any prior on a level."""
    some = draws.theta[:, :500]
    spread = np.cov(some[:, np.argsort(-draws.lp[:500])[:400]])  # the tails would swamp it
    near = Gaussian(draws.theta[:, draws.lp.argmax()], spread)
    if (found := differences.newton(lambda theta: target.informed(theta.T), near)) is None:
        raise NoMLEError("the likelihood has no interior maximum near the posterior")
    return found
