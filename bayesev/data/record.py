"""A record: values as their user or their file gives them, with all that is known of them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import listing, spans
from bayesev.core.notes import Note, noted
from bayesev.data.coverage import Blocking
from bayesev.data.time.timeline import Timeline
from bayesev.data.units import Conversion, Quantity, conversion


@dataclass(frozen=True)
class Metadata:
    """What the values are, and where they come from."""

    quantity: str | None = None
    units: str | None = None
    station: str | None = None
    first_units: str | None = None  # the source's own, if the values have been converted
    is_difference: bool = False  # of temperatures, which a conversion scales and does not shift
    file: str | None = None
    layout: str | None = None  # of an agency's file, as in "a GHCN-Daily file"
    source: tuple[str, ...] = ()  # sentences on what was read and how it was used
    notes: tuple[Note, ...] = ()
    extremes: Direction | None = None  # if the values are known to be maxima, or minima
    annual: bool = False  # each value is known to be one block's extreme
    is_extracted: bool = False  # bayesev took those extremes, so their years need no checking
    bare: bool = False  # given to a fit as plain values, which are to be fitted as they stand
    first_month: int | None = None  # of an agency's years, where the times are only their numbers
    block: str | None = None  # what each extreme is of; by default a year, if there are times
    season: tuple[int, ...] = ()  # the months that the extremes are of, if not all
    absent: str | None = None  # the user's word that absent times are each a "gap" or "zero"
    column_units: tuple[tuple[str, str], ...] = ()  # of the source's other columns, if it says

    @property
    def measure(self) -> Quantity:
        return Quantity(self.quantity, self.units)

    @property
    def name(self) -> str:
        """For messages."""
        return self.file or "the record"

    def adding(self, notes: Sequence[Note] = (), source: Sequence[str] = ()) -> Self:
        if not notes and not source:
            return self
        return replace(self, notes=(*self.notes, *notes), source=(*self.source, *source))


@dataclass(frozen=True)
class History:
    """What is known of the years that the gauge did not record. Levels are in the user's direction.

    A perception threshold is a level that would have been noticed if it had been passed. A year
    that has one and no value is a censored year: its extreme is known only not to have passed it.
    """

    floods: "Record | None" = None  # historical extremes from outside the record
    thresholds: Mapping[int, float] = field(default_factory=dict)  # the user's, by year
    counts: Mapping[float, float] = field(default_factory=dict)  # undated censored years, by level
    floods_among_values: bool = False  # the user has put any historical floods into the record
    # What an agency's file says, all by year.
    stated: Mapping[int, float] = field(default_factory=dict)  # perception thresholds
    historic: frozenset[int] = frozenset()  # values that are known only because they were large
    unknown: frozenset[int] = frozenset()  # left out, and not to be taken as censored
    by_chance: Mapping[int, float] = field(default_factory=dict)  # left out, as not from gauging

    @property
    def has_thresholds(self) -> bool:
        """Whether the user gave any."""
        return bool(self.thresholds or self.counts)

    def __bool__(self) -> bool:
        """Return whether the user gave any history."""
        return self.floods is not None or self.has_thresholds

    def joined(self, other: "History") -> "History":
        """Return this history together with more of the user's."""
        if not other:
            return self
        if twice := self.thresholds.keys() & other.thresholds.keys():
            raise InputError(f"{spans(list(twice))} has two thresholds")
        floods = [each for each in (self.floods, other.floods) if each is not None]
        counts = {
            level: self.counts.get(level, 0) + other.counts.get(level, 0)
            for level in {**self.counts, **other.counts}
        }
        return replace(
            self,
            floods=concatenated(floods) if floods else None,
            thresholds={**self.thresholds, **other.thresholds},
            counts=counts,
            floods_among_values=other.floods_among_values and not floods and not self.historic,
        )

    def with_largest_floods(self, direction: Direction) -> "History":
        """Return the history with only the most extreme of each year's floods."""
        if self.floods is None or self.floods.times is None:
            return self
        order = np.argsort(-direction.mirror(self.floods.values), kind="stable")
        firsts = np.unique(self.floods.times.years()[order], return_index=True)[1]
        if len(firsts) == len(order):
            return self
        return replace(self, floods=self.floods.take(order[firsts]))


class PartialYear(NamedTuple):
    year: int
    share: float  # of the chance of its extreme, that had data


class Separation(NamedTuple):
    """What a series showed of the independence of the largest events that were taken from it."""

    ranks: int  # so many a year are far enough apart
    bunching: float  # the normal score of the yearly counts' dispersion


class Listing(NamedTuple):
    """Says that a record's values are all the peaks over a threshold, and for how long."""

    threshold: float  # NaN if only the values show it
    years: float | None = None  # of observation
    coverage: Mapping[int, float] | None = None  # the observed share of each year
    spells: Array | None = None  # the same as (spell, 2) seconds, as an agency gives it
    run_length: float = 0.0  # the seconds by which the peaks were told apart
    resolution: float = 0.0  # of the series
    crowding: float = 0.0  # see `Storms.crowding`
    annual: "Record | None" = None  # the series' own annual extremes


