"""The proposal: a mixture of t distributions, with one more part that guards the tails."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import lgamma
from typing import NamedTuple, Self

import numpy as np

from bayesev.core.arrays import Array

_MOST_PARTS = 8
_STEPS = 3
_PER_DIMENSION = 25  # effective draws that each half of a part must have, for it to be split


class Guard(NamedTuple):
    """The wide part of a mixture.

    Its coordinates are independent t variables, since a posterior's long tail mostly lies along one
    parameter, where a multivariate t would stretch them all at once.
    """

    share: float = 0.12
    freedom: float = 2.5  # in few dimensions


_USUAL_GUARD = Guard()


@dataclass(frozen=True)
class Mixture:
    """A mixture of multivariate t components (parts), with a wide defensive one, the guard.

    `shares` are the parts' weights, and `roots` the Cholesky factors of their scale matrices.
    """

    shares: Array
    means: Array  # (part, dimension)
    roots: Array  # lower triangular
    guard: Guard = _USUAL_GUARD

    @classmethod
    def of(
        cls,
        shares: Sequence[float] | Array,
        means: Sequence[Array],
        covs: Sequence[Array],
        guard: Guard = _USUAL_GUARD,
    ) -> Self:
        shares = np.divide(shares, np.sum(shares))
        return cls(shares, np.array(means), np.linalg.cholesky(covs), guard)

    @property
    def dimension(self) -> int:
        return self.means.shape[1]

    @property
    def freedom(self) -> float:
        """The degrees of freedom. In many dimensions, few would miss the normal's radius."""
        return 6.0 + 1.5 * self.dimension

    @cached_property
    def moments(self) -> tuple[Array, Array]:
        mean = self.shares @ self.means
        spread = self.roots @ self.roots.transpose(0, 2, 1)
        spread += (self.means - mean)[:, :, None] * (self.means - mean)[:, None, :]
        return mean, np.tensordot(self.shares, spread, 1)

    @cached_property
    def _parts(self) -> list[tuple[float, Array, Array, Array, float]]:
        """Share, centre, root, its inverse and degrees of freedom; the guard comes last."""
        mean, cov = self.moments
        wide = np.linalg.cholesky(cov) * (1 + 0.5 / np.sqrt(self.dimension))
        shares = [*(1 - self.guard.share) * self.shares, self.guard.share]
        freedoms = [self.freedom] * len(self.shares) + [self.guard.freedom + self.dimension / 15]
        roots = [*self.roots, wide]
        return list(zip(shares, [*self.means, mean], roots, map(_inverse, roots), freedoms))

    def draw_pairs(self, count: int, rng: np.random.Generator) -> Array:
        """(2, count, dimension): each draw, and its mirror image about the centre of its part."""
        pairs = np.empty((2, count, self.dimension))
        start = 0
        sizes = rng.multinomial(count, [part[0] for part in self._parts])
        for i, (size, (_, mean, root, _, freedom)) in enumerate(zip(sizes, self._parts)):
            shared = 1 if i < len(self.shares) else self.dimension
            steps = rng.standard_normal((size, self.dimension))
            steps = steps * np.sqrt(freedom / rng.chisquare(freedom, (size, shared))) @ root.T
            pairs[:, start : start + size] = mean + steps, mean - steps
            start += size
        return pairs

    def _terms(self, points: Array) -> tuple[Array, Array, Array]:
        """Return each part's squared distances, and its log density as a t and as a normal."""
        k = self.dimension
        squares, heavy, normal = np.empty((3, len(self._parts), len(points)))
        for i, (share, mean, root, inverse, nu) in enumerate(self._parts):
            z = (points - mean) @ inverse.T
            squares[i] = np.einsum("ij,ij->i", z, z)
            base = np.log(share) - np.log(root.diagonal()).sum()
            if i < len(self.shares):
                heavy[i] = base + log_t(squares[i], nu, k)
            else:
                heavy[i] = base + log_t(z * z, nu, 1) @ np.ones(k)
            normal[i] = base - k / 2 * np.log(2 * np.pi) - squares[i] / 2
        return squares, heavy, normal

    def logpdf_and_control(self, points: Array) -> tuple[Array, Array]:
        """Return the log density at each point, and a control variate with mean 1.

        The control is the density of the same mixture with normal parts, over that of this one.
        """
        _, heavy, normal = self._terms(points)
        top = heavy.max(axis=0)
        total = np.exp(heavy - top).sum(axis=0)
        control = np.exp(normal[:-1] - top).sum(axis=0) / total / (1 - self.guard.share)
        return top + np.log(total), control

    def refitted(self, points: Array, weights: Array, split: bool) -> Self:
        """Return the mixture refitted to weighted points by a few steps of EM.

        With `split`, each part that has enough draws is first cut in two.
        """
        fitted = self
        for step in range(_STEPS if split or len(self.shares) > 1 else 1):
            squares, heavy, _ = (each[:-1] for each in fitted._terms(points))
            responsibilities = np.exp(heavy - heavy.max(axis=0))
            responsibilities *= weights / responsibilities.sum(axis=0)
            # Less weight on far draws than moments give, but more than the t's own likelihood.
            pulls = np.sqrt((self.freedom + self.dimension) / (self.freedom + squares))
            parts = []
            room = _MOST_PARTS - len(responsibilities)
            for i in np.argsort(-responsibilities.sum(axis=1)):
                if responsibilities[i].sum() < 1e-4:
                    continue
                _, mean, root, inverse, _ = fitted._parts[i]
                z = (points - mean) @ inverse.T
                halves = [responsibilities[i]]
                if (
                    split
                    and not step
                    and room > 0
                    and _size(responsibilities[i]) > 2 * _PER_DIMENSION * len(mean)
                ):
                    halves = _halves(z, responsibilities[i])
                    room = room - 1
                for half in halves:
                    shift, cov = shrunk_moments(z, half, pulls[i])
                    parts.append((half.sum(), mean + root @ shift, root @ np.linalg.cholesky(cov)))
            shares, means, roots = map(np.array, zip(*parts))
            fitted = type(self)(shares / shares.sum(), means, roots, self.guard)
        return fitted


