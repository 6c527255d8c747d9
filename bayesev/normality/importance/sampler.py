"""Adapt a proposal until its weights can be trusted, and draw until they are enough."""

from collections.abc import Callable

import numpy as np

from bayesev.arrays import Array
from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.weighted import Weighted

type LogDensity = Callable[[Array], Array]
# By what factor a trusted sample is too small.
type Shortfall = Callable[[Weighted], float]

FIRST = 750  # pairs in a round, at first
_GROWTH, _WORTH_ADAPTING = 1.4, 4.0  # in rounds: adapt if finishing as it is would take longer
_GOOD = 0.6  # an efficiency that adapting would hardly better
_PATIENCE, _HOPELESS = 8, 30  # rounds; and effective pairs after them


def draw(
    log_density: LogDensity, proposal: Mixture, count: int, rng: np.random.Generator
) -> Weighted:
    pairs = proposal.draw_pairs(count, rng)
    points = pairs.reshape(2 * count, -1)
    heights = log_density(points)
    heights = np.where(np.isfinite(heights), heights, -np.inf)
    parts = heights, *proposal.logpdf_and_control(points)
    return Weighted(pairs, *(part.reshape(2, count) for part in parts))


def sample(
    log_density: LogDensity,
    proposal: Mixture,
    shortfall: Shortfall,
    budget: int,
    rng: np.random.Generator,
) -> Weighted:
    """The last sample, which may be neither trusted nor enough. `budget` counts pairs.

    It comes from one proposal, fitted to earlier draws only.
    """
    size, rounds, best = max(FIRST, 10 * proposal.dimension), 0, 0.0
    found = draw(log_density, proposal, size, rng)
    budget, earlier = budget - size, list[Weighted]()
    while budget > 0 and found.effective:
        more = (shortfall(found) - 1) * len(found) if found.trusted else np.inf
        if more <= 0:
            break
        efficient = found.trusted and found.effective > _GOOD * len(found)
        # Starting again pays only while most of the budget is left for the new proposal.
        if efficient or more < _WORTH_ADAPTING * size or budget < 3 * max(size, len(found)):
            count = int(min(1.1 * more + 100, 3 * len(found) + 8 * size * efficient, budget))
            found, budget = found.joined(draw(log_density, proposal, count, rng)), budget - count
            continue
        rounds, best = rounds + 1, max(best, found.effective)
        if rounds > _PATIENCE and best < _HOPELESS:
            break
        earlier = [*earlier[-2:], found]
        try:
            with np.errstate(all="ignore"):
                proposal = proposal.refitted(*_pooled(earlier), split=rounds > 1)
                proposal.draw_pairs(1, rng)
        except (np.linalg.LinAlgError, ValueError):  # the draws have collapsed, or run off
            break
        size = int(size * _GROWTH) if rounds > 1 else size
        found, budget = draw(log_density, proposal, size, rng), budget - size
    return found


def _pooled(samples: list[Weighted]) -> tuple[Array, Array]:
    """Points and weights to fit. A sample counts by its effective size, less if it was tempered."""
    points, weights = [], []
    for each in samples:
        ratios, least = (each.heights - each.log_proposal).ravel(), 30 + 5 * each.points.shape[2]
        # Too few effective draws would fit noise, so aim only part of the way to the target.
        for power in 0.7 ** np.arange(60):
            own = np.exp(power * (ratios - ratios.max()))
            if (size := own.sum() ** 2 / (own @ own)) >= least:
                break
        kept = own > 1e-6
        points.append(each.points.reshape(len(own), -1)[kept])
        weights.append(own[kept] / own.sum() * size * power**2)
    total = np.concatenate(weights)
    return np.concatenate(points), total / total.sum()
