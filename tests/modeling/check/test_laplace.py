"""`compute_laplace`, mostly on independent draws so that no sampler need be compiled."""

import warnings

import arviz as az
import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from sampling import QUICK
from scipy import integrate, stats
from support import Z, gev_sample

import bayesev as bev

SHAPE = (4, 500)


def tree_of(**draws):
    return az.from_dict({"posterior": draws})


def checked(model, tree, **options):
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        return bev.check_normality(bev.compute_laplace(tree, model, **options))


def mixture(weights, means):
    return stats.Mixture([stats.Normal(mu=mean) for mean in means], weights=weights)


LAWS = {
    "gamma": (lambda: pm.Gamma("x", 4, 1), stats.make_distribution(stats.gamma)(a=4), np.exp),
    "beta": (
        lambda: pm.Beta("x", 2, 6),
        stats.make_distribution(stats.beta)(a=2, b=6),
        stats.logistic.cdf,
    ),
    "student": (lambda: pm.StudentT("x", 4), stats.make_distribution(stats.t)(df=4), lambda z: z),
    "mixture": (
        lambda: pm.NormalMixture("x", [0.7, 0.3], [0, 4], 1),
        mixture([0.7, 0.3], [0, 4]),
        lambda z: z,
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("space", ["unconstrained", "natural"])
@pytest.mark.parametrize("name", LAWS)
def test_distance_matches_quadrature(name, space):
    build, law, backward = LAWS[name]
    with pm.Model() as model:
        build()
    tree = tree_of(x=law.sample(SHAPE, rng=1))
    check = checked(model, tree, space=space)
    grid = np.linspace(-30, 30, 120_001)
    density = np.gradient(law.cdf(grid if space == "natural" else backward(grid)), grid)
    peak = np.argmax(density)
    bend = -np.diff(np.log(density[[peak - 2, peak, peak + 2]]), 2)[0] / 0.001**2
    assert tree.laplace["mean"].item() == pytest.approx(grid[peak], abs=1e-3)
    assert tree.laplace["cov"].item() == pytest.approx(1 / bend, rel=0.01)
    exact = (
        integrate.trapezoid(abs(density - stats.norm.pdf(grid, grid[peak], bend**-0.5)), grid) / 2
    )
    assert check.tv_distance == pytest.approx(exact, abs=Z * check.tv_mcse)
    assert check.log_evidence == pytest.approx(0, abs=Z * check.log_evidence_mcse)


@pytest.mark.compiled
def test_a_badly_scaled_regression_is_exactly_normal(tmp_path):
    rng = np.random.default_rng(1)
    x = np.column_stack([np.ones(50), np.arange(1970, 2020), 1e-7 * rng.normal(size=50)])
    y, sd = rng.normal(size=50), np.array([1e3, 1, 1e8])
    terms = ["one", "year", "tiny"]
    with pm.Model(coords={"term": terms}) as model:
        b = pm.Normal("b", 0, sd, dims="term", initval=np.ones(3))
        pm.Deterministic("now", b[0] + 2020 * b[1])
        pm.Normal("y", x @ b, 1, observed=y)
    root = np.linalg.inv(np.linalg.qr(np.vstack([x, np.diag(1 / sd)]), mode="r"))
    draws = root @ root.T @ x.T @ y + rng.normal(size=(*SHAPE, 3)) @ root.T
    posterior = {"b": draws, "now": draws @ [1, 2020, 0]}
    tree = az.from_dict({"posterior": posterior}, dims={"b": ["term"]}, coords={"term": terms})
    bev.compute_laplace(tree, model).to_netcdf(tmp_path / "fit.nc")
    tree = az.from_netcdf(tmp_path / "fit.nc")
    check = bev.check_normality(tree)
    assert (check.verdict, list(check.summary.index)) == ("close", ["b[one]", "b[year]", "b[tiny]"])
    assert check.tv_distance < 1e-4
    evidence = stats.multivariate_normal.logpdf(y, cov=np.eye(50) + (x * sd**2) @ x.T)
    assert check.log_evidence == pytest.approx(evidence, abs=1e-4)
    assert check.curvature_range == pytest.approx((1, 1))
    row = check.derived.loc["now"]
    assert row.laplace_upper - row.laplace == pytest.approx(
        1.96 * np.linalg.norm([1, 2020, 0] @ root),
        rel=0.03,  # a quantile of 2,048 even draws
    )
    figure = bev.plot_qq(tree, "b", {"term": ["year"]})
    assert [ax.get_title() for ax in figure.axes] == ["b[year]"]
    assert "is close to" in bev.report(tree, tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("space", ["unconstrained", "natural"])
def test_constrained_variables_and_potentials_give_the_right_evidence(space):
    rng, counts = np.random.default_rng(1), np.array([30, 50, 20])
    with pm.Model() as model:
        pm.Multinomial("k", 100, pm.Dirichlet("w", np.ones(3)), observed=counts)
        pm.ZeroSumNormal("z", shape=3)
        pm.Potential("extra", -(pm.Flat("m", shape=(2, 2)) ** 2).sum() / 2)
    z = rng.normal(size=(*SHAPE, 3))
    w, m = rng.dirichlet(counts + 1, SHAPE), rng.normal(size=(*SHAPE, 2, 2))
    check = checked(model, tree_of(w=w, z=z - z.mean(axis=-1, keepdims=True), m=m), space=space)
    evidence = stats.dirichlet_multinomial.logpmf(counts, np.ones(3), 100) + 2 * np.log(2 * np.pi)
    assert check.log_evidence == pytest.approx(evidence, abs=Z * check.log_evidence_mcse)
    assert len(check.summary) == 10
    assert "m[1, 0]" in check.summary.index
    if space == "natural":
        assert check.summary.loc["w[1]", "laplace"] == pytest.approx(0.5)


@pytest.mark.slow
def test_the_general_route_agrees_with_the_exact_one():
    y = gev_sample(100, 0.2, 1)
    model = bev.gev_model(y)
    tree = bev.fit_gev(y, draws=250, random_seed=2)
    joint = (
        tree.posterior.to_dataset().to_dataarray("gev_parameter").transpose("chain", "draw", ...)
    )
    start = pm.sample(1, tune=0, step=bev.AdaptiveMetropolis(model=model), model=model, **QUICK)
    tree = start.match("*_data")
    tree["posterior"] = joint.to_dataset("gev_parameter").assign(gev=joint).drop_attrs()
    general = checked(model, tree, center="mle", space="natural")
    exact = bev.check_normality(bev.fit_gev(y, draws=10_000, random_seed=1))
    assert general.tv_distance == pytest.approx(
        exact.tv_distance, abs=Z * np.hypot(general.tv_mcse, exact.tv_mcse)
    )
    assert general.log_evidence == pytest.approx(
        exact.log_evidence, abs=Z * general.log_evidence_mcse
    )
    one, other = (c.summary[["laplace", "laplace_upper"]] for c in (general, exact))
    assert list(one.index) == list(other.index)
    np.testing.assert_allclose(one, other, rtol=1e-5)
    q = exact.comparison.q
    mu, tau, xi = np.random.default_rng(1).multivariate_normal(q.mean, q.cov, 100_000).T
    upper = general.derived.loc["return_level[100]", "laplace_upper"]
    beyond = np.mean(stats.genextreme.isf(0.01, -xi, mu, tau) > upper)
    assert beyond == pytest.approx(0.025, abs=Z * np.sqrt(0.025 / 2048))


def flat_direction():
    pm.Normal("y", pm.Normal("x", shape=2).sum(), 1, observed=0.0)


RNG = np.random.default_rng(1)
NO_MODE = {
    "x is discrete": (lambda: pm.Poisson("x", 3), RNG.poisson(3, SHAPE), {}),
    "boundary of x": (
        lambda: pm.Exponential("x", 1),
        RNG.exponential(size=SHAPE),
        {"space": "natural"},
    ),
    "boundary of x_log__": (
        lambda: pm.Poisson("y", pm.Exponential("x", 1), observed=0),
        RNG.exponential(0.5, SHAPE),
        {"center": "mle"},
    ),
    "is flat": (
        flat_direction,
        RNG.multivariate_normal([0, 0], np.eye(2) - 1 / 3, SHAPE),
        {"center": "mle"},
    ),
    "kink": (lambda: pm.Laplace("x", 0.1, 1), RNG.laplace(0.1, size=SHAPE), {}),
    "another model": (lambda: pm.Normal("x", 0.7), RNG.normal(size=SHAPE), {}),
    "too few draws": (lambda: pm.Normal("x"), RNG.normal(size=(2, 20)), {}),
    "chains disagree": (
        lambda: pm.NormalMixture("x", [0.5, 0.5], [0, 9], 1),
        RNG.normal([[0], [9]], 1, (2, 500)),
        {},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("cause", NO_MODE)
def test_a_cause_is_stated_and_never_a_number(cause, tmp_path):
    build, draws, options = NO_MODE[cause]
    with pm.Model() as model:
        build()
    tree = tree_of(x=draws)
    check = checked(model, tree, **options)
    assert cause in check.message
    assert np.isnan(check.tv_distance)
    assert cause in bev.report(tree, tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_saddle_is_named():
    with pm.Model() as model:
        x = pm.Flat("x", shape=2)
        pm.Potential("p", -(x[0] ** 2) + x[1] ** 2 - x[1] ** 4)
    draws = np.random.default_rng(1).normal(size=(*SHAPE, 2)) * [1, 0]  # stuck on the ridge
    with pytest.warns(bev.BayesevWarning, match="saddle"):
        bev.compute_laplace(tree_of(x=draws), model)


def test_a_small_second_mode_is_never_close():
    with pm.Model() as model:
        pm.NormalMixture("x", [0.97, 0.03], [0, 8], 1)
    check = checked(model, tree_of(x=mixture([0.97, 0.03], [0, 8]).sample(SHAPE, rng=1)))
    assert check.tv_distance < 0.07
    assert (check.verdict, "2 modes" in check.message) == ("far", True)


@pytest.mark.slow
def test_a_funnel_is_never_close():
    with pm.Model() as model:
        pm.Normal("x", 0, pt.exp(pm.Normal("v", 0, 3) / 2))
    v, z = np.random.default_rng(1).normal(size=(2, *SHAPE))
    assert checked(model, tree_of(v=3 * v, x=np.exp(1.5 * v) * z)).verdict in ("far", "undefined")


def test_draws_of_other_variables_or_data_are_refused():
    draws = np.random.default_rng(1).normal(size=SHAPE)
    with pm.Model() as model:
        pm.Normal("y", pm.HalfNormal("x"), observed=[1.0])
    for tree, cause in [
        (tree_of(z=draws), "no x"),
        (tree_of(x=draws[..., None]), "shape"),
        (tree_of(x=draws), "impossible"),
        (
            az.from_dict({"posterior": {"x": abs(draws)}, "observed_data": {"y": np.array([2.0])}}),
            "data y",
        ),
    ]:
        with pytest.raises(ValueError, match=f"another model.*{cause}"):
            bev.compute_laplace(tree, model)
