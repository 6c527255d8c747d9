"""The multiple Grubbs-Beck test for small floods (Cohn and others, 2013), as in Bulletin 17C."""

import numpy as np
from scipy.special import betaincinv, gammaln, nctdtr, ndtr, ndtri

from bayesev.utils.arrays import Array

_OUTWARD, _INWARD = 0.005, 0.1  # levels of the sweeps from the median, and from the smallest
_FEWEST, _MOST = 10, 2000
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
    m3, m4 = 2 * m1 + z**2 * hazard, 3 * m2 + z**3 * hazard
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