@dataclass(frozen=True, repr=False, eq=False)
class Record:
    """Values with all that their source says of them. `read_record` makes one, and fits take it.

    Attributes
    ----------
    series : pandas.Series
        The values as the source has them, by year or by time. What was left out is NaN.
    quantity, units, station : str or None
    notes : list
        What was left out, or needs care.
    """

    values: Array
    times: Timeline | None = None
    metadata: Metadata = Metadata()
    history: History = field(default_factory=History)
    blocking: Blocking = field(default_factory=Blocking)  # how a series gives block extremes
    labels: pd.Index | None = None  # the user's own
    bounds: Array | None = None  # (2, value): lower and upper, which are equal for an exact value
    lesser: Array | None = None  # (value, rank): each block's further events, for the r largest
    members: Array | None = None  # of an ensemble, whose members share their times
    column: Callable[[str], Array] | None = None  # gives the source's other columns by name
    listing: Listing | None = None
    shares: Array | None = None  # of each annual value's year that was observed, if not all
    months: Array | None = None  # in which each annual value fell, from 1; 0 if unknown
    mild_years: tuple[PartialYear, ...] = ()  # partial years that stayed under the median
    separation: Separation | None = None
    cap: float | None = None  # a value there or beyond is known only to have reached it

    @property
    def series(self) -> pd.Series:
        index = self.labels
        if self.times is not None and (index is None or not self.metadata.bare):
            index = self.times.to_index()  # a table's own labels may only count its rows
        if self.members is not None and index is not None and index.nlevels == 1:
            index = pd.MultiIndex.from_arrays([pd.Index(self.members, name="member"), index])
        series = pd.Series(self.values, index, name=self.quantity)
        series.attrs.update({"units": self.units} if self.units else {})
        return series

    @property
    def quantity(self) -> str | None:
        return self.metadata.quantity

    @property
    def units(self) -> str | None:
        return self.metadata.units

    @property
    def station(self) -> str | None:
        return self.metadata.station

    @property
    def notes(self) -> list[Note]:
        return list(self.metadata.notes)

    @property
    def direction(self) -> Direction:
        return self.blocking.direction

    @property
    def is_by_year(self) -> bool:
        return self.times is not None and self.times.grain == "year"

    @property
    def has_true_zero(self) -> bool:
        """Whether the values are known to be amounts, such as rain or flow, and no levels."""
        years = np.arange(len(self)) if self.times is None else self.times.years()
        extremes = pd.Series(self.values).groupby(years).max().to_numpy()
        measure = self.metadata.measure
        is_amount = measure.has_true_zero(extremes) or measure.is_called_an_amount
        return bool(is_amount and not (self.values < 0).any())

    @property
    def dates(self) -> Timeline:
        """The times, for a step that cannot do without them."""
        if self.times is None:
            remedy = "it must be indexed by time: see pandas.to_datetime"
            if not self.metadata.bare:
                remedy = f"name their column with {option('date')}"
            raise InputError(f"{self.metadata.name} has no dates: {remedy}")
        return self.times

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        lines = self.metadata.source or (f"A record of {len(self):,} values.",)
        return "\n".join([*lines, *map(str, self.notes)])

    def take(self, rows: Array) -> Self:
        """Return the rows that a mask keeps, or that an array lists."""
        names = "values", "times", "labels", "lesser", "members", "shares", "months"
        parts = {name: part[rows] for name in names if (part := getattr(self, name)) is not None}
        if self.bounds is not None:
            parts["bounds"] = self.bounds[:, rows]
        if (column := self.column) is not None:
            parts["column"] = lambda name: column(name)[rows]
        return replace(self, **parts)

    def adding(self, notes: Sequence[Note] = (), source: Sequence[str] = ()) -> Self:
        return replace(self, metadata=self.metadata.adding(notes, source))

    def described(self, **changes: Any) -> Self:
        """Return the record with these fields of its metadata changed."""
        return replace(self, metadata=replace(self.metadata, **changes))

    def in_units(self, units: str | None) -> Self:
        """Return the record converted to these units, with its history and its threshold."""
        convert = conversion(self.units, units, self.metadata.name, self.metadata.is_difference)
        first_units = self.metadata.first_units or self.units
        if convert == Conversion():
            return self.described(units=units or self.units, first_units=first_units)
        history = self.history
        by_year = {
            name: {year: convert(level) for year, level in getattr(history, name).items()}
            for name in ("thresholds", "stated", "by_chance")
        }
        history = replace(
            history,
            floods=history.floods and history.floods.described(units=self.units).in_units(units),
            counts={convert(level): count for level, count in history.counts.items()},
            **by_year,  # type: ignore[arg-type]
        )
        listed = self.listing and self.listing._replace(
            threshold=convert(self.listing.threshold),
            resolution=convert.factor * self.listing.resolution,
            annual=self.listing.annual and self.listing.annual.in_units(units),
        )
        names = "values", "bounds", "lesser", "cap"
        numbers = {name: convert(getattr(self, name)) for name in names}
        note = noted("converted", f"Converted from {self.units} to {units}.")
        converted = replace(self, history=history, listing=listed, **numbers)
        return converted.adding([note]).described(units=units, first_units=first_units)

    @property
    def is_of_peaks(self) -> bool:
        """Whether it lists the peaks over a threshold, and not whole spells of a series."""
        return self.listing is not None and self.listing.spells is None

    def blocked(self, minima: bool, **asked: Any) -> Self:
        """Return the record for maxima or minima, with the given options of `Blocking` changed."""
        direction = Direction.of(minima)
        known = self.metadata.extremes
        if known not in (None, direction):
            advice = direction.pick(
                f"give {option('minima', True)}", f"leave {option('minima', True)} out"
            )
            raise InputError(
                f"{self.metadata.name} holds {known}, not {direction}: {advice}"
                + (
                    ""
                    if self.metadata.file
                    else either(" or, if you changed their sign, clear their attrs", "")
                )
            )
        record = replace(self, blocking=self.blocking.changed(direction, **asked))
        return record if record.bounds is None else record._with_other_events_censored()

    def _with_other_events_censored(self) -> Self:
        """Give bounds to the rows that hold another kind of event, which come with infinite ones.

        An annual extreme of another kind hides a milder one of ours. In a series there was none.
        """
        assert self.bounds is not None
        is_other = np.isinf(self.bounds).all(axis=0) & ~np.isnan(self.values)
        if not is_other.any():
            return self
        mirror = self.direction.mirror
        values = levels = mirror(self.values)
        if self.times is not None and len(self) > 1.5 * self.times.year_count:
            levels = np.full(len(self), np.nanmin(values[~is_other]))
            values = np.where(is_other, np.nanmin(values), values)
        under = np.sort(mirror(np.array([np.full(len(self), -np.inf), levels])), axis=0)
        bounds = np.where(is_other, under, self.bounds)
        return replace(self, values=mirror(values), bounds=bounds)

    def each_member(self) -> Iterator[Self]:
        """Return the record of each member of an ensemble, or else the whole."""
        if self.members is None:
            yield self
            return
        for rows in pd.Series(self.members).groupby(self.members, sort=False).indices.values():
            yield self.take(rows)


