"""Shares, correlations and fields, against enumeration and a second sampler."""

from itertools import product

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pages import page_of
from sampling import assert_follows
from scipy import optimize, special, stats

import bayesev as bev
from bayesev.modeling.spin_predictive import spin_regression

POTTS = bev.PottsModel(2, 3)
COUNTS = pd.DataFrame(POTTS.rvs(6, 0.8, np.array([0.4, -0.3, 0]), 40, 1), columns=list("abc"))
ALL = np.array([each for each in product(range(7), repeat=3) if sum(each) == 6])


def test_the_summary_matches_enumeration():
    tree = bev.fit_curie_weiss(
        [1, 5, 4, 2], 5, p=3, draws=1, chains=1, bounds={"beta": (-1, 1), "h": (-1, 1)}
    )
    spins = np.array(list(product((-1, 1), repeat=5)))
    m = spins.mean(axis=1)
    chances = special.softmax(
        5 * (tree.posterior["beta"].item() * m**3 + tree.posterior["h"].item() * m)
    )
    cov, share = np.cov(spins.T > 0, aweights=chances, bias=True), chances @ (spins[:, 0] > 0)
    expected = [share, cov[0, 1] / cov[0, 0], cov.sum() / 5 / cov[0, 0]]
    table = bev.count_summary(tree)
    assert list(table.index) == ["share", "correlation", "dispersion"]
    np.testing.assert_allclose(table["median"], expected)


def test_a_field_for_each_colour_matches_a_second_method():
    tree = bev.fit_potts(COUNTS, fields="each", random_seed=1)

    def log_density(beta, a, b):
        def energy(counts):
            return beta * (counts**2).sum(axis=1) / 6 + a * counts[:, 0] + b * counts[:, 1]

        log_z = special.logsumexp(energy(ALL) - special.gammaln(ALL + 1).sum(axis=1), axis=1)
        prior = beta**2 + 3 * np.var([a, b, 0 * a], axis=0)
        return energy(COUNTS.to_numpy()).sum(axis=1) - 40 * log_z - prior[:, 0] / 200

    assert_follows(np.dstack([tree.posterior["beta"], tree.posterior["h"]]), log_density)
    shares = bev.count_summary(tree)["median"].iloc[:3]
    np.testing.assert_allclose(shares, COUNTS.sum() / 240, atol=0.005)
    assert bev.check_normality(tree).tv_distance < 0.3


def test_the_order_of_the_columns_changes_nothing():
    one, other = (
        bev.fit_potts(COUNTS[list(order)], fields="each", random_seed=1) for order in ("abc", "cab")
    )
    pd.testing.assert_frame_equal(*(bev.count_summary(each).sort_index() for each in (one, other)))
    assert one.attrs["log_evidence"] == pytest.approx(other.attrs["log_evidence"])


@pytest.mark.parametrize("options", [{}, {"truncated": (1, 5)}])
def test_arviz_gets_replicas_of_every_group(options):
    tree = bev.fit_curie_weiss(
        [1, 2, 3, 4, 5],
        6,
        weights=[3, 6, 9, 6, 3],
        draws=250,
        posterior_predictive=True,
        random_seed=1,
        **options,
    )
    replicas = tree.predictions["counts"]
    assert replicas.shape[2:] == tree.constant_data["counts"].shape == (27, 2)
    assert bool(replicas.min() > 0) == bool(options)
    # The density is interpolated, and is less exact at the rare draws in the table's far corners.
    errors = np.abs(tree.log_prior["parameters"])
    assert errors.quantile(0.99) < 0.02 and errors.max() < 0.05
    assert np.isfinite(az.loo(tree).elpd)


def test_a_limit_along_any_direction():
    left, _ = bev.plot_limit(POTTS, 1000, 0.6, 0.3, direction=[0.2, 0.5, -0.4]).axes
    (exact, edges, _), limit = left.patches[0].get_data(), left.lines[0].get_ydata()
    assert np.abs(np.cumsum((exact - limit) * np.diff(edges))).max() < 0.02


@pytest.fixture(scope="module")
def litters():
    rng, model = np.random.default_rng(1), bev.CurieWeissModel(2)
    data = pd.DataFrame({"n": rng.integers(4, 13, 80), "dose": [0.0, 1.0] * 40})
    data["k"] = [
        model.rvs(n, 0.35, 0.5 - 0.35 * dose, random_seed=rng)[1] for n, dose in data.to_numpy()
    ]
    return data


def draws(**values):
    rng = np.random.default_rng(0)
    arrays = {
        name: (("chain", "draw"), rng.normal(mean, 0.02, (2, 100))) for name, mean in values.items()
    }
    return xr.DataTree.from_dict(
        {"posterior": xr.Dataset(arrays, {"chain": [0, 1], "draw": range(100)})}
    )


