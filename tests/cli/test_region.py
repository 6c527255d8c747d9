import numpy as np
import pandas as pd
import pytest
from commands import figures, run
from networks import network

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
    """The table and the page for each layout of one network with two bad stations."""
    tmp_path = tmp_path_factory.mktemp("layouts")
    table = network(6).round(1).astype(object)
    table.iloc[3, 4], table.iloc[7, 5] = -9999, "broken"
    table.to_csv(tmp_path / "wide.csv")
    long = table.melt(var_name="station", value_name="rain", ignore_index=False)
    long.assign(lon=long["station"].str[1].astype(int), lat=50.0).to_csv(tmp_path / "long.csv")
    (tmp_path / "folder").mkdir()
    for site in table:
        table[site].to_csv(tmp_path / "folder" / f"{site}.csv")
    tables, pages = {}, {}
    for name in LAYOUTS:
        files = "--csv", tmp_path / "out.csv", "--out", tmp_path / "out.html"
        assert run("region", tmp_path / name, *files).exit_code == 0
        tables[name] = pd.read_csv(tmp_path / "out.csv", index_col=0).sort_index()
        pages[name] = (tmp_path / "out.html").read_text("utf-8")
    return tables, pages


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_bad_station_is_passed_over_with_a_note(layout, outputs):
    table = outputs[0][layout]
    assert "-9999" in table.loc["s4", "notes"]
    assert "'broken'" in table.loc["s5", "notes"]
    assert table["level_100_pooled"].count() == 4


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_every_layout_gives_the_same_levels(layout, outputs):
    tables, _ = outputs
    pd.testing.assert_frame_equal(
        tables["wide.csv"].filter(like="level"), tables[layout].filter(like="level")
    )


def test_stations_with_coordinates_are_mapped(outputs):
    _, pages = outputs
    assert "<h2>Map" in pages["long.csv"]
