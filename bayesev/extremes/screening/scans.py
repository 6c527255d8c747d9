"""Quick passes over records in order, one to a row, with NaN after their last value."""

import math

import numpy as np

from bayesev.arrays import Array
from bayesev.numerics.compilation import inner, kernel

BELOW, ABOVE = -1, 1

# A gap is measured against the spread of this many neighbours on its inner side. Under the two
# ratios, a value's chance is nearly always far above any limit, so no table need be made for it.
_NEIGHBOURS, _WIDE_ABOVE, _WIDE_BELOW = 10, 1.5, 1.0
_FEW, _WIDE_IF_MANY = 10, 10.0  # distinct values beyond a gap; a long record has many fair gaps
_STEPS = 3  # of rounding, the least that a spread counts as


@kernel
def mark_gaps(ordered: Array, counts: Array, wide: Array) -> None:
    """Where a gap after ordered[i, j] cuts off a minority, set wide[i, j] to that side."""
    for i in range(len(ordered)):
        values, n, step = ordered[i], counts[i], np.inf
        for j in range(n - 1):
            gap = values[j + 1] - values[j]
            step = gap if 0 < gap < step else step
        for upper in range(2):
            beyond = 0
            for outer in range((n - 1) // 2):
                j = n - 2 - outer if upper else outer
                gap = values[j + 1] - values[j]
                beyond += gap > 0
                if upper:
                    spread = values[j] - values[j - _NEIGHBOURS if j > _NEIGHBOURS else 0]
                else:
                    last = j + 1 + _NEIGHBOURS
                    spread = values[last if last < n else n - 1] - values[j + 1]
                ratio = _WIDE_IF_MANY if beyond > _FEW else _WIDE_ABOVE if upper else _WIDE_BELOW
                if gap > ratio * spread and gap > ratio * _STEPS * step:
                    wide[i, j] = ABOVE if upper else BELOW


@inner
def _count_under(values: Array, n: int, x: float, or_equal: bool) -> int:
    low, high = 0, n
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < x or (or_equal and values[middle] == x):
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def correlate_ranks(series: Array, ordered: Array, counts: Array, out: Array) -> None:
    """Spearman's correlation of each row of `series`, which may have NaNs, with its own order."""
    for i in range(len(series)):
        n, time = counts[i], 0
        product, ranks, times = 0.0, 0.0, 0.0
        for value in series[i]:
            if not math.isnan(value):
                under = _count_under(ordered[i], n, value, False)
                rank = (under + _count_under(ordered[i], n, value, True) - n) / 2
                when = time - (n - 1) / 2
                product, ranks, times = product + rank * when, ranks + rank**2, times + when**2
                time += 1
        out[i] = product / math.sqrt(ranks * times)
