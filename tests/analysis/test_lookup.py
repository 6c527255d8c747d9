"""Return levels come from the model's GEV, whatever its variables are called."""

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
import xarray as xr
from sampling import QUICK
from scipy import stats
from support import gev_logpdf, gev_sample

import bayesev as bev
from bayesev.analysis.lookup import find_gev

SITES, TIME = gev_sample((20, 3), 0.1, 1), np.linspace(0, 1, 20)
COORDS = {"site": list("abc"), "year": range(2000, 2020)}
INDEX = np.tile(np.arange(3), 20)


def hierarchy():
    spread = pm.HalfNormal("tau", 3)
    mu, sigma = pm.Normal("mu", 10, spread, dims="site"), pm.HalfNormal("sigma", 3)
    bev.GEV("y", mu, sigma, pm.Normal("xi", 0, 0.2), observed=SITES, dims=("year", "site"))
    return lambda p: (p.mu, p.sigma, p.xi)


def intercept():
    mu = pm.Normal("mu", 10) + pm.Normal("location_slope") * pm.Data("minima", TIME, dims="year")
    bev.GEV("y", mu, pm.HalfNormal("tau", 3), pm.Normal("xi", 0, 0.2), observed=SITES[:, 0])
    return lambda p: (
        p.mu + p.location_slope * (0 * p.mu.expand_dims(year=20, axis=2) + TIME),
        p.tau,
        p.xi,
    )


def greek():
    names = [
        "\N{GREEK SMALL LETTER MU}",
        "\N{GREEK SMALL LETTER SIGMA}",
        "\N{GREEK SMALL LETTER XI}",
    ]
    mu, sigma, xi = pm.Normal(names[0], 10), pm.HalfNormal(names[1], 3), pm.Normal(names[2], 0, 0.2)
    pm.Censored("y", bev.GEV.dist(mu, sigma, xi), 9, None, observed=np.maximum(SITES[:, 0], 9))
    return lambda p: [p[name] for name in names]


def shapes():
    mu, tau = pm.Normal("mu", 10, shape=3), pm.HalfNormal("tau", 3, shape=3)
    bev.GEV("y", mu, tau, 0.0, observed=SITES)
    return lambda p: (p.mu, p.tau.rename(tau_dim_0="mu_dim_0"), 0.0)


def indexed():
    a, b = pm.Normal("a", 10, dims="site"), pm.Normal("b", 1, 0.3, dims="site")
    bev.GEV("y", a[INDEX], pt.exp(b[INDEX]), -pm.Normal("c", 0, 0.2), observed=SITES.ravel())
    return lambda p: (p.a, np.exp(p.b), -p.c)


def imputed():
    with pytest.warns(pm.exceptions.ImputationWarning):
        bev.GEV("y", pm.Normal("a", 10), 2.0, pm.Normal("c", 0, 0.2), observed=[9, np.nan, 12, 10])
    return lambda p: (p.a, 2.0, p.c)


def drawn(sample, **options):
    return sample(draws=6, tune=0, step=pm.Metropolis(), **QUICK | options)


@pytest.mark.slow
@pytest.mark.parametrize("build", [hierarchy, intercept, greek, shapes, indexed, imputed])
def test_levels_are_those_of_the_models_gev(build, tmp_path):
    with pm.Model(coords=COORDS) as model:
        parameters = build()
        recorded, plain = drawn(bev.sample), drawn(pm.sample)
        inside = bev.return_level(plain, 100)
    recorded.to_netcdf(tmp_path / "fit.nc")
    for tree, levels in [
        (plain, inside),
        (plain, bev.return_level(plain, 100, model=model)),
        (recorded, bev.return_level(az.from_netcdf(tmp_path / "fit.nc"), 100)),
    ]:
        mu, tau, xi = parameters(tree.posterior.to_dataset())
        expected = xr.apply_ufunc(stats.genextreme.isf, 0.01, -xi, mu, tau)
        assert levels.dims == expected.transpose("chain", "draw", ...).dims
        np.testing.assert_allclose(levels, expected.transpose(*levels.dims))
    with pytest.raises(bev.InputError, match="model="):
        bev.return_level(plain, 100)
    assert "100-year level" in bev.report(recorded, tmp_path / "a.html").read_text("utf-8")


@pytest.mark.slow
def test_a_record_survives_selection_and_var_names():
    with pm.Model(coords=COORDS) as model:
        indexed()
        tree, few = drawn(bev.sample), drawn(bev.sample, var_names=["c"])
    levels = bev.return_level(tree, 100)
    assert list(few.posterior) == ["c"]
    np.testing.assert_allclose(bev.return_level(few, 100), levels)
    assert bev.return_level(tree.sel(site="b"), 100).equals(levels.sel(site="b"))
    tree["posterior"] = tree.posterior.to_dataset().sel(draw=[1, 4])
    assert bev.return_level(tree, 100).equals(levels.sel(draw=[1, 4]))
    bare = bev.return_level(tree.match("posterior"), 100, model=model)
    np.testing.assert_allclose(bare, levels.sel(draw=[1, 4]))


