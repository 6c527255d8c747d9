import pytest

import bayesev as bev


def test_port_pirie_gives_the_known_delta_method_interval(idata):
    check = bev.check_normality(idata)
    row = check.derived.loc["return_level[100]"]
    assert list(check.summary.index) == ["mu", "tau", "xi"]
    assert (row.laplace_lower, row.laplace_upper) == pytest.approx((4.38, 5.00), abs=0.005)
    assert "return_level[100]" in check.message
    assert check.evidence_ratio == pytest.approx(1, abs=0.02)
