"""Objects and files that follow a convention which is easy to misread."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesev as bev
from bayesev.data.units import conversion, units_in

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")


def packed(path, first_year, top):
    days = pd.date_range(str(first_year), f"{first_year + 2}-12-31")
    rain = np.where(days.dayofyear == 100, top, days.day % 7.0)
    attrs = {"units": "mm", "valid_range": np.array([0, 32000], "int16")}
    encoding = {"pr": {"dtype": "int16", "scale_factor": top / 32000, "_FillValue": -32768}}
    xr.Dataset({"pr": ("time", rain, attrs)}, {"time": days}).to_netcdf(path, encoding=encoding)
    return path


def test_joined_files_keep_the_values_that_the_first_ones_packing_could_not_hold(tmp_path):
    files = packed(tmp_path / "a.nc", 2000, 50), packed(tmp_path / "b.nc", 2003, 120)
    joined = xr.concat([xr.load_dataset(file)["pr"] for file in files], "time")
    np.testing.assert_allclose(bev.block_maxima(joined), [50] * 3 + [120] * 3)


def test_an_array_that_was_not_decoded_is_unpacked(tmp_path):
    raw = xr.load_dataset(packed(tmp_path / "a.nc", 2000, 120), mask_and_scale=False)["pr"]
    np.testing.assert_allclose(bev.block_maxima(raw), 120)


def test_files_that_list_their_stations_in_another_order_are_refused(tmp_path):
    for year, names in ((2000, ["A", "B"]), (2003, ["B", "A"])):
        days = pd.date_range(str(year), f"{year + 2}-12-31")
        ids = ("station", names, {"cf_role": "timeseries_id"})
        flows = ("time", "station"), np.random.default_rng(year).random((len(days), 2))
        xr.Dataset({"q": flows, "name": ids}, {"time": days}).to_netcdf(tmp_path / f"{year}.nc")
    with pytest.raises(bev.InputError, match="other stations"):
        bev.read_grid(sorted(tmp_path.glob("*.nc")))


@pytest.mark.parametrize("day", ["2002-04-07", "2002-10-27"])
def test_summer_time_changes_no_running_sum(day):
    rain = pd.Series(0.1, pd.date_range("2001", "2004", freq="h", tz="UTC"))
    rain[f"{day} 04:00" : f"{day} 09:00"] = 20
    local = rain.tz_convert("America/New_York")
    assert bev.block_maxima(local, duration="6h", statistic="sum")[2002] == pytest.approx(120)


def test_a_fiscal_year_is_named_by_its_end():
    y = pd.Series(np.arange(30.0) % 7, pd.period_range("1991", periods=30, freq="Y-JUN"))
    assert bev.read_record(y).times.years()[0] == 1991


def test_an_index_of_years_months_and_days_gives_the_maxima():
    days = pd.date_range("2000", "2005-12-31")
    y = pd.Series(np.random.default_rng(0).random(len(days)), days)
    parts = pd.MultiIndex.from_arrays(
        [days.year, days.month, days.day], names=["year", "month", "day"]
    )
    np.testing.assert_array_equal(bev.block_maxima(y.set_axis(parts)), y.groupby(days.year).max())
    with pytest.raises(bev.InputError, match="water years"):
        bev.block_maxima(y.set_axis(parts.set_names("water_year", level=0)))


def test_units_are_read_as_hydrologists_write_them():
    assert conversion("Mm3/d", "m3/s", "flow")(10) == pytest.approx(1e7 / 86400)
    assert units_in("lower_cfs") == units_in("level_cfs") == "ft³/s"
    with pytest.raises(bev.InputError, match="cannot be converted"):
        conversion("mm/h", "mm", "rain")
