"""A record is the same as a file and as a table, wide and long, and in other units."""

import calendar
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures, refusal
from networks import mapped_network, network, with_attrs
from scipy import stats
from support import PLAIN, assert_quantiles, codes_of, extremes_of, gev_sample

import bayesev as bev

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
YEARS = pd.RangeIndex(1981, 2021, name="year")
DAYS = pd.date_range("1991", "2020-12-31", name="date")
SAVED = {
    "table": None,
    "csv": {},
    "european": {"sep": ";", "decimal": ",", "lineterminator": "\r\n", "encoding": "cp1252"},
    "tabs": {"sep": "\t", "encoding": "utf-16"},
}


@pytest.fixture(params=SAVED)
def saved(request, tmp_path):
    def save(table):
        if SAVED[request.param] is None:
            return table
        table.to_csv(tmp_path / "table.csv", index=False, **SAVED[request.param])
        return tmp_path / "table.csv"

    return save


def median_of(fit, **options):
    return bev.return_level(fit, 100, **options).median(["chain", "draw"]).to_numpy()


def long_form(wide, role):
    return wide.stack().rename_axis(["year", role]).rename("rain").reset_index()


def in_inches(wide):
    table = long_form(wide, "station").assign(units="mm")
    is_other = table["station"] == "s1"
    return table.assign(rain=table["rain"].mask(is_other, table["rain"] / 25.4)).assign(
        units=np.where(is_other, "in", "mm")
    )


@pytest.mark.parametrize(
    "layout",
    [
        lambda wide: wide.add_suffix(" (mm)").reset_index(),
        lambda wide: (wide / 10).add_suffix(" [cm]").reset_index(),
        lambda wide: long_form(wide, "station").assign(units="mm"),
        lambda wide: wide.T.rename_axis("gauge").reset_index().assign(units="mm"),
        in_inches,
    ],
    ids=["wide", "wide in cm", "long", "years as columns", "mixed units"],
)
def test_stations_are_the_same_in_every_layout(layout, saved):
    wide = network(1).round(1)
    stations = bev.read_stations(saved(layout(wide)), to_units="mm")
    found = pd.DataFrame({name: record.series for name, record in stations.items()})
    pd.testing.assert_frame_equal(found, wide, check_names=False, check_index_type=False)


def test_months_may_be_the_columns(saved):
    values = np.random.default_rng(1).gamma(2, 40, (40, 12)).round(1)
    wide = pd.DataFrame(values, YEARS, calendar.month_abbr[1:]).assign(Annual=values.sum(axis=1))
    found = bev.block_maxima(bev.read_record(saved(wide.reset_index())))
    assert found.tolist() == values.max(axis=1).tolist()


@pytest.mark.parametrize("layout", ["depths", "litres", "long"])
def test_durations_are_the_same_in_every_layout(layout, saved):
    minutes = np.array([10, 60, 360])
    noise = np.random.default_rng(1).lognormal(0, 0.05, (40, 3))
    depths = pd.DataFrame(np.outer(gev_sample(40, 0, 1), minutes**0.3) * noise, YEARS, minutes)
    table = {
        "depths": depths.add_suffix("min (mm)").reset_index().assign(**{"24h (mm)": np.nan}),
        "litres": (depths / minutes / 60 * 1e4).add_suffix("min (l/s/ha)").reset_index(),
        "long": long_form(depths, "duration_min").rename(columns={"rain": "depth_mm"}),
    }[layout]
    fit = bev.fit_durations(bev.read_durations(saved(table)), draws=50, sliding=False)
    assert fit.observed_data["y"].transpose(..., "duration").to_numpy() == pytest.approx(
        depths.to_numpy()
    )


def test_a_position_counts_empty_columns(read):
    assert read("year,,rain,gust\n1975,,55,99\n1976,,90,98\n", column=3).quantity == "rain"


