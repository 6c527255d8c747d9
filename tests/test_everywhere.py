"""Each distribution, wherever PyMC's own ones work."""

import pickle
import subprocess
import sys
from itertools import product
from typing import NamedTuple

import bambi
import cloudpickle
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor.tensor as pt
import pytest
from scipy import stats
from scipy.special import gammaln, logsumexp
from support import ROOT, TAILS, Z, assert_quantiles, gev_sample

import bayesev as bev
from bayesev.modeling.lowering import lowered
from bayesev.modeling.screening import screen_model

pytestmark = pytest.mark.filterwarnings("ignore:Skipping .* Op", "ignore:The RandomType Shared")


def spins(counts, beta, h):
    """By enumeration, for groups of six. h is the first colour's."""
    q = np.shape(counts)[-1]
    every = np.array([c for c in product(range(7), repeat=q) if sum(c) == 6])

    def energy(c):
        m = (c[..., 0] - c[..., 1]) / 6
        own = 6 * (beta * m**2 + h * m) if q == 2 else beta * (c**2).sum(-1) / 6 + h * c[..., 0]
        return own - gammaln(c + 1).sum(-1)

    return energy(np.asarray(counts)) - logsumexp(energy(every))


class Case(NamedTuple):
    distribution: type
    arguments: object  # from one number, by which the density is differentiated
    logp: object  # of values and that number, without bayesev
    values: np.ndarray
    points: np.ndarray  # at which the density is summed
    width: float = 1.0


LINE, WHOLE = np.arange(-5, 60, 0.001) + 0.0005, np.arange(7)
CASES = {
    "GEV": Case(
        bev.GEV,
        lambda x: {"mu": 1.0, "sigma": 2.0, "xi": x},
        lambda y, x: stats.genextreme.logpdf(y, -x, 1, 2),
        np.array([0.0, 1.0, 4.0]),
        LINE,
        0.001,
    ),
    "rounded GEV": Case(
        bev.GEV,
        lambda x: {"mu": 1.0, "tau": 2.0, "xi": x, "resolution": 0.5},
        lambda y, x: np.log(np.subtract(*stats.genextreme.sf([y - 0.25, y + 0.25], -x, 1, 2))),
        np.array([0.0, 1.0, 4.0]),
        np.arange(-4, 60, 0.5),
    ),
    "GPD": Case(
        bev.GPD,
        lambda x: {"mu": -1.0, "sigma": 2.0, "xi": x},
        lambda y, x: stats.genpareto.logpdf(y, x, -1, 2),
        np.array([0.0, 1.0, 4.0]),
        LINE,
        0.001,
    ),
    "CurieWeiss": Case(
        bev.CurieWeiss,
        lambda x: {"n": 6, "beta": x, "h": 0.2},
        lambda k, x: spins(np.stack([k, 6 - k], -1), x, 0.2),
        np.array([1, 2, 5]),
        WHOLE,
    ),
    "CurieWeissPotts": Case(
        bev.CurieWeissPotts,
        lambda x: {"n": 6, "q": 3, "beta": x, "h": 0.2},
        lambda c, x: spins(c, x, 0.2),
        np.array([[1, 2, 3], [6, 0, 0], [2, 2, 2]]),
        np.array([c for c in product(WHOLE, repeat=3) if sum(c) == 6]),
    ),
}
X = 0.05


def masses(case, x=X):
    return np.exp(case.logp(case.points, x)) * case.width


def assert_density(case, value, slope):
    assert value == pytest.approx(case.logp(case.values, X).sum())
    sides = [case.logp(case.values, X + step).sum() for step in (1e-6, -1e-6)]
    assert slope == pytest.approx((sides[0] - sides[1]) / 2e-6, rel=1e-5)


def assert_draws(case, draws):
    mean = masses(case) @ case.points
    assert np.all(np.abs(draws.mean(0) - mean) < Z * draws.std(0) / np.sqrt(len(draws)))


def model_of(case):
    with pm.Model() as model:
        case.distribution("y", **case.arguments(pm.Flat("x")), observed=case.values)
    return model


