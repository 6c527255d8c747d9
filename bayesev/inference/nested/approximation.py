"""The nested approximation: its draws, its density, and the polynomials that speed it up.

The mode and the curvature vary smoothly, so a few hundred solves can serve thousands of draws. The
importance weights correct whatever error is left.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, reduce
from itertools import product
from math import comb

import numpy as np
from scipy.spatial import KDTree

from bayesev.core.arrays import Array
from bayesev.inference.gaussian import Gaussian, Modes
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Weighted
from bayesev.inference.nested.conditional import Conditional, Normals, chunks

_SHARES = (0.95, 0.7)  # of the solves, nearest the centre, to which a fit is tried
_HIGHEST_DEGREE = 4
_SOLVES_PER_TERM = 4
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
    """Return the power of each coordinate in each term of a polynomial."""
    if dimension == 0:
        return np.zeros((1, 0), int)
    rows = product(_powers(dimension - 1, degree), range(degree + 1))
    return np.array([[*others, last] for others, last in rows if others.sum() + last <= degree])


def _terms(points: Array, degree: int) -> Array:
    """Return the design matrix of all monomials up to `degree`, with a row for each point."""
    powers = _powers(points.shape[1], degree)
    table = points.T[:, None] ** np.arange(degree + 1)[:, None]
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
    distances = frame.squared_distance(outer)
    dimension = outer.shape[1]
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
    """Return the root mean square difference of the two log densities, at draws of the rough
    normals.
    """
    noise = rng.standard_normal(rough.mode.shape)
    points = conditional.points(outer, conditional.inner_at(rough, noise))
    errors = rough.logpdf(noise) - exact.logpdf(conditional.noise_at(exact, points))
    return float(np.sqrt(np.mean((errors + rough.log_marginal - exact.log_marginal) ** 2)))


_TAIL = 0.02  # of the mass


@dataclass(frozen=True)
class NestedSample(Weighted):
    """Draws of the nested proposal, weighted towards the posterior."""

    log_nested: Array = field(kw_only=True)  # the nested approximation's density at each draw
    outer: Array = field(kw_only=True)  # the places of the outer parameters

    @cached_property
    def _tail_shares(self) -> list[Array]:
        """The shares of the draws in each tail of each outer parameter."""
        tails = []
        for order in np.argsort(self.points[0][:, self.outer], axis=0).T:
            for shares in (self.shares[order], self.shares[order[::-1]]):
                tails.append(shares[: np.searchsorted(np.cumsum(shares), _TAIL) + 1])
        return tails

    @property
    def tail_effective(self) -> float:
        """The effective size, were all weights as large as in the worst tail.

        Such a tail, as the neck of a funnel, is where a proposal fits least.
        """
        return min(shares.sum() / (shares @ shares) for shares in self._tail_shares)

    def resample(
        self, count: int, rng: np.random.Generator, both: bool = False
    ) -> tuple[Array, Array, float]:
        """Resample the draws.

        The effective number is the worst tail's, if draws repeat more there.
        """
        points, log_densities, effective = super().resample(count, rng, both)
        repeats = max(np.average(np.maximum(count * w, 1), weights=w) for w in self._tail_shares)
        return points, log_densities, min(effective, count / repeats)

    @property
    def of_approximation(self) -> Weighted:
        """The same draws, weighted towards the nested approximation."""
        return Weighted(self.points, self.log_nested, self.log_proposal, self.control)


@dataclass(frozen=True)
class Nested:
    """The nested Laplace approximation of a hierarchy.

    The inner parameters (effects) are normal given the outer ones (scales and correlations), whose
    marginal density comes from Laplace's method. `noise` is the inner parameters, standardised by
    that normal.
    """

    conditional: Conditional
    log_density: Callable[[Array], Array]  # the posterior's
    proposal: Mixture  # for the outer parameters
    modes: Modes  # of their marginal density
    interpolant: Interpolant | None = None
    exact: bool = False  # the interpolant then only gives Newton's method its start

    @property
    def outer(self) -> Array:
        return self.conditional.outer

    @property
    def gradients_per_draw(self) -> float:
        """Roughly, the cost of one draw."""
        return 1.0 + (self.conditional.gradients_per_solve if self.interpolant is None else 1)

    def exactly(self) -> "Nested":
        return replace(self, exact=True)

    def normals(self, outer: Array) -> Normals:
        """Return the inner normal for each row of `outer`, interpolated where that is accurate."""
        if self.interpolant is None:
            return self.conditional.solve(outer)
        covered = self.interpolant.covers(outer)
        normals = self.interpolant(np.where(covered[:, None], outer, self.interpolant.frame.mean))
        if self.exact:
            return self.conditional.solve(outer, normals.mode)
        if not covered.all():
            normals.put(~covered, self.conditional.solve(outer[~covered]))
        return normals

    def draw(self, proposal: Mixture, count: int, rng: np.random.Generator) -> NestedSample:
        """Draw the outer parameters from `proposal`, and the inner ones given them."""
        outer = proposal.draw_pairs(count, rng)[0]
        if self.interpolant is not None:  # so that few chunks need Newton's method
            outer = outer[np.argsort(self.interpolant.covers(outer), kind="stable")]
        return self.complete(proposal, outer, lambda rows: self.normals(outer[rows]), rng)

    def complete(
        self,
        proposal: Mixture,
        outer: Array,
        normals_of: Callable[[slice], Normals],
        rng: np.random.Generator,
    ) -> NestedSample:
        """Add inner draws to outer ones of `proposal`, and weigh them."""
        conditional = self.conditional
        count = len(outer)
        # A draw's mirror image cancels the skew in its weight. A parabola has none to cancel.
        signs = (1,) if conditional.quadratic else (1, -1)
        points = np.empty((len(signs), count, outer.shape[1] + conditional.size))
        log_densities = np.empty((len(signs), count))
        log_conditional, log_marginal = np.empty((2, count))
        for rows in chunks(count, conditional.width):
            normals = normals_of(rows)
            noise = rng.standard_normal(normals.mode.shape)
            log_conditional[rows] = normals.logpdf(noise)
            log_marginal[rows] = normals.log_marginal
            inner = conditional.inner_at(normals, noise)
            for side, sign in enumerate(signs):
                signed = inner if sign > 0 else 2 * normals.mode - inner
                points[side, rows] = conditional.points(outer[rows], signed)
                log_densities[side, rows] = self.log_density(points[side, rows])
        log_densities[:, log_marginal == -np.inf] = -np.inf
        log_outer, control = proposal.logpdf_and_control(outer)
        return NestedSample(
            points,
            log_densities,
            np.tile(log_outer + log_conditional, (len(signs), 1)),
            np.tile(control, (len(signs), 1)),
            proposal,
            log_nested=np.tile(log_marginal + log_conditional, (len(signs), 1)),
            outer=self.outer,
        )

    def standardised(self, points: Array) -> tuple[Array, Array]:
        """Return the inner parameters in their normal's own units, and the approximation's log
        density.

        That density is not normalised.
        """
        noise = np.empty((len(points), self.conditional.size))
        log_nested = np.empty(len(points))
        for rows in chunks(len(points), self.conditional.width):
            normals = self.normals(points[rows][:, self.outer])
            noise[rows] = self.conditional.noise_at(normals, points[rows])
            log_nested[rows] = normals.log_marginal + normals.logpdf(noise[rows])
        return noise, log_nested

    def noise_of(self, points: Array) -> Array:
        return self.standardised(points)[0]

    def log_ratio(self, outer: Array, noise: Array) -> Array:
        """Return the log of the posterior's density over that of the inner normal."""
        ratios = np.empty(len(outer))
        for rows in chunks(len(outer), self.conditional.width):
            normals = self.normals(outer[rows])
            inner = self.conditional.inner_at(normals, noise[rows])
            log_densities = self.log_density(self.conditional.points(outer[rows], inner))
            log_densities[normals.log_marginal == -np.inf] = -np.inf
            ratios[rows] = log_densities - normals.logpdf(noise[rows])
        return ratios

    def unsolved_share(self, sample: Weighted) -> float:
        """Return the share of the posterior that may lie where Newton's method found no mode.

        Such a draw has no weight, so it is given that of its nearest solved neighbour.
        """
        assert isinstance(sample, NestedSample)
        unsolved = sample.log_nested[0] == -np.inf
        if not unsolved.any():
            return 0.0
        outer = Gaussian(*self.proposal.moments).whiten(sample.points[0][:, self.outer])
        nearest = KDTree(outer[~unsolved]).query(outer[unsolved])[1]
        return float(sample.shares[~unsolved][nearest].sum())
