"""Shapes that are normal about a mean, with each site's likelihood known on a grid."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from bayesev.utils.arrays import Array

STEP, LOWEST, HIGHEST = 0.004, -1.0, 2.0
SHAPES = np.arange(LOWEST + STEP / 2, HIGHEST, STEP)
SPREAD_SCALE = 0.1  # of the spread's half-normal prior; regions seldom show more than this
_MEANS, _SPREADS, _WIDEST = 32, 24, 0.8
_BLUR = 0.6 * STEP  # the narrowest normal that the grid can sum
_DEPTH, _ZOOMS = 12.0, 6
_BATCH = 256  # sites


def _centres(ends: Array, count: int) -> Array:
    """Return the centres of `count` equal cells between two ends."""
    return ends[0] + np.ptp(ends) * (np.arange(count) + 0.5) / count


@dataclass(frozen=True)
class Hierarchy:
    """The posterior of the mean and the spread, as cells of a table."""

    likelihoods: Array  # (site, shape), each with a maximum of 1
    means: Array
    spreads: Array

    @classmethod
    def of(cls, likelihoods: Array) -> Self:
        """Tabulate the posterior, zooming in until it fills the table."""
        box = np.array([[LOWEST, HIGHEST], [0, _WIDEST]])
        for _ in range(_ZOOMS):
            hierarchy = cls(likelihoods, _centres(box[0], _MEANS), _centres(box[1], _SPREADS))
            kept = hierarchy.weights > hierarchy.weights.max() * np.exp(-_DEPTH)
            widths = np.ptp(box, axis=1)
            for axis, centres in enumerate((hierarchy.means, hierarchy.spreads)):
                ends = centres[kept.reshape(_MEANS, _SPREADS).any(axis=1 - axis)][[0, -1]]
                box[axis] = np.clip(
                    ends + np.array([-1.5, 1.5]) * (centres[1] - centres[0]), *box[axis]
                )
            if (np.ptp(box, axis=1) > 0.7 * widths).all():
                break
        return hierarchy

    @cached_property
    def _cells(self) -> tuple[Array, Array]:
        return np.repeat(self.means, _SPREADS), np.tile(self.spreads, _MEANS)

    @cached_property
    def _kernels(self) -> Array:
        """Return the density of a site's shape in each cell, as (cell, shape)."""
        means, spreads = (each[:, None] for each in self._cells)
        sds = np.hypot(spreads, _BLUR)
        return np.exp(-np.minimum(((SHAPES - means) / sds) ** 2 / 2, 300)) / sds

    def _of_sites(self, start: int) -> Array:
        """Return the marginal likelihood of a batch of sites in each cell."""
        return self.likelihoods[start : start + _BATCH] @ self._kernels.T

    @cached_property
    def weights(self) -> Array:
        """Return the posterior probability of each cell."""
        logs = -((self._cells[1] / SPREAD_SCALE) ** 2) / 2
        for start in range(0, len(self.likelihoods), _BATCH):
            logs = logs + np.log(self._of_sites(start)).sum(axis=0)
        weights = np.exp(logs - logs.max())
        return weights / weights.sum()

    def chances_over(self, site_densities: Array) -> Array:
        """Return the chance that a shape predicted by the other sites exceeds each site's own.

        `site_densities` is (site, shape).
        """
        chances = []
        for start in range(0, len(site_densities), _BATCH):
            others = (self.weights / self._of_sites(start)) @ self._kernels
            under = np.cumsum(site_densities[start : start + _BATCH], axis=1)
            chances.append((others * under).sum(axis=1) / others.sum(axis=1) / under[:, -1])
        return np.concatenate(chances)

    def draw(self, count: int, rng: np.random.Generator) -> "Draws":
        """Draw the mean and the spread, evenly within their cells."""
        cells = rng.choice(len(self.weights), count, p=self.weights)
        shift, wider = (
            (rng.random(count) - 0.5) * (centres[1] - centres[0])
            for centres in (self.means, self.spreads)
        )
        used, rows = np.unique(cells, return_inverse=True)
        kernels = self._kernels[used]
        return Draws(
            self._cells[0][cells] + shift, self._cells[1][cells] + wider, shift, kernels, rows
        )


@dataclass(frozen=True)
class Draws:
    mean: Array
    spread: Array
    shift: Array  # of each mean from the centre of its cell
    kernels: Array
    rows: Array  # of the kernels

    @cached_property
    def _reach(self) -> Array:
        return self.kernels.max(axis=0)

    def shapes(self, likelihood: Array, uniforms: Array) -> Array:
        """Draw one site's shape, given each draw of the mean and the spread."""
        bound = likelihood * self._reach
        first, last = np.flatnonzero(bound > 1e-9 * bound.max())[[0, -1]]
        support = slice(first, last + 1)
        masses = np.cumsum(self.kernels[:, support] * likelihood[support], axis=1)
        # One rising sequence for all the cells, each a unit after the last.
        masses = (masses / masses[:, -1:] + np.arange(len(masses))[:, None]).ravel()
        targets = self.rows + uniforms.clip(1e-9, 1 - 1e-9)
        k = np.searchsorted(masses, targets)
        before = np.where(k > 0, masses[k - 1], 0)
        within = (targets - before) / (masses[k] - before) - 0.5
        variance = np.cov(SHAPES, aweights=likelihood, ddof=0)
        follows = variance / (variance + self.spread**2)  # how far the site moves with the mean
        return SHAPES[support][k % (last + 1 - first)] + STEP * within + follows * self.shift
