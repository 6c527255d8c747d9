import numpy as np
import pandas as pd
import pytest
from support import codes_of, gev_sample
from trending_record import DRY, fitted

import bayesev as bev


@pytest.mark.filterwarnings("ignore:The values fall")
def test_levels_stop_at_the_floor(tmp_path):
    tree, _ = fitted("floor")
    assert "floor" in codes_of(tree)
    assert bev.return_level(tree, 100).max() == 0 == bev.predictive_maximum(tree, 50).ppf(0.3)
    assert bev.exceedance_probability(tree, -0.1).max() == 0
    assert float(bev.exceedance_probability(tree, 0).mean()) == pytest.approx(
        np.mean(DRY == 0), abs=0.1
    )
    assert bev.gev_mle(DRY, minima=True).mu == pytest.approx(tree.laplace["mean"].values[0], 1e-3)
    flows = pd.Series(19 - gev_sample(15, 0.1, 2))
    with pytest.raises(bev.InputError, match="no value is negative"):
        bev.report(bev.fit_gev(flows, minima=True), tmp_path / "a.html")
    flows.attrs["units"] = "m3/s"
    assert bev.return_level(bev.fit_gev(flows, minima=True), 1000).min() == 0
    assert bev.return_level(bev.fit_gev(flows, minima=True, floor=-np.inf), 1000).min() < 0
