"""One cell of a grid, prepared and fitted as a site's record would be."""

from dataclasses import replace

import numpy as np

from bayesev.data.record import Record
from bayesev.data.time.calendars import DAY
from bayesev.extremes.design import split_slopes
from bayesev.extremes.exact import cells
from bayesev.extremes.grid.task import OF_PEAKS, Batch, Task
from bayesev.extremes.law import PARAMETERS, period_variate
from bayesev.extremes.posterior import Posterior, posterior
from bayesev.extremes.predictive.levels import of_draws
from bayesev.extremes.prepare import prepare
from bayesev.extremes.risk import compare_climates
from bayesev.extremes.sampled import weighted
from bayesev.extremes.screening.ties import tie_notes
from bayesev.io.objects import with_observed_shares
from bayesev.results.notes import Note
from bayesev.utils.arrays import Array
from bayesev.utils.errors import (
    InputError,
    ReachesFloorError,
    SuspectValuesError,
    TooFewValuesError,
)

_FACTORS = ("probability_ratio", "event_ratio", "event_period")  # smooth only as logarithms
# The points are aimed at this level whatever is asked, so that no result depends on the others.
_AIMED_PERIOD = 100


_STATUS_OF_ERROR: dict[type, str] = {
    SuspectValuesError: "suspect_values",
    TooFewValuesError: "too_few_distinct_values",
    ReachesFloorError: "reaches_floor",
}


def annual_record_of(task: Task, annual: Array, shares: Array) -> Record:
    """Return a cell's annual extremes, given as maxima with NaN for a mild partial year."""
    record = replace(task.axis, values=task.direction.mirror(annual))
    return record if (shares == 1).all() else with_observed_shares(record, shares)


def fit_cell(batch: Batch, cell: int, record: Record, event: float) -> None:
    """Add a cell's results and statuses to the batch.

    `event` is the cell's extreme of the event's year, in the direction of maxima, or else NaN.
    """
    task = batch.task
    try:
        prepared = prepare(record, task.options, task.model, is_one_of_many=True)
        fitted = posterior(prepared.observations, task.model)
        dropped = [note for note in prepared.notes if note.code == "suspects_dropped"]
        if any(fitted.given.shown(event) in note.fields["values"] for note in dropped):
            event = np.nan
        notes = (
            _add_exact(batch, cell, fitted)
            if fitted.is_exact
            else _add_sampled(batch, cell, fitted, event)
        )
    except (InputError, np.linalg.LinAlgError) as error:
        batch.flags[_STATUS_OF_ERROR.get(type(error), "irregular")][cell] = True
        return
    codes = {note.code for note in [*prepared.notes, *notes]}
    if "annual_alone" in codes:
        codes.add("fewer_events" if prepared.peaks is None else "bunched_peaks")
    batch.add_codes(cell, codes)
    data = fitted.observations
    batch.results["n"][cell] = np.sum(~data.is_placeholder)
    if task.finds_peaks and (peaks := prepared.peaks) is not None:
        for name, value in zip(
            OF_PEAKS, (data.shown(peaks.threshold), peaks.years, peaks.run_length / DAY)
        ):
            batch.results[name][cell] = value


def _add_exact(batch: Batch, cell: int, fitted: Posterior) -> list[Note]:
    """Tabulate the cell by the batch's own kernel, which gives its MLE and distance too."""
    data = fitted.observations
    values, as_point, as_level, is_peaks = data.weighted
    first = int(is_peaks)  # the threshold, which the kernel takes apart from the peaks
    terms = np.column_stack([as_point, as_level])[None, first:]
    years = as_level[:1] * is_peaks
    thresholds = np.array([data.threshold])
    table = cells.fit_cells(
        values[None, first:], thresholds, *batch.task.kernel_options, terms, years
    )
    floor = -np.inf if data.floor is None else data.floor
    batch.add_exact(np.array([cell]), table, np.array([floor]))
    if is_peaks:
        _without_short_periods(batch, cell, as_point.sum() / data.years_observed)
    return tie_notes(fitted.given, data)


def _add_sampled(batch: Batch, cell: int, fitted: Posterior, event: float) -> list[Note]:
    task = batch.task
    at = task.climates.at
    draws, weights = fitted.weighted_draws(
        lambda draws: fitted.law(draws, at).return_level(_AIMED_PERIOD), task.wants_far_tails
    )
    results = _quantiles_of(_draws_of_results(task, fitted, draws, event), weights, task.quantiles)
    law = fitted.law(draws, at)
    results["predictive_level"] = of_draws(law, task.periods, weights)
    for name in results.keys() & batch.results.keys():
        batch.results[name][cell] = results[name].reshape(batch.results[name].shape[1:])
    if (data := fitted.observations).kind == "peaks":
        watched = law if data.drift is None else fitted.law(draws)
        variate = watched.variate(data.shown(data.threshold)).clip(-50, 50)
        _without_short_periods(batch, cell, np.exp(-(weights @ variate)))
    return fitted.notes(draws, weights)


def _without_short_periods(batch: Batch, cell: int, rate: float) -> None:
    """Blank the levels that are passed more often than the threshold is, and so lie under it."""
    is_short = np.exp(-period_variate(batch.task.periods)) > rate
    batch.flags["under_threshold"][cell] = is_short.any()
    for name, shape in batch.task.shapes.items():
        if "period" in shape:
            batch.results[name][cell, is_short] = np.nan


@np.errstate(all="ignore")
def _draws_of_results(
    task: Task, fitted: Posterior, draws: Array, event: float
) -> dict[str, Array]:
    """Each has a row for each period or covariate, or else one row."""
    now = fitted.law(draws, task.climates.at)
    levels = now.return_level(task.periods[:, None])
    results = dict(zip(PARAMETERS, draws[:3, None])) | {"return_level": levels}
    results |= {
        f"{part}_slope": rows for part, rows in split_slopes(draws, fitted.rough.designs).items()
    }
    if task.climates.versus is None:
        return results
    then = fitted.law(draws, task.climates.versus)
    change = compare_climates(now, then, levels)
    results |= {
        "probability_ratio": change.ratio,
        "intensity_change": change.intensity_change,
        "percent_change": change.percent_change,
    }
    if np.isnan(event):
        return results
    change = compare_climates(now, then, np.array([[fitted.given.shown(event)]]))
    return results | {
        "event_period": 1 / change.probability,
        "event_ratio": change.ratio,
        "event_change": change.intensity_change,
    }


@np.errstate(divide="ignore")
def _quantiles_of(results: dict[str, Array], weights: Array, quantiles: Array) -> dict[str, Array]:
    rows = [np.log(draws) if name in _FACTORS else draws for name, draws in results.items()]
    summary = weighted.quantiles(np.vstack(rows), weights, quantiles)
    parts = np.split(summary, np.cumsum([len(each) for each in rows]))
    return {name: np.exp(part) if name in _FACTORS else part for name, part in zip(results, parts)}
