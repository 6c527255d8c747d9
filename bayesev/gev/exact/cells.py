"""The tables, estimates and draws of many records at once.

In place of random draws, one fixed, evenly spread set of points goes through each table, so a
cell's result depends on its own values alone.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import allocating_kernel, inner
from bayesev.gev.exact import draws as drawing
from bayesev.gev.exact import maximum, table
from bayesev.gev.exact.nodes import ANCHOR, COMPLEMENT, LANES, LEVEL, NODE_ROWS, POINT, X
from bayesev.gev.exact.rows import log_exprel
from bayesev.gev.priors import ShapePrior, to_eta

# Korobov lattices (size, generator), chosen for a low worst-case error. The small one gives a 2.5%
# quantile three times as precisely as 4,000 random draws; the large one serves further out.
SMALL = (2039, 943)
LARGE = (32749, 8041)


class Cells(NamedTuple):
    """A row for each record. Estimates and draws are for data on the unit interval."""

    outcome: Array  # of the table
    origin: Array
    span: Array
    estimate: Array  # the MLE of mu, tau and xi, or NaN
    distance: Array  # from the Laplace approximation
    shares: Array  # of the posterior, under each of two values of xi
    draws: Array  # with the rows that `draws.py` names


def _lattice(size: int, generator: int) -> Array:
    """Return a lattice's points in the unit cube, in order along its first axis."""
    return (np.arange(size) * generator ** np.arange(3)[:, None] % size + 0.5) / size


@lru_cache(maxsize=256)
def noise(lattice: tuple[int, int], n: float) -> Array:
    """Return a lattice as the uniform, normal and Gamma(n) inputs of `draws.transport`."""
    points = _lattice(*lattice)
    rows = np.zeros((drawing.DRAW_ROWS, lattice[0]))
    rows[drawing.UNIFORM] = points[0]
    rows[drawing.NORMAL] = ndtri(points[1])
    # Exact at a few hundred scores, between which its cube root is all but a line.
    scores = np.linspace(-4.5, 4.5, 181)
    roots = np.cbrt(gammaincinv(n, ndtr(scores)))
    rows[drawing.GAMMA] = np.interp(ndtri(points[2]), scores, roots) ** 3
    return rows


@inner
def _fill_nodes(values: Array, terms: Array, censor: float, years: float, nodes: Array) -> None:
    """Fill `nodes` as `make_nodes` does, from sorted values that are censored under `censor`.

    With `years`, they are the peaks over `censor` in that time. `terms` has a row for each value,
    with its weights as a point and as a level.
    """
    origin = censor if values[0] < censor or years else values[0]
    top = values[-1]
    for k in range(nodes.shape[1]):
        nodes[X, k] = 0.0
        nodes[COMPLEMENT, k] = 1.0
        nodes[POINT, k] = 0.0
        nodes[LEVEL, k] = 0.0
    nodes[LEVEL, 0] = years
    nodes[ANCHOR, 0] = years > 0
    last = -np.inf
    j = 0 if years else -1
    for k, value in enumerate(values):
        level = value if value > censor else censor
        j += level > last
        nodes[X, j] = (level - origin) / (top - origin)
        nodes[COMPLEMENT, j] = (top - level) / (top - origin)
        nodes[POINT, j] += terms[k, 0] * (value >= censor)
        nodes[LEVEL, j] += terms[k, 1]
        last = level


@inner
def _distance(draws: Array, mu: float, tau: float, xi: float, out: Array) -> float:
    """Return the total variation distance from the Laplace approximation q to the posterior p.

    It is the mean of max(0, 1 - q/p), with mu and tau in units of the estimate of tau.
    """
    matrix = out[maximum.INFORMATION :]
    a = matrix[0, 0]
    b = matrix[1, 1]
    c = matrix[2, 2]
    ab = matrix[0, 1]
    ac = matrix[0, 2]
    bc = matrix[1, 2]
    determinant = a * (b * c - bc * bc) - ab * (ab * c - bc * ac) + ac * (ab * bc - b * ac)
    log_normalizer = math.log(determinant / (2 * math.pi) ** 3) / 2 - 2 * math.log(tau)
    total = 0.0
    for m in range(draws.shape[1]):
        x = (draws[drawing.MU, m] - mu) / tau
        y = simd.exp(draws[drawing.LOG_TAU, m]) / tau - 1
        z = draws[drawing.XI, m] - xi
        square = a * x * x + b * y * y + c * z * z + 2 * (ab * x * y + ac * x * z + bc * y * z)
        log_ratio = log_normalizer - square / 2 - draws[drawing.LOG_DENSITY, m]
        total += 1 - simd.exp(0.0 if log_ratio > 0 else log_ratio)
    return total / draws.shape[1]


