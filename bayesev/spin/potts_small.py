"""The Potts sum for small groups, in plain probabilities, which is some thirty times faster.

Each colour's terms, scaled to sum to 1, are a distribution of its count. Z is then a known factor
times the chance that independent counts total n. All terms are positive, so that chance keeps its
digits unless it is tiny. Such a row gets NaN, and is left to `potts_sum`.
"""

import math

import numpy as np

from bayesev.numerics import simd
from bayesev.numerics.compilation import allocating_kernel, inner
from bayesev.spin.terms import LARGEST, power
from bayesev.utils.arrays import Array

_MOST_UNITS = 300
_NEGLIGIBLE, _TRUSTED = 1e-150, 1e-130  # a product of two negligible chances does not underflow
_U = np.uint64  # an index that cannot be negative lets numba vectorise the loop


@inner
def _convolve(first: Array, second: Array, n: int, out: Array) -> None:
    for k in range(n + 1):
        out[k] = 0.0
    for j in range(n + 1):
        chance = first[j]
        for k in range(n + 1 - j if chance > _NEGLIGIBLE else 0):
            out[_U(j + k)] += chance * second[_U(k)]


@inner
def _fill_terms(row: Array, p: int, log_factorials: Array, terms: Array) -> float:
    """Write each colour's distribution to `terms`, and return the log of the factor."""
    n, beta, q = int(row[0]), row[1], len(terms)
    highest = row[2]
    for r in range(q):
        highest = max(highest, row[2 + r])
    # Any field that all colours share cancels. This one puts the total near n.
    tilt = math.log(n / 2) - highest - beta * p * power(1 / q, p - 1)
    log_factor = log_factorials[n] - tilt * n
    for r in range(q):
        top, total = 0.0, 0.0
        for k in range(n + 1):
            terms[r, k] = beta * n * power(k / n, p) + (row[2 + r] + tilt) * k - log_factorials[k]
            top = max(top, terms[r, k])
        for k in range(n + 1):
            terms[r, k] = simd.exp(max(terms[r, k] - top, -400.0))
            total += terms[r, k]
        for k in range(n + 1):
            terms[r, k] = terms[r, k] / total if terms[r, k] > _NEGLIGIBLE * total else 0.0
        log_factor += top + math.log(total)
    return log_factor


@allocating_kernel
def sums(rows: Array, p: int, values: Array, moments: Array) -> None:
    """Write each row's log Z to `values`, which start as NaN.

    `moments` gets the counts' means and variances, over (row, which, colour), unless it is empty.
    """
    q, size = rows.shape[1] - 2, _MOST_UNITS + 1
    # `before[r]` is the distribution of the total of the colours under r, and `after[r]` the rest.
    space = np.zeros((3 * q + 4, size))
    terms, before, after = space[:q], space[q : 2 * q + 1], space[2 * q + 1 : 3 * q + 2]
    others, log_factorials = space[-2], space[-1]
    before[0, 0] = after[q, 0] = 1.0
    for k in range(size):
        log_factorials[k] = math.lgamma(k + 1)
    for i in range(len(rows)):
        magnitude = 0.0
        for value in rows[i]:
            magnitude += abs(value)
        if not (1 <= rows[i, 0] < size and magnitude < LARGEST):
            continue
        n, log_factor = int(rows[i, 0]), _fill_terms(rows[i], p, log_factorials, terms)
        for r in range(q - 1):
            _convolve(before[r], terms[r], n, before[r + 1])
        chance = 0.0
        for k in range(n + 1):
            chance += before[q - 1, n - k] * terms[q - 1, k]
        if not chance > _TRUSTED:
            continue
        values[i] = log_factor + math.log(chance)
        for r in range(q - 1, -1 if len(moments) else q, -1):
            _convolve(after[r + 1], terms[r], n, after[r])
            for k in range(n + 1):
                after[r, k] = after[r, k] if after[r, k] > _NEGLIGIBLE else 0.0
            _convolve(before[r], after[r + 1], n, others)
            mean, variance = 0.0, 0.0
            for k in range(n + 1):
                mean += k * terms[r, k] * others[n - k] / chance
            for k in range(n + 1):
                variance += (k - mean) * (k - mean) * terms[r, k] * others[n - k] / chance
            moments[i, 0, r], moments[i, 1, r] = mean, variance
