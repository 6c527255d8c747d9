"""The r largest events of each block: from a series, a list of events, a table or a grid."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import listing, plain
from bayesev.data import blocks, coverage, declustering
from bayesev.data.coverage import MIN_COVERAGE, Blocking
from bayesev.data.declustering import MOST_CROWDING_OF_RANKS, Storms
from bayesev.data.grid_blocks import (
    OBSERVED_SHARE,
    Shapes,
    attributes,
    kept_attributes,
    ordered,
    over_cells,
    warn_of_running_totals,
)
from bayesev.data.peaks import Drift, Observed
from bayesev.data.record import Metadata, Record, Separation, concatenated
from bayesev.data.time.timeline import DAY, Timeline, read_duration, spoken

MAX_LARGEST = 100
SEPARATION = "separate_ranks", "bunching"  # the coordinates that hold each cell's `Separation`
# Of the years. The most storms over a threshold are had by few; the r of a table, by many.
_FULL = 0.25
_NEARLY_ALL = 0.95


def require_count(largest: Any) -> int:
    if not isinstance(largest, int | np.integer) or not 1 <= largest <= MAX_LARGEST:
        raise InputError(
            f"{option('largest')} is a whole number from 1 to {MAX_LARGEST}, not {largest!r}"
        )
    return int(largest)


def ranked_events(
    record: Record, largest: int | None, run_length: Any, drift: Drift | None = None
) -> Record:
    """Return a row for each block, whose value is its largest event and whose `lesser` are the
    others.
    """
    largest = None if largest is None else require_count(largest)
    if record.listing is not None:
        fit = either("fit_peaks", "bayesev peaks")
        raise InputError(f"{record.metadata.name} holds peaks over a threshold: use {fit}")
    if record.lesser is None and _is_series(record, largest):
        if largest is None:
            raise InputError(f"say how many events of each year to take, with {option('largest')}")
        return largest_events(record, largest, run_length, drift=drift)[0]
    blocking = record.blocking
    if (
        run_length is not None
        or blocking.months is not None
        or blocking.min_coverage != MIN_COVERAGE
    ):
        names = listing(map(option, ("window", "months", "min_coverage")))
        raise InputError(f"{names} are for a series, and this record has its events already")
    if record.lesser is None:
        record = concatenated([_of_list(member) for member in record.each_member()])
    assert record.lesser is not None
    _require_descending(record)
    if not record.metadata.annual:  # else block_maxima took them from a series
        _require_all_of_the_largest(record, largest)
    return replace(record, lesser=record.lesser[:, : None if largest is None else largest - 1])


def _is_series(record: Record, largest: int | None) -> bool:
    """Regular times, or too many of them for a list. Plain values are a list unless r is given."""
    if record.times is None:
        raise InputError("give a row for each block, or events that are indexed by their dates")
    if record.is_by_year:
        return False
    gaps = np.abs(np.diff(record.times.seconds))
    is_regular = len(gaps) > 0 and np.mean(np.abs(gaps / (np.median(gaps) or 1) - 1) < 0.15) > 0.8
    if record.metadata.bare and largest is None:
        is_regular = False
    return bool(is_regular or len(record) > MAX_LARGEST * record.times.year_count)


def largest_events(
    series: Record, largest: int, run_length: Any, for_fit: bool = True, drift: Drift | None = None
) -> tuple[Record, float]:
    """Return a series' largest events, and the seconds on either side in which each is extreme."""
    largest = require_count(largest)
    members = []
    seconds = None if run_length is None else read_duration(run_length, option("window"))
    for member in series.each_member():
        events, seconds = _of_series(member, largest, seconds, for_fit, drift)
        members.append(events)
    assert seconds is not None
    sentence = f"An event is the extreme of {spoken(seconds)} on either side."
    return concatenated(members).adding(source=[sentence]), seconds


