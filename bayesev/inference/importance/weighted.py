"""The target of importance sampling, its weighted draws, and how far they can be trusted."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy.special import softmax

from bayesev.core.arrays import Array
from bayesev.inference.importance.mixture import Mixture

MAX_PARETO_K = 0.7
MIN_EFFECTIVE = 200
# Shares of the total, held by the one largest weight.
_SLIGHT = 0.003
_HEAVY = 0.03


def pareto_k(log_weights: Array) -> float:
    """Return the shape k of a generalized Pareto fit to the largest weights, as in PSIS.

    The estimate is that of Zhang and Stephens (2009), drawn a little towards 1/2. ArviZ has it too,
    but takes a second to import, and importing it while other threads run can crash them.
    """
    ordered = np.sort(log_weights[np.isfinite(log_weights)])
    if len(ordered) < 100:
        return np.nan
    if np.ptp(ordered[-len(ordered) // 20 :]) < 1e-6:
        return -np.inf  # equal weights have no tail
    size = int(min(3 * len(ordered) ** 0.5, len(ordered) / 5))
    weights = np.exp(ordered[-size - 1 :] - ordered[-1])
    excesses = weights[1:] - weights[0]
    count = 30 + int(size**0.5)
    with np.errstate(all="ignore"):
        spread = 1 - np.sqrt(count / (np.arange(count) + 0.5))
        rates = 1 / excesses[-1] + spread / (3 * excesses[int(size / 4 - 0.5)])
        shapes = np.log1p(-rates[:, None] * excesses).mean(axis=1)
        rate = softmax(size * (np.log(-rates / shapes) - shapes - 1)) @ rates
        shape = (np.log1p(-rate * excesses).sum() + 5) / (size + 10)
    return np.inf if np.isnan(shape) else float(shape)


@dataclass(frozen=True)
class Weighted:
    """An importance sample: independent draws, each alone or with its antithetic mirror image.

    The first axis of every array is the side of a pair, and the second is the pair. A pair's
    *share* is its normalised weight. `control` is a control variate.
    """

    points: Array  # (2, pair, dimension)
    log_densities: Array  # the log density, up to a constant
    log_proposal: Array
    control: Array  # known to have mean 1
    proposal: Mixture | None = None  # of the outer parameters

    @classmethod
    def of(cls, proposal: Mixture, points: Array, log_densities: Array) -> Self:
        """Single draws of a mixture, with no mirror images."""
        log_proposal, control = proposal.logpdf_and_control(points)
        return cls(points[None], log_densities[None], log_proposal[None], control[None], proposal)

    def __len__(self) -> int:
        return self.points.shape[1]

    def joined(self, other: Self) -> Self:
        """Return this sample together with more draws of the same proposal."""
        both: dict[str, Any] = {
            field.name: np.concatenate([getattr(each, field.name) for each in (self, other)], 1)
            for field in fields(self)
            if field.name not in ("proposal", "outer")
        }
        return replace(self, **both)

    @cached_property
    def _largest_log_weight(self) -> float:
        return float(np.max(self.log_densities - self.log_proposal, initial=-1e300))

    @cached_property
    def weights(self) -> Array:
        """The importance weights, divided by the largest."""
        return np.exp(self.log_densities - self.log_proposal - self._largest_log_weight)

    @cached_property
    def shares(self) -> Array:
        """The normalised weight of each pair, summed over its two sides."""
        return self.weights.sum(axis=0) / max(self.weights.sum(), 1.0)

    @cached_property
    def effective(self) -> float:
        """The effective sample size, counted in pairs."""
        return float(1 / (self.shares @ self.shares)) if self.shares.any() else 0.0

    @property
    def efficiency(self) -> float:
        return self.effective / len(self)

    @cached_property
    def trusted(self) -> bool:
        """Whether the weights are even enough to use.

        Pareto k ignores the scale of a tail, so it would fail weights that are all but equal.
        """
        if self.effective < MIN_EFFECTIVE or self.shares.max() > _HEAVY:
            return False
        if self.shares.max() < min(_SLIGHT, 30 / len(self)):
            return True
        with np.errstate(divide="ignore"):
            return pareto_k(np.log(self.shares)) < MAX_PARETO_K

    def mean(self, values: Array) -> tuple[float, float]:
        """Return the mean of `values` under the proposal, and its standard error.

        Regression on the control variate takes out much of the noise.
        """
        pairs = values.mean(axis=0)
        control = self.control.mean(axis=0)
        centred = control - control.mean()
        rest = pairs - (pairs @ centred) / (centred @ centred + 1e-300) * (control - 1)
        return float(rest.mean()), float(rest.std() / np.sqrt(len(rest)))

    @cached_property
    def log_evidence(self) -> tuple[float, float]:
        """The log evidence and its standard error."""
        mean, error = self.mean(self.weights)
        return (
            (self._largest_log_weight + np.log(mean), error / mean)
            if mean > 0
            else (-np.inf, np.inf)
        )

    @property
    def least_log_evidence(self) -> float:
        """A lower bound on the log evidence, from capped weights, so it needs no trust in them."""
        # Lowering the largest weights to the 30th can only lower the mean, and tames its error.
        capped = np.minimum(self.shares, np.sort(self.shares)[-30])
        least = (
            (capped.mean() - 3 * capped.std() / np.sqrt(len(self)))
            * self.weights.sum()
            / len(self.weights)
        )
        return self._largest_log_weight + np.log(least) if least > 0 else -np.inf

    def distinct(self, count: int) -> float:
        """Return the share of so many resampled draws that would be distinct."""
        return float(np.minimum(self.shares, 1 / count).sum())

    def pick(
        self, count: int, rng: np.random.Generator, both: bool = False
    ) -> tuple[tuple[Array, Array], float]:
        """Choose `count` unweighted draws by systematic resampling.

        Return their indices (side, pair) in random order, and their effective number. Pairs are
        resampled, and one side of each is then chosen by its weight. With `both`, the sides are
        resampled separately, so a draw and its mirror image may both be taken.
        """
        # With `both`, cumsum flattens (side, pair), and divmod below recovers the two indices.
        cumulative = np.cumsum(self.weights if both else self.shares)
        copies = np.diff(
            np.floor(cumulative * (count / cumulative[-1]) + rng.uniform(1e-9, 1 - 1e-9)), prepend=0
        ).astype(int)
        side, pairs = np.divmod(
            rng.permutation(np.repeat(np.arange(len(copies)), copies)), len(self)
        )
        if len(self.weights) > 1 and not both:
            side += rng.random(count) * self.weights[:, pairs].sum(axis=0) > self.weights[0, pairs]
        return (side, pairs), float(count**2 / (np.bincount(pairs) ** 2).sum())

    def resample(
        self, count: int, rng: np.random.Generator, both: bool = False
    ) -> tuple[Array, Array, float]:
        """Return unweighted draws, their log densities and their effective number."""
        places, effective = self.pick(count, rng, both)
        return self.points[places], self.log_densities[places], effective


type LogDensity = Callable[[Array], Array]


class Target(Protocol):
    """A mixture proposes the outer parameters. Any others follow from standard normal noise."""

    @property
    def outer(self) -> Array | slice: ...

    def draw(self, proposal: Mixture, count: int, rng: np.random.Generator) -> Weighted: ...

    def noise_of(self, points: Array) -> Array:
        """Return the noise that gives each point's inner parameters."""

    def log_ratio(self, outer: Array, noise: Array) -> Array:
        """Return the log density, less that of the proposal for the inner parameters."""

    def unsolved_share(self, sample: Weighted) -> float:
        """Return the share of the mass that may lie where nothing could be proposed."""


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
