"""Decluster exceedances, on arrays in order of time and in the direction of maxima."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesev.data.resolution import find_resolution
from bayesev.data.time.calendars import DAY
from bayesev.utils.arrays import Array

_LONGEST = 60 * DAY  # of a chosen run length: dependence beyond it is the climate's
_LONGEST_STORM = 10 * DAY
# Beyond these, simulated series lose coverage: by peaks, and by the r largest.
MOST_CROWDING, MOST_CROWDING_OF_RANKS = 0.15, 0.1
_FEWEST = 10  # exceedances, for an extremal index
_DEEPEST = 0.1  # of a series' values; under that level whole seasons merge into one cluster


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
        seconds, opens = self.seconds[rows], self._opens_cluster(rows, window)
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
