"""Adapt a proposal until its weights can be trusted, and draw until they are enough."""

from collections.abc import Callable

import numpy as np

from bayesev.arrays import Array
from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.target import Target
from bayesev.normality.importance.weighted import Weighted

# By what factor a trusted sample is too small.
type Shortfall = Callable[[Weighted], float]

FIRST = 750  # pairs in a round, at first
_GROWTH, _WORTH_ADAPTING = 1.4, 4.0  # in rounds: adapt if finishing as it is would take longer
_GOOD = 0.6  # an efficiency that adapting would hardly better
_HOPELESS = 30  # effective pairs in a round


def sample(
    target: Target,
    proposal: Mixture,
    shortfall: Shortfall,
    budget: int,
    rng: np.random.Generator,
    first: int = FIRST,
    patience: int = 8,
) -> Weighted:
    """The last sample, which may be neither trusted nor enough.

    It comes from one proposal, fitted to earlier draws only. `budget` and `first`, the size of the
    first round, count pairs. It gives up if `patience` rounds leave the weights hopeless.
    """
    size, rounds, best = max(first, 10 * proposal.dimension), 0, 0.0
    found = target.draw(proposal, size, rng)
    budget, earlier = budget - size, list[Weighted]()
    while budget > 0 and found.effective:
        more = (shortfall(found) - 1) * len(found) if found.trusted else np.inf
        if more <= 0:
            break
        efficient = found.trusted and found.effective > _GOOD * len(found)
        # Starting again pays only while most of the budget is left for the new proposal.
        if efficient or more < _WORTH_ADAPTING * size or budget < 3 * max(size, len(found)):
            count = int(min(1.1 * more + 100, 3 * len(found) + 8 * size * efficient, budget))
            found, budget = found.joined(target.draw(proposal, count, rng)), budget - count
            continue
        rounds, best = rounds + 1, max(best, found.effective)
        if rounds > patience and best < _HOPELESS:
            break
        earlier = [*earlier[-2:], found]
        if (better := refitted(proposal, earlier, target.outer, rounds > 1)) is proposal:
            break
        proposal, size = better, int(size * _GROWTH) if rounds > 1 else size
        found, budget = target.draw(proposal, size, rng), budget - size
    return found


def refitted(
    proposal: Mixture, samples: list[Weighted], outer: Array | slice, split: bool
) -> Mixture:
    """Fitted to the samples' outer columns; the same one if they have collapsed or run off."""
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
        ratios = (each.heights - each.log_proposal).ravel()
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