@pytest.mark.parametrize("way", ["FAST_COMPILE", "CVM", "NUMBA", "JAX", "pickle", "dims", "bounds"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_distribution(case, way):
    if way == "bounds":
        return check_bounds(case)
    model, dist = model_of(case), case.distribution.dist(**case.arguments(X), size=4000)
    if way == "pickle":
        model, dist = pickle.loads(cloudpickle.dumps((model, dist)))
    if way == "dims":
        names = ("row", "colour")[: case.values.ndim]
        core = {"core_dims": "colour"} if len(names) > 1 else {}
        with pm.Model(coords={name: range(3) for name in names}) as model:
            observed = pmd.as_xtensor(case.values, dims=names)
            case.distribution("y", **case.arguments(pmd.Flat("x")), observed=observed, **core)
        own = case.arguments(pmd.as_xtensor(pt.as_tensor(X), dims=()))
        dist = case.distribution.dist(**own, dim_lengths={"row": 4000}, **core)
    mode = way if way.isupper() else "FAST_COMPILE"
    both = model.compile_fn([model.logp(), model.dlogp()], mode=mode)({"x": X})
    assert_density(case, both[0], both[1][0])
    assert_draws(case, np.asarray(pm.draw(dist, random_seed=1, mode=mode)))
    if way == "JAX":  # whose samplers take their own gradients
        import jax
        from pymc.sampling.jax import get_jaxified_logp

        value, (slope,) = jax.value_and_grad(get_jaxified_logp(model))([X])
        assert_density(case, float(value), float(slope))


def check_bounds(case):
    dist = case.distribution.dist(**case.arguments(X))
    if case.values.ndim > 1:  # as for pm.Multinomial
        with pytest.raises(NotImplementedError, match="multivariate"):
            pm.Censored.dist(dist, 0, 3)
        return
    (low, middle, high), own = case.values, masses(case)
    ends = np.log([own[case.points <= low].sum(), own[case.points >= high].sum()])
    censored = pm.logp(pm.Censored.dist(dist, low, high), case.values).eval()
    assert censored == pytest.approx([ends[0], case.logp(middle, X), ends[1]], abs=1e-4)
    if "resolution" in case.arguments(X):
        with pytest.raises(bev.InputError, match="lowest step"):
            pm.Truncated.dist(dist, low, high)
        return
    inside = np.log(own[(case.points >= low) & (case.points <= high)].sum())
    truncated = pm.logp(pm.Truncated.dist(dist, low, high), case.values).eval()
    assert truncated == pytest.approx(case.logp(case.values, X) - inside, abs=1e-4)


@pytest.mark.compiled
def test_a_jax_sampler_matches_the_exact_fit():
    k = bev.CurieWeissModel(2).rvs(12, 0.3, 0.1, size=50, random_seed=1)[:, 1]
    with pm.Model() as model:
        bev.CurieWeiss("k", 12, pm.Flat("beta"), pm.Flat("h"), observed=k)
        tree = pm.sample(500, tune=300, chains=1, nuts_sampler="numpyro", random_seed=1, quiet=True)
    exact = bev.fit_curie_weiss(k, 12, draws=10_000).posterior["beta"]
    assert_quantiles(tree.posterior["beta"], np.quantile(exact, TAILS), 150)
    fitted = [
        bev.plot_frequencies(*a, **b).axes[0].lines[0].get_ydata()
        for a, b in (([tree], {"model": model}), ([bev.fit_curie_weiss(k, 12)], {}))
    ]
    assert fitted[0] == pytest.approx(fitted[1], abs=Z * np.sqrt(10 / 150))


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


@pytest.mark.parametrize("seed", range(3))
def test_a_curved_regression_is_not_screened_as_a_straight_one(seed):
    area, t = np.random.default_rng(seed).lognormal(3, 1.5, 100), np.arange(100)
    with pm.Model() as model:
        a, b, noise = pm.HalfNormal("a"), pm.Normal("b", 1), gev_sample(100, -0.1, seed)
        bev.GEV("power", 10 + a * area**b, 2, 0.1, observed=noise + 20 * area**0.7)
        step = pm.math.sigmoid(3 * (t - pm.Normal("when", 50)))
        bev.GEV("step", 10 + a * step, 2, 0.1, observed=noise + 60 * (t > 96))
    assert screen_model(model, "refuse") == []


def test_values_that_broadcast_against_their_parameters_are_refused():
    with pm.Model() as model, pytest.raises(bev.InputError, match="count several times"):
        bev.GEV("y", pm.Normal("mu", shape=9), 1, 0.1, observed=gev_sample((9, 1), 0.1, 1))
        bev.sample(model)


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


@pytest.mark.compiled
@pytest.mark.parametrize("censored", [False, True])
def test_a_dims_model_is_sampled_inside_its_support(censored):
    y = np.maximum(gev_sample((40, 3), -0.4, 2), 9.0 if censored else -np.inf)
    with pm.Model(coords={"year": range(1981, 2021), "site": list("abc")}) as model:
        mu = 10 + pmd.ZeroSumNormal("mu", 1.0, core_dims="site") + pmd.Normal("all", 0, 3)
        if not censored:
            mu += pmd.Normal("slope", 0, 1) * pmd.Data("t", np.linspace(-1, 1, 40), dims="year")
        own = {
            "mu": mu,
            "tau": pmd.HalfNormal("tau", 5, dims="site"),
            "xi": pmd.Uniform("xi", -1, 1) if censored else pmd.Normal("xi", 0, 1),
        }
        observed = pmd.Data("data", y, dims=("year", "site"))
        if censored:
            pmd.Censored("y", bev.GEV.dist(**own), lower=9.0, upper=None, observed=observed)
        else:
            bev.GEV("y", **own, observed=observed)
        before = model.compile_logp(mode="FAST_COMPILE")(
            point := model.initial_point() | {"tau_log__": np.ones(3)}
        )
        tree = bev.sample(400, tune=400, chains=1, random_seed=1, quiet=True)
    assert model.compile_logp(mode="FAST_COMPILE")(point) == before
    assert lowered(model).compile_logp(mode="FAST_COMPILE")(point) == pytest.approx(before)
    assert tree.sample_stats["diverging"].sum() <= 2
    levels = bev.return_level(tree, 100)
    assert levels["site"].values.tolist() == list("abc")
    assert levels.values == pytest.approx(bev.return_level(tree, 100, model=model).values)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_sample_takes_what_pm_sample_takes_and_keeps_its_run(monkeypatch):
    y = gev_sample(30, 0.1, 1)
    with pm.Model() as model:
        bev.GEV("y", pm.Normal("mu", 10, 3), pm.HalfNormal("tau", 3), pm.Normal("xi"), observed=y)
    options = {"draws": 5, "tune": 5, "chains": 1, "quiet": True}
    tree = bev.sample(
        model,
        idata_kwargs={"log_likelihood": True},
        nuts_sampler_kwargs={"max_treedepth": 2},
        **options,
    )
    mu, tau, xi = (tree.posterior[name].values[..., None] for name in ("mu", "tau", "xi"))
    assert tree.log_likelihood["y"].values == pytest.approx(
        stats.genextreme.logpdf(y, -xi, mu, tau)
    )
    assert tree.sample_stats["tree_depth"].max() <= 2
    assert bev.sample(model, return_inferencedata=False, **options)["xi"].shape == (5,)
    checked = options | {"draws": 100, "chains": 2, "cores": 1, "nuts": {"max_treedepth": 1}}
    assert list(bev.sample(model, var_names=["mu"], **checked).posterior) == ["mu"]
    monkeypatch.setattr("bayesev.modeling.sample.record_gevs", lambda *_: 1 / 0)
    with pytest.warns(bev.BayesevWarning, match="ZeroDivisionError"):
        assert bev.sample(model, **options).posterior["xi"].size == 5


def test_a_users_type_checker_sees_the_signatures(tmp_path):
    (tmp_path / "user.py").write_text("import bayesev as bev\nreveal_type(bev.fit_gev)\n")
    command = [
        sys.executable,
        "-m",
        "mypy",
        "--follow-imports=silent",
        "--no-site-packages",
        "user.py",
    ]
    found = subprocess.run(command, cwd=tmp_path, env={"MYPYPATH": str(ROOT)}, capture_output=True)
    assert b"draws: int =, chains: int =" in found.stdout.replace(b"builtins.", b"")
