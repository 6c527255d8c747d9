"""The posterior of (xi, t) as a table that checks its own error, and draws from it."""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bayesev.arrays import Array
from bayesev.extremes.exact.rows import (
    CENTER,
    ERROR,
    ETA,
    LOG_MASS,
    QUANTILES,
    ROW,
    SCORE_LIMIT,
    SCORE_STEP,
    SCORES,
    STENCIL,
    STEP,
    TOLERANCE,
    WORK,
    cell_mass,
    cell_quantile,
    fill_row,
    log_exprel,
    stencil,
)
from bayesev.numerics import simd
from bayesev.numerics.simd import inner, kernel

_MAX_ROWS = 400
_ONE = np.uint64(1)  # numba checks signed indexes for negatives, which doubles the cost of a draw
_NEGLIGIBLE = 22.0  # in log density below the peak
VALLEY = 1e-3  # how deep the density must fall before the spike that ties cause can be cut off

# The rows of the marginal: eta, its log density, the mass to its left, and the table's row there.
CELL_ETA, CELL_LOG, CELL_CDF, CELL_ROW = range(4)


class Buffers(NamedTuple):
    """Memory for one table. Kernels allocate nothing, which halves the time to compile them."""

    rows: Array
    cells: Array
    work: Array
    place: Array


def make_buffers(nodes: int, prior: Array) -> Buffers:
    cells = np.empty((4, prior.shape[1] + 12_000))
    return Buffers(np.empty((_MAX_ROWS, ROW)), cells, np.empty(WORK), np.empty(nodes))


@register_jitable
def spike(n: float, tied: float) -> float:
    """The eta from which `tied` of the n points, at the lowest level, give infinite mass."""
    return math.log1p((n - tied) / (tied - 1) / 2) if tied > 1 else np.inf


@register_jitable
def cdf(cells: Array, size: int, eta: float) -> float:
    k = np.searchsorted(cells[CELL_ETA, :size], eta)
    if k == 0 or k == size:
        return 1.0 if k else 0.0
    share = (eta - cells[CELL_ETA, k - 1]) / (cells[CELL_ETA, k] - cells[CELL_ETA, k - 1])
    return (1 - share) * cells[CELL_CDF, k - 1] + share * cells[CELL_CDF, k]


@inner
def _weights(rows: Array, start: int, eta: float) -> tuple[float, ...]:
    """Lagrange's weights on six rows."""
    six = rows[start:, ETA]
    a, b, c, d, e, f = six[0], six[1], six[2], six[3], six[4], six[5]
    ab, cd, ef = (eta - a) * (eta - b), (eta - c) * (eta - d), (eta - e) * (eta - f)
    return (
        (eta - b) * cd * ef / ((a - b) * (a - c) * (a - d) * (a - e) * (a - f)),
        (eta - a) * cd * ef / ((b - a) * (b - c) * (b - d) * (b - e) * (b - f)),
        (eta - d) * ab * ef / ((c - a) * (c - b) * (c - d) * (c - e) * (c - f)),
        (eta - c) * ab * ef / ((d - a) * (d - b) * (d - c) * (d - e) * (d - f)),
        (eta - f) * ab * cd / ((e - a) * (e - b) * (e - c) * (e - d) * (e - f)),
        (eta - e) * ab * cd / ((f - a) * (f - b) * (f - c) * (f - d) * (f - e)),
    )


@inner
def _between(rows: Array, start: int, eta: float, column: int) -> float:
    weights, total = _weights(rows, start, eta), 0.0
    for i in range(STENCIL):
        total += weights[i] * rows[start + i, column]
    return total


@inner
def search(array: Array, row: int, size: int, x: float) -> int:
    """The cell of the increasing array[row, :size] that holds x."""
    low = 0
    size -= 1
    while size > 1:
        half = size >> 1
        low += half if array[row, low + half] <= x else 0
        size -= half
    return low


@inner
def _log_prior(prior: Array, eta: float) -> float:
    k = search(prior, 0, prior.shape[1], eta)
    share = (eta - prior[0, k]) / (prior[0, k + 1] - prior[0, k])
    return (1 - share) * prior[1, k] + share * prior[1, k + 1]


