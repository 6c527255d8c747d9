import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from scipy import stats
from support import Z

import bayesev as bev
from bayesev.modeling.frontends import frontend

VALUES = np.random.default_rng(1).normal(size=40)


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


@pytest.mark.compiled
def test_numbers_that_label_groups_have_no_range():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": np.repeat([1, 2, 3, 4], 25), "y": rng.gumbel(10, 1, 100)})
    model = bambi.Model("y ~ 1 + (1 | site)", data, family=bev.bambi_family("gev"))
    result = bev.sample(model, draws=200, tune=200, chains=2, random_seed=1, quiet=True)
    assert bev.return_level(result, 10, at={"site": 900}, model=model).median() > 10