def _of_series(
    record: Record, largest: int, seconds: float | None, for_fit: bool, drift: Drift | None
) -> tuple[Record, float]:
    """Return one series' largest events of each year, and the seconds that part them."""
    ordered, plan = blocks.planned(record)
    series, places, covered = blocks.in_season(ordered, plan)
    times = series.dates
    blocking = record.blocking
    years = plan.years[places]
    values = blocking.direction.mirror(series.values)
    storms = Storms(values, times.seconds, times.months % 12, 0 * years, times.step)
    steady = storms
    if drift is not None:
        observed = Observed(series, storms, covered.sum(), years)
        steady = observed.steadied(drift, largest * len(plan.years)).storms
    if seconds is None:
        seconds = steady.window_for(largest * len(plan.years))
        seconds = seconds if blocking.duration is None else max(seconds, blocking.seconds)
    # A year's extreme counts even if its storm peaked in the next, as it does for one a year.
    highest = pd.Series(values).groupby(years).idxmax().to_numpy()
    rows = storms.local_peaks(seconds)
    of_its_year = highest[np.searchsorted(years[highest], years[rows])]
    rows = np.union1d(
        rows[np.abs(times.seconds[rows] - times.seconds[of_its_year]) > seconds], highest
    )
    annual = blocks.extremes_by_plan(ordered, plan, for_fit)
    ranked = _by_rank(values[rows], years[rows]).reindex(
        annual.dates.years(), columns=range(1, largest)
    )
    lesser = blocking.direction.mirror(ranked.to_numpy(float))
    return replace(
        annual, lesser=lesser, separation=_separation(steady, seconds, places, covered, largest)
    ), seconds


def _separation(
    storms: Storms, run_length: float, places: Array, covered: Array, largest: int
) -> Separation:
    """Judge the r largest by the peaks over the threshold that they reach down to.

    In a quiet year the r-th lies low, so that threshold is passed r + 2 times a year.
    """
    for ranks in range(largest, 1, -1):
        level = storms.threshold_for((ranks + 2) * covered.sum(), run_length)
        rows = storms.peaks(level, run_length)
        if (
            len(rows) >= ranks * covered.sum()
            and storms.crowding(level, run_length) < MOST_CROWDING_OF_RANKS
        ):
            counts = np.bincount(places[rows], minlength=len(covered))
            no_covariates = np.empty((len(covered), 0))
            return Separation(
                ranks, declustering.given_covariates(counts, covered, no_covariates)[1]
            )
    return Separation(1, 0.0)


def _by_rank(values: Array, years: Array) -> pd.DataFrame:
    """Return a row for each year and a column for each rank, from 0. `values` are maxima."""
    events = pd.DataFrame({"value": values, "year": years}).sort_values("value", ascending=False)
    events["rank"] = events.groupby("year").cumcount()
    return events[events["rank"] < MAX_LARGEST].pivot(index="year", columns="rank", values="value")


def _of_list(record: Record) -> Record:
    """Rank a list of events, each of which is taken to be among its year's largest."""
    blocks.require_series(record)
    events = record.take(~np.isnan(record.values))
    direction = record.direction
    if events.dates.grain == "time":
        require_separate(events.dates)
    years = events.dates.years(record.blocking.start_month)
    if np.unique(years, return_counts=True)[1].max(initial=0) > MAX_LARGEST:
        raise InputError(f"this is a whole series: give {option('largest')}")
    table = direction.mirror(_by_rank(direction.mirror(events.values), years))
    return Record(
        table.to_numpy()[:, 0],
        Timeline.of_years(table.index.to_numpy()),
        record.metadata,
        record.history,
        Blocking(direction=direction),
        lesser=table.to_numpy()[:, 1:],
        members=None if record.members is None else np.repeat(record.members[:1], len(table)),
    )


