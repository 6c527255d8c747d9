"""Priors as distributions of any library, the groups for ArviZ, and the end-point form."""

import arviz as az
import numpy as np
import preliz as pz
import pymc as pm
import pytest
from sampling import assert_follows
from scipy import stats
from support import gev_logpdf, gev_sample

import bayesev as bev
from bayesev.core.distributions import read_distribution

Y, X = gev_sample(25, 0.1, 2), np.linspace(-1, 1, 25)


@pytest.mark.parametrize("given", [stats.gamma(3, scale=0.5), pz.Gamma(3, 2), pm.Gamma.dist(3, 2)])
def test_each_library_gives_the_same_distribution(given):
    found, expected, x = (
        read_distribution(given, "it"),
        stats.gamma(3, scale=0.5),
        np.array([-1, 0.1, 4]),
    )
    np.testing.assert_allclose(found.logpdf(x), expected.logpdf(x))
    np.testing.assert_allclose(found.cdf(x), expected.cdf(x))
    np.testing.assert_allclose(found.ppf(np.array([0.01, 0.9])), expected.ppf([0.01, 0.9]))
    np.testing.assert_allclose(found.support, (0, np.inf), atol=1e-9)


@pytest.mark.parametrize(
    "normal", [pz.Normal, pm.Normal.dist, lambda m, s: stats.Normal(mu=m, sigma=s)]
)
def test_every_prior_takes_them(normal):
    def medians(law):
        fits = [
            bev.fit_gev(Y, law(0.1, 0.1), random_seed=1),
            bev.fit_gev(Y, level_prior={100: law(22.0, 2.0)}, random_seed=1),
            bev.fit_curie_weiss([3, 5, 8], 10, h=0, prior=law(0.0, 0.5), random_seed=1),
        ]
        return [float(each.median()) for fit in fits for each in fit.posterior.values()]

    np.testing.assert_allclose(medians(normal), medians(stats.norm), 1e-3)


def test_a_prior_on_each_parameter_matches_a_second_method():
    prior = {"mu": stats.norm(9, 0.5), "tau": stats.lognorm(0.2, scale=3), "xi": stats.norm(0, 0.1)}
    slope = stats.norm(1, 0.5)
    tree = bev.fit_gev(Y, prior | {"location_slope": slope}, location={"x": X}, random_seed=1)

    def log_density(mu, tau, xi, b):
        logs = sum(law.logpdf(value) for law, value in zip(prior.values(), (mu, tau, xi)))
        return (logs + slope.logpdf(b))[:, 0] + gev_logpdf(Y, mu + b * X, tau, xi).sum(axis=1)

    draws = np.dstack([each.values for each in tree.posterior.values()])
    assert_follows(draws, log_density)
    np.testing.assert_allclose(
        tree.sample_stats["lp"][0], log_density(*draws[0].T[..., None]), atol=1e-3
    )


def test_the_others_keep_their_defaults():
    options = {"scale": {"x": X}, "random_seed": 1}
    plain, wide = bev.fit_gev(Y, **options), bev.fit_gev(Y, {"mu": stats.norm(10, 1e3)}, **options)
    expected = plain.attrs["log_evidence"] + stats.norm(0, 1e3).logpdf(0)
    assert abs(wide.attrs["log_evidence"] - expected) < 6.4 * wide.attrs["log_evidence_error"]


def test_a_conflict_is_told():
    with pytest.warns(bev.BayesevWarning, match="contradicts the prior on mu"):
        bev.fit_gev(gev_sample(300, 0, 1), {"mu": stats.norm(8, 0.3)}, random_seed=1)


@pytest.mark.parametrize(
    ("prior", "cause"),
    [
        ({"sigma": stats.norm()}, "not on 'sigma'"),
        ({"mu": 3}, "must be a continuous"),
        ({"mu": stats.poisson(3)}, "must be a continuous"),
        ({"mu": pm.Flat.dist()}, "must be"),
        ({"scale_slope": stats.norm()}, "no such covariate"),
    ],
)
def test_bad_priors_are_named(prior, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.fit_gev(Y, prior)


def test_arviz_runs_its_checks_on_a_fit(port_pirie):
    tree = bev.fit_gev(port_pirie, posterior_predictive=True, random_seed=1)
    prior = bev.shape_prior().log_g(tree.posterior["xi"]) - np.log(tree.posterior["tau"])
    np.testing.assert_allclose(tree.log_prior["gev"], prior, atol=0.02)
    assert list(az.psense_summary(tree).index) == ["mu", "tau", "xi"]
    for plot in (az.plot_ppc_dist, az.plot_loo_pit):
        assert plot(tree, backend="none").viz is not None
    assert {"inference_library", "created_at"} <= set(tree.posterior.attrs)


def test_the_information_about_the_end_point_is_the_scores_variance():
    point = np.array([2.0, 0.0, 0.2])
    y = stats.genextreme.ppf((np.arange(400_000) + 0.5) / 400_000, -0.2, 10, 2)

    def logpdf(tau, beta, xi):
        return gev_logpdf(y, beta + tau / xi, tau, xi)

    scores = np.array([logpdf(*point + h) - logpdf(*point - h) for h in 1e-6 * np.eye(3)]) / 2e-6
    np.testing.assert_allclose(bev.fisher_information(0.2, 2, end_point=True), np.cov(scores), 5e-3)


def test_contours_about_the_end_point_mark_the_truth():
    tree, truth = (
        bev.fit_gev(gev_sample(1000, 0.2, 1), random_seed=1),
        {"tau": 2, "beta": 0, "xi": 0.2},
    )
    first, *_ = bev.plot_contours(tree, var_names=list(truth), truth=truth).axes
    marks = {line.get_marker(): np.ravel(line.get_xydata()) for line in first.lines}
    mu, tau, xi = tree.laplace["mean"].values
    np.testing.assert_allclose([marks["*"], marks["+"]], [[2, 0], [tau, mu - tau / xi]])
    information = 1000 * bev.fisher_information(0.2, 2, end_point=True)
    assert len(bev.plot_qq(tree, truth=truth, information=information).axes) == 3
