import numpy as np
import pytest
from scipy import stats

from bayesev.core.lattices import around, even_points, smoothed


@pytest.mark.parametrize(("power", "dimension"), [(8, 3), (11, 4), (11, 8), (14, 5)])
def test_the_points_integrate_better_than_random_ones(power, dimension):
    points, count = even_points(power, dimension), 2**power
    assert np.allclose(np.sort(points), (np.arange(count) + 0.5) / count)
    values = np.prod(1 + 0.5 * (np.pi / 2 * np.sin(np.pi * points) - 1), axis=0)
    assert abs(values.mean() - 1) < 0.2 * values.std() / np.sqrt(count)


@pytest.mark.parametrize("growth", [0.1, 1.0, 2.5, 8.0])
def test_smoothing_keeps_the_quantiles_of_a_lognormal(growth):
    probabilities = np.array([0.025, 0.5, 0.975])
    law = stats.lognorm(growth)
    found = smoothed(law.ppf(around(probabilities)))
    assert found == pytest.approx(law.ppf(probabilities), rel=0.02)
