"""What is known of each block or event, in the one form that every fit takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.description import NO_ALLOWANCES, Allowances, Direction, Kind
from bayesev.core.errors import InputError, TooFewValuesError
from bayesev.core.formatting import plain
from bayesev.core.notes import Note
from bayesev.data.record import Metadata, Record
from bayesev.data.resolution import merge_ties

MIN_DISTINCT = 4
MAX_SPAN = 1e140  # and its inverse the least, so that a covariance neither overflows nor vanishes
_GOLDEN = 0.6180339887498949  # its multiples spread evenly, and never repeat
_BY_ROW = (
    *("values", "lower", "upper", "labels", "years", "months"),
    *("positions", "historic", "weights", "drift"),
)


class Thresholds(NamedTuple):
    """Levels, each with the number of further blocks in which nothing passed it."""

    levels: Array = np.empty(0)
    blocks: Array = np.empty(0)  # under 1 for a partial year

    @property
    def whole(self) -> "Thresholds":
        """Without the partial years."""
        return Thresholds(*(column[self.blocks >= 1] for column in self))

    def one_by_one(self) -> "Thresholds":
        """Return the thresholds with an entry for each year, whole or partial."""
        years = np.ceil(self.blocks).astype(int)
        return Thresholds(np.repeat(self.levels, years), np.repeat(self.blocks / years, years))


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
    metadata: Metadata = field(default_factory=Metadata)
    thresholds: Thresholds = field(default_factory=Thresholds)
    resolution: float = 0.0  # the step to which exact values were rounded
    floor: float | None = None  # in the user's direction; None if nothing is known of one
    labels: Array | None = None  # the user's own, in a form that NetCDF holds
    years: Array | None = None  # only if the labels are times
    months: Array | None = None  # from 1, in which each value fell; 0 where that is not known
    positions: Array | None = None  # in the record, once rows are left out; -1 for an added row
    historic: Array | None = None  # a mask of the rows that are not from the gauge
    covariates: Mapping[str, Array] = field(default_factory=dict)
    climates: Mapping[str, pd.Series] = field(default_factory=dict)  # covariates of any year
    missing: int = 0
    periods: tuple[tuple[int, int, float], ...] = ()  # as `Description` has them
    kind: Kind = "blocks"
    weights: Array | None = None  # of each row as a level; 0 for a peak, and by default 1
    threshold: float = -np.inf  # of peaks, under which the model does not hold
    drift: Array | None = None  # by which each row's threshold lies over that, if it moves
    mild_years: Array | None = None  # those of the `thresholds` that are partial years
    offset_centres: Array | None = None  # at which mu holds, if not at the offsets' own means
    allowances: Allowances = NO_ALLOWANCES

    @classmethod
    def of(cls, annual: Record, direction: Direction) -> Self:
        """Return a row for each of an annual record's values, including those that are NaN."""
        values = lower = upper = direction.mirror(annual.values)
        if annual.bounds is not None:  # mirroring turns a lower bound into an upper one
            lower, upper = np.sort(direction.mirror(annual.bounds), axis=0)
        years = None if annual.times is None else annual.times.years()
        # An ensemble's labels name its members too, and a tree keeps only their years.
        has_labels = annual.labels is not None and annual.members is None
        labels = _for_netcdf(annual.labels) if has_labels else years
        weights = None if annual.shares is None or (annual.shares == 1).all() else annual.shares
        return cls(
            values,
            lower,
            upper,
            direction,
            annual.metadata,
            labels=labels,
            years=years,
            months=annual.months,
            weights=weights,
        )

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def present(self) -> Array:
        return ~np.isnan(self.values)

    @property
    def rows(self) -> Array:
        """The position of each row in the record."""
        return np.arange(len(self)) if self.positions is None else self.positions

    @property
    def is_historic(self) -> Array:
        return np.zeros(len(self), bool) if self.historic is None else self.historic

    @property
    def years_left_out(self) -> list[int]:
        notes = (note for note in self.metadata.notes if note.code == "years_left_out")
        return [year for note in notes for year in note.fields["years"]]

    @property
    def is_partial(self) -> Array:
        """A mask of the rows of years that were only partly observed."""
        return (self.level_weights > 0) & (self.level_weights < 1)

    @property
    def is_amount(self) -> bool:
        """Whether the values have a true zero, so that a covariate should multiply them."""
        if self.floor is not None:
            return self.floor == 0
        return self.metadata.measure.is_called_an_amount and self.shown(self.values).min() >= 0

    @property
    def is_peak(self) -> Array:
        """A mask of the rows that are peaks of the gauge's own series."""
        return (self.level_weights == 0) & ~self.is_historic

    @property
    def is_placeholder(self) -> Array:
        """A mask of the rows with no recorded value, which only stayed under their level."""
        return self.under & (self.values >= self.upper) & (self.shown(self.values) != self.floor)

    @property
    def years_observed(self) -> float:
        """Of peaks: the time for which the gauge was watched."""
        at_threshold = self.thresholds.blocks[self.thresholds.levels <= self.threshold]
        return float(self.level_weights[~self.is_historic].sum() + at_threshold.sum())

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
        return float(self.level_weights.sum()) + float(self.thresholds.blocks.sum())

    @cached_property
    def weighted(self) -> Weighted:
        """For data that do not fit the table, these are stand-ins."""
        if not (self.exact | self.under).all():
            return self.simplified().weighted
        changes = np.ones(len(self.points) + 1, bool)
        changes[1:-1] = self.points[1:] > self.points[:-1]
        edges = changes.nonzero()[0]
        points = self.points[edges[:-1]]
        counts = (edges[1:] - edges[:-1]).astype(float)
        if self.weights is None and len(self.points) == self.blocks:
            return Weighted(points, counts, counts)
        values, where = np.unique(np.r_[self.upper, self.thresholds.levels], return_inverse=True)
        as_point = np.bincount(where[: len(self)], self.exact, len(values))
        as_level = np.bincount(where, np.r_[self.level_weights, self.thresholds.blocks])
        return Weighted(values, as_point, as_level, self.kind == "peaks")

    @cached_property
    def power(self) -> float:
        """Of the likelihood. It allows for persistence, but leaves values enough for any prior."""
        return float(tempering(self.allowances.power, np.sum(~self.under)))

    @property
    def tempered(self) -> Weighted:
        """The weighted values, with the likelihood raised to its power."""
        values, as_point, as_level, anchored = self.weighted
        return Weighted(values, self.power * as_point, self.power * as_level, anchored)

    def with_power(self, power: float) -> Self:
        if power == self.allowances.power:
            return self
        return replace(self, allowances=self.allowances._replace(power=power))

    def simplified(self) -> Self:
        """Return the observations with each value that has a lower bound taken as exact."""
        stand_ins = self.stand_ins
        return replace(
            self,
            values=np.where(self.under, self.values, stand_ins),
            lower=np.where(self.under, -np.inf, stand_ins),
            upper=stand_ins,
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
        return f"at position {self.rows[row]}"

    def take(self, kept: Array) -> Self:
        """Return only the rows that a mask keeps, or that an array lists."""
        rows: dict[str, Any] = {"positions": np.arange(len(self))} | {
            name: array for name in _BY_ROW if (array := getattr(self, name)) is not None
        }
        covariates = {name: column[kept] for name, column in self.covariates.items()}
        return replace(self, covariates=covariates, **{k: v[kept] for k, v in rows.items()})

    def censored_below(self, level: Array | float) -> Self:
        """Values under the level count only as being under it."""
        under = self.upper < level
        if not under.any():
            return self
        upper = np.where(under, level, self.upper)
        return replace(self, lower=np.where(under, -np.inf, self.lower), upper=upper)

    def capped_at(self, cap: float) -> Self:
        """Return the observations in which a value at the cap counts only as having reached it."""
        if not (is_capped := (self.lower >= cap) & ~self.is_historic).any():
            return self
        upper = np.where(is_capped, np.inf, self.upper)
        return replace(self, lower=np.where(is_capped, cap, self.lower), upper=upper)

    def whole_gauged_years(self) -> Self:
        """Return the block extremes without history, and without the partly observed years."""
        if self.historic is None and self.weights is None and not len(self.thresholds.levels):
            return self
        kept = self.take(~self.is_historic & ~self.is_partial)
        return replace(kept, thresholds=Thresholds(), mild_years=None, weights=None, periods=())

    def over(self, threshold: float) -> Self:
        """Return what the peaks show beyond a threshold, and nothing of what lay under it."""
        kept = self.take((self.upper > self._levels_at(threshold)) | (self.level_weights > 0))
        levels = kept._levels_at(threshold)
        under = kept.lower <= levels
        upper = np.maximum(kept.upper, levels)
        return replace(
            kept,
            values=np.where(under, upper, kept.values),
            lower=np.where(under, -np.inf, kept.lower),
            upper=upper,
            thresholds=kept.thresholds._replace(
                levels=np.maximum(kept.thresholds.levels, threshold)
            ),
            threshold=threshold,
        )

    @property
    def threshold_by_row(self) -> Array | float:
        return self._levels_at(self.threshold)

    def _levels_at(self, threshold: float) -> Array | float:
        return threshold if self.drift is None else threshold + self.drift

    @cached_property
    def steady(self) -> Self:
        """Of peaks: with the drift taken out, so that all the rows have one threshold."""
        if self.drift is None:
            return self
        is_at_threshold = self.upper == self.threshold_by_row
        upper = np.where(is_at_threshold, self.threshold, self.upper - self.drift)
        values = np.where(self.under, upper, self.values - self.drift)
        steady = replace(self, values=values, lower=self.lower - self.drift, upper=upper)
        return replace(steady, drift=None).with_ties_merged()

    def with_mild_years_as_rows(self) -> "Observations":
        """Add a row for each mild partial year, so that it can have covariates."""
        if self.mild_years is None:
            return self
        levels, blocks = self.thresholds
        rows = self.censored_rows(self.mild_years, levels[blocks < 1], blocks[blocks < 1])
        return stacked(
            [self, rows], replace(self, thresholds=self.thresholds.whole, mild_years=None)
        )

    def intervals(self) -> tuple[Array, Array]:
        """Return the bounds, with the rounding taken in."""
        if not (step := self.resolution):
            return self.lower, self.upper
        # A rounded value is under a level if the true one is under an edge between two steps.
        origin = self.values[self.exact.argmax()]
        with np.errstate(invalid="ignore"):
            edge = origin + step * (np.ceil((self.upper - origin) / step - 1e-6) - 0.5)
        lower = self.lower - step / 2 * (self.exact | (self.upper == np.inf))
        return lower, np.where(self.under, edge, self.upper + step / 2 * self.exact)

    def adding(self, notes: Sequence[Note] = (), source: Sequence[str] = ()) -> Self:
        return replace(self, metadata=self.metadata.adding(notes, source))

    def with_ties_merged(self) -> Self:
        """Make equal the exact values that differ by floating-point noise alone."""
        if (values := merge_ties(self.values)) is self.values:
            return self
        if self.lower is self.upper:
            return replace(self, values=values, lower=values, upper=values)
        lower, upper = (np.where(self.exact, values, bound) for bound in (self.lower, self.upper))
        return replace(self, values=values, lower=lower, upper=upper)

    def censored_rows(
        self, years: Array, levels: Array, weights: Array | None = None
    ) -> "Observations":
        """Rows to add: years in which nothing passed a level, each for a share of the year."""
        return Observations(
            levels,
            np.full(len(years), -np.inf),
            levels,
            self.direction,
            labels=years,
            years=years,
            positions=np.full(len(years), -1),
            weights=weights,
        )

    def block_extremes(self) -> "Observations":
        """Return the first of each block's r largest events."""
        firsts = self.take(self.opens_block)
        shares = self.level_weights[self.level_weights > 0]  # each block's is on its last event
        weights = None if (shares == 1).all() else shares
        return replace(firsts, kind="blocks", weights=weights, positions=np.arange(len(firsts)))

    def first_ranks(self, count: int) -> "Observations":
        """Return only so many of each block's r largest events."""
        if count == 1:
            return self.block_extremes()
        block, rank = self.blocks_and_ranks
        shares = self.level_weights[self.level_weights > 0]
        is_kept = rank < count
        is_last = np.r_[np.diff(block[is_kept]) > 0, True]
        return replace(self.take(is_kept), weights=is_last * shares[block[is_kept]])

    @property
    def blocks_and_ranks(self) -> tuple[Array, Array]:
        """Of the r largest: the block of each event and its rank there, both from 0."""
        block = np.cumsum(self.opens_block) - 1
        return block, np.arange(len(self)) - np.flatnonzero(self.opens_block)[block]

    @property
    def opens_block(self) -> Array:
        """Of the r largest: a mask of the events that follow the last of another block."""
        return np.r_[True, self.level_weights[:-1] > 0]


def exactly(values: Array, **others: Any) -> Observations:
    return Observations(values, values, values, **others)


def tempering(shares: Any, counts: Any) -> Any:
    """Return the likelihood's power, for shares of independent years among so many values."""
    return np.maximum(shares, MIN_DISTINCT / np.maximum(counts, MIN_DISTINCT))


def stacked(parts: Sequence[Observations], like: Observations) -> Observations:
    """Return the rows of all the parts, with the other facts of `like`.

    Covariates are joined later.
    """
    rows: dict[str, Any] = {
        name: np.concatenate([getattr(part, attribute) for part in parts])
        for name, attribute in (
            *(("values", "values"), ("lower", "lower"), ("upper", "upper")),
            *(("positions", "rows"), ("historic", "is_historic"), ("weights", "level_weights")),
        )
    }
    years = [part.years for part in parts if part.years is not None]
    rows["labels"] = rows["years"] = np.concatenate(years) if len(years) == len(parts) else None
    if any(part.months is not None for part in parts):
        months = [np.zeros(len(p), int) if p.months is None else p.months for p in parts]
        rows["months"] = np.concatenate(months)
    if like.weights is None and all(part.weights is None for part in parts):
        rows["weights"] = None
    return replace(like, **rows)


def _for_netcdf(index: Any) -> Array | None:
    if isinstance(index, pd.RangeIndex) and index.start == 0 and index.name is None:
        return None  # it only counts the rows
    if isinstance(index, pd.DatetimeIndex):
        return index.tz_localize(None).to_numpy()
    labels = np.asarray(index)
    return labels if labels.dtype.kind in "iuf" else np.array([str(label) for label in labels])


def has_spread(observations: Observations) -> bool:
    """Return whether the values can show a spread. A level under them all counts as one more."""
    as_point = observations.weighted.as_point
    return np.count_nonzero(as_point) + (as_point[:1] == 0).sum() >= MIN_DISTINCT


def require_spread(observations: Observations) -> None:
    """Refuse observations with too few distinct values to show a spread."""
    values, as_point = observations.weighted[:2]
    if not observations.fits_the_table and not observations.resolution:
        lower = observations.lower
        upper = observations.upper
        if np.isfinite(upper - lower).sum() < MIN_DISTINCT or lower.max() <= upper.min():
            raise InputError(
                f"these bounds cannot fix a GEV: at least {MIN_DISTINCT} blocks need both, and no "
                "one value may lie within them all"
            )
    if not has_spread(observations):
        left = "y has" if observations.exact.all() else "censoring leaves"
        constant = " (it is constant)" if len(values) == 1 and as_point[0] else ""
        raise TooFewValuesError(
            f"a GEV fit needs at least {MIN_DISTINCT} distinct values, and {left} "
            f"{np.count_nonzero(as_point)}{constant}"
        )
    if not 1 / MAX_SPAN < values[as_point > 0][-1] / 2 - values[0] / 2 < MAX_SPAN:
        raise InputError("the range of y is beyond 1e-140 to 1e140: check it, or change its units")
