import numpy as np
import pytest
import xarray as xr

import bayesev as bev
from bayesev.core.errors import BayesevWarning
from bayesev.data.cf_attributes import stated_extremes

VALUES = np.random.default_rng(1).gumbel(20, 2, (30, 2))
NOLEAP = {"units": "days since 1950-01-01", "calendar": "noleap"}


def annual(time_attrs=NOLEAP, **attrs):
    times = "time", 365.0 * np.arange(1, 31), time_attrs
    return xr.Dataset({"v": (("time", "x"), VALUES, attrs)}, {"time": times})


@pytest.mark.parametrize(
    ("methods", "extremes"),
    [
        ("time: minimum within days time: maximum over days", "maxima"),
        ("time: minimum within days time: mean over days", None),
        ("area: time: Minimum (comment: time: mean)", "minima"),
        ("time: maximum area: minimum", "maxima"),
    ],
)
def test_the_last_method_over_time_decides(methods, extremes):
    assert stated_extremes(annual(cell_methods=methods)["v"], "time") == extremes


@pytest.fixture
def minima(tmp_path):
    annual(cell_methods="time: minimum").to_netcdf(tmp_path / "grid.nc")
    annual(cell_methods="time: minimum").isel(x=0).to_netcdf(tmp_path / "site.nc")
    return tmp_path


def test_a_grid_of_minima_is_not_fitted_as_maxima(minima):
    with pytest.raises(bev.InputError, match="cell_methods"):
        bev.fit_gev_grid(bev.read_grid(minima / "grid.nc"))


def test_a_grid_of_minima_is_fitted_as_minima(minima):
    assert bev.fit_gev_grid(bev.read_grid(minima / "grid.nc"), minima=True).attrs["minima"]


def test_a_sites_minima_are_not_fitted_as_maxima(minima):
    with pytest.raises(bev.InputError, match="holds minima"):
        bev.fit_gev(minima / "site.nc")


def test_methods_that_may_be_stale_only_warn():
    with pytest.warns(BayesevWarning, match="cell_methods"):
        bev.fit_gev_grid(annual(cell_methods="time: minimum")["v"], "time")


@pytest.fixture
def climatology():
    data = annual(NOLEAP | {"climatology": "span"})
    return data.assign(span=(("time", "nv"), data["time"].values[:, None] + [-365, 0]))


def test_climatological_bounds_date_a_grid(climatology, tmp_path):
    climatology.to_netcdf(tmp_path / "grid.nc")
    assert bev.read_grid(tmp_path / "grid.nc")["year"][0] == 1950


def test_climatological_bounds_date_a_decoded_site(climatology):
    assert bev.read_record(xr.decode_cf(climatology.isel(x=0))).dates.years()[0] == 1950
