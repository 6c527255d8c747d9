import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures, refusal, run
from networks import mapped_network, network

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Four daily series in `daily`; in `mixed`, two of them as the maxima of water years."""
    root = tmp_path_factory.mktemp("folders")
    days, rng = pd.date_range("1980-10-01", "2010-09-30", name="date"), np.random.default_rng(1)
    storms = rng.exponential(size=len(days)) * (days.month > 9)
    for kind in ("daily", "mixed"):
        (folder := root / kind).mkdir()
        for i, site in enumerate("abcd"):
            noise = np.random.default_rng(i).exponential(0.5, len(days))
            series = pd.Series(10 + storms + noise, days, name="level").round(3)
            annual = kind == "mixed" and i < 2
            (bev.block_maxima(series, 10) if annual else series).to_csv(folder / f"{site}.csv")
    return root


@pytest.fixture(scope="module")
def daily_figures(folders):
    return figures("region", folders / "daily", "--start-month", 10)


def test_a_folder_may_mix_daily_and_annual_files(folders, daily_figures):
    assert (
        figures("region", folders / "mixed", "--start-month", 10)["sites"] == daily_figures["sites"]
    )


def test_a_mixed_folder_needs_its_start_month(folders):
    assert "may not start in the same month" in run("region", folders / "mixed").output


def test_a_folder_agrees_with_its_records_in_the_library(folders, daily_figures):
    records = {p.stem: bev.read_record(p, start_month=10) for p in (folders / "daily").iterdir()}
    assert bev.fit_gev_region(records).dependence == pytest.approx(daily_figures["dependence"])


@pytest.fixture(scope="module")
def numbered():
    return network(6).round(1).rename(columns=lambda name: f"0012{name[1]}")


@pytest.mark.slow
def test_numbered_stations_keep_their_names_however_pandas_saves_them(numbered, tmp_path):
    sites = []
    for table in (numbered, numbered.rename_axis(None), numbered.reset_index()):
        table.to_csv(tmp_path / "wide.csv")
        sites.append(figures("region", tmp_path / "wide.csv")["sites"])
    assert list(sites[0]) == list(numbered)
    assert sites[0] == sites[1] == sites[2]


def test_an_option_that_suits_no_station_is_named_once(numbered, tmp_path):
    numbered.reset_index().to_csv(tmp_path / "wide.csv")
    assert run("region", tmp_path / "wide.csv", "--months", 6).output.count("--months") == 1


def test_a_row_without_a_station_is_refused_by_its_line(numbered, tmp_path):
    long = numbered.melt(var_name="station", ignore_index=False)
    long.iloc[5, 0] = ""
    long.to_csv(tmp_path / "long.csv")
    assert "line 7 has no station" in run("region", tmp_path / "long.csv").output


LAYOUTS = ["wide.csv", "long.csv", "folder"]


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    """The table for each layout of one network with two bad stations."""
    tmp_path = tmp_path_factory.mktemp("layouts")
    table = network(6).round(1).astype(object)
    table.iloc[3, 4], table.iloc[7, 5] = -9999, "broken"
    table.to_csv(tmp_path / "wide.csv")
    long = table.melt(var_name="station", value_name="rain", ignore_index=False)
    long.assign(lon=long["station"].str[1].astype(int), lat=50.0).to_csv(tmp_path / "long.csv")
    (tmp_path / "folder").mkdir()
    for site in table:
        table[site].to_csv(tmp_path / "folder" / f"{site}.csv")
    tables = {}
    for name in LAYOUTS:
        files = "--csv", tmp_path / "out.csv", "--ignore-coordinates"
        assert run("region", tmp_path / name, *files).exit_code == 0
        tables[name] = pd.read_csv(tmp_path / "out.csv", index_col=0).sort_index()
    return tables


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_station_is_passed_over_with_a_note(layout, outputs):
    table = outputs[layout]
    assert "-9999" in table.loc["s4", "notes"]
    assert "'broken'" in table.loc["s5", "notes"]
    assert table["level_100_pooled"].count() == 4


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_every_layout_gives_the_same_levels(layout, outputs):
    pd.testing.assert_frame_equal(
        outputs["wide.csv"].filter(like="level"), outputs[layout].filter(like="level")
    )


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """The start of a command for a network across the date line, in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    table, places = mapped_network(1, 10, slope=0.01)
    places = places.assign(lon=(358 + places["x"] / 25) % 360 - 180, lat=places["y"] / 25 - 19)
    places = places.drop(columns=["x", "y"]).rename_axis("station")
    table.to_csv("rain.csv")
    places.assign(name="<Suva>").to_csv("places.csv")
    places[:2].set_axis(["dam", "town"]).rename_axis("name").to_csv("new.csv")
    grid = {"lat": [-18.0, -17.0], "lon": [179.0, 180.0, -179.0]}
    xr.Dataset({"height": (("lat", "lon"), [[10, 20, 30], [40, 50, np.nan]])}, grid).to_netcdf(
        "g.nc"
    )
    return "region", "rain.csv", "--coordinates", "places.csv", "--descriptors", "height"


