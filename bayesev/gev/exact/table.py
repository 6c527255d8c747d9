"""The posterior of (xi, t) as a table that checks its own error.

A *row* holds the integral over t, and the quantiles of t, at one eta = log1p(xi / 2): see
`rows.py`. *Cells* are the finer grid of eta's marginal density. The *spike* is the eta from which
ties at the lowest value make the posterior improper.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from bayesev.core.arrays import Array
from bayesev.core.compilation import inner, kernel
from bayesev.gev.exact.nodes import POINT
from bayesev.gev.exact.rows import (
    CENTER,
    ERROR,
    ETA,
    LOG_MASS,
    PER_SCORE,
    QUANTILES,
    ROW,
    SCORES,
    STENCIL,
    STEP,
    TOLERANCE,
    WORK,
    T,
    cell_mass,
    fill_row,
    stencil,
)

# How a table ends: it is whole; ties at the lowest value make it improper; or it has failed.
WHOLE, TIED, IRREGULAR = range(3)

_MAX_ROWS = 400  # an ordinary record takes 30
_MARGINAL_POINTS = 12_000  # besides the prior's knots
_MAX_ERROR = 5e-3  # of the mass; 40,000 draws would begin to show more
_NEGLIGIBLE = 22.0  # in log density below the mode, which leaves out under 1e-9 of the mass
_VALLEY = 1e-3  # how deep the density must fall before the spike that ties cause can be cut off
_LINE_ERROR = 1e-4  # of the marginal's log density, which is a line between its points
_GAP = -1e300  # stands for the log density where the marginal skips a negligible stretch

# Scouting steps in eta. Modes are wider in the heavy tail, so there the steps grow with eta; less
# with ties, where a narrow valley must not be missed.
_SCOUT_STEP = 0.13
_HEAVY_FROM = 0.3
_GROWTH = 0.4
_GROWTH_IF_TIED = 0.15
_FEWEST_STEPS = 8  # across a narrow prior
_LAST_MODE = 3.0  # xi = 38: an outlier's second mode shows before this, if at all
_SPIKE_MARGIN = 1e-3  # in eta; at the spike itself a row's integral is infinite
_FIRST_T = 1.5  # log d of some dozens of values, as a guess for the first row

# The rows of the marginal: eta, its log density, the mass to its left, and the table's row there.
CELL_ETA, CELL_LOG, CELL_CDF, CELL_ROW = range(4)
# The rows of a prior's table.
KNOT, KNOT_LOG = range(2)


class Buffers(NamedTuple):
    """Memory for one table. Kernels allocate nothing, which halves the time to compile them."""

    rows: Array  # one for each value of eta, with the columns that `rows.py` names
    cells: Array  # the marginal of eta, on a finer grid
    work: Array  # scratch space for one row
    place: Array  # scratch space, a number for each node


class Summary(NamedTuple):
    """What `tabulate` has put into its buffers."""

    outcome: int
    rows: int
    cells: int
    log_evidence: float  # for data of unit range
    error: float  # relative, of the evidence
    edge: float  # the density at the table's upper end, as a share of the mode's
    cut: bool  # whether the table stops short of a spike that ties cause


def make_buffers(nodes: int, prior: Array) -> Buffers:
    """Allocate the memory for a table of so many nodes, under this prior's table."""
    cells = np.empty((4, prior.shape[1] + _MARGINAL_POINTS))
    return Buffers(np.empty((_MAX_ROWS, ROW)), cells, np.empty(WORK), np.empty(nodes))


@register_jitable
def cdf(cells: Array, size: int, eta: float) -> float:
    """Return the posterior probability under `eta`, from the first `size` cells."""
    k = np.searchsorted(cells[CELL_ETA, :size], eta)
    if k == 0 or k == size:
        return 1.0 if k else 0.0
    share = (eta - cells[CELL_ETA, k - 1]) / (cells[CELL_ETA, k] - cells[CELL_ETA, k - 1])
    return (1 - share) * cells[CELL_CDF, k - 1] + share * cells[CELL_CDF, k]


@inner
def row_weights(rows: Array, start: int, eta: float) -> tuple[float, ...]:
    """Return Lagrange's interpolation weights at `eta`, on the six rows from `start`."""
    six = rows[start:, ETA]
    a = six[0]
    b = six[1]
    c = six[2]
    d = six[3]
    e = six[4]
    f = six[5]
    ab = (eta - a) * (eta - b)
    cd = (eta - c) * (eta - d)
    ef = (eta - e) * (eta - f)
    return (
        (eta - b) * cd * ef / ((a - b) * (a - c) * (a - d) * (a - e) * (a - f)),
        (eta - a) * cd * ef / ((b - a) * (b - c) * (b - d) * (b - e) * (b - f)),
        (eta - d) * ab * ef / ((c - a) * (c - b) * (c - d) * (c - e) * (c - f)),
        (eta - c) * ab * ef / ((d - a) * (d - b) * (d - c) * (d - e) * (d - f)),
        (eta - f) * ab * cd / ((e - a) * (e - b) * (e - c) * (e - d) * (e - f)),
        (eta - e) * ab * cd / ((f - a) * (f - b) * (f - c) * (f - d) * (f - e)),
    )


