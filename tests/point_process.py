"""The posterior of the point process model, by SciPy alone."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp
from support import Z, assert_quantiles

import bayesev as bev


def rate_over(level, mu, tau, xi):
    return -stats.genextreme.logcdf(level, -xi, mu, tau)


def log_intensity(y, mu, tau, xi):
    with np.errstate(invalid="ignore"):
        logs = stats.genextreme.logpdf(y, -xi, mu, tau) + rate_over(y, mu, tau, xi)
    return np.where(np.isfinite(logs), logs, -np.inf)


def assert_matches(tree, log_posterior, names=("mu", "tau", "xi")):
    """By plain importance sampling of a density that SciPy works out."""
    draws = np.array([tree.posterior[name].values.ravel() for name in names])
    q = stats.multivariate_t(draws.mean(axis=1), 1.3 * np.cov(draws), 5, seed=0)
    points = q.rvs(30_000)
    with np.errstate(all="ignore"):
        logs = np.nan_to_num(log_posterior(*points.T), nan=-np.inf, neginf=-np.inf) - q.logpdf(
            points
        )
    weights = np.exp(logs - logs.max())
    effective = weights.sum() ** 2 / (weights @ weights)
    size = 1 / (1 / effective + 1 / tree.attrs.get("effective_draws", draws.shape[1]))
    for drawn, other in zip(draws, points.T):
        ends = np.quantile(other, [0.025, 0.5, 0.975], weights=weights, method="inverted_cdf")
        assert_quantiles(drawn, ends, size)
    slack = Z * (effective**-0.5 + tree.attrs["log_evidence_error"])
    assert tree.attrs["log_evidence"] == pytest.approx(logsumexp(logs, b=1 / len(logs)), abs=slack)
    assert tree.sample_stats["lp"].values.ravel()[:50] == pytest.approx(
        log_posterior(*draws[:, :50]), abs=0.02
    )


def log_prior(mu, tau, xi, threshold=None):
    scale = 1 if threshold is None else tau + xi * (threshold - mu)
    return bev.shape_prior().log_g(xi) - np.log(tau) - np.log(scale)