def test_history_is_converted_and_may_have_one_bound(read, tmp_path):
    (floods := tmp_path / "old.csv").write_text("year,lower (cm)\n1900,2500\n")
    (periods := tmp_path / "periods.csv").write_text("first,last,level (mm)\n1890,1950,20000\n")
    text = pd.Series(gev_sample(40, 0, 1), YEARS, name="level (m)").to_csv()
    extremes = extremes_of(read(text, historical=floods, thresholds=periods, to_units="cm"))
    assert extremes.bounds[:, 0] == pytest.approx([2500, np.inf])
    assert extremes.censored_years.unique() == pytest.approx([2000])
    assert extremes.values[1981] == pytest.approx(100 * gev_sample(40, 0, 1)[0])


def test_units_that_cannot_be_converted_stop_the_fit(read):
    with pytest.raises(bev.InputError, match="cannot be converted to K"):
        read("year,flow (cfs)\n1950,3\n1951,4\n", to_units="K")
    with pytest.raises(bev.InputError, match="not stated"):
        read("year,flow\n1950,3\n1951,4\n", to_units="cfs")


def test_an_offset_is_converted():
    rise = pd.Series(np.linspace(0, 4, 40), YEARS, name="msl")
    y = with_attrs(rise + gev_sample(40, 0, 1), units="m")
    offsets = rise, with_attrs(1000 * rise, units="mm")
    one, other = (bev.fit_gev(y, offset=each, random_seed=1) for each in offsets)
    np.testing.assert_allclose(one.posterior["tau"], other.posterior["tau"], 1e-6)


@pytest.mark.parametrize(
    ("units", "other", "factor", "shift"), [("mm", "cm", 0.1, 0), ("degC", "K", 1, 273.15)]
)
def test_a_region_and_its_prior_do_not_depend_on_the_units(units, other, factor, shift):
    table, places = mapped_network(1, 12, 40)
    tables = with_attrs(table.copy(), units=units), with_attrs(factor * table + shift, units=other)
    fits = [bev.fit_gev_region(each.iloc[:, 1:], places, random_seed=1) for each in tables]
    np.testing.assert_allclose((median_of(fits[1]) - shift) / factor, median_of(fits[0]), 0.01)
    priors = [bev.regional_prior(fit, places.iloc[:1]) for fit in fits]
    sites = [bev.fit_gev(tables[0]["s0"], prior, random_seed=1) for prior in priors]
    assert median_of(sites[1]) == pytest.approx(median_of(sites[0]), rel=0.02)


def test_populations_are_converted():
    def fit(seed, factor, units):
        y = with_attrs(pd.Series(factor * gev_sample(40, 0.1, seed), YEARS), units=units)
        return bev.fit_gev(y, random_seed=1)

    others = fit(2, 1, "m³/s"), fit(2, 1000, "l/s")
    both = [bev.combine_populations({"a": fit(1, 1, "m3/s"), "b": each}) for each in others]
    assert median_of(both[1]) == pytest.approx(median_of(both[0]), rel=1e-4)


@pytest.mark.parametrize("storage", ["scipy", "h5netcdf", "zarr"])
def test_a_grid_is_masked_and_converted_whatever_its_storage(storage, tmp_path):
    values = 273.15 + gev_sample(80, 0, 1).reshape(40, 2)
    attrs = {"units": "K", "valid_range": [200.0, 350.0]}
    data = xr.DataArray(
        np.where(values == values.max(), 400, values), {"year": YEARS}, ["year", "x"]
    )
    data = data.assign_attrs(attrs).to_dataset(name="tx")
    path = tmp_path / "grid"
    data.to_zarr(path, consolidated=False) if storage == "zarr" else data.to_netcdf(
        path, engine=storage
    )
    expected = np.where(values == values.max(), np.nan, values - 273.15)
    np.testing.assert_allclose(bev.read_grid(path, to_units="degC"), expected)
    result = bev.fit_gev_grid(path)
    kinds = [result[name].units_metadata for name in ("return_level", "tau")]
    assert kinds == ["temperature: on_scale", "temperature: difference"]


