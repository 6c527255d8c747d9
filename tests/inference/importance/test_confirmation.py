"""Markov moves find the mass that even weights hide."""

import numpy as np
import pytest
from scipy import special, stats
from support import Z

from bayesev.inference.importance.mixture import Guard, Mixture
from bayesev.inference.importance.sampler import is_confirmed, unreached_mass
from bayesev.inference.importance.weighted import Joint


def sample_of(log_density, size, rng, count=3000):
    """From a standard normal proposal with next to no guard."""
    proposal = Mixture.of([1], [np.zeros(size)], [np.eye(size)], Guard(1e-9, 50))
    return Joint(log_density), Joint(log_density).draw(proposal, count, rng)


def with_hidden_mode(share, place, width=2.0):
    def log_density(x):
        parts = [stats.norm.logpdf(x[:, 0]), stats.norm.logpdf(x[:, 0], place, width)]
        first = special.logsumexp(parts, 0, np.array([[1 - share], [share]]))
        return first + stats.norm.logpdf(x[:, 1:]).sum(axis=1)

    return log_density


@pytest.mark.parametrize("size", [1, 20])
def test_a_sample_that_reaches_everything_is_confirmed(size):
    rng = np.random.default_rng(1)
    runs = [sample_of(lambda x: stats.norm.logpdf(x, 0.1).sum(1), size, rng) for _ in range(20)]
    assert all(is_confirmed(*run, rng) for run in runs)


def test_a_mode_that_the_weights_cannot_show_is_found():
    rng = np.random.default_rng(1)
    target, sample = sample_of(with_hidden_mode(0.1, 18), 10, rng)
    assert sample.trusted
    assert sample.log_evidence[0] == pytest.approx(np.log(0.9), abs=Z * sample.log_evidence[1])
    assert not is_confirmed(target, sample, rng)


def test_the_unreached_mass_is_measured_without_bias():
    rng = np.random.default_rng(1)
    target, sample = sample_of(with_hidden_mode(0.02, 7, 0.5), 1, rng, count=500)
    found = [unreached_mass(target, sample, 4000, 1.0, rng) for _ in range(20)]
    assert stats.sem(found) < 0.002
    assert np.mean(found) == pytest.approx(0.02 / 0.98, abs=Z * stats.sem(found))
