"""Decluster the exceedances of a series or a grid, and test whether the events come in bunches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import option
from bayesev.data import coverage
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.grid_blocks import (
    Shapes,
    kept_attributes,
    ordered,
    over_cells,
    warn_of_running_totals,
)
from bayesev.data.resolution import find_resolution, merge_ties
from bayesev.data.time.timeline import DAY, Timeline, read_duration

_LONGEST = 60 * DAY  # of a chosen run length: dependence beyond it is the climate's
_LONGEST_STORM = 10 * DAY
# Beyond these, simulated series lose coverage: by peaks, and by the r largest.
MOST_CROWDING = 0.15
MOST_CROWDING_OF_RANKS = 0.1
_FEWEST = 10  # exceedances, for an extremal index
_DEEPEST = 0.1  # of a series' values; under that level whole seasons merge into one cluster
_ROOM = 1.5  # for the peaks that tie at a cell's threshold


def level_under(descending: Array, count: float) -> float:
    """Return a level that about `count` values pass.

    It lies halfway between two values, so that the count holds for rounded ones too.
    """
    edges = np.flatnonzero(descending[:-1] > descending[1:])
    if not len(edges):
        return float(descending[0])
    edge = edges[np.abs(edges + 1 - count).argmin()]
    return float(descending[edge] + descending[edge + 1]) / 2


@dataclass(frozen=True)
class Storms:
    """A series to be declustered by runs. `window` is always the run length, in seconds."""

    values: Array
    seconds: Array
    months: Array  # of the year, from 0
    spells: Array  # no cluster lasts from one into the next
    step: float  # 0 for a list of events

    def peaks(self, threshold: float, window: float) -> Array:
        """Return the row of each cluster's peak. A pause over the run length ends a cluster."""
        if not len(rows := np.flatnonzero(self.values > threshold)):
            return rows
        first = self._opens_cluster(rows, window)
        cluster = np.cumsum(first) - 1
        exceedances = self.values[rows]
        tops = np.flatnonzero(
            exceedances == np.maximum.reduceat(exceedances, np.flatnonzero(first))[cluster]
        )
        return rows[tops[np.diff(cluster[tops], prepend=-1) > 0]]

    def extremal_index(self, threshold: float) -> float:
        """Return the clusters per exceedance, by Ferro and Segers' (2003) intervals estimator.

        Its clock runs at each month's own rate, and stops in gaps: else seasons pass for clusters.
        """
        over = self.values > threshold
        if over.sum() < _FEWEST or not self.step:
            return 1.0
        rates = np.bincount(self.months, over, 12) / np.maximum(self._per_month, 1)
        ticks = rates[self.months]
        pauses = np.diff(np.cumsum(np.where(over, 0, ticks))[over])
        if not pauses.any():
            return float(1 / over.sum())
        # The second term makes it 1 for independent values, whose pauses are geometric.
        square = np.mean(pauses * (pauses - ticks[over][1:]))
        return float(min(2 * pauses.mean() ** 2 / square, 1)) if square > 0 else 1.0

    def crowding(self, threshold: float, window: float) -> float:
        """Return the share of their season that the clusters fill, each with its run length.

        It is the chance that a new event falls within another. A Poisson process has no such limit,
        so it describes the peaks only while this is small.
        """
        rows = np.flatnonzero(self.values > threshold)
        if not self.step or not len(rows):
            return 0.0
        seconds = self.seconds[rows]
        opens = self._opens_cluster(rows, window)
        lengths = seconds[np.r_[opens[1:], True]] - seconds[opens] + max(window, self.step)
        months = self.months[rows[opens]]
        in_month = np.bincount(months, minlength=12)[months]
        return float(np.mean(lengths * in_month / (self._per_month[months] * self.step)))

    def _opens_cluster(self, rows: Array, window: float) -> Array:
        """Mask those of the exceedances in `rows` that are the first of a cluster."""
        # A late reading does not split its cluster.
        apart = np.diff(self.seconds[rows]) > window + min(window, self.step) / 4
        return np.r_[True, apart | (np.diff(self.spells[rows]) != 0) | (window == 0)]

    def window(self, threshold: float) -> float:
        """Return the shortest run length that leaves the clusters the extremal index implies."""
        gaps = np.sort(np.diff(self.seconds[self.values > threshold]))
        if not self.step or not len(gaps):
            return self.step
        merged = int((1 - self.extremal_index(threshold)) * len(gaps))
        longest = min(gaps[merged - 1] if merged else 0, _LONGEST)
        # A storm may straddle midnight, but seldom gives the extremes of two months.
        return max(round(longest / self.step), 1 if self.step <= _LONGEST_STORM else 0) * self.step

    def window_for(self, count: float) -> float:
        """Return the run length for a threshold that about `count` clusters pass."""
        share = self.extremal_index(self.level(count))
        return self.window(self.level(min(count / share, self._deepest(count))))

    def level(self, count: float) -> float:
        """Return a level that about `count` values pass."""
        return level_under(self.ascending[::-1], count)

    def threshold_for(self, count: float, window: float) -> float:
        """Return the highest threshold that `count` clusters pass, or else the one most pass."""
        rank = count
        deepest = self._deepest(count)
        best = (0, np.inf)
        while True:
            peaks = self.values[self.peaks(level := self.level(rank), window)]
            best = max(best, (len(peaks), level))
            if len(peaks) > count:
                return max(level_under(np.sort(peaks)[::-1], count), level)
            if len(peaks) == count or rank >= deepest:
                return best[1]
            rank = min(1.2 * rank + 1, deepest)

    def local_peaks(self, window: float) -> Array:
        """Return the rows that nothing passes within the run length; of equals, the first."""
        if not window:
            return np.arange(len(self.values))
        reach = pd.Timedelta(seconds=window + self.step / 4)
        times = pd.to_timedelta(self.seconds - self.seconds[0], "s")
        around = pd.Series(self.values, times).rolling(2 * reach, center=True).max()
        rows = np.flatnonzero(self.values == around.to_numpy())
        return rows[np.diff(self.seconds[rows], prepend=-np.inf) > reach.total_seconds()]

    def _deepest(self, count: float) -> float:
        """Return the most values that a threshold may let pass."""
        size = len(self.values)
        return max(_DEEPEST * size, min(count, size / 2)) if self.step else size

    @cached_property
    def ascending(self) -> Array:
        return np.sort(self.values)

    @cached_property
    def resolution(self) -> float:
        return find_resolution(self.ascending)

    @cached_property
    def _per_month(self) -> Array:
        return np.bincount(self.months, minlength=12)


