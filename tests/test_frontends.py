"""Models and approximations as other tools hand them over."""

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
import xarray as xr
from scipy import stats
from support import Z

import bayesev as bev
from bayesev.modeling.frontends import frontend
from bayesev.normality import wording
from bayesev.normality.labels import plain_name, split_label
from bayesev.normality.marginals import Quantity, pushed_through, table
from bayesev.plots.selection import select

VALUES = np.random.default_rng(1).normal(size=40)


def minibatch_model(initval=None, total_size=40):
    """The mean's posterior is normal, with mean sum(y) / (n + 1) and variance 1 / (n + 1)."""
    with pm.Model() as model:
        data = pm.Data("seen", VALUES)
        pm.Normal(
            "y",
            pm.Normal("mean", initval=initval),
            observed=pm.Minibatch(data, batch_size=8),
            total_size=total_size or [data.shape[0]],
        )
    return model


def log_density(model, *point):
    return frontend(model).density().log_posterior(np.array([point], float))[0]


def normal_log_density(mean, values):
    return stats.norm.logpdf(mean) + stats.norm.logpdf(values, mean).sum()


@pytest.mark.compiled
def test_a_minibatch_model_is_refined_on_its_new_data():
    model = minibatch_model()
    bev.refine(model=model, random_seed=1)
    pm.set_data({"seen": VALUES + 5}, model)
    tree = bev.refine(model=model, random_seed=1)
    error = 1 / np.sqrt(41 * tree.effective_draws)
    assert tree.posterior["mean"].mean() == pytest.approx((VALUES + 5).sum() / 41, abs=Z * error)
    np.testing.assert_array_equal(tree.observed_data["y"], VALUES + 5)


@pytest.mark.compiled
def test_a_minibatch_model_with_an_initval_is_checked():
    q = bev.check_normality(minibatch_model(initval=2.0)).comparison.q
    assert (q.mean[0], q.cov[0, 0]) == pytest.approx((VALUES.sum() / 41, 1 / 41), rel=1e-4)


def test_a_minibatch_model_follows_data_of_another_length():
    model = minibatch_model(total_size=None)
    log_density(model, 0.3)
    pm.set_data({"seen": VALUES[:25]}, model)
    assert log_density(model, 0.3) == pytest.approx(normal_log_density(0.3, VALUES[:25]))


def test_a_total_size_that_the_data_have_outgrown_is_refused():
    model = minibatch_model()
    log_density(model, 0.3)
    pm.set_data({"seen": np.tile(VALUES, 2)}, model)
    with pytest.raises(bev.InputError, match="total_size=40, but its data have length 80"):
        bev.check_normality(model)


def test_minibatches_of_a_censored_regression_follow_a_shared_variable():
    values, covariate = np.minimum(VALUES[::-1], 1), pytensor.shared(VALUES)
    with pm.Model() as model:
        x, y = pm.Minibatch(covariate, values, batch_size=8)
        mean = pm.Deterministic("mean", pm.Flat("slope") * x)
        pm.Censored("y", pm.Normal.dist(mean), upper=1, observed=y, total_size=40)
    log_density(model, 0.3)
    covariate.set_value(-VALUES)
    errors = values + 0.3 * VALUES
    expected = np.where(values < 1, stats.norm.logpdf(errors), stats.norm.logsf(errors)).sum()
    assert log_density(model, 0.3) == pytest.approx(expected)


def test_minibatches_of_a_mixture():
    with pm.Model() as model:
        x, y = pm.Minibatch(VALUES, VALUES[::-1], batch_size=8)
        means = pm.Flat("slope") * x[:, None] * np.array([1, 2])
        pm.NormalMixture("y", [0.5, 0.5], means, observed=y, total_size=40)
    densities = stats.norm.pdf(VALUES[::-1], np.outer([0.3, 0.6], VALUES))
    assert log_density(model, 0.3) == pytest.approx(np.log(densities.mean(axis=0)).sum())


def test_a_potential_of_a_minibatch_is_refused():
    with minibatch_model() as model:
        batch = pm.Minibatch(VALUES, batch_size=8)
        pm.Potential("more", 5 * pm.logp(pm.Normal.dist(model["mean"]), batch).sum())
    with pytest.raises(bev.InputError, match="itself random"):
        bev.check_normality(model)


