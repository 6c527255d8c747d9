import numpy as np
import pandas as pd
import pytest
from support import codes_of, gev_sample
from trending_record import DRY, fitted

import bayesev as bev

pytestmark = pytest.mark.filterwarnings("ignore:The values fall")


@pytest.fixture(scope="module")
def tree():
    return fitted("floor")[0]


@pytest.fixture
def flows():
    return pd.Series(19 - gev_sample(15, 0.1, 2))


def test_levels_stop_at_the_floor(tree):
    assert "floor" in codes_of(tree)
    assert bev.return_level(tree, 100).max() == 0 == bev.predictive_maximum(tree, 50).ppf(0.3)


def test_the_floor_takes_the_probability_of_all_that_is_under_it(tree):
    assert bev.exceedance_probability(tree, -0.1).max() == 0
    assert float(bev.exceedance_probability(tree, 0).mean()) == pytest.approx(
        np.mean(DRY == 0), abs=0.1
    )


def test_the_mle_takes_the_same_floor(tree):
    assert bev.gev_mle(DRY, minima=True).mu == pytest.approx(tree.laplace["mean"].values[0], 1e-3)


def test_a_report_of_negative_levels_from_positive_values_is_refused(flows, tmp_path):
    with pytest.raises(bev.InputError, match="no value is negative"):
        bev.report(bev.fit_gev(flows, minima=True), tmp_path / "a.html")


def test_units_of_flow_set_a_floor_at_zero(flows):
    flows.attrs["units"] = "m3/s"
    assert bev.return_level(bev.fit_gev(flows, minima=True), 1000).min() == 0


def test_the_user_may_remove_the_floor(flows):
    flows.attrs["units"] = "m3/s"
    assert bev.return_level(bev.fit_gev(flows, minima=True, floor=-np.inf), 1000).min() < 0
