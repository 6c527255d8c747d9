"""What users do with their own PyMC and Bambi models."""

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesev as bev

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")]


@pytest.fixture(scope="module")
def sites():
    """A model of sites that share their years' weather, under a bounded GEV with a trend."""
    rng = np.random.default_rng(0)
    y = stats.genextreme.ppf(
        stats.norm.cdf(0.9 * rng.normal(size=(12, 1)) + 0.44 * rng.normal(size=(12, 12))), 0.4
    )
    coords = {"year": np.arange(2000, 2012), "site": list("ABCDEFGHIJKL")}
    with pm.Model(coords=coords) as model:
        time = pm.Data("time", np.linspace(-1, 1, 12), dims="year")
        mu = pm.Normal("level") + pm.Normal("slope") * time[:, None] + np.zeros(12)
        tau = pm.LogNormal("tau", 0, 0.5)
        bev.GEV("y", mu, tau, pm.Normal("xi", 0, 0.3), observed=y, dims=("year", "site"))
    return model, bev.refine(model=model, random_seed=1), y


def test_cluster_labels_are_matched_by_their_dimensions(sites):
    model, draws, _ = sites
    turned = xr.DataArray(np.tile(np.arange(12), (12, 1)), dims=("site", "year"))
    by_name, by_labels = (
        bev.adjust_for_dependence(draws, model, cluster=c) for c in ("year", turned)
    )
    xr.testing.assert_allclose(by_name.posterior["slope"], by_labels.posterior["slope"])


def test_adjusted_draws_stay_inside_the_support(sites):
    model, draws, y = sites
    wider = bev.adjust_for_dependence(draws, model, cluster="year").posterior
    level, slope, tau, xi = (
        wider[k].values.reshape(-1, 1, 1) for k in ("level", "slope", "tau", "xi")
    )
    assert (1 + xi * (y - level - slope * np.linspace(-1, 1, 12)[:, None]) / tau > 0).all()


def test_the_curve_of_one_site_and_year_can_be_drawn(sites):
    model, draws, _ = sites
    at = {"site": "B", "year": 2005}
    lines = bev.plot_return_levels(draws, at, model=model).axes[0].lines
    line = next(each for each in lines if each.get_label() == "best estimate")
    level = np.interp(-np.log(-np.log(0.9)), *line.get_data())
    assert level == pytest.approx(
        float(bev.return_level(draws, 10, at, model=model).median()), abs=0.01
    )


def test_a_level_prior_counts_as_prior(port_pirie):
    model = bev.gev_model(port_pirie, level_prior={100: stats.norm(4.5, 0.03)})
    draws = bev.refine(model=model, draws=50, random_seed=1)
    pm.stats.compute_log_prior(draws, model=model, progressbar=False)
    tau, xi = (draws.posterior[name].values for name in ("tau", "xi"))
    of_level = stats.norm.logpdf(bev.return_level(draws, 100), 4.5, 0.03)
    right = bev.shape_prior().log_g(xi) - np.log(tau) + of_level
    np.testing.assert_allclose(draws.log_prior["gev"], right, atol=1e-3)


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_bambis_ordinal_families_are_refined_and_checked(family):
    rng = np.random.default_rng(0)
    x = rng.normal(size=150)
    grades = np.digitize(x + rng.logistic(size=150), [-1, 0.5, 1.5])
    model = bambi.Model(
        "y ~ x", pd.DataFrame({"x": x, "y": pd.Categorical(grades, ordered=True)}), family=family
    )
    slope = bev.refine(model=model, random_seed=1).posterior["x"].values
    assert slope.mean() == pytest.approx(1, abs=3 * slope.std())
    assert bev.check_normality(model).verdict in ("close", "rough")
