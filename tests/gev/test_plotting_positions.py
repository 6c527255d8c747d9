import numpy as np
import pytest
from censored_record import Y
from support import read_observations

from bayesev.gev.residuals import plotting_positions

GRINGORTEN = (np.arange(1, 51) - 0.44) / 50.12


def test_a_complete_record_takes_gringortens_positions():
    np.testing.assert_allclose(plotting_positions(read_observations(Y))[1], GRINGORTEN)


def test_censored_values_keep_their_ranks():
    censored = plotting_positions(read_observations(Y, censor_below=9.5))[1]
    np.testing.assert_allclose(censored, GRINGORTEN[(Y < 9.5).sum() :])


def test_censored_years_raise_only_the_values_over_their_perception_threshold():
    # With 950 more blocks under it, the largest value is the largest of 1,000.
    positions = plotting_positions(read_observations(Y, below={Y.max() - 0.01: 950}))[1]
    assert positions[-1] == pytest.approx(999.56 / 1000.12)
    assert positions[24] == pytest.approx(0.5, abs=0.01)
