import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import stats
from support import TAILS, Z, assert_quantiles, gev_sample

import bayesev as bev
from bayesev.modeling.sample import screen_model

pytestmark = pytest.mark.filterwarnings("ignore:Skipping .* Op", "ignore:The RandomType Shared")


def sites(seed=1):
    year, site = np.tile(np.arange(1961, 2021), 3), np.repeat(list("abc"), 60)
    level = 1000 * (gev_sample(180, -0.25, seed) + 0.03 * (year - 1990))
    return pd.DataFrame({"level": level, "year": year, "site": site})


@pytest.mark.compiled
def test_a_bambi_regression_agrees_with_fit_gev(tmp_path):
    data = sites()
    model = bambi.Model("level ~ year", data, family=bev.bambi_family("gev"))
    tree = bev.sample(model, chains=2, cores=1, random_seed=1, quiet=True)
    exact = bev.fit_gev(
        data["level"].to_numpy(),
        location={"year": data["year"].to_numpy()},
        prior="flat",
        draws=10_000,
    )
    assert tree.sample_stats["diverging"].sum() == 0
    assert_quantiles(
        tree.posterior["year"], np.quantile(exact.posterior["location_slope"], TAILS), 500
    )
    theirs = np.quantile(bev.return_level(exact, 100, {"year": 2020}), TAILS)
    new = bev.return_level(tree, 100, {"year": 2020}, model=model)
    assert_quantiles(new, theirs, 500)
    assert bev.return_level(tree, 100)[..., -1].values == pytest.approx(new.values)
    climates, years = ({"year": 2020}, {"year": 1990}), {"year": range(2021, 2031)}
    theirs = np.quantile(bev.probability_ratio(exact, 14_000, *climates), TAILS)
    assert_quantiles(bev.probability_ratio(tree, 14_000, *climates, model=model), theirs, 500)
    life = bev.predictive_maximum(tree, 10, years, model=model)
    assert life.cdf(bev.predictive_maximum(exact, 10, years).ppf(0.5)) == pytest.approx(
        0.5, abs=Z * 0.5 / np.sqrt(500)
    )
    page = bev.report(tree, tmp_path / "a.html", at=climates[0], model=model).read_text("utf-8")
    assert f"at year = 2020 is {float(new.median()):,.0f}"[:21] in page
    with pytest.warns(bev.BayesevWarning, match="far outside"):
        bev.return_level(tree, 100, {"year": 20}, model=model)
    for formula, own in (
        ("level ~ 1", data),
        ("level ~ year", data.assign(year=data["year"] - 1900)),
    ):
        other = bambi.Model(formula, own, family=bev.bambi_family("gev"))
        with pytest.raises(bev.InputError, match="another model"):
            bev.return_level(tree, 100, climates[0], model=other)


@pytest.mark.slow
def test_bambi_with_an_intercept_alone():
    model = bambi.Model("level ~ 1", sites()[:30], family=bev.bambi_family("gev"))
    tree = bev.sample(model, draws=5, tune=5, chains=1, quiet=True, random_seed=1)
    mu, tau, xi = (tree.posterior[name] for name in ("Intercept", "sigma", "xi"))
    for given in ({}, {"model": model}):
        found = bev.return_level(tree, 100, **given).values
        assert found.reshape(5, -1)[:, 0] == pytest.approx(
            stats.genextreme.isf(0.01, -xi, mu, tau)[0]
        )


@pytest.mark.parametrize(("value", "groups"), [(9999, 60), (-40, 1), (None, 1)])
def test_a_regression_is_screened(value, groups):
    x, y = np.linspace(0, 1, 120), gev_sample(120, 0.1, 1)
    y += 20 * x
    y[5] = value or y[5]
    with pm.Model() as model:
        mu = pm.Normal("a", shape=groups)[np.arange(120) % groups] + pm.Normal("b") * x
        bev.GEV("y", mu, pm.HalfNormal("tau"), pm.Normal("xi"), observed=y)
    if value is None:
        assert screen_model(model, "refuse") == []
    else:
        with pytest.raises(bev.SuspectValuesError, match=str(value)):
            bev.sample(model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("gev", "level ~ year + (1|site)"),
        ("gpd", "level ~ scale(year)"),
        ("curie_weiss", "p(a, n) ~ site"),
        ("potts", "c(a, b, d) ~ site"),
    ],
)
def test_each_bambi_family_predicts_and_scores(name, formula):
    counts = np.random.default_rng(1).multinomial(9, [0.3, 0.3, 0.4], 180)
    data = sites().assign(n=9, a=counts[:, 0], b=counts[:, 1], d=counts[:, 2])
    family = bev.bambi_family(name, threshold=0 if name == "gpd" else None)
    model = bambi.Model(formula, data, family=family)
    options = {"tune": 5, "draws": 5, "chains": 1, "quiet": True, "random_seed": 1}
    options |= {"idata_kwargs": {"log_likelihood": True}, "nuts": {"max_treedepth": 2}}
    tree = (bev.sample if name in ("gev", "gpd") else bambi.Model.fit)(model, **options)
    (ours,) = tree.log_likelihood.values()
    (theirs,) = model.compute_log_likelihood(tree, inplace=False).log_likelihood.values()
    assert ours.values == pytest.approx(theirs.values)
    model.predict(tree, kind="response", data=data[:4])
    assert next(iter(tree.posterior_predictive.values())).shape[:3] == (1, 5, 4)
    if name == "gev":
        assert bev.return_level(tree, 10).shape == (1, 5, len(data))
        at = {"year": [2000, 2030], "site": ["a", "b"]}
        assert bev.return_level(tree, [10, 50, 100], at, model=model).shape == (1, 5, 3, 2)