# Test whether events come in bunches, as those of a Poisson process would not.
#
# Each test gives a standard normal score, which is high if some years have too many events.

_FEWEST_YEARS = 10
_NEWTON_STEPS = 6


@np.errstate(all="ignore")
def of_counts(counts: Array, expected: Array, fitted: int = 1) -> tuple[Array, Array]:
    """Return the index of dispersion of yearly counts along the last axis, and its score.

    `expected` need only be in proportion, and is 0 for a year that does not count. `fitted` is the
    number of parameters that gave it.
    """
    is_used = expected > 0
    counts = np.where(is_used, counts, 0)
    freedom = is_used.sum(axis=-1) - fitted
    means = expected * (counts.sum(axis=-1) / expected.sum(axis=-1))[..., None]
    index = np.where(is_used, (counts - means) ** 2 / means, 0).sum(axis=-1) / freedom
    # The cube root of a chi-square variable is nearly normal (Wilson and Hilferty).
    score = (np.cbrt(index) - 1 + 2 / (9 * freedom)) / np.sqrt(2 / (9 * freedom))
    return index, np.where(freedom + fitted >= _FEWEST_YEARS, np.nan_to_num(score), 0.0)


def given_covariates(counts: Array, shares: Array, covariates: Array) -> tuple[float, float]:
    """Return what `of_counts` does, about a Poisson regression on the columns of `covariates`."""
    is_used = shares >= 0.5  # a sliver of a year would weigh too much
    if is_used.sum() < _FEWEST_YEARS or not counts[is_used].any():
        return 1.0, 0.0
    counts = counts[is_used]
    shares = shares[is_used]
    columns = covariates[is_used]
    design = np.column_stack([np.ones(len(counts)), columns - columns.mean(axis=0)])
    means = (counts + counts.mean()) / 2
    for _ in range(_NEWTON_STEPS if columns.size else 1):
        working = np.log(means / shares) + counts / means - 1
        root = np.sqrt(means)
        slopes = np.linalg.lstsq(design * root[:, None], working * root)[0]
        means = shares * np.exp((design @ slopes).clip(-20, 20))
    index, score = of_counts(counts, means, design.shape[1])
    return float(index), float(score)


