from contextlib import suppress

import numpy as np
import pytest
from scipy import optimize, special, stats
from spins import model_of
from support import reference

import bayesev as bev

SPIN = reference("spin")
CW3, POTTS = bev.CurieWeissModel(3), bev.PottsModel(4, 3)


def test_critical_betas_match_the_reference():
    for case in SPIN["curie_weiss_beta_tilde"] + SPIN["potts_beta_c"]:
        assert model_of(case).critical_beta == pytest.approx(case["beta"], abs=1e-12), case


def test_special_points_match_the_reference():
    for case in SPIN["curie_weiss_special"] + SPIN["potts_special"]:
        model = model_of(case)
        expected = [
            case["beta"],
            case["h"],
            case.get("m", case.get("x1")),
            case["order"],
            case["c"],
        ]
        assert model.special_points[0] == pytest.approx(expected, rel=1e-9, abs=1e-12), case
        for point in model.special_points:
            phases = model.phases(point.beta, point.h)
            assert (phases.kind, phases.order) == ("special", case["order"])


def test_coexisting_phases_and_their_weights_match_the_reference():
    for case in SPIN["curie_weiss_coexistence"] + SPIN["potts_coexistence"]:
        model = model_of(case)
        phases = model.phases(case["beta"], case["h"])
        assert len(phases.weights) == len(case["weights"]), case
        for maximizer, weight in zip(case["maximizers"], case["weights"]):
            gaps = (
                np.abs(phases.maximizers - maximizer).reshape(len(phases.weights), -1).max(axis=1)
            )
            assert gaps.min() < 1e-9
            assert phases.weights[gaps.argmin()] == pytest.approx(weight, abs=1e-9)
        if phases.kind == "first-order":
            assert min(abs(np.array(model.critical_values(beta=case["beta"])) - case["h"])) < 1e-11
            assert min(abs(np.array(model.critical_values(h=case["h"])) - case["beta"])) < 1e-11


