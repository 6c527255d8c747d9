import numpy as np
import pytest
from support import PLAIN, assert_quantiles, column

import bayesev as bev


@pytest.fixture(scope="module")
def tree():
    y = column("phoenix_summer.csv", "tmax_f")
    return bev.fit_gev(y, "reference", location={"year": y.index}, random_seed=1, **PLAIN)


def test_the_level_in_one_climate_matches_the_reference(tree):
    assert_quantiles(
        bev.return_level(tree, 100, {"year": 1990}), [118.11, 119.91, 123.3], tree.effective_draws
    )


def test_the_counterfactual_probability_matches_the_reference(tree):
    ratio = bev.probability_ratio(tree, 116, {"year": 1990}, {"year": 1948})
    assert_quantiles(
        ratio["probability_versus"], [0.0052661, 0.032544, 0.12161], tree.effective_draws
    )


def test_an_event_may_be_defined_by_its_return_period(tree):
    ratio = bev.probability_ratio(tree, at={"year": 1990}, versus={"year": 1948}, period=20)
    np.testing.assert_allclose(ratio["probability"], 0.05)
    np.testing.assert_allclose(
        ratio["intensity_change"], 42 * tree.posterior["location_slope"][..., 0]
    )


def test_a_climate_far_outside_the_record_gives_a_warning(tree):
    with pytest.warns(bev.BayesevWarning, match="year = 2100 lies far outside"):
        bev.return_level(tree, 100, {"year": 2100})
