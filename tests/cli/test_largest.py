from commands import figures, run
from rainfall import rain
from support import DATA

import bayesev as bev


def test_the_r_largest_are_taken_from_a_daily_series(tmp_path):
    daily = DATA / "big_bear_daily.csv"
    words = "largest", daily, "-r", 3, "--no-check-events", "--out", tmp_path / "page.html"
    assert figures(*words)["n"] > 120


def test_a_table_of_the_r_largest_is_read(tmp_path):
    bev.block_maxima(rain(9), largest=3).to_csv(tmp_path / "wide.csv")
    assert figures("largest", tmp_path / "wide.csv")["n"] == 144


def test_columns_of_other_quantities_are_refused():
    assert "other quantities" in run("largest", DATA / "phoenix_summer.csv").output
