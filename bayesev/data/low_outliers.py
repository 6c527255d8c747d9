"""The multiple Grubbs-Beck test for small floods (Cohn and others, 2013), as in Bulletin 17C."""

import numpy as np
from scipy.special import betaincinv, gammaln, nctdtr, ndtr, ndtri

from bayesev.utils.arrays import Array

_OUTWARD, _INWARD = 0.005, 0.1  # levels of the sweeps from the median, and from the smallest
_FEWEST, _MOST = 10, 2000
_ZERO = 1e-8  # stands for a zero flow, under the logarithm
_SCORES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(21)


def censoring_level(flows: Array) -> float:
    """The smallest flow that is no low outlier, or -inf if none is."""
    ordered, n = np.sort(flows), len(flows)
    if not _FEWEST <= n <= _MOST:
        return -np.inf
    logs, ranks = np.log(np.maximum(ordered, _ZERO)), np.arange(1, n // 2 + 1)
    with np.errstate(all="ignore"):
        statistics = np.array(
            [(logs[r - 1] - logs[r:].mean()) / logs[r:].std(ddof=1) for r in ranks]
        )
        chances = p_values(n, ranks, statistics)
    # Equal flows are all outliers or none is, so each takes the weakest case of any of them.
    groups = np.unique(ordered, return_inverse=True)[1]
    weakest = np.zeros(groups[-1] + 1)
    np.maximum.at(weakest, groups[: len(ranks)], np.nan_to_num(chances, nan=1.0))
    chances = np.where(ordered > 0, weakest[groups], 0.0)[: len(ranks)]
    count = max(ranks[chances < _OUTWARD].max(initial=0), np.cumprod(chances < _INWARD).sum())
    larger = ordered[ordered > ordered[count - 1]]
    return float(larger[0]) if count and len(larger) else -np.inf


def p_values(n: int, ranks: Array, statistics: Array) -> Array:
    """That the r-th of n normal values lies so many of the larger ones' sds from their mean.

    Given that value, the larger ones' mean is taken as normal and their variance as gamma, so the
    statistic is a non-central t.
    """
    r, rest = ranks[:, None], (n - ranks)[:, None]
    z = ndtri(betaincinv(r, n + 1 - r, ndtr(_SCORES)))
    hazard = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / ndtr(-z)
    m1, m2 = hazard, 1 + z * hazard
    m3, m4 = 2 * m1 + z**2 * hazard, 3 * m2 + z**3 * hazard
    variance, third = m2 - m1**2, m3 - 3 * m1 * m2 + 2 * m1**3
    fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    shape = variance**2 / ((fourth - variance**2) / rest + 2 * variance**2 / (rest * (rest - 1)))
    sd = np.sqrt(variance / shape) * np.exp(gammaln(shape + 0.5) - gammaln(shape))
    covariance = third / np.sqrt(rest * (rest - 1)) / (2 * sd)
    slope = covariance / (variance - sd**2)
    spread = np.sqrt(variance / rest - slope * covariance)
    edge = -np.sqrt(variance) / spread * (statistics[:, None] + slope)
    centre = (m1 - slope * sd - z) / spread
    below = nctdtr(2 * shape, centre, edge)
    return (1 - np.where(below == below, below, edge > centre)) @ _WEIGHTS / _WEIGHTS.sum()
