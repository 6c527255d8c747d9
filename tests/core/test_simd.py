import numba
import numpy as np

from bayesev.core import simd


def test_vector_exp_and_log_have_full_precision():
    @numba.njit
    def apply(x):
        return [(simd.exp(v), simd.expm1(v), simd.log(1 + abs(v), abs(v))) for v in x]

    size = np.geomspace(1e-200, 700, 5000)
    x = np.r_[-size, size, np.linspace(-5, 5, 1000)]
    np.testing.assert_allclose(
        np.array(apply(x)).T, [np.exp(x), np.expm1(x), np.log1p(abs(x))], 2e-15
    )
