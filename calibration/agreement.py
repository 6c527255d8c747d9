"""Compares the quantiles of draws with a reference, in standard errors."""

import numpy as np
from arviz_stats.base import array_stats

LARGEST_Z = 4.5


def z_scores(shares, probabilities, effective_size):
    """The standard errors between observed shares and the probabilities that they estimate.

    The difference is taken on the arcsine scale, where a share's variance is constant. At 1%, the
    plain difference is too skewed for a normal limit, and cannot be far below zero.
    """
    difference = np.arcsin(np.sqrt(np.clip(shares, 0, 1))) - np.arcsin(np.sqrt(probabilities))
    return 2 * difference * np.sqrt(effective_size)


def quantile_sizes(chains, probabilities):
    """The effective sample size of each quantile of one scalar's (chain, draw) array."""
    return np.array([array_stats.ess(chains, method="quantile", prob=p) for p in probabilities])


def method_of(refined):
    return refined.attrs.get("method", "importance")


def refined_sizes(refined, draws, probabilities):
    """The effective sample size of each quantile of one scalar's draws in `refine`'s result."""
    if method_of(refined) == "nuts":
        return quantile_sizes(draws, probabilities)
    return np.full(len(probabilities), float(refined.attrs["effective_draws"]))


def root_mean_square(values):
    return np.sqrt(np.mean(np.square(values)))
