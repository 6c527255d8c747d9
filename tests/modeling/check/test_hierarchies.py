"""`refine` and the check on hierarchies, against quadrature."""

import re

import arviz as az
import numpy as np
import pymc as pm
import pytest
from sampling import effective_size
from scipy import special, stats
from support import Z, assert_quantiles

import bayesev as bev
from bayesev.modeling.check import nuts

pytestmark = pytest.mark.compiled
SHARES = np.array([0.01, 0.05, 0.5, 0.95, 0.99])
FIRST, SECOND = np.arange(4).repeat(6), np.arange(12).repeat(2)
RNG = np.random.default_rng(2)
Y = RNG.normal(0, 0.5, 4)[FIRST] + RNG.normal(0, 0.5, 12)[SECOND] + RNG.normal(size=24)
COUNTS = np.random.default_rng(1).poisson(np.exp(np.random.default_rng(2).normal(0, 1, 400)))


def grid_quantiles(grid, masses):
    masses = masses / masses.sum()
    return np.interp(SHARES, masses.cumsum() - masses / 2, grid)


def two_spreads(centred):
    def effects(name, spread, size):
        spread = pm.HalfNormal(spread, 2.5)
        if centred:
            return pm.Normal(name, 0, spread, shape=size)
        return spread * pm.Normal(name, shape=size)

    with pm.Model() as model:
        mean = (
            effects("a", "s0", 4)[FIRST] + effects("b", "s1", 12)[SECOND] + pm.Normal("mu", 0, 10)
        )
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2.5), observed=Y)
    return model


@pytest.fixture(scope="module", params=["centred", "non-centred"])
def model(request):
    return two_spreads(request.param == "centred")


@pytest.fixture(scope="module")
def exact():
    """Quantiles of each scale, and the log evidence. A balanced design has four strata."""
    grids = np.linspace(-11, 3, 280), np.linspace(-11, 3, 280), np.linspace(-1.2, 1.2, 80)
    s0, s1, sigma = np.meshgrid(*map(np.exp, grids), indexing="ij", sparse=True)
    means = [Y, *(np.bincount(g, Y)[g] / np.bincount(g)[g] for g in (SECOND, FIRST))]
    means += [np.full(24, Y.mean()), 0]
    heights, variance = 0, 0
    for i, (count, part) in enumerate(zip((12, 8, 3, 1), (sigma**2, 2 * s1**2, 6 * s0**2, 2400))):
        variance = variance + part
        squares = np.sum((means[i] - means[i + 1]) ** 2)
        heights = heights - count / 2 * np.log(2 * np.pi * variance) - squares / variance / 2
    heights = heights + sum(
        stats.halfnorm.logpdf(s, scale=2.5) + np.log(s) for s in (s0, s1, sigma)
    )
    cell = np.prod([grid[1] - grid[0] for grid in grids])
    masses = special.softmax(heights)
    quantiles = {
        name: np.exp(grid_quantiles(grids[i], masses.sum(axis=tuple({0, 1, 2} - {i}))))
        for i, name in enumerate(["s0", "s1", "sigma"])
    }
    return quantiles, special.logsumexp(heights, b=cell)


def test_refine_is_right_with_two_spreads(model, exact):
    tree = bev.refine(model=model, random_seed=3)
    assert tree.attrs["method"] == "importance"
    for name, ends in exact[0].items():
        assert_quantiles(tree.posterior[name], ends, tree.effective_draws, probabilities=SHARES)
    assert tree.log_evidence == pytest.approx(exact[1], abs=Z * tree.log_evidence_error)


def test_a_gaussian_hierarchy_is_its_nested_approximation(model):
    check = bev.check_normality(model, approximation="nested")
    assert (check.label, check.verdict) == ("nested Laplace", "close")
    assert check.tv_distance < 1e-3


def test_the_default_check_says_what_to_read_from_which(model):
    check = bev.check_normality(model)
    assert check.verdict in ("far", "undefined")
    assert check.nested.tv_distance < 1e-3
    assert check.safe["nested Laplace"].all()
    assert re.search(r"only from the nested one: [^.]*s1", check.message)


