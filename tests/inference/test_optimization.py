import numpy as np

from bayesev.inference.optimization import maximize


def test_a_climb_ends_where_the_curvature_overflows():
    def objective(x):
        return -((x[0] - 9) ** 2), np.where(x < 3.5, 2 * (9 - x), np.nan)

    (end,) = maximize(objective, np.zeros(1), np.eye(1))
    assert 3 <= end <= 9
