import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from spins import energy_terms, enumerate_law, model_of
from support import Z, assert_frequencies, reference

import bayesev as bev
from bayesev.spin import potts_sum

SPIN = reference("spin")


@pytest.mark.parametrize(
    "key", ["curie_weiss_log_partition", "potts_log_partition", "potts_log_partition_large"]
)
def test_partition_functions_match_the_reference(key):
    for case in SPIN[key]:
        model, n = model_of(case), case["N"]
        value, gradient, _ = model.evaluate(model.row(n, case["beta"], case["h"]), 1)
        means = [
            case.get("mean_mp", case.get("mean_power_sum")),
            case.get("mean_m", case.get("mean_x1")),
        ]
        assert value == pytest.approx(case["log_z"], rel=2e-15, abs=1e-14), case
        assert gradient / n == pytest.approx(means, abs=1e-10), case


@pytest.mark.parametrize(
    ("model", "n", "beta", "h"),
    [
        (bev.CurieWeissModel(3), 1000, 0.55, 0.11216),
        (bev.CurieWeissModel(4), 7, -2.0, 0.3),
        (bev.PottsModel(2, 3), 400, 1.386, 0.0),
        (bev.PottsModel(3, 4), 12, 1.0, np.array([0.5, -1, 0, 0.2])),
        (bev.PottsModel(2, 3), 200, 1.6, np.array([0.0, -0.5, 0.01])),
    ],
)
def test_sums_match_enumeration(model, n, beta, h):
    counts, logs, log_z = enumerate_law(model, n, beta, h)
    chances, terms = np.exp(logs), energy_terms(model, counts)[1]
    terms = np.c_[terms[:, 0], counts] if np.ndim(h) else terms
    assert model.log_partition(n, beta, h) == pytest.approx(log_z, rel=1e-13)
    np.testing.assert_allclose(model.logpmf(counts, beta, h), logs, atol=1e-9)
    np.testing.assert_allclose(model.log_partition_gradient(n, beta, h), chances @ terms, 1e-10)
    cov = np.cov(terms.T, aweights=chances, ddof=0)
    np.testing.assert_allclose(model.log_partition_hessian(n, beta, h), cov, 1e-9, 1e-9)
    marginal = np.bincount(counts[:, model.field_colour], chances)
    law = model.count_law(n, beta, h).reindex(range(n + 1), fill_value=0)
    np.testing.assert_allclose(law, marginal, 1e-9, 1e-15)
    shape = (n + 1,) * model.q
    seen = np.ravel_multi_index(model.rvs(n, beta, h, 30_000, random_seed=1).T, shape)
    cells = np.searchsorted(np.ravel_multi_index(counts.T, shape), seen)
    assert_frequencies(np.bincount(cells, minlength=len(counts)), chances)
    if not np.ndim(h):
        value = model.statistics(counts[np.argmax(chances)])[0]
        gaps = terms[:, 0] / n - value
        tails = chances @ (gaps < 1e-13), chances @ (gaps > -1e-13)
        assert model.tails(0, n, beta, h, value) == pytest.approx(tails)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.integers(151, 700),
    st.sampled_from([2, 3, 7]),
    st.integers(2, 6),
    st.floats(-5, 5),
    st.integers(0, 999),
)
def test_pruning_loses_nothing_against_the_whole_convolution(n, p, q, power, seed):
    rng, k = np.random.default_rng(seed), np.arange(n + 1)
    beta, fields = np.sinh(power), rng.normal(size=q) * 10 ** rng.uniform(-3, 1)
    terms = n * beta * (k / n) ** p + fields[:, None] * k - special.gammaln(k + 1)
    total = terms[0]
    for term in terms[1:]:
        total = special.logsumexp(
            np.where(k[:, None] >= k, total[k[:, None] - k] + term, -np.inf), axis=1
        )
    exact = total[n] + special.gammaln(n + 1)
    assert bev.PottsModel(p, q).log_partition(n, beta, fields) == pytest.approx(
        exact, rel=1e-13, abs=1e-10
    )
    spins = bev.CurieWeissModel(p)
    exact = enumerate_law(spins, n, beta, fields[0])[2]
    assert spins.log_partition(n, beta, fields[0]) == pytest.approx(exact, rel=1e-13, abs=1e-10)


