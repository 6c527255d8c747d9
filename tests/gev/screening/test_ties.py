import numpy as np
import pytest
from hard_cases import HARD, draws
from support import gev_sample

import bayesev as bev


def test_tied_zeros_are_censored_halfway_to_the_next_value():
    y = np.array(HARD["many_zeros"])
    with pytest.warns(bev.BayesevWarning, match="16 values tie"):
        tree = bev.fit_gev(y, random_seed=1)
    explicit = bev.fit_gev(y, censor_below=y[y > 0].min() / 2, random_seed=1)
    np.testing.assert_array_equal(draws(tree), draws(explicit))


def test_merely_rounded_ties_stay_exact():
    tree = bev.fit_gev(HARD["rounded_ties_both_ends"], random_seed=1)
    assert "constant_data" not in tree.children
    assert tree.posterior["xi"].max() < tree.attrs["xi_upper"] < np.inf


def test_a_saturated_gauge_that_is_kept_is_named():
    with pytest.warns(bev.BayesevWarning) as caught:
        bev.fit_gev(np.minimum(gev_sample(60, 0.0, 1), 11), suspects="keep")
    assert any("values at 11, as from a saturated" in str(each.message) for each in caught)
