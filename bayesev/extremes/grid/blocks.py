"""Screen and fit a batch of cells that hold block extremes."""

import numpy as np

from bayesev.data import missing_codes
from bayesev.data.floors import with_floor
from bayesev.data.observations import MAX_SPAN, MIN_DISTINCT, exactly, merge_lowest
from bayesev.extremes.exact import cells, table
from bayesev.extremes.grid.sampled import fit_cell
from bayesev.extremes.grid.statuses import Flags
from bayesev.extremes.grid.task import Batch, Task
from bayesev.extremes.screening import outliers, ties
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


def fit_blocks(task: Task, values: Array) -> dict[str, Array]:
    """Stationary cells take the compiled table. Covariates or a floor need sampling."""
    batch = Batch(task, len(values))
    batch.flags["infinite_value"] = np.isinf(values).any(axis=1)
    # One memory layout means one compiled kernel, and so the same rounding for every chunk.
    every_year = merge_lowest(task.direction.mirror(np.ascontiguousarray(values, float)))
    series = np.where(task.used, every_year, np.nan)
    floors = task.floors(series)
    reaches_floor = (task.direction.mirror(series) <= floors[:, None]).any(axis=1)
    is_exact = ~reaches_floor & (not task.model.terms)
    series = _without_suspects(batch, series, is_exact)
    batch.test_trends(np.maximum(series, task.censor), is_exact)
    is_usable = ~batch.flags.without_results
    if len(rows := np.flatnonzero(is_usable & is_exact)):
        batch.add_exact(
            rows, _fit_exactly(batch, np.sort(series[rows], axis=1), rows), floors[rows]
        )
    for i in np.flatnonzero(is_usable & ~is_exact):
        batch.add_sampled(i, *_sample(task, series[i], floors[i], every_year[i]))
    return batch.finished(series)


def _fit_exactly(batch: Batch, ordered: Array, rows: Array) -> cells.Cells:
    censor, options = batch.task.censor, batch.task.kernel_options
    fitted = cells.fit_cells(ordered, np.full(len(rows), censor), *options)
    if (tied := fitted.outcome == table.TIED).any():
        points = np.sort(np.where(ordered >= censor, ordered, np.nan)[tied], axis=1)
        again = cells.fit_cells(ordered[tied], ties.tie_level(points), *options)
        for whole, part in zip(fitted, again):
            whole[tied] = part
    batch.flags["ties_censored"][rows] = tied
    return fitted


def _sample(
    task: Task, series: Array, floor: float, every_year: Array
) -> tuple[dict[str, Array], list[str]]:
    present, climates = ~np.isnan(series), task.climates
    cell = exactly(series, direction=task.direction, years=task.years, covariates=climates.by_block)
    try:
        cell = (cell if present.all() else cell.take(present)).censored_below(task.censor)
        cell = cell if floor == -np.inf else with_floor(cell, floor)
    except InputError:
        return {}, ["suspect_values"]
    if floor > -np.inf and np.count_nonzero(np.diff(cell.points)) < MIN_DISTINCT - 1:
        return {}, ["too_few_distinct_values"]
    return fit_cell(task, cell, task.event_among(every_year))


def _without_suspects(batch: Batch, series: Array, is_exact: Array) -> Array:
    """Only the cells that a quick scan doubts are screened one by one."""
    task, flags = batch.task, batch.flags
    points = _flag_spread(series, task.censor, flags)
    counts = np.sum(~np.isnan(points), axis=1)
    doubted = outliers.wide_gaps(points, counts, task.direction).any(axis=1)
    if task.censor > -np.inf:
        doubted |= missing_codes.is_code(task.direction.mirror(np.fmin.reduce(series, axis=1)))
    for i in np.flatnonzero(is_exact & doubted & ~flags.without_results):
        present = np.flatnonzero(~np.isnan(series[i]))
        cell = exactly(series[i, present], direction=task.direction).censored_below(task.censor)
        series[i, present[batch.screen(i, cell)]] = np.nan
    if flags["suspects_dropped"].any():
        _flag_spread(series := merge_lowest(series), task.censor, flags)
    return series


def _flag_spread(series: Array, censor: float, flags: Flags) -> Array:
    """Flag what `require_spread` refuses in one record. Returns the exact values in order."""
    points = np.sort(np.where(series >= censor, series, np.nan), axis=1)
    lowest, highest = (pick.reduce(series, axis=1, initial=np.nan) for pick in (np.fmin, np.fmax))
    distinct = (points[:, 1:] > points[:, :-1]).sum(axis=1) + (highest >= censor)
    distinct += (lowest < censor) & (points[:, :1] > censor).any(axis=1)
    is_finite = ~flags["infinite_value"]
    flags["empty"] = np.isnan(lowest)
    flags["constant"] = is_finite & (lowest == highest)
    flags["too_few_distinct_values"] = is_finite & (distinct < MIN_DISTINCT)
    with np.errstate(invalid="ignore"):
        span = highest / 2 - np.maximum(lowest, censor) / 2
    flags["irregular"] = ~((span > 1 / MAX_SPAN) & (span < MAX_SPAN))
    return points