def test_a_station_and_a_covariate_may_be_netcdf(tmp_path):
    table = network(1).rename_axis(columns="place")
    xr.DataArray(table, name="rain").to_netcdf(tmp_path / "rain.nc")
    xr.DataArray(table["s2"], name="index").to_netcdf(tmp_path / "index.nc")
    record = bev.read_record(tmp_path / "rain.nc", where="place=s1")
    assert record.values.tolist() == table["s1"].tolist()
    assert bev.read_covariates(tmp_path / "index.nc")["index"].tolist() == table["s2"].tolist()


def test_descriptors_are_screened_and_a_wide_one_is_logged():
    table, places = mapped_network(1, 20, 40)
    places["area"] = np.random.default_rng(1).permutation(np.geomspace(5, 5000, 20))
    flows = table * places["area"] ** 0.8
    fits = [
        bev.fit_gev_region(flows, places, [name], random_seed=1) for name in ("area", "log(area)")
    ]
    assert "log_descriptor" in codes_of(fits[0])
    levels = [median_of(bev.predict_sites(fit, places[:2], random_seed=1)) for fit in fits]
    np.testing.assert_allclose(*levels)
    places.loc["s3", "height"] = -999.9
    with pytest.raises(bev.InputError, match=r"height has -999\.9"):
        bev.fit_gev_region(flows, places, ["height"])


def test_stations_match_without_their_leading_zeros_and_by_any_column():
    table, places = mapped_network(1, 6, 40)
    table.columns = [f"{number:04}" for number in range(1, 7)]
    places = places.reset_index(drop=True).assign(name=list("abcdef"), station=range(1, 7))
    fit = bev.fit_gev_region(table, places[::-1], draws=50)
    assert fit["places"]["x"].to_numpy().tolist() == places["x"].tolist()


@pytest.mark.parametrize("name", ["datum", "expver", "time_series_id"])
def test_a_change_of_meaning_stops_the_fit_and_the_advice_keeps_the_longer_part(name, tmp_path):
    table = pd.DataFrame({"level_m": gev_sample(40, 0, 1), name: [5] * 8 + [1] * 32}, YEARS)
    table.to_csv(path := tmp_path / "sea.csv")
    where = re.search('--where "(.*?)"', refusal("gev", path, "--column", "level_m"))[1]
    assert figures("gev", path, "--column", "level_m", "--where", where)["n"] == 32


def test_regulated_peaks_among_natural_ones_stop_the_fit(read):
    rows = [f"{year}-03-01,{year},{'6' * (year > 2010)}\n" for year in YEARS]
    text = "peak_dt,peak_va,peak_cd\n" + "".join(rows)
    with pytest.raises(bev.InputError, match="10 peaks"):
        read(text)
    remedies = {"drop_codes": "6"}, {"where": "year>=2011"}, {"where": "peak_cd=*"}
    assert [read(text, **each).series.count() for each in remedies] == [30, 10, 40]


def test_a_total_of_several_days_bounds_its_year():
    table = pd.DataFrame({"rain": np.random.default_rng(1).exponential(5, len(DAYS))}, DAYS)
    table["days_accumulated"] = 1
    table.loc["2000-05-05"] = 300, 3
    extremes = extremes_of(bev.read_record(table, "rain"))
    assert extremes.bounds[:, extremes.values.index == 2000].ravel().tolist() == [100, 300]


@pytest.mark.parametrize("fit", [bev.fit_gev, bev.fit_peaks])
def test_one_kind_of_event_has_all_the_time_observed(fit):
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"gust": rng.exponential(3, len(DAYS))}, DAYS)
    table["direction"] = rng.integers(360, size=len(DAYS))
    record = bev.read_record(table, "gust", events_where="direction>=350 or direction<10")
    levels = bev.return_level(fit(record, random_seed=1), 2)
    truth = -3 * np.log(np.log(2) / (365.25 * 20 / 360))
    assert abs(levels.median() - truth) < 4 * levels.std() < 4


