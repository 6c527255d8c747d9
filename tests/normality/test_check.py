import numpy as np
import pytest
from scipy import integrate, signal, stats
from support import Z, reference

import bayesev as bev
from bayesev.inference import convergence
from bayesev.inference.convergence import out_of_balance
from bayesev.inference.gaussian import Gaussian
from bayesev.normality import marginals, verdict
from bayesev.normality.comparison import NormalComparison
from bayesev.normality.verdict import NormalityCheck


def autoregressive(rng, shape, rho):
    """Standard normal over (chain, draw, ...), with this correlation between neighbours."""
    noise = rng.standard_normal((shape[0], shape[1] + 200, *shape[2:]))
    return signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], noise, axis=1)[:, 200:]


def compared(draws, log_density, q, rng):
    proposals = q.draw(4000, rng)
    ratios, names = log_density(proposals) - q.logpdf(proposals), list("abc"[: len(q.mean)])
    found = NormalComparison(
        names=names, draws=draws, q=q, log_density=log_density(draws), proposal_log_ratio=ratios
    )
    return verdict.check(found, 0.95, "eti", "")


@pytest.mark.parametrize("rho", [0.0, 0.8])
def test_stated_errors_match_the_spread_over_seeds(rho):
    law, q, results = stats.gamma(4), Gaussian(np.array([3.0]), np.array([[3.0]])), []
    for seed in range(80):
        rng = np.random.default_rng(seed)
        draws = law.ppf(stats.norm.cdf(autoregressive(rng, (4, 500, 1), rho)))
        found = compared(draws, lambda x: law.logpdf(x[..., 0]) + 7, q, rng)
        results.append(
            [found.tv_distance, found.log_evidence, found.tv_mcse, found.log_evidence_mcse]
        )
    values, errors = np.split(np.array(results), 2, axis=1)
    gap = integrate.quad(
        lambda x: abs(law.pdf(x) - stats.norm.pdf(x, 3, 3**0.5)), -20, 60, limit=500
    )
    assert np.all(np.abs(values.mean(axis=0) - [gap[0] / 2, 7]) < Z * errors.mean(axis=0) / 80**0.5)
    assert values.std(axis=0) / errors.mean(axis=0) == pytest.approx(1, abs=Z / np.sqrt(2 * 80))


def test_the_table_and_the_weights_of_a_wider_shifted_normal():
    rng, law = np.random.default_rng(1), stats.norm(0.5, 2)
    draws = law.rvs((4, 20_000, 1), random_state=rng)
    found = compared(draws, lambda x: law.logpdf(x[..., 0]), Gaussian(np.zeros(1), np.eye(1)), rng)
    row = found.summary.loc["a", ["shift", "spread", "skew", "mass_below", "mass_above"]]
    expected = [0.5, 2, 0, law.cdf(-1.96), law.sf(1.96)]
    assert list(row) == pytest.approx(expected, abs=Z * 2.6 / np.sqrt(draws.size))
    assert found.mass_outside_ellipsoid == pytest.approx(law.cdf(-2.576) + law.sf(2.576), abs=0.007)
    assert 0.5 < found.pareto_k < 1  # 1 - 1/4 in the limit
    assert "times as wide" in found.message
    assert "<table" in found._repr_html_()


def test_energy_statistic_matches_r():
    for case in reference("energy")["cases"]:
        points = np.sin(np.arange(1, case["n"] * case["k"] + 1.0) ** 2).reshape(case["k"], -1).T
        assert marginals.statistic(marginals.standardize(points)) == pytest.approx(
            case["e"], rel=1e-6
        )


@pytest.mark.slow
@pytest.mark.parametrize("rho", [0.0, 0.7])
def test_energy_test_holds_its_level(rho):
    q, rejected, runs = Gaussian(np.zeros(2), np.eye(2)), np.zeros(2), 1500
    for seed in range(runs):
        draws = autoregressive(np.random.default_rng(seed), (2, 300 if rho else 60, 2), rho)
        found = NormalComparison(
            names=["a", "b"],
            draws=draws,
            q=q,
            log_density=q.logpdf(draws),
            proposal_log_ratio=np.zeros(9),
        )
        result = NormalityCheck("", "", comparison=found)
        rejected += (
            np.array([result.energy_any_normal.p_value, result.energy_laplace.p_value]) <= 0.1
        )
    # All runs share one pool of 2,000 null statistics, whose luck adds to theirs.
    assert rejected / runs == pytest.approx(0.1, abs=Z * np.sqrt(0.09 / runs + 0.09 / 2000))


def test_energy_test_tells_a_wrong_normal_from_no_normal():
    rng = np.random.default_rng(1)
    shifted, skewed = rng.normal(0.3, 1, (500, 3)), rng.gamma(3, size=(500, 3))
    assert marginals.energy_test(shifted, fitted=False).p_value == 0.01
    assert marginals.energy_test(skewed, fitted=True).p_value == 0.01
    assert marginals.energy_test(shifted, fitted=True).p_value > 0.01


@pytest.mark.parametrize(
    ("shift", "scale", "wrong"), [(0, 1, False), (0.4, 1, True), (0, 1.4, True)]
)
def test_only_wrong_draws_are_out_of_balance(shift, scale, wrong):
    rng, q = np.random.default_rng(1), Gaussian(np.zeros(3), np.eye(3))
    draws = scale * autoregressive(rng, (4, 1000, 3), 0.5) + [shift, 0, 0]
    assert out_of_balance(draws, q.logpdf(draws), q.logpdf, rng) == wrong


def test_each_fault_of_the_chains_is_named():
    draws = np.random.default_rng(1).normal(size=(4, 500, 1))
    slow = autoregressive(np.random.default_rng(1), (1, 1000, 1), 0.9)
    assert convergence.doubts(["a"], draws, 0, False) is None
    assert "too few draws" in convergence.doubts(["a"], draws[:, :10], 0, False)
    assert "disagree about a" in convergence.doubts(
        ["a"], draws + np.arange(4)[:, None, None], 0, False
    )
    assert "diverged" in convergence.doubts(["a"], draws, 50, False)
    assert convergence.doubts(["a"], slow, 0, False)


def test_more_data_are_not_promised_to_help_where_the_theorem_fails():
    y = stats.genextreme.rvs(0.55, size=200, random_state=1)
    message = bev.check_normality(bev.fit_gev(y, "reference", random_seed=1)).message
    assert "times the data" not in message
    assert "Fisher information" in message
