"""The check without MCMC, for any approximation, and `refine`."""

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytest
import xarray as xr
from scipy import special, stats
from support import Z, assert_quantiles

import bayesev as bev

DOSES, DEATHS = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
GRID = np.stack(np.meshgrid(np.linspace(-7, 13, 500), np.linspace(-20, 70, 700)), axis=-1)


@pytest.fixture(scope="module")
def bioassay():
    with pm.Model() as model:
        a, b = pm.Flat("alpha"), pm.Flat("beta")
        pm.Deterministic("LD50", -a / b)
        pm.Binomial("y", 5, logit_p=a + b * DOSES, observed=DEATHS)
    return model


@pytest.fixture(scope="module")
def masses():
    """Bioassay's posterior on the grid, and its log evidence."""
    chances = special.expit(GRID[..., :1] + GRID[..., 1:] * DOSES)
    densities = stats.binom.pmf(DEATHS, 5, chances).prod(axis=-1)
    return densities / densities.sum(), np.log(densities.sum() * np.prod(GRID[1, 1] - GRID[0, 0]))


def true_distance(masses, mean, cov):
    cell = np.prod(GRID[1, 1] - GRID[0, 0])
    return np.maximum(masses[0] - cell * stats.multivariate_normal.pdf(GRID, mean, cov), 0).sum()


def as_from_fit_laplace(mean, cov, size=500):
    """pymc-extras' layout, with its rows in another order than the model's."""
    alpha, beta = (
        np.random.default_rng(1).multivariate_normal(mean, cov, (1, size)).transpose(2, 0, 1)
    )
    tree, names = az.from_dict({"posterior": {"alpha": alpha, "beta": beta}}), ["beta", "alpha"]
    fit = {
        "mean_vector": ("rows", mean[::-1]),
        "covariance_matrix": (("rows", "columns"), cov[::-1, ::-1]),
    }
    tree["fit"] = xr.Dataset(fit, {"rows": names, "columns": names})
    return tree


@pytest.mark.compiled
def test_the_distance_and_evidence_without_mcmc_match_quadrature(bioassay, masses):
    check = bev.check_normality(bioassay)
    q = check.comparison.q
    np.testing.assert_allclose(q.mean, [0.8466, 7.7488], 1e-4)
    assert check.tv_distance == pytest.approx(
        true_distance(masses, q.mean, q.cov), abs=Z * check.tv_mcse
    )
    assert check.log_evidence == pytest.approx(masses[1], abs=Z * check.log_evidence_mcse)
    alpha, beta = np.random.default_rng(1).multivariate_normal(q.mean, q.cov, 100_000).T
    ends = check.derived.loc["LD50", ["laplace_lower", "laplace_upper"]]
    below = [np.mean(-alpha / beta < end) for end in ends]
    assert below == pytest.approx([0.025, 0.975], abs=Z * np.sqrt(0.025 / 2048))


@pytest.mark.compiled
def test_a_saved_check_prints_the_same(bioassay, tmp_path):
    check = bev.check_normality(bioassay)
    check.idata.to_netcdf(tmp_path / "check.nc")
    assert str(bev.check_normality(az.from_netcdf(tmp_path / "check.nc"))) == str(check)


@pytest.mark.compiled
@pytest.mark.parametrize("size", [10, 150, 500])
def test_an_approximations_draws_never_pass_for_the_posterior(bioassay, masses, size, tmp_path):
    q = bev.check_normality(bioassay).comparison.q
    tree = as_from_fit_laplace(q.mean, q.cov, size)
    check = bev.check_normality(tree, model=bioassay)
    assert check.tv_distance == pytest.approx(
        true_distance(masses, q.mean, q.cov), abs=Z * check.tv_mcse
    )
    with pytest.raises(bev.InputError, match="not of the posterior"):
        bev.compute_laplace(tree, bioassay)
    with pytest.raises(bev.InputError, match="model="):
        bev.check_normality(tree)
    assert "draws of the fit_laplace" in bev.report(tree, tmp_path / "a.html").read_text("utf-8")
    with pytest.warns(bev.BayesevWarning, match="too few|from an approximation"):
        assert np.isnan(bev.check_normality(tree.match("posterior"), model=bioassay).tv_distance)


