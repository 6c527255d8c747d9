import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesev as bev


def test_block_maxima_of_a_dask_array_is_lazy_and_the_same():
    days = pd.date_range("1990-03-01", "2010-12-31")
    values = np.random.default_rng(1).exponential(size=(2, len(days), 3)).astype("float32")
    values[0, 400:460] = np.nan
    array = xr.DataArray(values, {"time": days}, ("y", "time", "x"))
    for options in ({}, {"months": [12, 1, 2], "minima": True}):
        for part in (array, array[:, ::-1]):
            with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed")):
                lazy = bev.block_maxima(part.chunk(time=1000, x=2), **options)
                fitted = bev.fit_gev_grid(lazy, minima=bool(options))
            expected = bev.block_maxima(array, **options)
            xr.testing.assert_identical(lazy.compute(), expected)
            xr.testing.assert_identical(
                fitted.compute(), bev.fit_gev_grid(expected, minima=bool(options))
            )
