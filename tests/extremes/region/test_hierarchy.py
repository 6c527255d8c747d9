import numpy as np
import pymc as pm
import pytest
from networks import network
from scipy import stats
from support import TAILS, assert_quantiles, codes_of

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_independent_sites_match_quadrature():
    table = network(1, 4, 30, xi=np.array([-0.1, 0.05, 0.2, 0.3]))
    table.iloc[:9, 1] = np.nan
    tree = bev.fit_gev_region(table, dependence=0, draws=2500, random_seed=1)
    xi, mu, tau = np.arange(-0.89, 1.4, 0.02), np.linspace(20, 42, 45), np.geomspace(2.5, 25, 45)
    grid = np.meshgrid(xi, mu, tau, indexing="ij", sparse=True)
    joint = [
        np.exp(sum(stats.genextreme.logpdf(y, -grid[0], *grid[1:]) for y in table[site].dropna()))
        for site in table
    ]
    shape_likelihoods = np.array([each.sum(axis=(1, 2)) for each in joint])
    spread = np.arange(0.005, 0.5, 0.01)
    kernel = stats.norm.pdf(xi, xi[:, None, None], spread[:, None])
    kernel /= np.maximum(kernel.sum(axis=2, keepdims=True), 50)  # as the narrowest are too coarse
    sums = kernel @ shape_likelihoods.T
    weights = sums.prod(axis=2) * stats.halfnorm.pdf(spread, scale=0.1)
    first = joint[1] * np.einsum("ms,msx->x", weights / sums[..., 1], kernel)[:, None, None]
    for draws, points, masses in (
        (tree.posterior["xi_mean"], xi, weights.sum(axis=1)),
        (tree.posterior["xi_spread"], spread, weights.sum(axis=0)),
        (tree.posterior["xi"][..., 1], xi, first.sum(axis=(1, 2))),
        (tree.posterior["mu"][..., 1], mu, first.sum(axis=(0, 2))),
        (np.log(tree.posterior["tau"][..., 1]), np.log(tau), first.sum(axis=(0, 1))),
    ):
        ends = np.interp(TAILS, (np.cumsum(masses) - masses / 2) / masses.sum(), points)
        assert_quantiles(draws, ends, slack=(points[1] - points[0]) / 4)


@pytest.mark.compiled
def test_nuts_on_the_hierarchy_agrees():
    table = network(8, 5, 50)
    with pm.Model():
        mu = pm.Flat("mu", shape=5, initval=np.full(5, 30))
        tau = pm.math.exp(pm.Flat("log_tau", shape=5, initval=np.full(5, 2)))
        xi = pm.Normal("xi", pm.Flat("xi_mean"), pm.HalfNormal("xi_spread", 0.1), shape=5)
        bev.GEV("y", mu=mu, tau=tau, xi=xi, observed=table.to_numpy())
        nuts = bev.sample(chains=2, cores=1, random_seed=1, quiet=True, target_accept=0.95)
    ours = bev.fit_gev_region(table, draws=10_000, random_seed=1)
    for name in ("xi_mean", "xi_spread"):
        assert_quantiles(nuts.posterior[name], np.quantile(ours.posterior[name], TAILS), 300)
    levels = [bev.return_level(tree, 100)[..., 0] for tree in (nuts, ours)]
    assert_quantiles(levels[0], np.quantile(levels[1], TAILS), 300)
    assert "dependent_sites" not in codes_of(nuts)
