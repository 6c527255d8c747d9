import numpy as np
import pytest
from scipy import stats

import bayesev as bev


@pytest.fixture(scope="module")
def distributions(idata):
    mu, tau, xi = (idata.posterior[name].values for name in ("mu", "tau", "xi"))
    return stats.genextreme(-xi, mu, tau)


def test_return_levels_match_scipy(idata, distributions):
    np.testing.assert_allclose(
        bev.return_level(idata, [10, 1e6]).sel(period=1e6), distributions.isf(1e-6)
    )


def test_only_several_periods_add_a_dimension(idata):
    assert bev.return_level(idata, [10, 1e6]).dims == ("chain", "draw", "period")
    assert bev.return_level(idata, 100).dims == ("chain", "draw")


@pytest.mark.parametrize("level", [-50.0, 4.5, 7.0])
@np.errstate(over="ignore")
def test_exceedance_probabilities_match_scipy(level, idata, distributions):
    np.testing.assert_allclose(
        bev.exceedance_probability(idata, level), distributions.sf(level), 1e-9
    )


def test_end_point_is_the_edge_of_the_support(idata, distributions):
    beta, (lower, upper) = bev.end_point(idata), distributions.support()
    np.testing.assert_allclose(beta, np.where(beta.bounds_extremes, upper, lower))


def test_the_predictive_maximum_averages_over_the_draws(idata, distributions):
    life = bev.predictive_maximum(idata, 50)
    assert life.cdf(4.8) == pytest.approx(np.mean(distributions.cdf(4.8) ** 50))


def test_the_predictive_maximums_quantiles_invert_its_tail(idata):
    life = bev.predictive_maximum(idata, 50)
    np.testing.assert_allclose(life.sf(life.ppf([0.01, 0.5, 0.999])), [0.99, 0.5, 0.001])


def test_the_predictive_maximums_draws_follow_its_distribution(idata):
    life = bev.predictive_maximum(idata, 50)
    assert stats.kstest(life.rvs(1000, random_seed=1), life.cdf).pvalue > 1e-5


@pytest.mark.parametrize("periods", [1, 0.01, [10, -5], np.inf, np.nan, "100"])
def test_an_impossible_period_is_refused(idata, periods):
    with pytest.raises(ValueError, match="period"):
        bev.return_level(idata, periods)


def test_a_design_life_that_reaches_the_floor_gives_the_floor_itself():
    lows = np.maximum(3 - np.random.default_rng(1).gumbel(size=40), 0)
    tree = bev.fit_gev(lows, minima=True, floor=0, random_seed=1)
    maximum = bev.predictive_maximum(tree, 10)
    assert maximum.ppf(maximum.cdf(0) / 2) == 0 < maximum.ppf((1 + maximum.cdf(0)) / 2)
