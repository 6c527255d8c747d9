"""Posteriors with several modes, whose masses are known by symmetry or by quadrature."""

import time

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from scipy.special import logsumexp

import bayesev as bev
from bayesev.modeling.check.posterior_draws import Explorer

pytestmark = [pytest.mark.compiled, pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")]


@pytest.fixture(scope="module")
def factor():
    rng = np.random.default_rng(1)
    loadings = np.array([1, 0.8, -0.7, 0.9]) * np.r_[1, rng.choice([-1, 1], 3)]
    y = rng.normal(size=(40, 1)) * loadings + rng.normal(0, 0.5, (40, 4))
    with pm.Model() as model:
        w = pm.Normal("w", [0.5, 0, 0, 0], 1)
        pm.Normal("y", pm.Normal("f", shape=(40, 1)) * w, pm.HalfNormal("s"), observed=y)
    return model


def assert_mirrored(refined):
    """Only the prior tells w from -w, and it favours a positive w[0] by a factor exp(w[0])."""
    first = refined.posterior["w"].values[..., 0]
    assert np.mean(first > 0) == pytest.approx(np.mean(1 / (1 + np.exp(-abs(first)))), abs=0.03)


def test_a_hierarchys_mirrored_modes_have_their_masses(factor):
    refined = bev.refine(model=factor, random_seed=2)
    assert_mirrored(refined)
    check = bev.check_normality(refined)
    assert (check.verdict, "2 modes" in check.message) == ("far", True)


def test_nuts_at_each_mode_gives_the_same_masses_and_evidence(factor, monkeypatch, nutpie):
    weighted = bev.refine(model=factor, random_seed=2)
    monkeypatch.setattr(Explorer, "_nested_sample", lambda *_: None)
    refined = bev.refine(model=factor, random_seed=2)
    assert refined.method == "nuts"
    assert_mirrored(refined)
    error = np.hypot(refined.log_evidence_error, weighted.log_evidence_error)
    assert refined.log_evidence == pytest.approx(weighted.log_evidence, abs=4 * error)


def test_an_unknown_period_has_its_evidence():
    rng = np.random.default_rng(10)
    t = np.sort(rng.choice(60, 24, replace=False)) + rng.normal(0, 0.03, 24)
    groups = np.arange(24) % 4
    y = rng.normal(0, 1, 4)[groups] + np.sin(2 * np.pi * t / 7.3) + rng.normal(0, 0.4, 24)
    with pm.Model() as model:
        angle = 2 * np.pi * t / pm.LogNormal("P", np.log(10), 0.5)
        ab = pm.Normal("ab", 0, 1, shape=2)
        wave = ab[0] * pm.math.sin(angle) + ab[1] * pm.math.cos(angle)
        pm.Normal("y", pm.Normal("o", shape=4)[groups] + wave, pm.HalfNormal("s"), observed=y)
    logs = np.log(10) + np.linspace(-2, 2, 2000)
    scales = np.linspace(0.01, 3, 300)
    angles = 2 * np.pi * t / np.exp(logs)[:, None]
    shared = np.cos(angles[:, None] - angles[..., None]) + (groups[:, None] == groups)
    values, axes = np.linalg.eigh(shared)
    terms = stats.norm.logpdf((y @ axes)[..., None], 0, np.sqrt(values[..., None] + scales**2))
    priors = stats.norm.logpdf(logs, np.log(10), 0.5)[:, None] + stats.halfnorm.logpdf(scales)
    right = logsumexp(terms.sum(axis=1) + priors) + np.log(0.01 * (logs[1] - logs[0]))
    refined = bev.refine(model=model, random_seed=1)
    assert refined.log_evidence == pytest.approx(right, abs=4 * refined.log_evidence_error)


@pytest.mark.parametrize("centre", [0.5, 3.1])
def test_the_copies_of_an_angle_are_one_mode(centre):
    y = stats.vonmises.rvs(4, centre, size=40, random_state=1)
    with pm.Model() as model:
        pm.VonMises("y", pm.VonMises("mean", 0, 0.1), 4, observed=y)
    check = bev.check_normality(model)
    angles = np.linspace(-np.pi, np.pi, 2000, endpoint=False)
    terms = stats.vonmises.logpdf(y[:, None], 4, angles).sum(axis=0)
    right = logsumexp(terms + stats.vonmises.logpdf(angles, 0.1)) + np.log(np.pi / 1000)
    assert check.verdict == "close"
    assert check.log_evidence == pytest.approx(right, abs=0.02)


def test_a_refusal_comes_in_time_and_keeps_its_draws(monkeypatch, nutpie):
    with pm.Model() as model:
        pm.Normal("x", shape=3)
    monkeypatch.setattr(Explorer, "_joint_sample", lambda *_: None)
    assert bev.refine(model=model, random_seed=1, tune=50, draws=1200).method == "nuts"
    start = time.monotonic()
    with pytest.raises(bev.InputError, match="time ran out") as refusal:
        bev.refine(model=model, draws=3_000_000, max_seconds=3, random_seed=1, cores=4)
    assert time.monotonic() - start < 60  # the whole run takes minutes
    assert refusal.value.idata.posterior["x"].std() == pytest.approx(1, abs=0.3)


def test_a_refined_posterior_with_a_kink_gets_a_verdict():
    with pm.Model() as model:
        pm.Laplace("x", 0, 1)
    check = bev.check_normality(bev.refine(model=model, random_seed=1))
    x = np.linspace(-20, 20, 4001)
    right = np.abs(stats.laplace.pdf(x) - stats.norm.pdf(x, 0, 2**0.5)).sum() * 0.01 / 2
    assert check.tv_distance == pytest.approx(right, abs=0.02)
