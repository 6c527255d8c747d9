"""Decluster a series or a list into peaks over a threshold, with the time that was observed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import plain
from bayesev.core.notes import Note, noted
from bayesev.data import absences, blocks, coverage
from bayesev.data.blocks import censored_at
from bayesev.data.declustering import Storms
from bayesev.data.record import Metadata, Record, concatenated
from bayesev.data.resolution import edge_of, merge_ties
from bayesev.data.time.steps import NoStepError
from bayesev.data.time.timeline import DAY, YEAR, Timeline, read_duration, spoken

CHANGED_PEAKS = (
    "the peaks have changed since find_peaks, and their threshold has not: change the series first"
)
_UNLIKELY = 1e-6


# For a level, how far the covariates move it in each year, in the direction of maxima.
type Drift = Callable[[float], pd.Series]


@dataclass(frozen=True)
class Observed:
    """A record's values in order of time, with how long they were observed."""

    series: Record
    storms: Storms  # the same rows, in the direction of maxima
    years: float
    blocks: Array | None = None  # the year of each value; None if they have no dates
    coverage: pd.Series | None = None  # the observed share of each year, where that is known
    lowest: float = -np.inf  # a list is complete only over this
    listed: bool = False  # the values are separate events already
    is_excerpt: bool = True  # the values are only the large ones
    drift: pd.Series | None = None  # by year, what was taken from the values of `storms`

    def steadied(self, drift: Drift, count: float) -> "Observed":
        """Take out of the values the drift of the level that about `count` of them pass."""
        assert self.blocks is not None
        storms = self.storms
        level = storms.level(count)
        years, places = np.unique(self.blocks, return_inverse=True)
        shifts = drift(level).reindex(years, method="nearest")
        if (lowest := storms.ascending[0]) == storms.ascending[len(places) // 20]:
            shifts = shifts.clip((lowest - level) / 2)  # no threshold may sink to the dry days
        if step := storms.resolution:  # so that each year's threshold lies between two steps
            shifts = (shifts / step).round() * step
        values = merge_ties(storms.values - shifts.to_numpy()[places])
        return replace(self, storms=replace(storms, values=values), drift=shifts)


@dataclass(frozen=True, eq=False)
class Peaks:
    """The peak of each storm.

    Its values and its threshold are in the direction of maxima, and without any drift.
    """

    record: Record  # as it was given
    observed: Observed
    rows: Array  # of the observed values
    threshold: float
    run_length: float  # the seconds under the threshold after which a storm has ended
    metadata: Metadata  # whose last sentence says how storms were told apart

    @cached_property
    def values(self) -> Array:
        return self.observed.storms.values[self.rows]

    @property
    def recorded(self) -> Array:
        """The values with their drift."""
        if self.observed.drift is None:
            return self.values
        return self.record.direction.mirror(self.events.values)

    @property
    def months(self) -> Array | None:
        """The month of each peak, from 1, if they have dates."""
        series = self.observed.series
        if series.times is None or series.is_by_year:
            return None
        return self.observed.storms.months[self.rows] + 1

    @property
    def events(self) -> Record:
        return self.observed.series.take(self.rows)

    @property
    def peak_years(self) -> Array | None:
        return None if self.observed.blocks is None else self.observed.blocks[self.rows]

    @property
    def years(self) -> float:
        return self.observed.years

    @property
    def coverage(self) -> pd.Series | None:
        return self.observed.coverage

    def crowding(self, level: float) -> float:
        """Return the crowding at this or a higher threshold.

        A list may bring that of its series.
        """
        listed = self.record.listing
        if self.observed.listed and listed is not None:
            return listed.crowding * np.sum(self.values > level) / len(self.observed.series)
        return self.observed.storms.crowding(level, self.run_length)

    @cached_property
    def annual(self) -> Record | None:
        """The annual extremes of the same record, if the time observed in each year is known."""
        observed = self.observed
        mirror = self.record.direction.mirror
        if self.record.listing is not None and self.record.listing.annual is not None:
            return self.record.listing.annual
        if observed.coverage is None or observed.blocks is None:
            return None
        years = observed.coverage.index.to_numpy()
        members = observed.series.members
        member = (
            np.zeros(len(observed.blocks), int) if members is None else pd.factorize(members)[0]
        )
        quiet = min(self.threshold, observed.storms.values.min()) if observed.is_excerpt else np.nan
        extremes = np.full((member.max() + 1, len(years)), quiet)
        rows = np.searchsorted(years, observed.blocks).clip(max=len(years) - 1)
        np.fmax.at(extremes, (member, rows), observed.storms.values)
        months = np.zeros(extremes.shape, int)
        tops = np.flatnonzero(observed.storms.values == extremes[member, rows])[::-1]
        months[member[tops], rows[tops]] = observed.storms.months[tops] + 1
        covered = np.broadcast_to(observed.coverage.to_numpy() / len(extremes), extremes.shape)
        shares = self.record.blocking.shares(extremes, covered).ravel()
        times = Timeline.of_years(np.tile(years, len(extremes)))
        source = replace(self.record, metadata=observed.series.metadata, members=None)
        annual = blocks.annual_record(
            source, times, mirror(extremes.ravel()), shares, months.ravel()
        )
        annual = annual.described(is_extracted=True)
        if self.record.bounds is not None and not observed.is_excerpt and members is None:
            return blocks.block_extremes(self.record).described(is_extracted=True)
        return censored_at(annual, mirror(quiet)) if observed.is_excerpt else annual


def require_one_kind(per_year: float | None, largest: int | None, run_length: Any) -> None:
    """Check the options by which many series become peaks, the r largest or annual extremes."""
    peaks = option("per_year")
    if per_year is not None and largest is not None:
        raise InputError(f"give {peaks} or {option('largest')}, and not both")
    if per_year is None and largest is None and run_length is not None:
        raise InputError(f"{option('window')} goes with {peaks} or {option('largest')}")
    if per_year is not None and not 0 < per_year <= 100:
        raise InputError(
            f"the number of peaks a year must be over 0 and at most 100, not {per_year}"
        )


def decluster(
    record: Record,
    threshold: Any,
    run_length: Any,
    years: float | None,
    wanted: Callable[[float], float],
    drift: Drift | None = None,
) -> Peaks:
    """Return the peaks over a threshold or, without one, over a level that so many pass as are
    `wanted`.

    That is a function of the observed years, which the user gives as `years` for a list.
    A series' chosen threshold follows the `drift`, and its run length is chosen without it.
    """
    observed = _observed(record, years)
    level = None if threshold is None else _read_threshold(threshold, observed)
    count = wanted(observed.years) if level is None else int(np.sum(observed.storms.values > level))
    steady = observed if drift is None or observed.is_excerpt else observed.steadied(drift, count)
    observed = steady if level is None else observed
    storms = observed.storms
    direction = record.direction
    resolution = resolution_of(record, storms)
    notes = list[Note]()
    if level is not None:
        level, notes = _at_edge(level, storms, resolution, direction)
    if run_length is not None:
        seconds = read_duration(run_length, option("window"))
        how = ""
        if seconds and observed.blocks is None:
            raise InputError(f"{option('window')} needs dates")
    elif observed.listed:
        seconds = 0.0
        how = ""
    else:
        if level is None:
            seconds = storms.window_for(count)
        else:
            seconds = steady.storms.window(
                level if steady is observed else steady.storms.level(count)
            )
        how = ", a run length chosen from the record by its extremal index"
    if level is None:
        is_whole = observed.lowest > -np.inf and (storms.values > observed.lowest).sum() <= count
        level = -np.inf if is_whole else storms.threshold_for(count, seconds)
        if level <= observed.lowest:
            level = edge_of(observed.lowest, storms.ascending, resolution)
    if not len(rows := storms.peaks(level, seconds)):
        raise InputError(
            f"no value is {direction.pick('over', 'under')} the threshold of "
            f"{plain(direction.mirror(level))}: the {direction.pick('highest', 'lowest')} is "
            f"{plain(direction.mirror(storms.values.max()))}"
        )
    seconds = max(seconds, record.listing.run_length if record.listing else 0.0)
    sentence = "Every value beyond the threshold counts as a peak of its own."
    if seconds:
        side = direction.pick("under", "over")
        sentence = f"A storm ends after {spoken(seconds)} {side} the threshold{how}."
    moves = [] if observed.drift is None else ["Each year's threshold follows its covariates."]
    metadata = observed.series.metadata.adding(notes, [*moves, sentence])
    metadata = replace(metadata, season=record.blocking.part_of_year)
    return Peaks(record, observed, rows, level, seconds, metadata)


def resolution_of(record: Record, storms: Storms) -> float:
    """Return the step of rounding. A list of peaks has few ties, so it brings its series' step."""
    return (record.listing.resolution if record.listing else 0.0) or storms.resolution


def _at_edge(
    threshold: float, storms: Storms, resolution: float, direction: Direction
) -> tuple[float, list[Note]]:
    """Move a user's threshold to the edge between two steps of the rounding."""
    edge = edge_of(threshold, storms.ascending, resolution)
    if np.isclose(edge, threshold, rtol=0, atol=1e-6 * resolution):
        return threshold, []
    asked, acting = (direction.mirror(level) + 0.0 for level in (threshold, edge))
    text = (
        f"The values are rounded to steps of {resolution:.6g}, so the threshold of {plain(asked)} "
        f"acts at {acting:.8g}, halfway between two."
    )
    return edge, [noted("threshold_edge", text, threshold=asked, edge=acting)]


def _observed(record: Record, years: float | None) -> Observed:
    """Return the values among which peaks are sought, with the time that was observed."""
    if record.blocking.duration is not None:  # as a record may have been read with
        raise InputError(f"{option('duration')} is for block maxima: give peaks a running series")
    if record.metadata.annual and record.metadata.extremes and record.listing is None:
        raise InputError(
            f"these are block {record.metadata.extremes}: give the series that they are from"
        )
    if years is not None and not (np.isscalar(years) and 0 < as_floats(years, "years") < 1e7):
        raise InputError(
            f"{option('years')} is the time observed, a positive number, not {years!r}"
        )
    if record.bounds is not None and (years is not None or record.listing is not None):
        # In a list, a row that is known only to be mild is no event.
        is_mild = np.sort(record.direction.mirror(record.bounds), axis=0)[0] == -np.inf
        record = record.take(~is_mild)
    if (listing := record.listing) is None:
        return _of_any(record, years)
    lowest = float(np.fmax(record.direction.mirror(listing.threshold), -np.inf))
    if years is None and listing.spells is not None:
        days = _of_series(absences.as_daily_series(record))
        return replace(_in_list(record), years=days.years, coverage=days.coverage, lowest=lowest)
    if years is None and listing.coverage is not None and listing.years is not None:
        in_list = _of_peaks_by_year if record.is_by_year else _in_list
        parts = [in_list(member) for member in record.each_member()]
        shares = pd.Series(listing.coverage, dtype=float)
        return replace(_pooled(parts), years=listing.years, coverage=shares, lowest=lowest)
    if (years := years or listing.years) is None:
        raise _needs_years(record)
    return replace(_of_any(record, years), lowest=lowest)


def _needs_years(record: Record) -> InputError:
    if record.times is None:
        return InputError(
            f"peaks without dates need {either('years=', '--years')}, the time that was observed"
        )
    return InputError(
        "this is a list of events, which does not show how long was observed: give "
        f"{option('years')} or {option('gaps')}. Its dates span {np.ptp(record.times.years()) + 1} "
        "calendar years"
    )


def _of_any(record: Record, years: float | None) -> Observed:
    is_dated = record.times is not None and not record.is_by_year
    if years is not None:
        return _of_list(record, years) if is_dated else _of_undated_list(record, years)
    if not is_dated:
        raise _needs_years(record)
    try:
        return _pooled([_of_series(member) for member in record.each_member()])
    except NoStepError:
        raise _needs_years(record) from None


def _pooled(members: list[Observed]) -> Observed:
    """Return the members of an ensemble, one after the other.

    No storm lasts from one into the next.
    """
    first, *others = members
    if not others:
        return first
    parts = [member.storms for member in members]
    offsets = np.cumsum([0, *(np.ptp(part.seconds) + YEAR for part in parts)])
    storms = Storms(
        np.concatenate([part.values for part in parts]),
        np.concatenate(
            [part.seconds - part.seconds[0] + shift for part, shift in zip(parts, offsets)]
        ),
        np.concatenate([part.months for part in parts]),
        np.concatenate([part.spells * len(parts) + i for i, part in enumerate(parts)]),
        first.storms.step,
    )
    shares = [member.coverage for member in members if member.coverage is not None]
    return replace(
        first,
        series=concatenated([member.series for member in members]),
        storms=storms,
        years=sum(member.years for member in members),
        blocks=np.concatenate([member.blocks for member in members if member.blocks is not None]),
        coverage=pd.concat(shares).groupby(level=0).sum() if shares else None,
    )


def _of_undated_list(record: Record, years: float) -> Observed:
    if record.blocking.months is not None:
        raise InputError(f"{option('months')} needs dates")
    if not len(series := record.take(~np.isnan(record.values))):
        raise InputError("the peaks must be one list of finite numbers")
    coverage.refuse_codes(series.values)
    zeros = np.zeros(len(series), int)
    storms = Storms(
        merge_ties(record.direction.mirror(series.values)), np.arange(len(series)), zeros, zeros, 0
    )
    return Observed(series, storms, years, listed=True)


def _of_peaks_by_year(record: Record) -> Observed:
    """Return a cell's peaks, of which a grid keeps only the years."""
    events = _of_undated_list(record, np.nan)
    return replace(events, blocks=events.series.dates.years())


def _in_list(record: Record) -> Observed:
    """Return the events in the season, by time.

    The time observed is left for the caller to give.
    """
    series = blocks.in_time_order(record, are_events=True)
    years, in_season = record.blocking.years_of(series.dates)
    if not in_season.any():
        raise InputError("the list has no values in the chosen months")
    series = series.take(in_season)
    years = years[in_season]
    return Observed(series, _storms(series, years, 0.0), np.nan, years, listed=True)


def _of_list(record: Record, years: float) -> Observed:
    """Dated events, or the large values of a series, with the years that the user says."""
    events = _in_list(record)
    assert events.blocks is not None
    gaps = np.diff(events.storms.seconds)
    count = len(events.blocks)
    step = 0.0
    if len(gaps) and np.median(gaps) <= 7 * DAY:  # so close that a storm may come several times
        step = float(np.quantile(gaps, 0.1, method="lower"))
    if years < (with_events := len(np.unique(events.blocks))) / 2 - 1:
        raise InputError(
            f"the dates fall in {with_events} years, far more than the {plain(years)} of "
            f"{option('years')}"
        )
    span = np.arange(events.blocks[0], events.blocks[-1] + 1)
    # The chance that events at random in so many years would keep to so few.
    if count * min((len(span) + 1) / years, 1) ** (count - 1) < _UNLIKELY:
        raise InputError(
            f"the {count:,} dates span only {len(span)} years, so {option('years')} cannot be "
            f"{plain(years)}. Years that are known only by their floods are history"
        )
    if (held := count * step / YEAR) > years + 1:
        raise InputError(f"the series has {held:.0f} years of values: leave {option('years')} out")
    shares = pd.Series(years / len(span), span) if abs(len(span) - years) <= 2 else None
    storms = replace(events.storms, step=step)
    return replace(events, storms=storms, years=years, coverage=shares, listed=not step)


def _storms(series: Record, years: Array, step: float) -> Storms:
    values = merge_ties(series.direction.mirror(series.values))
    times = series.dates
    spells = years * (len(series.blocking.season) < 12)  # a season ends any storm
    return Storms(values, times.seconds, times.months % 12, spells, step)


def _of_series(record: Record) -> Observed:
    series, plan = blocks.planned(record)
    covered = coverage.of_years(series.values, coverage.plan_for_rates(series.dates, plan))[1]
    step = series.dates.step
    inside = plan.slots >= 0
    series = series if inside.all() else series.take(inside)
    years = plan.years[plan.slots[inside] // len(record.blocking.season)]
    shares = pd.Series(covered, plan.years)[covered > 0]
    return Observed(
        series, _storms(series, years, step), float(covered.sum()), years, shares, is_excerpt=False
    )


def _read_threshold(threshold: Any, observed: Observed) -> float:
    """Check a user's threshold, and return it in the direction of maxima."""
    number = as_floats(threshold, "the threshold")
    mirror = observed.series.direction.mirror
    if number.ndim or not np.isfinite(number):
        raise InputError(f"the threshold must be one finite number, not {threshold!r}")
    level = float(mirror(number))
    # Peaks come thickly at the lowest level of their list, so a wide space under it is not chance.
    nearest = np.unique(observed.storms.values)[:11]
    is_far_under = len(nearest) > 10 and nearest[0] - level > 2 * np.ptp(nearest)
    if level < observed.lowest or (is_far_under and observed.lowest == -np.inf):
        start = observed.lowest if level < observed.lowest else nearest[0]
        raise InputError(
            f"the values start at {plain(mirror(start))}, so they cannot be all the peaks beyond "
            f"{plain(float(number))}: move the threshold"
        )
    return level
