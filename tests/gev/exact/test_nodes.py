import numpy as np
import pytest
from scipy import stats

from bayesev.gev.exact.nodes import make_nodes


def test_a_point_that_is_no_level_still_counts():
    """As a peak over a threshold is."""
    theta, values = np.array([[10.0], [2.0], [0.1]]), np.array([9.0, 11.0, 14.0])
    nodes = make_nodes(values, np.array([0.0, 1, 1]), np.array([5.0, 0, 0]))
    distribution = stats.genextreme(-0.1, 10, 2)
    expected = 5 * distribution.logcdf(9) + np.sum(
        distribution.logpdf(values[1:]) - distribution.logcdf(values[1:])
    )
    assert nodes.loglik(*theta).item() == pytest.approx(expected)
