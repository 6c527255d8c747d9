import warnings

import numpy as np
import pytest
from hard_cases import draws
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from support import PLAIN, Z, assert_quantiles, column, gev_sample, reference

import bayesev as bev

POSTERIORS = reference("gev_posteriors")["cases"]


@pytest.fixture(
    scope="module", params=POSTERIORS, ids=lambda case: f"{case['file']}-{case['prior']}"
)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def tree(case):
    y, bounds = np.sort(column(case["file"], case["column"])), (case["xi_min"], np.inf)
    return bev.fit_gev(
        y, case["prior"], bounds, 10_000, random_seed=1, censor_below=case.get("censor_below")
    )


def test_the_evidence_matches_the_reference(case, tree):
    assert tree.attrs["log_evidence"] == pytest.approx(case["log_evidence"], abs=3e-4)


def test_the_quantiles_match_the_reference(case, tree):
    for name, values in zip(
        ("mu", "tau", "xi", "level_100"), [*draws(tree), bev.return_level(tree, 100)]
    ):
        assert_quantiles(values, case[name], slack=0.005 * np.ptp(case[name]))


def test_the_distance_from_normal_matches_the_reference(case, tree):
    check = bev.check_normality(tree)
    assert check.tv_distance == pytest.approx(case["tv_distance"], abs=0.003 + Z * check.tv_mcse)


def test_the_laplace_approximation_matches_the_reference(case, tree):
    np.testing.assert_allclose(tree.laplace["mean"], case["mle"], rtol=1e-6)
    np.testing.assert_allclose(np.sqrt(np.diag(tree.laplace["cov"])), case["se"], rtol=1e-3)


def brute_force(y, xi, log_g, below=None):
    """log evidence by xi, from SciPy's density summed over (mu, log tau)."""
    mu, log_tau = np.linspace(6, 15, 130)[:, None], np.linspace(-1.2, 2.4, 110)
    cell = np.ptp(mu) / 129 * np.ptp(log_tau) / 109 * (xi[1] - xi[0])
    rows = []
    for shape in xi:
        distribution = stats.genextreme(-shape, mu[..., None], np.exp(log_tau)[:, None])
        total = distribution.logpdf(y).sum(axis=-1)
        total += sum(
            count * distribution.logcdf(level)[..., 0] for level, count in (below or {}).items()
        )
        rows.append(special.logsumexp(total))
    return np.array(rows) + log_g + np.log(cell)


@pytest.mark.parametrize("below", [None, {5.0: 1, 14.0: 30, 30.0: 100}])
def test_evidence_and_shape_match_a_three_dimensional_sum(below):
    y, edges = gev_sample(20, 0.1, 3), np.linspace(-0.3, 0.5, 41)
    prior = stats.norm(0.1, 0.1).pdf
    xi = (edges[1:] + edges[:-1]) / 2
    rows = brute_force(y, xi, np.log(prior(xi)), below)
    tree = bev.fit_gev(y, prior, (-0.3, 0.5), 20_000, random_seed=1, below=below)
    assert tree.attrs["log_evidence"] == pytest.approx(special.logsumexp(rows), abs=5e-4)
    cdf = np.cumsum(special.softmax(rows))
    used = (cdf > 0.01) & (cdf < 0.99)
    assert_quantiles(tree.posterior["xi"], edges[1:][used], slack=5e-4, probabilities=cdf[used])


@pytest.mark.parametrize(
    ("n", "xi"), [(6, 0.0), (30, -0.7), (30, 1.5), (1000, 0.2), (100_000, -0.2)]
)
def test_the_stored_density_is_the_density_of_the_draws(n, xi):
    y = gev_sample(n, xi, 2)
    tree = bev.fit_gev(y, "reference", draws=25, random_seed=1, **PLAIN)
    mu, tau, shape = draws(tree)
    exact = [stats.genextreme.logpdf(y, -x, m, t).sum() for m, t, x in zip(mu, tau, shape)]
    exact += bev.shape_prior("reference").log_g(shape) - np.log(tau)
    assert np.mean(np.abs(tree.sample_stats["lp"].values.ravel() - exact)) < 1e-3


def test_a_million_values_give_a_normal_posterior():
    check = bev.check_normality(bev.fit_gev(gev_sample(1_000_000, 0.2, 1), random_seed=1))
    assert check.tv_distance < 0.003
    assert check.evidence_ratio == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("prior", ["reference", "flat"])
@pytest.mark.filterwarnings("ignore:Here no value is negative")
def test_four_values_overflow_but_give_no_nan(prior):
    tree = bev.fit_gev([1.0, 1.1, 5.0, 90.0], prior, draws=20_000, random_seed=1)
    assert not bev.return_level(tree, [1.1, 100]).isnull().any()
    assert not bev.exceedance_probability(tree, [-5, 100]).isnull().any()


@pytest.mark.slow
@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(0, 1000),
    st.sampled_from([6, 20, 100, 900]),
    st.floats(-0.6, 1.0),
    st.floats(-9, 9),
    st.floats(-1e4, 1e4),
)
def test_units_offset_and_order_change_nothing_else(seed, n, xi, power, offset):
    y, scale = gev_sample(n, xi, seed), 10.0**power
    other = np.random.default_rng(seed).permutation(scale * (y + offset))
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        one, two = (bev.fit_gev(values, draws=50, random_seed=1) for values in (y, other))
    mu, tau, shape = draws(two)
    np.testing.assert_allclose([mu / scale - offset, tau / scale, shape], draws(one), 1e-6, 1e-6)
    exact = n - bev.build_report(two).figures["n_censored"]  # a censored value has no units
    evidence = two.attrs["log_evidence"] + (exact - 1) * np.log(scale)
    assert evidence == pytest.approx(one.attrs["log_evidence"], abs=1e-5)
    distances = [bev.check_normality(tree).tv_distance for tree in (one, two)]
    assert distances[0] == pytest.approx(distances[1], abs=1e-5, nan_ok=True)


def test_a_prior_far_narrower_than_the_likelihood(port_pirie):
    tree = bev.fit_gev(port_pirie, stats.norm(0.1, 0.001).pdf, random_seed=1)
    assert_quantiles(
        tree.posterior["xi"], stats.norm(0.1, 0.001).ppf([0.025, 0.5, 0.975]), slack=2e-5
    )
