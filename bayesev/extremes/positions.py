"""Plotting positions."""

import numpy as np

from bayesev.arrays import Array
from bayesev.extremes.observations import Observations


def plotting_positions(record: Observations) -> tuple[Array, Array]:
    """The exact values in order, and an estimate of F at each.

    It is the product-limit estimate for left-censored data, so a historical flood ranks among all
    the blocks that are known to have stayed under it. With no censoring it is Gringorten's rule.
    """
    points = record.points
    levels = np.r_[record.upper[~record.exact], record.watched.levels]
    blocks = np.r_[np.ones((~record.exact).sum()), record.watched.blocks]
    order = np.argsort(levels)
    under = np.r_[0, np.cumsum(blocks[order])][np.searchsorted(levels[order], points, "right")]
    rank = np.arange(1, len(points) + 1) + under
    product = np.cumprod(((rank - 0.44) / (rank + 0.56))[::-1])[::-1]
    return points, product * (rank[-1] + 0.56) / (rank[-1] + 0.12)