def test_the_start_follows_new_data():
    with pm.Model() as model:
        pm.Normal("x", pm.Data("center", 0.0))
    frontend(model).density()
    pm.set_data({"center": 1e6}, model)
    assert frontend(model).density().start == [1e6]


def test_the_start_follows_each_new_initval():
    model = minibatch_model()
    for initval in (1.0, 2.0, 3.0):
        model.set_initval(model["mean"], None)
        model.set_initval(model["mean"], initval)
        assert frontend(model).density().start == [initval]


def test_shapes_follow_the_values_of_data():
    with pm.Model() as model:
        pm.Normal("x", shape=(pm.Data("size", np.array(2)),))
    frontend(model).density()
    pm.set_data({"size": np.array(3)}, model)
    assert frontend(model).density().names == ["x[0]", "x[1]", "x[2]"]


def test_shapes_follow_a_dimension_without_labels():
    with pm.Model() as model:
        model.add_coord("site", length=2)
        pm.Normal("x", dims="site")
    frontend(model).density()
    model.set_dim("site", 3)
    assert frontend(model).density().names == ["x[0]", "x[1]", "x[2]"]


@pytest.mark.parametrize("sites", ["ab", "cd", "cde"])
def test_named_dimensions_follow_new_data_and_labels(sites):
    with pm.Model(coords={"site": ["a", "b"]}) as model:
        data = pmd.Data("seen", np.zeros(2), dims="site")
        pmd.Normal("y", pmd.Normal("x", dims="site"), 1, observed=data)
    log_density(model, 0, 0)
    values = VALUES[: len(sites)]
    pm.set_data({"seen": values}, model, coords={"site": list(sites)})
    assert frontend(model).density().names == [f"x[{site}]" for site in sites]
    expected = sum(normal_log_density(0.3, value) for value in values)
    assert log_density(model, *[0.3] * len(sites)) == pytest.approx(expected)


def test_new_values_alone_are_not_compiled_again():
    model = minibatch_model()
    density = frontend(model).density()
    pm.set_data({"seen": VALUES + 5}, model)
    assert frontend(model).density() is density


@pytest.fixture(scope="module")
def regression():
    """A Bambi model whose posterior is normal, and its draws as the PyMC model has them.

    With a centred predictor the intercept and the slope are independent.
    """
    x = 50 + VALUES
    y = np.random.default_rng(2).normal(2 * x)
    flat = bambi.Prior("Flat")
    model = bambi.Model(
        "y ~ x", pd.DataFrame({"x": x, "y": y}), priors={"Intercept": flat, "x": flat, "sigma": 1}
    )
    model.build()
    means = {"Intercept": y.mean(), "x": np.polyfit(x, y, 1)[0]}
    sds = {"Intercept": 1 / np.sqrt(40), "x": 1 / np.sqrt(40 * x.var())}
    return model, means, sds


def exact_draws(regression, shifted, attrs):
    model, means, sds = regression
    rng = np.random.default_rng(3)
    draws = {name: rng.normal(means[name], sds[name], (2, 1000)) for name in means}
    if shifted:
        draws["Intercept"] -= model.data["x"].mean() * draws["x"]
    tree = az.from_dict({"posterior": draws})
    tree["posterior"].attrs = attrs
    return tree


def shifted_advi(regression):
    """Its intercept is 0.6 standard deviations too high, which fixes its distance."""
    model, means, sds = regression
    start = means | {"Intercept": means["Intercept"] + 0.6 * sds["Intercept"]}
    fit = pm.MeanField(start=start, start_sigma=sds, model=model.backend.model)
    return fit, 2 * stats.norm.cdf(0.3) - 1


@pytest.mark.compiled
def test_draws_of_a_bambi_advi_fit_are_not_shifted_back(regression):
    fit, distance = shifted_advi(regression)
    check = bev.check_normality(fit.sample(1000, random_seed=1), model=regression[0])
    assert check.tv_distance == pytest.approx(distance, abs=Z * check.tv_mcse)


