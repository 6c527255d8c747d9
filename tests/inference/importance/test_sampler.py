"""The importance sampler, on densities whose evidence and quantiles are known."""

import numpy as np
import pytest
from scipy import integrate, stats
from support import Z

from bayesev.inference.gaussian import Gaussian
from bayesev.inference.importance import sampler
from bayesev.inference.importance.mixture import Mixture
from bayesev.inference.importance.weighted import Joint
from bayesev.inference.optimization import newton
from bayesev.normality import total_variation


def run(log_density, k, seed=1, effective=2000):
    start, rng = Mixture.of([1], [np.zeros(k)], [np.eye(k)]), np.random.default_rng(seed)
    return sampler.sample(
        Joint(log_density), start, lambda s: effective / s.effective, 100_000, rng
    ), rng


def banana(x):
    return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1], x[:, 0] ** 2, 0.5)


def funnel(x):
    return stats.norm.logpdf(x[:, 0]) + stats.norm.logpdf(x[:, 1:], 0, np.exp(x[:, :1] / 2)).sum(1)


@pytest.mark.parametrize(
    ("log_density", "k", "first"),
    [
        (banana, 2, stats.norm()),
        (funnel, 6, stats.norm()),
        (lambda x: stats.gamma.logpdf(x + 1, 2).sum(1), 4, stats.gamma(2, -1)),
        (lambda x: stats.norm.logpdf(x, 30, 0.1).sum(1), 3, stats.norm(30, 0.1)),
        (lambda x: stats.norm.logpdf(x, 0.2, 1.1).sum(1), 60, stats.norm(0.2, 1.1)),
    ],
)
def test_evidence_and_draws_match_the_known_ones(log_density, k, first):
    sample, rng = run(log_density, k)
    value, error = sample.log_evidence
    assert sample.trusted
    assert sample.least_log_evidence < 0
    assert value == pytest.approx(0, abs=Z * error)
    points, _, effective = sample.resample(2000, rng)
    for p in (0.05, 0.5, 0.95):
        below = np.mean(points[:, 0] < first.ppf(p))
        assert below == pytest.approx(p, abs=Z * np.sqrt(p * (1 - p) / effective))


def test_stated_errors_match_the_spread_over_seeds():
    law, q, rows = stats.loggamma(3), Gaussian(np.log([3.0]), np.array([[1 / 3]])), []
    for seed in range(150):
        sample, rng = run(lambda x: law.logpdf(x[:, 0]), 1, seed, 600)
        points, _, effective = sample.resample(1000, rng)
        mean = points.mean() - law.mean(), law.std() / np.sqrt(effective)
        rows.append([sample.log_evidence, total_variation.distance(sample, q), mean])
    values, errors = np.moveaxis(rows, -1, 0)
    gap = integrate.quad(
        lambda x: abs(law.pdf(x) - np.exp(q.logpdf(np.array([x])))), -15, 6, limit=200
    )
    assert np.all(np.abs(values.mean(0) - [0, gap[0] / 2, 0]) < Z * errors.mean(0) / 150**0.5)
    assert values.std(0) / errors.mean(0) == pytest.approx(1, abs=Z / np.sqrt(2 * 150))


def test_what_it_cannot_reach_is_not_trusted():
    sample, _ = run(
        lambda x: np.log(stats.norm.pdf(x[:, :, None], [-3, 3], 0.3).mean(2) + 1e-300).sum(1), 25
    )
    assert not sample.trusted
    assert sample.least_log_evidence < 0


def test_newton_finds_the_laplace_approximation_from_values_alone():
    found = newton(banana, Gaussian(np.ones(2), np.eye(2)))
    np.testing.assert_allclose(np.c_[found.mean, found.cov], [[0, 1, 0], [0, 0, 0.25]], atol=1e-3)
