"""The sparse Hessian and the inner normal, against dense linear algebra."""

import numpy as np
import pytest
from scipy import optimize, stats

from bayesev.inference.nested.conditional import (
    Conditional,
    find_pattern,
    is_quadratic,
    structure_of,
)


def nested_design(groups):
    rows = np.arange(groups)
    return np.column_stack([np.ones(groups), np.eye(5)[rows % 5], np.eye(groups)])


def crossed_design(groups):
    rng = np.random.default_rng(1)
    first, second = rng.integers(groups, size=3 * groups), rng.integers(7, size=3 * groups)
    return np.column_stack([np.eye(groups)[first], rng.normal(size=3 * groups), np.eye(7)[second]])


def random_walk_design(groups):
    return np.diff(np.eye(groups), axis=0)


DESIGNS = [nested_design, crossed_design, random_walk_design]


class Regression:
    """The first parameter is the log precision of the others' prior."""

    def __init__(self, design, poisson=False):
        self.design, self.poisson, self.calls = design, poisson, 0
        self.y = np.random.default_rng(1).poisson(2, len(design))
        self.inner = np.arange(1, design.shape[1] + 1)
        self.start = np.zeros(design.shape[1] + 1)

    def __call__(self, points):
        self.calls += len(points)
        precision, effects = np.exp(points[:, :1]), points[:, 1:]
        # One row at a time, so that rounding does not depend on a row's place.
        predictor = np.array([self.design @ row for row in effects])
        mean = np.exp(predictor) if self.poisson else predictor
        likelihood = self.y * predictor - (mean if self.poisson else predictor**2 / 2)
        values = likelihood.sum(axis=1) - (precision * effects**2).sum(axis=1) / 2
        slopes = np.array([row @ self.design for row in self.y - mean]) - precision * effects
        return values, np.column_stack([np.zeros(len(points)), slopes])

    def conditional(self):
        rng = np.random.default_rng(1)
        structure = structure_of(find_pattern(self, self.start, self.inner, rng), self.inner)
        quadratic = is_quadratic(self, self.start, self.inner, rng)
        return Conditional(self, self.start, np.array([0]), structure, quadratic)


@pytest.mark.parametrize("groups", [20, 300])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_pattern_holds_every_interaction_and_few_others(design, groups):
    density = Regression(design(groups))
    found = find_pattern(density, density.start, density.inner, np.random.default_rng(1)).toarray()
    truth = np.abs(density.design.T) @ np.abs(density.design) > 0
    np.fill_diagonal(truth, False)
    assert found[truth].all()
    assert found.sum() <= 1.02 * truth.sum()


def test_the_pattern_takes_far_fewer_gradients_than_there_are_parameters():
    density = Regression(nested_design(900))
    find_pattern(density, density.start, density.inner, np.random.default_rng(1))
    assert density.calls < 250


@pytest.mark.parametrize("groups", [20, 300])
def test_a_nested_design_takes_one_colour_for_each_level(groups):
    assert Regression(nested_design(groups)).conditional().colour_count == 3


@pytest.mark.parametrize("poisson", [False, True])
def test_only_a_gaussian_likelihood_is_quadratic(poisson):
    assert Regression(crossed_design(20), poisson).conditional().quadratic != poisson


@pytest.mark.parametrize("poisson", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_inner_normal_is_the_dense_one(design, poisson):
    density, outer = Regression(design(25), poisson), np.array([[-1.0], [2.0]])
    conditional, x = density.conditional(), density.design
    normals = conditional.solve(outer)
    noise = np.random.default_rng(1).normal(size=normals.mode.shape)
    points = conditional.points(outer, conditional.inner_at(normals, noise))
    np.testing.assert_allclose(conditional.noise_at(normals, points), noise, atol=1e-10)
    for row, log_precision in enumerate(outer[:, 0]):
        mode = optimize.root(
            lambda effects, h=log_precision: density(np.r_[h, effects][None])[1][0, 1:],
            density.start[1:],
            tol=1e-12,
        ).x
        weights = np.exp(x @ mode) if poisson else np.ones(len(x))
        cov = np.linalg.inv((x.T * weights) @ x + np.exp(log_precision) * np.eye(len(mode)))
        normal = stats.multivariate_normal(mode, cov)
        peak = density(np.r_[log_precision, mode][None])[0][0]
        assert normals.logpdf(noise)[row] == pytest.approx(normal.logpdf(points[row, 1:]), abs=2e-3)
        assert normals.log_marginal[row] == pytest.approx(peak - normal.logpdf(mode), abs=2e-3)


def test_a_density_without_a_mode_is_unsolved():
    density = Regression(nested_design(20))
    conditional = density.conditional()
    conditional.gradients = lambda points: tuple(-each for each in density(points))
    assert conditional.solve(np.zeros((1, 1))).log_marginal[0] == -np.inf
