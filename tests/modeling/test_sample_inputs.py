import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytest
from scipy import stats
from support import gev_sample

import bayesev as bev
from bayesev.modeling.graphs import lowered
from bayesev.modeling.sample import screen_model

pytestmark = pytest.mark.filterwarnings("ignore:Skipping .* Op", "ignore:The RandomType Shared")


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


@pytest.mark.slow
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
