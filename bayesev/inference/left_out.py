"""The predictive density of each observation, or cluster of them, given all the others."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit, logsumexp

from bayesev.core.arrays import Array

_EVEN = 0.6  # the share of the draws that stay effective, from which weights alone will do
_ROUNDS = 200
_OVERLAP = 0.05  # of two posteriors, under which a bridge between them is too noisy


class Terms(NamedTuple):
    """Log-likelihoods at weighted draws of a posterior."""

    values: Array  # over draws, or over (draw, unit)
    weights: Array  # which sum to 1
    log_evidence: Callable[[], float]


def left_out(
    whole: Terms, refit: Callable[[int], Terms], edges: Iterable[int] = (), power: float = 1.0
) -> Array:
    """Return each unit's log density given the others.

    Reweighting the draws serves where the weights are even. Any other unit is refitted: `refit`
    gives its term at draws of the posterior without it. So are the `edges`, which may bound the
    support: without them the posterior has mass where no draw lies, and no weight shows that.
    `power` is that of the likelihood in the posterior.
    """
    log_weights = np.log(whole.weights)[:, None] - power * whole.values
    log_weights -= logsumexp(log_weights, axis=0)
    scores = logsumexp(log_weights + whole.values, axis=0)
    shares = np.exp(-logsumexp(2 * log_weights - np.log(whole.weights)[:, None], axis=0))
    for unit in {*edges, *np.flatnonzero(~(shares > _EVEN))}:
        scores[unit] = _bridged(whole._replace(values=whole.values[:, unit]), refit(unit), power)
    return scores


@np.errstate(all="ignore")
def _bridged(with_it: Terms, without: Terms, power: float) -> float:
    """Return a unit's log density from the draws of both posteriors, by bridge sampling."""
    both = np.r_[with_it.values, without.values]
    weights = np.r_[with_it.weights, without.weights]
    # The log ratio of the two posteriors' evidence, by Meng and Wong's iteration.
    ratio = power * np.median(with_it.values)
    for _ in range(_ROUNDS):
        of_without = without.weights @ expit(power * without.values - ratio)
        ratio += np.log(of_without / (with_it.weights @ expit(ratio - power * with_it.values)))
    if not of_without > _OVERLAP:  # as when an outlier moves the posterior far
        ratio = with_it.log_evidence() - without.log_evidence()
    return float(logsumexp(both + log_expit(ratio - power * both), b=weights))
