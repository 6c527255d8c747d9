import json

import numpy as np
import pandas as pd
import pytest
from commands import run
from networks import network

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_a_folder_must_have_one_kind_of_year(tmp_path):
    days, rng = pd.date_range("1980-10-01", "2010-09-30", name="date"), np.random.default_rng(1)
    storms, found = rng.exponential(size=len(days)) * (days.month > 9), []
    for kind in ("daily", "mixed"):
        (folder := tmp_path / kind).mkdir()
        for i, site in enumerate("abcd"):
            own = np.random.default_rng(i).exponential(0.5, len(days))
            series = pd.Series(10 + storms + own, days, name="level").round(3)
            annual = kind == "mixed" and i < 2
            (bev.block_maxima(series, 10) if annual else series).to_csv(folder / f"{site}.csv")
        found.append(json.loads(run("region", folder, "--start-month", 10, "--json").stdout))
    assert found[0]["sites"] == found[1]["sites"]
    assert "may not start in the same month" in run("region", folder).output
    records = {p.stem: bev.read_record(p, start_month=10) for p in (tmp_path / "daily").iterdir()}
    assert bev.fit_gev_region(records).dependence == pytest.approx(found[0]["dependence"])


def test_stations_by_number_as_pandas_saves_them(tmp_path):
    table, found = network(6).round(1).rename(columns=lambda name: f"0012{name[1]}"), []
    for own in (table, table.rename_axis(None), table.reset_index()):
        own.to_csv(tmp_path / "wide.csv")
        found.append(json.loads(run("region", tmp_path / "wide.csv", "--json").stdout)["sites"])
    assert list(found[0]) == list(table)
    assert found[0] == found[1] == found[2]
    assert run("region", tmp_path / "wide.csv", "--months", 6).output.count("--months") == 1
    long = table.melt(var_name="station", ignore_index=False)
    long.iloc[5, 0] = ""
    long.to_csv(tmp_path / "long.csv")
    assert "line 7 has no station" in run("region", tmp_path / "long.csv").output


def test_the_command_reads_three_layouts_and_passes_over_a_bad_station(tmp_path):
    table = network(6).round(1).astype(object)
    table.iloc[3, 4], table.iloc[7, 5] = -9999, "broken"
    table.to_csv(tmp_path / "wide.csv")
    long = table.melt(var_name="station", value_name="rain", ignore_index=False)
    long.assign(lon=long["station"].str[1].astype(int), lat=50.0).to_csv(tmp_path / "long.csv")
    (tmp_path / "folder").mkdir()
    for site in table:
        table[site].to_csv(tmp_path / "folder" / f"{site}.csv")
    found = []
    for name in ("wide.csv", "long.csv", "folder"):
        outputs = "--csv", tmp_path / "out.csv", "--out", tmp_path / f"{name}.html"
        assert run("region", tmp_path / name, *outputs).exit_code == 0
        found.append(pd.read_csv(tmp_path / "out.csv", index_col=0).sort_index())
        assert "-9999" in found[-1].loc["s4", "notes"]
        assert "'broken'" in found[-1].loc["s5", "notes"]
        assert found[-1]["level_100_pooled"].count() == 4
        pd.testing.assert_frame_equal(*(f.filter(like="level") for f in (found[0], found[-1])))
    assert "<h2>Map" in (tmp_path / "long.csv.html").read_text("utf-8")
