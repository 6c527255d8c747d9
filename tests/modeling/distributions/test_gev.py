import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pymc.logprob.utils import ParameterValueError
from pymc.testing import assert_support_point_is_expected
from scipy import integrate, stats
from support import reference

import bayesev as bev
from bayesev.gev import law
from bayesev.gev.exact import maximum, nodes

POINTS = reference("gev_points")
FAST = "FAST_COMPILE"


def assert_close(got, point, key):
    if point[key] is None:
        return
    expected, w, xi = np.asarray(point[key], dtype=float), abs(float(point["w"])), point["xi"]
    loss = 1e-15 / w * max(1, 1 / abs(xi)) if point["tag"] == "near_end" else 0
    if expected.ndim and np.isinf(expected).any():
        return  # the derivatives themselves overflow
    # An entry that is a difference of terms the size of the largest keeps their rounding error.
    floor = 2e-16 * np.abs(expected).max() if expected.ndim else 0
    np.testing.assert_allclose(got, expected, 1e-9 + loss, floor, err_msg=f"{key} at {point}")


@pytest.mark.compiled
def test_density_tails_and_derivatives_match_high_precision_values():
    y, theta = pt.dscalar(), pt.dvector()
    dist = bev.GEV.dist(theta[0], theta[1], theta[2])
    logp = pm.logp(dist, y)
    gradient = pt.grad(logp, theta)
    hessian = pt.stack([pt.grad(gradient[i], theta) for i in range(3)])
    outputs = [logp, pm.logcdf(dist, y), pm.logccdf(dist, y), gradient, hessian]
    function = pytensor.function([y, theta], outputs)
    for point in POINTS["points"]:
        results = function(point["y"], [point["mu"], point["tau"], point["xi"]])
        for got, key in zip(results, ["logp", "logcdf", "logsf", "grad", "hess"]):
            assert_close(got, point, key)
        assert np.isfinite(results[3]).all() or point["grad"] is not None


def test_numpy_law_and_likelihood_kernel_match_the_same_values():
    for point in POINTS["points"]:
        y, *theta = (point[key] for key in ("y", "mu", "tau", "xi"))
        assert_close(law.logpdf(y, *theta), point, "logp")
        assert_close(law.logcdf(y, *theta), point, "logcdf")
        one = nodes.Nodes(np.array([[y], [0.0], [1.0], [1.0]]), 0.0, 1.0)
        score, information = maximum.score_and_information(one, *theta)
        assert_close(score, point, "grad")
        assert_close(-information, point, "hess")


def test_quantiles_match_high_precision_values():
    keys = ("p", "mu", "tau", "xi", "q")
    p, mu, tau, xi, q = np.array([[float(row[k]) for k in keys] for row in POINTS["quantiles"]]).T
    np.testing.assert_allclose(pm.icdf(bev.GEV.dist(mu, tau, xi), p).eval(), q, rtol=1e-9)
    np.testing.assert_allclose(law.level(-np.log(-np.log(p)), mu, tau, xi), q, rtol=1e-9)


def test_the_ends_of_the_line_and_of_the_unit_interval():
    dist = bev.GEV.dist(0.0, 1.0, np.array([[-0.5], [0.0], [0.5]]))
    ends = pm.icdf(dist, np.array([0.0, 1.0])).eval(mode=FAST)
    np.testing.assert_equal(ends, [[-np.inf, 2], [-np.inf, np.inf], [-2, np.inf]])
    line = np.array([-np.inf, np.inf])
    np.testing.assert_equal(pm.logcdf(dist, line).eval(mode=FAST), [[-np.inf, 0]] * 3)
    np.testing.assert_equal(pm.logccdf(dist, line).eval(mode=FAST), [[0, -np.inf]] * 3)
    assert np.isneginf(pm.logp(dist, line).eval(mode=FAST)).all()


def test_end_point_form_is_the_same_law():
    y, xi = np.linspace(-4, 9, 14), np.array([[-0.3], [0.4]])
    got = pm.logp(bev.GEV.dist(tau=2, beta=3, xi=xi), y).eval(mode=FAST)
    np.testing.assert_allclose(got, stats.genextreme.logpdf(y, -xi, 3 + 2 / xi, 2), rtol=1e-12)


@pytest.mark.parametrize(
    "arguments", [{"mu": 0, "tau": -1, "xi": 0}, {"beta": 0, "tau": 1, "xi": 0}]
)
def test_invalid_parameters_raise(arguments):
    with pytest.raises(ParameterValueError), np.errstate(all="ignore"):
        pm.logp(bev.GEV.dist(**arguments), 1.0).eval(mode=FAST)


def test_location_and_end_point_exclude_each_other():
    with pytest.raises(ValueError, match="either"):
        bev.GEV.dist(mu=0, beta=1, tau=1, xi=0.1)


def test_draws_follow_the_law_and_take_dims():
    xi = np.array([-1.5, -0.3, 0.0, 1e-9, 2.0])
    with pm.Model(coords={"site": range(5), "year": range(5000)}):
        y = bev.GEV("y", mu=1, tau=2, xi=xi, dims=("year", "site"))
    for draws, shape in zip(pm.draw(y, random_seed=1).T, xi):
        assert stats.kstest(draws, stats.genextreme(-shape, 1, 2).cdf).pvalue > 1e-5
    medians = np.tile(stats.genextreme.median(-xi, 1, 2), (5000, 1))
    with pm.Model() as model:
        bev.GEV("x", mu=1, tau=2, xi=xi, shape=(5000, 5))
    assert_support_point_is_expected(model, medians)


@pytest.mark.parametrize(("xi", "upper"), [(0.3, 3.0), (-0.5, 1.0), (-0.5, 5.0)])
def test_censored_and_truncated(xi, upper):
    frozen, y = stats.genextreme(-xi), np.array([-1.0, 0.5, upper])
    censored = pm.logp(pm.Censored.dist(bev.GEV.dist(0, 1, xi), -1, upper), y).eval(mode=FAST)
    np.testing.assert_allclose(
        censored, [frozen.logcdf(-1), frozen.logpdf(0.5), frozen.logsf(upper)]
    )
    truncated = pm.Truncated.dist(bev.GEV.dist(0, 1, xi), -1, upper, size=4000)
    mass = frozen.cdf(upper) - frozen.cdf(-1)
    density = pm.logp(truncated, 0.5).eval(mode=FAST)
    np.testing.assert_allclose(density, frozen.logpdf(0.5) - np.log(mass))
    draws = pm.draw(truncated, random_seed=1, mode=FAST)
    assert stats.kstest((frozen.cdf(draws) - frozen.cdf(-1)) / mass, "uniform").pvalue > 1e-5


@pytest.mark.parametrize("xi", [-0.5, 0.0, 0.5])
def test_rounded_values_have_the_probability_of_their_interval(xi):
    y, dist = np.arange(-4.0, 40), bev.GEV.dist(0.2, 1, xi, resolution=1)
    pdf = stats.genextreme(-xi, 0.2).pdf
    ends = [0.2 - 1 / xi] if xi else None
    exact = [integrate.quad(pdf, v - 0.5, v + 0.5, epsabs=0, points=ends)[0] for v in y]
    np.testing.assert_allclose(np.exp(pm.logp(dist, y).eval(mode=FAST)), exact, rtol=1e-7)
    draws = pm.draw(bev.GEV.dist(0.2, 1, xi, resolution=1, size=100), random_seed=1, mode=FAST)
    assert np.array_equal(draws, np.round(draws))
