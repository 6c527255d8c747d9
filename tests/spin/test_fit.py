import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, spatial, special, stats
from spins import all_counts, energy_terms, enumerate_law
from support import DATA, TAILS, Z, assert_quantiles

import bayesev as bev
from bayesev.spin.counts import Groups
from bayesev.spin.likelihood import WHOLE_PLANE, Likelihood

SAXONY = pd.read_csv(DATA / "saxony.csv")


def assert_matches_grid(tree, name, grid, logs):
    cdf = integrate.cumulative_trapezoid(np.exp(logs - logs.max()), grid, initial=0)
    assert tree.attrs["log_evidence"] == pytest.approx(np.log(cdf[-1]) + logs.max(), abs=1e-3)
    assert_quantiles(tree.posterior[name], np.interp(TAILS, cdf / cdf[-1], grid))


def test_saxony_has_its_known_estimates_and_a_normal_posterior():
    tree = bev.fit_curie_weiss(SAXONY["boys"], 12, weights=SAXONY["families"], random_seed=1)
    np.testing.assert_allclose(tree.laplace["mean"], [0.0784, 0.0330], atol=5e-5)
    np.testing.assert_allclose(np.sqrt(np.diag(tree.laplace["cov"])), [0.0083, 0.0035], atol=5e-5)
    check = bev.check_normality(tree)
    assert check.verdict == "close"
    assert check.evidence_ratio == pytest.approx(1, abs=2e-3)
    assert "clear of it" in tree.attrs["transition"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("p", "n", "k", "known", "grid"),
    [
        (3, 1000, 934, {"h": 0.2}, np.linspace(0.4, 0.62, 600)),
        # On the first-order curve: an edge 1/n wide, then a tail 1/sqrt(n) wide.
        (3, 100_000, 94_400, {"beta": 0.55}, 0.112158 + 1e-5 * np.sinh(np.linspace(-4, 9, 2000))),
        (3, 10_000, 5040, {"h": 0.0}, np.linspace(-0.68, 0.68, 13_000)),
    ],
)
def test_one_parameter_against_a_fine_grid(p, n, k, known, grid):
    model, (name,) = bev.CurieWeissModel(p), {"beta", "h"} - set(known)
    tree = bev.fit_curie_weiss(k, n, p, **known, draws=10_000, random_seed=1)
    logs = np.array([model.logpmf([n - k, k], **known, **{name: value}) for value in grid])
    assert_matches_grid(tree, name, grid, logs)
    q = stats.norm(tree.laplace["mean"].item(), tree.laplace["cov"].item() ** 0.5)
    overlap = integrate.trapezoid(
        np.minimum(np.exp(logs - tree.attrs["log_evidence"]), q.pdf(grid)), grid
    )
    check = bev.check_normality(tree)
    assert check.tv_distance == pytest.approx(1 - overlap, abs=1e-3 + Z * check.tv_mcse)
    assert ("phase transition" in check.message) == (n > 1000)
    assert ("hardly inform beta" in tree.attrs["notes"]) == (k == 5040)


@pytest.mark.slow
@pytest.mark.parametrize("joint", [False, True])
def test_both_parameters_under_a_prior_and_bounds_against_a_grid(joint):
    model, counts, weights = (
        bev.PottsModel(3, 3),
        np.array([[9, 2, 1], [3, 3, 1], [6, 0, 1]]),
        [1, 2, 1],
    )
    beta, h = np.linspace(-1, 1.5, 400)[:, None], np.linspace(-3, 4, 500)
    logs = stats.norm.logpdf(h, 0, 1.0)
    for row, weight in zip(counts, weights):
        (ways, terms), own = energy_terms(model, all_counts(row.sum(), 3)), energy_terms(model, row)
        log_z = special.logsumexp(
            ways + beta[..., None] * terms[:, 0] + h[:, None] * terms[:, 1], axis=-1
        )
        logs = logs + weight * (own[0] + beta * own[1][0] + h * own[1][1] - log_z)
    prior = (
        (lambda beta, h: np.exp(-h * h / 2) / np.sqrt(2 * np.pi)) if joint else {"h": stats.norm()}
    )
    tree = bev.fit_potts(
        counts,
        3,
        weights=weights,
        prior=prior,
        bounds={"beta": (-1, 1.5)},
        draws=10_000,
        random_seed=1,
    )
    assert_matches_grid(tree, "beta", beta[:, 0], np.log(integrate.trapezoid(np.exp(logs), h)))
    assert_matches_grid(tree, "h", h, np.log(integrate.trapezoid(np.exp(logs), beta[:, 0], axis=0)))
    points = np.array([tree.posterior[name].values[0, :50] for name in ("beta", "h")]).T
    exact = [
        weights @ model.logpmf(counts, *point) + stats.norm.logpdf(point[1]) for point in points
    ]
    np.testing.assert_allclose(tree.sample_stats["lp"][0, :50], exact, atol=5e-3)