@pytest.mark.compiled
def test_advi_pathfinder_and_draws_side_by_side(bioassay, masses, tmp_path):
    with bioassay:
        fit = pm.MeanField(
            start={"alpha": 1.0, "beta": 10.0}, start_sigma={"alpha": 0.8, "beta": 4.0}
        )
    truth = true_distance(masses, [1, 10], np.diag([0.8, 4]) ** 2)
    refined = bev.refine(fit, random_seed=1)
    sampled = az.from_dict({"posterior": {k: v.values for k, v in refined.posterior.items()}})
    alone, against = bev.check_normality(fit), bev.check_normality(sampled, approximation=fit)
    for check in (alone, against):
        assert check.tv_distance == pytest.approx(truth, abs=Z * check.tv_mcse)
    assert "laplace" not in sampled.children
    own = bev.check_normality(fit.sample(1000, random_seed=1), model=bioassay)
    assert own.tv_distance == pytest.approx(truth, abs=Z * own.tv_mcse)
    normal = as_from_fit_laplace(np.array([1, 10]), np.diag([0.8, 4]) ** 2, 1000)
    del normal["fit"]
    for draws, distance in ((normal, truth), (sampled, 0)):
        draws["pathfinder"] = xr.Dataset()
        path = bev.check_normality(draws, model=bioassay)
        assert path.tv_distance == pytest.approx(distance, abs=Z * path.tv_mcse)
    both = [alone.idata, path.idata]
    labels = [text.get_text() for text in bev.plot_qq(both).legends[0].texts]
    assert labels[-2:] == ["against mean-field ADVI", "against Pathfinder"]
    assert [text.get_text() for text in bev.plot_mahalanobis(both).legends[0].texts] == labels
    assert "The nearest is Pathfinder" in bev.report(both, tmp_path / "a.html").read_text("utf-8")


@pytest.mark.compiled
def test_refined_draws_and_evidence_match_quadrature(bioassay, masses):
    tree = bev.refine(model=bioassay, random_seed=1)
    assert tree.log_evidence == pytest.approx(masses[1], abs=Z * tree.log_evidence_error)
    for edge in (5, 10, 20):
        p = masses[0][GRID[..., 1] < edge].sum()
        error = np.sqrt(p * (1 - p) / tree.effective_draws)
        assert (tree.posterior["beta"] < edge).mean() == pytest.approx(p, abs=Z * error + 0.005)
    assert len(np.unique(tree.posterior["beta"])) > 0.9 * 4000
    assert tree.posterior["LD50"].shape == (4, 1000)


@pytest.mark.compiled
def test_a_regression_hears_that_only_sigma_is_off_and_follows_new_data():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(60, 2))
    with pm.Model(coords={"term": ["u", "v"]}) as model:
        mean = pm.Flat("a") + x @ pm.Flat("b", dims="term")
        pm.Normal("y", mean, pm.HalfFlat("sigma"), observed=pm.Data("seen", rng.normal(size=60)))
        check = bev.check_normality()
        pm.set_data({"seen": 10 * model["seen"].get_value()})
    assert list(check.summary.index) == ["a", "b[u]", "b[v]", "sigma"]
    assert "Only sigma is off: it is skewed to the right" in check.message
    assert "Fine to read off it: a, b." in check.message
    again = bev.check_normality(model).summary.loc["sigma", "laplace"]
    assert again == pytest.approx(10 * check.summary.loc["sigma", "laplace"], rel=1e-3)


@pytest.mark.compiled
def test_the_funnel_of_eight_schools(tmp_path):
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, sd, observed=y)
    check = bev.check_normality(model)
    assert (check.verdict, "funnel in tau" in check.message) == ("undefined", True)
    assert "funnel in tau" in bev.report(check.idata, tmp_path / "a.html").read_text("utf-8")
    assert bev.plot_qq(check.idata).axes  # against the nested approximation
    tau = np.arange(0.01, 100, 0.02)
    densities = [stats.multivariate_normal.pdf(y, cov=25 + np.diag(sd**2 + t**2)) for t in tau]
    densities *= 0.02 * stats.halfcauchy.pdf(tau, scale=5)
    tree, p = bev.refine(model=model, random_seed=1), densities[tau < 0.5].sum() / densities.sum()
    assert tree.log_evidence == pytest.approx(
        np.log(densities.sum()), abs=Z * tree.log_evidence_error
    )
    error = np.sqrt(p / tree.effective_draws)
    assert (tree.posterior["tau"] < 0.5).mean() == pytest.approx(p, abs=Z * error)


@pytest.mark.slow
def test_a_far_mode_is_found():
    with pm.Model():
        pm.Normal("y", pm.Normal("x", 0.5, 5) ** 2, 1, observed=100.0)
        check = bev.check_normality()
    other = special.expit(stats.norm.logpdf(-10, 0.5, 5) - stats.norm.logpdf(10, 0.5, 5))
    assert "2 modes" in check.message
    assert check.tv_distance == pytest.approx(other, abs=Z * check.tv_mcse + 0.002)


