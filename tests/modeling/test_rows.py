"""Residuals, levels and ratios of a user's own model."""

import bambi
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pages import page_of
from pymc.distributions.moments.means import mean
from sampling import QUICK
from scipy import stats
from support import Z, gev_sample, no_warnings

import bayesev as bev
from bayesev.analysis.lookup import find_rows
from bayesev.gev.residuals import Rows

YEARS = np.arange(1961, 2021)
X = np.linspace(-1, 1, 60)
Y = gev_sample(60, 0.1, 1) + 2 * X


def draws_of(**values):
    posterior = {
        name: (("chain", "draw", *(f"{name}_dim_{i}" for i in range(np.ndim(each) - 2))), each)
        for name, each in values.items()
    }
    chains, draws = np.shape(next(iter(values.values())))[:2]
    coords = {"chain": range(chains), "draw": range(draws)}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(posterior, coords)})


@pytest.fixture(scope="module")
def exact():
    return bev.fit_gev(Y, location={"x": X}, draws=200, random_seed=1)


@pytest.fixture
def regression(exact):
    with pm.Model(coords={"year": YEARS}) as model:
        mu = pm.Normal("a", 10, 1) + pm.Normal("b", 0, 1) * pm.Data("x", X, dims="year")
        bev.GEV("y", mu, pm.HalfNormal("s", 2), pm.Normal("k", 0, 0.1), observed=Y, dims="year")
    own = {name: each.values for name, each in exact.posterior.items()}
    return draws_of(a=own["mu"], b=own["location_slope"][..., 0], s=own["tau"], k=own["xi"]), model


GEV, GPD = stats.genextreme(-0.1, 10, 2), stats.genpareto(0.1, 5, 2)


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
@pytest.mark.parametrize("kind", ["plain", "gpd", "censored", "truncated", "rounded", "missing"])
def test_residuals_are_each_values_probability(kind):
    y = {
        "censored": Y.clip(9, 14),
        "rounded": Y.round(),
        "missing": np.where(X < 0, np.nan, Y),
    }.get(kind, Y)
    with pm.Model() as model:
        mu = pm.Normal("mu")
        if kind in ("censored", "truncated"):
            wrapper, ends = (
                (pm.Censored, (9, 14)) if kind == "censored" else (pm.Truncated, (4, 40))
            )
            wrapper("y", bev.GEV.dist(mu, 2, 0.1), *ends, observed=y)
        elif kind == "gpd":
            bev.GPD("y", mu - 5, 2, 0.1, observed=y)
        else:
            bev.GEV("y", mu, 2, 0.1, resolution=1 if kind == "rounded" else None, observed=y)
    found = find_rows(draws_of(mu=np.full((1, 400), 10.0)), model).draws("probability")
    low, high = {
        "gpd": [GPD.cdf(y)] * 2,
        "censored": (np.where(y > 9, GEV.cdf(y), 0), np.where(y < 14, GEV.cdf(y), 1)),
        "truncated": [(GEV.cdf(y) - GEV.cdf(4)) / (GEV.cdf(40) - GEV.cdf(4))] * 2,
        "rounded": (GEV.cdf(y - 0.5), GEV.cdf(y + 0.5)),
    }.get(kind, [GEV.cdf(y[~np.isnan(y)])] * 2)
    slack = 1e-9 + Z * (high - low) / np.sqrt(12 * 400)
    assert np.all(np.abs(found.mean(axis=0) - (low + high) / 2) < slack)


def p_values(curve, count):
    rng, found = np.random.default_rng(0), []
    for _ in range(count):
        y = gev_sample(60, 0.0, rng) + 2 * X + curve * X**2
        with no_warnings():
            tree = bev.fit_gev(
                y, location={"x": X}, chains=1, draws=400, random_seed=rng, suspects="keep"
            )
        rows = find_rows(tree)
        found.append([rows.distribution().p_value, rows.along(X).p_value])
    return np.array(found)


@pytest.mark.slow
def test_the_bands_pass_a_right_trend_and_reject_a_wrong_one():
    assert (p_values(0, 100) < 0.05).sum(axis=0).max() <= stats.binom.isf(1e-5, 100, 0.05)
    assert (p_values(10, 20)[:, 1] < 0.05).mean() > 0.8


