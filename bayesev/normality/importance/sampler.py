"""Adapt a proposal until its weights can be trusted, and draw until they are enough."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.target import Target
from bayesev.normality.importance.weighted import Weighted
from bayesev.utils.arrays import Array

# By what factor a trusted sample is too small.
type Shortfall = Callable[[Weighted], float]

_GROWTH = 1.4  # of each round
_HOPELESS = 30  # effective pairs in a round


class Schedule(NamedTuple):
    """When to draw more from a proposal, when to adapt it, and when to give up."""

    first: int = 750  # pairs in a round, at first
    patience: int = 8  # rounds that may leave the weights hopeless
    worth_adapting: float = 4.0  # adapt if finishing as it is would take more rounds than this
    good: float = 0.6  # an efficiency that adapting would hardly better


USUAL = Schedule()


def sample(
    target: Target,
    proposal: Mixture,
    shortfall: Shortfall,
    budget: int,
    rng: np.random.Generator,
    schedule: Schedule = USUAL,
) -> Weighted:
    """Return a sample by adaptive importance sampling, from up to `budget` pairs of draws.

    The sample that is returned may be neither trusted nor large enough.

    It comes from one proposal, fitted to earlier draws only.
    """
    size, rounds, best = max(schedule.first, 10 * proposal.dimension), 0, 0.0
    weighted = target.draw(proposal, size, rng)
    budget, earlier = budget - size, list[Weighted]()
    while budget > 0 and weighted.effective:
        # The pairs still needed. Weights that cannot be trusted call for a better proposal.
        more = (shortfall(weighted) - 1) * len(weighted) if weighted.trusted else np.inf
        if more <= 0:
            break
        efficient = weighted.trusted and weighted.efficiency > schedule.good
        # Starting again pays only while most of the budget is left for the new proposal.
        if (
            efficient
            or more < schedule.worth_adapting * size
            or budget < 3 * max(size, len(weighted))
        ):
            count = int(min(1.1 * more + 100, 3 * len(weighted) + 8 * size * efficient, budget))
            weighted, budget = weighted.joined(target.draw(proposal, count, rng)), budget - count
            continue
        rounds, best = rounds + 1, max(best, weighted.effective)
        if rounds > schedule.patience and best < _HOPELESS:
            break
        earlier, splits = [*earlier[-2:], weighted], rounds > 1 or size > 2 * USUAL.first
        if (better := refitted(proposal, earlier, target.outer, splits)) is proposal:
            break
        proposal, size = better, int(size * _GROWTH) if rounds > 1 else size
        weighted, budget = target.draw(proposal, size, rng), budget - size
    return weighted


def refitted(
    proposal: Mixture, samples: list[Weighted], outer: Array | slice, split: bool
) -> Mixture:
    """Refit the proposal to the samples, or return it as it is if that fails."""
    try:
        with np.errstate(all="ignore"):
            better = proposal.refitted(*_pooled(samples, outer), split)
            better.draw_pairs(1, np.random.default_rng(0))
    except (np.linalg.LinAlgError, ValueError):
        return proposal
    return better


def _pooled(samples: list[Weighted], outer: Array | slice) -> tuple[Array, Array]:
    """Points and weights to fit. A sample counts by its effective size, less if it was tempered."""
    points, weights = [], []
    for each in samples:
        ratios = (each.log_densities - each.log_proposal).ravel()
        columns = each.points[..., outer].reshape(len(ratios), -1)
        # Too few effective draws would fit noise, so aim only part of the way to the target.
        for power in 0.7 ** np.arange(60):
            tempered = np.exp(power * (ratios - ratios.max()))
            if (size := tempered.sum() ** 2 / (tempered @ tempered)) >= 30 + 5 * columns.shape[1]:
                break
        kept = tempered > 1e-6
        points.append(columns[kept])
        weights.append(tempered[kept] / tempered.sum() * size * power**2)
    total = np.concatenate(weights)
    return np.concatenate(points), total / total.sum()
