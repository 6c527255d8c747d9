"""The generalized Pareto distribution."""

import mpmath as mp
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from scipy import stats
from support import TAILS, assert_quantiles

import bayesev as bev
from bayesev.modeling.sample import screen_model


@pytest.mark.parametrize("xi", [-0.7, -0.5, 0.0, 0.3, 2.0])
def test_it_matches_scipy_inside_and_outside_its_support(xi):
    ours, theirs = bev.GPD.dist(1.0, 2.0, xi), stats.genpareto(xi, 1.0, 2.0)
    y, p = np.array([-np.inf, 0, 1, 1 + 1e-9, 2, 3.5, 9, 500, np.inf]), np.array([0, 1e-9, 0.4, 1])
    assert pm.logp(ours, y).eval() == pytest.approx(theirs.logpdf(y))
    assert pm.logcdf(ours, y).eval() == pytest.approx(theirs.logcdf(y))
    assert pm.logccdf(ours, y).eval() == pytest.approx(theirs.logsf(y))
    assert pm.icdf(ours, p).eval() == pytest.approx(theirs.ppf(p))
    assert_quantiles(pm.draw(bev.GPD.dist(1, 2, xi, size=20_000), random_seed=1), theirs.ppf(TAILS))


def test_two_derivatives_hold_through_zero():
    xi = pt.dscalar()
    slope = pt.grad(pm.logp(bev.GPD.dist(0.0, 2.0, xi), 5.0), xi)
    ours = pytensor.function([xi], [slope, pt.grad(slope, xi)])
    with mp.workdps(80):
        for at in (0.0, 1e-12, -1e-7, 0.0079, 0.0081, -0.3):
            exact = mp.diffs(lambda x: -(1 + 1 / x) * mp.log1p(2.5 * x), mp.mpf(at) + 1e-30, 2)
            assert ours(at) == pytest.approx(list(map(float, exact))[1:], rel=1e-7)


@pytest.mark.compiled
def test_sample_keeps_it_inside_its_support():
    y = stats.genpareto.rvs(-0.4, 3, 2, 60, random_state=1)
    with pm.Model():
        sigma = pm.Deterministic("sigma", pt.exp(pm.Flat("log_sigma")))
        bev.GPD("y", mu=3, sigma=sigma, xi=pm.Uniform("xi", -0.9, 1), observed=y)
        tree = bev.sample(chains=2, cores=1, random_seed=1, quiet=True)
    exact = bev.fit_peaks(y, 3, years=10, prior="flat", xi_bounds=(-0.9, 1), draws=50_000)
    assert tree.sample_stats["diverging"].sum() == 0
    assert_quantiles(tree.posterior["xi"], np.quantile(exact.posterior["xi"], TAILS), 400)


def test_sample_screens_the_peaks():
    y = stats.genpareto.rvs(-0.2, 30, 4, 80, random_state=1)
    for peaks in (y, np.r_[y, 9999]):
        with pm.Model() as model:
            bev.GPD("y", 30, pm.HalfNormal("sigma", 10), pm.Normal("xi", 0, 0.3), observed=peaks)
        if len(peaks) == len(y):
            assert screen_model(model, "refuse") == []
    with pytest.raises(bev.SuspectValuesError, match="9999"):
        bev.sample(model=model)