def of_ranks(table: Array) -> float:
    """Return the score for each year's largest events, given as rows that may end in NaN.

    Going down all the events in order, the next is as likely to fall in any year that has not had
    its last. The test sums how many events that year already had, less what chance would give.
    """
    year, rank = np.nonzero(~np.isnan(table))
    if len(table) < _FEWEST_YEARS:
        return 0.0
    # Ties go in an order that follows neither the year nor the rank.
    order = np.lexsort((np.arange(len(year)) * 0.6180339887 % 1, -table[year, rank]))
    ranks = pd.Series(order).groupby(year[order]).cumcount().to_numpy()
    is_last = ranks + 1 == np.bincount(year)[year[order]]
    years_left = len(np.unique(year)) - (np.cumsum(is_last) - is_last)
    # How the sums of those years' counts, and of their squares, change at each event.
    changes = np.where(is_last, [-ranks, -(ranks**2)], [np.ones(len(ranks)), 2 * ranks + 1])
    mean, square = (np.cumsum(changes, axis=1) - changes) / years_left
    weights = 1 / (1 + mean)  # the largest events say most about the annual extremes
    variance = weights**2 @ (square - mean**2)
    return float(weights @ (ranks - mean) / np.sqrt(variance)) if variance > 0 else 0.0


def peaks_in_cells(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    per_year: float,
    run_length: Any,
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """Return the peaks along `peak`, with coordinates that say how each cell's were found.

    A DataArray has no room for a further dimension, so the `coverage` and the `annual_extreme` of
    each of the years in `coverage_year` lie along `peak` too.
    """
    order, plan = ordered(times, dim, blocking)
    coverage.require_season(plan)
    warn_of_running_totals(pieces[0], dim, times)
    plan = coverage.plan_for_rates(times[order], plan)
    seconds = None if run_length is None else read_duration(run_length, option("window"))
    room = max(int(_ROOM * per_year * len(plan.years)) + 1, len(plan.years))
    shapes: Shapes = {
        **{name: {"peak": room} for name in ("peaks_", "peak_year", "coverage", "annual_extreme")},
        **{
            name: {}
            for name in ("threshold", "years_observed", "window_days", "mildest", "crowding")
        },
    }
    decluster = partial(_decluster, order, times[order], plan, per_year, seconds, shapes)
    results = over_cells(decluster, pieces, dim, shapes, missing=missing, advance=advance)
    years = np.r_[plan.years, np.full(room - len(plan.years), np.nan)]
    peaks = results.set_coords(list(shapes)[1:])["peaks_"].assign_coords(
        coverage_year=("peak", years)
    )
    attrs = kept_attributes(pieces[0], blocking) | {"peaks": blocking.direction.value}
    return peaks.rename(pieces[0].name).assign_attrs(attrs)


def _decluster(
    order: Array,
    times: Timeline,
    plan: Plan,
    per_year: float,
    run_length: float | None,
    shapes: Shapes,
    values: Array,
) -> dict[str, Array]:
    """Return each cell's peaks, with the threshold and the time observed."""
    cells = values[:, order].astype(float)
    coverage.refuse_codes(cells)
    annual, covered = (each.T for each in coverage.of_years(cells.T, plan))
    season = len(plan.blocking.season)
    mirror = plan.blocking.direction.mirror
    step = times.step
    months = times.months % 12
    spells = plan.slots // season * (season < 12)
    years = plan.years[plan.slots // season]
    results = {
        name: np.full((len(cells), *shape.values()), np.nan) for name, shape in shapes.items()
    }
    for i, series in enumerate(merge_ties(mirror(cells))):
        seen = ~np.isnan(series) & (plan.slots >= 0)
        if not seen.any() or coverage.seldom_seen(seen, plan).any():
            continue
        storms = Storms(series[seen], times.seconds[seen], months[seen], spells[seen], step)
        count = max(round(per_year * covered[i].sum()), 1)
        seconds = storms.window_for(count) if run_length is None else run_length
        level = storms.threshold_for(count, seconds)
        rows = storms.peaks(level, seconds)
        if len(rows) > shapes["peaks_"]["peak"]:  # they tie
            level = storms.values[rows].max()
            rows = rows[:0]
        results["peaks_"][i, : len(rows)] = mirror(storms.values[rows])
        results["peak_year"][i, : len(rows)] = years[seen][rows]
        results["coverage"][i, : len(plan.years)] = covered[i]
        results["annual_extreme"][i, : len(plan.years)] = mirror(annual[i])
        results["threshold"][i] = mirror(level)
        results["years_observed"][i] = covered[i].sum()
        results["window_days"][i] = seconds / DAY
        results["crowding"][i] = storms.crowding(level, seconds)
        results["mildest"][i] = mirror(storms.values[rows].min(initial=np.inf))
    return results
