import numpy as np
import pytest

from bayesev.numerics.lattices import even_points


@pytest.mark.parametrize(("power", "dimension"), [(8, 3), (11, 4), (11, 8), (14, 5)])
def test_the_points_integrate_better_than_random_ones(power, dimension):
    points, count = even_points(power, dimension), 2**power
    assert np.allclose(np.sort(points), (np.arange(count) + 0.5) / count)
    values = np.prod(1 + 0.5 * (np.pi / 2 * np.sin(np.pi * points) - 1), axis=0)
    assert abs(values.mean() - 1) < 0.2 * values.std() / np.sqrt(count)
