import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from identities import Coordinates, assert_same_density, log_prior
from sampling import QUICK, assert_rarely_diverges, assert_same_law
from scipy import stats
from support import gev_logpdf, gev_sample

import bayesev as bev
from bayesev.gev import priors
from bayesev.modeling.graphs import untransformed
from bayesev.modeling.prior import log_g

FAST = "FAST_COMPILE"


def exact(y, prior="reference", **options):
    return bev.fit_gev(y, prior, draws=10_000, random_seed=1, **options)


@pytest.mark.compiled
def test_nuts_under_gev_prior_matches_the_exact_fit(nutpie):
    y = gev_sample(30, -0.45, 1)
    with pm.Model():
        bev.GEV("y", *bev.gev_prior("reference", data=y), observed=y)
        tree = pm.sample(1500, tune=500, nuts_sampler="nutpie", **QUICK)
        pm.stats.compute_log_prior(tree, progressbar=False, compile_kwargs={"mode": FAST})
    assert_rarely_diverges(tree)
    assert_same_law(tree, exact(y))
    expected = log_prior("reference", tree.posterior["tau"], tree.posterior["xi"])
    np.testing.assert_allclose(tree.log_prior["gev"], expected, atol=1e-4)
    assert bev.return_level(tree, 100).median() > np.quantile(y, 0.9)  # its data confirm it


@pytest.mark.slow
@pytest.mark.parametrize(("prior", "xi"), [("reference", -0.45), ("beta", 0.0), ("flat", 1.5)])
def test_gev_prior_gives_the_posterior_density_also_of_new_data(prior, xi):
    first, other = gev_sample(30, xi, 1), gev_sample(30, xi, 2, mu=12)
    with pm.Model() as model:
        data = pm.Data("data", first)
        bev.GEV("y", *bev.gev_prior(prior, data=data), observed=data)
    for y in (first, other):
        pm.set_data({"data": y}, model)
        assert_same_density(
            Coordinates(model, ["mu", "tau", "xi"]),
            lambda mu, tau, xi, y=y: log_prior(prior, tau, xi) + gev_logpdf(y, mu, tau, xi).sum(),
            1e-4,
        )


@pytest.mark.parametrize("name", priors.NAMED)
def test_the_pytensor_prior_is_the_numpy_prior(name):
    xi, prior = pt.dscalar(), priors.NAMED[name]
    density = log_g(prior, xi, np.inf)
    function = pytensor.function([xi], [density, pt.grad(density, xi)], mode=FAST)
    for value in (-0.4, 0.0, 0.3):
        slope = np.diff(prior.log_g([value - 1e-6, value + 1e-6]))[0] / 2e-6
        np.testing.assert_allclose(function(value), [prior.log_g(value), slope], 2e-3, 1e-4)
    assert function(-1.2)[0] == -np.inf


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


def test_ties_are_refused_by_the_prior():
    y = np.maximum(gev_sample(40, 0.1, 1) - 10, 0)
    with pm.Model(), pytest.raises(bev.ImproperPosteriorError, match="use gev_model"):
        bev.gev_prior(data=y)


def test_ties_are_censored_by_the_model():
    y = np.maximum(gev_sample(40, 0.1, 1) - 10, 0)
    with pytest.warns(bev.BayesevWarning, match="tie at the lowest"):
        model = bev.gev_model(y)
    point = model.initial_point()
    mu, tau, xi = untransformed(model, point)["gev"]
    law = stats.genextreme(-xi, mu, tau)
    terms = np.where(y > 0, law.logpdf(y), law.logcdf(y[y > 0].min() / 2))
    assert model.compile_fn(model.datalogp, mode=FAST)(point) == pytest.approx(terms.sum())