MODELS = [bev.CurieWeissModel(p) for p in (2, 3, 4, 9, 50)]
MODELS += [
    bev.PottsModel(p, q) for p, q in [(2, 3), (3, 3), (4, 2), (5, 2), (7, 5), (2, 10), (20, 3)]
]


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS, ids=str)
def test_points_of_the_diagram_classify_as_such(model):
    for kind, curve in model.phase_diagram(4).curves:
        expected = {"first-order", "special"} if kind == "border" else {kind}
        for beta, h in curve[1:][:: max(len(curve) // 8, 1)]:
            assert model.phases(beta, h).kind in expected, (kind, beta, h)
            if kind == "border":
                sides = [model.phases(beta + step, h).kind for step in (-1e-3, 1e-3)]
                assert sides == ["regular", "symmetric"]
            else:
                assert model.phases(beta, h + 1e-6).kind == "regular"


@pytest.mark.parametrize("model", MODELS[1:3] + MODELS[5:10], ids=str)
def test_no_local_search_beats_the_phases(model):
    rng = np.random.default_rng(1)
    for beta, h in rng.uniform([-2, -1.5], [2.5, 1], (12, 2)):

        def loss(z, beta=beta, h=h):
            x = special.softmax(z)
            return -(model.statistics_of_shares(x) @ [beta, h] + special.entr(x).sum())

        best = -min(
            optimize.minimize(loss, z).fun
            for z in np.r_[5 * np.eye(model.q)[:2], np.zeros((1, model.q))]
        )
        phases = model.phases(beta, h)
        assert phases.free_energy == pytest.approx(best, abs=1e-4)
        assert phases.free_energy > best - 1e-12
        assert model.rate_function(phases.maximizers, beta, h) == pytest.approx(0, abs=1e-12)


def test_the_rate_function_is_the_decay_of_the_exact_law():
    assert CW3.rate_function(-0.4, 0.5, 0.2) == pytest.approx(
        -CW3.logpmf([700_000, 300_000], 0.5, 0.2) / 1e6, abs=1e-5
    )


def test_the_continuous_border_has_no_law():
    model = bev.PottsModel(2, 3)
    (beta,) = model.critical_values(h=-1.0)
    assert (model.phases(beta, -1.0).kind, model.phases(beta, -1.0).order) == ("special", None)
    with pytest.raises(ValueError, match="no limit law is known"):
        model.estimator_limit("h", beta, -1.0)


def test_estimates_match_the_reference():
    for case in SPIN["mle"] + SPIN["mle_infinite"]:
        got = model_of(case).mle(case["counts"], **case["known"])
        assert got == pytest.approx(float(case["estimate"]), rel=1e-9, abs=1e-10), case


def test_the_joint_estimate_solves_the_likelihood_equations():
    counts = POTTS.rvs(200, 0.6, 0.5, size=50, random_seed=1)
    gradient = POTTS.log_partition_gradient(200, *POTTS.joint_mle(counts))
    np.testing.assert_allclose(gradient / 200, POTTS.statistics(counts).mean(axis=0), rtol=1e-9)


def test_one_realisation_has_no_joint_estimate():
    with pytest.raises(bev.NoMLEError):
        bev.CurieWeissModel(2).joint_mle([3, 7])


@pytest.mark.slow
@pytest.mark.parametrize(
    "case", SPIN["limit_cdfs"], ids=lambda c: f"{c['label']}-{c['p']}-{c['q']}-{c['estimated']}"
)
def test_limit_and_exact_laws_of_the_estimate(case):
    model, arguments = model_of(case), (case["beta"], case["h"])
    law = model.estimator_limit(case["estimated"], *arguments)
    assert law.rate == pytest.approx(case["rate_exponent"])
    np.testing.assert_allclose(law.cdf(case["t"]), case["limit"], atol=1e-8)
    exact = model.estimator_law(case["estimated"], case["N"], *arguments, rate=law.rate).cdf(
        case["t"][2]
    )
    assert exact == pytest.approx(case["exact"][2], abs=1e-7)
    slow = case["p"] == 3 and not case["q"] and case["h"] == 0 and case["estimated"] == "beta"
    # Every misprinted form in the papers misses by far more than this.
    assert exact == pytest.approx(law.cdf(case["t"][2]), abs=0.07 if slow else 0.02)


@pytest.mark.parametrize(
    ("model", "beta"),
    [
        (CW3, 0.3),
        (bev.CurieWeissModel(4), 0.3),
        (bev.CurieWeissModel(2), 0.2),
        (bev.PottsModel(2, 3), 0.8),
    ],
)
def test_where_beta_cannot_be_estimated(model, beta):
    law, n = model.estimator_limit("beta", beta, 0), 10**7 if model.q == 2 else 20_000
    assert law.atoms[-np.inf] + law.atoms[np.inf] == pytest.approx(1)
    t = np.array([-1.5, -0.5, 0.1, model.critical_beta - beta + 0.05])
    exact = model.estimator_law("beta", n, beta, 0).cdf(t)
    np.testing.assert_allclose(law.unscaled.cdf(t), exact, atol=0.07 if model is CW3 else 0.01)


@pytest.mark.parametrize("point", [(0.5, 0.2), (CW3.critical_beta, 0), CW3.special_points[0][:2]])
def test_quantiles_and_draws_invert_the_limit_law(point):
    law, p = CW3.estimator_limit("beta", *point), np.linspace(0.01, 0.99, 50)
    t = law.ppf(p)
    assert np.all((law.cdf(t) >= p - 1e-9) & ((law.cdf(t - 1e-6) <= p) | np.isinf(t)))
    draws = law.rvs(1000, random_seed=1)
    for value, mass in [(1.0, law.cdf(1.0)), (-np.inf, law.atoms.get(-np.inf, 0))]:
        assert stats.binomtest(int((draws <= value).sum()), 1000, mass).pvalue > 1e-5


@pytest.mark.parametrize("shift", [(0, 0), (1.0, -0.5)])
@pytest.mark.parametrize(
    ("model", "n", "point"),
    [
        (CW3, 10**7, (0.5, 0.2)),
        (CW3, 10**7, (0.55, CW3.first_order_curve(0.55))),
        (bev.CurieWeissModel(2), 10**7, (0.7, 0)),
        (bev.CurieWeissModel(4), 10**8, bev.CurieWeissModel(4).special_points[1][:2]),
        (bev.PottsModel(4, 2), 10**7, (2 / 3, 0)),
        (POTTS, 10**5, (0.616, 0.67)),
        (POTTS, 10**5, (0.95, POTTS.first_order_curve(0.95))),
        (POTTS, 10**5, POTTS.special_points[0][:2]),
    ],
)
def test_the_magnetization_follows_its_limit(model, n, point, shift):
    limit = model.magnetization_limit(*point, shift)
    law = model.count_law(n, *(point + np.array(shift) * n ** (limit.rate - 1)))
    values = law.index / n if isinstance(model, bev.PottsModel) else 2 * law.index / n - 1
    assert np.abs(limit.cdf(values, n) - law.cumsum()).max() < 0.03
    draws = limit.rvs(n, 1000, random_seed=1).reshape(1000, -1)[:, 0]
    assert stats.kstest(limit.cdf(draws, n), "uniform").pvalue > 1e-5


def test_the_other_colours_at_a_special_point():
    point, n = POTTS.special_points[0][:2], 100_000
    counts = POTTS.rvs(n, *point, size=4000, random_seed=1)
    variance = POTTS.magnetization_limit(*point).covariances[0, 1, 1]
    assert np.var(np.diff(counts[:, 1:]) / 2) / n == pytest.approx(variance, rel=0.1)


def coverage(model, n, point, name, method):
    """Summed exactly over the counts, but for 1e-6 of the mass, which counts as missed."""
    law, truth = model.count_law(n, *point), dict(zip(("beta", "h"), point))
    value, total = truth.pop(name), 0.0
    for k, chance in law[law > 1e-6 / len(law)].items():
        with suppress(bev.InputError):  # an undefined interval covers nothing
            total += chance * (
                value in model.confidence_interval([n - k, k], **truth, method=method)
            )
    return total


@pytest.mark.slow
@pytest.mark.parametrize("name", ["beta", "h"])
@pytest.mark.parametrize("step", [0, 0.01])
@pytest.mark.parametrize(
    "point", [(0.5, 0.2), (0.55, CW3.first_order_curve(0.55)), CW3.special_points[0][:2]]
)
def test_the_default_interval_covers(point, step, name):
    assert 0.95 <= coverage(CW3, 300, (point[0], point[1] + step), name, "exact") < 0.975


def test_exact_interval_for_potts_beta_by_enumeration_and_by_draws():
    for model, counts in [
        (POTTS, [300, 110, 90]),
        (bev.PottsModel(2, 6), [60, 25, 30, 20, 35, 30]),
    ]:
        lower, upper = model.confidence_interval(counts, h=0.3)
        for beta, side in ((lower, 1), (upper, -1)):
            gaps = (
                model.statistics(model.rvs(sum(counts), beta, 0.3, 40_000, 1))[:, 0]
                - model.statistics(counts)[0]
            )
            assert np.mean(side * gaps > -1e-14) == pytest.approx(
                0.025, abs=4.5 * np.sqrt(2 * 0.025 / 40_000)
            )


def test_the_asymptotic_sets_follow_their_definitions():
    curve, n = CW3.first_order_curve(0.55), 2000
    assert coverage(CW3, n, (0.5, 0.2), "h", "wald") == pytest.approx(0.95, abs=0.015)
    counts = [120, 1880]
    union = CW3.confidence_interval(counts, beta=0.5, method="union")
    assert CW3.first_order_curve(0.5) in union
    assert tuple(CW3.confidence_interval([112, 1888], beta=0.55, method="two-step")) == (
        curve,
        curve,
    )
    far = [10, 1990]
    wald = CW3.confidence_interval(far, beta=0.55, method="wald")
    assert CW3.confidence_interval(far, beta=0.55, method="two-step") == wald
    assert CW3.confidence_interval(far, beta=0.55, method="union").pieces == (
        *wald.pieces,
        (curve, curve),
    )


def test_unanimous_counts_leave_the_interval_unbounded():
    assert next(iter(CW3.confidence_interval([20, 0], beta=0.2))) == -np.inf


def test_bad_requests_for_an_interval_are_refused():
    for arguments, cause in [
        ({}, "exactly one"),
        ({"beta": 0, "h": 0}, "exactly one"),
        ({"h": 0, "level": 95}, "level"),
    ]:
        with pytest.raises(ValueError, match=cause):
            CW3.confidence_interval([5, 9], **arguments)
