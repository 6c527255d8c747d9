"""Screen and fit a batch of cells that hold block extremes."""

from typing import NamedTuple

import numpy as np

from bayesev.data import missing_codes
from bayesev.data.observations import MAX_SPAN, MIN_DISTINCT, exactly
from bayesev.data.partial_years import usual_extreme
from bayesev.data.resolution import merge_ties
from bayesev.extremes.exact import cells, table
from bayesev.extremes.grid.sampled import annual_record_of, fit_cell
from bayesev.extremes.grid.statuses import Flags
from bayesev.extremes.grid.task import Batch, Task
from bayesev.extremes.screening import outliers, ties
from bayesev.utils.arrays import Array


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
    is_plain = ~reaches_floor & task.is_plain
    series = _without_suspects(batch, series, is_plain)
    batch.test_trends(
        np.where(partial.shares == 1, np.maximum(series, task.censor), np.nan), is_plain
    )
    is_usable = ~batch.flags.without_results
    if len(rows := np.flatnonzero(is_usable & is_plain)):
        batch.add_exact(rows, _fit_exactly(batch, series, partial, rows), floors[rows])
    for i in np.flatnonzero(is_usable & ~is_plain).tolist():
        record = annual_record_of(task, series[i], partial.shares[i])
        fit_cell(batch, i, record, task.event_among(every_year[i]))
    return batch.finished(series)


def _fit_exactly(batch: Batch, series: Array, partial: Partial, rows: Array) -> cells.Cells:
    censor, options = batch.task.censor, batch.task.kernel_options
    values = np.where(partial.is_mild[rows], partial.medians[rows, None], series[rows])
    order = np.argsort(np.fmin(values, np.inf), axis=1)
    ordered = np.take_along_axis(values, order, axis=1)
    terms = np.stack([~partial.is_mild[rows], partial.shares[rows]], axis=-1)
    terms = np.take_along_axis(terms, order[..., None], axis=1)
    fitted = cells.fit_cells(ordered, np.full(len(rows), censor), *options, terms)
    if (tied := fitted.outcome == table.TIED).any():
        points = np.sort(np.where(series[rows] >= censor, series[rows], np.nan)[tied], axis=1)
        again = cells.fit_cells(ordered[tied], ties.tie_level(points), *options, terms[tied])
        for whole, part in zip(fitted, again):
            whole[tied] = part
    batch.flags["ties_censored"][rows] = tied
    return fitted


def _without_suspects(batch: Batch, series: Array, is_plain: Array) -> Array:
    """Only the cells that a quick scan doubts are screened one by one."""
    task, flags = batch.task, batch.flags
    points = flag_spread(series, task.censor, flags)
    counts = np.sum(~np.isnan(points), axis=1)
    doubted = outliers.wide_gaps(points, counts, task.direction).any(axis=1)
    doubted |= np.sum(points == np.fmax.reduce(points, axis=1, keepdims=True), axis=1) > 2  # a cap
    if task.censor > -np.inf:
        doubted |= missing_codes.is_code(task.direction.mirror(np.fmin.reduce(series, axis=1)))
    for i in np.flatnonzero(is_plain & doubted & ~flags.without_results):
        present = np.flatnonzero(~np.isnan(series[i]))
        cell = exactly(series[i, present], direction=task.direction).censored_below(task.censor)
        series[i, present[batch.screen(i, cell)]] = np.nan
    if flags["suspects_dropped"].any():
        flag_spread(series := merge_ties(series), task.censor, flags)
    return series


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