def test_sampling_the_counts_loses_nothing():
    for q, beta, h in [(3, 1.386, 0.0), (4, -5.0, 0.4), (3, 4 / 3, np.log(2) - 2 / 3)]:
        model, gradient, hessian = bev.PottsModel(2, q), np.zeros(2), np.zeros((2, 2))
        row = model.row(30_011, beta, h)
        sums = potts_sum.convolve(row, 2, 2, gradient, hessian, np.True_)[1]
        got = model.evaluate(row, 2)
        assert got[0] == pytest.approx(sums[-1, -1] + np.log(2 * np.pi * 30_011) / 2, abs=1e-5)
        np.testing.assert_allclose(got[1], gradient, 1e-10)
        np.testing.assert_allclose(got[2], hessian, atol=1e-9 * hessian.max())


@pytest.mark.parametrize(("p", "coupling", "constant"), [(2, 1 / 2, 1 / 2), (3, 3 / 4, 1 / 4)])
def test_two_colours_are_curie_weiss(p, coupling, constant):
    n, beta, h = 50_000, 1.3, -0.001
    spins = bev.CurieWeissModel(2).log_partition(n, coupling * beta, h / 2)
    potts = bev.PottsModel(p, 2).log_partition(n, beta, h)
    assert potts == pytest.approx(spins + n * (constant * beta + h / 2), rel=1e-14)


def test_draws_visit_coexisting_phases_with_their_weights():
    for case in SPIN["curie_weiss_coexistence"][1:3] + SPIN["potts_coexistence"][2::5]:
        model, weights = model_of(case), np.array(case["weights"])
        draws = model.magnetization(
            model.rvs(100_000, case["beta"], case["h"], 2000, random_seed=1)
        )
        gaps = np.abs(draws[:, None] - np.array(case["maximizers"])).reshape(2000, len(weights), -1)
        seen = np.bincount(gaps.sum(axis=2).argmin(axis=1), minlength=len(weights)) / 2000
        assert np.all(np.abs(seen - weights) < Z * np.sqrt(weights * (1 - weights) / 2000)), case


def test_units_counts_and_magnetizations_go_back_and_forth():
    for model, counts in [
        (bev.CurieWeissModel(2), [[3, 7], [10, 0]]),
        (bev.PottsModel(2, 3), [[1, 2, 7]]),
    ]:
        assert model.to_counts(model.to_units(counts, random_seed=1)).tolist() == counts
        assert model.from_magnetization(model.magnetization(counts), 10).tolist() == counts


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bev.CurieWeissModel(1), "p must"),
        (lambda: bev.PottsModel(2, 1), "q must"),
        (lambda: bev.PottsModel(2.5, 3), "p must"),
        (lambda: bev.CurieWeissModel(2).log_partition(10**9, 0, 0), "100,000,000"),
        (lambda: bev.PottsModel(2, 10).log_partition(10**7, 0, 0), "2,000,000"),
        (lambda: bev.PottsModel(2, 3).log_partition(10, np.nan, 0), "finite"),
        (lambda: bev.CurieWeissModel(2).to_counts([0, 1, 1]), "0 is none of -1, 1"),
        (lambda: bev.CurieWeissModel(2).from_magnetization(0.3, 4), "fractional"),
        (lambda: bev.fit_curie_weiss(-1, 5, h=0), "negative"),
        (lambda: bev.fit_curie_weiss(1.5, 5, h=0), "fractional"),
        (lambda: bev.fit_curie_weiss([2, 3], 5, h=0), "minus, plus"),
        (lambda: bev.fit_curie_weiss(6, 5, h=0), "above n"),
        (lambda: bev.fit_curie_weiss([1, 2], 5, weights=[1]), "weights"),
        (lambda: bev.fit_curie_weiss(2, 5, beta=0, h=0), "exactly one"),
    ],
)
def test_bad_arguments_are_refused_with_the_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
