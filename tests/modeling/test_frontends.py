import numpy as np
import pymc as pm
import pymc.dims as pmd
import pytensor
import pytest
from scipy import stats
from support import Z

import bayesev as bev
from bayesev.modeling.frontends import frontend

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