def p_values_of_sites(alpha, curve, count):
    """Ten sites with one law, whose values of a year are logistic max-stable."""
    rng, found, years = np.random.default_rng(0), [], np.repeat(np.linspace(-1, 1, 40), 10)
    for _ in range(count):
        storms = stats.levy_stable.rvs(alpha, 1, size=40, random_state=rng)
        storms *= np.cos(np.pi * alpha / 2) ** (1 / alpha)
        y = alpha * (rng.gumbel(size=400) + np.log(storms).repeat(10)) + years + curve * years**2
        settings = {"chains": 1, "draws": 400, "random_seed": rng, "suspects": "keep"}
        rows = find_rows(bev.fit_gev(y, location={"time": years}, **settings))
        found.append([rows.distribution().p_value, rows.along(years).p_value])
    return np.array(found)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_the_bands_allow_for_sites_that_share_their_storms():
    most = stats.binom.isf(1e-5, 60, 0.05)
    assert (p_values_of_sites(0.5, 0, 60) < 0.05).sum(axis=0).max() <= most
    assert (p_values_of_sites(0.5, 4, 10)[:, 1] < 0.05).mean() > 0.8


def test_at_names_a_row_or_gives_new_data(regression, exact):
    tree, model = regression
    for at, x in (
        ({"year": 2020}, 1.0),
        ({"x": X[3]}, X[3]),
        ({"x": 1.2}, 1.2),
        ({"x": [0.0, 1.2]}, [0.0, 1.2]),
    ):
        np.testing.assert_allclose(
            bev.return_level(tree, 50, at, model=model), bev.return_level(exact, 50, {"x": x})
        )
    own = bev.probability_ratio(tree, 15, {"year": 2020}, {"year": 1961}, model=model)
    np.testing.assert_allclose(own, bev.probability_ratio(exact, 15, {"x": 1}, {"x": -1}))
    with pytest.raises(bev.InputError, match="names no one row"):
        bev.return_level(tree, 50, {"year": 1900}, model=model)


def test_levels_of_the_prior_and_of_predictions(regression):
    tree, model = regression
    prior = pm.sample_prior_predictive(20, model, random_seed=1)
    a, b, s, k = (prior.prior[name].values for name in "absk")
    levels = bev.return_level(prior, 100, {"year": 2020}, model=model, group="prior")
    np.testing.assert_allclose(levels, stats.genextreme.isf(0.01, -k, a + b, s))
    tree = tree.copy()
    tree["predictions"] = tree.posterior.dataset[["a"]] + 1
    moved = bev.return_level(tree, 100, model=model, group="predictions")
    np.testing.assert_allclose(moved, bev.return_level(tree, 100, model=model) + 1)


def test_the_page_shows_pictures_in_place_of_a_row_a_year(regression, tmp_path):
    text = page_of(regression[0], tmp_path, model=regression[1])
    assert (
        "at year = 1961" in text and "1990" not in text.partition("<body>")[2].partition("<img")[0]
    )
    assert "show nothing against the model" in text and text.count("<tr>") < 40


def test_a_pareto_model_gets_a_page_and_plots(tmp_path):
    y = GPD.rvs(60, random_state=1)
    with pm.Model() as model:
        bev.GPD("y", 5, pm.math.exp(0.7 + pm.Normal("b") * pm.Data("x", X)), 0.1, observed=y)
    tree = draws_of(b=np.random.default_rng(0).normal(0, 0.2, (2, 200)))
    assert "one peak in 100" in page_of(tree, tmp_path, model=model)
    assert bev.plot_fit_qq(tree, model=model).axes[0].get_xlabel() == "exponential quantile"


def test_sites_get_a_line_each():
    y, rng = gev_sample((60, 3), 0.1, 1), np.random.default_rng(0)
    with pm.Model(coords={"year": YEARS, "site": list("abc")}) as model:
        mu = pm.Normal("a", shape=3) + pm.Normal("b") * X[:, None]
        bev.GEV("y", mu, 2, 0.1, observed=y, dims=("year", "site"))
    tree = draws_of(a=rng.normal([9, 10, 11], 0.1, (1, 50, 3)), b=rng.normal(1, 0.1, (1, 50)))
    (ax,) = bev.plot_levels_over_time(tree, [100], model=model).axes
    assert [len(line.get_xdata()) for line in ax.lines] == [60, 60, 60, 180]
    assert bev.return_level(tree, 10, {"year": 1961}, model=model).dims[2:] == ("site",)


@pytest.mark.compiled
@pytest.mark.usefixtures("nutpie")
def test_a_bambi_spline_is_sampled_plotted_and_asked_about_a_new_group():
    data = pd.DataFrame({"y": Y, "year": YEARS, "site": list("abcd") * 15})
    model = bambi.Model("y ~ bs(year, df=5) + (1|site)", data, family=bev.bambi_family("gev"))
    tree = bev.sample(model, draws=150, tune=200, **QUICK)
    assert "bs(year, df=5)_dim" in tree.posterior.dims
    assert bev.plot_levels_over_time(tree, against="year").axes[0].get_xlabel() == "year"
    assert isinstance(find_rows(tree), Rows)
    by_site = bev.return_level(tree, 10, {"year": [2000] * 5, "site": list("abcde")}, model=model)
    assert np.isfinite(by_site).all() and by_site[..., 4].median() == pytest.approx(
        by_site[..., :4].median(), abs=0.5
    )