@allocating_kernel
def _fit(
    ordered: Array,
    terms: Array,
    counts: Array,
    censors: Array,
    years: Array,
    widths: Array,
    prior: Array,
    bounded: bool,
    etas: Array,
    buffers: table.Buffers,
    cells: Cells,
) -> None:
    """Fill `cells` with each record's table, draws, MLE and distance."""
    out = np.empty(maximum.OUT)
    for i in range(len(ordered)):
        nodes = np.empty((NODE_ROWS, widths[i]))
        n = 0.0
        _fill_nodes(ordered[i, : counts[i]], terms[i], censors[i], years[i], nodes)
        for j in range(widths[i]):
            n += nodes[POINT, j]
        summary = table.tabulate(nodes, n, prior, bounded, buffers)
        cells.outcome[i] = summary.outcome
        if summary.outcome != table.WHOLE:
            continue
        for k in range(len(etas)):
            cells.shares[i, k] = table.cdf(buffers.cells, summary.cells, etas[k])
        drawing.transport(buffers, summary.rows, summary.cells, n, cells.draws[i])
        status, mu, tau, xi, _ = maximum.maximize(nodes, n, buffers.place, out)
        if status == maximum.FOUND:
            cells.estimate[i, 0] = mu
            cells.estimate[i, 1] = tau
            cells.estimate[i, 2] = xi
            cells.distance[i] = _distance(cells.draws[i], mu, tau, xi, out)


@allocating_kernel
def levels(draws: Array, u: float) -> Array:
    """Return `law.level` at the Gumbel variate u for `Cells.draws`, in vector arithmetic."""
    out = np.empty((draws.shape[0], draws.shape[2]))
    for i in range(len(draws)):
        for m in range(draws.shape[2]):
            log_step = draws[i, drawing.LOG_TAU, m] + log_exprel(draws[i, drawing.XI, m] * u)
            out[i, m] = draws[i, drawing.MU, m] + u * simd.exp(log_step)
    return out


def fit_cells(
    ordered: Array,
    censors: Array,
    prior: ShapePrior,
    shapes: tuple[float, float],
    lattice: tuple[int, int],
    terms: Array,
    years: Array | None = None,
) -> Cells:
    """Fit each row of `ordered`, which must be sorted, have spread, and end in any NaNs.

    `shapes` are the two values of xi for `Cells.shares`. `terms` and `years` are as for
    `_fill_nodes`.
    """
    size = len(ordered)
    counts = (~np.isnan(ordered)).sum(axis=1)
    levels = np.maximum(ordered, censors[:, None])
    years = np.zeros(size) if years is None else np.ascontiguousarray(years)
    origins = np.where(years > 0, censors, levels[:, 0])
    node_counts = 1 + (years > 0) + (levels[:, 1:] > levels[:, :-1]).sum(axis=1)
    widths = -(-node_counts // LANES) * LANES  # rounded up to whole vector registers
    point_counts = ((ordered >= censors[:, None]) * terms[..., 0]).sum(axis=1)
    cells = Cells(
        outcome=np.empty(size, int),
        origin=origins,
        span=ordered[np.arange(size), counts - 1] - origins,
        estimate=np.full((size, 3), np.nan),
        distance=np.full(size, np.nan),
        shares=np.full((size, 2), np.nan),
        draws=np.array([noise(lattice, n) for n in point_counts]),
    )
    buffers = table.make_buffers(int(widths.max()), prior.table)
    bounded = bool(prior.upper < np.inf)
    etas = to_eta(np.array(shapes))
    _fit(
        ordered,
        np.ascontiguousarray(terms),
        counts,
        np.ascontiguousarray(censors),
        years,
        widths,
        prior.table,
        bounded,
        etas,
        buffers,
        cells,
    )
    return cells
