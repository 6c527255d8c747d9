import json

import pytest
from commands import run
from rainfall import rain
from support import DATA, assert_quantiles, no_warnings

import bayesev as bev


def test_the_commands(tmp_path):
    daily, page = DATA / "big_bear_daily.csv", tmp_path / "page.html"
    figures = json.loads(run("peaks", daily, "--json", "--out", page).stdout)
    assert sum(each["weight"] for each in figures["thresholds"]) == pytest.approx(1)
    assert figures["recurrence_levels"]["2"]["median"] > figures["return_levels"]["2"]["median"]
    assert "annual maxima alone give" in page.read_text("utf-8")
    trend = run("peaks", daily, "--location", "year", "--out", page)
    assert "a year; the chance that it rises" in " ".join(trend.output.split())
    assert json.loads(run("largest", daily, "-r", 3, "--json", "--out", page).stdout)["n"] > 120
    table = bev.block_maxima(rain(9), largest=3)
    table.to_csv(tmp_path / "wide.csv")
    assert json.loads(run("largest", tmp_path / "wide.csv", "--json").stdout)["n"] == 144
    assert "other quantities" in run("largest", DATA / "phoenix_summer.csv").output
    rain(9)[lambda s: s > 40].rename("mm").to_csv(tmp_path / "list.csv", index_label="date")
    assert "--years" in run("peaks", tmp_path / "list.csv").output
    assert run("peaks", tmp_path / "list.csv", "--years", 48, "--out", page).exit_code == 0
    flow = (5 + rain(9).ewm(30).mean()).rename("flow (cfs)")
    flow.to_csv(tmp_path / "flow.csv", index_label="date")
    options = "--minima --duration 7D --statistic mean --start-month 4 --periods 10 --json"
    found = json.loads(run("gev", tmp_path / "flow.csv", *options.split()).stdout)
    with no_warnings():
        lows = bev.block_maxima(flow, 4, minima=True, duration="7D", statistic="mean")
        tree = bev.fit_gev(lows, minima=True, random_seed=1)
    assert_quantiles(bev.return_level(tree, 10), list(found["return_levels"]["10"].values()), 3500)
