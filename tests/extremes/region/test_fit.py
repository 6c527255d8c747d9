import numpy as np
import pytest
from networks import network
from support import TAILS, assert_quantiles

import bayesev as bev
from bayesev.results import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_minima_censoring_and_one_site(tmp_path):
    table = network(2)
    table.iloc[5:9, 0] = np.nan
    one = bev.fit_gev_region(table, censor_below={"s0": 28}, random_seed=1)
    other = bev.fit_gev_region(-table, minima=True, censor_above={"s0": -28}, random_seed=1)
    assert bev.return_level(other, 50).values == pytest.approx(-bev.return_level(one, 50).values)
    storage.save(other, tmp_path / "a.nc")
    site = storage.load(tmp_path / "a.nc").sel(site="s0")
    assert "36 annual minima" in bev.report(site, tmp_path / "a.html").read_text("utf-8")
    row = bev.region_summary(one, 100).loc["s0"]
    alone = bev.return_level(bev.fit_gev(table["s0"], censor_below=28, random_seed=1), 100)
    assert_quantiles(
        alone, row[[f"level_100_alone{e}" for e in ("_lower", "", "_upper")]].tolist(), 3000
    )
    assert "Counted only as under 28" in row["notes"]


def test_a_site_that_does_not_belong_and_the_prior_for_a_new_one():
    with pytest.warns(bev.BayesevWarning, match="At s11: Its shape does not belong"):
        bev.fit_gev_region(network(3, 12, 150, xi=np.r_[[-0.1] * 11, 0.6]))
    tree = bev.fit_gev_region(network(3, 12), random_seed=1)
    xi, own = np.linspace(-0.9, 1.2, 2000), tree.posterior
    new = np.random.default_rng(0).normal(own["xi_mean"], own["xi_spread"])
    masses = np.cumsum(bev.regional_prior(tree)(xi))
    assert_quantiles(new, np.interp(TAILS, masses / masses[-1], xi))
    short = bev.fit_gev(network(4)["s0"][:12], prior=bev.regional_prior(tree))
    assert short.posterior["xi"].std() < new.std() * 1.05
