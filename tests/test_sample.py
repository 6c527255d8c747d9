"""`bev.sample` against a random walk on the model as written, which needs no transform."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from sampling import QUICK, assert_same_law, divergences
from support import gev_sample

import bayesev as bev
from bayesev.modeling.graphs import Draft
from bayesev.modeling.support import rewrite as support
from bayesev.modeling.support.start import default_start

Y = gev_sample(40, -0.3, 1)
SITES = np.array([gev_sample(30, xi, i) for i, xi in enumerate([-0.3, 0.0, 0.3])]).T


def location_and_scale():
    return pm.Normal("mu", 10, 3), pm.HalfNormal("tau", 3)


def one_series():
    bev.GEV("y", *location_and_scale(), pm.Uniform("xi", -0.6, 0.5, initval=0.1), observed=Y)


def shared_shape_with_data():
    (mu, tau), x = location_and_scale(), pm.Data("x", np.linspace(-1, 1, 40))
    xi = pm.Deterministic("xi", pm.Beta("share", 4, 6) - 0.5)
    bev.GEV("y", mu + pm.Normal("slope", 0, 1) * x, tau, xi, observed=Y)
    pm.Truncated("z", bev.GEV.dist(mu, tau, xi), lower=6, observed=np.maximum(SITES[:, 0], 6.1))


def shape_by_site():
    site = np.tile(np.arange(3), 30)
    bev.GEV(
        "y", *location_and_scale(), pm.Normal("xi", 0, 0.3, shape=3)[site], observed=SITES.ravel()
    )


def missing_values():
    with pytest.warns(pm.exceptions.ImputationWarning):
        bev.GEV("y", *location_and_scale(), pm.Normal("xi", 0, 0.3), observed=np.r_[Y, np.nan])


def censored_and_rounded():
    """Each has a xi of its own, so that a wrong bound on either shows."""
    (mu, tau), xi = location_and_scale(), pm.Normal("xi", 0, 0.3, shape=2)
    dist = bev.GEV.dist(mu, tau, xi[0])
    pm.Censored("y", dist, lower=9.0, upper=13.0, observed=np.clip(Y, 9, 13))
    bev.GEV("z", mu, tau, xi[1], resolution=2, observed=2 * np.round(Y / 2))


@pytest.mark.parametrize(
    "build",
    [
        one_series,
        shared_shape_with_data,
        shape_by_site,
        missing_values,
        censored_and_rounded,
    ],
)
def test_the_posterior_is_that_of_the_model_as_written(build):
    with pm.Model() as model:
        build()
        before = (list(model.named_vars), dict(model.rvs_to_transforms), dict(model.rvs_to_values))
        tree = bev.sample(draws=1000, **QUICK)
        assert before == (list(model.named_vars), model.rvs_to_transforms, model.rvs_to_values)
        plain = bev.sample(draws=12_000, step=bev.AdaptiveMetropolis(), **QUICK)
    assert set(tree.posterior) == set(plain.posterior)
    assert divergences(tree) <= 2
    assert_same_law(tree, plain, [rv.name for rv in model.free_RVs])


def test_an_end_point_on_either_side_gets_each_side_its_share():
    y = gev_sample(25, 0.0, 3)
    with pm.Model():
        tau, xi = pm.HalfNormal("tau", 3), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", tau=tau, beta=pm.Normal("beta", 10, 30), xi=xi, observed=y)
        tree = bev.sample(draws=1500, **QUICK)
    with pm.Model():  # the same posterior in mu, where a random walk can cross xi = 0
        mu, tau, xi = (
            pm.Flat("mu", initval=10),
            pm.HalfNormal("tau", 3),
            pm.Normal("xi", 0, 0.3, initval=0.05),
        )
        beta = pm.Deterministic("beta", mu - tau / xi)
        pm.Potential("prior", pm.logp(pm.Normal.dist(10, 30), beta))
        bev.GEV("y", mu, tau, xi, observed=y)
        plain = pm.sample(15_000, step=bev.AdaptiveMetropolis(), **QUICK)
    assert 0.1 < (tree.posterior["xi"] > 0).mean() < 0.9
    assert_same_law(tree, plain, ["tau", "xi", "beta"])


def test_an_end_point_on_one_side_needs_one_run():
    with pm.Model() as model:
        tau, beta = pm.HalfNormal("tau", 3), pm.Normal("beta", 12, 2)
        bev.GEV("y", tau=tau, beta=beta, xi=pm.Uniform("xi", -0.8, -0.1), observed=Y)
    draft = Draft(model, default_start(model, None))
    assert (support.either_sign(draft), support.confine_all(draft, set())) == ([], [])
    draft.start["beta_raw_"] = -20.0
    assert draft.at_start([draft.variables["beta"]])[0] > Y.max()


def test_a_hierarchical_shape_does_not_funnel_and_the_model_still_predicts():
    y = np.array([gev_sample(40, 0.1, seed) for seed in range(8)]).T
    with pm.Model(coords={"site": list("abcdefgh")}):
        xi = pm.Normal("xi", pm.Normal("m", 0, 0.3), pm.HalfNormal("s", 0.1), dims="site")
        mu = pm.Data("shift", 0.0) + pm.Normal("mu", 10, 3, dims="site")
        bev.GEV("y", mu, pm.HalfNormal("tau", 3), xi, observed=y)
        tree = bev.sample(**QUICK)
        pm.compute_log_likelihood(tree, progressbar=False)
        pm.set_data({"shift": 100.0})
        predicted = pm.sample_posterior_predictive(tree, progressbar=False, random_seed=1)
    assert divergences(tree) < 20
    assert tree.posterior["xi"].dims == ("chain", "draw", "site")
    assert np.isfinite(tree.log_likelihood["y"]).all()
    assert predicted.posterior_predictive["y"].median() == pytest.approx(
        100 + np.median(y), abs=0.3
    )


def test_without_a_transform_it_advises_and_finds_a_start():
    with pm.Model():
        xi, tau = pm.Normal("xi", -0.5, 0.3), pm.HalfNormal("tau", 1)
        bev.GEV("y", pm.Normal("mu", 0, 10) + xi, tau, xi, observed=Y)
        with pytest.warns(bev.BayesevWarning, match="on which mu and tau do not depend"):
            tree = bev.sample(draws=1500, **QUICK)
        plain = bev.sample(draws=10_000, step=bev.AdaptiveMetropolis(), **QUICK)
    assert_same_law(tree, plain)
    with pytest.raises(ValueError, match="only a part of the GEV's mu"):
        bev.return_level(tree, 100)


@pytest.mark.parametrize(
    "shape", [pt.tanh, lambda v: pt.clip(v, -9, 9), lambda v: v * v, lambda v: v + v[::-1] * [1, 2]]
)
def test_a_shape_that_is_not_a_free_variable_is_left_alone(shape):
    with pm.Model() as model:
        xi = shape(pm.Normal("v", 0, 0.1, shape=2))
        bev.GEV("y", *location_and_scale(), xi, observed=SITES[:, :2])
    assert support.confine_all(Draft(model, default_start(model, None)), set()) == ["y"]


def test_impossible_data_are_refused():
    with pm.Model(), pytest.raises(ValueError, match="no parameters under which"):
        bev.GEV("y", pm.Uniform("mu", 0, 1), 1.0, pm.Uniform("xi", -0.9, -0.5), observed=Y)
        bev.sample(**QUICK)
