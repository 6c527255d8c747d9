import numpy as np
import pytest
from networks import network
from support import TAILS, assert_quantiles

import bayesev as bev
from bayesev.core import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


@pytest.fixture(scope="module")
def table():
    table = network(2)
    table.iloc[5:9, 0] = np.nan
    return table


@pytest.fixture(scope="module")
def maxima(table):
    return bev.fit_gev_region(table, censor_below={"s0": 28}, random_seed=1)


@pytest.fixture(scope="module")
def minima(table):
    return bev.fit_gev_region(-table, minima=True, censor_above={"s0": -28}, random_seed=1)


def test_minima_mirror_maxima(minima, maxima):
    assert bev.return_level(minima, 50).values == pytest.approx(
        -bev.return_level(maxima, 50).values
    )


def test_one_site_of_a_saved_region_can_be_reported(minima, tmp_path):
    storage.save(minima, tmp_path / "a.nc")
    site = storage.load(tmp_path / "a.nc").sel(site="s0")
    assert "36 annual minima" in bev.report(site, tmp_path / "a.html").read_text("utf-8")


def test_the_summary_gives_a_censored_sites_single_fit(table, maxima):
    row = bev.region_summary(maxima, 100).loc["s0"]
    alone = bev.return_level(bev.fit_gev(table["s0"], censor_below=28, random_seed=1), 100)
    assert_quantiles(
        alone, row[[f"level_100_alone{e}" for e in ("_lower", "", "_upper")]].tolist(), 3000
    )
    assert "Counted only as under 28" in row["notes"]


def test_a_site_with_a_discordant_shape_is_named():
    with pytest.warns(bev.BayesevWarning, match="At s19: Its shape does not belong"):
        bev.fit_gev_region(network(3, 20, 150, xi=np.r_[[-0.1] * 19, 0.6]), random_seed=1)


@pytest.fixture(scope="module")
def region():
    return bev.fit_gev_region(network(3, 12), random_seed=1)


@pytest.fixture(scope="module")
def new_shapes(region):
    """Draws of the shape at a site that is not in the region."""
    return np.random.default_rng(0).normal(
        region.posterior["xi_mean"], region.posterior["xi_spread"]
    )


def test_the_regional_prior_is_the_distribution_of_a_new_sites_shape(region, new_shapes):
    xi = np.linspace(-0.9, 1.2, 2000)
    masses = np.cumsum(bev.regional_prior(region)(xi))
    assert_quantiles(new_shapes, np.interp(TAILS, masses / masses[-1], xi))


def test_the_regional_prior_holds_the_shape_of_a_short_record(region, new_shapes):
    short = bev.fit_gev(network(4)["s0"][:12], prior=bev.regional_prior(region))
    assert short.posterior["xi"].std() < new_shapes.std() * 1.05