@inner
def _interpolate(rows: Array, start: int, eta: float, column: int) -> float:
    """Interpolate one column of the rows at `eta`."""
    weights = row_weights(rows, start, eta)
    total = 0.0
    for i in range(STENCIL):
        total += weights[i] * rows[start + i, column]
    return total


@inner
def search(array: Array, row: int, size: int, x: float) -> int:
    """Return the cell of the increasing array[row, :size] that holds x."""
    low = 0
    size -= 1
    while size > 1:
        half = size >> 1
        low += half if array[row, low + half] <= x else 0
        size -= half
    return low


@inner
def _log_prior(prior: Array, eta: float) -> float:
    """Interpolate the prior's log density at `eta`."""
    k = search(prior, KNOT, prior.shape[1], eta)
    share = (eta - prior[KNOT, k]) / (prior[KNOT, k + 1] - prior[KNOT, k])
    return (1 - share) * prior[KNOT_LOG, k] + share * prior[KNOT_LOG, k + 1]


@inner
def _inspect_gap(rows: Array, count: int, prior: Array, i: int) -> tuple[float, float, float]:
    """Return a ceiling on the log density from row i to i + 1, its error, and its curvature."""
    left = rows[i]
    right = rows[i + 1]
    middle = (left[ETA] + right[ETA]) / 2
    start = stencil(i, 0, count - 1)
    other = start - 1 if start > 0 else start + 1
    value = _interpolate(rows, start, middle, LOG_MASS)
    error = abs(value - _interpolate(rows, other, middle, LOG_MASS))
    # The median of t must be interpolated well too, on the scale of t's own spread.
    median = QUANTILES + PER_SCORE * (SCORES // 2) + T
    drift = _interpolate(rows, start, middle, median) - _interpolate(rows, other, middle, median)
    drift /= left[median + PER_SCORE] - left[median - PER_SCORE]
    bulge = abs(value - (left[LOG_MASS] + right[LOG_MASS]) / 2)
    top = -np.inf
    knots = prior.shape[1]
    for k in range(
        search(prior, KNOT, knots, left[ETA]), search(prior, KNOT, knots, right[ETA]) + 2
    ):
        top = prior[KNOT_LOG, k] if prior[KNOT_LOG, k] > top else top
    top += left[LOG_MASS] if left[LOG_MASS] > right[LOG_MASS] else right[LOG_MASS]
    # A drift moves about 0.3 as much mass, and two stencils differ by twice the better's error.
    return top + bulge + error, (error + 0.3 * abs(drift)) / 2, bulge


@inner
def _marginal(
    rows: Array, count: int, prior: Array, log_max: float, cells: Array
) -> tuple[int, float]:
    """Tabulate the density of eta finely; return its number of points and its log integral.

    It overwrites `cells`. `count` is the number of rows, and `log_max` their highest log density.
    """
    size = 0
    knot = 0
    knots = prior.shape[1]
    room = (cells.shape[1] - knots) // count - 2
    for i in range(count - 1):
        ceiling, _, bulge = _inspect_gap(rows, count, prior, i)
        if ceiling < log_max - _NEGLIGIBLE and (size == 0 or cells[CELL_LOG, size - 1] == _GAP):
            continue
        # Where the density is low, its lines may stray further.
        slack = _LINE_ERROR * (math.exp((log_max - ceiling) / 2) if ceiling < log_max else 1.0)
        parts = math.sqrt(bulge / slack) + 2
        eta = rows[i, ETA]
        end = rows[i + 1, ETA]
        width = (end - eta) / (parts if parts < room else room)
        while True:
            cells[CELL_ETA, size] = eta
            cells[CELL_ROW, size] = i
            log_mass = _interpolate(rows, stencil(i, 0, count - 1), eta, LOG_MASS)
            cells[CELL_LOG, size] = log_mass + _log_prior(prior, eta) - log_max
            size += 1
            if ceiling < log_max - _NEGLIGIBLE:
                cells[CELL_LOG, size - 1] = _GAP
                break
            if eta >= end or size >= cells.shape[1] - count:
                break
            while prior[KNOT, knot] <= eta:
                knot += 1
            eta = eta + width if eta + width < prior[KNOT, knot] else prior[KNOT, knot]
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
    return size, log_max + log_total


@inner
def _row_log_density(rows: Array, i: int, prior: Array) -> float:
    """Return the log density of eta at row i."""
    return rows[i, LOG_MASS] + _log_prior(prior, rows[i, ETA])


@inner
def _scout(nodes: Array, n: float, spike: float, end: float, prior: Array, buffers: Buffers) -> int:
    """Fill coarse rows over the whole range, since a second mode can lie far out; count them.

    Before a `spike`, only the rows up to the deepest valley count, and none if there is no valley.
    """
    rows, _, work, place = buffers
    eta = prior[KNOT, 0]
    tied = spike < np.inf
    longest = (end - eta) / _FEWEST_STEPS
    count = 0
    log_max = -np.inf
    fall = 0.0
    valley = 0
    rows[0, CENTER] = _FIRST_T
    rows[0, STEP] = 0.5 / math.sqrt(n)
    while True:
        rows[count, ETA] = eta
        fill_row(nodes, n, rows[count], work, place)
        log_density = _row_log_density(rows, count, prior)
        count += 1
        log_max = log_density if log_density > log_max else log_max
        if log_max - log_density > fall:
            fall = log_max - log_density
            valley = count
        fallen = log_density < log_max - _NEGLIGIBLE and count > STENCIL
        if eta >= end or (fallen and (tied or eta > _LAST_MODE)):
            return valley if tied else count
        growth = _GROWTH_IF_TIED if tied else _GROWTH
        step = _SCOUT_STEP + (0.0 if eta < _HEAVY_FROM else growth * eta)
        step = step if step < longest else longest
        step = (spike - eta) / 2 if spike - eta < 2 * step else step
        eta = eta + step if eta + 1.3 * step < end else end  # leaving no sliver at the end
        drift = rows[count - 1, CENTER] - rows[count - 2, CENTER] if count > 1 else 0.0
        rows[count, CENTER] = rows[count - 1, CENTER] + (drift if abs(drift) < 0.5 else 0.0)
        rows[count, STEP] = rows[count - 1, STEP]


@inner
def _refine(
    nodes: Array, n: float, count: int, narrowest: float, prior: Array, buffers: Buffers
) -> tuple[int, float, float]:
    """Halve the cell whose error matters most, until none does.

    Return the number of rows, the highest log density and the error.
    """
    rows, _, work, place = buffers
    while True:
        log_max = -np.inf
        split = 0
        worst = 0.0
        stuck = 0.0
        for i in range(count):
            log_density = _row_log_density(rows, i, prior)
            log_max = log_density if log_density > log_max else log_max
        for i in range(count - 1):
            width = rows[i + 1, ETA] - rows[i, ETA]
            harm = 1 + width
            if count > STENCIL:
                ceiling, error, _ = _inspect_gap(rows, count, prior, i)
                harm = error * math.exp(ceiling - log_max) if ceiling < log_max else error
            if width < narrowest:
                stuck = stuck if harm <= stuck else harm  # noise, which no more rows would remove
            elif harm > worst:
                split = i
                worst = harm
        if worst < TOLERANCE or count == _MAX_ROWS:
            return count, log_max, worst + stuck
        for i in range(count, split, -1):
            for column in range(ROW):
                rows[i, column] = rows[i - 1, column]
        count += 1
        for column in range(QUANTILES):
            rows[split + 1, column] = (rows[split, column] + rows[split + 2, column]) / 2
        fill_row(nodes, n, rows[split + 1], work, place)


@inner
def _assess(
    buffers: Buffers, count: int, size: int, prior: Array, log_total: float
) -> tuple[float, float]:
    """Return the worst error of a row, weighted by its density, and the last row's density.

    Densities are shares of that at the mode.
    """
    rows, cells, _, _ = buffers
    error = 0.0
    share = 0.0
    top = -np.inf
    for k in range(size):
        top = cells[CELL_LOG, k] if cells[CELL_LOG, k] > top else top
    for i in range(count):
        share = math.exp(_row_log_density(rows, i, prior) - log_total - top)
        error = error if rows[i, ERROR] * share <= error else rows[i, ERROR] * share
    return error, share


@kernel
def tabulate(nodes: Array, n: float, prior: Array, bounded: bool, buffers: Buffers) -> Summary:
    """Fill the buffers with the posterior of `n` points. `bounded` says that the prior ends."""
    start = prior[KNOT, 0]
    end = prior[KNOT, prior.shape[1] - 1]
    # From this eta on, the points that tie at the lowest level give infinite mass.
    ties = nodes[POINT, 0]
    spike = math.log1p((n - ties) / (ties - 1) / 2) if ties > 1 else np.inf
    cut = spike <= end + 1e-9
    spike, end = (spike, spike - _SPIKE_MARGIN) if cut else (np.inf, end)
    count = _scout(nodes, n, spike, end, prior, buffers) if end > start else 0
    if count == 0:
        return Summary(TIED if cut else IRREGULAR, 0, 0, np.nan, np.inf, 1.0, cut)

    # No feature of the likelihood is narrower than about 1 / n of the range.
    narrowest = (end - start) / _FEWEST_STEPS / (10 * n + 1000)
    count, log_max, between_rows = _refine(nodes, n, count, narrowest, prior, buffers)
    size, log_total = _marginal(buffers.rows, count, prior, log_max, buffers.cells)
    within_rows, edge = _assess(buffers, count, size, prior, log_total)
    error = between_rows + within_rows + _LINE_ERROR
    outcome = WHOLE
    if cut and edge >= _VALLEY:
        outcome = TIED
    elif not error < _MAX_ERROR or (edge >= _VALLEY and not bounded):
        outcome = IRREGULAR
    return Summary(outcome, count, size, log_total + math.lgamma(n), error, edge, cut)
