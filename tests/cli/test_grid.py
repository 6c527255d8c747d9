import numpy as np
import pytest
import xarray as xr
from commands import run

import bayesev as bev


@pytest.fixture(scope="module")
def data():
    """Daily model output: a whole cell, an empty one, and one with a spell of fill values."""
    times = xr.date_range("2100-07-01", "2121", freq="D", calendar="360_day", inclusive="left")
    values = np.random.default_rng(1).normal(size=(len(times), 3))
    values[:, 1], values[200:400, 2] = np.nan, 1e20
    data = xr.Dataset(
        {"tas": (("time", "x"), values, {"units": "K"}), "pr": (("time", "x"), values)},
        {"time": times},
    )
    return data


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    """Holds the data as in.nc, and the command's fit of them as out.nc."""
    folder = tmp_path_factory.mktemp("daily")
    data.to_netcdf(folder / "in.nc", encoding={"tas": {"_FillValue": -9999.0}})
    assert run("grid", folder / "in.nc", folder / "out.nc", "--variable", "tas").exit_code == 0
    return folder


def test_a_file_of_several_variables_is_refused_with_the_choices(folder, tmp_path):
    assert "tas, pr" in run("grid", folder / "in.nc", tmp_path / "out.nc").stderr


def test_whole_years_and_high_partial_ones_are_counted(folder):
    assert xr.load_dataset(folder / "out.nc")["n"].values.tolist()[:2] == [21, 0]


def test_daily_output_is_fitted_by_its_annual_maxima(data, folder):
    result = xr.load_dataset(folder / "out.nc")
    maxima = data["tas"].values[180:, 0].reshape(20, 360).max(axis=1)
    assert result["xi_mle"][0].item() == pytest.approx(
        bev.gev_mle(bev.read_record(data["tas"][:, 0])).xi
    )
    np.testing.assert_array_equal(bev.block_maxima(data["tas"][:, :2])[1:, 0], maxima)


def test_an_interrupted_run_leaves_the_old_output(folder, monkeypatch):
    def interrupted(self, **options):
        raise KeyboardInterrupt

    before = xr.load_dataset(folder / "out.nc")
    monkeypatch.setattr(xr.Dataset, "to_netcdf", interrupted)
    assert run("grid", folder / "in.nc", folder / "out.nc", "--variable", "pr").exit_code != 0
    xr.testing.assert_identical(xr.load_dataset(folder / "out.nc"), before)
    assert len(list(folder.iterdir())) == 2