@pytest.mark.slow
def test_the_page_has_maps_and_a_curve_for_each_named_station(mapped):
    assert run(*mapped, "--location", "year", "--out", "page.html").exit_code == 0
    page = Path("page.html").read_text("utf-8")
    assert "<h2>Maps" in page
    assert len(re.findall(r"<div>&lt;Suva&gt; \(s\d\)<svg", page)) == 10
    assert "On average, the location changes by" in page


def test_a_long_tables_own_coordinates_are_used(mapped):
    long = pd.read_csv("rain.csv").melt("year", var_name="station", value_name="rain")
    long.merge(pd.read_csv("places.csv")[["station", "lon", "lat"]]).to_csv("long.csv", index=False)
    one, other = figures("region", "long.csv"), figures(*mapped[:4])
    assert one["xi_mean"] == pytest.approx(other["xi_mean"])


@pytest.mark.slow
def test_places_with_no_gauge_get_their_own_page(mapped):
    found = figures(*mapped, "--predict", "new.csv", "--out", "page.html", "--save", "new.nc")
    assert list(found["places"]) == ["dam", "town"]
    assert figures("report", "new.nc")["places"] == found["places"]


@pytest.mark.slow
def test_a_grid_is_predicted_where_it_has_its_descriptors(mapped):
    assert len(figures(*mapped, "--predict", "g.nc", "--out", "page.html")["places"]) == 5


def test_an_input_is_not_overwritten(mapped):
    assert "it is the input" in refusal(*mapped, "--predict", "new.csv", "--csv", "new.csv")


@pytest.mark.slow
def test_a_proportional_trend_changes_each_sites_event_by_its_own_slope(mapped):
    question = "--proportional", "year", "--versus", 1990, "--event-year", 2020, "--leave-out", 2020
    for site in figures(*mapped, *question, "--csv", "a.csv", "--out", "a.html")["sites"].values():
        assert site["years"] == 39
    table = pd.read_csv("a.csv")
    expected = 100 * np.expm1(30 * table["proportional_slope_year"])
    assert table["percent_change"].values == pytest.approx(expected.values)


def test_several_climates_are_set_side_by_side(mapped):
    early, late = figures(*mapped, "--proportional", "year", "--at", "1990,2020")["climates"]
    assert early["sites"]["s0"]["level_100_pooled"] < late["sites"]["s0"]["level_100_pooled"]


@pytest.fixture
def intensities(tmp_path):
    years, rng = pd.RangeIndex(1971, 2021, name="year"), np.random.default_rng(0)
    storms = 20 + 5 * rng.gumbel(size=(50, 1)) + rng.random((50, 3))
    table = pd.DataFrame(storms * [1.5, 1, 0.6], years, ["30min", "1h", "2h"])
    table.round(2).to_csv(tmp_path / "idf.csv")
    pd.Series(np.arange(60) / 50, range(1971, 2031), name="gmst").rename_axis("year").to_csv(
        tmp_path / "gmst.csv"
    )
    files = tmp_path / "idf.csv", "--covariates", tmp_path / "gmst.csv"
    return "durations", *files, "--units", "mm/h"


@pytest.mark.slow
def test_each_climate_has_its_depths_and_its_intensities(intensities, tmp_path):
    said = run(*intensities, "--at", "year=2021,change=0,2", "--out", tmp_path / "page.html").stdout
    assert "gmst = 3 " in said
    assert said.count("100-year depth (mm)") == 1  # side by side, the table would be too wide
    headings = re.findall(r"<h2>(Intensity.*?)<", (tmp_path / "page.html").read_text("utf-8"))
    assert len(headings) == 2


@pytest.mark.slow
def test_a_warmer_climate_is_looked_ahead_to(intensities):
    asked = *intensities, "--event-period", 10, "--change", 1
    back = figures(*asked)["intensity_change"]["median"]
    ahead = re.search(r"Looking ahead.*? changes by (\S+)", " ".join(run(*asked).stdout.split()))
    assert float(ahead[1]) == pytest.approx(-back, abs=0.1)


def test_a_list_in_two_parts_is_refused(intensities):
    assert "give --at once" in refusal(*intensities, "--at", "year=2021", "--at", "change=2")


def test_a_region_names_its_season(folders):
    assert (
        "for October to December" in run("region", folders / "daily", "--months", "10,11,12").stdout
    )
