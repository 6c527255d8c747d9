"""`bev.sample` leaves the posterior of the model as written, and stays inside its support."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from identities import Coordinates, assert_reaches_the_edge, assert_same_density
from pymc.logprob.basic import conditional_logp
from sampling import QUICK, assert_follows, assert_rarely_diverges
from scipy import stats
from support import gev_logpdf, gev_sample, read_observations

import bayesev as bev
from bayesev.gev.screening.ties import settle_ties
from bayesev.modeling.graphs import Draft
from bayesev.modeling.support import rewrite as support
from bayesev.modeling.support.rewrite import default_start
from bayesev.modeling.support.transforms import GumbelRange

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


def end_point():
    tau, beta = pm.HalfNormal("tau", 3), pm.Normal("beta", 12, 2)
    bev.GEV("y", tau=tau, beta=beta, xi=pm.Uniform("xi", -0.8, -0.1), observed=Y)


def as_written(model):
    """The log density of the free variables, with no transform."""
    inputs = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    data = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    total = sum(term.sum() for term in conditional_logp(inputs | data).values())
    function = pm.compile(list(inputs.values()), total)
    return np.errstate(all="ignore")(lambda **values: float(function(**values)))


def confined(model):
    draft = Draft(model, default_start(model, None))
    support.split_missing(draft)
    support.release_latents(draft)
    assert support.confine_all(draft, set()) == []
    return Coordinates(draft.build(), [rv.name for rv in model.free_RVs])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "name"),
    [
        (shared_shape_with_data, "share"),
        (shape_by_site, "xi"),
        (censored_and_rounded, "xi"),
        (end_point, "beta"),
        (missing_values, None),
        (one_series, None),
    ],
)
def test_the_posterior_is_that_of_the_model_as_written(build, name):
    with pm.Model() as model:
        build()
    coordinates, log_density = confined(model), as_written(model)
    assert_same_density(coordinates, log_density)
    if name:
        assert_reaches_the_edge(coordinates, log_density, f"{name}_raw_", name)


def test_one_series_has_coordinates_for_just_its_support():
    pilot = settle_ties(read_observations(Y), bev.shape_prior())[1]
    transform, x = GumbelRange(pilot, Y.min(), Y.max(), -0.6, 0.5), pt.dmatrix()
    free = transform.forward(x)
    function = pytensor.function([x], [free, transform.backward(free)])
    points = np.random.default_rng(1).uniform([7, 0.5, -0.7], [13, 4, 0.6], (2000, 3))
    possible = np.isfinite(gev_logpdf(Y, *points.T[..., None]).sum(axis=1))
    possible &= np.abs(points[:, 2] + 0.05) < 0.55
    with np.errstate(all="ignore"):
        free, back = function(points)
    assert 500 < possible.sum() < 1500
    np.testing.assert_array_equal(np.isfinite(free).all(axis=1), possible)
    np.testing.assert_allclose(back[possible], points[possible], 1e-7, 1e-9)


@pytest.mark.compiled
def test_an_end_point_on_either_side_gets_each_side_its_share():
    y = gev_sample(25, 0.0, 3)
    with pm.Model():
        tau, xi = pm.HalfNormal("tau", 3), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", tau=tau, beta=pm.Normal("beta", 10, 30), xi=xi, observed=y)
        tree = bev.sample(draws=1500, tune=500, **QUICK)

    def log_density(mu, tau, xi):
        prior = stats.norm.logpdf(np.hstack([mu - tau / xi, tau, xi]), [10, 0, 0], [30, 3, 0.3])
        return prior.sum(axis=1) + gev_logpdf(y, mu, tau, xi).sum(axis=1)

    tau, xi, beta = (tree.posterior[name].values for name in ("tau", "xi", "beta"))
    assert 0.1 < (xi > 0).mean() < 0.9
    assert_follows(np.stack([beta + tau / xi, tau, xi], axis=-1), log_density)
    np.testing.assert_allclose(bev.end_point(tree), beta)


def test_an_end_point_on_one_side_needs_one_run():
    with pm.Model() as model:
        end_point()
    assert support.either_sign(Draft(model, default_start(model, None))) == []


@pytest.mark.compiled
def test_a_hierarchical_shape_does_not_funnel_and_the_model_still_predicts():
    y = np.array([gev_sample(40, 0.1, seed) for seed in range(8)]).T
    with pm.Model(coords={"site": list("abcdefgh")}):
        xi = pm.Normal("xi", pm.Normal("m", 0, 0.3), pm.HalfNormal("s", 0.1), dims="site")
        mu = pm.Data("shift", 0.0) + pm.Normal("mu", 10, 3, dims="site")
        bev.GEV("y", mu, pm.HalfNormal("tau", 3), xi, observed=y)
        model = pm.modelcontext(None)
        before = list(model.named_vars), dict(model.rvs_to_transforms), dict(model.rvs_to_values)
        tree = bev.sample(tune=500, **QUICK)
        assert before == (list(model.named_vars), model.rvs_to_transforms, model.rvs_to_values)
    with model, pytensor.config.change_flags(mode="FAST_COMPILE"):
        pm.compute_log_likelihood(tree, progressbar=False)
        pm.set_data({"shift": 100.0})
        predicted = pm.sample_posterior_predictive(tree, progressbar=False, random_seed=1)
    assert_rarely_diverges(tree)  # against one draw in eight without the transform
    assert set(tree.posterior) == {"m", "s", "xi", "mu", "tau"}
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
            tree = bev.sample(draws=5, tune=0, **QUICK)
    mu, tau, xi = (tree.posterior[name].values[..., None] for name in ("mu", "tau", "xi"))
    assert np.isfinite(gev_logpdf(Y, mu + xi, tau, xi)).all()
    expected = stats.genextreme.isf(0.01, -xi, mu + xi, tau)[..., 0]
    np.testing.assert_allclose(bev.return_level(tree, 100), expected)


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


@pytest.mark.compiled
def test_chains_that_disagree_are_told():
    with pm.Model():
        mu = pm.NormalMixture("mu", [0.5, 0.5], [-50, 50], 1)
        bev.GEV("y", mu=abs(mu), tau=1, xi=0.0, observed=50 + np.linspace(-1, 3, 20))
        with pytest.warns(bev.BayesevWarning, match="disagree about mu"):
            starts = [{"mu": -50.0}, {"mu": 50.0}]
            bev.sample(draws=200, tune=200, chains=2, cores=1, initvals=starts, quiet=True)
