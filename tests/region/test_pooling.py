import runpy

import numpy as np
import pymc as pm
import pytest
from networks import mapped_network, network, size_at
from sampling import effective_size
from scipy import stats
from support import PLAIN, ROOT, TAILS, assert_quantiles, codes_of

import bayesev as bev

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def normal_hierarchy(points, scale):
    """Return spreads, and the chance of each point given (mean, spread), and the spreads' prior."""
    spreads = scale * np.arange(0.05, 3.5, 0.1)
    step = points[1] - points[0]
    kernel = step * stats.norm.pdf(points, points[:, None, None], spreads[:, None])
    kernel /= np.maximum(kernel.sum(axis=2, keepdims=True), 1)  # as the narrowest are too coarse
    return spreads, kernel, stats.halfnorm.pdf(spreads, scale=scale)


def test_independent_sites_match_quadrature():
    table = network(1, 4, 30, xi=np.array([-0.1, 0.05, 0.2, 0.3]))
    table.iloc[:9, 1] = np.nan
    tree = bev.fit_gev_region(table, dependence=0, draws=2500, random_seed=1, **PLAIN)
    xi, mu, log_tau = np.arange(-0.89, 1.4, 0.03), np.linspace(20, 42, 45), np.linspace(1, 3.2, 56)
    grid = np.meshgrid(-xi, mu, np.exp(log_tau), indexing="ij", sparse=True)
    joint = [
        np.exp(sum(stats.genextreme.logpdf(y, *grid) for y in table[site].dropna()))
        for site in table
    ]
    likelihoods = np.array([each.sum(axis=1) / each.sum() for each in joint])
    means, squares = (likelihoods.sum(axis=1) @ log_tau**power for power in (1, 2))
    spread, of_xi, xi_prior = normal_hierarchy(xi, 0.14)
    of_tau, tau_prior = normal_hierarchy(
        log_tau, np.sqrt(means.var() + np.median(squares - means**2))
    )[1:]
    sums = np.einsum("msx,jxt,nrt->jmsnr", of_xi, likelihoods, of_tau, optimize=True)
    others = sums[[0, 2, 3]].prod(axis=0) * xi_prior[:, None, None] * tau_prior
    others *= stats.norm.pdf(xi, 0.065, 0.3)[:, None, None, None]
    weights = (others * sums[1]).sum(axis=(2, 3))
    first = joint[1] * np.einsum("msnr,msx,nrt->xt", others, of_xi, of_tau, optimize=True)[:, None]
    for draws, points, masses in (
        (tree.posterior["xi_mean"], xi, weights.sum(axis=1)),
        (tree.posterior["xi_spread"], spread, weights.sum(axis=0)),
        (tree.posterior["xi"][..., 1], xi, first.sum(axis=(1, 2))),
        (tree.posterior["mu"][..., 1], mu, first.sum(axis=(0, 2))),
        (np.log(tree.posterior["tau"][..., 1]), log_tau, first.sum(axis=(0, 1))),
    ):
        ends = np.interp(TAILS, (np.cumsum(masses) - masses / 2) / masses.sum(), points)
        # Four short records are the worst case for normal stand-ins, whose error is allowed here.
        assert_quantiles(draws, ends, slack=0.05 * np.ptp(ends))


@pytest.mark.compiled
def test_nuts_on_the_hierarchy_agrees():
    table = network(8, 5, 50)
    with pm.Model():
        mu = pm.Flat("mu", shape=5, initval=np.full(5, 30))
        usual, spread = pm.Flat("usual", initval=2), pm.HalfNormal("spread", 0.15)
        tau = pm.math.exp(usual + spread * pm.Normal("log_tau", shape=5))
        xi = pm.Normal(
            "xi", pm.Normal("xi_mean", 0.065, 0.3), pm.HalfNormal("xi_spread", 0.14), shape=5
        )
        bev.GEV("y", mu=mu, tau=tau, xi=xi, observed=table.to_numpy())
        nuts = bev.sample(chains=2, cores=1, random_seed=1, quiet=True, target_accept=0.95)
    ours = bev.fit_gev_region(table, draws=10_000, random_seed=1)
    for name in ("xi_mean", "xi_spread"):
        assert_quantiles(nuts.posterior[name], np.quantile(ours.posterior[name], TAILS), 300)
    levels = [bev.return_level(tree, 100)[..., 0] for tree in (nuts, ours)]
    assert_quantiles(levels[0], np.quantile(levels[1], TAILS), 300)
    assert "dependent_sites" not in codes_of(nuts)


