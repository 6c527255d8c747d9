import numpy as np
import pytest
from censored_record import Y

from bayesev.extremes.inputs import read_observations
from bayesev.extremes.plotting_positions import plotting_positions


def test_plotting_positions():
    gringorten = (np.arange(1, 51) - 0.44) / 50.12
    np.testing.assert_allclose(plotting_positions(read_observations(Y))[1], gringorten)
    censored = plotting_positions(read_observations(Y, censor_below=9.5))[1]
    np.testing.assert_allclose(censored, gringorten[(Y < 9.5).sum() :])
    # With 950 more blocks under it, the largest value is the largest of 1,000.
    positions = plotting_positions(read_observations(Y, below={Y.max() - 0.01: 950}))[1]
    assert positions[-1] == pytest.approx(999.56 / 1000.12)
    assert positions[24] == pytest.approx(0.5, abs=0.01)
