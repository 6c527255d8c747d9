import pytest
from entry_points import status
from support import PLAIN, codes_of, gev_sample

import bayesev as bev


def test_a_cell_that_the_gev_does_not_fit_has_no_numbers():
    meaning, cell = status(gev_sample(200, -1.6, 1))
    assert (meaning, cell["return_level"].isnull().all()) == ("does_not_fit", True)


def test_a_posterior_that_presses_against_a_bound_on_the_shape_is_flagged():
    y = gev_sample(200, 0.6, 1)
    with pytest.warns(bev.BayesevWarning, match="bound decides"):
        assert codes_of(bev.fit_gev(y, xi_bounds=(-0.5, 0.2), **PLAIN)) == ["at_prior_bound"]
    assert status(y, xi_bounds=(-0.5, 0.2))[0] == "at_prior_bound"
