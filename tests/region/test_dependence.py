import numpy as np
import pandas as pd
import pytest
from networks import network
from support import TAILS, Z, assert_quantiles

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_shared_storms_widen_the_mean_shape_as_repeated_samples_do():
    def too_wide(**options):
        options |= {"draws": 100, "suspects": "keep", "random_seed": 1}
        fits = [bev.fit_gev_region(network(s, 12, shared=0.6), **options) for s in range(100, 140)]
        draws = np.array([fit.posterior["xi_mean"].values.ravel() for fit in fits])
        return np.log(draws.std(axis=1).mean() / draws.mean(axis=1).std())

    assert too_wide(dependence=0) < -Z / np.sqrt(80) < too_wide() < Z / np.sqrt(80)


@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_independent_sites_nearly_all_count():
    assert bev.fit_gev_region(network(1, 12)).independent_sites > 9


@pytest.mark.filterwarnings("ignore:These sites rank their years")
def test_copies_of_one_record_say_no_more_than_it_does():
    y = network(2, 1, 20, xi=0.3)["s0"]
    copies = pd.DataFrame({f"s{k}": k * k * y for k in range(1, 10)})
    pooled, alone = (
        bev.fit_gev_region(copies, random_seed=1),
        bev.fit_gev(y, draws=10_000, random_seed=1),
    )
    ends = np.quantile(alone.posterior["xi"], TAILS)
    # The dependence stops at 0.9, which leaves 95% of the standard deviation.
    assert_quantiles(pooled.posterior["xi"][..., 0], ends, slack=0.03 * np.ptp(ends))


def test_sites_listed_twice_with_other_rounding_are_named_and_count_once():
    sites = network(8)
    twins = sites.join((1.01 * sites).round(2).add_suffix("b"))
    with pytest.warns(bev.BayesevWarning, match="s0 and s0b; s1 and s1b"):
        worth = bev.fit_gev_region(twins, random_seed=1).attrs["independent_sites"]
    assert worth == pytest.approx(bev.fit_gev_region(sites).attrs["independent_sites"], rel=0.01)
