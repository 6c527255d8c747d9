"""Which counts matter to a Potts partition function, from a coarse lattice.

Every count vector is an average of lattice vectors whose counts and running sums lie within one
cell of its own. So its term exceeds the best of theirs by at most the cells' bulges, whatever the
fields. Adding the bulges to the lattice gives upper bounds, and no phase can be missed.
"""

import math

import numpy as np

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel, inner
from bayesev.spin.terms import LARGEST, NOTHING, bulge, power

UNPRUNED = 150  # up to this n, looking for what to skip costs more than it saves


@inner
def _max_plus(first: Array, second: Array, out: Array) -> None:
    """Overwrite `out` with the max-plus convolution: out[k] = max of first[i] + second[k - i]."""
    size = len(out)
    for i in range(size):
        out[i] = NOTHING
    for i in range(size):
        shifted = out[i:]
        value = first[i]
        for j in range(size - i):
            total = value + second[j]
            shifted[j] = total if total > shifted[j] else shifted[j]


@allocating_kernel
def bounds(n: int, p: int, beta: float, fields: Array) -> tuple[Array, Array, Array]:
    """Return three tables of upper bounds on the log terms, over (colour, lattice point).

    They come from a forward and a backward max-plus pass, and are shifted so that only sums of 0 or
    more matter.

    For each colour r: its own term; the best of colours 0..r by their sum; and the best of the
    later colours, by that same sum.
    """
    q = len(fields)
    cells = 1 if n <= UNPRUNED else int(2 * math.sqrt(n))
    colour_terms = np.zeros((q, cells + 1))
    before = np.zeros((q, cells + 1))
    after = np.zeros((q, cells + 1))
    if cells == 1:
        return colour_terms, before, after
    step = n / cells
    best = 0.0
    for slack in (0.0, 1.0):  # without the bulges, the best is a value that is attained
        for j in range(cells + 1):
            x = j / cells
            bend = max(-beta, 0.0) * p * (p - 1) * min(x + 1 / cells, 1.0) ** (p - 2) / (8 * n)
            term = n * (beta * x**p - (x * math.log(x) if j else 0.0))
            term += slack * (bulge(max(j - 1, 0) * step, step) + bend * (step * step + 1))
            for r in range(q):
                colour_terms[r, j] = term + n * x * fields[r]
            before[0, j] = colour_terms[0, j]
        for r in range(1, q - 1):
            _max_plus(before[r - 1], colour_terms[r], before[r])
        top = NOTHING
        for j in range(cells + 1):
            top = max(top, before[q - 2, cells - j] + colour_terms[q - 1, j])
            before[q - 1, j] = NOTHING
        before[q - 1, cells] = top
        best = best if slack else top

    # exp(-36) is a double's precision. The rest allows for the number of terms, and for rounding.
    floor = best - 36 - math.log(n) / 2 - 1e-14 * abs(best)
    rest = colour_terms[q - 1].copy()
    spare = np.empty(cells + 1)
    for r in range(q - 2, -1, -1):
        for j in range(cells + 1):
            after[r, j] = rest[cells - j] - floor
        if r:
            _max_plus(rest, colour_terms[r], spare)
            rest, spare = spare, rest
    after[q - 1, cells] = -floor
    return colour_terms, before, after


@inner
def is_read(before: Array, after: Array, cell: int) -> bool:
    """Return whether the next colour can reach running sums in this cell."""
    for i in range(max(cell - 2, 0), min(cell + 4, len(before))):
        if before[i] + after[i] >= 0:
            return True
    return False


@inner
def mark(colour_terms: Array, before: Array, after: Array, r: int, cell: int, marks: Array) -> None:
    """Flag the cells of colour r's count that matter when the running sum lies in `cell`.

    `marks` is overwritten.
    """
    cells = len(marks)
    for j in range(cells):
        marks[j] = cells == 1
    for corner in range(cell, cell + 2):
        if before[r, corner] + after[r, corner] >= 0:
            for j in range(corner + 1):
                if before[r - 1, corner - j] + colour_terms[r, j] + after[r, corner] >= 0:
                    marks[max(j - 1, 0)] = marks[min(j, cells - 1)] = True


@inner
def cell_start(cell: int, cells: int, n: int) -> int:
    """Its first count. The last cell also holds n."""
    return n + 1 if cell == cells else -(-cell * n // cells)


@inner
def stride(n: int, p: int, beta: float, colour_terms: Array, before: Array, after: Array) -> int:
    """Return a spacing at which the counts can be sampled with no loss.

    Where every count that matters is large, the terms are smooth, and by Poisson's formula
    every s-th of them gives their sum to within exp(-pi^2 / (curvature s^2)).
    """
    cells = colour_terms.shape[1] - 1
    least = cells
    for r in range(len(colour_terms)):
        for corner in range(cells + 1):
            if before[r, corner] + after[r, corner] >= 0:
                for j in range(min(corner + 1, least)):
                    earlier = before[r - 1, corner - j] if r else 0.0 if j == corner else NOTHING
                    if earlier + colour_terms[r, j] + after[r, corner] >= 0:
                        least = min(least, j)
    if least < 3:
        return 1
    curvature = (cells / (least - 1) + abs(beta) * p * (p - 1)) / n
    # It must also be small beside a cell, or the bounds would not cover the sampled counts.
    return max(int(min(math.sqrt(0.2 / curvature), n / cells / 16)), 1)


# The Potts sum for small groups, in plain probabilities, which is some thirty times faster.
#
# Each colour's terms, scaled to sum to 1, are a distribution of its count. Z is then a known factor
# times the chance that independent counts total n. All terms are positive, so that chance keeps its
# digits unless it is tiny. Such a row gets NaN, and is left to `potts_sum`.

_MOST_UNITS = 300
# A product of two negligible chances does not underflow.
_NEGLIGIBLE = 1e-150
_TRUSTED = 1e-130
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
    n = int(row[0])
    beta = row[1]
    q = len(terms)
    highest = row[2]
    for r in range(q):
        highest = max(highest, row[2 + r])
    # Any field that all colours share cancels. This one puts the total near n.
    tilt = math.log(n / 2) - highest - beta * p * power(1 / q, p - 1)
    log_factor = log_factorials[n] - tilt * n
    for r in range(q):
        top = 0.0
        total = 0.0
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
    q = rows.shape[1] - 2
    size = _MOST_UNITS + 1
    # `before[r]` is the distribution of the total of the colours under r, and `after[r]` the rest.
    space = np.zeros((3 * q + 4, size))
    terms = space[:q]
    before = space[q : 2 * q + 1]
    after = space[2 * q + 1 : 3 * q + 2]
    others = space[-2]
    log_factorials = space[-1]
    before[0, 0] = after[q, 0] = 1.0
    for k in range(size):
        log_factorials[k] = math.lgamma(k + 1)
    for i in range(len(rows)):
        magnitude = 0.0
        for value in rows[i]:
            magnitude += abs(value)
        if not (1 <= rows[i, 0] < size and magnitude < LARGEST):
            continue
        n = int(rows[i, 0])
        log_factor = _fill_terms(rows[i], p, log_factorials, terms)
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
            mean = 0.0
            variance = 0.0
            for k in range(n + 1):
                mean += k * terms[r, k] * others[n - k] / chance
            for k in range(n + 1):
                variance += (k - mean) * (k - mean) * terms[r, k] * others[n - k] / chance
            moments[i, 0, r] = mean
            moments[i, 1, r] = variance
