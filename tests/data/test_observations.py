import arviz as az
import numpy as np
import pytest
from censored_record import KNOWN, Y
from scipy import optimize, stats

import bayesev as bev


def pointwise(mu, tau, xi):
    distribution = stats.genextreme(-xi, mu, tau)
    return np.r_[
        np.where(Y < 9.5, distribution.logcdf(9.5), distribution.logpdf(Y)),
        distribution.logcdf(np.repeat([15, 40], [20, 50])),
    ]


def test_the_estimate_maximises_the_censored_likelihood():
    best = optimize.minimize(
        lambda x: -pointwise(*x).sum(), [10, 2, 0], method="Nelder-Mead", tol=1e-9
    )
    estimate = bev.gev_mle(Y, **KNOWN)
    np.testing.assert_allclose(
        [estimate.mu, estimate.tau, estimate.xi, estimate.loglik], [*best.x, -best.fun], atol=1e-6
    )


def test_the_pointwise_terms_follow_the_censored_likelihood():
    tree = bev.fit_gev(Y, **KNOWN, log_likelihood=True, random_seed=1)
    first = [tree.posterior[name].values[0, 0] for name in ("mu", "tau", "xi")]
    np.testing.assert_allclose(tree.log_likelihood["y"][0, 0], pointwise(*first), atol=1e-12)
    assert az.loo(tree).n_data_points == 120


@pytest.fixture(scope="module")
def high():
    return bev.fit_gev(Y, **KNOWN, random_seed=1)


@pytest.fixture(scope="module")
def low():
    return bev.fit_gev(-Y, minima=True, censor_above=-9.5, above={-15: 20, -40: 50}, random_seed=1)


def test_the_risks_of_minima_mirror_those_of_maxima(low, high):
    np.testing.assert_allclose(bev.return_level(low, 100), -bev.return_level(high, 100))
    np.testing.assert_allclose(bev.end_point(low), -bev.end_point(high))
    np.testing.assert_allclose(
        bev.exceedance_probability(low, -14), bev.exceedance_probability(high, 14)
    )
    lives = [bev.predictive_maximum(tree, 50) for tree in (low, high)]
    assert lives[0].ppf(0.1) == pytest.approx(-lives[1].ppf(0.9))


def test_the_normality_check_of_minima_mirrors_that_of_maxima(low, high):
    one, other = (bev.check_normality(tree) for tree in (low, high))
    assert (one.tv_distance, *one.curvature_range) == pytest.approx(
        (other.tv_distance, *other.curvature_range)
    )
    np.testing.assert_allclose(one.derived["laplace_lower"], -other.derived["laplace_upper"])


def test_the_page_of_minima_speaks_of_falling_under_a_level(low, tmp_path):
    page = bev.report(low, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "falls under" in page
    assert "stayed over -15" in page


def test_a_perception_threshold_without_censored_years_changes_nothing():
    trees = [bev.fit_gev(Y, below=below, random_seed=1) for below in (None, {-50: 0})]
    assert trees[0].posterior.equals(trees[1].posterior)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"minima": True, "censor_below": 9}, "censor_above"),
        ({"above": {3: 1}}, "use censor_below"),
        ({"censor_below": 100}, "censoring leaves 0"),
        ({"below": {12: -1}}, "whole number"),
        ({"below": [12, 5]}, "level: number of blocks"),
        ({"censor_below": np.nan}, "finite"),
    ],
)
def test_impossible_censoring_is_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        bev.fit_gev(Y, **options)
