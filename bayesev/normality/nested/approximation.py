"""The nested approximation: its draws and its density, and the same as a proposal."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.weighted import Weighted
from bayesev.normality.nested.conditional import USUAL_NEWTON_STEPS, Conditional, Normals, chunks
from bayesev.normality.nested.interpolation import Interpolant
from bayesev.utils.arrays import Array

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
        """The effective number is that of the worst tail, if draws repeat more often there."""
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
    interpolant: Interpolant | None = None
    exact: bool = False  # the interpolant then only gives Newton's method its start

    @property
    def outer(self) -> Array:
        return self.conditional.outer

    @property
    def gradients_per_draw(self) -> float:
        """Roughly, the cost of one draw."""
        if self.interpolant is not None:
            return 2.0
        steps = 1 if self.conditional.quadratic else USUAL_NEWTON_STEPS
        return 1.0 + (self.conditional.colour_count + 1) * steps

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
        conditional, count = self.conditional, len(outer)
        # A draw's mirror image cancels the skew in its weight. A parabola has none to cancel.
        signs = (1,) if conditional.quadratic else (1, -1)
        points = np.empty((len(signs), count, outer.shape[1] + conditional.size))
        log_densities = np.empty((len(signs), count))
        log_conditional, log_marginal = np.empty((2, count))
        for rows in chunks(count, conditional.width):
            normals = normals_of(rows)
            noise = rng.standard_normal(normals.mode.shape)
            log_conditional[rows], log_marginal[rows] = normals.logpdf(noise), normals.log_marginal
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
        """The inner parameters in their normal's own units, and the approximation's log density.

        That density is not normalised.
        """
        noise, log_nested = np.empty((len(points), self.conditional.size)), np.empty(len(points))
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
        """The share of the posterior that may lie where Newton's method found no mode.

        Such a draw has no weight, so it is given that of its nearest solved neighbour.
        """
        assert isinstance(sample, NestedSample)
        unsolved = sample.log_nested[0] == -np.inf
        if not unsolved.any():
            return 0.0
        outer = Gaussian(*self.proposal.moments).whiten(sample.points[0][:, self.outer])
        nearest = KDTree(outer[~unsolved]).query(outer[unsolved])[1]
        return float(sample.shares[~unsolved][nearest].sum())
