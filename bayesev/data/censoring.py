"""Low values that count only as being low: those at a floor, and the outliers among floods."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betaincinv, gammaln, nctdtr, ndtr, ndtri

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, SuspectValuesError, either, option
from bayesev.core.formatting import number, plain
from bayesev.core.notes import noted
from bayesev.data.observations import Observations
from bayesev.data.units import Quantity


def has_floor_of_0(values: Array, direction: Direction, measure: Quantity) -> Array:
    """Mask the records, along the last axis, that are amounts or are minima that tie at 0."""
    is_tied = ((values == 0).sum(axis=-1) > 1) & ~(values < 0).any(axis=-1)
    may_tie = direction is Direction.MINIMA and not measure.is_temperature
    return measure.has_true_zero(values) | (is_tied & may_tie)


def with_floor(data: Observations, floor: Any) -> Observations:
    """None looks for a floor of 0, and -inf says that there is none."""
    shown = data.shown(data.values)
    if floor is None:
        measure = data.metadata.measure
        if not has_floor_of_0(shown, data.direction, measure):
            return replace(data, floor=-np.inf) if measure.is_temperature else data
        if not measure.has_true_zero(shown):
            text = "Several minima are 0, so that is taken as the least possible value."
            advice = f"If it is not, give {either('floor=-np.inf', '--floor=-inf')}."
            data = data.adding([noted("floor", text, advice)])
        floor = 0.0
    if (level := as_floats(floor, "floor")).ndim or not level < np.inf:
        raise InputError(f"{option('floor')} must be one number, not {floor!r}")
    if (under := shown < level).any():
        where = f"{plain(shown[under][0])} {data.place(int(under.argmax()))}"
        raise SuspectValuesError(f"{where} is under the floor of {plain(float(level))}")
    if not (data.direction.pick(data.lower, -data.upper) <= level).any():
        return replace(data, floor=float(level))
    if data.direction is Direction.MAXIMA:
        return replace(
            data, floor=float(level), lower=np.where(data.lower <= level, -np.inf, data.lower)
        )
    return replace(
        data, floor=float(level), upper=np.where(data.upper >= -level, np.inf, data.upper)
    )


def has_a_zero(data: Observations) -> bool:
    """Return whether a change in per cent can mean anything, as it cannot for degrees."""
    return not data.metadata.measure.has_arbitrary_zero and data.shown(data.values).min() >= 0


def question(lowest: float) -> str:
    return (
        f"no value is negative, but an interval reaches {number(lowest)}. If that cannot be, fit "
        f"with {option('floor', 0)}; if it can, with {either('floor=-np.inf', '--floor=-inf')}"
    )


# Levels of the sweeps from the median, and from the smallest.
_OUTWARD = 0.005
_INWARD = 0.1
_FEWEST = 10
_MOST = 2000
_ZERO = 1e-8  # stands for a zero flow, under the logarithm
_SCORES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def censoring_level(flows: Array) -> float:
    """Return the smallest flow that is no low outlier, or -inf if there are no outliers."""
    ordered = np.sort(flows)
    n = len(flows)
    if not _FEWEST <= n <= _MOST:
        return -np.inf
    logs = np.log(np.maximum(ordered, _ZERO))
    ranks = np.arange(1, n // 2 + 1)
    with np.errstate(all="ignore"):
        statistics = np.array(
            [(logs[r - 1] - logs[r:].mean()) / logs[r:].std(ddof=1) for r in ranks]
        )
        chances = p_values(n, ranks, statistics)
    # Equal flows are all outliers or none is, so each takes the weakest case of any of them. Zeros
    # are always outliers, but keep their own p-values, which may end the inward sweep.
    groups = np.unique(ordered, return_inverse=True)[1]
    weakest = np.zeros(groups[-1] + 1)
    np.maximum.at(weakest, groups[: len(ranks)], np.nan_to_num(chances, nan=1.0))
    chances = weakest[groups][: len(ranks)]
    outward = ranks[chances < _OUTWARD].max(initial=0)
    inward = np.cumprod(chances < _INWARD).sum()
    count = max(int(outward), int(inward), min(int(np.sum(ordered <= 0)), len(ranks)))
    larger = ordered[ordered > ordered[count - 1]]
    return float(larger[0]) if count and len(larger) else -np.inf


def p_values(n: int, ranks: Array, statistics: Array) -> Array:
    """Return the chance that the r-th of n normal values has so low a statistic.

    The statistic is its distance from the larger values' mean, in their standard deviations.

    Given that value, the larger ones' mean is taken as normal and their variance as gamma, so the
    statistic is a non-central t.
    """
    r = ranks[:, None]
    rest = (n - ranks)[:, None]
    z = ndtri(betaincinv(r, n + 1 - r, ndtr(_SCORES)))
    hazard = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / ndtr(-z)
    m1 = hazard
    m2 = 1 + z * hazard
    m3 = 2 * m1 + z**2 * hazard
    m4 = 3 * m2 + z**3 * hazard
    variance = m2 - m1**2
    third = m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    shape = variance**2 / ((fourth - variance**2) / rest + 2 * variance**2 / (rest * (rest - 1)))
    sd = np.sqrt(variance / shape) * np.exp(gammaln(shape + 0.5) - gammaln(shape))
    covariance = third / np.sqrt(rest * (rest - 1)) / (2 * sd)
    slope = covariance / (variance - sd**2)
    spread = np.sqrt(variance / rest - slope * covariance)
    edge = -np.sqrt(variance) / spread * (statistics[:, None] + slope)
    centre = (m1 - slope * sd - z) / spread
    below = nctdtr(2 * shape, centre, edge)
    return (1 - np.where(np.isnan(below), edge > centre, below)) @ _WEIGHTS / _WEIGHTS.sum()
