import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from identities import Coordinates, assert_reaches_the_edge, assert_same_density, log_prior
from sampling import QUICK, assert_follows, assert_rarely_diverges
from scipy import stats
from support import gev_logpdf, gev_sample

import bayesev as bev
from bayesev.core.storage import describe

YEARS = pd.Index(np.arange(1950, 2010), name="year")
FAST = "FAST_COMPILE"


@pytest.fixture(scope="module")
def regression():
    covariates = pd.DataFrame({"year": YEARS, "index": 1e-6 * np.sin(YEARS)}, index=YEARS)
    scale = 1e5 * np.exp(0.01 * (YEARS - 1980))
    y = pd.Series(1e4 * (YEARS - 1980) + scale * gev_sample(60, -0.2, 1, 0, 1), YEARS)
    model = bev.gev_model(y, location=covariates, scale=covariates[["year"]])
    with pytensor.config.change_flags(mode=FAST):
        step = bev.AdaptiveMetropolis(model=model)
        return y, covariates, model, pm.sample(600, tune=600, step=step, model=model, **QUICK)


@pytest.mark.compiled
def test_nuts_on_a_trend_matches_importance_sampling(port_pirie):
    trend = bev.sample(bev.gev_model(port_pirie, location={"year": port_pirie.index}), **QUICK)
    y, x = port_pirie.to_numpy(), port_pirie.index.to_numpy() - 1955

    def log_density(mu, tau, xi, slope):
        return log_prior("typical", tau, xi)[:, 0] + gev_logpdf(y, mu + slope * x, tau, xi).sum(1)

    draws = [trend.posterior[name].squeeze() for name in ("mu", "tau", "xi", "location_slope")]
    assert_rarely_diverges(trend)
    assert_follows(np.stack(draws, axis=-1), log_density)


@pytest.mark.slow
def test_a_regression_has_the_density_of_the_plainly_written_model(regression):
    y, covariates, model, _ = regression
    x = (covariates - covariates.mean()).to_numpy()

    def log_density(mu, tau, xi, location_slope, scale_slope):
        terms = gev_logpdf(y, mu + x @ location_slope, tau * np.exp(x[:, 0] * scale_slope), xi)
        prior = stats.norm.logpdf(scale_slope[0], 0, 1 / x[:, 0].std())
        return terms.sum() + prior + log_prior("typical", tau, xi)

    coordinates = Coordinates(model, [rv.name for rv in model.free_RVs])
    assert_same_density(coordinates, log_density, 1e-4)
    assert_reaches_the_edge(coordinates, log_density, "xi", "xi")


def test_a_vast_history_takes_one_term_for_each_level():
    y = gev_sample(40, -0.2, 1)
    model = bev.gev_model(y, xi_bounds=(-0.4, 0.3), below={125: 10**9, 16: 7})
    assert model.rvs_to_values[model["unseen"]].data.shape == (2,)

    def log_density(mu, tau, xi):
        law = stats.genextreme(-xi, mu, tau)
        return (
            law.logpdf(y).sum() + law.logcdf([125, 16]) @ [1e9, 7] + log_prior("typical", tau, xi)
        )

    assert_same_density(Coordinates(model, ["mu", "tau", "xi"]), log_density, 1e-4)


@pytest.mark.slow
def test_loo_takes_a_regression(regression):
    _, _, model, tree = regression
    loo = az.loo(pm.compute_log_likelihood(tree.copy(), model=model, progressbar=False))
    assert (loo.n_data_points, 3 < loo.p < 9) == (60, True)


def test_levels_at_covariates_are_those_of_the_predictions(regression):
    _, _, model, tree = regression
    at, new = {"year": 2020, "index": 0.0}, np.tile([2020, 0.0], (60, 1))
    levels = bev.return_level(tree, [10], at=at)
    assert levels.dims == ("chain", "draw", "period")
    assert bev.return_level(tree, 10, {"year": [1990, 2020], "index": 0}).dims[2:] == ("year",)
    old = {name: model[name].get_value() for name in ("location_values", "scale_values")}
    pm.set_data({"location_values": new, "scale_values": new[:, :1]}, model)
    predicted = pm.sample_posterior_predictive(tree, model, progressbar=False, random_seed=1)
    pm.set_data(old, model)
    passed = (predicted.posterior_predictive["y"] > levels).values
    assert stats.binomtest(passed.sum(), passed.size, 0.1).pvalue > 1e-5


def test_attribution_keeps_the_draws_for_which_the_event_was_impossible(regression):
    tree, now, then = regression[3], {"year": 2009, "index": 0}, {"year": 1990, "index": 0}
    ratio = bev.probability_ratio(tree, 5e5, now, then)
    impossible = (bev.end_point(tree, then) < 5e5) & (tree.posterior["xi"] < 0)
    summary = bev.attribution_summary(ratio).loc["probability_ratio"]
    assert 0.025 < summary.share_infinite == float(impossible.mean()) - summary.share_undefined
    assert summary.upper == np.inf
    one = tree.isel(chain=[0], draw=[0])
    period = 1 / ratio["probability"][0, 0].item()
    expected = 5e5 - bev.return_level(one, period, then).item()
    assert ratio["intensity_change"][0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("at", "cause"),
    [(None, "'year'"), ({"year": 2000}, "'index'"), ({"yaer": 2000, "index": 0}, "'yaer' is not")],
)
def test_at_must_name_every_covariate(regression, at, cause):
    with pytest.raises(ValueError, match=cause):
        bev.return_level(regression[3], 10, at)


def test_rounded_data_have_their_intervals_density_and_wider_support():
    y = np.round(gev_sample(60, -0.35, 2, tau=1.5))

    def log_density(mu, tau, xi):
        return np.log(
            np.diff(stats.genextreme.cdf([y - 0.5, y + 0.5], -xi, mu, tau), axis=0)
        ).sum() - np.log(tau)

    coordinates = Coordinates(bev.gev_model(y, "flat", resolution=1), ["mu", "tau", "xi"])
    assert_same_density(coordinates, log_density, 1e-4)
    found = [coordinates(x)[1] for x in coordinates.points(300, 2)]
    ends = [each["mu"] - each["tau"] / each["xi"] for each in found if each["xi"] < 0]
    assert y.max() - 0.5 < min(ends) < y.max() - 0.25


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ({"a": np.arange(59)}, "'a' has 59 values"),
        ({"a": np.ones(60)}, "'a' is constant"),
        ({"a": YEARS, "b": np.sin(YEARS), "c": 2 * YEARS + 1}, "'c' is collinear with 'a':"),
        ({"a": np.r_[0, np.nan, np.arange(58)]}, "'a' is missing or infinite in 1951"),
        ({"a": ["x"] * 60}, "'a' must be numbers"),
        (pd.DataFrame({"a": YEARS}, index=YEARS + 100), "'a' has none of y's years"),
        (np.ones((60, 1)), "named columns"),
    ],
)
def test_bad_covariates_are_named(location, cause):
    with pytest.raises(ValueError, match=cause):
        bev.gev_model(pd.Series(gev_sample(60, 0.1, 1), YEARS), location=location)


def test_the_description_keeps_both_bounds_of_xi():
    model = bev.gev_model(gev_sample(40, -0.2, 1), xi_bounds=(-0.4, 0.3), below={125: 10**9, 16: 7})
    tree = pm.sample(5, tune=0, step=bev.AdaptiveMetropolis(model=model), model=model, **QUICK)
    assert describe(tree).prior == ("typical", -0.4, 0.3)
