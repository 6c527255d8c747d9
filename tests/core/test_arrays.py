import numpy as np
import pytest

from bayesev.core.arrays import quantiles


@pytest.mark.parametrize("axis", [None, 0, -1, (0, 1)])
@pytest.mark.parametrize("probabilities", [0.5, [0, 0.025, 0.5, 0.975, 1]])
def test_quantiles_are_numpys_without_interpolation(axis, probabilities):
    draws = np.random.default_rng(0).normal(size=(4, 50, 3))
    draws[:2, :, 1], draws[0, 0, 2] = np.inf, np.nan
    expected = np.quantile(draws, probabilities, axis, method="inverted_cdf")
    np.testing.assert_array_equal(quantiles(draws, probabilities, axis), expected)
