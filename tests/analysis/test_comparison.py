"""Leave-one-out against refitting, and against exact answers."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from support import gev_sample

import bayesev as bev

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
AS_GIVEN = {"censor_below": -np.inf, "persistence": False, "random_seed": 1}


def by_refitting(y, year, **options):
    fit = bev.fit_gev(y.drop(year), draws=25_000, **AS_GIVEN, **options).posterior
    mu = fit["mu"]
    if options:
        mu = mu + fit["location_slope"].squeeze() * (year - y.drop(year).index.to_numpy().mean())
    return np.log(stats.genextreme.pdf(y[year], -fit["xi"], mu, fit["tau"]).mean())


@pytest.mark.parametrize("xi", [-0.4, 0.2])
@pytest.mark.parametrize("options", [{}, {"location": "year"}])
def test_each_term_is_that_of_a_refit(xi, options):
    y = pd.Series(gev_sample(25, xi, 3), pd.RangeIndex(1990, 2015, name="year"))
    terms = bev.compare_fits({"fit": bev.fit_gev(y, **AS_GIVEN, **options)}).attrs["pointwise"]
    rows = y.argsort().iloc[[0, 1, 12, -2, -1]]
    right = [by_refitting(y, y.index[row], **options) for row in rows]
    np.testing.assert_allclose(np.array(terms["fit"])[rows], right, atol=0.05)


@pytest.mark.parametrize(
    "other", [{"censor_below": 3.8}, {"resolution": 0.01}, {"leave_out": 1950}]
)
def test_fits_to_other_observations_are_refused(port_pirie, idata, other):
    with pytest.raises(bev.InputError, match="different observations"):
        bev.compare_fits({"all": idata, "other": bev.fit_gev(port_pirie, **other)})


def test_distributions_are_scored_in_the_same_way(idata):
    own = bev.compare_fits({"gev": idata}).loc["gev", "elpd"]
    assert bev.compare_distributions(idata).loc["gev", "elpd"] == pytest.approx(own)


@pytest.mark.compiled
@pytest.mark.parametrize("by_cluster", [False, True])
def test_a_models_terms_are_the_exact_ones(by_cluster):
    groups = np.arange(12) // 3
    y = np.random.default_rng(0).normal(size=12) + np.array([0, 1, -1, 4])[groups]
    with pm.Model() as model:
        pm.Normal(
            "y", pm.Normal("mean", 0, 2) + pm.Normal("a", 0, 1.5, shape=4)[groups], observed=y
        )
    cov = 4 + 2.25 * (groups[:, None] == groups) + np.eye(12)

    def log_evidence(kept):
        return stats.multivariate_normal.logpdf(y[kept], cov=cov[np.ix_(kept, kept)])

    units = groups if by_cluster else np.arange(12)
    right = [log_evidence(units >= 0) - log_evidence(units != unit) for unit in np.unique(units)]
    table = bev.compare_fits({"model": model}, cluster=groups if by_cluster else None)
    np.testing.assert_allclose(table.attrs["pointwise"]["model"], right, atol=0.05)


@pytest.mark.compiled
def test_a_models_end_point_moves_when_its_largest_value_is_left_out():
    y = np.sort(gev_sample(25, -0.4, 3, 0, 1))

    def model_of(values):
        with pm.Model() as model:
            xi = pm.Normal("xi", -0.2, 0.2)
            bev.GEV("y", pm.Normal("mu"), pm.LogNormal("tau", 0, 0.5), xi, observed=values)
        return model

    evidence = [
        bev.refine(model=model_of(each), random_seed=1).log_evidence for each in (y, y[:-1])
    ]
    terms = bev.compare_fits({"model": model_of(y)}).attrs["pointwise"]["model"]
    assert terms[-1] == pytest.approx(evidence[0] - evidence[1], abs=0.05)


@pytest.mark.compiled
def test_an_outlier_that_moves_the_posterior_far_has_its_exact_term():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1), observed=[0, 1, 0, 2, 1, 0, 1, 100])
    terms = bev.compare_fits({"model": model}).attrs["pointwise"]["model"]
    assert terms[-1] == pytest.approx(stats.nbinom.logpmf(100, 6, 7.1 / 8.1), abs=0.05)


@pytest.mark.slow
@pytest.mark.compiled
def test_a_value_that_bounds_any_support_is_refitted():
    y = np.r_[np.linspace(0.1, 2, 14), 3.0]
    with pm.Model() as model:
        pm.Uniform("y", 0, pm.Pareto("top", 1, 1, initval=4), observed=y)
        draws = bev.refine(model=model, random_seed=1)
    terms = bev.compare_fits({"uniform": (draws, model)}).attrs["pointwise"]["uniform"]
    # Given the other 14 values, the top is Pareto with shape 15 from 2.
    assert terms[-1] == pytest.approx(np.log(15 / 16 * 2**15 / 3**16), abs=0.1)


@pytest.mark.slow
def test_a_model_whose_support_is_fixed_by_all_its_values_is_refused():
    y = np.random.default_rng(0).gumbel(size=30)
    with pytest.raises(bev.InputError, match="result of fit_gev"):
        bev.compare_fits({"own": (bev.fit_gev(y), bev.gev_model(y))})


def test_new_data_keep_the_mean_by_which_the_model_was_centred():
    years = np.arange(1961.0, 2021)
    with pm.Model() as model:
        year = pm.Data("year", years)
        mu = 10 + pm.Normal("slope") * (year - year.mean()) / year.std()
        bev.GEV("y", mu, 2, 0.1, observed=np.random.default_rng(0).gumbel(10, 2, 60))
    draws = az.from_dict({"posterior": {"slope": np.ones((1, 200))}})
    last, later = (
        bev.return_level(draws, 100, {"year": t}, model=model).mean() for t in (2020.0, 2050.0)
    )
    assert later - last == pytest.approx(30 / years.std())


def test_new_data_are_not_rounded_to_the_models_integers():
    with pm.Model() as model:
        mu = 10 + pm.Normal("slope") * pm.Data("step", np.arange(60))
        bev.GEV("y", mu, 2, 0.1, observed=np.random.default_rng(0).gumbel(10, 2, 60))
    draws = az.from_dict({"posterior": {"slope": np.ones((1, 200))}})
    first, later = (bev.return_level(draws, 100, {"step": t}, model=model) for t in (70, 80.0))
    assert (later - first).mean() == pytest.approx(10)
    with pytest.raises(bev.InputError, match="are integers"):
        bev.return_level(draws, 100, {"step": 70.5}, model=model)
