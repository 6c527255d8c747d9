"""Plotting positions."""

from dataclasses import replace

import numpy as np

from bayesev.data.observations import Observations
from bayesev.extremes.law import Law
from bayesev.utils.arrays import Array


def plotting_positions(record: Observations) -> tuple[Array, Array, Array]:
    """Return the rows in order of value, F at each, and a mask of those that can be drawn.

    It is the product-limit estimate for left-censored data, so a historical flood ranks among all
    the blocks that are known to have stayed under it. With no censoring it is Gringorten's rule.
    A value with no upper bound only takes its rank.
    """
    rows = np.flatnonzero(~record.under)[np.argsort(record.stand_ins[~record.under])]
    points = record.stand_ins[rows]
    if record.kind != "blocks" or not len(rows):  # the yearly rate beyond each, by Nelson and Aalen
        levels, _, time = record.weighted[:3]
        increments = 1 / np.cumsum(time)[np.searchsorted(levels, points)].clip(1)
        rates = np.cumsum(increments[::-1])[::-1] - 0.44 * increments
        return rows, np.exp(-rates.clip(0, 700)), record.upper[rows] < np.inf
    levels = np.r_[record.upper[record.under], record.thresholds.levels]
    blocks = np.r_[record.level_weights[record.under], record.thresholds.blocks]
    order = np.argsort(levels)
    under = np.r_[0, np.cumsum(blocks[order])][np.searchsorted(levels[order], points, "right")]
    rank = np.arange(1, len(points) + 1) + under
    product = np.cumprod(((rank - 0.44) / (rank + 0.56))[::-1])[::-1]
    positions = product * (rank[-1] + 0.56) / (rank[-1] + 0.12)
    return rows, positions, record.upper[rows] < np.inf


@np.errstate(invalid="ignore")
def moved_between(record: Observations, own: Law, other: Law) -> Observations:
    """Return the record with each value as rare under the other GEV as it is under its own."""

    def move(values: Array) -> Array:
        variates = own.variate(record.shown(values)).clip(-5, 50)
        return np.where(np.isinf(values), values, record.shown(other.level(variates)))

    return replace(
        record, values=move(record.values), lower=move(record.lower), upper=move(record.upper)
    )
