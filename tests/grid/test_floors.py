import numpy as np
import xarray as xr
from support import assert_quantiles, gev_sample

import bayesev as bev


def test_a_cells_levels_stop_at_its_floor():
    low = 12 - gev_sample((40, 3), 0.1, 1) + [0, 9, 9]
    array = xr.DataArray(np.maximum(low, 0), dims=["year", "site"]).isel(site=[0, 1])
    result = bev.fit_gev_grid(array, periods=[2, 1e4], minima=True)
    assert (list(result["status"].values), result["return_level"][1, :, 0].max()) == ([0, 15], 0)
    tree = bev.fit_gev(array[:, 0], minima=True, random_seed=1)
    assert_quantiles(bev.return_level(tree, 2), result["return_level"][0, :, 0], 1500)
