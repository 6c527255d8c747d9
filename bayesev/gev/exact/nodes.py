"""A record as the kernels take it: rescaled to the unit interval, and short."""

from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from bayesev.core import simd
from bayesev.core.arrays import Array
from bayesev.core.compilation import kernel

# The rows of a node array. 1 - x has its own, to keep its digits next to the largest value.
# ANCHOR is 1 at the origin if the prior has a further 1 / sigma, the Pareto scale there.
X, COMPLEMENT, POINT, LEVEL, ANCHOR, NODE_ROWS = range(6)

_PER_BIN = 12
_CHEBYSHEV = chebyshev.chebpts1(_PER_BIN)
_FROM_MOMENTS = np.linalg.inv(chebyshev.chebvander(_CHEBYSHEV, _PER_BIN - 1))
_CONDENSE_FROM = 400  # distinct values; the rule that replaces them has about 200 nodes
# Of a log-likelihood, and of a Gumbel variate.
_IMPOSSIBLE = -1e300
_LEAST_VARIATE = -600.0
LANES = 4  # doubles in a vector register


class Nodes(NamedTuple):
    """x = (value - origin) / span is 0 at the lowest level and 1 at the largest point."""

    array: Array
    origin: float
    span: float

    def loglik(self, mu: Array, tau: Array, xi: Array) -> Array:
        """Return the log-likelihood at many parameters, with -inf where the data are impossible."""
        with np.errstate(all="ignore"):
            unit = (mu - self.origin) / self.span, tau / self.span, xi
        terms = self.array[[POINT, LEVEL]].T
        (total,) = logliks(self.array[None, X], terms[None], *(each[None] for each in unit))
        return total - self.array[POINT].sum() * np.log(self.span)

    def log_scales(self, mu: Any, tau: Any, xi: Any) -> Array:
        """Return the log of the scales by which the prior divides g(xi)."""
        sigma = tau + xi * (self.origin - mu) if self.array[ANCHOR, 0] else 1.0
        return np.log(np.abs(tau)) + np.log(np.abs(sigma))


@np.errstate(all="ignore")
def logliks(places: Array, terms: Array, mu: Array, tau: Array, xi: Array) -> Array:
    """Return the log-likelihood over (record, parameter value), or -inf where it is impossible.

    `places` is over (record, node), and `terms` has each node's weights as a point and as a level.
    """
    rows = np.stack([mu, 1 / tau, xi], axis=1)
    total = -terms[..., 0].sum(axis=1, keepdims=True) * np.log(tau)
    is_valid = np.isfinite(total) & np.isfinite(rows).all(axis=1)
    _add_terms(np.ascontiguousarray(places), np.ascontiguousarray(terms), rows, total)
    return np.where(is_valid & (total > _IMPOSSIBLE / 2), total, -np.inf)


@kernel
def _add_terms(places: Array, terms: Array, rows: Array, total: Array) -> None:
    """Add all but the powers of tau. Each record's `rows` hold mu, 1 / tau and xi."""
    for i, j in np.ndindex(places.shape):
        point = terms[i, j, 0]
        level = terms[i, j, 1]
        for m in range(total.shape[1] if point or level else 0):
            xi = rows[i, 2, m] if abs(rows[i, 2, m]) > 1e-20 else 1e-20
            excess = xi * (places[i, j] - rows[i, 0, m]) * rows[i, 1, m]
            u = simd.log(1 + excess, excess) / xi
            term = -point * (1 + xi) * u - level * simd.exp(-u)
            # Every value is under a level that lies above the upper end point.
            outside = 0.0 if xi < 0 and point == 0 else _IMPOSSIBLE
            total[i, m] += term if excess > -1 and u > _LEAST_VARIATE else outside


def make_nodes(values: Array, as_point: Array, as_level: Array, anchored: bool = False) -> Nodes:
    """Rescale the fields of `Observations.weighted` to the unit interval, and condense them."""
    origin = values[0]
    top = values[as_point > 0][-1]
    span = top - origin
    array = np.array([(values - origin) / span, (top - values) / span, as_point, as_level])
    if len(values) > _CONDENSE_FROM:
        array = _condense(array)
    # Weightless copies of the origin fill the last vector register.
    padded = np.zeros((NODE_ROWS, -(-array.shape[1] // LANES) * LANES))
    padded[COMPLEMENT] = 1
    padded[:ANCHOR, : array.shape[1]] = array
    padded[ANCHOR, 0] = anchored
    return Nodes(padded, float(origin), float(span))


def _condense(array: Array) -> Array:
    """Replace crowded values by a quadrature rule for their empirical measure.

    Every summand of the likelihood is analytic in logit(x) within pi/2 of the real axis, whatever
    the parameters. Twelve Chebyshev nodes for each unit of logit(x) then give about ten digits.
    """
    end = np.count_nonzero(array[COMPLEMENT] > 0)
    logit = np.log(array[X, 1:end] / array[COMPLEMENT, 1:end])
    edges = np.arange(np.floor(logit[0]), np.floor(logit[-1]) + 2)
    cuts = np.searchsorted(np.floor(logit), edges)
    pieces = [array[:, :1]]
    for edge, start, stop in zip(edges, cuts, cuts[1:]):
        piece = array[:, start + 1 : stop + 1]
        if stop - start > _PER_BIN:
            basis = chebyshev.chebvander(2 * (logit[start:stop] - edge) - 1, _PER_BIN - 1)
            odds = np.exp(edge + (_CHEBYSHEV + 1) / 2)
            weights = piece[POINT:] @ basis @ _FROM_MOMENTS
            piece = np.array([odds / (1 + odds), 1 / (1 + odds), *weights])
        pieces.append(piece)
    return np.concatenate([*pieces, array[:, end:]], axis=1)
