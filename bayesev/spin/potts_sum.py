"""The Potts partition function, by convolving one colour at a time in the log domain.

All terms are positive, so a minor phase keeps its digits, which an FFT would lose. The kernels add
the colours in reverse, so that the first, which carries the scalar field, comes last.

A *row* is (n, beta, the q fields). The *running sum* is the total count of the colours added so
far. A *cell* is an interval of counts on the coarse lattice of `potts_lattice`, and a *run* is a
range [start, stop) of consecutive counts that carry mass.
"""

import math

import numpy as np

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel, inner
from bayesev.spin.potts_lattice import bounds, cell_start, is_read, mark, stride
from bayesev.spin.terms import LARGEST, NOTHING, entropy, pick

_U = np.uint64  # an index that cannot be negative lets numba vectorise the loop


@inner
def _weigh(
    sums: Array, terms: Array, runs: Array, count: int, total: int, weights: Array
) -> tuple[float, int]:
    """Write a colour's conditional probabilities, given the running sum `total`, to `weights`.

    They cover the first `count` runs, end to end. `sums` is log Z of the earlier colours, and
    `terms` this colour's log terms. Return log Z with this colour, and the number of weights.
    """
    size = 0
    for run in range(count):
        start = runs[run, 0]
        stop = min(runs[run, 1], total + 1)
        for i in range(stop - start):
            weights[_U(size + i)] = sums[_U(total - start - i)] + terms[_U(start + i)]
        size += max(stop - start, 0)
    a = NOTHING
    b = NOTHING
    c = NOTHING
    d = NOTHING
    for i in range(size, size + 3):
        weights[i] = NOTHING
    for i in range(0, size, 4):  # a running maximum does not vectorise, but four run abreast
        a = max(a, weights[_U(i)])
        b = max(b, weights[_U(i + 1)])
        c = max(c, weights[_U(i + 2)])
        d = max(d, weights[_U(i + 3)])
    top = max(max(a, b), max(c, d))
    mass = 0.0
    if top <= NOTHING / 2:
        return NOTHING, 0
    for i in range(size):
        # Held well above underflow, since subnormal products are a hundred times slower.
        weights[i] = simd.exp(weights[i] - top if weights[i] - top > -200 else -200.0)
        mass += weights[i]
    for i in range(size):
        weights[i] *= 1 / mass
    return top + math.log(mass), size


@inner
def _gather(
    earlier: Array, current: Array, runs: Array, count: int, total: int, weights: Array, out: Array
) -> float:
    """Write earlier[total - j] + current[j], for each count j in the runs, to `out`.

    Return their mean under `weights`.
    """
    size = 0
    mean = 0.0
    for run in range(count):
        start = runs[run, 0]
        stop = min(runs[run, 1], total + 1)
        for i in range(stop - start):
            value = earlier[_U(total - start - i)] + current[_U(start + i)]
            out[_U(size + i)] = value
            mean += weights[_U(size + i)] * value
        size += max(stop - start, 0)
    return mean


@inner
def _runs(marks: Array, n: int, runs: Array) -> int:
    """Merge the marked cells into ranges of counts, written to `runs`, and return their number."""
    count = 0
    for j in range(len(marks)):
        if marks[j]:
            if j == 0 or not marks[j - 1]:
                runs[count, 0] = cell_start(j, len(marks), n)
                count += 1
            runs[count - 1, 1] = cell_start(j + 1, len(marks), n)
    return count


