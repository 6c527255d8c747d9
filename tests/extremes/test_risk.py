import numpy as np
import pytest
from scipy import stats

import bayesev as bev


@pytest.fixture(scope="module")
def laws(idata):
    mu, tau, xi = (idata.posterior[name].values for name in ("mu", "tau", "xi"))
    return stats.genextreme(-xi, mu, tau)


@np.errstate(over="ignore")
def test_return_levels_and_probabilities_match_scipy(idata, laws):
    levels = bev.return_level(idata, [10, 1e6])
    assert levels.dims == ("chain", "draw", "period")
    np.testing.assert_allclose(levels.sel(period=1e6), laws.isf(1e-6))
    assert bev.return_level(idata, 100).dims == ("chain", "draw")
    for level in (-50.0, 4.5, 7.0):
        np.testing.assert_allclose(bev.exceedance_probability(idata, level), laws.sf(level), 1e-9)


def test_end_point_is_the_edge_of_the_support(idata, laws):
    beta, (lower, upper) = bev.end_point(idata), laws.support()
    np.testing.assert_allclose(beta, np.where(beta.bounds_extremes, upper, lower))


def test_predictive_maximum(idata, laws):
    life = bev.predictive_maximum(idata, 50)
    assert life.cdf(4.8) == pytest.approx(np.mean(laws.cdf(4.8) ** 50))
    np.testing.assert_allclose(life.sf(life.ppf([0.01, 0.5, 0.999])), [0.99, 0.5, 0.001])
    assert stats.kstest(life.rvs(1000, random_seed=1), life.cdf).pvalue > 1e-5


@pytest.mark.parametrize("periods", [1, 0.01, [10, -5], np.inf, np.nan, "100"])
def test_bad_periods(idata, periods):
    with pytest.raises(ValueError, match="period"):
        bev.return_level(idata, periods)


def test_a_design_life_that_reaches_the_floor_gives_the_floor_itself():
    lows = np.maximum(3 - np.random.default_rng(1).gumbel(size=40), 0)
    tree = bev.fit_gev(lows, minima=True, floor=0, random_seed=1)
    law = bev.predictive_maximum(tree, 10)
    assert law.ppf(law.cdf(0) / 2) == 0 < law.ppf((1 + law.cdf(0)) / 2)