@pytest.mark.compiled
def test_untrusted_weights_give_a_bound_or_a_refusal():
    with pm.Model():
        pm.Normal("y", pm.Normal("x", 0.1, 3, shape=25) ** 2, 0.5, observed=np.full(25, 9.0))
        check = bev.check_normality()
        with pytest.raises(bev.InputError, match="cannot vouch"):
            bev.refine(random_seed=1)
    assert (check.verdict, np.isnan(check.tv_distance)) == ("far", True)
    assert 0.14 < check.tv_lower_bound < 1


@pytest.mark.compiled
def test_rows_have_the_users_names():
    y = np.random.default_rng(1).normal(size=(60, 2))
    with pm.Model():
        chol, _, _ = pm.LKJCholeskyCov("chol", n=2, eta=2, sd_dist=pm.Exponential.dist(1))
        pm.MvNormal("y", np.zeros(2), chol=chol, observed=y)
        check = bev.check_normality()
    assert list(check.table().index) == ["chol_stds[0]", "chol_stds[1]", "chol_corr[0, 1]"]


def test_a_dims_model_is_checked_under_its_labels():
    with pm.Model(coords={"site": ["a", "b"]}):
        y = pmd.as_xtensor(np.array([1.0, 3.0]), dims=("site",))
        pmd.Normal("y", pmd.Normal("x", dims="site"), 1, observed=y)
        pmd.LogNormal("free")
        check = bev.check_normality()
    assert check.tv_distance < 1e-3
    assert check.summary["laplace"].to_dict() == pytest.approx(
        {"x[a]": 0.5, "x[b]": 1.5, "free": 1}, 1e-2
    )


@pytest.mark.compiled
def test_a_bambi_model_gives_the_same_check_with_and_without_draws():
    import bambi

    rng = np.random.default_rng(1)
    x, g = rng.normal(50, 1, 120), np.arange(120) % 6
    model = bambi.Model("y ~ x + (1|g)", pd.DataFrame({"x": x, "g": g, "y": rng.normal(2 * x)}))
    sampled = model.fit(
        500, 500, chains=2, cores=1, random_seed=1, target_accept=0.95, progressbar=False
    )
    alone = bev.check_normality(model)
    assert list(alone.summary.index[:5]) == ["sigma", "Intercept", "x", "1|g_sigma", "1|g[0]"]
    check = bev.check_normality(sampled, model=model)
    error = np.hypot(check.tv_mcse, alone.tv_mcse)
    assert check.tv_distance == pytest.approx(alone.tv_distance, abs=Z * error + 1e-3)
    row, own = alone.summary.loc["Intercept"], sampled.posterior["Intercept"].values
    assert row["median"] == pytest.approx(np.median(own), abs=Z * 1.25 * own.std() / np.sqrt(300))
    assert row["laplace"] == pytest.approx(row["median"], abs=row["upper"] - row["lower"])


def test_a_discrete_variable_is_named_as_the_obstacle():
    with pm.Model() as other:
        pm.Poisson("k", pm.Exponential("rate"))
    assert "k is discrete" in bev.check_normality(other).message
    with pytest.raises(bev.InputError, match="k is discrete"):
        bev.refine(model=other)


def test_refine_without_a_model_asks_for_one():
    with pytest.raises(bev.InputError, match="needs the model"):
        bev.refine()


def test_a_list_is_refused_as_no_model():
    with pytest.raises(bev.InputError, match="PyMC or Bambi model, not list"):
        bev.check_normality([1.0, 2.0])


def test_a_singular_approximation_is_refused(bioassay):
    with pytest.raises(bev.InputError, match="is not normal"):
        bev.check_normality(as_from_fit_laplace(np.ones(2), np.ones((2, 2))), model=bioassay)


@pytest.mark.compiled
def test_refine_reaches_the_mouth_of_a_funnel():
    """The data fix each group's mean, so a large spread leaves the offsets a thin ridge."""
    y = np.random.default_rng(1).normal(size=8)
    with pm.Model() as model:
        effects = pm.HalfNormal("spread", 5) * pm.Normal("offset", shape=8)
        pm.Normal("y", pm.Normal("mean", 0, 5) + effects, 0.2, observed=y)
    spreads = np.geomspace(0.01, 30, 800)
    laws = (stats.multivariate_normal(cov=25 + (s**2 + 0.04) * np.eye(8)) for s in spreads)
    masses = [law.pdf(y) for law in laws] * stats.halfnorm.pdf(spreads, scale=5) * spreads
    tree, shares = bev.refine(model=model, draws=2500, random_seed=1), np.array([0.05, 0.95, 0.995])
    ends = np.interp(shares, (masses.cumsum() - masses / 2) / masses.sum(), spreads)
    assert_quantiles(tree.posterior["spread"], ends, tree.effective_draws, probabilities=shares)
    evidence = np.log(np.trapezoid(masses, np.log(spreads)))
    assert tree.log_evidence == pytest.approx(evidence, abs=Z * tree.log_evidence_error)
