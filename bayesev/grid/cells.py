"""Fit a grid's cells: one by one as a site's record would be, or in a compiled batch."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, ReachesFloorError, SuspectValuesError, TooFewValuesError
from bayesev.core.notes import Note
from bayesev.data import coverage, missing_codes
from bayesev.data.blocks import usual_extreme, without_mild
from bayesev.data.coverage import Plan
from bayesev.data.observations import MAX_SPAN, MIN_DISTINCT, tempering
from bayesev.data.peaks import CHANGED_PEAKS
from bayesev.data.record import Listing, Record, Separation
from bayesev.data.resolution import merge_ties
from bayesev.data.time.timeline import DAY, Timeline
from bayesev.gev import allowances
from bayesev.gev.exact import cells, table
from bayesev.gev.exact import draws as drawing
from bayesev.gev.exact.nodes import logliks
from bayesev.gev.law import PARAMETERS, period_variate
from bayesev.gev.options import picked
from bayesev.gev.posterior import Posterior, posterior
from bayesev.gev.prepare import prepare
from bayesev.gev.priors import FROM_RECORDS, conflicts
from bayesev.gev.regression import split_slopes
from bayesev.gev.risk import compare_climates, of_draws
from bayesev.gev.sampled import sampler
from bayesev.gev.screening import outliers, trend
from bayesev.grid.task import COUNTS, OF_PEAKS, Batch, Flags, Task
from bayesev.io.objects import with_observed_shares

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
    # A tail that is lighter than the prior's leaves a design on the safe side.
    notes = [note for note in notes if note.severity == "warning"]
    codes = {note.code for note in [*prepared.notes, *notes]}
    if "annual_alone" in codes:
        codes.add("fewer_events" if prepared.peaks is None else "bunched_peaks")
    batch.add_codes(cell, codes)
    data = fitted.observations
    counts = np.sum(~data.is_placeholder), np.sum(data.under & ~data.is_placeholder)
    for name, value in zip(COUNTS, (*counts, data.power)):
        batch.results[name][cell] = value
    if task.finds_peaks and (peaks := prepared.peaks) is not None:
        for name, value in zip(
            OF_PEAKS, (data.shown(peaks.threshold), peaks.years, peaks.run_length / DAY)
        ):
            batch.results[name][cell] = value


def _add_exact(batch: Batch, cell: int, fitted: Posterior) -> list[Note]:
    """Tabulate the cell by the batch's own kernel, which gives its MLE and distance too."""
    data = fitted.observations
    values, as_point, as_level, is_peaks = data.tempered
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
        _without_short_periods(batch, cell, data.weighted.as_point.sum() / data.years_observed)
    return fitted.notes()


def _add_sampled(batch: Batch, cell: int, fitted: Posterior, event: float) -> list[Note]:
    """Summarise a cell's weighted draws into the batch, and return its notes."""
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
    """Return the draws of each result, with a row for each period or covariate, or else one."""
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
    summary = sampler.quantiles(np.vstack(rows), weights, quantiles)
    parts = np.split(summary, np.cumsum([len(each) for each in rows]))
    return {name: np.exp(part) if name in _FACTORS else part for name, part in zip(results, parts)}


class Partial(NamedTuple):
    """The years of each cell that were only partly observed."""

    shares: Array  # 1 for a whole year
    is_mild: Array  # its extreme is not listed, and stayed under the median
    medians: Array

    @classmethod
    def of(cls, series: Array, shares: Array | None, used: Array) -> "Partial":
        shares = np.ones(series.shape) if shares is None else shares
        is_mild = np.isnan(series) & (shares > 0) & (shares < 1) & used
        shares = np.where(np.isnan(series) & ~is_mild, 1.0, shares)
        medians = (
            usual_extreme(series, shares)[:, 0] if is_mild.any() else np.full(len(series), np.nan)
        )
        return cls(shares, is_mild, medians)


def fit_blocks(task: Task, values: Array, shares: Array | None = None) -> dict[str, Array]:
    """Fit annual extremes. Plain cells share the compiled batch, and the others go one by one."""
    batch = Batch(task, len(values))
    # One memory layout means one compiled kernel, and so the same rounding for every chunk.
    every_year = merge_ties(task.direction.mirror(np.ascontiguousarray(values, float)))
    series = np.where(task.used, every_year, np.nan)
    partial = Partial.of(series, shares, task.used)
    floors = task.floors(series)
    reaches_floor = (task.direction.mirror(series) <= floors[:, None]).any(axis=1)
    points = flag_spread(series, task.censor, batch.flags)
    is_plain = ~reaches_floor & ~_may_have_suspects(task, series, points) & task.is_plain
    batch.test_trends(
        np.where(partial.shares == 1, np.maximum(series, task.censor), np.nan), is_plain
    )
    is_usable = ~batch.flags.without_results
    if len(rows := np.flatnonzero(is_usable & is_plain)):
        fitted, is_sound = _fit_exactly(batch, series, partial, rows)
        is_plain[rows] = is_sound
        if is_sound.any():
            sound = cells.Cells(*(each[is_sound] for each in fitted))
            batch.add_exact(rows[is_sound], sound, floors[rows[is_sound]])
    for i in np.flatnonzero(is_usable & ~is_plain).tolist():
        record = annual_record_of(task, series[i], partial.shares[i])
        fit_cell(batch, i, record, task.event_among(every_year[i]))
    return batch.finished(series)