def test_a_regression_is_set_beside_the_beta_binomial(litters, tmp_path):
    n, dose, k = litters.to_numpy().T
    with pm.Model() as model:
        bev.CurieWeiss(
            "k", n, pm.Normal("beta"), pm.Normal("a") + pm.Normal("b") * dose, observed=k
        )
    tree = draws(beta=0.35, a=0.5, b=-0.35)

    def loss(x):
        share = special.expit(x[0] + x[1] * dose)
        return -stats.betabinom.logpmf(k, n, share * np.exp(x[2]), (1 - share) * np.exp(x[2])).sum()

    found = spin_regression(tree, model, None).comparison("ours")
    assert found["beta-binomial"] == pytest.approx((-optimize.minimize(loss, [0, 0, 1]).fun, 3))
    assert (found["ours"][1], found["binomial"][1]) == (3, 2)
    text = page_of(tree, tmp_path, model=model)
    assert "The expected share is" in text and "the beta-binomial" in text


@pytest.mark.parametrize("formula", [["p(k, n) ~ dose"], ["p(k, n) ~ dose", "beta ~ 1"]])
def test_bambi_predicts_fields_and_counts(litters, formula):
    model = bambi.Model(bambi.Formula(*formula), litters, family=bev.bambi_family("curie_weiss"))
    model.build()
    tree = draws(Intercept=0.5, dose=-0.35, **{"beta_Intercept" if formula[1:] else "beta": 0.35})
    a, b, beta = (each.item(0) for each in tree.posterior.values())
    rows = pd.DataFrame({"dose": [0, 1], "n": [3, 30]})
    predicted = model.predict(tree, data=rows, inplace=False).posterior
    assert predicted["h"][0, 0, 1] == pytest.approx(a + b)
    laws = [
        bev.CurieWeissModel(2).count_law(n, beta, a + b * x)
        for x, n in litters[["dose", "n"]].values
    ]
    counts = model.predict(tree, kind="response", inplace=False, random_seed=1)
    seen = counts.posterior_predictive["p(k, n)"].sum("__obs__").mean()
    assert seen == pytest.approx(sum(law @ law.index for law in laws), rel=0.03)


def test_a_few_large_groups_among_many_sizes_keep_their_weight():
    sizes, beta, h = np.r_[np.arange(2, 200), 3000], 0.2, 0.1
    counts = [bev.CurieWeissModel(2).rvs(n, beta, h, random_seed=n)[1] for n in sizes.tolist()]
    tree = bev.fit_curie_weiss(counts, sizes, draws=1, chains=1, random_seed=1)
    beta, h = (tree.posterior[name].item() for name in ("beta", "h"))
    binomial, excess = np.zeros((2, len(sizes)))
    for i, n in enumerate(sizes):
        k = np.arange(n + 1)
        m = 2 * k / n - 1
        chances = special.softmax(stats.binom.logpmf(k, n, 0.5) + n * (beta * m**2 + h * m))
        binomial[i] = (mean := chances @ k) * (1 - mean / n)
        excess[i] = chances @ (k - mean) ** 2 - binomial[i]
    expected = excess.sum() / (binomial @ (sizes - 1)), 1 + excess.sum() / binomial.sum()
    np.testing.assert_allclose(bev.count_summary(tree)["median"].iloc[1:], expected, rtol=1e-3)


@pytest.mark.parametrize("n", [1000, pytest.param(10_000, marks=pytest.mark.slow)])
def test_the_share_is_covered_at_coexistence(n):
    model = bev.CurieWeissModel(3)
    h = float(model.first_order_curve(0.55))
    law = model.count_law(n, 0.55, h)
    truth = law @ law.index / n
    # Evenly spaced quantiles of the count stand for its distribution.
    counts = law.index[np.searchsorted(law.cumsum(), (np.arange(40) + 0.5) / 40)]
    fits = (bev.fit_curie_weiss(k, n, 3, beta=0.55, random_seed=1) for k in counts)
    shares = [bev.count_summary(fit).loc["share"] for fit in fits]
    assert np.mean([each["lower"] <= truth <= each["upper"] for each in shares]) >= 0.85


def test_one_realisation_gets_its_magnetization_and_exact_interval(tmp_path):
    fit = bev.fit_curie_weiss(934, 1000, 3, h=0.2, random_seed=1)
    page = bev.build_report(fit)
    exact = bev.CurieWeissModel(3).confidence_interval([66, 934], h=0.2)
    assert page.figures["magnetization"] == pytest.approx([0.868])
    assert page.figures["confidence_interval"] == pytest.approx(list(exact))
    assert "Akaike" not in page_of(fit, tmp_path)


@pytest.mark.slow
def test_arviz_draws_its_checks_of_one_colours_counts():
    k = np.random.default_rng(0).binomial(12, 0.8, 60)
    fit = bev.fit_curie_weiss(k, 12, posterior_predictive=True, draws=200, random_seed=1)
    assert fit.posterior_predictive["k"].mean() == pytest.approx(k.mean(), abs=0.1)
    assert az.plot_ppc_dist(fit, kind="ecdf") and az.plot_loo_pit(fit)


def test_the_page_of_one_realisation_leads_with_its_magnetization():
    fit = bev.fit_curie_weiss(4700, 5000, p=3, beta=0.55, random_seed=1)
    text = " ".join(str(bev.build_report(fit)).split())
    assert text.index("The magnetization is 0.88.") < text.index("h is ")
    assert "times as much as binomial" not in text