@inner
def _survey(rows: Array, count: int, prior: Array, i: int) -> tuple[float, float, float]:
    """Between rows i and i + 1: a ceiling on the log density, its error, and its curvature."""
    left, right = rows[i], rows[i + 1]
    middle, start = (left[ETA] + right[ETA]) / 2, stencil(i, 0, count - 1)
    other = start - 1 if start > 0 else start + 1
    value = _between(rows, start, middle, LOG_MASS)
    error = abs(value - _between(rows, other, middle, LOG_MASS))
    # The median of t must be interpolated well too, on the scale of t's own spread.
    median = QUANTILES + 3 * (SCORES // 2)
    drift = _between(rows, start, middle, median) - _between(rows, other, middle, median)
    drift /= left[median + 3] - left[median - 3]
    bulge = abs(value - (left[LOG_MASS] + right[LOG_MASS]) / 2)
    top = -np.inf
    knots = prior.shape[1]
    for k in range(search(prior, 0, knots, left[ETA]), search(prior, 0, knots, right[ETA]) + 2):
        top = prior[1, k] if prior[1, k] > top else top
    top += left[LOG_MASS] if left[LOG_MASS] > right[LOG_MASS] else right[LOG_MASS]
    return top + bulge + error, (error + 0.3 * abs(drift)) / 2, bulge


@inner
def _marginal(
    rows: Array, count: int, prior: Array, peak: float, cells: Array
) -> tuple[int, float]:
    """Tabulate the density of eta finely: its number of points, and the log of its integral."""
    size, knot, knots = 0, 0, prior.shape[1]
    room = (cells.shape[1] - knots) // count - 2
    for i in range(count - 1):
        ceiling, _, bulge = _survey(rows, count, prior, i)
        if ceiling < peak - _NEGLIGIBLE and (size == 0 or cells[CELL_LOG, size - 1] == -1e300):
            continue
        # Lines that stay within 1e-4 of the log density, and less strictly where it is low.
        slack = 1e-4 * (math.exp((peak - ceiling) / 2) if ceiling < peak else 1.0)
        parts = math.sqrt(bulge / slack) + 2
        eta, end = rows[i, ETA], rows[i + 1, ETA]
        width = (end - eta) / (parts if parts < room else room)
        while True:
            cells[CELL_ETA, size], cells[CELL_ROW, size] = eta, i
            log_mass = _between(rows, stencil(i, 0, count - 1), eta, LOG_MASS)
            cells[CELL_LOG, size] = log_mass + _log_prior(prior, eta) - peak
            size += 1
            if ceiling < peak - _NEGLIGIBLE:
                cells[CELL_LOG, size - 1] = -1e300
                break
            if eta >= end or size >= cells.shape[1] - count:
                break
            while prior[0, knot] <= eta:
                knot += 1
            eta = eta + width if eta + width < prior[0, knot] else prior[0, knot]
            eta = eta if eta < end else end
    top = -np.inf
    for k in range(size):
        top = cells[CELL_LOG, k] if cells[CELL_LOG, k] > top else top
    cells[CELL_CDF, 0] = 0.0
    for k in range(size - 1):
        mass = cell_mass(cells[CELL_LOG, k] - top, cells[CELL_LOG, k + 1] - top)
        mass *= cells[CELL_ETA, k + 1] - cells[CELL_ETA, k]
        cells[CELL_CDF, k + 1] = cells[CELL_CDF, k] + mass
    total = cells[CELL_CDF, size - 1]
    log_total = top + math.log(total)
    for k in range(size):
        cells[CELL_CDF, k] /= total
        cells[CELL_LOG, k] -= log_total
    return size, peak + log_total


@kernel
def tabulate(
    nodes: Array, n: float, spike: float, prior: Array, buffers: Buffers
) -> tuple[int, int, float, float, float]:
    """Fill the buffers with the posterior, for data of unit range.

    `spike` is the eta from which ties make it improper, or infinity. Returns the numbers of rows
    and of marginal points, the log evidence, its estimated error, and the density at the table's
    upper end as a share of the peak's.
    """
    rows, cells, work, place = buffers
    eta, end = prior[0, 0], prior[0, prior.shape[1] - 1]
    tied = spike <= end + 1e-9
    end = spike - 1e-3 if tied else end
    if end <= eta:
        return 0, 0, np.nan, np.inf, 1.0

    # Scout the whole range, since a second peak can lie far out. With ties, keep only what lies
    # before the deepest valley.
    longest = (end - eta) / 8
    count, peak, fall, valley = 0, -np.inf, -1.0, 0
    rows[0, CENTER], rows[0, STEP] = 1.5, 0.5 / math.sqrt(n)
    while True:
        rows[count, ETA] = eta
        fill_row(nodes, n, rows[count], work, place)
        value = rows[count, LOG_MASS] + _log_prior(prior, eta)
        count += 1
        peak = value if value > peak else peak
        if peak - value > fall:
            fall, valley = peak - value, count
        if eta >= end or (value < peak - _NEGLIGIBLE and count > STENCIL and (tied or eta > 3)):
            break
        step = 0.13 + (0.0 if eta < 0.3 else 0.15 * eta if tied else 0.4 * eta)
        step = step if step < longest else longest
        step = (spike - eta) / 2 if tied and spike - eta < 2 * step else step
        eta = eta + step if eta + 1.3 * step < end else end
        trend = rows[count - 1, CENTER] - rows[count - 2, CENTER] if count > 1 else 0.0
        rows[count, CENTER] = rows[count - 1, CENTER] + (trend if abs(trend) < 0.5 else 0.0)
        rows[count, STEP] = rows[count - 1, STEP]
    if tied:
        if fall <= 0:
            return 0, 0, np.nan, np.inf, 1.0
        count = valley

    # Halve the cell whose error matters most, until none matters.
    worst, stuck = 0.0, 0.0
    while True:
        peak, split, worst, stuck = -np.inf, 0, 0.0, 0.0
        for i in range(count):
            value = rows[i, LOG_MASS] + _log_prior(prior, rows[i, ETA])
            peak = value if value > peak else peak
        for i in range(count - 1):
            harm = 1 + rows[i + 1, ETA] - rows[i, ETA]
            if count > STENCIL:
                ceiling, error, _ = _survey(rows, count, prior, i)
                harm = error * math.exp(ceiling - peak) if ceiling < peak else error
            if rows[i + 1, ETA] - rows[i, ETA] < longest / (10 * n + 1000):
                stuck = stuck if harm <= stuck else harm  # noise, which no more rows would mend
            elif harm > worst:
                split, worst = i, harm
        if worst < TOLERANCE or count == _MAX_ROWS:
            break
        for i in range(count, split, -1):
            for column in range(ROW):
                rows[i, column] = rows[i - 1, column]
        count += 1
        for column in range(QUANTILES):
            rows[split + 1, column] = (rows[split, column] + rows[split + 2, column]) / 2
        fill_row(nodes, n, rows[split + 1], work, place)

    size, log_total = _marginal(rows, count, prior, peak, cells)
    error, edge, top = 0.0, 0.0, -np.inf
    for k in range(size):
        top = cells[CELL_LOG, k] if cells[CELL_LOG, k] > top else top
    for i in range(count):
        edge = rows[i, LOG_MASS] + _log_prior(prior, rows[i, ETA]) - log_total - top
        harm = rows[i, ERROR] * math.exp(edge)
        error = error if harm <= error else harm
    return count, size, log_total + math.lgamma(n), worst + stuck + error + 1e-4, math.exp(edge)


@kernel
def transport(buffers: Buffers, count: int, size: int, n: float, draws: Array) -> None:
    """Turn independent noise into the posterior, in place.

    The rows of `draws` come as a uniform, a standard normal, a Gamma(n) variable and two spare.
    They leave as xi, log tau, mu and the log posterior density, for data on the unit interval.
    """
    rows, cells = buffers.rows, buffers.cells
    for m in range(draws.shape[1]):
        k = search(cells, CELL_CDF, size, draws[0, m])
        share = (draws[0, m] - cells[CELL_CDF, k]) / (cells[CELL_CDF, k + 1] - cells[CELL_CDF, k])
        rise = cells[CELL_LOG, k + 1] - cells[CELL_LOG, k]
        position = cell_quantile(rise, share)
        eta = cells[CELL_ETA, k] + position * (cells[CELL_ETA, k + 1] - cells[CELL_ETA, k])
        start = stencil(int(cells[CELL_ROW, k]), 0, count - 1)
        across = _weights(rows, start, eta)

        x = (draws[1, m] + SCORE_LIMIT) / SCORE_STEP
        x = 0.0 if x < 0 else SCORES - 1.0 if x > SCORES - 1 else x
        j = 1 if x < 1 else SCORES - 3 if x > SCORES - 3 else int(x)
        x -= j
        outer, middle = x * (x - 1) / 6, (x + 1) * (x - 2) / 2
        along = (outer * (2 - x), middle * (x - 1), -middle * x, outer * (x + 1))
        t, log_rate, log_density = 0.0, 0.0, cells[CELL_LOG, k] + position * rise
        for a in range(STENCIL):
            row, first = np.uint64(start + a), QUANTILES + 3 * (j - 1)
            for b in range(4):
                weight, column = across[a] * along[b], np.uint64(first + 3 * b)
                t += weight * rows[row, column]
                log_rate += weight * rows[row, column + _ONE]
                log_density += weight * rows[row, column + _ONE + _ONE]
        draws[0, m], draws[1, m], draws[3, m], draws[4, m] = eta, t, log_density, log_rate

    constant = math.lgamma(n) + math.log(2)
    for m in range(draws.shape[1]):
        eta, t, gamma = draws[0, m], draws[1, m], draws[2, m]
        xi, log_gamma = 2 * simd.expm1(eta), simd.log(gamma, gamma - 1)
        s, log_lambda = xi * simd.exp(t), log_gamma - draws[4, m]
        log_sigma = -t - log_exprel(s)
        log_tau = log_sigma + xi * log_lambda
        draws[0, m], draws[1, m] = xi, log_tau
        draws[2, m] = log_lambda * simd.exp(log_sigma + log_exprel(xi * log_lambda))
        jacobian = eta + log_tau + 2 * log_sigma + t + s
        draws[3, m] += n * log_gamma - gamma - constant - jacobian