def require_separate(times: Timeline) -> None:
    order = np.argsort(times.seconds, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(times.seconds[order] // DAY) == 0)):
        raise InputError(
            f"{times.name(order[repeats[0] + 1])} comes twice, so one storm would count as two "
            "events: keep its most extreme value"
        )


def _as_table(record: Record) -> pd.DataFrame:
    assert record.lesser is not None
    return pd.DataFrame(np.column_stack([record.values, record.lesser]), record.series.index)


def _require_descending(record: Record) -> None:
    table = _as_table(record)
    direction = record.direction
    coverage.refuse_codes(table.to_numpy())
    values = direction.mirror(table.to_numpy())
    earlier = values[:, :-1]
    later = values[:, 1:]
    if (wrong := (later > earlier) | (np.isnan(earlier) & ~np.isnan(later))).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"the row of {table.index[row]} has {plain(table.iat[row, column + 1])} after "
            f"{plain(table.iat[row, column])}: each row must run from its "
            f"{direction.pick('highest value down', 'lowest value up')}, with any blanks last"
        )


def _require_all_of_the_largest(record: Record, largest: int | None) -> None:
    """Refuse a list that may lack some of a year's largest events."""
    table = _as_table(record)
    values = record.direction.mirror(table.to_numpy())
    counts = table.count(axis=1)
    if largest is not None and largest > counts.max():
        raise InputError(
            f"{option('largest')} is {largest}, but no year has over {counts.max()} events"
        )
    later = values[:, 1:largest]
    nonzero = values[np.abs(values) > 0]
    if (later == 0).any() and len(nonzero) and 2 * nonzero.min() > np.median(nonzero) > 0:
        raise InputError(
            f"the row of {table.index[(later == 0).any(axis=1)][0]} ends in 0, far from every "
            "event. If that stands for no value, " + either("make it NaN", "give --missing 0")
        )
    years = np.ptp(record.dates.years()) + 1 if record.is_by_year else len(table)
    is_enough = largest is not None and (counts >= largest).sum() >= _NEARLY_ALL * years
    is_varied = counts[counts > 0].nunique() >= min(counts.max(), 3)
    if is_varied and not is_enough and (counts == counts.max()).sum() < _FULL * (counts > 0).sum():
        raise InputError(
            f"the years have up to {counts.max()} events and few have so many, as with the storms "
            f"over a threshold: fit those with {either('fit_peaks', 'bayesev peaks')}. Or set "
            f"{option('largest')} to a number that nearly every year has"
        )


def largest_in_cells(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    largest: int,
    run_length: Any,
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """Return the events over `year` and `rank`. A cell that has no usable year is NaN."""
    count = require_count(largest)
    plan = ordered(times, dim, blocking)[1]
    if run_length is not None:
        read_duration(run_length, option("window"))  # so that a mistake here is no cell's
    attrs = kept_attributes(pieces[0], blocking) | attributes(None, blocking)
    metadata = Metadata(units=str(pieces[0].attrs.get("units", "")) or None, absent="gap")
    warn_of_running_totals(pieces[0], dim, times)

    def rank(values: Array) -> dict[str, Array]:
        coverage.refuse_codes(values)
        events = np.full((len(values), len(plan.years), count), np.nan)
        shares = np.zeros(events.shape[:2])
        separations = np.zeros((len(values), 2))
        for cell, observed, separation, series in zip(
            events, shares, separations, values.astype(float)
        ):
            with suppress(InputError):
                annual = largest_events(
                    Record(series, times, metadata, blocking=blocking),
                    count,
                    run_length,
                )[0]
                rows = np.searchsorted(plan.years, annual.dates.years())
                cell[rows, 0] = annual.values
                cell[rows, 1:] = annual.lesser
                observed[rows] = annual.shares
                separation[:] = annual.separation
                for year, share in annual.mild_years:
                    observed[year - plan.years[0]] = share
        return {"events_": events, "shares_": shares} | dict(zip(SEPARATION, separations.T))

    by_year = {"years_": len(plan.years)}
    shapes: Shapes = {"events_": by_year | {"rank": count}, "shares_": by_year} | {
        name: {} for name in SEPARATION
    }
    results = over_cells(rank, pieces, dim, shapes, missing=missing, advance=advance)
    results = results.set_coords(["shares_", *SEPARATION]).drop_vars("year", errors="ignore")
    results = results.rename(years_="year", shares_=OBSERVED_SHARE)
    events = results["events_"].transpose("year", "rank", ...)
    events = events.assign_coords(year=plan.years, rank=np.arange(1, count + 1))
    return events.rename(pieces[0].name).assign_attrs(attrs, largest=count)
