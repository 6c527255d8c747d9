import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from sampling import QUICK, assert_same_law, divergences
from scipy import stats
from support import gev_sample

import bayesev as bev
from bayesev.extremes import priors
from bayesev.extremes.observations import Record
from bayesev.modeling.graphs import untransformed
from bayesev.modeling.prior import log_g

YEARS = pd.Index(np.arange(1950, 2010), name="year")
FAST = "FAST_COMPILE"


def exact(y, prior="reference", **options):
    return bev.fit_gev(y, prior, draws=10_000, random_seed=1, **options)


@pytest.mark.parametrize(
    ("prior", "xi", "sampler"),
    [("reference", -0.45, "nutpie"), ("beta", 0.0, "pymc"), ("flat", 1.5, "pymc")],
)
def test_nuts_under_gev_prior_matches_the_exact_fit(prior, xi, sampler, nutpie):
    y = gev_sample(30, xi, 1)
    with pm.Model():
        bev.GEV("y", *bev.gev_prior(prior, data=y), observed=y)
        tree = pm.sample(1500, tune=500, nuts_sampler=sampler, **QUICK)
        pm.stats.compute_log_prior(tree, progressbar=False, compile_kwargs={"mode": FAST})
    assert divergences(tree) == 0
    assert_same_law(tree, exact(y, prior))
    expected = bev.shape_prior(prior).log_g(tree.posterior["xi"]) - np.log(tree.posterior["tau"])
    np.testing.assert_allclose(tree.log_prior["gev"], expected, atol=1e-4)


@pytest.mark.parametrize("name", priors.NAMED)
def test_the_pytensor_prior_is_the_numpy_prior(name):
    xi, prior = pt.dscalar(), priors.NAMED[name]
    density = log_g(prior, xi, np.inf)
    function = pytensor.function([xi], [density, pt.grad(density, xi)], mode=FAST)
    for value in (-0.4, 0.0, 0.3):
        slope = np.diff(prior.log_g([value - 1e-6, value + 1e-6]))[0] / 2e-6
        np.testing.assert_allclose(function(value), [prior.log_g(value), slope], 2e-3, 1e-4)
    assert function(-1.2)[0] == -np.inf


def test_gev_prior_follows_new_data():
    y, other = gev_sample(40, -0.2, 1), gev_sample(40, 0.3, 2, mu=12)
    with pm.Model():
        data = pm.Data("data", y)
        bev.GEV("y", *bev.gev_prior(data=data), observed=data)
        pm.set_data({"data": other})
        assert_same_law(pm.sample(1500, **QUICK), exact(other))


def test_gev_prior_refuses_a_likelihood_with_a_wider_support():
    y = gev_sample(40, 0.1, 1)
    for shift, options in [
        (np.arange(40), {}),
        (None, {"resolution": 1}),
        (None, {"observed": np.sort(y)[1:]}),
    ]:
        with pm.Model(), pytest.raises(ValueError, match="use gev_model"):
            mu, tau, xi = bev.gev_prior(data=y)
            bev.GEV("y", mu if shift is None else mu + shift, tau, xi, **{"observed": y} | options)


def test_ties_are_refused_by_the_prior_and_censored_by_the_model():
    y = np.maximum(gev_sample(40, 0.1, 1) - 10, 0)
    with pm.Model(), pytest.raises(bev.ImproperPosteriorError, match="use gev_model"):
        bev.gev_prior(data=y)
    with pytest.warns(bev.BayesevWarning, match="tie at the lowest"):
        model, expected = bev.gev_model(y), exact(y)
    point = model.initial_point()
    theta = untransformed(model, point)["gev"]
    terms = Record.from_tree(expected).pointwise_loglik(*theta[:, None])
    assert model.compile_fn(model.datalogp, mode=FAST)(point) == pytest.approx(terms.sum())


