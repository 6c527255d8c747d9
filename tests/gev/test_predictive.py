"""The predictive level, against the mean of SciPy's chances over the draws."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures, run
from scipy import stats
from support import DATA, gev_sample, no_warnings

import bayesev as bev

PERIODS = np.array([1.001, 2, 100, 1e7])


def chance(tree, levels, minima=False):
    mu, tau, xi = (tree.posterior[name].values.reshape(-1, 1) for name in ("mu", "tau", "xi"))
    sign = -1 if minima else 1
    return stats.genextreme.sf(sign * np.asarray(levels), -xi, sign * mu, tau).mean(axis=0)


@pytest.mark.parametrize("minima", [False, True])
@pytest.mark.parametrize(("n", "xi"), [(8, 0.1), (30, -0.7), (30, 1.5), (5000, -0.3)])
def test_it_is_passed_as_often_as_its_period_says(n, xi, minima):
    y = gev_sample(n, xi, 1) * (-1 if minima else 1)
    with no_warnings():
        tree = bev.fit_gev(y, minima=minima, floor=-np.inf, suspects="keep", random_seed=1)
    levels = bev.predictive_level(tree, PERIODS)
    assert levels.dims == ("period",)
    np.testing.assert_allclose(chance(tree, levels, minima) * PERIODS, 1, rtol=1e-6)


def test_climates_and_sites_each_get_their_own(trend, stations):
    years = {"year": [1930, 1980]}
    levels = bev.predictive_level(trend, [10, 100], years)
    assert levels.dims == ("period", "year")
    passed = bev.exceedance_probability(trend, float(levels[1, 0]), {"year": 1930})
    assert float(passed.mean()) == pytest.approx(0.01)
    region = bev.fit_gev_region(stations, random_seed=1)
    by_site = bev.predictive_level(region, 50)
    np.testing.assert_allclose(chance(region.sel(site="C"), by_site.sel(site="C")), 0.02)
    np.testing.assert_allclose(bev.region_summary(region, 50)["level_50_predictive"], by_site)


def test_it_stops_at_a_floor():
    with no_warnings():
        tree = bev.fit_gev(np.maximum(12 - gev_sample(40, 0, 2), 0), minima=True, random_seed=1)
    assert bev.predictive_level(tree, 100) == 0


@pytest.mark.parametrize("minima", [False, True])
@pytest.mark.parametrize("terms", [{}, {"location": "year"}])
def test_a_grid_agrees_with_one_fit(port_pirie, terms, minima):
    grid = bev.fit_gev_grid(xr.DataArray(port_pirie), periods=[10, 100], minima=minima, **terms)
    with no_warnings():
        tree = bev.fit_gev(port_pirie, draws=20_000, minima=minima, random_seed=1, **terms)
    expected = bev.predictive_level(tree, [10, 100], {"year": 1987} if terms else None)
    width = np.ptp(grid["return_level"].values, axis=1)
    assert np.all(np.abs(grid["predictive_level"].values - expected.values) < 0.01 * width)


def test_the_command_gives_it_beside_the_median(tmp_path):
    found = figures("gev", DATA / "port_pirie.csv")
    level = found["return_levels"]["100"] | {"predictive": found["predictive_levels"]["100"]}
    assert level["median"] < level["predictive"] < level["upper"]
    text = run("gev", DATA / "port_pirie.csv", "--csv", tmp_path / "levels.csv").stdout
    assert f"Design by {level['predictive']:.2f} m" in text
    table = pd.read_csv(tmp_path / "levels.csv", index_col="period")
    assert table.loc[100, "predictive"] == pytest.approx(level["predictive"])