@pytest.mark.compiled
def test_pathfinder_on_bambis_pymc_model_is_shown_with_bambis_intercept(regression):
    model, means, sds = regression
    tree = exact_draws(regression, False, {"creation_library": "ArviZ"})
    tree["pathfinder"] = xr.Dataset()
    row = bev.check_normality(tree, model=model).summary.loc["Intercept"]
    center = model.data["x"].mean()
    expected, sd = means["Intercept"] - center * means["x"], center * sds["x"]
    for column in ("median", "laplace"):
        assert row[column] == pytest.approx(expected, abs=Z * 1.25 * sd / np.sqrt(1000))


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("shifted", "attrs"),
    [
        (False, {"inference_library": "pymc"}),
        (False, {"inference_library": "nutpie"}),
        (False, {}),
        (True, {"inference_library": "pymc", "modeling_interface": "bambi"}),
        (True, {}),
    ],
)
def test_posterior_draws_of_a_bambi_model_are_read_in_their_own_form(regression, shifted, attrs):
    check = bev.check_normality(exact_draws(regression, shifted, attrs), model=regression[0])
    assert check.tv_distance == pytest.approx(0, abs=Z * check.tv_mcse + 1e-4)
    assert check.summary.loc["Intercept", "shift"] == pytest.approx(0, abs=Z * 1.25 / np.sqrt(1000))


@pytest.mark.compiled
@pytest.mark.parametrize("through_bambi", [False, True])
def test_refined_draws_of_a_bambi_model_can_be_checked_against(regression, through_bambi):
    model, (fit, distance) = regression[0], shifted_advi(regression)
    refined = bev.refine(fit, model=model if through_bambi else None, random_seed=1)
    check = bev.check_normality(refined, model=model, approximation=fit)
    assert check.tv_distance == pytest.approx(distance, abs=Z * check.tv_mcse)


@pytest.mark.compiled
def test_bambis_own_laplace_draws_are_shifted_back(regression):
    model = regression[0]
    check = bev.check_normality(model.fit(1000, inference_method="laplace"), model=model)
    assert check.tv_distance == pytest.approx(0, abs=Z * check.tv_mcse + 1e-3)


@pytest.mark.parametrize("form", ["PyMC's", "Bambi's", "Bambi's, as bare arrays"])
def test_group_effects_and_their_offsets_are_recovered(form):
    data = pd.DataFrame({"x": 50 + VALUES, "y": 100 + VALUES[::-1], "g": np.arange(40) % 4})
    model = bambi.Model("y ~ x + (1|g)", data)
    front, rng = frontend(model), np.random.default_rng(1)
    centers = {"Intercept": 100, "x": 0.5, "sigma": 1, "1|g_sigma": 0.5}
    draws = {name: rng.normal(center, 0.05, (1, 20)) for name, center in centers.items()}
    expected = draws | {"1|g_offset": rng.normal(size=(1, 20, 4))}
    if form == "PyMC's":
        draws = expected
    else:
        draws["1|g"] = expected["1|g_offset"] * draws["1|g_sigma"][..., None]
        draws["Intercept"] = draws["Intercept"] - data["x"].mean() * draws["x"]
    posterior = az.from_dict({"posterior": draws})["posterior"].to_dataset()
    if form == "Bambi's":
        posterior = posterior.rename({"1|g_dim_0": "g__factor_dim"})
        posterior["g__factor_dim"] = list("0123")
        posterior.attrs["modeling_interface"] = "bambi"
    sampled = front.sampled(posterior)
    for name, values in expected.items():
        np.testing.assert_allclose(sampled[name], values, 1e-9)


def test_draws_without_a_term_of_the_bambi_model_are_refused(regression):
    tree = exact_draws(regression, True, {"modeling_interface": "bambi"})
    del tree["posterior"]["x"]
    with pytest.raises(bev.InputError, match="they have no x"):
        bev.check_normality(tree, model=regression[0])


def test_bambis_draws_with_its_pymc_model_ask_for_the_bambi_model(regression):
    tree = exact_draws(regression, True, {"modeling_interface": "bambi"})
    with pytest.raises(bev.InputError, match=r"pass the bambi\.Model itself as model="):
        bev.check_normality(tree, model=regression[0].backend.model)


def test_an_approximation_that_bambi_shifted_asks_for_the_bambi_model(regression):
    shifted = exact_draws(regression, True, {"modeling_interface": "bambi"})
    unshifted = exact_draws(regression, False, {"inference_library": "pymc"})
    with pytest.raises(bev.InputError, match=r"pass the bambi\.Model itself as model="):
        bev.check_normality(unshifted, model=regression[0].backend.model, approximation=shifted)


