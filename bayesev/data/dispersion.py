"""Test whether events come in bunches, as those of a Poisson process would not.

Each test gives a standard normal score, which is high if some years have too many events.
"""

import numpy as np
import pandas as pd

from bayesev.utils.arrays import Array

_FEWEST_YEARS = 10
_NEWTON_STEPS = 6


@np.errstate(all="ignore")
def of_counts(counts: Array, expected: Array, fitted: int = 1) -> tuple[Array, Array]:
    """Return the index of dispersion of yearly counts along the last axis, and its score.

    `expected` need only be in proportion, and is 0 for a year that does not count. `fitted` is the
    number of parameters that gave it.
    """
    is_used = expected > 0
    counts, freedom = np.where(is_used, counts, 0), is_used.sum(axis=-1) - fitted
    means = expected * (counts.sum(axis=-1) / expected.sum(axis=-1))[..., None]
    index = np.where(is_used, (counts - means) ** 2 / means, 0).sum(axis=-1) / freedom
    # The cube root of a chi-square variable is nearly normal (Wilson and Hilferty).
    score = (np.cbrt(index) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
    return index, np.where(freedom + fitted >= _FEWEST_YEARS, np.nan_to_num(score), 0.0)


def given_covariates(counts: Array, shares: Array, covariates: Array) -> tuple[float, float]:
    """As `of_counts`, about a Poisson regression on the columns of `covariates`."""
    is_used = shares >= 0.5  # a sliver of a year would weigh too much
    if is_used.sum() < _FEWEST_YEARS or not counts[is_used].any():
        return 1.0, 0.0
    counts, shares, columns = counts[is_used], shares[is_used], covariates[is_used]
    design = np.column_stack([np.ones(len(counts)), columns - columns.mean(axis=0)])
    means = (counts + counts.mean()) / 2
    for _ in range(_NEWTON_STEPS if columns.size else 1):
        working, root = np.log(means / shares) + counts / means - 1, np.sqrt(means)
        slopes = np.linalg.lstsq(design * root[:, None], working * root)[0]
        means = shares * np.exp((design @ slopes).clip(-20, 20))
    index, score = of_counts(counts, means, design.shape[1])
    return float(index), float(score)


def of_ranks(table: Array) -> float:
    """Return the score for each year's largest events, given as rows that may end in NaN.

    Going down all the events in order, the next is as likely to fall in any year that has not had
    its last. The test sums how many events that year already had, less what chance would give.
    """
    year, rank = np.nonzero(~np.isnan(table))
    if len(table) < _FEWEST_YEARS:
        return 0.0
    # Ties go in an order that follows neither the year nor the rank.
    order = np.lexsort((np.arange(len(year)) * 0.6180339887 % 1, -table[year, rank]))
    ranks = pd.Series(order).groupby(year[order]).cumcount().to_numpy()
    is_last = ranks + 1 == np.bincount(year)[year[order]]
    years_left = len(np.unique(year)) - (np.cumsum(is_last) - is_last)
    # How the sums of those years' counts, and of their squares, change at each event.
    changes = np.where(is_last, [-ranks, -(ranks**2)], [np.ones(len(ranks)), 2 * ranks + 1])
    mean, square = (np.cumsum(changes, axis=1) - changes) / years_left
    weights = 1 / (1 + mean)  # the largest events say most about the annual extremes
    variance = weights**2 @ (square - mean**2)
    return float(weights @ (ranks - mean) / np.sqrt(variance)) if variance > 0 else 0.0