def test_the_page_opens_with_the_nested_verdict(model, tmp_path):
    page = bev.report(bev.check_normality(model).idata, tmp_path / "a.html").read_text("utf-8")
    answer = re.sub("<.*?>", "", page.partition('<div class="answer">')[2]).strip()
    assert answer.startswith("The posterior is close to its nested Laplace approximation")


def test_a_saved_check_gives_the_same_verdict(model, tmp_path):
    check = bev.check_normality(model)
    check.idata.to_netcdf(tmp_path / "check.nc")
    assert str(bev.check_normality(az.from_netcdf(tmp_path / "check.nc"))) == str(check)


def test_refined_draws_can_be_checked_and_plotted_without_the_model(model):
    tree = bev.refine(model=model, random_seed=1)
    assert bev.check_normality(tree).label == "nested Laplace"
    for plot in (bev.plot_qq, bev.plot_mahalanobis, bev.plot_contours):
        assert plot(tree).axes


def test_ones_own_draws_are_checked_against_the_nested_approximation(model):
    refined = bev.refine(model=model, random_seed=1)
    draws = az.from_dict({"posterior": {k: v.values for k, v in refined.posterior.items()}})
    assert bev.check_normality(draws, model=model, approximation="nested").tv_distance < 1e-3
    assert bev.check_normality(draws, model=model).nested.tv_distance < 1e-3


def test_a_model_without_scales_has_no_nested_approximation():
    with pm.Model():
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=[1, 0])
        check = bev.check_normality(approximation="nested")
    assert (check.verdict, "it is Laplace's" in check.message) == ("undefined", True)


def test_an_unknown_approximation_is_refused(model):
    with pytest.raises(bev.InputError, match='is "nested", not'):
        bev.check_normality(model, approximation="inla")


@pytest.fixture(scope="module")
def many_counts():
    """Many groups of one count each, which defeat importance sampling."""
    with pm.Model() as model:
        effects = pm.Normal("effects", 0, pm.HalfNormal("spread"), shape=len(COUNTS))
        pm.Poisson("y", pm.math.exp(effects), observed=COUNTS)
    spreads, (nodes, weights) = np.linspace(0.6, 1.5, 300), special.roots_hermitenorm(400)
    values, repeats = np.unique(COUNTS, return_counts=True)
    chances = stats.poisson.pmf(values[:, None, None], np.exp(spreads[:, None] * nodes)) @ weights
    heights = repeats @ np.log(chances) + stats.halfnorm.logpdf(spreads)
    return model, grid_quantiles(spreads, special.softmax(heights))


def test_refine_goes_on_to_nuts(many_counts):
    tree = bev.refine(model=many_counts[0], random_seed=1)
    spread = tree.posterior["spread"]
    assert tree.attrs["method"] == "nuts"
    assert_quantiles(spread, many_counts[1], effective_size(spread), probabilities=SHARES)


def test_the_nested_check_goes_on_to_nuts_and_says_that_it_is_far(many_counts):
    check = bev.check_normality(many_counts[0], approximation="nested")
    assert (check.idata.attrs["method"], check.verdict) == ("nuts", "far")


def test_pymcs_own_nuts_serves_without_nutpie(monkeypatch):
    monkeypatch.setattr(nuts, "has_nutpie", lambda: False)
    monkeypatch.setattr("bayesev.modeling.check.posterior_draws.is_confirmed", lambda *given: False)
    with pm.Model():
        pm.Gamma("rate", 3, 1)
        tree = bev.refine(draws=500, chains=2, random_seed=1)
    rate = tree.posterior["rate"]
    assert (tree.attrs["method"], rate.shape) == ("nuts", (2, 500))
    assert_quantiles(rate, stats.gamma.ppf(SHARES, 3), effective_size(rate), probabilities=SHARES)
    assert tree.log_evidence == pytest.approx(0, abs=Z * tree.log_evidence_error)


def test_refine_refuses_where_nuts_fails_too(many_counts, monkeypatch):
    def stuck(density, preconditioner, options, seconds):
        points = np.random.default_rng(1).normal(size=(4, 1000, len(density.start)))
        return nuts.Run(points + np.arange(4)[:, None, None], np.zeros((4, 1000), bool), 7)

    monkeypatch.setattr(nuts, "_run_preconditioned", stuck)
    with pytest.raises(bev.InputError, match=r"NUTS failed too\. The chains disagree"):
        bev.refine(model=many_counts[0], random_seed=1)
