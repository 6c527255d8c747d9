"""Cubic Hermite interpolation. A fit makes some fifty curves, and SciPy's take longer to make."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bayesev.utils.arrays import Array


def slopes_of(x: Array, values: Array) -> Array:
    return np.gradient(values, x, axis=0, edge_order=2)


def _basis(share: Array) -> Array:
    """Return the weights of a cell's two values and two slopes, at these shares of its width."""
    rise, bulge = share * share * (3 - 2 * share), share * (1 - share)
    return np.array([1 - rise, rise, bulge * (1 - share), -bulge * share])


class Hermite(NamedTuple):
    """Curves with these values and slopes, over (node, curve), at the rising nodes x."""

    x: Array
    values: Array
    slopes: Array

    def _cells(self) -> Array:
        """Return what `_basis` weighs, over (term, cell, curve)."""
        widths = (self.x[1:] - self.x[:-1])[:, None]
        ends = self.values[:-1], self.values[1:]
        return np.array([*ends, widths * self.slopes[:-1], widths * self.slopes[1:]])

    def subdivided(self, shares: Array) -> tuple[Array, Array]:
        """Return the points at these shares of each cell and the last node, and the first curve."""
        points = self.x[:-1, None] + (self.x[1:] - self.x[:-1])[:, None] * shares
        curve = self._cells()[:, :, 0].T @ _basis(shares)
        return np.append(points, self.x[-1]), np.append(curve, self.values[-1, 0])

    def at_middles(self, cells: Array) -> tuple[Array, Array]:
        """Return the values and the slopes in the middles of these cells."""
        left, right, first, last = self._cells()[:, cells]
        widths = (self.x[cells + 1] - self.x[cells])[:, None]
        slopes = (1.5 * (right - left) - (first + last) / 4) / widths
        return (left + right) / 2 + (first - last) / 8, slopes

    def reader(self, points: Array) -> Callable[[Array], Array]:
        """Return a function that takes a curve's number for each point, and gives its value."""
        cell = np.clip(np.searchsorted(self.x, points) - 1, 0, len(self.x) - 2)
        weights = _basis((points - self.x[cell]) / (self.x[cell + 1] - self.x[cell]))
        terms, starts = self._cells().reshape(4, -1), cell * self.values.shape[1]
        return lambda curves: np.einsum("ij,ij->j", terms.take(starts + curves, axis=1), weights)
