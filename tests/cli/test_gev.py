import json

import numpy as np
import pandas as pd
import pytest
from commands import figures, refusal, run
from support import DATA, assert_quantiles, gev_sample

import bayesev as bev


def test_port_pirie(tmp_path):
    result = run("gev", DATA / "port_pirie.csv", "--json", "--out", tmp_path / "page.html")
    figures = json.loads(result.stdout)
    expected = {"lower": 4.510, "median": 4.714, "upper": 5.301}
    assert figures["return_levels"]["100"] == pytest.approx(expected, abs=0.03)
    assert (figures["n"], figures["verdict"]) == (65, "far")
    assert "The 100-year level is 4.71" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert run("gev", DATA / "port_pirie.csv", "--json").stdout == result.stdout


def test_mistakes_are_one_line(tmp_path):
    assert "tmax_f, tmin_f" in refusal("gev", DATA / "phoenix_summer.csv")
    assert "does not exist" in refusal("gev", tmp_path / "absent.csv")
    assert "faster than any power" in refusal("gev", DATA / "potomac.csv", "--prior", "jeffreys")
    assert "between 0 and 1" in refusal("gev", DATA / "potomac.csv", "--ci-prob", 95)
    assert "folder" in refusal("gev", DATA / "potomac.csv", "--out", tmp_path / "no" / "page.html")


def test_a_daily_series_of_minima(daily, tmp_path):
    (-daily).to_csv(tmp_path / "daily.csv")
    result = run("gev", tmp_path / "daily.csv", "--minima", "--start-month", 7, "--json")
    figures = json.loads(result.stdout)
    assert figures["n"] == 9
    assert figures["return_levels"]["100"]["median"] < figures["return_levels"]["2"]["median"] < 0
    assert "2000 (only 50% covered)" in " ".join(figures["notes"])
    assert "--censor-above" in refusal(
        "gev", tmp_path / "daily.csv", "--minima", "--censor-below", 1
    )


@pytest.mark.parametrize("code", ["-999", "1e20", "9999"])
def test_a_code_stops_the_fit_and_every_remedy_works(code, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        (DATA / "port_pirie.csv").read_text() + f"1988,{code}\n"
    )
    assert all(words in refusal("gev", file) for words in ("in 1988", "--suspects drop"))
    clean = json.loads(run("gev", DATA / "port_pirie.csv", "--json").stdout)["return_levels"]
    for remedy in (f"--missing={code}", "--suspects=drop"):
        assert json.loads(run("gev", file, remedy, "--json").stdout)["return_levels"] == clean
    kept = json.loads(run("gev", file, "--suspects", "keep", "--json").stdout)
    assert (kept["n"], kept["note_details"][0]["fields"]["values"]) == (66, [float(code)])


def test_floods_within_bounds_from_files(tmp_path):
    gauged = pd.Series(
        gev_sample(40, 0.1, 1).round(2), pd.RangeIndex(1961, 2001, name="year"), name="q"
    )
    gauged.to_csv(tmp_path / "gauge.csv")
    (tmp_path / "old.csv").write_text("year,lower,upper\n1880,20,26\n1900,19,\n1975,17,21\n")
    (tmp_path / "periods.csv").write_text("from,to,level\n1851,1960,18\n")
    files = (
        tmp_path / "gauge.csv",
        "--historical",
        tmp_path / "old.csv",
        "--thresholds",
        tmp_path / "periods.csv",
    )
    rows = pd.DataFrame({"lower": gauged, "upper": gauged})
    rows.loc[1880], rows.loc[1900], rows.loc[1975] = [20, 26], [19, np.inf], [17, 21]
    found = figures("gev", *files, "--xi-prior", "0.1,0.05", "--out", tmp_path / "a.html")
    tree = bev.fit_gev(rows, bev.normal_prior(0.1, 0.05), below={18: 108}, random_seed=1)
    assert_quantiles(
        bev.return_level(tree, 100), list(found["return_levels"]["100"].values()), 3000
    )
    trend = figures("gev", *files, "--location", "year", "--level-prior", "100:22,3")
    assert (trend["n"], trend["at"]) == (150, {"year": 2000})