def test_an_annual_extreme_of_another_kind_censors_ours():
    table = pd.DataFrame({"flow": gev_sample(40, 0, 1), "type": ["rain", "snow"] * 20}, YEARS)
    fit = bev.fit_gev(bev.read_record(table, events_where="type=rain"), random_seed=1, **PLAIN)
    bounds = pd.DataFrame(
        {"lower": table["flow"].where(table["type"] == "rain"), "upper": table["flow"]}
    )
    expected = bev.fit_gev(bounds, random_seed=2, **PLAIN).posterior["mu"]
    assert_quantiles(fit.posterior["mu"], np.quantile(expected, [0.025, 0.5, 0.975]), 1500)


@pytest.mark.parametrize(
    "where", ["year!=1990-1999", "year=>1990", "flag!=A and year>1990", "level!=3..5", "year!=199x"]
)
def test_a_condition_that_is_not_understood_is_refused(where):
    table = pd.DataFrame({"level": gev_sample(40, 0, 1), "flag": "A"}, YEARS)
    with pytest.raises(bev.InputError, match=r"cannot understand|takes a column"):
        bev.read_record(table, "level", where=where)


def test_random_flags_seldom_stop_a_record():
    rng, stops = np.random.default_rng(1), 0
    for _ in range(60):
        flags = rng.choice(list("ABCD"), 1000, p=[0.85, 0.1, 0.04, 0.01])
        try:
            bev.read_record(
                pd.DataFrame({"rain": rng.weibull(0.7, 1000), "flag": flags}, DAYS[:1000])
            )
        except bev.InputError:
            stops += 1
    assert stops <= stats.binom.isf(1e-4, 60, 0.003)


def test_a_copied_depth_stops_idf_curves():
    depths = pd.DataFrame(np.outer(gev_sample(40, 0, 1), [1, 2, 5]), YEARS, ["15min", "1h", "24h"])
    depths.loc[1990] = 60
    with pytest.raises(bev.InputError, match="1990 has the same depth"):
        bev.fit_durations(depths)
    assert bev.fit_durations(depths, suspects="drop", draws=50).observed_data["y"].count() == 39 * 3


def test_years_that_start_at_their_stamps_are_asked_about():
    index = pd.Series(np.random.default_rng(1).normal(size=41), range(1980, 2021), name="nao")
    y = pd.Series(
        gev_sample(40, 0, 1) + 5 * index.to_numpy()[1:],
        pd.date_range("1980-07", periods=40, freq="YS-JUL"),
    )
    with pytest.raises(bev.InputError, match="start_month=7"):
        bev.fit_gev(y, location=index)
    slope = bev.fit_gev(y, location=index, start_month=7).posterior["location_slope"]
    assert abs(slope.mean() - 5) < 4 * slope.std()


def test_days_of_the_month_are_never_taken_for_days_of_the_year(tmp_path):
    days = pd.date_range("1990", "2009-12-31")
    heat = pd.Series(np.random.default_rng(0).normal(150, 50, len(days)).round(), days)
    wide = heat.set_axis([days.year, days.day, days.month]).unstack().fillna(-999)
    wide.to_csv(tmp_path / "bare.csv", header=False)
    with pytest.raises(bev.InputError, match="days of the month"):
        bev.read_record(tmp_path / "bare.csv", column="9", sep=",")
    named = wide.rename(columns=lambda month: f"{pd.Timestamp(2000, month, 1):%b}")
    named.rename_axis(["year", "day"]).to_csv(tmp_path / "named.csv")
    maxima = bev.block_maxima(bev.read_record(tmp_path / "named.csv", missing=-999))
    np.testing.assert_array_equal(maxima, heat.groupby(days.year).max())


def test_lines_about_the_station_can_be_said_to_be_no_header(tmp_path):
    rows = [f"{year} 4 24 {year % 7}.5" for year in range(1960, 1990)]
    (tmp_path / "tide.txt").write_text("\n".join(["_STATION Fjord", "_UNIT cm", *rows]))
    with pytest.raises(bev.InputError, match="header=False"):
        bev.read_record(tmp_path / "tide.txt")
    assert len(bev.read_record(tmp_path / "tide.txt", header=False, column="4")) == 30