@pytest.mark.compiled
def test_the_advice_to_pass_the_bambi_model_gives_the_right_distance(regression):
    tree = exact_draws(regression, True, {"modeling_interface": "bambi"})
    fit, distance = shifted_advi(regression)
    with pytest.raises(bev.InputError, match="model="):
        bev.check_normality(tree, approximation=fit)
    check = bev.check_normality(tree, approximation=fit, model=regression[0])
    assert check.tv_distance == pytest.approx(distance, abs=Z * check.tv_mcse)


NAMES = ["b", "b[1]", "a[x]_sd", "C(g)[T.b]"]


@pytest.mark.parametrize("variable", NAMES)
@pytest.mark.parametrize("transform", ["", "log", "log_exp_m1"])
@pytest.mark.parametrize("element", ["", "[0]", "[u[0], v]", "[(0, 1], [1, 2)]", "[x]]", "[a__]"])
def test_a_label_is_split_by_the_models_names(variable, transform, element):
    label = (f"{variable}_{transform}__" if transform else variable) + element
    assert split_label(label, NAMES) == (variable, transform, element)


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("a[x]_sd_log__", "log a[x]_sd"),
        ("p[1]_logodds__[u[0]]", "logit p[1][u[0]]"),
        ("sd_log__[[0, 1)]", "log sd[[0, 1)]"),
        ("sd_log__[(0, 1], a]", "log sd[(0, 1], a]"),
        ("C(g)[T.b]", "C(g)[T.b]"),
    ],
)
def test_plain_names_keep_their_brackets(label, expected):
    assert plain_name(label) == expected


def as_from_fit_laplace(posterior, rows, mean, sd, **labels):
    """pymc-extras' layout: a row for each element in the sampler's space, in its own order."""
    tree = az.from_dict({"posterior": posterior}, **labels)
    fit = {
        "mean_vector": ("rows", np.array(mean, float)),
        "covariance_matrix": (("rows", "columns"), np.diag(np.square(sd, dtype=float))),
    }
    tree["fit"] = xr.Dataset(fit, {"rows": rows, "columns": rows})
    return tree


def test_fit_laplace_of_names_and_coordinates_with_brackets():
    coords = {"k": ["u[0]", "v, w"], "j": ["(0, 1]"]}
    with pm.Model(coords=coords) as model:
        pm.Normal("b", [1, 2], dims="k")
        pm.Normal("b[1]", 3)
        pm.LogNormal("a[x]_sd", 4)
        pm.Normal("C(g)[T.b]", [[5], [6]], dims=("k", "j"))
    rows = ["a[x]_sd_log__", "b[1]", "b[u[0]]", "b[v, w]"]
    rows += ["C(g)[T.b][u[0],(0, 1]]", "C(g)[T.b][v, w,(0, 1]]"]
    mean = [4, 3.6, 1, 2, 5, 6]
    x = np.random.default_rng(1).normal(mean, size=(1, 100, 6))
    draws = {"a[x]_sd": np.exp(x[..., 0]), "b[1]": x[..., 1], "b": x[..., 2:4]}
    draws["C(g)[T.b]"] = x[..., 4:, None]
    dims = {"b": ["k"], "C(g)[T.b]": ["k", "j"]}
    tree = as_from_fit_laplace(draws, rows, mean, np.ones(6), coords=coords, dims=dims)
    check = bev.check_normality(tree, model=model)
    assert check.tv_distance == pytest.approx(2 * stats.norm.cdf(0.3) - 1, abs=Z * check.tv_mcse)


def test_fit_laplace_with_one_label_for_two_things_is_refused():
    with pm.Model() as model:
        pm.Normal("b", shape=2)
        pm.Normal("b[1]")
    draws = {"b": np.zeros((1, 100, 2)), "b[1]": np.zeros((1, 100))}
    tree = as_from_fit_laplace(draws, ["b[0]", "b[1]", "b[1]"], np.zeros(3), np.ones(3))
    with pytest.raises(bev.InputError, match=r"b\[1\] names both a variable and an element"):
        bev.check_normality(tree, model=model)


