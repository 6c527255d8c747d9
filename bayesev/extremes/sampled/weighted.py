"""Weighted draws that are the same every time, and their quantiles."""

from collections.abc import Callable

import numpy as np

from bayesev.extremes.design import RoughFit
from bayesev.extremes.sampled import lattice, posterior
from bayesev.extremes.sampled.target import Target
from bayesev.numerics.lattices import around, smoothed
from bayesev.utils.arrays import Array

_FALLBACK = 16_000  # draws


def draws(
    target: Target, rough: RoughFit, aim: Callable[[Array], Array], fine: bool
) -> tuple[Array, Array]:
    """Return parameters and their weights, which serve best the upper end of `aim`."""
    if trial := lattice.weighted_draws(target, rough, aim, fine):
        return trial.theta, trial.weights
    count = 4 * _FALLBACK if fine else _FALLBACK
    theta = posterior.draw(target, rough, count, np.random.default_rng(0)).theta
    return theta, np.full(count, 1 / count)


def quantiles(rows: Array, weights: Array, probabilities: Array) -> Array:
    """The weights sum to 1. NaN sorts last, so it stands only in the quantiles that it reaches."""
    count = rows.shape[1]
    # Sorting is three times as quick as argsort, so each place rides in its value's last bits.
    places, keys = (1 << count.bit_length()) - 1, np.fmax(np.fmin(rows, 1e308), -1e308)
    keys.view(np.int64)[:] &= ~places
    keys.view(np.int64)[:] |= np.arange(count)
    keys.sort(axis=1)
    order = keys.view(np.int64) & places
    totals = weights.take(order).cumsum(axis=1)
    shares = around(probabilities).ravel()
    picked = [
        row[ranks[total.searchsorted(shares)]] for row, ranks, total in zip(rows, order, totals)
    ]
    return smoothed(np.reshape(picked, (len(rows), len(probabilities), -1)))