def test_bambis_prior_levels_follow_its_own_mu():
    data = pd.DataFrame({"y": Y, "year": YEARS, "site": list("abcd") * 15})
    model = bambi.Model("y ~ year + (1|site)", data, family=bev.bambi_family("gev"))
    model.build()
    prior = model.prior_predictive(20, random_seed=1)
    # At this period the level is mu itself.
    levels = bev.return_level(prior, 1 / (1 - np.exp(-1)), model=model, group="prior")
    np.testing.assert_allclose(levels, prior.prior["mu"], atol=1e-6)


def test_pymcs_mean_matches_scipy_and_enumeration():
    xi = np.array([-0.6, 0, 5e-4, 0.4, 1.2])
    for ours, theirs in (
        (bev.GEV, stats.genextreme(-xi, 3, 2)),
        (bev.GPD, stats.genpareto(xi, 3, 2)),
    ):
        np.testing.assert_allclose(
            mean(ours.dist(3, 2, xi)).eval(), [*theirs.mean()[:4], np.inf], 1e-10
        )
    law = bev.CurieWeissModel(3).count_law(12, 0.4, 0.1)
    np.testing.assert_allclose(
        mean(bev.CurieWeiss.dist(12, 0.4, 0.1, 3, size=2)).eval(), [law @ law.index] * 2
    )
    law = bev.PottsModel(2, 3).count_law(9, 0.8, 0.3)
    first = law @ law.index
    np.testing.assert_allclose(
        mean(bev.CurieWeissPotts.dist(9, 3, 0.8, 0.3)).eval(), [first, *[(9 - first) / 2] * 2]
    )


@pytest.mark.parametrize("options", [{}, {"minima": True}, {"location": "year"}])
def test_pymc_predicts_from_an_exact_fit(port_pirie, options):
    tree = bev.fit_gev(port_pirie, draws=50, posterior_predictive=True, random_seed=1, **options)
    model = bev.gev_model(port_pirie, **options)
    theirs = pm.sample_posterior_predictive(tree, model, progressbar=False, random_seed=1)
    assert (
        stats.ks_2samp(*(np.ravel(t.posterior_predictive["y"]) for t in (tree, theirs))).pvalue
        > 1e-5
    )


@pytest.mark.parametrize(
    "name", ["plot_return_levels", "plot_fit_qq", "plot_record", "plot_qq", "plot_residuals"]
)
def test_plots_draw_where_they_are_told(idata, name):
    plot, (figure, ax) = getattr(bev, name), plt.subplots()
    assert plot(idata, ax=ax) is figure and any(each.lines for each in figure.axes)
    assert plot(idata, ax=(other := plt.figure())) is other
    assert len(plt.get_fignums()) == 2


@pytest.fixture
def gauges():
    """Three sites, whose location is their height plus a slope times the warming."""
    heights, rng = np.array([0.0, 5.0, 9.0]), np.random.default_rng(0)
    y = heights + 2 * X[:, None] + rng.gumbel(size=(60, 3))
    with pm.Model(coords={"year": YEARS, "site": list("abc")}) as model:
        warming, height = pm.Data("gmst", X, dims="year"), pm.Data("height", heights, dims="site")
        mu = height + pm.Normal("slope") * warming[:, None]
        bev.GEV("y", mu, 1.0, 0.0, observed=y, dims=("year", "site"))
    return draws_of(slope=rng.normal(2, 0.1, (2, 200))), model


def test_a_new_climate_is_given_to_every_site(gauges):
    tree, model = gauges
    expected = stats.gumbel_r.isf(0.1) + 3 * tree.posterior["slope"].values[..., None] + [0, 5, 9]
    levels = bev.return_level(tree, 10, {"gmst": 3.0}, model=model)
    assert list(levels["site"].values) == list("abc")
    np.testing.assert_allclose(levels, expected)
    one = bev.return_level(tree, 10, {"gmst": 3.0, "site": "b"}, model=model)
    np.testing.assert_allclose(one, expected[..., 1])


def test_a_site_is_compared_with_itself(gauges):
    tree, model = gauges
    asked = {"at": {"year": 2020, "site": "c"}, "versus": {"year": 1961}, "model": model}
    ratio, slope = bev.probability_ratio(tree, 15, **asked), tree.posterior["slope"].values
    now, then = (stats.gumbel_r.sf(15, 9 + slope * x) for x in X[[-1, 0]])
    np.testing.assert_allclose(ratio, now / then)
    page = bev.build_report(tree, event=15, **asked)
    assert page.figures["probability_ratio"]["median"] == pytest.approx(np.median(ratio), 0.01)
    with pytest.raises(bev.InputError, match="name one site"):
        bev.build_report(tree, event=15, **asked | {"at": {"year": 2020}})
