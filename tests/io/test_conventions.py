"""Objects and files that follow a convention which is easy to misread."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesev as bev
from bayesev.data.units import conversion, units_in
from bayesev.io.stations import as_table_of_durations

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
    assert units_in("flow\uff08m3/s\uff09") == "m3/s"
    assert units_in("lower_cfs") == units_in("level_cfs") == "ft³/s"
    with pytest.raises(bev.InputError, match="cannot be converted"):
        conversion("mm/h", "mm", "rain")


def levels(fit, period=100, at=None):
    return float(bev.return_level(fit, period, at).median())


def monthly(years=50):
    months = pd.date_range("1970", periods=12 * years, freq="MS", name="date")
    return pd.Series(np.random.default_rng(0).gumbel(100, 20, len(months)), months, name="flow")


@pytest.mark.parametrize("first_row", [0, 600, 1950, 2900])
def test_row_numbers_are_no_years_beside_a_column_of_times(first_row):
    table = monthly(8).reset_index()
    record = bev.read_record(table.set_axis(first_row + np.arange(len(table))))
    assert list(bev.block_maxima(record).index) == list(range(1970, 1978))


def daily_file(path, hours=24, **bounds_encoding):
    days = pd.date_range("2000", "2009-12-31")
    wind = np.random.default_rng(0).gumbel(10, 3, len(days))
    ends = np.column_stack([days, days + pd.Timedelta(hours=hours)])
    data = xr.Dataset(
        {"wind": ("time", wind), "time_bnds": (("time", "end"), ends)}, {"time": days}
    )
    encoding = {"time": {"units": "hours since 2000-01-01"}, "time_bnds": bounds_encoding}
    data.to_netcdf(path, encoding=encoding)
    return pd.Series(wind).groupby(days.year).max()


@pytest.mark.parametrize("hours", [24, 18])
@pytest.mark.parametrize("units", ["hours since 2000-01-01", "hours since 1850-01-01"])
def test_bounds_keep_their_own_units_and_may_end_at_the_last_reading(tmp_path, hours, units):
    expected = daily_file(tmp_path / "a.nc", hours, units=units)
    assert bev.block_maxima(tmp_path / "a.nc").to_dict() == expected.to_dict()
    assert bev.block_coverage(tmp_path / "a.nc")["used"].all()


def test_a_model_calendar_keeps_its_dates(tmp_path):
    days = xr.date_range("2080", periods=1800, calendar="360_day", use_cftime=True)
    heat = xr.DataArray(np.arange(1800.0) % 7, {"time": days}, name="heat")
    heat.to_netcdf(tmp_path / "a.nc")
    assert list(bev.read_record(tmp_path / "a.nc").series.index) == list(days)


@pytest.mark.parametrize("label", ["{}-{}", "{}/{:.2}"])
def test_a_split_year_is_named_by_its_end(label):
    ends = [str(year) if "-" in label else str(year)[2:] for year in range(1961, 1991)]
    table = pd.DataFrame(
        {"year": map(label.format, range(1960, 1990), ends), "flow": monthly()[:30].values}
    )
    assert list(bev.read_record(table).series.index) == list(range(1961, 1991))


def test_three_hourly_rain_is_summed_once_or_refused():
    rain = pd.Series(np.arange(8 * 1096) % 5.0, pd.date_range("2000", periods=8 * 1096, freq="3h"))
    totals = {"duration": "1D", "statistic": "sum"}
    found = bev.block_maxima(bev.read_record(rain, units="mm 3h-1"), **totals)
    np.testing.assert_allclose(found, rain.rolling(8).sum().max())
    with pytest.raises(bev.InputError, match="no depth of a step"):
        bev.block_maxima(bev.read_record(rain, units="mm/day", to_units="mm"), **totals)


def test_an_offset_without_units_has_those_that_the_record_had():
    sea = pd.Series(np.linspace(0, 1, 150), range(1950, 2100), name="msl")
    y = sea[:60] + np.random.default_rng(0).gumbel(2, 0.2, 60)
    metres, centimetres = (
        levels(
            bev.fit_gev(bev.read_record(y, units="m", to_units=units), offset=sea, random_seed=1),
            at={"year": 2099},
        )
        for units in ("m", "cm")
    )
    assert centimetres == pytest.approx(100 * metres, rel=0.01)


def test_a_total_of_several_days_is_whole_in_a_running_sum():
    table = pd.DataFrame(
        {"date": pd.date_range("2000", "2002-12-31"), "rain": 1.0, "period of days": 1}
    )
    table.loc[500:502, ["rain", "period of days"]] = [[np.nan, 1], [np.nan, 1], [540, 3]]
    record = bev.read_record(table, "rain")
    assert bev.block_maxima(record, duration="3D", statistic="sum")[2001] == pytest.approx(540)


def test_one_negative_flow_that_recurs_is_a_code():
    flow = monthly().where(np.arange(600) % 97 > 0, -1)
    with pytest.raises(bev.InputError, match="only negative value"):
        bev.block_maxima(flow, minima=True)


def test_the_older_ghcn_layout_loses_its_failed_values():
    days = pd.date_range("2000", "2002-12-31").strftime("%Y%m%d")
    table = pd.DataFrame(
        {"STATION": "GHCND:USC00040741", "DATE": days, "PRCP": np.arange(1096) % 200}
    )
    table["Measurement Flag"] = table["Quality Flag"] = ""
    table.loc[5, ["PRCP", "Quality Flag"]] = 5000, "X"
    assert np.nanmax(bev.read_record(table).values) == 199


def test_a_valid_range_that_hides_many_values_is_told(tmp_path):
    sums = xr.DataArray(np.arange(180.0, 220)[:, None], {"year": range(1980, 2020), "x": [0]})
    sums.assign_attrs(valid_range=[0.0, 200.0]).rename("pr").to_netcdf(tmp_path / "a.nc")
    with pytest.warns(bev.BayesevWarning, match="outside its valid range"):
        bev.read_grid(tmp_path / "a.nc")


def test_months_are_not_taken_for_years():
    record = bev.read_record(monthly(), block="month")
    seasons = {str(m): bev.fit_gev(record, months=[m, m + 1]) for m in (1, 7)}
    region = {"a": record, "b": bev.read_record(monthly()), "c": bev.read_record(2 * monthly())}
    for cause, call in {
        "goes by years": lambda: bev.fit_gev(record, below={300: range(1900, 1950)}),
        "varies within a year": lambda: bev.fit_gev(record, location={"x": np.arange(600) % 7}),
        "only one season": lambda: bev.combine_populations(seasons),
        "different blocks": lambda: bev.fit_gev_region(region),
    }.items():
        with pytest.raises(bev.InputError, match=cause):
            call()


def test_a_life_in_months_follows_a_trend_by_the_year():
    fit = bev.fit_gev(
        bev.read_record(monthly() + np.arange(600) / 2, block="month"), location="year"
    )
    life = bev.predictive_maximum(fit, 25, {"year": [2020] * 12 + [2021] * 12 + [2022]})
    stated = bev.build_report(fit).figures["design_life"]["25"]["0.5"]
    assert stated == pytest.approx(float(life.ppf(0.5)))


def test_a_synthesis_gives_a_proportional_models_change_in_the_observed_units():
    warming = pd.Series(np.linspace(0, 1.5, 60), range(1960, 2020), name="gmst")
    rain = np.exp(0.3 * warming) * monthly()[:60].to_numpy()
    mm, cm = (
        bev.fit_gev(bev.read_record(rain * size, units=units), proportional=warming, random_seed=1)
        for size, units in ((1, "mm"), (0.1, "cm"))
    )
    table = bev.synthesize({"gauge": mm}, {"model": cm}, year=2019, change=-1, period=20)
    assert table["intensity_change"]["model"] == pytest.approx(
        table["intensity_change"]["gauge"], 0.02
    )


@pytest.mark.parametrize("events", [{"start_month": 1}, {"per_year": 3}, {"largest": 3}])
@pytest.mark.parametrize(("units", "size"), [("mm", 1000), ("ft", 1 / 0.3048)])
def test_a_grid_converts_its_offset_once(events, units, size):
    days = pd.date_range("1990", "2019-12-31")
    sea = pd.Series(np.linspace(0, 0.5, 30), range(1990, 2020))
    tide = np.random.default_rng(0).gumbel(1.4, 0.1, len(days)) + sea[days.year].to_numpy()
    grid = xr.DataArray(tide[:, None], {"time": days, "x": [0]}, attrs={"units": "m"})
    plain, other = (
        bev.fit_gev_grid(grid, offset=offset, **events)["return_level"]
        for offset in (sea.rename("msl_m"), (size * sea).rename(f"msl_{units}"))
    )
    np.testing.assert_allclose(other, plain, 1e-3)


def test_a_grid_takes_the_units_of_a_coordinate_and_doubts_an_offset_without_any():
    sea = np.linspace(0, 0.5, 60)
    levels = np.random.default_rng(0).gumbel(2, 0.1, 60) + sea
    grid = xr.DataArray(
        levels[:, None], {"year": range(1960, 2020), "x": [0]}, attrs={"units": "m"}
    )
    stated, unstated = (
        bev.fit_gev_grid(grid.assign_coords(msl=("year", 100 * sea, attrs)), offset="msl")
        for attrs in ({"units": "cm"}, {})
    )
    assert stated["return_level"].sel(quantile=0.5).item() == pytest.approx(2.96, abs=0.2)
    assert unstated["status"].item() in (6, 21)


def test_the_maxima_of_a_packed_grid_are_not_unpacked_again(tmp_path):
    raw = xr.load_dataset(packed(tmp_path / "a.nc", 2000, 120), mask_and_scale=False)["pr"]
    maxima = bev.block_maxima(raw.expand_dims(x=[0, 1]))
    np.testing.assert_allclose(xr.decode_cf(maxima.to_dataset(name="pr"))["pr"], 120)


def test_a_flood_in_a_gap_of_the_gauge_needs_its_thresholds():
    gauge = pd.Series(monthly()[:35].to_numpy(), np.r_[1881:1886, 1991:2021])
    with pytest.raises(bev.InputError, match="years without a flood"):
        bev.fit_gev(gauge, historical=pd.Series({1901: 250.0}))
    assert bev.fit_gev(gauge.drop(2000), historical=pd.Series({2000: 150.0}))


def test_floods_may_all_lack_a_size(tmp_path):
    (tmp_path / "old.csv").write_text("year,flow\n1869,\n1900,\n")
    gauge = pd.Series(monthly()[:30].to_numpy(), range(1991, 2021))
    fit = bev.fit_gev(gauge, historical=tmp_path / "old.csv", below={180: range(1850, 1991)})
    assert bev.build_report(fit).figures["n_historical"] == 2


@pytest.mark.parametrize(
    "text",
    [
        "boys,girls,families\n0,3,11\n1,2,39\n2,1,42\n3,0,14\n",
        "a,b,c,count\n0,0,0,50\n1,1,1,20\n0,1,0,3\n1,0,0,4\n",
        "boys,n\n0,240\n1,510\n2,260\n",
    ],
)
def test_frequencies_are_not_taken_for_counts(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(bev.InputError, match="how often"):
        bev.read_counts(tmp_path / "a.csv")


def test_stations_are_found_by_their_names_in_any_order_of_dimensions():
    flows = ("station", "water_year"), np.arange(75.0).reshape(3, 25)
    ids = "station", [7, 8, 9], {"cf_role": "timeseries_id"}
    data = xr.Dataset({"flow": flows, "station_id": ids}, {"water_year": range(1996, 2021)})
    assert {k: v.values[0] for k, v in bev.read_stations(data).items()} == {7: 0, 8: 25, 9: 50}


def test_a_saved_grid_has_each_cells_own_bounds(tmp_path):
    values = ("year", "lat"), monthly()[:90].to_numpy().reshape(30, 3)
    edges = ("lat", "end"), [[65, 55], [55, 45], [45, 35]]
    coords = {"year": range(1990, 2020), "lat": ("lat", [60, 50, 40], {"bounds": "lat_bnds"})}
    source = xr.Dataset({"tx": values, "lat_bnds": edges}, coords)
    bev.save(bev.fit_gev_grid(source["tx"].sel(lat=[40, 50])), tmp_path / "a.nc", like=source)
    assert xr.load_dataset(tmp_path / "a.nc")["lat_bnds"].values.tolist() == [[45, 35], [55, 45]]


def test_a_lost_reading_of_each_day_is_told():
    times = pd.date_range("1990", "1999-12-31", freq="6h")
    times = times[(times.hour > 0) & ((times.hour != 12) | (times.year < 1995))]
    with pytest.warns(bev.BayesevWarning, match="from 2 to 3 readings a day"):
        bev.block_maxima(pd.Series(np.random.default_rng(0).random(len(times)), times))


def test_an_index_with_hours_gives_the_daily_totals():
    hours = pd.date_range("2000", "2003-12-31 23:00", freq="h")
    y = pd.Series(np.random.default_rng(0).random(len(hours)), hours)
    fields = {name: getattr(hours, name) for name in ("year", "month", "day", "hour")}
    by_parts = y.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(fields)))
    totals = bev.block_maxima(by_parts, duration="24h", statistic="sum")
    np.testing.assert_allclose(totals, y.rolling(24).sum().groupby(hours.year).max())
    with pytest.raises(bev.InputError, match="several sites were mixed"):
        bev.block_maxima(pd.concat([y, 2 * y]))


def test_whole_millimetres_of_a_wet_station_are_not_taken_for_tenths(tmp_path):
    days = pd.date_range("1980", "2009-12-31")
    rain = np.random.default_rng(0).exponential(25, len(days)).round()
    table = pd.DataFrame({"STATION": "IN012070800", "DATE": days, "PRCP": rain})
    table.to_csv(tmp_path / "rain.csv", index=False)
    assert bev.read_record(tmp_path / "rain.csv").units is None
    assert bev.read_record(table.assign(PRCP=10 * rain)).units == "0.1 mm"


def test_a_gsod_file_is_no_ghcn_file():
    days = pd.date_range("2000", "2003-12-31")
    rain = np.random.default_rng(0).exponential(0.2, len(days)).round(2)
    flags = np.where(days.year == 2001, "I", "G")  # I: the station reported no rain data
    columns = {"DATE": days, "PRCP": np.where(flags == "I", 0, rain), "PRCP_ATTRIBUTES": flags}
    record = bev.read_record(pd.DataFrame({"STATION": "72503014732", **columns}), "PRCP")
    assert record.metadata.layout is None


@pytest.mark.parametrize(
    ("name", "seconds"), [(".25h", 900), ("rain_.25h", 900), ("rain.5min", 300), ("P0.5h", 1800)]
)
def test_a_duration_may_start_with_its_decimal_point(stations, name, seconds):
    table = stations.iloc[:, :2].set_axis([name, "24h"], axis=1)
    assert list(as_table_of_durations(table)) == [seconds, 86400]


def test_two_stations_of_one_name_are_refused():
    flows = np.random.default_rng(0).gumbel(100, 20, (30, 3))
    array = xr.DataArray(flows, {"year": np.arange(1980, 2010), "station": ["A", "B", "A"]})
    with pytest.raises(bev.InputError, match="two stations are called A"):
        bev.read_stations(array.to_dataset(name="flow"))


@pytest.mark.parametrize("units", ["kg/m2 s", "kg/m^2 s", "kg/m2.s", "mms-1", "kg/m2/s"])
def test_a_flux_is_a_rate_however_it_is_spelled(units):
    assert conversion(units, "mm/h", "rain")(1) == pytest.approx(3600)


def test_months_in_another_language_are_not_lost(tmp_path):
    months = ["Jan", "Feb", "Mar", "Apr", "Mai", "Jun", "Jul", "Aug", "Sep", "Okt", "Nov", "Dec"]
    table = pd.DataFrame(np.eye(30, 12), pd.RangeIndex(1980, 2010, name="year"), months)
    table.to_csv(tmp_path / "index.csv")
    with pytest.raises(bev.InputError, match="Mai, Okt"):
        bev.read_covariates(tmp_path / "index.csv")


def test_differences_of_temperature_are_scaled_and_not_shifted(tmp_path):
    attrs = {"units": "K", "units_metadata": "temperature: difference"}
    y = np.random.default_rng(0).gumbel(3, 1, (30, 2))
    array = xr.DataArray(y, {"year": np.arange(1980, 2010), "x": [0, 1]}, name="t", attrs=attrs)
    array.to_netcdf(tmp_path / "t.nc")
    np.testing.assert_allclose(bev.read_grid(tmp_path / "t.nc", to_units="degF"), 1.8 * y)
    np.testing.assert_allclose(bev.read_record(array[:, 0], to_units="degF").values, 1.8 * y[:, 0])


def test_a_season_within_a_year_takes_no_start_month():
    with pytest.raises(bev.InputError, match="named by the year of its last"):
        bev.block_maxima(monthly(), start_month=10, months=[10, 11, 12])


def test_a_proportional_change_is_refused_beside_an_offset():
    years = pd.RangeIndex(1950, 2020, name="year")
    warming = pd.Series(np.linspace(0, 1, 70), years, name="warming")
    surge = np.exp(0.4 * warming) * np.random.default_rng(0).gumbel(1, 0.2, 70)
    sea = (5 + 0.3 * warming**2).rename("sea")
    with pytest.raises(bev.InputError, match="take the offset off"):
        bev.fit_gev(surge + sea, offset=sea, proportional=warming)
