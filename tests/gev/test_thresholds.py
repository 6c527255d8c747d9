import numpy as np
import pytest
from rainfall import rain
from scipy import stats
from support import Z, assert_quantiles

import bayesev as bev
from bayesev.core import storage


@pytest.fixture(scope="module")
def values():
    """Generalised Pareto over 1, and uniform under it."""
    rng = np.random.default_rng(1)
    return np.r_[stats.genpareto.rvs(0.1, 1, 0.5, 100, random_state=rng), rng.uniform(0, 1, 3000)]


@pytest.fixture(scope="module")
def tree(values):
    return bev.fit_peaks(values, years=50, random_seed=1)


@pytest.fixture(scope="module")
def best(tree):
    table = tree["thresholds"]
    return table["threshold"].values[table["weight"].values.argmax()]


@pytest.fixture(scope="module")
def alone(values, best):
    return bev.fit_peaks(values, best, years=50, draws=50_000, random_seed=2)


def test_averaging_leaves_out_thresholds_under_the_true_one(tree):
    table = tree["thresholds"]
    assert table["weight"][table["peaks"] > 190].sum() < 0.01


def test_each_threshold_has_its_share_of_the_draws(tree):
    table = tree["thresholds"]
    drawn = tree.sample_stats["threshold"]
    for level, weight in zip(table["threshold"].values, table["weight"].values):
        assert (drawn == level).mean() == pytest.approx(weight, abs=Z * (weight / 4000) ** 0.5)


def test_the_draws_at_one_threshold_follow_its_own_posterior(tree, best, alone):
    xi = tree.posterior["xi"].values[tree.sample_stats["threshold"].values == best]
    assert_quantiles(xi, np.quantile(alone.posterior["xi"], [0.025, 0.5, 0.975]))


def test_a_saved_average_can_be_checked_for_normality(tree, alone, tmp_path):
    storage.save(tree, tmp_path / "a.nc")
    check = bev.check_normality(storage.load(tmp_path / "a.nc"))
    assert bev.check_normality(alone).tv_distance / 2 < check.tv_distance < 1


def test_minima_and_units_change_nothing():
    series = rain(5)
    one = bev.fit_peaks(series, random_seed=1)
    other = bev.fit_peaks(7 - 1000 * series, minima=True, random_seed=1)
    assert other["thresholds"]["weight"].values == pytest.approx(
        one["thresholds"]["weight"].values, abs=1e-4
    )
    levels = [bev.return_level(tree, 100).median().item() for tree in (one, other)]
    assert levels[1] == pytest.approx(7 - 1000 * levels[0], rel=1e-3)
