"""The outer variables are found from the model, however it is written."""

import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest

import bayesev as bev
from bayesev.modeling.check.density import Density
from bayesev.modeling.check.outer_variables import find_split

GROUP, X = np.arange(24) % 8, np.linspace(-1, 1, 24)
Y = np.random.default_rng(1).normal(size=24)


def centred():
    a = pm.Normal("a", pm.Normal("mu"), pm.HalfNormal("s"), shape=8)
    pm.Normal("y", a[GROUP], pm.HalfNormal("sigma"), observed=Y)


def non_centred_with_logarithms():
    a = pm.Normal("mu") + pm.math.exp(pm.Normal("s")) * pm.Normal("z", shape=8)
    pm.Normal("y", a[GROUP], pm.math.exp(pm.Normal("sigma")), observed=Y)


def correlated_slopes():
    chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
    effects = pm.Normal("mu", shape=2) + pm.Normal("z", shape=(8, 2)) @ chol.T
    pm.Bernoulli("y", logit_p=effects[GROUP, 0] + effects[GROUP, 1] * X, observed=Y > 0)


def latent_gp():
    kernel = pm.HalfNormal("height") ** 2 * pm.gp.cov.ExpQuad(1, pm.Gamma("length", 4, 4))
    f = pm.gp.Latent(cov_func=kernel).prior("f", X[:, None])
    pm.Poisson("y", pm.math.exp(f), observed=GROUP)


def gamma_rates():
    rate = pm.Gamma("rate", pm.Exponential("a", 1), pm.Exponential("b", 1), shape=24)
    pm.Poisson("y", rate, observed=GROUP)


def horseshoe():
    slopes = pm.HalfCauchy("tau", 1) * pm.HalfCauchy("local", 1, shape=8) * pm.Normal("z", shape=8)
    pm.Normal("y", slopes[GROUP], 1, observed=Y)


def zero_sum():
    pm.Normal("y", pm.ZeroSumNormal("a", pm.HalfNormal("s"), shape=8)[GROUP], 1, observed=Y)


def gev_sites():
    mu = pm.Normal("mu", pm.Normal("centre"), pm.HalfNormal("s"), shape=8)
    bev.GEV("y", mu=mu[GROUP], tau=pm.HalfNormal("tau"), xi=pm.Normal("xi", 0, 0.1), observed=Y)


def named_dims():
    pm.modelcontext(None).add_coords({"site": range(8), "year": range(3)})
    mean = pmd.Normal("mu") + pmd.HalfNormal("s") * pmd.Normal("z", dims="site")
    y = pmd.as_xtensor(Y.reshape(3, 8), dims=("year", "site"))
    pmd.Normal("y", mean, pmd.HalfNormal("sigma"), observed=y)


def regression():
    pm.Normal("y", pm.Normal("a") + pm.Normal("b") * X, pm.HalfNormal("sigma"), observed=Y)


def split_of(build):
    with pm.Model() as model:
        build()
    return find_split(Density(model))


@pytest.mark.parametrize(
    ("build", "outer"),
    [
        (centred, "s sigma"),
        (non_centred_with_logarithms, "s sigma"),
        (correlated_slopes, "chol"),
        (latent_gp, "height length"),
        (gamma_rates, "a b"),
        (horseshoe, "tau local"),
        (zero_sum, "s"),
        (gev_sites, "s tau xi"),
        (named_dims, "s sigma"),
    ],
)
def test_the_outer_variables_of_a_hierarchy(build, outer):
    split = split_of(build)
    assert (split.outer_names, split.is_hierarchy) == (outer.split(), True)


def test_a_regression_has_an_outer_variable_but_is_no_hierarchy():
    split = split_of(regression)
    assert (split.outer_names, split.is_hierarchy) == (["sigma"], False)


def test_only_the_centred_form_has_a_funnel():
    assert split_of(centred).funnel.startswith("a funnel in s:")
    assert not split_of(non_centred_with_logarithms).funnel