def log_t(squares: Array, nu: float, k: int) -> Array:
    """Return the log density of a standard t in k dimensions, given squared radii."""
    constant = lgamma((nu + k) / 2) - lgamma(nu / 2) - k / 2 * np.log(nu * np.pi)
    return constant - (nu + k) / 2 * np.log(1 + squares / nu)


def _inverse(root: Array) -> Array:
    scale = np.abs(root).max(axis=1)
    return np.linalg.inv(root / scale[:, None]) / scale


def _size(weights: Array) -> float:
    """Return Kish's effective sample size."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _halves(z: Array, weights: Array) -> list[Array]:
    """Return the weights of the two halves of a part, whose whitened points are `z`.

    The cut is across the direction in which the spread grows: that of a skew, and of a funnel.
    """
    centred = z - weights @ z / weights.sum()
    radii = np.einsum("ij,ij->i", centred, centred)
    along = centred @ ((weights * np.sqrt(radii)) @ centred)
    return [weights * (along > 0), weights * (along <= 0)]


def shrunk_moments(
    z: Array, weights: Array, pulls: Array | float = 1.0, power: float = 1.0
) -> tuple[Array, Array]:
    """Return a mean and covariance, shrunk towards 0 and the identity as their noise requires.

    A power of 1 gives the least error, and one of 1/2 the right length to the move.

    The shrinkage is James and Stein's, applied separately to the mean, the variances and the
    covariances of the whitened points `z`. `pulls` multiply the weights, to discount far points.
    """
    size = _size(weights)
    k = z.shape[1]
    pulled = weights * pulls / weights.sum()
    mean = pulled @ z / pulled.sum()
    mean *= max(1 - k / size / (mean @ mean + 1e-300), 0.0) ** power
    cov = ((z - mean).T * pulled) @ (z - mean)
    variances = cov.diagonal()
    excess = variances - 1
    off_diagonal = cov - np.diag(variances)
    variance_factor = (
        max(1 - 2 * (variances @ variances) / size / (excess @ excess + 1e-300), 0.0) ** power
    )
    noise = (variances.sum() ** 2 - variances @ variances) / size
    covariance_factor = (
        max(1 - noise / ((off_diagonal**2).sum() + 1e-300), 0.0) ** power * size / (size + 2)
    )
    stretch = np.sqrt(
        (1 + variance_factor * size / (size + 2) * excess) / np.maximum(variances, 1e-300)
    )
    return mean, (np.diag(variances) + covariance_factor * off_diagonal) * np.outer(
        stretch, stretch
    ) + 1e-9 * np.eye(k)
