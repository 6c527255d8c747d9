"""How often the screening troubles an honest GEV record."""

import numpy as np
import xarray as xr
from scipy import stats

import bayesev as bev
from bayesev.grid.task import STATUSES

SIZES, SHAPES = (10, 20, 50, 200), (-0.5, -0.2, 0.1, 0.5, 1.0, 1.5)
COUNTED = (["suspect_values", "irregular"], ["outlying_value"], ["does_not_fit"])


def run(records, rng):
    """Counts by shape, size and kind. Half of the records are rounded to a tenth of the scale."""
    counts = np.zeros((len(SHAPES), len(SIZES), len(COUNTED)), int)
    for i, j in np.ndindex(counts.shape[:2]):
        y = stats.genextreme.rvs(-SHAPES[i], 50, 10, (records, SIZES[j]), random_state=rng)
        y[::2] = y[::2].round()
        status = bev.fit_gev_grid(xr.DataArray(y, dims=["record", "year"]))["status"]
        counts[i, j] = [status.isin(list(map(STATUSES.index, names))).sum() for names in COUNTED]
    return counts


def rows(counts):
    return [[xi, *(" / ".join(map(str, each)) for each in row)] for xi, row in zip(SHAPES, counts)]