@pytest.fixture(scope="module")
def regression():
    covariates = pd.DataFrame({"year": YEARS, "index": 1e-6 * np.sin(YEARS)}, index=YEARS)
    scale = 1e5 * np.exp(0.01 * (YEARS - 1980))
    y = pd.Series(1e4 * (YEARS - 1980) + scale * gev_sample(60, -0.2, 1, 0, 1), YEARS)
    model = bev.gev_model(y, location=covariates, scale=covariates[["year"]])
    return y, covariates, model, pm.sample(1500, model=model, **QUICK)


def test_regression_matches_a_random_walk_on_a_plainly_written_model(regression):
    y, covariates, _, tree = regression
    x = (covariates - covariates.mean()).to_numpy()
    with pm.Model():
        mu, xi = pm.Flat("mu"), pm.Uniform("xi", -1, 3, initval=0)
        tau = pm.Deterministic("tau", pt.exp(pm.Flat("log_tau", initval=12.0)))
        slope = pm.Flat("location_slope", shape=2)
        growth = pm.Normal("scale_slope", 0, 1 / x[:, 0].std(), shape=1)
        pm.Potential("g", log_g(bev.shape_prior(), xi, np.inf))
        bev.GEV("y", mu + x @ slope, tau * pt.exp(x[:, 0] * growth), xi, observed=y)
        plain = pm.sample(12_000, step=bev.AdaptiveMetropolis(), **QUICK)
    assert divergences(tree) <= 3
    assert_same_law(tree, plain, ["mu", "tau", "xi", "location_slope", "scale_slope"])


def test_censored_and_historical_minima_match_the_exact_fit():
    options = {"censor_above": -9.5, "above": {-15: 20, -40: 50}, "minima": True}
    y = -gev_sample(50, 0.1, 1)
    model = bev.gev_model(y, **options)
    tree = pm.sample(1500, model=model, **QUICK)
    assert_same_law(tree, exact(y, **options))
    assert bev.return_level(tree, 100).median() < tree.posterior["mu"].median()


def test_loo_takes_a_regression(regression):
    _, _, model, tree = regression
    options = {"model": model, "progressbar": False, "compile_kwargs": {"mode": FAST}}
    assert 3 < az.loo(pm.compute_log_likelihood(tree.copy(), **options)).p < 9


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


def test_rounded_data_match_a_random_walk_without_transforms():
    y = np.round(gev_sample(60, -0.35, 2, tau=1.5))
    tree = pm.sample(1500, model=bev.gev_model(y, "flat", resolution=1), **QUICK)
    with pm.Model():
        tau = pm.Deterministic("tau", pt.exp(pm.Flat("log_tau")))
        xi = pm.Uniform("xi", -1, 3, initval=0)
        bev.GEV("y", pm.Flat("mu", initval=10), tau, xi, resolution=1, observed=y)
        plain = pm.sample(10_000, step=bev.AdaptiveMetropolis(), **QUICK)
    assert divergences(tree) == 0
    assert_same_law(tree, plain)
    assert ((bev.end_point(tree) < y.max()) & (tree.posterior["xi"] < 0)).any()


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ({"a": np.arange(59)}, "'a' has 59 values"),
        ({"a": np.ones(60)}, "'a' is constant"),
        ({"a": YEARS, "b": np.sin(YEARS), "c": 2 * YEARS + 1}, "'c' is collinear with 'a':"),
        ({"a": np.r_[np.nan, np.arange(59)]}, "'a' is missing or infinite at position 0"),
        ({"a": ["x"] * 60}, "'a' must be numbers"),
        (pd.DataFrame({"a": YEARS}, index=YEARS[::-1]), "'a' has another index"),
        (np.ones((60, 1)), "DataFrame"),
    ],
)
def test_bad_covariates_are_named(location, cause):
    with pytest.raises(ValueError, match=cause):
        bev.gev_model(pd.Series(gev_sample(60, 0.1, 1), YEARS), location=location)
