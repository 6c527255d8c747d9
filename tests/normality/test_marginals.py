import numpy as np
import pymc as pm
import pytest
from sampling import as_from_fit_laplace
from scipy import stats

import bayesev as bev
from bayesev.normality import verdict
from bayesev.normality.marginals import pushed_through, table


def lognormal_against_a_wider_one(log_sd):
    """The table of a standard lognormal posterior, when q gives its logarithm this sd."""
    scores = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    with np.errstate(over="ignore"):
        quantity = pushed_through(np.exp(scores), np.exp(log_sd * scores))
    return table({"tau": quantity}, 0.95, "eti")


@pytest.mark.parametrize("log_sd", [30, 500, 3000])
def test_the_spread_is_right_where_the_approximation_overflows(log_sd):
    row = lognormal_against_a_wider_one(log_sd).loc["tau"]
    # The largest float lies between two knots of the curve of quantiles, which costs accuracy.
    assert row["spread"] == pytest.approx(1 / log_sd, rel=0.1)
    assert row["shift"] == pytest.approx(0, abs=0.01)


def test_a_spread_too_small_to_measure_is_given_as_a_bound():
    rows = lognormal_against_a_wider_one(5e6)
    words = verdict.sentences(rows, verdict.well_approximated(rows, 0.95, 2000), 0.95)
    assert "under 0.01 times as wide" in words[0]


@pytest.mark.compiled
def test_fit_laplace_in_the_neck_of_eight_schools():
    """Its optimiser runs down the funnel, and Newton-CG then gives log(tau) an sd of millions."""
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, sd, observed=y)
    rows = ["tau_log__", "mu", *(f"theta[{i}]" for i in range(8))]
    mean, sds = [-14.3, *[0.06] * 9], [5.5e6, *[3.1] * 9]
    x = np.random.default_rng(1).normal(mean, sds, (1, 500, 10))
    with np.errstate(over="ignore"):
        draws = {"tau": np.exp(x[..., 0]), "mu": x[..., 1], "theta": x[..., 2:]}
    check = bev.check_normality(as_from_fit_laplace(draws, rows, mean, sds), model=model)
    tau = check.summary.loc["tau"]
    # Half of q lies on each side of the whole posterior.
    assert (tau["laplace_lower"], tau["laplace_upper"]) == (0, np.inf)
    assert 0 < tau["spread"] < 0.01
