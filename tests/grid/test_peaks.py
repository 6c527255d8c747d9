import numpy as np
import pytest
import xarray as xr
from commands import run
from rainfall import DAYS, changed, rain, storms
from support import assert_quantiles

import bayesev as bev


def test_low_peaks_that_reach_the_floor_give_way_to_the_annual_minima():
    flow = rain(7).ewm(30).mean().to_numpy()[:, None] + [-0.6, 1]
    array = xr.DataArray(flow.clip(0), {"time": DAYS}, ["time", "x"], attrs={"units": "m3 s-1"})
    result = bev.fit_gev_grid(bev.find_peaks(array, per_year=3, minima=True), minima=True)
    assert result["status"].values[0] == 18
    annual = bev.fit_gev_grid(bev.block_maxima(array, minima=True), minima=True)
    np.testing.assert_allclose(result["return_level"][..., 0], annual["return_level"][..., 0])


@pytest.fixture(scope="module")
def array():
    cells = np.c_[rain(8), storms(8), np.zeros(len(DAYS)), np.full(len(DAYS), np.nan)]
    return xr.DataArray(cells, {"time": DAYS}, ["time", "x"], name="rain")


@pytest.fixture(scope="module")
def result(array):
    return bev.fit_gev_grid(bev.find_peaks(array, per_year=3), periods=[1.01, 100])


def test_each_cell_has_its_status_and_count(result):
    assert (result["status"].values.tolist(), result["n"].values[0]) == ([16, 16, 3, 1], 144)


def test_a_level_under_the_threshold_is_missing(result):
    assert result["return_level"][0].isnull().all()


@pytest.mark.parametrize("i", range(2))
def test_a_cell_agrees_with_the_single_fit(i, array, result):
    tree = bev.fit_peaks(bev.find_peaks(array[:, i], per_year=3), float(result["threshold"][i]))
    assert_quantiles(bev.return_level(tree, 100), result["return_level"][1, :, i], 2000)


def test_chunks_change_nothing(array, result):
    lazy = bev.find_peaks(array.chunk(time=999, x=1), per_year=3)
    xr.testing.assert_equal(bev.fit_gev_grid(lazy, periods=[1.01, 100]).compute(), result)


def test_peaks_that_were_changed_are_refused(array):
    with pytest.raises(bev.InputError, match="have changed"):
        bev.fit_gev_grid(changed(bev.find_peaks(array, per_year=3)))


def test_a_cell_with_only_one_season_counts_as_empty(array):
    summers = array.where((array["time.month"] < 4) | (array["x"] == 0))[:, :2]
    assert bev.fit_gev_grid(bev.find_peaks(summers, per_year=3))["status"].values.tolist() == [0, 1]


def test_the_command_agrees_with_the_library(array, result, tmp_path):
    array.to_netcdf(tmp_path / "in.nc")
    assert run("grid", tmp_path / "in.nc", tmp_path / "o.nc", "--peaks-per-year", 3).exit_code == 0
    assert xr.load_dataset(tmp_path / "o.nc")["xi"].equals(result["xi"])