@allocating_kernel
def convolve(
    row: Array, p: int, order: int, gradient: Array, hessian: Array, every_count: bool
) -> tuple[Array, Array, Array]:
    """Sum the partition function by dynamic programming over the colours.

    Return three tables with a row for each colour: its log term by count, log Z by running sum, and
    which cells of its count were used. Entries outside the cells that matter are not set.

    `gradient` and `hessian` are overwritten with the derivatives of log Z, up to `order`, in beta
    and the first len(gradient) - 1 fields. They are the mean and covariance of the statistics,
    carried along by the laws of total expectation and covariance. Without `every_count`, the tables
    may skip counts and serve only for log Z.
    """
    units = int(row[0])
    beta = row[1]
    fields = row[2:][::-1].copy()
    q = len(fields)
    d = len(gradient)
    colour_terms, before, after = bounds(units, p, beta, fields)
    step = 1 if every_count else stride(units, p, beta, colour_terms, before, after)
    n = units // step
    cells = colour_terms.shape[1] - 1
    terms = np.empty((q, n + 1))
    sums = np.empty((q, n + 1))
    used = np.zeros((q, cells), np.bool_)
    # The mean and covariance of the statistics given the running sum, for this colour and the
    # last. Memory that is never touched costs nothing.
    means = np.zeros((2, d * min(order, 1), n + 1))
    covs = np.zeros((2, d * (order // 2), d, n + 1))
    # The rows of `stats` are what a count adds to the statistic of beta, of its own colour's field,
    # and of any other field (zero).
    stats = np.zeros((3, n + 1))
    weights = np.empty(n + 4)
    values = np.empty((d + 1, n + 1))
    marks = np.zeros(cells, np.bool_)
    runs = np.empty((cells, 2), np.int64)

    for r in range(q):
        now = r % 2
        last = 1 - r % 2
        column = q - r
        first = max(min(column, d), 1)  # the fields from here on belong to colours already added
        for cell in range(cells - 1 if r == q - 1 else 0, cells):
            if not is_read(before[r], after[r], cell):
                continue
            if r:
                mark(colour_terms, before, after, r, cell, marks)
            for j in range(cells):
                if (marks[j] if r else j == cell) and not used[r, j]:
                    used[r, j] = True
                    for k in range(cell_start(j, cells, n), cell_start(j + 1, cells, n)):
                        real = float(k * step + (units - n * step if r == q - 1 else 0))
                        stats[0, k] = units * (real / units) ** p
                        stats[1, k] = real
                        terms[r, k] = beta * stats[0, k] + fields[r] * real
                        terms[r, k] += entropy(real, float(units)) + (math.log(step) if r else 0.0)
            count = _runs(marks, n, runs)
            for total in range(
                n if r == q - 1 else cell_start(cell, cells, n), cell_start(cell + 1, cells, n)
            ):
                if r == 0:
                    sums[0, total] = terms[0, total]
                    for a in range(d if order else 0):
                        means[0, a, total] = stats[0 if a == 0 else 1 if a == column else 2, total]
                    continue
                sums[r, total], size = _weigh(sums[r - 1], terms[r], runs, count, total, weights)
                for a in range(d if order and size else 0):
                    if 0 < a < first:
                        continue
                    added = stats[0 if a == 0 else 1 if a == column else 2]
                    mean = _gather(means[last, a], added, runs, count, total, weights, values[a])
                    means[now, a, total] = mean
                    for b in range(a + 1 if order > 1 else 0):
                        if 0 < b < first:
                            continue
                        spread = _gather(
                            covs[last, a, b], stats[2], runs, count, total, weights, values[d]
                        )
                        other = means[now, b, total]
                        for i in range(size):
                            spread += weights[i] * (values[a, i] - mean) * (values[b, i] - other)
                        covs[now, a, b, total] = spread
    for a in range(d if order else 0):
        gradient[a] = means[(q - 1) % 2, a, n]
        for b in range(a + 1 if order > 1 else 0):
            hessian[a, b] = hessian[b, a] = covs[(q - 1) % 2, a, b, n]
    return terms, sums, used


@allocating_kernel
def normalizer(row: Array, p: int, order: int, gradient: Array, hessian: Array) -> float:
    """Return log Z, or NaN for an invalid row. Its derivatives overwrite the last two arguments."""
    size = 0.0
    for value in row:
        size += abs(value)
    if not (row[0] >= 1 and size < LARGEST):
        return 0.0 if row[0] == 0 else np.nan
    sums = convolve(row, p, order, gradient, hessian, np.bool_(False))[1]
    return sums[-1, -1] - entropy(row[0], row[0])


@allocating_kernel
def tables(row: Array, p: int) -> tuple[Array, Array, Array, Array]:
    """Return `convolve`'s log terms and log Z, each colour's runs, and the number of those runs.

    Running sums that were skipped are set to NOTHING, so they are safe to read.
    """
    n = int(row[0])
    q = len(row) - 2
    terms, sums, used = convolve(row, p, 0, np.zeros(1), np.zeros((1, 1)), np.bool_(True))
    _, before, after = bounds(n, p, row[1], row[2:][::-1].copy())
    cells = used.shape[1]
    runs = np.empty((q, cells, 2), np.int64)
    counts = np.empty(q, np.int64)
    for r in range(q):
        counts[r] = _runs(used[r], n, runs[r])
        for cell in range(cells if r < q - 1 else 0):
            if not is_read(before[r], after[r], cell):
                sums[r, cell_start(cell, cells, n) : cell_start(cell + 1, cells, n)] = NOTHING
    return terms, sums, runs, counts


@inner
def _count_at(runs: Array, index: int) -> int:
    """Return the count at position `index` when the runs are laid end to end."""
    run = 0
    while index >= runs[run, 1] - runs[run, 0]:
        index -= runs[run, 1] - runs[run, 0]
        run += 1
    return runs[run, 0] + index


@allocating_kernel
def law(row: Array, p: int) -> tuple[Array, Array]:
    """Return the counts of the first colour that carry the mass, and their probabilities."""
    terms, sums, runs, counts = tables(row, p)
    n = int(row[0])
    weights = np.empty(int(row[0]) + 4)
    size = _weigh(sums[-2], terms[-1], runs[-1], counts[-1], n, weights)[1]
    values = np.empty(size, np.int64)
    for i in range(size):
        values[i] = _count_at(runs[-1], i)
    return values, weights[:size].copy()


@allocating_kernel
def draw(row: Array, p: int, uniforms: Array, chosen: Array, out: Array) -> None:
    """Overwrite the `chosen` rows of `out` with exact draws of the counts.

    Each colour is drawn by inversion of `uniforms`, given the colours before it.
    """
    n = int(row[0])
    q = len(row) - 2
    if n == 0:
        return
    terms, sums, runs, counts = tables(row, p)
    weights = np.empty(n + 4)
    for i in chosen:
        left = n
        for r in range(q - 1, 0, -1):
            size = _weigh(sums[r - 1], terms[r], runs[r], counts[r], left, weights)[1]
            out[i, q - 1 - r] = _count_at(runs[r], pick(weights, size, uniforms[i, r - 1]))
            left -= out[i, q - 1 - r]
        out[i, q - 1] = left


@allocating_kernel
def power_sum_tails(row: Array, p: int, low: float, high: float) -> tuple[float, float]:
    """Return P(sum x^p <= high) and P(sum x^p >= low), where x = counts / n.

    It enumerates the count vectors depth first, one colour at each level, from r = q - 1 down to 1.
    Colour 0 takes the units that remain.
    """
    n = int(row[0])
    q = len(row) - 2
    terms, sums, runs, run_counts = tables(row, p)
    powers = np.empty(n + 1)
    weights = np.empty((q, n + 4))
    for k in range(n + 1):
        powers[k] = (k / n) ** p
    # The stack, with an entry for each level: the units still to place, the next count to try, how
    # many there are to try, and the probability and sum x^p of the counts chosen above.
    units_left = np.full(q, n)
    next_choice = np.zeros(q, np.int64)
    choices = np.zeros(q, np.int64)
    path_probability = np.ones(q)
    path_power_sum = np.zeros(q)
    below = 0.0
    above = 0.0
    r = q - 1
    while r < q:
        # On entering a level, find its colour's conditional probabilities.
        if next_choice[r] == 0:
            choices[r] = _weigh(
                sums[r - 1], terms[r], runs[r], run_counts[r], units_left[r], weights[r]
            )[1]
        # When all its counts have been tried, go back up.
        if next_choice[r] == choices[r]:
            r += 1
            continue
        i = next_choice[r]
        next_choice[r] += 1
        mass = path_probability[r] * weights[r, i]
        # A branch with less is lost in the rounding of a probability near 1.
        if mass > 1e-17:
            k = _count_at(runs[r], i)
            if r > 1:
                units_left[r - 1] = units_left[r] - k
                path_probability[r - 1] = mass
                path_power_sum[r - 1] = path_power_sum[r] + powers[k]
                r -= 1
                next_choice[r] = 0
            else:
                statistic = path_power_sum[r] + powers[k] + powers[units_left[r] - k]
                below = below + mass * (statistic <= high)
                above = above + mass * (statistic >= low)
    return below, above