def test_several_gevs_new_data_and_other_models():
    with pm.Model(coords=COORDS) as model:
        parameters = intercept()
        bev.GEV("z", model["mu"], 1.0, 0.0, observed=[9.0, 11.0])
        tree = drawn(bev.sample)
        pm.set_data({"minima": 0 * TIME})
        with pytest.raises(bev.InputError, match="other data for minima"):
            bev.return_level(tree, 100, var_name="y")
    with pytest.raises(bev.InputError, match="'y', 'z'"):
        bev.return_level(tree, 100)
    mu = tree.posterior["mu"]
    np.testing.assert_allclose(bev.return_level(tree, 100, var_name="z"), mu + 4.600149, 1e-6)
    recorded, fresh = (bev.end_point(tree, model=m, var_name="y") for m in (None, model))
    np.testing.assert_allclose(fresh[..., -1], recorded[..., 0])
    assert np.ptp(parameters(tree.posterior.to_dataset())[0].values, axis=-1).any()
    with pm.Model(coords=COORDS) as other:
        hierarchy()
        assert bev.end_point(tree, var_name="y").equals(recorded)
    with pytest.raises(bev.InputError, match=r"another model|shape"):
        bev.return_level(tree, 100, model=other)


def bare(idata, lp=True, **changes):
    """An exact fit's draws and data, as any sampler might have left them."""
    groups = {"posterior": {k: v.values for k, v in idata.posterior.items()} | changes}
    groups["observed_data"] = {"y": idata.observed_data["y"].values}
    return az.from_dict(
        groups | ({"sample_stats": {"lp": idata.sample_stats["lp"].values}} if lp else {})
    )


def test_without_a_model_only_what_the_data_confirm_is_answered(idata):
    mu, tau, xi = (idata.posterior[name].values for name in ("mu", "tau", "xi"))
    levels, noise = (
        bev.return_level(idata, 100).values,
        np.random.default_rng(1).normal(size=mu.shape),
    )
    for tree in (bare(idata), bare(idata, False), bare(idata, log_tau=np.log(tau), level=levels)):
        np.testing.assert_array_equal(bev.return_level(tree, 100), levels)
    for changes in (
        {"xi": -xi},
        {"xi": xi / 2},
        {"tau": tau**-2},
        {"mu": mu - 0.3},
        {"slope": noise},
    ):
        with pytest.raises(bev.InputError, match="model="):
            bev.return_level(bare(idata, **changes), 100)
    with pytest.raises(bev.InputError, match="model="):
        bev.return_level(bare(idata, False, xi=-xi), 100)
    proved = bare(idata, hyper=noise)
    terms = gev_logpdf(
        idata.observed_data["y"].values, mu[..., None], tau[..., None], xi[..., None]
    )
    proved["log_likelihood"] = az.from_dict({"log_likelihood": {"y": terms}})["log_likelihood"]
    np.testing.assert_array_equal(bev.return_level(proved, 100), levels)


def test_minima_stay_minima_whatever_the_tree_has_lost(port_pirie):
    tree = bev.fit_gev(-port_pirie, minima=True, random_seed=1)
    rootless = tree.copy()
    rootless.attrs = {}
    for each in (rootless, tree.match("posterior"), bare(tree)):
        np.testing.assert_array_equal(bev.return_level(each, 100), bev.return_level(tree, 100))
    with pytest.raises(bev.InputError, match="does not show"):
        bev.return_level(bare(tree).match("posterior"), 100)


def test_a_dimension_of_the_users_is_never_taken_for_ours():
    with pm.Model(coords={"level": [1.0, 2.0, 3.0]}):
        bev.GEV("y", pm.Normal("mu", 10, dims="level"), 2.0, 0.0, observed=SITES)
        tree = drawn(bev.sample)
    with pytest.raises(bev.InputError, match="own dimension 'level'"):
        bev.exceedance_probability(tree, [1.0, 2.0, 3.0])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("build", "chosen", "expected"),
    [
        (indexed, {"site": "b"}, SITES[:, 1]),
        (hierarchy, {"site": "c"}, SITES[:, 2]),
        (shapes, {"mu_dim_0": 1, "tau_dim_0": 1}, SITES[:, 1]),
        (imputed, {}, [9, 12, 10]),
    ],
)
def test_selecting_a_site_selects_its_record(build, chosen, expected):
    with pm.Model(coords=COORDS):
        build()
        tree = drawn(bev.sample)
    np.testing.assert_array_equal(find_gev(tree.sel(chosen)).observations.values, expected)


def test_a_model_that_contradicts_the_record_is_refused():
    def build(sign):
        with pm.Model() as model:
            xi = sign * pm.Normal("xi", 0.1, 0.01)
            bev.GEV("y", pm.Normal("mu", 10), 3.0, xi, observed=SITES[:, 0])
        return model

    with build(1):
        tree = drawn(bev.sample)
    with pytest.raises(bev.InputError, match="another model"):
        bev.return_level(tree, 100, model=build(-1))


def test_one_chain_is_enough(idata):
    levels = bev.return_level(idata.sel(chain=1), 100)
    assert levels.equals(bev.return_level(idata, 100).sel(chain=[1]))


def test_a_tree_without_draws_is_refused(idata):
    with pytest.raises(bev.InputError, match="no draws"):
        bev.predictive_maximum(idata.isel(draw=slice(0)), 50)
