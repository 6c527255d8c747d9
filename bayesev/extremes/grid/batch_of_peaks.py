"""Screen and fit a batch of cells that hold peaks over their own thresholds."""

import numpy as np

from bayesev.data.extraction import CHANGED_PEAKS, FEWEST_PEAKS, MIN_DISTINCT
from bayesev.data.observations import Watched, exactly
from bayesev.extremes.exact import cells
from bayesev.extremes.grid.batch import STATUSES, WITHOUT_RESULTS, Task
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


class PeaksTask(Task):
    """Each row ends in its mildest peak as that was found, its threshold and its years."""

    def __call__(self, values: Array) -> Array:
        flags = {name: np.zeros(len(values), bool) for name in STATUSES}
        mirror, years = self.direction.mirror, values[:, -1]
        peaks, thresholds = np.sort(mirror(values[:, :-3].astype(float))), mirror(values[:, -2])
        if (np.abs(peaks[:, 0] - mirror(values[:, -3])) > 1e-6 * np.abs(peaks[:, 0])).any():
            raise InputError(CHANGED_PEAKS)
        flags["empty"], flags["infinite_value"] = np.isnan(years), np.isinf(peaks).any(axis=1)
        for i in np.flatnonzero(self._enough(peaks) & ~flags["infinite_value"]):
            own, watched = peaks[i][peaks[i] == peaks[i]], Watched(thresholds[[i]], years[[i]])
            cell = exactly(
                own, direction=self.direction, watched=watched, kind="peaks", weights=0 * own
            )
            peaks[i, : len(own)][self._dropped(cell, i, flags)] = np.nan
        flags["too_few_distinct_values"] = ~self._enough(peaks)
        flags["reaches_floor"] = (mirror(peaks) <= self._floors(peaks)[:, None]).any(axis=1)
        out = np.full((len(values), self.width), np.nan)
        if len(rows := np.flatnonzero(~np.any([flags[name] for name in WITHOUT_RESULTS], axis=0))):
            fitted = cells.fit_cells(peaks[rows], thresholds[rows], *self._options, years[rows])
            for name, column in self._summaries(self._flagged(fitted, rows, flags)).items():
                out[rows, self.columns[name]] = column.reshape(len(rows), -1)
            counts = (peaks[rows] == peaks[rows]).sum(axis=1, keepdims=True)
            short = np.exp(-self.variates) > counts / years[rows, None]
            flags["under_threshold"][rows] = short.any(axis=1)
            levels = np.maximum(
                out[rows, self.columns["return_level"]], self._floors(peaks[rows])[:, None]
            )
            levels[np.repeat(short, len(self.quantiles), axis=1)] = np.nan
            out[rows, self.columns["return_level"]] = levels
        return self._with_status(out, flags, (peaks == peaks).sum(axis=1))

    @staticmethod
    def _enough(peaks: Array) -> Array:
        distinct = 1 + (peaks[:, 1:] > peaks[:, :-1]).sum(axis=1)
        return ((peaks == peaks).sum(axis=1) >= FEWEST_PEAKS) & (distinct >= MIN_DISTINCT)