def _fit_exactly(
    batch: Batch, series: Array, partial: Partial, rows: Array
) -> tuple[cells.Cells, Array]:
    """Return the compiled fit of these cells, and a mask of those that need no closer look."""
    task = batch.task
    whole = np.where(partial.shares == 1, series, np.nan)[rows]
    powers = np.ones(len(rows))
    if task.may_persist:
        by_year, years = trend.in_time_order(whole, task.years, thinned=False)
        shares = trend.independent_shares(by_year, years, np.empty((len(years), 0)))[0]
        powers = tempering(shares, np.sum(series[rows] >= task.censor, axis=1))
    values = np.where(partial.is_mild[rows], partial.medians[rows, None], series[rows])
    order = np.argsort(np.fmin(values, np.inf), axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    terms = np.stack([~partial.is_mild[rows], partial.shares[rows]], axis=-1)
    terms = np.take_along_axis(terms, order[..., None], axis=1)
    censors = np.full(len(rows), task.censor)
    fitted = cells.fit_cells(ordered, censors, *task.kernel_options, powers[:, None, None] * terms)
    batch.results["independent_share"][rows] = powers
    batch.results["n_censored"][rows] = np.sum(series[rows] < task.censor, axis=1)
    is_sound = fitted.outcome != table.TIED
    prior = task.model.prior
    if prior.name in FROM_RECORDS:
        is_sound &= conflicts(fitted.draws[:, drawing.XI, 2::4], prior) <= 0
    if not picked(task.options, ("censor_below", "censor_above")):
        levels = allowances.lowest_levels(np.sort(whole, axis=1), allowances.HALF)
        is_steered = _is_steered(task, fitted, ordered, terms, levels)
        if len(i := np.flatnonzero(powers < 1)):  # that test needs the fit without persistence
            plain = cells.fit_cells(ordered[i], censors[i], *task.kernel_options, terms[i])
            is_steered[i] = _is_steered(task, plain, ordered[i], terms[i], levels[i])
            is_steered[i] |= plain.outcome == table.TIED
        is_sound &= (levels == -np.inf) | ~is_steered
    return fitted, is_sound


@np.errstate(all="ignore")
def _is_steered(
    task: Task, fitted: cells.Cells, ordered: Array, terms: Array, half: Array
) -> Array:
    """Mask the cells whose values under the level `half` may steer their upper tail."""
    stride = fitted.draws.shape[2] // allowances.DRAWS + 1
    some = fitted.draws[..., 2::stride]
    draws = np.array([some[:, drawing.MU], np.exp(some[:, drawing.LOG_TAU]), some[:, drawing.XI]])
    places = (np.fmax(ordered, half[:, None]) - fitted.origin[:, None]) / fitted.span[:, None]
    is_known = ~np.isnan(ordered)
    weights = terms * np.dstack([ordered > half[:, None], is_known])
    gains = allowances.gains(draws, task.model.prior, lambda *gev: logliks(places, weights, *gev))
    # The large lattice has other points than a site's test, so it lets more cells through to that.
    return gains > allowances.MARGIN - task.wants_far_tails


def _may_have_suspects(task: Task, series: Array, points: Array) -> Array:
    """Scan the cells quickly for a wide gap, a top value that repeats or a censored code."""
    counts = np.sum(~np.isnan(points), axis=1)
    has_gap = outliers.wide_gaps(points, counts, task.direction).any(axis=1)
    has_cap = np.sum(points == np.fmax.reduce(points, axis=1, keepdims=True), axis=1) > 2
    lowest = task.direction.mirror(np.fmin.reduce(series, axis=1))
    return has_gap | has_cap | (missing_codes.is_code(lowest) & (task.censor > -np.inf))


def flag_spread(series: Array, censor: float, flags: Flags) -> Array:
    """Flag what `require_spread` refuses in one record. Returns the exact values in order."""
    points = np.sort(np.where(series >= censor, series, np.nan), axis=1)
    lowest, highest = (pick.reduce(series, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax))
    distinct = (points[:, 1:] > points[:, :-1]).sum(axis=1) + (highest >= censor)
    distinct += (lowest < censor) & (points[:, :1] > censor).any(axis=1)
    flags["infinite_value"] |= np.isinf(series).any(axis=1)
    is_finite = ~flags["infinite_value"]
    flags["empty"] = np.isnan(lowest)
    flags["constant"] = is_finite & (lowest == highest)
    flags["too_few_distinct_values"] = is_finite & (distinct < MIN_DISTINCT)
    with np.errstate(invalid="ignore"):
        span = highest / 2 - np.maximum(lowest, censor) / 2
    flags["irregular"] = ~((span > 1 / MAX_SPAN) & (span < MAX_SPAN))
    return points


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
        peaks = Record(values[i, is_peak].astype(float), times, task.of_events)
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
    like = Record(series[0], times, replace(task.of_events, absent="gap"), blocking=plan.blocking)
    return _fit_each(batch, annual, lambda i: replace(like, values=series[i]))
