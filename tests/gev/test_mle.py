import numpy as np
import pytest
from scipy import optimize, stats
from support import column, gev_sample, no_warnings, reference

import bayesev as bev

HARD = reference("gev_hard_cases")["cases"]


REGULAR = [case for case in HARD if case["name"] != "many_zeros"]


def test_ties_at_the_lowest_value_are_censored_as_in_the_bayesian_fit():
    """The reference takes the ties as exact, and finds no MLE."""
    (values,) = (case["values"] for case in HARD if case["name"] == "many_zeros")
    with pytest.warns(bev.BayesevWarning, match="tie at the lowest"):
        estimate, tree = bev.gev_mle(values), bev.fit_gev(values)
    assert [estimate.mu, estimate.tau, estimate.xi] == list(tree.laplace["mean"])


@pytest.mark.parametrize(
    "case", [case for case in REGULAR if case["mle"] is None], ids=lambda case: case["name"]
)
def test_a_record_without_an_mle_is_refused(case):
    with pytest.raises(ValueError, match=r"no interior maximum|constant"):
        bev.gev_mle(case["values"], suspects="keep")


@pytest.mark.parametrize(
    "case", [case for case in REGULAR if case["mle"] is not None], ids=lambda case: case["name"]
)
def test_hard_cases_match_the_reference(case):
    with no_warnings():
        estimate, exact = bev.gev_mle(case["values"], suspects="keep"), case["mle"]
    errors = np.array([getattr(estimate, name) - exact[name] for name in ("mu", "tau", "xi")])
    assert np.all(np.abs(errors) < 1e-6 * estimate.se)
    np.testing.assert_allclose(estimate.se, exact["se"], rtol=1e-8)
    assert estimate.loglik == pytest.approx(exact["loglik"], abs=1e-8)


def test_potomac_gives_the_reference_100_year_flood():
    estimate = bev.gev_mle(column("potomac.csv", "flow_cfs"))
    assert stats.genextreme.isf(0.01, -estimate.xi, estimate.mu, estimate.tau) == pytest.approx(
        400_548, abs=1
    )


def test_no_local_search_finds_a_higher_interior_maximum():
    compared = 0
    for seed in range(25):
        y = gev_sample(8, 0.0, seed)

        def loss(theta, y=y):
            return min(stats.genextreme.nnlf((-theta[2], theta[0], theta[1]), y), 1e9)

        local = optimize.minimize(loss, [10, 3, 0], method="Nelder-Mead", tol=1e-7)
        if local.success and -0.95 < local.x[2] < 3:
            assert bev.gev_mle(y).loglik >= -local.fun - 1e-6
            compared += 1
    assert compared > 10


def test_a_long_record_is_condensed_without_loss():
    y = gev_sample(200_000, 0.2, 1)
    estimate = bev.gev_mle(y)
    best = np.array([-estimate.xi, estimate.mu, estimate.tau])
    assert estimate.loglik == pytest.approx(-stats.genextreme.nnlf(best, y), abs=1e-5)
    for step in np.diag(0.01 * estimate.se[[2, 0, 1]]):
        assert estimate.loglik > -min(stats.genextreme.nnlf(best + s * step, y) for s in (-1, 1))
