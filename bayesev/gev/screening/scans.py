"""Quick passes over records, one to a row, in which NaN is a gap."""

import math

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.compilation import inner, kernel

BELOW = -1
ABOVE = 1

# A gap is measured against the spread of this many neighbours on its inner side. Under the two
# ratios, a value's chance is nearly always far above any limit, so no table need be made for it.
_NEIGHBOURS = 10
_WIDE_ABOVE = 1.5
_WIDE_BELOW = 1.0
# Distinct values beyond a gap; a long record has many fair gaps.
_FEW = 10
_WIDE_IF_MANY = 10.0
_STEPS = 3  # of rounding, the least that a spread counts as
# A sixth of the posterior lies beyond one standard error of xi, which is about _XI_ERROR over
# sqrt(n). A value with this chance there has a predictive chance of over twice any limit.
_ORDINARY = 0.015
_XI_ERROR = 0.8
_HEAVY = 0.3  # from this xi on, L-moments say too little about the lower tail


@inner
def _ordinary(values: Array, first: int, last: int, n: int) -> bool:
    """Whether the GEV with the L-moments of values[first:last + 1] expects those beyond them.

    The fit is that of Hosking, Wallis and Wood (1985), with their k = -xi.
    """
    size = last - first + 1
    b0 = 0.0
    b1 = 0.0
    b2 = 0.0
    for j in range(size):
        x = (values[first + j] - values[first]) / size
        b0 = b0 + x
        b1 = b1 + x * j / (size - 1)
        b2 += x * j * (j - 1) / ((size - 1) * (size - 2))
    c = (2 * b1 - b0) / (3 * b2 - b0) - math.log(2) / math.log(3)
    k = 7.859 * c + 2.9554 * c * c + 1e-9
    gamma = math.exp(math.lgamma(1 + k))
    tau = (2 * b1 - b0) * k / (gamma * -math.expm1(-k * math.log(2)))
    mu = values[first] + b0 + tau * (gamma - 1) / k
    # -log F at the two ends; NaN, which fails both tests, beyond an end point.
    more = k + _XI_ERROR / math.sqrt(size)
    less = k - _XI_ERROR / math.sqrt(size)
    low = math.exp(math.log1p(-more * (values[0] - mu) / tau) / more)
    high = math.exp(math.log1p(-less * (values[n - 1] - mu) / tau) / less)
    low_is_ordinary = first == 0 or (k > -_HEAVY and n * math.exp(-low) > _ORDINARY)
    return low_is_ordinary and (last == n - 1 or n * high > _ORDINARY)


@kernel
def mark_gaps(ordered: Array, counts: Array, least_step: float, wide: Array) -> None:
    """Where a gap after ordered[i, j] cuts off odd values, set wide[i, j] to their side."""
    for i in range(len(ordered)):
        values = ordered[i]
        n = counts[i]
        step = np.inf
        for j in range(n - 1):
            gap = values[j + 1] - values[j]
            step = gap if 0 < gap < step else step
        step = step if step > least_step else least_step
        # Of the values inside all wide gaps.
        first = 0
        last = n - 1
        for upper in range(2):
            beyond = 0
            for outer in range((n - 1) // 2):
                j = n - 2 - outer if upper else outer
                gap = values[j + 1] - values[j]
                beyond += gap > 0
                if upper:
                    spread = values[j] - values[j - _NEIGHBOURS if j > _NEIGHBOURS else 0]
                else:
                    # In a short record, all ten would reach into the heavy tail.
                    end = j + 2 + (n // 3 if n < 3 * (_NEIGHBOURS - 1) else _NEIGHBOURS - 1)
                    spread = values[end if end < n else n - 1] - values[j + 1]
                ratio = _WIDE_IF_MANY if beyond > _FEW else _WIDE_ABOVE if upper else _WIDE_BELOW
                if gap > ratio * spread and gap > ratio * _STEPS * step:
                    wide[i, j] = ABOVE if upper else BELOW
                    first, last = (first, j) if upper else (j + 1, last)
        if 3 < last - first < n - 1 and _ordinary(values, first, last, n):
            for j in range(n):
                wide[i, j] = 0
