import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from sampling import QUICK, assert_same_law
from scipy import special
from spins import enumerate_law
from support import DATA, assert_frequencies

import bayesev as bev

FAST = "FAST_COMPILE"
pytestmark = pytest.mark.filterwarnings("error:.*object mode")


def test_curie_weiss_logp_and_tails_match_enumeration():
    n, k = 400, np.arange(-1, 402)
    logs = np.r_[-np.inf, enumerate_law(bev.CurieWeissModel(3), n, 0.6, 0.3)[1][::-1], -np.inf]
    dist = bev.CurieWeiss.dist(n=np.int16(n), beta=0.6, h=0.3, p=3)
    np.testing.assert_allclose(pm.logp(dist, k).eval(mode=FAST), logs, atol=1e-10)
    np.testing.assert_allclose(
        pm.logcdf(dist, k).eval(mode=FAST), np.logaddexp.accumulate(logs), atol=1e-10
    )
    upper = np.r_[np.logaddexp.accumulate(logs[::-1])[::-1][1:], -np.inf]
    np.testing.assert_allclose(pm.logccdf(dist, k).eval(mode=FAST), upper, atol=1e-10)
    assert pm.logp(dist, pt.as_tensor(np.array([3, 500]))).eval(mode=FAST)[1] == -np.inf


def test_truncated_and_censored_counts_match_enumeration():
    logs = enumerate_law(bev.CurieWeissModel(2), 9, 0.7, 0.1)[1][::-1]
    dist, k = bev.CurieWeiss.dist(9, 0.7, 0.1), np.arange(1, 9)
    truncated = pm.logp(pm.Truncated.dist(dist, 1, 8), k).eval(mode=FAST)
    np.testing.assert_allclose(truncated, special.log_softmax(logs[1:9]))
    censored = pm.logp(pm.Censored.dist(dist, 1, 8), k).eval(mode=FAST)
    np.testing.assert_allclose(
        censored, [np.logaddexp(*logs[:2]), *logs[2:8], np.logaddexp(*logs[8:])]
    )


@pytest.mark.parametrize("h", [0.4, np.array([0.4, -0.2, 0.1])])
@pytest.mark.compiled
def test_potts_logp_and_draws_match_enumeration(h):
    counts, logs, _ = enumerate_law(bev.PottsModel(3, 3), 6, 1.2, h)
    dist = bev.CurieWeissPotts.dist(n=6, q=3, beta=1.2, h=h, p=3)
    np.testing.assert_allclose(pm.logp(dist, counts).eval(mode=FAST), logs)
    assert np.isneginf(pm.logp(dist, [[1, 2, 2], [7, -1, 0]]).eval(mode=FAST)).all()
    many = pm.distributions.shape_utils.change_dist_size(dist, (20_000,))
    draws = pm.draw(many, random_seed=1, mode=None if np.ndim(h) else FAST)
    assert_frequencies((draws[:, None] == counts).all(axis=2).sum(axis=0), np.exp(logs))


def test_parameters_may_differ_by_observation():
    n, h = np.array([5, 300, 5, 0]), np.array([0.1, -0.2, 0.1, 0.0])
    with pm.Model(coords={"row": range(4), "colour": ["a", "b", "c"]}) as model:
        k = bev.CurieWeiss("k", n=n, beta=0.3, h=h, dims="row")
        c = bev.CurieWeissPotts("c", n=n, q=3, beta=0.3, h=h[:, None], dims=("row", "colour"))
    point = model.initial_point()
    logs = model.compile_logp(sum=False, mode=FAST)(point)
    for i in range(4):
        assert logs[0][i] == pytest.approx(
            bev.CurieWeissModel(2).logpmf([n[i] - point["k"][i], point["k"][i]], 0.3, h[i])
        )
        assert logs[1][i] == pytest.approx(bev.PottsModel(2, 3).logpmf(point["c"][i], 0.3, h[i]))
    ks, cs = pm.draw([k, c], 20, random_seed=1, mode=FAST)
    assert np.all((ks <= n) & (cs.sum(axis=-1) == n))


@pytest.mark.parametrize("potts", [False, True])
def test_two_derivatives_match_finite_differences(potts):
    x = pt.dvector()
    if potts:
        fields = pt.specify_shape(x[1:], (3,))
        logp = pm.logp(
            bev.CurieWeissPotts.dist([7, 200], 3, x[0], fields), [[4, 2, 1], [90, 70, 40]]
        ).sum()
    else:
        dist = bev.CurieWeiss.dist(np.array([7, 300]), x[0] * x[1], x[2] + x[3] * np.arange(2), p=3)
        logp = (pm.logp(dist, [5, 170]) + pm.logcdf(dist, [2, 150])).sum()
    gradient = pt.grad(logp, x)
    hessian = pt.stack([pt.grad(gradient[i], x) for i in range(4)])
    function, at = (
        pytensor.function([x], [logp, gradient, hessian], mode=FAST),
        np.array([0.5, 0.3, 0.1, -0.1]),
    )
    for order in (0, 1):
        slopes = [
            (function(at + step)[order] - function(at - step)[order]) / 2e-6
            for step in 1e-6 * np.eye(4)
        ]
        np.testing.assert_allclose(function(at)[order + 1], slopes, 1e-5, 1e-6)


@pytest.mark.compiled
def test_nuts_on_saxony_matches_the_exact_fit(nutpie):
    table = pd.read_csv(DATA / "saxony.csv")
    boys = np.repeat(table["boys"], table["families"]).to_numpy()
    with pm.Model():
        bev.CurieWeiss("k", n=12, beta=pm.Flat("beta"), h=pm.Flat("h"), observed=boys)
        tree = pm.sample(nuts_sampler="nutpie", **QUICK)
    exact = bev.fit_curie_weiss(
        table["boys"], 12, weights=table["families"], draws=10_000, random_seed=1
    )
    assert_same_law(tree, exact, ["beta", "h"])


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: bev.CurieWeiss("k", 5, 0, 0, observed=[1.5]), "fractional"),
        (lambda: bev.CurieWeiss("k", n=5, beta=0, h=0, observed=[6]), "above n"),
        (lambda: bev.CurieWeiss("k", 5.5, 0, 0), "fractional"),
        (lambda: bev.CurieWeiss("k", 10**9, 0, 0), "100,000,000"),
        (lambda: bev.CurieWeiss("k", 5, 0, 0, p=1), "p must"),
        (lambda: bev.CurieWeissPotts("c", 5, 3, 0, observed=[1, 1, 1]), "add up"),
        (lambda: bev.CurieWeissPotts("c", 5, 3, 0, np.zeros(7)), r"h\[:, None\]"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(build, cause):
    with pm.Model(), pytest.raises(ValueError, match=cause):
        build()
