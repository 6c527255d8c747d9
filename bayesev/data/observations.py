"""What is known of each block or event, in the one form that every fit takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from bayesev.extremes import law
from bayesev.results.description import Kind
from bayesev.results.direction import Direction
from bayesev.results.notes import Note
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import plain

_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and never repeat
_BY_ROW = "values", "lower", "upper", "labels", "years", "positions", "sites", "weights"


class Watched(NamedTuple):
    """Levels, each with the number of further blocks in which nothing passed it."""

    levels: Array = np.empty(0)
    blocks: Array = np.empty(0)


class Weighted(NamedTuple):
    """Distinct values in order. The likelihood is f/F for each point, times F for each level."""

    values: Array
    as_point: Array
    as_level: Array
    anchored: bool = False  # the lowest level is the threshold of peaks


@dataclass(frozen=True, eq=False)
class Observations:
    """Values, bounds and levels are in the direction of maxima; `shown` mirrors them back."""

    values: Array  # as recorded
    lower: Array  # the true value lay between `lower` and `upper`, which are equal if it is exact
    upper: Array
    direction: Direction = Direction.MAXIMA
    watched: Watched = field(default_factory=Watched)
    resolution: float = 0.0  # the step to which exact values were rounded
    floor: float | None = None  # in the user's direction; None if nothing is known of one
    labels: Array | None = None  # the user's own, in a form that NetCDF holds
    years: Array | None = None  # only if the labels are times
    positions: Array | None = None  # in the user's input, once some of it is left out
    sites: Array | None = None
    covariates: Mapping[str, Array] = field(default_factory=dict)
    quantity: str | None = None
    units: str | None = None
    missing: int = 0
    station: str | None = None
    source: tuple[str, ...] = ()  # what was read, if it was a file
    notes: tuple[Note, ...] = ()  # its reader's
    periods: tuple[tuple[int, int, float], ...] = ()  # as `Description` has them
    kind: Kind = "blocks"
    weights: Array | None = None  # of each row as a level; 0 for a peak, and by default 1
    threshold: float = -np.inf  # of peaks, under which the law does not hold

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def exact(self) -> Array:
        return self.lower == self.upper

    @cached_property
    def under(self) -> Array:
        """The rows that are known only to be under their upper bound."""
        return self.lower == -np.inf

    @property
    def fits_the_table(self) -> bool:
        return not self.resolution and bool((self.exact | self.under).all())

    @cached_property
    def level_weights(self) -> Array:
        """The power of F in each row's term."""
        return np.ones(len(self)) if self.weights is None else self.weights

    @cached_property
    def stand_ins(self) -> Array:
        """One number for each row, distinct where the true values are. Rough fits use them."""
        if (known := self.exact | self.under).all():
            return self.upper
        spread = np.ptp(np.quantile(self.values, [0.25, 0.75])) or np.ptp(self.values)
        shares = (0.5 + np.cumsum(~known) * _GOLDEN) % 1
        with np.errstate(invalid="ignore"):
            inside = self.lower + (0.25 + shares / 2) * (self.upper - self.lower)
        over = self.lower - spread / 2 * np.log(shares)
        return np.where(known, self.upper, np.where(self.upper < np.inf, inside, over))

    @cached_property
    def informative(self) -> Array:
        """All rows but those under a level so high that it says little of them."""
        if not self.under.any() or self.under.all() or self.kind == "peaks":
            return ~self.under
        return ~self.under | (self.upper <= np.median(self.stand_ins[~self.under]))

    @cached_property
    def points(self) -> Array:
        """The exact values, in order."""
        return np.sort(self.values if self.lower is self.upper else self.values[self.exact])

    @property
    def blocks(self) -> float:
        return float(self.level_weights.sum()) + float(self.watched.blocks.sum())

    @cached_property
    def weighted(self) -> Weighted:
        """For data that do not fit the table, these are stand-ins."""
        if not (self.exact | self.under).all():
            return self.simplified().weighted
        changes = np.ones(len(self.points) + 1, bool)
        changes[1:-1] = self.points[1:] > self.points[:-1]
        edges = changes.nonzero()[0]
        points, counts = self.points[edges[:-1]], (edges[1:] - edges[:-1]).astype(float)
        if self.weights is None and len(self.points) == self.blocks:
            return Weighted(points, counts, counts)
        values, where = np.unique(np.r_[self.upper, self.watched.levels], return_inverse=True)
        as_point = np.bincount(where[: len(self)], self.exact, len(values))
        as_level = np.bincount(where, np.r_[self.level_weights, self.watched.blocks])
        return Weighted(values, as_point, as_level, self.kind == "peaks")

    def simplified(self) -> Self:
        """With each value that has a lower bound taken as exact, at its stand-in."""
        own = self.stand_ins
        return replace(
            self,
            values=np.where(self.under, self.values, own),
            lower=np.where(self.under, -np.inf, own),
            upper=own,
        )

    def shown(self, values: Any) -> Any:
        """Values or levels in the user's direction, and never as -0."""
        return self.direction.mirror(values) + 0.0

    def place(self, row: int) -> str:
        """Where a user will find a row."""
        if self.years is not None:
            return f"in {plain(self.years[row])}"
        if self.labels is not None:
            return f"at {self.labels[row]}"
        return f"at position {row if self.positions is None else self.positions[row]}"

    def take(self, kept: Array) -> Self:
        """Only the rows that a mask keeps, or that an array lists."""
        rows: dict[str, Any] = {"positions": np.arange(len(self))} | {
            name: array for name in _BY_ROW if (array := getattr(self, name)) is not None
        }
        covariates = {name: column[kept] for name, column in self.covariates.items()}
        return replace(self, covariates=covariates, **{k: v[kept] for k, v in rows.items()})

    def censored_below(self, level: float) -> Self:
        """Values under the level count only as being under it."""
        under = self.upper < level
        if not under.any():
            return self
        lower, upper = np.where(under, -np.inf, self.lower), np.where(under, level, self.upper)
        return replace(self, lower=lower, upper=upper)

    def over(self, threshold: float) -> Self:
        """Of peaks: all that is known beyond a threshold, and nothing of what lay under it."""
        own = self.take((self.upper > threshold) | (self.level_weights > 0))
        under = own.lower <= threshold
        upper = np.maximum(own.upper, threshold)
        return replace(
            own,
            values=np.where(under, upper, own.values),
            lower=np.where(under, -np.inf, own.lower),
            upper=upper,
            watched=own.watched._replace(levels=np.maximum(own.watched.levels, threshold)),
            threshold=threshold,
        )

    def intervals(self) -> tuple[Array, Array]:
        """The bounds, with the rounding taken in."""
        if not (step := self.resolution):
            return self.lower, self.upper
        # A rounded value is under a level if the true one is under an edge between two steps.
        origin = self.values[self.exact.argmax()]
        with np.errstate(invalid="ignore"):
            edge = origin + step * (np.ceil((self.upper - origin) / step - 1e-6) - 0.5)
        lower = self.lower - step / 2 * (self.exact | (self.upper == np.inf))
        return lower, np.where(self.under, edge, self.upper + step / 2 * self.exact)

    def pointwise_loglik(self, mu: Array, tau: Array, xi: Array) -> Array:
        """One term for each row, then for each watched block, along the parameters' last axis.

        That has one entry, or one for each row. mu is in the direction of maxima.
        """
        lower, upper = self.intervals()
        terms = law.logpdf(upper, mu, tau, xi)
        if (bounded := lower < upper).any():
            own = [p[..., bounded] if p.shape[-1] > 1 else p for p in (mu, tau, xi)]
            terms[..., bounded] = law.log_between(lower[bounded], upper[bounded], *own)
        if not len(under := np.repeat(self.watched.levels, self.watched.blocks.astype(int))):
            return terms
        return np.concatenate([terms, law.logcdf(under, mu, tau, xi)], axis=-1)


def exactly(values: Array, **others: Any) -> Observations:
    return Observations(values, values, values, **others)
