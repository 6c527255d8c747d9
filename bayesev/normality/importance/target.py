"""What importance sampling needs of the density that it aims at."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from bayesev.normality.importance.mixture import Mixture
from bayesev.normality.importance.weighted import Weighted
from bayesev.utils.arrays import Array

type LogDensity = Callable[[Array], Array]


class Target(Protocol):
    """A mixture proposes the outer parameters. Any others follow from standard normal noise."""

    @property
    def outer(self) -> Array | slice: ...

    def draw(self, proposal: Mixture, count: int, rng: np.random.Generator) -> Weighted: ...

    def noise_of(self, points: Array) -> Array:
        """The noise that gives each point's inner parameters."""

    def log_ratio(self, outer: Array, noise: Array) -> Array:
        """The log density, less that of the proposal for the inner parameters."""

    def unsolved_share(self, sample: Weighted) -> float:
        """The share of the mass that may lie where nothing could be proposed."""


@dataclass(frozen=True)
class Joint:
    """A density all of whose parameters are proposed together, in mirrored pairs."""

    log_density: LogDensity

    @property
    def outer(self) -> slice:
        return slice(None)

    def draw(self, proposal: Mixture, count: int, rng: np.random.Generator) -> Weighted:
        pairs = proposal.draw_pairs(count, rng)
        points = pairs.reshape(2 * count, -1)
        log_densities = self.log_ratio(points, self.noise_of(points)).reshape(2, count)
        log_proposal, control = proposal.logpdf_and_control(points)
        return Weighted(
            pairs,
            log_densities,
            log_proposal.reshape(2, count),
            control.reshape(2, count),
            proposal,
        )

    def noise_of(self, points: Array) -> Array:
        return np.empty((len(points), 0))

    def log_ratio(self, outer: Array, noise: Array) -> Array:
        log_densities = self.log_density(outer)
        return np.where(np.isfinite(log_densities), log_densities, -np.inf)

    def unsolved_share(self, sample: Weighted) -> float:
        return 0.0
