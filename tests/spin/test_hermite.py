import numpy as np
from numpy.testing import assert_allclose
from scipy.interpolate import CubicHermiteSpline

from bayesev.spin.tabulation import Hermite


def test_it_is_scipys_spline():
    rng = np.random.default_rng(0)
    x, values, slopes = np.sort(rng.random(7)), *rng.normal(size=(2, 7, 3))
    ours, theirs = Hermite(x, values, slopes), CubicHermiteSpline(x, values, slopes)
    points, curve = ours.subdivided(np.arange(5) / 5)
    assert_allclose(curve, theirs(points)[:, 0])
    middles, cells = (x[1:] + x[:-1]) / 2, np.array([0, 2, 5])
    assert_allclose(ours.at_middles(cells), [theirs(middles[cells], order) for order in (0, 1)])
    curves = rng.integers(3, size=len(points))
    assert_allclose(ours.reader(points)(curves), theirs(points)[np.arange(len(points)), curves])
