"""A change of variables under which a posterior is roughly standard normal, for NUTS."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from bayesev.normality.gaussian import Gaussian
from bayesev.normality.nested.approximation import Nested
from bayesev.utils.arrays import Array

_MOST_LEADING = 60  # each one costs a pass over all the parameters in every gradient


class Preconditioner(NamedTuple):
    """A few leading parameters shift all the others, and the outer ones also stretch them.

    The stretch makes a hierarchy as centred or as non-centred as its data call for.
    """

    centre: Any
    scales: Any  # 0 for the leading parameters
    leading: Any  # their places
    shifts: Any  # a row for each of them
    outer: Any  # the places of the leading parameters that stretch
    stretches: Any  # a row for each of those, in logarithms

    def apply(self, standard: Any, exp: Callable[[Any], Any] = np.exp) -> tuple[Any, Any]:
        """The parameters, and the log Jacobian up to a constant. Also for PyTensor's tensors."""
        log_stretch = standard[..., self.outer] @ self.stretches
        shift = standard[..., self.leading] @ self.shifts
        points = self.centre + shift + self.scales * exp(log_stretch) * standard
        return points, log_stretch.sum(axis=-1)

    @classmethod
    def diagonal(cls, centre: Array, scales: Array) -> Self:
        # One row of zeros, since a product over no rows is an edge that compilers get wrong.
        first, zeros = np.zeros(1, int), np.zeros((1, len(centre)))
        return cls(centre, scales, first, zeros, first, zeros)

    def plain(self) -> Self:
        """The same centre and widths, but the model's own geometry."""
        return self.diagonal(self.centre, np.sqrt(self.scales**2 + (self.shifts**2).sum(axis=0)))

    @classmethod
    def of_normal(cls, q: Gaussian) -> Self:
        """Return the map that whitens q, or in many dimensions only rescales it."""
        diagonal = cls.diagonal(q.mean, q.sd)
        if len(q.mean) > _MOST_LEADING:
            return diagonal
        return diagonal._replace(scales=0 * q.sd, leading=np.arange(len(q.mean)), shifts=q.root.T)

    @classmethod
    def of_nested(cls, nested: Nested) -> Self:
        """Return the map that roughly whitens a hierarchy, from its nested approximation.

        Shifts and stretches are central differences of the inner normal, one standard deviation to
        each side of the outer parameters' mean.
        """
        conditional, frame = nested.conditional, Gaussian(*nested.proposal.moments)
        order, size = conditional.structure.order, conditional.size
        outer = frame.mean + np.vstack([0 * frame.mean, frame.root.T, -frame.root.T])
        normals = conditional.solve(outer)
        modes = conditional.points(outer, normals.mode)
        if not np.isfinite(normals.log_marginal).all():
            return cls.diagonal(modes[0], np.ones(modes.shape[1]))
        # Intercepts and coefficients, which meet many effects, come last in the order.
        meetings = np.bincount(conditional.structure.rows, minlength=size)
        local = size - min(int(np.sum(meetings > max(size / 10, 3))), _MOST_LEADING)
        central = normals.take(np.zeros(size - local, int))
        moved = conditional.inner_at(central, np.eye(size - local, size, local))
        inner_shifts = conditional.points(outer[[0] * len(moved)], moved) - modes[0]
        scales, stretches = np.zeros(modes.shape[1]), np.zeros((len(frame.mean), modes.shape[1]))
        scales[order[:local]] = np.exp(-normals.log_root[0, :local])
        stretches[:, order[:local]] = -_slopes(normals.log_root[:, :local])
        leading = np.r_[nested.outer, order[local:]]
        shifts = np.vstack([_slopes(modes), inner_shifts])
        return cls(modes[0], scales, leading, shifts, nested.outer, stretches)


def _slopes(rows: Array) -> Array:
    """Return central differences, from rows at a centre, the steps ahead and the steps behind."""
    ahead, behind = np.split(rows[1:], 2)
    return (ahead - behind) / 2
