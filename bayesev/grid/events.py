"""Fit a batch of cells that hold peaks, the r largest events of each year, or whole series."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.data import coverage
from bayesev.data.coverage import Plan
from bayesev.data.partial_years import without_mild
from bayesev.data.peaks import CHANGED_PEAKS
from bayesev.data.record import Listing, Metadata, Record, Separation
from bayesev.data.time.timeline import Timeline
from bayesev.grid.cells import annual_record_of, fit_cell, flag_spread
from bayesev.grid.task import Batch, Task


class Declustering(NamedTuple):
    """What `find_peaks` says of each cell, by the names of its coordinates."""

    mildest: Array
    threshold: Array
    years_observed: Array
    peak_year: Array
    coverage: Array
    crowding: Array
    annual_extreme: Array


def _fit_each(batch: Batch, annual: Array, record_of: Callable[[int], Record]) -> dict[str, Array]:
    """Fit the record of each cell. `annual` has the cells' annual extremes, as maxima."""
    used = np.where(batch.task.used, annual, np.nan)
    batch.test_trends(used, np.zeros(len(annual), bool))  # each cell's own screening flags them
    for i in np.flatnonzero(~batch.flags.without_results).tolist():
        fit_cell(batch, i, record_of(i), batch.task.event_among(annual[i]))
    return batch.finished(used)


def fit_peaks_of(task: Task, values: Array, *coordinates: Array) -> dict[str, Array]:
    """Fit the peaks over each cell's own threshold."""
    batch = Batch(task, len(values))
    found = Declustering(*coordinates)
    mirror = task.direction.mirror
    lowest = np.fmin.reduce(mirror(values.astype(float)), axis=1)
    if (np.abs(lowest - mirror(found.mildest)) > 1e-6 * np.abs(lowest)).any():
        raise InputError(CHANGED_PEAKS)
    batch.flags["empty"] = np.isnan(found.threshold)
    batch.flags["too_few_distinct_values"] = np.isnan(lowest)
    batch.flags["infinite_value"] = np.isinf(values).any(axis=1)
    years = task.axis.dates.years()
    annual = mirror(found.annual_extreme[:, : len(years)])

    def record_of(i: int) -> Record:
        covered = found.coverage[i, : len(years)]
        shares = task.axis.blocking.shares(annual[i], covered)
        listing = Listing(
            found.threshold[i],
            found.years_observed[i],
            dict(zip(years[covered > 0].tolist(), covered[covered > 0])),
            crowding=found.crowding[i],
            annual=annual_record_of(task, without_mild(annual[i], shares), shares),
        )
        is_peak = ~np.isnan(values[i])
        times = Timeline.of_years(found.peak_year[i, is_peak].astype(int))
        peaks = Record(values[i, is_peak].astype(float), times, Metadata(units=task.units))
        return replace(peaks, blocking=task.axis.blocking, listing=listing)

    return _fit_each(batch, annual, record_of)


def fit_largest_of(
    task: Task, values: Array, shares: Array | None = None, *separation: Array
) -> dict[str, Array]:
    """Fit rows that hold one year's events from the largest down, then the next year's."""
    batch = Batch(task, len(values))
    events = values.astype(float).reshape(len(values), len(task.axis), -1)
    annual = task.direction.mirror(events[:, :, 0])
    by_year = np.ones(annual.shape) if shares is None else shares[:, :: events.shape[2]]
    batch.flags["infinite_value"] = np.isinf(values).any(axis=1)
    flag_spread(np.where(task.used, annual, np.nan), -np.inf, batch.flags)

    def record_of(i: int) -> Record:
        apart = Separation(int(separation[0][i]), separation[1][i]) if separation else None
        record = annual_record_of(task, annual[i], by_year[i])
        return replace(record, lesser=events[i, :, 1:], separation=apart)

    return _fit_each(batch, annual, record_of)


def fit_series_of(
    times: Timeline, plan: Plan, order: Array, task: Task, values: Array
) -> dict[str, Array]:
    """Fit events that are chosen in each cell's whole series, after its covariates are known."""
    batch = Batch(task, len(values))
    series = values[:, order].astype(float)
    coverage.refuse_codes(series)
    annual, covered = (each.T for each in coverage.of_years(series.T, plan))
    flag_spread(np.where(task.used & (covered > 0), annual, np.nan), -np.inf, batch.flags)
    like = Record(
        series[0], times, Metadata(units=task.units, absent="gap"), blocking=plan.blocking
    )
    return _fit_each(batch, annual, lambda i: replace(like, values=series[i]))
