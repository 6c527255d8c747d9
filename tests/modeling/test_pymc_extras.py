"""The real pymc-extras, which holds PyMC at an older version: see scripts/test-extras."""

import numpy as np
import pymc as pm
import pytest
from sampling import QUICK
from scipy import stats

import bayesev as bev

pmx = pytest.importorskip("pymc_extras")
pytestmark = pytest.mark.compiled


def test_its_laplace_fit_is_checked_against_the_posterior():
    y = np.random.default_rng(0).normal([1, 3], 1, (100, 2))
    with pm.Model(coords={"group": ["a", "b, c"]}) as model:
        pm.Normal("y", pm.Normal("mu", 0, 10, dims="group"), 1, observed=y)
        tree = pmx.fit_laplace(progressbar=False, random_seed=1)
    check = bev.check_normality(tree, model=model)
    # Its covariance is the optimiser's own estimate, which may be far from the posterior's.
    exact = stats.multivariate_normal(y.sum(axis=0) / 100.01, 1 / 100.01, seed=0)
    theirs = stats.multivariate_normal(tree.fit["mean_vector"], tree.fit["covariance_matrix"])
    points = exact.rvs(200_000)
    distance = np.maximum(1 - theirs.pdf(points) / exact.pdf(points), 0).mean()
    assert check.tv_distance == pytest.approx(distance, abs=4.5 * np.hypot(check.tv_mcse, 0.001))
    np.testing.assert_allclose(check.summary["laplace"], y.sum(axis=0) / 100.01, 1e-4)


def test_its_pathfinder_is_never_taken_for_the_posterior():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1), observed=[0, 1])
        pm.Normal("other")
        tree = pmx.fit_pathfinder(num_paths=1, progressbar=False, random_seed=1)
    check = bev.check_normality(tree, model=model)
    assert check.label == "Pathfinder"
    assert check.summary.loc["rate", "median"] == pytest.approx(
        stats.gamma(2, scale=1 / 2.1).median(), 0.1
    )


def test_its_gev_gives_levels_and_residuals(port_pirie):
    with pm.Model() as model:
        mu, sigma = pm.Normal("m", 4, 1), pm.HalfNormal("s", 1)
        pmx.distributions.GenExtreme("y", mu=mu, sigma=sigma, xi=0.1, observed=port_pirie)
        tree = pm.sample(100, tune=200, **QUICK)
    expected = stats.genextreme.isf(0.01, -0.1, tree.posterior["m"], tree.posterior["s"])
    np.testing.assert_allclose(bev.return_level(tree, 100, model=model), expected)
    assert len(bev.plot_residuals(tree, model=model).axes) == 3


def test_its_deterministic_advi_is_never_taken_for_the_posterior():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 1, 0.1), observed=[0, 1])
        pm.Normal("other")
        tree = pmx.inference.fit_dadvi(progressbar=False, random_seed=1)
    right = stats.gamma(2, scale=1 / 2.1).median()
    check = bev.check_normality(tree, model=model)
    assert check.summary.loc["rate", "median"] == pytest.approx(right, 0.1)
    assert bev.refine(tree, model, random_seed=1).posterior["rate"].median() == pytest.approx(
        right, 0.1
    )