def test_the_message_tells_apart_variables_that_share_a_stem():
    scores = stats.norm.ppf((np.arange(1000) + 0.5) / 1000)
    rows = table({"b[1]": Quantity(scores + 1, 0, 1), "b[2]": Quantity(scores, 0, 1)}, 0.95, "eti")
    words = wording.sentences(rows, wording.fine(rows, 0.95, 1000), 0.95, ["b[1]", "b[2]"])
    assert words[-1] == "Fine to read off it: b[2]."


@pytest.mark.parametrize(
    ("var_names", "coords", "expected"),
    [
        ("b", None, ["b[v, w, (0, 1]]", "b[v, w, x]", "b[u[0], (0, 1]]", "b[u[0], x]"]),
        ("~b", None, ["b[1]", "a[x]_sd_log__[v, w]", "a[x]_sd_log__[u[0]]"]),
        ("b", {"j": "(0, 1]"}, ["b[v, w, (0, 1]]", "b[u[0], (0, 1]]"]),
        (["b", "b[1]"], {"k": "v, w", "j": "x"}, ["b[v, w, x]", "b[1]"]),
        ("a[x]_sd", {"k": "u[0]"}, ["a[x]_sd_log__[u[0]]"]),
    ],
)
def test_plots_select_names_and_coordinates_with_brackets(var_names, coords, expected):
    dims = {"b": ["k", "j"], "b[1]": [], "a[x]_sd": ["k"]}
    posterior = xr.Dataset(
        {k: (["chain", "draw", *v], np.zeros((1, 1, *[2] * len(v)))) for k, v in dims.items()},
        {"k": ["v, w", "u[0]"], "j": ["(0, 1]", "x"]},
    )
    names = [f"b[{k}, {j}]" for k in ("v, w", "u[0]") for j in ("(0, 1]", "x")]
    names += ["b[1]", "a[x]_sd_log__[v, w]", "a[x]_sd_log__[u[0]]"]
    quantities = dict.fromkeys(names, Quantity(VALUES, 0, 1))
    assert list(select(posterior, quantities, names, var_names, coords, 10)) == expected


def lognormal_against_a_wider_one(log_sd):
    """The table of a standard lognormal posterior, when q gives its logarithm this sd."""
    scores = stats.norm.ppf((np.arange(2000) + 0.5) / 2000)
    with np.errstate(over="ignore"):
        quantity = pushed_through(np.exp(scores), np.exp(log_sd * scores))
    return table({"tau": quantity}, 0.95, "eti")


@pytest.mark.parametrize("log_sd", [30, 500, 3000])
def test_the_spread_is_right_where_the_approximation_overflows(log_sd):
    row = lognormal_against_a_wider_one(log_sd).loc["tau"]
    # The largest float lies between two knots of the curve of quantiles, which costs accuracy.
    assert row["spread"] == pytest.approx(1 / log_sd, rel=0.1)
    assert row["shift"] == pytest.approx(0, abs=0.01)


def test_a_spread_too_small_to_measure_is_given_as_a_bound():
    rows = lognormal_against_a_wider_one(5e6)
    words = wording.sentences(rows, wording.fine(rows, 0.95, 2000), 0.95)
    assert "under 0.01 times as wide" in words[0]


@pytest.mark.compiled
def test_fit_laplace_in_the_neck_of_eight_schools():
    """Its optimiser runs down the funnel, and Newton-CG then gives log(tau) an sd of millions."""
    y, sd = np.array([28, 8, -3, 7, -1, 1, 18, 12]), np.array([15, 10, 16, 11, 9, 11, 10, 18])
    with pm.Model() as model:
        theta = pm.Normal("theta", pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", 5), shape=8)
        pm.Normal("y", theta, sd, observed=y)
    rows = ["tau_log__", "mu", *(f"theta[{i}]" for i in range(8))]
    mean, sds = [-14.3, *[0.06] * 9], [5.5e6, *[3.1] * 9]
    x = np.random.default_rng(1).normal(mean, sds, (1, 500, 10))
    with np.errstate(over="ignore"):
        draws = {"tau": np.exp(x[..., 0]), "mu": x[..., 1], "theta": x[..., 2:]}
    check = bev.check_normality(as_from_fit_laplace(draws, rows, mean, sds), model=model)
    tau = check.summary.loc["tau"]
    # Half of q lies on each side of the whole posterior.
    assert (tau["laplace_lower"], tau["laplace_upper"]) == (0, np.inf)
    assert 0 < tau["spread"] < 0.01
