import numpy as np
from support import reference

import bayesev as bev

CASES = reference("gev_priors")["cases"]


def test_the_information_matches_the_reference():
    for case in CASES:
        np.testing.assert_allclose(bev.fisher_information(case["xi"]), case["fisher"], rtol=1e-10)


def test_the_information_scales_with_tau():
    ratio = bev.fisher_information(0.2) / bev.fisher_information(0.2, tau=2)
    np.testing.assert_allclose(ratio, np.outer([2, 2, 1], [2, 2, 1]))
