"""The Curie-Weiss partition function, summed over only the counts that matter."""

import math

import numpy as np

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel, inner
from bayesev.spin.terms import LARGEST, NOTHING, STIRLING_FROM, bulge, entropy, power, stirling


@inner
def _term(k: int, n: int, p: int, beta: float, h: float) -> float:
    """Return the log weight of k plus spins among n, up to a constant that depends on n alone."""
    m = (2 * k - n) / n
    return (
        n * (beta * power(m, p) + h * m)
        + entropy(float(k), float(n))
        + entropy(float(n - k), float(n))
    )


@inner
def _terms(start: int, n: int, p: int, beta: float, h: float, out: Array) -> None:
    """Overwrite `out` with `_term` of the counts from `start` on.

    Away from the ends it uses Stirling's series, in a loop that vectorises.
    """
    if min(start, n - start - len(out)) < STIRLING_FROM:
        for i in range(len(out)):
            out[i] = _term(start + i, n, p, beta, h)
        return
    size = float(n)
    log_n = math.log(n)
    for i in range(len(out)):
        k = start + float(np.int32(i))
        m = (2 * k - size) / size
        entropies = stirling(k, size, log_n) + stirling(size - k, size, log_n)
        out[i] = size * (beta * power(m, p) + h * m) + entropies


@allocating_kernel
def law(n: int, p: int, beta: float, h: float, low: int, high: int) -> tuple[float, Array, Array]:
    """Return log Z over low <= k <= high, the k that carry its mass, and their probabilities.

    A coarse pass bounds the terms in each cell from above, so no phase can be missed.
    """
    step = 1 if n < 200 else int(math.sqrt(n) / 2)
    cells = (high - low) // step + 1
    ceilings = np.zeros(cells)
    best = left = _term(low, n, p, beta, h)
    for cell in range(cells if step > 1 else 0):
        start = low + cell * step
        stop = min(start + step, high)
        right = _term(stop, n, p, beta, h)
        reach = max(abs(2 * start - n), abs(2 * stop - n)) / n
        bend = abs(beta) * p * (p - 1) * power(reach, p - 2) * step * step / (2 * n)
        ceilings[cell] = max(left, right) + bend + bulge(start, step) + bulge(n - stop, step)
        best = max(best, right)
        left = right
    # n terms under this add up to less than exp(-37) of the largest, a double's precision.
    floor = best - 37 - math.log(n) - 1e-15 * abs(best) if step > 1 else NOTHING

    size = 0
    for cell in range(cells):
        size += step * (ceilings[cell] >= floor)
    counts = np.empty(size, np.int64)
    weights = np.empty(size)
    size = 0
    for cell in range(cells):
        if ceilings[cell] >= floor:
            start = low + cell * step
            width = min(step, high + 1 - start)
            _terms(start, n, p, beta, h, weights[size : size + width])
            for k in range(start, start + width):
                counts[size] = k
                best = max(best, weights[size])
                size += 1
    total = 0.0
    for i in range(size):
        weights[i] = simd.exp(max(weights[i] - best, -200.0))
        total += weights[i]
    for i in range(size):
        weights[i] /= total
    return best + math.log(total) - entropy(float(n), float(n)), counts[:size], weights[:size]


@allocating_kernel
def normalizer(row: Array, p: int, order: int, gradient: Array, hessian: Array) -> float:
    """Return log Z at row = (n, beta, h, low, high), or NaN if the row is invalid.

    `gradient` and `hessian` are overwritten with its derivatives in (beta, h), up to `order`.
    """
    n = int(row[0])
    low = int(row[3])
    high = int(row[4])
    if not (n >= 1 and 0 <= low <= high <= n and abs(row[1]) + abs(row[2]) < LARGEST):
        return 0.0 if n == 0 else np.nan
    value, counts, weights = law(n, p, row[1], row[2], low, high)
    means = (0.0, 0.0)
    # The first pass gives the statistics' means, and the second their covariance about those.
    for moment in range(order):
        first = 0.0
        second = 0.0
        squares = (0.0, 0.0, 0.0)
        for i in range(len(counts)):
            m = float(np.int32(2 * counts[i] - n)) / n
            a = n * power(m, p) - means[0]
            b = n * m - means[1]
            weight = weights[i]
            first = first + weight * a
            second = second + weight * b
            squares = (
                squares[0] + weight * a * a,
                squares[1] + weight * a * b,
                squares[2] + weight * b * b,
            )
        if moment == 0:
            gradient[0], gradient[1] = means = first, second
        else:
            hessian[0, 0], hessian[0, 1], hessian[1, 1] = squares
            hessian[1, 0] = squares[1]
    return value


@allocating_kernel
def draw(row: Array, p: int, uniforms: Array, chosen: Array, out: Array) -> None:
    """Overwrite the `chosen` rows of `out` with counts (minus, plus), drawn by inversion."""
    n = int(row[0])
    if n > 0:
        _, counts, running = law(n, p, row[1], row[2], 0, n)
        for i in range(1, len(running)):
            running[i] += running[i - 1]
        for i in chosen:
            k = counts[np.searchsorted(running[:-1], uniforms[i, 0] * running[-1], side="right")]
            out[i, 0] = n - k
            out[i, 1] = k
