"""The nested approximation on arrays, against quadrature."""

import numpy as np
import pytest
from scipy import special, stats
from support import Z, assert_quantiles

from bayesev.inference.nested.conditional import Conditional
from bayesev.inference.nested.fit import (
    _PILOT_SIZES,
    NeedsJointProposal,
    NoNestedApproximation,
    fit_nested,
)
from bayesev.inference.optimization import Preconditioner
from bayesev.normality.bridge import approximate_draws, compare_nested

LOG_SCALES = np.linspace(-9, 4, 1301)
COUNTS = np.array([0, 4])


def fitted(density, size, budget=1e5):
    rng = np.random.default_rng(1)
    starts = np.vstack([np.zeros(size), rng.normal(size=(6, size))])
    return *fit_nested(density, lambda x: density(x)[0], starts, np.array([0]), budget, rng), rng


def hierarchy(likelihood):
    """A log scale with a standard normal prior, and centred effects."""

    def density(points):
        log_scale, effects = points[:, :1], points[:, 1:]
        standard = effects * np.exp(-log_scale)
        values, slopes = likelihood(effects)
        values = values + stats.norm.logpdf(standard) - log_scale
        scale_slope = (standard**2 - 1).sum(axis=1, keepdims=True) - log_scale
        slopes = np.hstack([scale_slope, slopes - standard * np.exp(-log_scale)])
        return np.nan_to_num(
            values.sum(axis=1) + stats.norm.logpdf(log_scale[:, 0]), nan=-np.inf, neginf=-np.inf
        ), slopes

    return np.errstate(all="ignore")(density)


def gaussian(groups):
    y = np.random.default_rng(1).normal(0, 1.5, groups)
    log_marginal = stats.norm.logpdf(y, 0, np.hypot(1, np.exp(LOG_SCALES))[:, None]).sum(axis=1)
    density = hierarchy(lambda effects: (stats.norm.logpdf(y, effects), y - effects))
    return density, log_marginal + stats.norm.logpdf(LOG_SCALES)


def poisson(effects):
    return COUNTS * effects - np.exp(effects), COUNTS - np.exp(effects)


def quantiles_of(log_marginal):
    masses = special.softmax(log_marginal)
    return np.interp([0.025, 0.5, 0.975], masses.cumsum() - masses / 2, LOG_SCALES)


@pytest.mark.parametrize("groups", [4, 400])
def test_draws_and_evidence_match_quadrature(groups):
    density, log_marginal = gaussian(groups)
    nested, _, rng = fitted(density, groups + 1)
    sample = nested.draw(nested.proposal, 4000, rng)
    points, _, effective = sample.resample(2000, rng)
    assert sample.efficiency > 0.6
    assert_quantiles(points[:, 0], quantiles_of(log_marginal), effective)
    evidence, error = sample.log_evidence
    assert evidence == pytest.approx(special.logsumexp(log_marginal, b=0.01), abs=Z * error)


def test_many_groups_are_served_by_interpolation():
    assert fitted(gaussian(400)[0], 401)[0].interpolant is not None


def poisson_by_quadrature():
    """The nested approximation's log marginal, and its distance from the posterior."""
    scales, standard = np.exp(LOG_SCALES[::5])[:, None], np.linspace(-14, 7, 211)
    modes = scales**2 * COUNTS - special.wrightomega(np.log(scales**2) + scales**2 * COUNTS)
    deviations = (np.exp(modes) + scales**-2) ** -0.5
    effects = modes[..., None] + deviations[..., None] * standard
    with np.errstate(all="ignore"):
        exact = COUNTS[:, None] * effects - np.exp(effects)
    exact += stats.norm.logpdf(effects, 0, scales[..., None]) + np.log(deviations)[..., None]
    nested = exact[..., [140]] - standard**2 / 2  # the standardised value 0 is in column 140
    prior = stats.norm.logpdf(LOG_SCALES[::5])[:, None, None]
    p, q = (special.softmax(prior + f[:, 0, :, None] + f[:, 1, None, :]) for f in (exact, nested))
    return np.log(q.sum(axis=(1, 2))), np.abs(p - q).sum() / 2


def test_the_distance_of_a_poisson_hierarchy_matches_quadrature():
    nested, pilot, rng = fitted(hierarchy(poisson), 3)
    points, heights, effective = nested.draw(nested.proposal, 8000, rng).resample(4000, rng)
    distance = compare_nested(nested, pilot, points, heights, effective, 0.003, rng).distance
    assert distance.error < 0.003 * np.sqrt(
        4000 / effective
    )  # one large weight can cost many draws
    assert distance.value == pytest.approx(poisson_by_quadrature()[1], abs=Z * distance.error)


def test_the_approximations_own_draws_follow_its_marginal():
    nested, _, rng = fitted(hierarchy(poisson), 3)
    log_marginal = np.interp(LOG_SCALES, LOG_SCALES[::5], poisson_by_quadrature()[0])
    draws = approximate_draws(nested, 4000, rng)
    assert_quantiles(draws[:, 0], quantiles_of(log_marginal), size=1500)


def test_the_preconditioner_standardises_a_large_hierarchy():
    nested, _, rng = fitted(gaussian(400)[0], 401)
    standard = rng.standard_normal((500, 401))
    points, log_jacobian = Preconditioner.of_nested(nested).apply(standard)
    log_ratios = nested.log_density(points) + log_jacobian + (standard**2).sum(axis=1) / 2
    assert log_ratios.std() < 1


def test_the_preconditioners_jacobian_is_its_maps():
    nested, _, rng = fitted(gaussian(4)[0], 5)
    apply = Preconditioner.of_nested(nested).apply
    constants = []
    for standard in rng.standard_normal((3, 5)):
        steps = 1e-5 * np.eye(5)
        jacobian = (apply(standard + steps)[0] - apply(standard - steps)[0]) / 2e-5
        constants.append(np.linalg.slogdet(jacobian)[1] - apply(standard)[1])
    assert np.ptp(constants) < 1e-7


def test_several_inner_modes_are_noticed():
    def squared(effects):
        return -((effects**2 - 4) ** 2), -4 * effects * (effects**2 - 4)

    with pytest.raises(NeedsJointProposal, match="several modes"):
        fitted(hierarchy(squared), 3)


def test_a_dense_hessian_beyond_the_budget_is_declined():
    def coupled(effects):
        total = effects.sum(axis=1, keepdims=True) + 0 * effects
        return -(total**2) / 2, -total * effects.shape[1]

    with pytest.raises(NoNestedApproximation, match="interact"):
        fitted(hierarchy(coupled), 41, budget=5_000)


def test_one_heavy_weight_does_not_end_the_adaptation(monkeypatch):
    """A draw in a tail that the proposal has yet to learn outweighs the rest of its round."""
    solve = Conditional.solve
    spoiled = []

    def solve_with_a_heavy_weight(self, outer, *start):
        normals = solve(self, outer, *start)
        if len(outer) in _PILOT_SIZES[:2]:
            normals.log_marginal[0] += 3 if not spoiled else 6
            spoiled.append(len(outer))
        return normals

    monkeypatch.setattr(Conditional, "solve", solve_with_a_heavy_weight)
    density, log_marginal = gaussian(4)
    nested, pilot, rng = fitted(density, 5)
    assert spoiled == list(_PILOT_SIZES[:2])
    assert len(pilot) > _PILOT_SIZES[1]
    assert pilot.efficiency > 0.5
    points, _, effective = nested.draw(nested.proposal, 4000, rng).resample(2000, rng)
    assert_quantiles(points[:, 0], quantiles_of(log_marginal), effective)
