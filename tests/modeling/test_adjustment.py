"""The sandwich adjustment, against its closed form for a normal mean."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import bayesev as bev

RNG = np.random.default_rng(0)
Y = 0.8 * RNG.normal(size=(400, 1)) + 0.6 * RNG.normal(size=(400, 6))


def exact_draws(precision):
    """Of a normal mean under a normal prior about 0 with this precision."""
    total = Y.size + precision
    values = stats.norm.ppf((RNG.permutation(4000) + 0.5) / 4000, Y.sum() / total, total**-0.5)
    posterior = xr.Dataset(
        {"m": (("chain", "draw"), values.reshape(2, -1))}, {"chain": [0, 1], "draw": range(2000)}
    )
    return xr.DataTree.from_dict({"posterior": posterior})


def model_of(precision):
    with pm.Model(coords={"year": range(400), "site": range(6)}) as model:
        pm.Normal("y", pm.Normal("m", 0, precision**-0.5), 1, observed=Y, dims=("year", "site"))
    return model


@pytest.mark.parametrize("precision", [1e-6, 2400.0])
@pytest.mark.parametrize("cluster", ["year", np.arange(400), np.arange(400).repeat(6)])
def test_the_variance_is_the_sandwichs(precision, cluster):
    tree = exact_draws(precision)
    found = bev.adjust_for_dependence(tree, model=model_of(precision), cluster=cluster).posterior[
        "m"
    ]
    scores = Y - float(tree.posterior["m"].mean())
    middle = Y.size + precision + np.sum(scores.sum(axis=1) ** 2) - np.sum(scores**2)
    assert float(found.std()) == pytest.approx(middle**0.5 / (Y.size + precision), 0.02)
    assert float(found.mean()) == pytest.approx(
        float(tree.posterior["m"].mean()), abs=0.02 * float(found.std())
    )


def test_clusters_of_one_change_nothing():
    tree = exact_draws(1.0)
    found = bev.adjust_for_dependence(tree, model_of(1.0), cluster=np.arange(Y.size))
    np.testing.assert_allclose(found.posterior["m"], tree.posterior["m"])
    assert "adjusted" in bev.check_normality(found).message
    with pytest.raises(bev.InputError, match="only once"):
        bev.adjust_for_dependence(found, model_of(1.0), cluster="year")


@pytest.mark.parametrize(
    ("cluster", "cause"),
    [
        ("site", "needs 8 clusters"),
        ("storm", "has no 'storm'"),
        ([1, 2], "has the shape"),
        ([None] * 400, "missing"),
    ],
)
def test_bad_clusters_are_named(cluster, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.adjust_for_dependence(exact_draws(1.0), model_of(1.0), cluster=cluster)


@pytest.mark.compiled
def test_the_warning_leads_to_wider_levels(tmp_path):
    x = np.linspace(-1, 1, 40)[:, None]
    y = stats.gumbel_r.ppf(stats.norm.cdf(Y[:40]), 10 + x, 2)
    with pm.Model():
        mu = pm.Normal("a", 10, 5, shape=6) + pm.Normal("b", 0, 5) * x
        bev.GEV("y", mu, pm.HalfNormal("tau", 5), pm.Normal("xi", 0, 0.2), observed=y)
        with pytest.warns(bev.BayesevWarning, match="adjust_for_dependence"):
            tree = bev.sample(400, tune=300, chains=2, cores=1, random_seed=1, quiet=True)
        wider = bev.adjust_for_dependence(tree, cluster=np.arange(40))
    assert 1.3 < float(wider.posterior["b"].std() / tree.posterior["b"].std()) < 3.5
    assert (wider.posterior["tau"] > 0).all()
    loaded = bev.load(bev.save(wider, tmp_path / "wider.nc"))
    assert bev.return_level(loaded, 10)[:, :, -1].std() > bev.return_level(tree, 10)[:, :, -1].std()
    assert "adjusted for dependence" in str(bev.build_report(loaded))


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
def test_missing_values_count_for_nothing():
    y = np.where(np.arange(Y.size).reshape(Y.shape) % 97, Y, np.nan)
    seen, tree = np.isfinite(y), exact_draws(1.0)
    with pm.Model(coords={"year": range(400), "site": range(6)}) as model:
        pm.Normal("y", pm.Normal("m"), 1, observed=y, dims=("year", "site"))
    with pm.Model() as without:
        pm.Normal("y", pm.Normal("m"), 1, observed=y[seen])
    expected = bev.adjust_for_dependence(tree, without, cluster=np.nonzero(seen)[0])
    imputed = RNG.normal(size=(2, 2000, (~seen).sum()))
    tree["posterior"]["y_unobserved"] = xr.DataArray(imputed, dims=("chain", "draw", "gap"))
    found = bev.adjust_for_dependence(tree, model, cluster="year")
    np.testing.assert_allclose(found.posterior["m"], expected.posterior["m"])