def concatenated(records: Sequence[Record]) -> Record:
    """Return the rows of all, with the notes of all and the first one's other facts."""
    first, *others = records
    if not others:
        return first
    times = [record.times for record in records if record.times is not None]
    if 0 < len(times) < len(records):
        raise InputError(f"only some of {listing(r.metadata.name for r in records)} have years")
    parts: dict[str, Any] = {
        name: np.concatenate([getattr(record, name) for record in records])
        for name in ("values", "lesser", "members", "months")
        if all(getattr(record, name) is not None for record in records)
    }
    if any(record.bounds is not None for record in records):
        parts["bounds"] = np.hstack([bounds_of(record) for record in records])
    if any(record.shares is not None for record in records):
        shares = [np.ones(len(each)) if each.shares is None else each.shares for each in records]
        parts["shares"] = np.concatenate(shares)
    parts.setdefault("months", None)
    if separations := [record.separation for record in records if record.separation]:
        ranks, bunching = np.median(separations, axis=0)
        parts["separation"] = Separation(int(ranks), bunching)
    parts["mild_years"] = tuple(year for record in records for year in record.mild_years)
    notes = {note.text: note for record in records for note in record.notes}
    return replace(
        first.described(notes=tuple(notes.values())),
        times=Timeline.joined(times) if times else None,
        labels=None,
        column=None,
        **parts,
    )


def bounds_of(record: Record) -> Array:
    return np.array([record.values] * 2) if record.bounds is None else record.bounds


def representatives(bounds: Array) -> Array:
    """Return a value for each pair of bounds: their middle, or the only finite one."""
    lower, upper = np.where(np.isinf(bounds), bounds[::-1], bounds)  # NaN if both are infinite
    with np.errstate(invalid="ignore"):
        return np.where(lower == upper, lower, lower / 2 + upper / 2)


def in_common_units(records: Mapping[Any, Record]) -> tuple[dict[Any, Record], list[Any]]:
    """Return the records in the units that most of them have, and the names of those converted."""
    units = mode([record.units for record in records.values() if record.units] or [None])
    changed = [
        name for name, each in records.items() if conversion(each.units, units, str(name)) != (1, 0)
    ]
    return {name: record.in_units(units) for name, record in records.items()}, changed