def test_a_thin_ridge_from_one_large_realisation():
    n, k, model = 100_000, 93_000, bev.CurieWeissModel(3)
    tree = bev.fit_curie_weiss(k, n, 3, prior={"beta": stats.norm(0.5, 0.2)}, random_seed=1)
    points = np.array([tree.posterior[name].values[0, :200] for name in ("beta", "h")]).T
    exact = [
        model.logpmf([n - k, k], *point) + stats.norm.logpdf(point[0], 0.5, 0.2) for point in points
    ]
    assert np.mean(np.abs(tree.sample_stats["lp"][0, :200] - exact)) < 5e-3


@pytest.mark.parametrize(
    "model",
    [bev.CurieWeissModel(3), bev.CurieWeissModel(4), bev.PottsModel(2, 3), bev.PottsModel(4, 3)],
)
def test_improper_exactly_on_the_boundary_of_the_hull(model):
    counts = all_counts(9, model.q)
    terms = energy_terms(model, counts)[1]
    facets, rng = spatial.ConvexHull(terms).equations, np.random.default_rng(1)
    for chosen in [[i] for i in range(len(counts))] + list(rng.integers(len(counts), size=(60, 2))):
        on_boundary = (facets @ np.r_[terms[chosen].mean(axis=0), 1]).max() > -1e-9
        likelihood = Likelihood(model, Groups(counts[chosen], np.ones(len(chosen), int)))
        assert bool(likelihood.escapes(WHOLE_PLANE)) == on_boundary, counts[chosen]


def test_improper_posteriors_are_refused_with_the_remedy():
    for arguments, cause in [
        ({"k": 20, "n": 20, "beta": 0.2}, "unanimous.*h goes to \\+infinity.*proper prior"),
        ({"k": 14, "n": 20}, "one realisation"),
        ({"k": 20, "n": 20, "beta": 0.2, "bounds": (0, None)}, "unanimous"),
        ({"k": 20, "n": 20, "beta": 0.2, "prior": lambda h: 1.0}, "improper"),
    ]:
        with pytest.raises(bev.ImproperPosteriorError, match=cause):
            bev.fit_curie_weiss(**arguments)


def test_a_bound_or_a_proper_prior_makes_the_posterior_proper():
    for remedy in ({"bounds": (None, 3)}, {"prior": stats.cauchy()}):
        tree = bev.fit_curie_weiss(20, 20, beta=0.2, **remedy)
        assert "infinite" in bev.check_normality(tree).message


@pytest.mark.filterwarnings("ignore:Estimated shape parameter")
def test_weights_are_repeats_and_loo_leaves_out_one_of_them():
    repeated = bev.fit_curie_weiss([2, 2, 5, 5, 5, 1], [6, 6, 8, 8, 8, 9], h=0.1, random_seed=1)
    weighted = bev.fit_curie_weiss(
        [2, 5, 1], [6, 8, 9], h=0.1, weights=[2, 3, 1], random_seed=1, log_likelihood=True
    )
    np.testing.assert_allclose(weighted.posterior["beta"], repeated.posterior["beta"], atol=1e-8)
    beta = weighted.posterior["beta"].values[0, 0]
    exact = enumerate_law(bev.CurieWeissModel(2), 9, beta, 0.1)[1][8]
    assert weighted.log_likelihood["counts"].values[0, 0, 5] == pytest.approx(exact)
    assert az.loo(weighted).n_data_points == 6
