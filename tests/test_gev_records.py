"""Censored values, historical floods and minima."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import gev_sample

import bayesev as bev
from bayesev.extremes.exact.nodes import make_nodes
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.plotting_positions import plotting_positions

Y, KNOWN = gev_sample(50, 0.1, 1), {"censor_below": 9.5, "below": {15.0: 20, 40.0: 50}}


def pointwise(mu, tau, xi):
    law = stats.genextreme(-xi, mu, tau)
    return np.r_[
        np.where(Y < 9.5, law.logcdf(9.5), law.logpdf(Y)), law.logcdf(np.repeat([15, 40], [20, 50]))
    ]


def test_the_estimate_and_the_pointwise_terms_follow_the_censored_likelihood():
    best = optimize.minimize(
        lambda x: -pointwise(*x).sum(), [10, 2, 0], method="Nelder-Mead", tol=1e-9
    )
    got = bev.gev_mle(Y, **KNOWN)
    np.testing.assert_allclose(
        [got.mu, got.tau, got.xi, got.loglik], [*best.x, -best.fun], atol=1e-6
    )
    tree = bev.fit_gev(Y, **KNOWN, log_likelihood=True, random_seed=1)
    first = [tree.posterior[name].values[0, 0] for name in ("mu", "tau", "xi")]
    np.testing.assert_allclose(tree.log_likelihood["y"][0, 0], pointwise(*first), atol=1e-12)
    assert az.loo(tree).n_data_points == 120


def test_minima_mirror_maxima(tmp_path):
    high = bev.fit_gev(Y, **KNOWN, random_seed=1)
    low = bev.fit_gev(-Y, minima=True, censor_above=-9.5, above={-15: 20, -40: 50}, random_seed=1)
    np.testing.assert_allclose(bev.return_level(low, 100), -bev.return_level(high, 100))
    np.testing.assert_allclose(bev.end_point(low), -bev.end_point(high))
    np.testing.assert_allclose(
        bev.exceedance_probability(low, -14), bev.exceedance_probability(high, 14)
    )
    lives = [bev.predictive_maximum(tree, 50) for tree in (low, high)]
    assert lives[0].ppf(0.1) == pytest.approx(-lives[1].ppf(0.9))
    one, other = (bev.check_normality(tree) for tree in (low, high))
    assert (one.tv_distance, *one.curvature_range) == pytest.approx(
        (other.tv_distance, *other.curvature_range)
    )
    np.testing.assert_allclose(one.derived["laplace_lower"], -other.derived["laplace_upper"])
    page = bev.report(low, tmp_path / "page.html").read_text(encoding="utf-8")
    assert "falls under" in page
    assert "stayed over -15" in page


def test_a_threshold_of_no_blocks_changes_nothing():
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
def test_refusals(options, cause):
    with pytest.raises(ValueError, match=cause):
        bev.fit_gev(Y, **options)


def test_plotting_positions():
    gringorten = (np.arange(1, 51) - 0.44) / 50.12
    np.testing.assert_allclose(plotting_positions(read_observations(Y))[1], gringorten)
    censored = plotting_positions(read_observations(Y, censor_below=9.5))[1]
    np.testing.assert_allclose(censored, gringorten[(Y < 9.5).sum() :])
    # With 950 more blocks under it, the largest value is the largest of 1,000.
    positions = plotting_positions(read_observations(Y, below={Y.max() - 0.01: 950}))[1]
    assert positions[-1] == pytest.approx(999.56 / 1000.12)
    assert positions[24] == pytest.approx(0.5, abs=0.01)


def test_what_is_not_a_record_of_maxima_is_refused_or_named(daily):
    days = daily.index
    for index in (
        days,
        days.date,
        days.to_period(),
        days.year,
        days.year + days.day_of_year / 367,
        pd.MultiIndex.from_arrays([days.year, days.day_of_year]),
        days.strftime("%Y%m%d").astype(int),
        *map(days.strftime, ("%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%b %d, %Y")),
    ):
        with pytest.raises(ValueError, match="block_maxima"):
            bev.fit_gev(daily.set_axis(index))
    with pytest.raises(ValueError, match="minima=True"):
        bev.fit_gev(bev.block_maxima(-daily[:"2009"], minima=True))
    with pytest.raises(ValueError, match="leave minima=True out"):
        bev.fit_gev(bev.block_maxima(daily[:"2009"]), minima=True)
    with pytest.warns(bev.BayesevWarning, match="check the level"):
        bev.fit_gev(Y, below={8: 300})


def test_a_point_that_is_no_level_still_counts():
    """As a peak over a threshold is."""
    theta, values = np.array([[10.0], [2.0], [0.1]]), np.array([9.0, 11.0, 14.0])
    nodes = make_nodes(values, np.array([0.0, 1, 1]), np.array([5.0, 0, 0]))
    law = stats.genextreme(-0.1, 10, 2)
    expected = 5 * law.logcdf(9) + np.sum(law.logpdf(values[1:]) - law.logcdf(values[1:]))
    assert nodes.loglik(*theta).item() == pytest.approx(expected)
