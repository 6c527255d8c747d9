"""Offsets, climates that are given as changes, and covariates that lack some years."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from commands import figures, refusal
from sampling import assert_same_law
from support import TAILS, assert_quantiles, codes_of, gev_sample, no_warnings
from warming import PHOENIX

import bayesev as bev

YEARS = pd.RangeIndex(1961, 2021, name="year")
SEA = pd.Series(np.linspace(0, 3, 60) ** 2, YEARS, name="msl")
SURGE = pd.Series(gev_sample(60, 0.05, 5, 10, 1), YEARS)


@pytest.mark.parametrize("minima", [False, True])
def test_an_offset_is_a_fit_to_what_is_left(minima):
    options = {"minima": minima, "floor": -np.inf, "random_seed": 1}
    surge = -SURGE if minima else SURGE
    tree = bev.fit_gev(surge + SEA, offset=SEA, **options)
    left = bev.return_level(bev.fit_gev(surge, draws=50_000, **options), 100)
    levels = bev.return_level(tree, 100, {"msl": 20})
    assert_quantiles(levels, np.quantile(left, TAILS) + 20, tree.attrs["effective_draws"])
    assert set(tree.posterior) == {"mu", "tau", "xi"}
    np.testing.assert_allclose(tree.observed_data["y"], surge + SEA)
    np.testing.assert_allclose(bev.return_level(tree, 100, {"change": 11}), levels)
    assert "one for one with msl" in str(bev.build_report(tree))


def test_an_offset_goes_with_a_trend_and_into_pymc():
    x = {"x": np.cos(np.arange(60))}
    tree = bev.fit_gev(SURGE + SEA, offset=SEA, location=x, random_seed=1)
    assert_same_law(tree, bev.fit_gev(SURGE + SEA.mean(), location=x), ["tau", "xi"])
    model = bev.gev_model(SURGE + SEA, offset=SEA, location=x)
    plain = bev.gev_model(SURGE + SEA.mean(), location=x)
    values = [pm.logp(m["y"], m["y"].tag.observations).sum() for m in (model, plain)]
    point = {"mu": 13.0, "tau": 1.0, "xi": 0.05, "location_slope": np.array([0.1])}
    assert values[0].eval(point) == pytest.approx(values[1].eval(point))


def test_an_offset_in_other_units_is_caught():
    with pytest.warns(bev.BayesevWarning, match="Check that their units"):
        bev.fit_gev(SURGE + SEA, offset=3.28 * SEA)


def test_an_offset_may_be_a_dated_files_own_column(tmp_path):
    months = pd.date_range("1961", "2020-12", freq="MS", name="date")
    msl = SEA.reindex(months.year).to_numpy()
    table = pd.DataFrame({"high": msl + gev_sample(720, 0, 1, 8, 1), "msl": msl}, months)
    table.to_csv(tmp_path / "sea.csv")
    asked = "gev", tmp_path / "sea.csv", "--column", "high", "--offset", "msl", "--at", "msl=20"
    level = figures(*asked, "--ci-prob", 0.999)["return_levels"]["10"]
    assert level["lower"] < 28 + np.log(12 / -np.log(0.9)) < level["upper"]


def test_a_change_is_from_the_present_climate():
    asked = "attribute", *PHOENIX, "--event-year", 1989
    found = figures(*asked, "--change=-0.4")
    (now,), (then,) = found["at"].values(), found["versus"].values()
    assert then == pytest.approx(now - 0.4)
    assert "give --change=-1.2" in refusal(*asked, "--versus=-1.2")


def test_a_grid_takes_changes_and_a_shorter_covariate():
    y, short = SURGE + SEA, SEA[3:-2]
    with no_warnings():
        tree = bev.fit_gev(y, location=short, draws=5000, random_seed=1)
        grid = bev.fit_gev_grid(xr.DataArray(y), location=short, versus={"change": -2})
    assert "years_without_covariate" in codes_of(tree)
    assert tree.observed_data["y"].size == grid["n"] == 55
    slopes = 2 * tree.posterior["location_slope"]
    assert_quantiles(slopes, grid["intensity_change"].values[0], 2000)


def test_a_gap_inside_a_covariate_still_stops_the_fit():
    with pytest.raises(bev.InputError, match="missing or infinite in 1990"):
        bev.fit_gev(SURGE, location=SEA.drop(1990))


def test_losing_the_record_value_is_a_warning():
    y = SURGE + SEA
    with pytest.warns(bev.BayesevWarning, match="most extreme value"):
        bev.fit_gev(y, location=SEA.loc[: y.idxmax() - 1])
