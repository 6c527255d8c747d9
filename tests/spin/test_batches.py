import numpy as np

from bayesev.spin.rows import group_rows


def test_equal_rows_are_computed_once():
    rows = np.random.default_rng(1).integers(3, size=(500, 3)).astype(float)
    order, starts = group_rows(rows, 10)
    assert len(starts) - 1 == len(np.unique(rows, axis=0))
    assert sorted(order) == list(range(500))
    assert all(np.ptp(rows[group], axis=0).max() == 0 for group in np.split(order, starts[1:-1]))
