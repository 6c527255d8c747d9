"""Draws from a table, by inverting it."""

import math

import numpy as np

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import kernel
from bayesev.gev.exact.rows import (
    LOG_CONDITIONAL,
    LOG_RATE,
    PER_SCORE,
    QUANTILES,
    SCORE_LIMIT,
    SCORE_STEP,
    SCORES,
    STENCIL,
    T,
    cell_quantile,
    log_exprel,
    stencil,
)
from bayesev.gev.exact.table import (
    CELL_CDF,
    CELL_ETA,
    CELL_LOG,
    CELL_ROW,
    Buffers,
    row_weights,
    search,
)

# The rows of an array of draws: as they come in, on the way, and as they leave.
UNIFORM, NORMAL, GAMMA = range(3)  # the last with the number of points as its shape
_ETA = 0
_DRAWN_T = 1
_ROW = 4
_DRAWN_LOG_RATE = 4
XI, LOG_TAU, MU, LOG_DENSITY = range(4)  # for data on the unit interval
DRAW_ROWS = 5

# numba checks signed indexes for negatives, which doubles the cost of a draw.
_T, _LOG_RATE, _LOG_CONDITIONAL = map(np.uint64, (T, LOG_RATE, LOG_CONDITIONAL))


@kernel
def transport(buffers: Buffers, count: int, size: int, n: float, draws: Array) -> None:
    """Overwrite the noise in `draws` with posterior draws, by inverse transform sampling.

    A uniform variable gives eta = log1p(xi / 2), a normal one gives t given eta, and a gamma one
    gives lambda (see `rows.py`). `count` and `size` are the table's numbers of rows and of cells.
    """
    rows = buffers.rows
    cells = buffers.cells
    # Locating all draws first lets the processor overlap their chains of dependent steps.
    k = 0
    for m in range(draws.shape[1]):
        # A lattice's points come in order, and so mostly lie in the same cell as the last.
        if not cells[CELL_CDF, k] <= draws[UNIFORM, m] < cells[CELL_CDF, k + 1]:
            k = search(cells, CELL_CDF, size, draws[UNIFORM, m])
        share = (draws[UNIFORM, m] - cells[CELL_CDF, k]) / (
            cells[CELL_CDF, k + 1] - cells[CELL_CDF, k]
        )
        rise = cells[CELL_LOG, k + 1] - cells[CELL_LOG, k]
        position = cell_quantile(rise, share)
        draws[_ETA, m] = cells[CELL_ETA, k] + position * (
            cells[CELL_ETA, k + 1] - cells[CELL_ETA, k]
        )
        draws[LOG_DENSITY, m] = cells[CELL_LOG, k] + position * rise
        draws[_ROW, m] = cells[CELL_ROW, k]

    for m in range(draws.shape[1]):
        start = stencil(int(draws[_ROW, m]), 0, count - 1)
        across = row_weights(rows, start, draws[_ETA, m])
        x = (draws[NORMAL, m] + SCORE_LIMIT) / SCORE_STEP
        x = 0.0 if x < 0 else SCORES - 1.0 if x > SCORES - 1 else x
        j = 1 if x < 1 else SCORES - 3 if x > SCORES - 3 else int(x)
        x -= j
        # Lagrange's cubic weights on the four normal scores around the draw's.
        outer = x * (x - 1) / 6
        middle = (x + 1) * (x - 2) / 2
        along = (outer * (2 - x), middle * (x - 1), -middle * x, outer * (x + 1))
        t = 0.0
        log_rate = 0.0
        log_density = draws[LOG_DENSITY, m]
        for a in range(STENCIL):
            row = np.uint64(start + a)
            first = QUANTILES + PER_SCORE * (j - 1)
            for b in range(4):
                weight = across[a] * along[b]
                column = np.uint64(first + PER_SCORE * b)
                t += weight * rows[row, column + _T]
                log_rate += weight * rows[row, column + _LOG_RATE]
                log_density += weight * rows[row, column + _LOG_CONDITIONAL]
        draws[_DRAWN_T, m] = t
        draws[LOG_DENSITY, m] = log_density
        draws[_DRAWN_LOG_RATE, m] = log_rate

    # A loop of its own, which the compiler can vectorise.
    constant = math.lgamma(n) + math.log(2)
    for m in range(draws.shape[1]):
        eta = draws[_ETA, m]
        t = draws[_DRAWN_T, m]
        gamma = draws[GAMMA, m]
        xi = 2 * simd.expm1(eta)
        log_gamma = simd.log(gamma, gamma - 1)
        s = xi * simd.exp(t)
        log_lambda = log_gamma - draws[_DRAWN_LOG_RATE, m]
        log_sigma = -t - log_exprel(s)
        log_tau = log_sigma + xi * log_lambda
        draws[XI, m] = xi
        draws[LOG_TAU, m] = log_tau
        draws[MU, m] = log_lambda * simd.exp(log_sigma + log_exprel(xi * log_lambda))
        jacobian = eta + log_tau + 2 * log_sigma + t + s
        draws[LOG_DENSITY, m] += n * log_gamma - gamma - constant - jacobian


def in_units(
    mu: Array, log_tau: Array, origin: Array | float, span: Array | float
) -> tuple[Array, Array]:
    """Return mu and tau in the data's units.

    Both stay finite and tau positive, so that levels can overflow but not become NaN.
    """
    with np.errstate(over="ignore"):
        mu = np.clip(origin + span * mu, -1e300, 1e300)
    return mu, np.exp(np.clip(log_tau + np.log(span), -700, 690))
