import numpy as np
import pytest
from support import Z

from bayesev.data import declustering

SAMPLES = 400


def assert_standard_normal(scores):
    assert abs(np.mean(scores)) < Z / np.sqrt(SAMPLES)
    assert np.std(scores) == pytest.approx(1, abs=Z / np.sqrt(2 * SAMPLES))


def largest(rng, spread=0.0):
    """The three largest events of 40 years, on the Gumbel scale."""
    return -np.log(rng.exponential(size=(40, 3)).cumsum(axis=1)) + spread * rng.normal(size=(40, 1))


def test_poisson_counts_about_a_trend_have_a_standard_normal_score():
    rng, years, shares = np.random.default_rng(1), np.arange(40.0), np.tile([1, 1, 0.6, 1], 10)
    counts = rng.poisson(3 * shares * np.exp(years / 40), (SAMPLES, 40))
    assert_standard_normal(
        [declustering.given_covariates(n, shares, years[:, None])[1] for n in counts]
    )


def test_the_largest_of_a_poisson_process_have_a_standard_normal_score():
    rng = np.random.default_rng(1)
    assert_standard_normal([declustering.of_ranks(largest(rng)) for _ in range(SAMPLES)])


def test_good_and_bad_years_raise_the_score_of_the_largest():
    rng = np.random.default_rng(1)
    assert np.mean([declustering.of_ranks(largest(rng, 1.0)) for _ in range(20)]) > 3
