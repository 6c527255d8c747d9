import numpy as np
import pymc as pm
import pytest
from sampling import QUICK, assert_same_law, effective_size
from scipy import stats
from support import TAILS, assert_quantiles, gev_sample

import bayesev as bev


@pytest.mark.compiled
def test_it_learns_wild_scales_and_correlations_afresh_for_each_chain():
    sd = np.array([1e-6, 1.0, 1e5])
    with pm.Model():
        z = pm.Flat("z", shape=3)
        pm.Potential("p", pm.logp(pm.MvNormal.dist(np.zeros(3), 0.05 * np.eye(3) + 0.95), z / sd))
        tree = pm.sample(8000, step=bev.AdaptiveMetropolis(), **QUICK)
    for draws, scale in zip(tree.posterior["z"].values.T, sd):
        assert effective_size(draws.T) > 500
        assert_quantiles(draws, stats.norm.ppf(TAILS, 0, scale), effective_size(draws.T))
    assert tree.sample_stats["accepted"].mean("draw").values == pytest.approx(0.234, abs=0.06)
    assert np.ptp(tree.sample_stats["scaling"].values, axis=1).max() == 0  # no adaptation any more


@pytest.mark.compiled
def test_it_matches_the_exact_fit_in_parallel_chains():
    y = gev_sample(40, 0.2, 1)
    with bev.gev_model(y, "mdi"):
        tree = pm.sample(8000, step=bev.AdaptiveMetropolis(), **QUICK | {"cores": 2})
    assert_same_law(tree, bev.fit_gev(y, "mdi", draws=10_000, random_seed=1))


def test_discrete_variables_are_refused():
    with pm.Model(), pytest.raises(ValueError, match="k is discrete"):
        pm.Poisson("k", 3)
        bev.AdaptiveMetropolis()
