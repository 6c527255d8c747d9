import numpy as np
import pytest

from bayesev.core.description import Direction
from bayesev.region.parameters import Parameters

CENTRES = {"location": {"a": 0.0}, "scale": {"b": 0.0}, "proportional": {"c": 0.0}}
ROWS, OFFSETS = np.array([[30, 8, 0.1, 2, 0.3, -0.2]]).T, np.array([0.5, -1.0, 2.0])


@pytest.mark.parametrize("is_ratio", [False, True])
@pytest.mark.parametrize("direction", list(Direction))
def test_the_jacobian_is_that_of_differences_and_the_map_inverts(is_ratio, direction):
    parameters = Parameters(is_ratio, direction, CENTRES)

    def fields(rows):
        return parameters.to_fields(parameters.moved(rows, OFFSETS))

    steps = 1e-6 * np.eye(6)
    expected = np.linalg.slogdet((fields(ROWS + steps) - fields(ROWS - steps)) / 2e-6)[1]
    assert parameters.log_jacobian(ROWS, OFFSETS) == pytest.approx(expected, abs=1e-6)
    assert parameters.moved(parameters.from_fields(fields(ROWS)), -OFFSETS) == pytest.approx(ROWS)
