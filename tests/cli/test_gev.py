import json

import numpy as np
import pandas as pd
import pytest
from commands import figures, refusal, run
from rainfall import rain
from support import DATA, assert_quantiles, gev_sample, no_warnings

import bayesev as bev


@pytest.fixture(scope="module")
def port_pirie_run(tmp_path_factory):
    """The JSON text and the page of one run."""
    page = tmp_path_factory.mktemp("port_pirie") / "page.html"
    result = run("gev", DATA / "port_pirie.csv", "--json", "--out", page)
    return result.stdout, page.read_text(encoding="utf-8")


def test_port_pirie_gives_the_reference_figures():
    printed = figures("gev", DATA / "port_pirie.csv", "--prior", "reference")
    expected = {"lower": 4.510, "median": 4.714, "upper": 5.301}
    assert printed["return_levels"]["100"] == pytest.approx(expected, abs=0.03)
    assert (printed["n"], printed["verdict"]) == (65, "far")


def test_the_page_states_the_100_year_level(port_pirie_run):
    assert "The 100-year level is 4.74" in port_pirie_run[1]


def test_a_second_run_prints_the_same(port_pirie_run):
    assert run("gev", DATA / "port_pirie.csv", "--json").stdout == port_pirie_run[0]


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("phoenix_summer.csv", [], "tmax_f, tmin_f"),
        ("absent.csv", [], "does not exist"),
        ("potomac.csv", ["--prior", "jeffreys"], "faster than any power"),
        ("potomac.csv", ["--ci-prob", 95], "between 0 and 1"),
        ("port_pirie.csv", ["--scale", "soi"], "soi"),
    ],
)
def test_a_mistake_is_refused_in_one_line(file, options, cause):
    assert cause in refusal("gev", DATA / file, *options)


def test_an_output_in_a_missing_folder_is_refused_in_one_line(tmp_path):
    assert "folder" in refusal("gev", DATA / "potomac.csv", "--out", tmp_path / "no" / "page.html")


def test_a_daily_series_of_minima_is_fitted_by_water_year(daily, tmp_path):
    (-daily).to_csv(tmp_path / "daily.csv")
    result = run("gev", tmp_path / "daily.csv", "--minima", "--start-month", 7, "--json")
    figures = json.loads(result.stdout)
    assert figures["n"] == 10  # nine whole years, and a partial one with a low minimum
    assert figures["return_levels"]["100"]["median"] < figures["return_levels"]["2"]["median"] < 0
    assert "2000 (only" in " ".join(figures["notes"])


def test_minima_are_not_censored_from_below(daily, tmp_path):
    (-daily).to_csv(tmp_path / "daily.csv")
    assert "--censor-above" in refusal(
        "gev", tmp_path / "daily.csv", "--minima", "--censor-below", 1
    )


@pytest.fixture(params=["-999", "1e20", "9999"])
def code(request):
    return request.param


@pytest.fixture
def coded_file(code, tmp_path):
    (file := tmp_path / "a.csv").write_text(
        (DATA / "port_pirie.csv").read_text() + f"1988,{code}\n"
    )
    return file


def test_a_missing_value_code_stops_the_fit(coded_file):
    message = refusal("gev", coded_file)
    assert "in 1988" in message
    assert "--suspects drop" in message


@pytest.mark.parametrize("remedy", ["--missing={}", "--suspects=drop"])
def test_leaving_out_a_code_gives_the_clean_fit(remedy, code, coded_file, port_pirie_run):
    clean = json.loads(port_pirie_run[0])["return_levels"]
    assert figures("gev", coded_file, remedy.format(code))["return_levels"] == clean


def test_a_code_that_is_kept_is_counted_and_noted(code, coded_file):
    kept = figures("gev", coded_file, "--suspects", "keep")
    assert (kept["n"], kept["note_details"][0]["fields"]["values"]) == (66, [float(code)])


GAUGED = pd.Series(
    gev_sample(40, 0.1, 1).round(2), pd.RangeIndex(1961, 2001, name="year"), name="q"
)


@pytest.fixture
def history(tmp_path):
    """The arguments for a gauge, historical floods within bounds, and a perception threshold."""
    GAUGED.to_csv(gauge := tmp_path / "gauge.csv")
    (floods := tmp_path / "old.csv").write_text(
        "year,lower,upper\n1880,20,26\n1900,19,\n1975,17,21\n"
    )
    (periods := tmp_path / "periods.csv").write_text("from,to,level\n1851,1960,18\n")
    return gauge, "--historical", floods, "--thresholds", periods


def test_historical_floods_from_files_agree_with_the_library(history, tmp_path):
    rows = pd.DataFrame({"lower": GAUGED, "upper": GAUGED})
    rows.loc[1880], rows.loc[1900], rows.loc[1975] = [20, 26], [19, np.inf], [17, 21]
    printed = figures("gev", *history, "--xi-prior", "0.1,0.05", "--out", tmp_path / "a.html")
    tree = bev.fit_gev(rows, bev.normal_prior(0.1, 0.05), below={18: 108}, random_seed=1)
    assert_quantiles(
        bev.return_level(tree, 100), list(printed["return_levels"]["100"].values()), 3000
    )


def test_a_trend_spans_the_censored_years(history):
    trend = figures("gev", *history, "--location", "year", "--level-prior", "100:22,3")
    assert (trend["n"], trend["at"]) == (150, {"year": 2000})


def test_seven_day_low_flows_agree_with_the_library(tmp_path):
    flow = (5 + rain(9).ewm(30).mean()).rename("flow (cfs)")
    flow.to_csv(tmp_path / "flow.csv", index_label="date")
    options = "--minima --duration 7D --statistic mean --start-month 4 --periods 10"
    levels = figures("gev", tmp_path / "flow.csv", *options.split())["return_levels"]
    with no_warnings():
        lows = bev.block_maxima(flow, 4, minima=True, duration="7D", statistic="mean")
        tree = bev.fit_gev(lows, minima=True, random_seed=1)
    assert_quantiles(bev.return_level(tree, 10), list(levels["10"].values()), 3500)
