"""Polynomials in the outer parameters that stand in for Newton's method where they are accurate.

The mode and the curvature vary smoothly, so a few hundred solves can serve thousands of draws. The
importance weights correct whatever error is left.
"""

from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from math import comb

import numpy as np

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.nested.conditional import Conditional, Normals
from bayesev.utils.arrays import Array

_SHARES = (0.95, 0.7)  # of the solves, nearest the centre, to which a fit is tried
_HIGHEST_DEGREE, _SOLVES_PER_TERM = 4, 4
_TOLERATED = 0.15  # the root mean square error of a log weight, which costs 2% of the draws


@dataclass(frozen=True)
class Interpolant:
    frame: Gaussian
    squared_radius: float  # in that frame, within which it holds
    degree: int
    coefficients: Normals  # a row for each term

    def covers(self, outer: Array) -> Array:
        return self.frame.squared_distance(outer) <= self.squared_radius

    def __call__(self, outer: Array) -> Normals:
        terms = _terms(self.frame.whiten(outer), self.degree)
        return Normals(*(terms @ part for part in self.coefficients))


@cache
def _powers(dimension: int, degree: int) -> Array:
    """The power of each coordinate in each term of a polynomial."""
    if dimension == 0:
        return np.zeros((1, 0), int)
    rows = product(_powers(dimension - 1, degree), range(degree + 1))
    return np.array([[*others, last] for others, last in rows if others.sum() + last <= degree])


def _terms(points: Array, degree: int) -> Array:
    """Return the design matrix of all monomials up to `degree`, with a row for each point."""
    powers, table = (
        _powers(points.shape[1], degree),
        points.T[:, None] ** np.arange(degree + 1)[:, None],
    )
    return reduce(np.multiply, (each[power] for each, power in zip(table, powers.T))).T


def interpolate(
    conditional: Conditional,
    frame: Gaussian,
    outer: Array,
    normals: Normals,
    rng: np.random.Generator,
) -> Interpolant | None:
    """Return a least-squares polynomial for the inner normals, or None if none is accurate.

    The widest region is tried first. A quarter of the solves are held out to measure the error.
    """
    distances, dimension = frame.squared_distance(outer), outer.shape[1]
    for share in _SHARES:
        radius = float(np.quantile(distances, share))
        rows = rng.permutation(np.flatnonzero(distances <= radius))
        held_out, fitted = np.split(rows, [len(rows) // 4])
        degree = _HIGHEST_DEGREE
        while degree and comb(dimension + degree, degree) * _SOLVES_PER_TERM > len(fitted):
            degree -= 1
        if not degree or not np.isfinite(normals.log_marginal[rows]).all():
            continue
        inverse = np.linalg.pinv(_terms(frame.whiten(outer[fitted]), degree))
        coefficients = Normals(*(inverse @ part for part in normals.take(fitted)))
        interpolant = Interpolant(frame, radius, degree, coefficients)
        tested = outer[held_out]
        if (
            _error(conditional, tested, interpolant(tested), normals.take(held_out), rng)
            < _TOLERATED
        ):
            return interpolant
    return None


@np.errstate(all="ignore")
def _error(
    conditional: Conditional, outer: Array, rough: Normals, exact: Normals, rng: np.random.Generator
) -> float:
    """The root mean square difference of the two log densities, at draws of the rough normals."""
    noise = rng.standard_normal(rough.mode.shape)
    points = conditional.points(outer, conditional.inner_at(rough, noise))
    errors = rough.logpdf(noise) - exact.logpdf(conditional.noise_at(exact, points))
    return float(np.sqrt(np.mean((errors + rough.log_marginal - exact.log_marginal) ** 2)))