@pytest.mark.compiled
def test_nuts_on_the_spatial_model_agrees():
    table, places = mapped_network(1, 12, 50)
    with runpy.run_path(ROOT / "benchmarks" / "spatial_model.py")["spatial_model"](table, places):
        nuts = pm.sample(chains=2, cores=1, random_seed=1, quiet=True, target_accept=0.9)
    ours = bev.fit_gev_region(table, places, dependence=0, draws=5000, random_seed=1)
    for name in ("mu", "tau", "xi"):
        for site in range(12):
            draws, ends = nuts.posterior[name][..., site], ours.posterior[name][..., site]
            # The stand-ins of the other sites leave an error of up to a sixth of a deviation.
            slack = float(ends.std()) / 6
            assert_quantiles(draws, np.quantile(ends, TAILS), effective_size(draws), slack)


@pytest.fixture(scope="module")
def trending():
    table, places = mapped_network(2, 30, slope=0.01)
    options = {"proportional": "year", "floor": 0, "random_seed": 1}
    return bev.fit_gev_region(table, places, ["height"], **options), places


def is_near(draws, truth):
    return np.all(np.abs(draws.mean(["chain", "draw"]) - truth) < 4 * draws.std(["chain", "draw"]))


def test_the_trend_the_descriptors_effect_and_the_levels_are_found(trending):
    tree, places = trending
    effect = tree.posterior["descriptor_effect"].sel(field="log_mu")
    assert is_near(tree.posterior["proportional_slope_mean"], 0.01)
    assert is_near(effect, 0.003)
    assert effect.quantile(0.01) > 0
    truth = stats.genextreme.isf(0.01, -0.1, 30, 8) * size_at(places).to_numpy()
    assert is_near(bev.return_level(tree, 100, at={"year": 2000}), truth)


def test_pooling_narrows_a_sites_slope(trending):
    alone = bev.fit_gev(mapped_network(2, 30, slope=0.01)[0]["s0"], proportional="year")
    pooled = trending[0].posterior["proportional_slope"].sel(site="s0")
    assert pooled.std() < alone.posterior["proportional_slope"].std() * 2 / 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_the_mean_level_of_sites_that_share_storms_varies_as_in_repeated_samples():
    fits = (
        bev.fit_gev_region(network(s, 10, shared=0.7), draws=100, suspects="keep", random_seed=1)
        for s in range(40)
    )
    draws = np.array([bev.return_level(fit, 2).mean("site").values.ravel() for fit in fits])
    assert abs(np.log(draws.std(axis=1).mean() / draws.mean(axis=1).std())) < 4 / np.sqrt(80)


def test_minima_on_a_map_mirror_maxima():
    table, places = mapped_network(3)
    options = {"location": "year", "random_seed": 1}
    high = bev.fit_gev_region(table, places, ["height"], **options)
    low = bev.fit_gev_region(-table, places, ["height"], minima=True, **options)
    for one, other in (
        [tree.posterior["location_slope_mean"] for tree in (high, low)],
        [tree.posterior["descriptor_effect"].sel(field="mu") for tree in (high, low)],
        [
            bev.return_level(bev.predict_sites(tree, places[:2], random_seed=1), 50, {"year": 2020})
            for tree in (high, low)
        ],
    ):
        assert one.values == pytest.approx(-other.values, rel=1e-5, abs=1e-5)


def test_stand_ins_of_long_records_are_their_laplace_approximations():
    table = network(4, 3, 2000).reset_index(drop=True)
    sites, mle = bev.site_likelihoods(table, random_seed=1), bev.fit_gev(table["s0"])["laplace"]
    to_log_tau = np.diag([1, 1 / float(mle["mean"][1]), 1])
    cov = to_log_tau @ mle["cov"].values @ to_log_tau
    sds, centre = np.sqrt(np.diag(cov)), mle["mean"].values.copy()
    centre[1] = np.log(centre[1])
    assert np.abs((sites["mean"].values[0] - centre) / sds).max() < 0.15
    assert np.abs((sites["cov"].values[0] - cov) / np.outer(sds, sds)).max() < 0.06
    assert sites["distance"].max() < 0.05
