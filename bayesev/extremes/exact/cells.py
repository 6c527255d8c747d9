"""The exact fit of many records at once, summarised by quantiles.

The table and the MLE are those of `fit_gev`. In place of random draws, one fixed, evenly spread set
of points goes through each table, so a cell's result depends on its own values alone.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import gammaincinv, ndtri

from bayesev.arrays import Array
from bayesev.extremes import law
from bayesev.extremes.codes import find_code, may_hold_code
from bayesev.extremes.exact import maximum, table
from bayesev.extremes.exact.nodes import COMPLEMENT, LANES, LEVEL, POINT, X
from bayesev.extremes.exact.posterior import MAX_ERROR, in_units
from bayesev.extremes.notes import STRAY, bound_margin
from bayesev.extremes.observations import MIN_DISTINCT
from bayesev.extremes.priors import ShapePrior, to_eta
from bayesev.numerics import simd
from bayesev.numerics.simd import allocating_kernel, inner

# From "empty" to "irregular" a cell has no results. After that it has, with a caveat.
STATUSES = (
    *("good", "empty", "constant", "too_few_distinct_values", "infinite_value", "irregular"),
    *("does_not_fit", "stray_extreme", "ties_censored", "no_mle"),
)
GOOD, EMPTY, CONSTANT, TOO_FEW, INFINITE, IRREGULAR, NO_FIT, STRAY_EXTREME, TIES, NO_MLE = range(10)
# The columns of a cell's facts.
STATUS, COUNT, POINTS, ORIGIN, SPAN, MLE_MU, MLE_TAU, MLE_XI, DISTANCE, FACTS = range(10)


# Korobov lattices (size, generator), chosen for a low worst-case error. The small one gives a 2.5%
# quantile three times as precisely as 4,000 random draws; the large one serves further out.
SMALL, LARGE = (2039, 943), (32749, 8041)


def _lattice(size: int, generator: int) -> Array:
    """Points in the unit cube, in order along its first axis."""
    return (np.arange(size) * generator ** np.arange(3)[:, None] % size + 0.5) / size


@lru_cache(maxsize=256)
def _gammas(lattice: tuple[int, int], n: int) -> Array:
    return gammaincinv(n, _lattice(*lattice)[2])


@inner
def _fill_nodes(
    values: Array, censor: float, tied: bool, flat: Array
) -> tuple[int, float, int, float, float]:
    """From values in order: the nodes' width, the points, the distinct ones, origin and span.

    With `tied`, the lowest points count only as being under the midpoint to the next.
    """
    size, points, distinct, lowest, midpoint = 0, 0.0, 0, np.inf, np.inf
    rows = flat[len(flat) // 2 :]
    for value in values:
        if value >= censor:
            lowest = value if value < lowest else lowest
            if midpoint == np.inf and value - lowest > 4 * np.spacing(abs(lowest)):
                midpoint = (lowest + value) / 2
    for value in values:
        exact = value >= censor and not (tied and value < midpoint)
        level = (
            censor
            if value < censor
            else value
            if value > midpoint
            else lowest
            if exact
            else midpoint
        )
        if size == 0 or level > rows[3 * size - 3]:
            rows[3 * size], rows[3 * size + 1], rows[3 * size + 2] = level, 0.0, 0.0
            size += 1
        distinct += exact and rows[3 * size - 2] == 0
        points += exact
        rows[3 * size - 2] += exact
        rows[3 * size - 1] += 1
    width, origin, top = -(-size // LANES) * LANES, rows[0], rows[3 * size - 3]
    for j in range(width):
        level = rows[3 * j] if j < size else origin
        flat[X * width + j] = (level - origin) / (top - origin)
        flat[COMPLEMENT * width + j] = (top - level) / (top - origin)
        flat[POINT * width + j] = rows[3 * j + 1] if j < size else 0.0
        flat[LEVEL * width + j] = rows[3 * j + 2] if j < size else 0.0
    return width, points, distinct + (distinct > 0 and rows[1] == 0), origin, top - origin


@inner
def _has_stray(values: Array) -> bool:
    for i in range(max(len(values) // 2, 2), len(values)):
        if values[i] - values[0] > STRAY * (values[i - 1] - values[0]) > 0:
            return True
    return False


@inner
def _distance(draws: Array, mu: float, tau: float, xi: float, matrices: Array) -> float:
    """The mean of max(0, 1 - q/p), with mu and tau in units of the estimate of tau."""
    a, b, c = matrices[1, 0], matrices[2, 1], matrices[3, 2]
    ab, ac, bc = matrices[1, 1], matrices[1, 2], matrices[2, 2]
    determinant = a * (b * c - bc * bc) - ab * (ab * c - bc * ac) + ac * (ab * bc - b * ac)
    height, total = math.log(determinant / (2 * math.pi) ** 3) / 2 - 2 * math.log(tau), 0.0
    for m in range(draws.shape[1]):
        x, y, z = (draws[2, m] - mu) / tau, simd.exp(draws[1, m]) / tau - 1, draws[0, m] - xi
        square = a * x * x + b * y * y + c * z * z + 2 * (ab * x * y + ac * x * z + bc * y * z)
        log_ratio = height - square / 2 - draws[3, m]
        total += 1 - simd.exp(0.0 if log_ratio > 0 else log_ratio)
    return total / draws.shape[1]


@allocating_kernel
def _tabulate(
    values: Array,
    censor: float,
    prior: Array,
    buffers: table.Buffers,
    margins: Array,
    facts: Array,
    matrices: Array,
) -> tuple[int, int, float]:
    """Fill in one cell's facts, bar the distance; return the table's sizes and the points."""
    flat = np.empty(8 * (len(values) + LANES))
    for tied in (False, True):
        width, n, distinct, facts[ORIGIN], facts[SPAN] = _fill_nodes(values, censor, tied, flat)
        if distinct < MIN_DISTINCT:
            facts[STATUS] = CONSTANT if values[0] == values[-1] else TOO_FEW
            return 0, 0, n
        nodes = flat[: 4 * width].reshape(4, width)
        spike = table.spike(n, nodes[POINT, 0])
        rows, cells, _, error, edge = table.tabulate(nodes, n, spike, prior, buffers)
        if edge < table.VALLEY or spike > prior[0, -1] + 1e-9:
            break
    if not (error < MAX_ERROR and 1e-140 < facts[SPAN] < 1e140) or (
        edge >= table.VALLEY and margins[1] == np.inf
    ):
        facts[STATUS] = IRREGULAR
        return 0, 0, n
    found, facts[MLE_MU], facts[MLE_TAU], facts[MLE_XI], _ = maximum.maximize(
        nodes, n, buffers.place, matrices
    )
    if (
        table.cdf(buffers.cells, cells, margins[0]) > 0.5
        or table.cdf(buffers.cells, cells, margins[1]) < 0.5
    ):
        facts[STATUS] = NO_FIT
    else:
        facts[STATUS] = (
            STRAY_EXTREME
            if _has_stray(values)
            else TIES
            if tied
            else NO_MLE
            if found != maximum.FOUND
            else GOOD
        )
    return rows, cells, n


@allocating_kernel
def _fit(
    ordered: Array,
    censor: float,
    prior: Array,
    buffers: table.Buffers,
    margins: Array,
    facts: Array,
    draws: Array,
) -> None:
    """`draws` comes with the noise for each cell's expected number of POINTS.

    A cell that turns out to have another number is only marked, to be done again.
    """
    matrices = np.empty((8, 3))
    for i in range(len(ordered)):
        values, own = ordered[i, : int(facts[i, COUNT])], facts[i]
        if len(values) == 0 or abs(values[0]) == np.inf or values[-1] == np.inf:
            own[STATUS] = INFINITE if len(values) else EMPTY
            continue
        rows, cells, n = _tabulate(values, censor, prior, buffers, margins, own, matrices)
        if rows and n == own[POINTS]:
            table.transport(buffers, rows, cells, n, draws[i])
            if not np.isnan(own[MLE_XI]):
                own[DISTANCE] = _distance(
                    draws[i], own[MLE_MU], own[MLE_TAU], own[MLE_XI], matrices
                )
        elif rows:
            own[POINTS] = n


@dataclass(frozen=True)
class Task:
    """What to work out for every cell. The values and `censor` are in the direction of maxima."""

    prior: ShapePrior
    censor: float
    sign: int
    variates: Array  # of the return periods
    quantiles: Array

    @property
    def width(self) -> int:
        return (3 + len(self.variates)) * len(self.quantiles) + 6

    def __call__(self, values: Array) -> Array:
        """By row: quantiles of mu, tau, xi and each level; the MLE, distance, count and status."""
        # One memory layout means one compiled kernel, and so the same rounding for every chunk.
        ordered = np.sort(self.sign * np.ascontiguousarray(values, float), axis=1)
        facts = np.full((len(ordered), FACTS), np.nan)
        facts[:, COUNT], facts[:, POINTS] = (
            (~np.isnan(ordered)).sum(axis=1),
            (ordered >= self.censor).sum(axis=1),
        )
        expected, draws = facts[:, POINTS].copy(), self._draws(ordered, facts)
        if (again := facts[:, POINTS] != expected).any():  # their ties were censored
            some = facts[again]
            draws[again], facts[again] = self._draws(ordered[again], some), some

        fitted = (facts[:, STATUS] == GOOD) | (facts[:, STATUS] > IRREGULAR)
        ends = [
            pick.reduce(values, axis=1, initial=np.nan, dtype=float) for pick in (np.fmin, np.fmax)
        ]
        for i in np.flatnonzero(fitted & may_hold_code(*ends) & (facts[:, STATUS] != NO_FIT)):
            if find_code(values[i]) is not None:
                facts[i, STATUS] = STRAY_EXTREME
        origin, span = facts[fitted, ORIGIN, None], facts[fitted, SPAN, None]
        xi, log_tau, mu = (draws[fitted, row] for row in range(3))
        mu, tau = in_units(mu, log_tau, origin, span)
        levels = [self.sign * law.level(u, mu, tau, xi) for u in self.variates]
        places = np.round(self.quantiles * xi.shape[1] - 0.5).astype(int)
        summaries = [
            np.sort(each, axis=1)[:, places] for each in (self.sign * mu, tau, xi, *levels)
        ]
        best = facts[fitted, MLE_MU : DISTANCE + 1]
        best[:, :2] = (origin * [1, 0] + span * best[:, :2]) * [self.sign, 1]
        out = np.full((len(ordered), self.width), np.nan)
        out[fitted, :-2], out[:, -2:] = np.hstack([*summaries, best]), facts[:, [COUNT, STATUS]]
        return out

    def _draws(self, ordered: Array, facts: Array) -> Array:
        lattice = SMALL if np.abs(self.quantiles - 0.5).max() < 0.48 else LARGE
        points, draws = _lattice(*lattice), np.empty((len(ordered), 5, lattice[0]))
        draws[:, 0], draws[:, 1] = points[0], ndtri(points[1])
        for n in np.unique(facts[:, POINTS]):
            draws[facts[:, POINTS] == n, 2] = _gammas(lattice, max(int(n), 1))
        prior, margin = self.prior, bound_margin(self.prior)
        buffers = table.make_buffers(ordered.shape[1] + LANES, prior.table)
        margins = to_eta(np.array([prior.lower + margin, prior.upper - margin]))
        _fit(ordered, self.censor, prior.table, buffers, margins, facts, draws)
        return draws
