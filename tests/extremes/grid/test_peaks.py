import numpy as np
import pytest
import xarray as xr
from commands import run
from rainfall import DAYS, changed, rain, storms
from support import assert_quantiles

import bayesev as bev


def test_low_peaks_that_reach_the_floor_get_no_numbers():
    flow = rain(7).ewm(30).mean().to_numpy()[:, None] + [-0.6, 1]
    array = xr.DataArray(flow.clip(0), {"time": DAYS}, ["time", "x"], attrs={"units": "m3 s-1"})
    result = bev.fit_gev_grid(bev.find_peaks(array, per_year=3, minima=True), minima=True)
    assert result["status"].values[0] == 17
    assert result["xi"].isnull().any("quantile").values.tolist() == [True, False]


def test_a_grid_of_peaks(tmp_path):
    cells = np.c_[rain(8), storms(8), np.zeros(len(DAYS)), np.full(len(DAYS), np.nan)]
    array = xr.DataArray(cells, {"time": DAYS}, ["time", "x"], name="rain")
    result = bev.fit_gev_grid(bev.find_peaks(array, per_year=3), periods=[1.01, 100])
    assert (result["status"].values.tolist(), result["n"].values[0]) == ([16, 16, 3, 1], 144)
    assert result["return_level"][0].isnull().all()
    for i in range(2):
        tree = bev.fit_peaks(bev.find_peaks(array[:, i], per_year=3), float(result["threshold"][i]))
        assert_quantiles(bev.return_level(tree, 100), result["return_level"][1, :, i], 2000)
    lazy = bev.find_peaks(array.chunk(time=999, x=1), per_year=3)
    xr.testing.assert_equal(bev.fit_gev_grid(lazy, periods=[1.01, 100]).compute(), result)
    with pytest.raises(bev.InputError, match="have changed"):
        bev.fit_gev_grid(changed(bev.find_peaks(array, per_year=3)))
    summers = array.where((array["time.month"] < 4) | (array["x"] == 0))[:, :2]
    assert bev.fit_gev_grid(bev.find_peaks(summers, per_year=3))["status"].values.tolist() == [0, 1]
    array.to_netcdf(tmp_path / "in.nc")
    assert run("grid", tmp_path / "in.nc", tmp_path / "o.nc", "--peaks-per-year", 3).exit_code == 0
    assert xr.load_dataset(tmp_path / "o.nc")["xi"].equals(result["xi"])
