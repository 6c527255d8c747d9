"""Screen and fit a batch of cells that hold peaks over their own thresholds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesev.data import dispersion
from bayesev.data.coverage import MIN_COVERAGE
from bayesev.data.extraction import FEWEST_PEAKS, with_years_observed
from bayesev.data.observations import MIN_DISTINCT, Observations, Thresholds, exactly
from bayesev.data.peaks import CHANGED_PEAKS
from bayesev.extremes.agreement import CLEAR
from bayesev.extremes.choice_of_peaks import BUNCHED, VERY_CROWDED
from bayesev.extremes.exact import cells
from bayesev.extremes.grid.sampled import fit_cell
from bayesev.extremes.grid.task import Batch, Task
from bayesev.extremes.law import period_variate
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


class Declustering(NamedTuple):
    """What `find_peaks` says of each cell, by the names of its coordinates.

    Peaks that an earlier release found have no years.
    """

    mildest: Array
    threshold: Array
    years_observed: Array
    peak_year: Array | None = None
    coverage: Array | None = None
    crowding: Array | None = None


def fit_peaks(task: Task, values: Array, *coordinates: Array) -> dict[str, Array]:
    batch, declustering, mirror = (
        Batch(task, len(values)),
        Declustering(*coordinates),
        task.direction.mirror,
    )
    flags, every_peak = batch.flags, mirror(values.astype(float))
    lowest = np.fmin.reduce(every_peak, axis=1)
    if (np.abs(lowest - mirror(declustering.mildest)) > 1e-6 * np.abs(lowest)).any():
        raise InputError(CHANGED_PEAKS)
    peaks, declustering = _in_years_used(task, every_peak.copy(), declustering)
    flags["empty"], flags["infinite_value"] = (
        np.isnan(declustering.threshold),
        np.isinf(peaks).any(axis=1),
    )
    if not task.model.terms:
        for i in np.flatnonzero(_are_enough(peaks) & ~flags["infinite_value"]):
            present = np.flatnonzero(~np.isnan(peaks[i]))
            peaks[i, present[batch.screen(i, _observations(task, peaks, declustering, i))]] = np.nan
    floors = task.floors(peaks)
    flags["too_few_distinct_values"] = ~_are_enough(peaks)
    flags["reaches_floor"] = (mirror(peaks) <= floors[:, None]).any(axis=1)
    _test_the_years(batch, peaks, declustering)
    rows = np.flatnonzero(~flags.without_results)
    if task.model.terms:
        for i in rows:
            cell = replace(_observations(task, peaks, declustering, i), floor=floors[i])
            in_event_year = declustering.peak_year[i] == task.climates.event_year  # type: ignore[index]
            event = np.fmax.reduce(every_peak[i, in_event_year], initial=np.nan)
            batch.add_sampled(i, *fit_cell(task, cell, event))
    elif len(rows):
        _fit_exactly(batch, peaks, declustering, rows, floors[rows])
    return batch.finished(peaks)


def _in_years_used(
    task: Task, peaks: Array, declustering: Declustering
) -> tuple[Array, Declustering]:
    if declustering.coverage is None or declustering.peak_year is None or task.years is None:
        return peaks, declustering
    coverage = declustering.coverage[:, : len(task.years)]
    observed = declustering.years_observed - coverage[:, ~task.used].sum(axis=1)
    peaks[np.isin(declustering.peak_year, task.years[~task.used])] = np.nan
    return peaks, declustering._replace(years_observed=observed, coverage=coverage * task.used)


def _are_enough(peaks: Array) -> Array:
    ordered = np.sort(peaks, axis=1)
    distinct = 1 + (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1)
    return (np.sum(~np.isnan(peaks), axis=1) >= FEWEST_PEAKS) & (distinct >= MIN_DISTINCT)


def _observations(
    task: Task, peaks: Array, declustering: Declustering, cell: int | np.integer
) -> Observations:
    present, threshold = ~np.isnan(peaks[cell]), task.direction.mirror(declustering.threshold[cell])
    values = peaks[cell, present]
    points = exactly(
        values,
        direction=task.direction,
        kind="peaks",
        weights=np.zeros(len(values)),
        threshold=threshold,
    )
    if not task.model.terms:
        return replace(
            points,
            thresholds=Thresholds(np.array([threshold]), declustering.years_observed[cell, None]),
        )
    assert declustering.peak_year is not None and declustering.coverage is not None
    points = replace(points, years=declustering.peak_year[cell, present].astype(int))
    coverage = pd.Series(declustering.coverage[cell], task.years)
    rows = with_years_observed(points, coverage[coverage > 0], threshold)
    return replace(task.climates.covariates.joined_to(rows), positions=None)


def _test_the_years(batch: Batch, peaks: Array, declustering: Declustering) -> None:
    """As for one list of peaks: a whole year without a peak has the threshold as its extreme."""
    task = batch.task
    if declustering.coverage is None or declustering.peak_year is None or task.years is None:
        return
    cell, place = np.nonzero(~np.isnan(peaks))
    year = np.searchsorted(task.years, declustering.peak_year[cell, place])
    annual = np.repeat(
        task.direction.mirror(declustering.threshold)[:, None], len(task.years), axis=1
    )
    counts = np.zeros(annual.shape)
    np.maximum.at(annual, (cell, year), peaks[cell, place])
    np.add.at(counts, (cell, year), 1)
    is_whole = declustering.coverage >= MIN_COVERAGE - 1e-9
    is_stationary = np.full(len(peaks), not task.model.terms)
    batch.test_trends(np.where(is_whole, annual, np.nan), is_stationary)
    index, score = dispersion.of_counts(
        counts, np.where(declustering.coverage >= 0.5, declustering.coverage, 0)
    )
    is_crowded = np.greater(declustering.crowding, VERY_CROWDED)  # type: ignore[arg-type]
    batch.flags["bunched_peaks"] = (
        (index >= BUNCHED) & (score > CLEAR) & is_stationary
    ) | is_crowded


def _fit_exactly(
    batch: Batch, peaks: Array, declustering: Declustering, rows: Array, floors: Array
) -> None:
    task, years = batch.task, declustering.years_observed[rows]
    thresholds = task.direction.mirror(declustering.threshold[rows]).astype(float)
    fitted = cells.fit_cells(np.sort(peaks[rows], axis=1), thresholds, *task.kernel_options, years)
    batch.add_exact(rows, fitted, floors)
    # A level that is passed more often than the threshold is lies under it.
    rates = np.sum(~np.isnan(peaks[rows]), axis=1) / years
    is_short = np.exp(-period_variate(task.periods)) > rates[:, None]
    batch.flags["under_threshold"][rows] = is_short.any(axis=1)
    cell, period = np.nonzero(is_short)
    for name in ("return_level", "predictive_level"):
        batch.results[name][rows[cell], period] = np.nan
