"""Attribution, for a station and for a grid, and flood history from files."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from support import DATA, TAILS, assert_quantiles, column, gev_sample, no_warnings

import bayesev as bev
from bayesev.cli import main

WARMING, HEAT = column("gistemp.csv", "anomaly_c"), column("phoenix_summer.csv", "tmax_f")
PHOENIX = DATA / "phoenix_summer.csv", "--column", "tmax_f", "--covariates", DATA / "gistemp.csv"
YEARS = np.arange(1964, 2024)
CLIMATES = {"at": {"g": 1.2}, "versus": {"g": 0.0}}


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def figures(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize("flag", ["--include-event", "--exclude-event"])
def test_the_command_agrees_with_the_library(flag, tmp_path):
    options = (
        "--smooth",
        5,
        "--event-year",
        1989,
        "--versus",
        "year=1950",
        "--out",
        tmp_path / "a.html",
    )
    found, smooth = (
        figures("attribute", *PHOENIX, *options, flag),
        WARMING.rolling(5, center=True).mean(),
    )
    y = HEAT if flag == "--include-event" else HEAT.drop(1989)
    with no_warnings():
        tree = bev.fit_gev(y, location={"g": smooth}, random_seed=1)
    ratio = bev.probability_ratio(tree, HEAT[1989], {"g": smooth[1989]}, {"g": smooth[1950]})
    for name, draws in {
        "intensity_change": ratio["intensity_change"],
        "return_period": 1 / ratio["probability"],
    }.items():
        assert_quantiles(draws, list(found[name].values()), 0.85 * tree.effective_draws)
    assert found["n"] == len(y)
    assert f"The climate of 1989 is anomaly_c = {round(smooth[1989], 3)}." in found["notes"]
    assert ("part of" if len(y) == 43 else "left out of") in (tmp_path / "a.html").read_text(
        "utf-8"
    )


def test_a_saved_fit_takes_a_year_for_its_climate(tmp_path):
    first = figures("gev", *PHOENIX, "--at", "year=1960", "--save", tmp_path / "a.nc")
    again = figures("report", tmp_path / "a.nc", "--at", "year=1960")
    assert (again["at"], again["return_levels"]) == (first["at"], first["return_levels"])
    assert "no value for 1700" in run("report", tmp_path / "a.nc", "--at", "year=1700").output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--versus", 0], "give the event"),
        (["--versus", "year=1700", "--event-value", 116], "no value for 1700"),
        (["--versus", 0, "--event-year", 2020], "no one exact value for 2020"),
        (["--versus", "soi=0", "--event-period", 10], "'soi' is not a covariate"),
    ],
)
def test_mistakes(options, cause):
    assert cause in run("attribute", *PHOENIX, *options).stderr


@pytest.fixture(scope="module")
def field():
    values = (
        gev_sample((60, 2, 3), -0.1, 1) * np.exp(0.2 * WARMING[YEARS].to_numpy())[:, None, None]
    )
    values[:, 0, 1], values[:25, 1, 1], values[7, 1, 2] = values[:, 0, 1].round(), np.nan, -999
    coords = {"year": YEARS, "lat": [1.0, 2], "lon": [4.0, 5, 6]}
    return xr.DataArray(values, coords, name="rain", attrs={"units": "mm"})


@pytest.mark.parametrize("part", ["location", "proportional", "scale"])
def test_cells_agree_with_single_fits(field, part):
    result = bev.fit_gev_grid(field, "year", [50], **{part: {"g": WARMING}}, **CLIMATES)
    assert result["status"].sel(lat=2, lon=6) == 7
    for where in ({"lat": 1, "lon": 4}, {"lat": 1, "lon": 5}, {"lat": 2, "lon": 5}):
        with no_warnings():
            tree = bev.fit_gev(field.sel(where), random_seed=1, **{part: {"g": WARMING}})
        ratio = bev.probability_ratio(tree, period=50, **CLIMATES)
        expected = {
            "return_level": ratio["level"],
            "probability_ratio": ratio,
            "xi": tree.posterior["xi"],
        }
        expected |= {name: ratio[name] for name in ("intensity_change", "percent_change")}
        for name, draws in (expected | {f"{part}_slope": tree.posterior[f"{part}_slope"]}).items():
            ends = result[name].sel(where).values.ravel()
            assert_quantiles(draws, ends[ends < np.inf], 1500, probabilities=TAILS[ends < np.inf])


@pytest.mark.parametrize("minima", [False, True])
def test_each_cell_attributes_its_own_event(field, minima):
    field, year, then = (
        (100 - field if minima else field)[:, :, :2],
        YEARS[20],
        {"g": WARMING[1970]},
    )
    options = {"location": {"g": WARMING}, "minima": minima}
    result = bev.fit_gev_grid(field, versus=then, event_year=year, **options)
    with no_warnings():
        tree = bev.fit_gev(field[:, 0, 0], random_seed=1, **options)
    ratio = bev.probability_ratio(tree, float(field[20, 0, 0]), {"g": WARMING[year]}, then)
    expected = 1 / ratio["probability"], ratio, ratio["intensity_change"]
    for name, draws in zip(("event_period", "event_ratio", "event_change"), expected):
        assert_quantiles(draws, result[name].values[:, 0, 0], 1500)
    assert result["event_ratio"][:, 1, 1].isnull().all()  # it has no value for that year
    with pytest.raises(bev.InputError, match="event's year, 1066"):
        bev.fit_gev_grid(field, versus=then, event_year=1066, **options)


def test_chunks_change_nothing_and_the_command_maps_it(field, tmp_path):
    options = {"location": {"anomaly_c": WARMING}, "versus": {"anomaly_c": WARMING[1970]}}
    result, lazy = (
        bev.fit_gev_grid(each, **options) for each in (field, field.chunk(year=7, lon=1))
    )
    assert lazy["location_slope"].chunks
    assert lazy.compute().identical(result)
    field.to_netcdf(tmp_path / "in.nc")
    files = tmp_path / "in.nc", tmp_path / "out.nc", "--out", tmp_path / "maps.html"
    assert run("grid", *files, *PHOENIX[3:], "--versus", "year=1970").exit_code == 0
    np.testing.assert_allclose(
        xr.load_dataset(files[1])["intensity_change"], result["intensity_change"], 1e-6
    )
    page, levels = files[3].read_text("utf-8"), result["return_level"].sel(quantile=0.5)
    assert "5 of 6 cells have results" in page
    ends = re.search(r"100-year level varies between cells, from (\S+) to (\S+) mm", page).groups()
    np.testing.assert_allclose(np.array(ends, float), [levels.min(), levels.max()], atol=0.05)
    assert "the climate of 1970" in " ".join(run("report", files[1]).stdout.split())
    assert "100-year probability ratio" in [ax.get_title() for ax in bev.plot_grid(result).axes]


def test_a_grid_knows_floors():
    low = 12 - gev_sample((40, 3), 0.1, 1) + [0, 9, 9]
    array = xr.DataArray(np.maximum(low, 0), dims=["year", "site"]).isel(site=[0, 1])
    result = bev.fit_gev_grid(array, periods=[2, 1e4], minima=True)
    assert (list(result["status"].values), result["return_level"][1, :, 0].max()) == ([0, 15], 0)
    tree = bev.fit_gev(array[:, 0], minima=True, random_seed=1)
    assert_quantiles(bev.return_level(tree, 2), result["return_level"][0, :, 0], 1500)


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
