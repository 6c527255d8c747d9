"""How much of a posterior lies near or beyond a phase transition."""

import numpy as np
import pytest
from scipy import stats
from support import Z

import bayesev as bev
from bayesev.spin.phases import Line
from bayesev.spin.transitions import posterior_at_transition

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")

SPINS, CUBIC, POTTS = bev.CurieWeissModel(2), bev.CurieWeissModel(3), bev.PottsModel(2, 3)


def touches(model, n, groups, point, known, seed):
    counts = model.rvs(n, *point, size=groups, random_seed=seed)
    options = {name: value for name, value in zip(("beta", "h"), point) if name == known}
    options |= {"draws": 250, "random_seed": seed, "truncated": False}
    if model.q > 2:
        tree = bev.fit_potts(counts, model.p, **options)
    else:
        tree = bev.fit_curie_weiss(counts[:, 1], n, model.p, **options)
    return "touches it" in tree.attrs["transition"]


@pytest.mark.slow
@pytest.mark.parametrize("known", [None, "h"])
@pytest.mark.parametrize("model", [SPINS, POTTS])
def test_independent_units_seldom_touch_a_transition(model, known):
    designs = [(8, 30), (12, 20), (20, 15), (30, 10), (50, 10), (100, 10)]
    touching = sum(touches(model, n, groups, (0.0, 0.0), known, n) for n, groups in designs)
    assert touching <= stats.binom.isf(1e-4, len(designs), 0.02)


@pytest.mark.parametrize("known", [None, "beta", "h"])
@pytest.mark.parametrize(
    ("model", "n", "point"),
    [
        (SPINS, 30, (0.5, 0.0)),
        (SPINS, 100, (0.49, 0.002)),  # neither line through it meets a transition
        (CUBIC, 10_000, (0.55, float(CUBIC.first_order_curve(0.55)))),
        (CUBIC, 1000, (-0.55, -float(CUBIC.first_order_curve(0.55)))),
        (POTTS, 30, (POTTS.critical_beta, 0.0)),
        (POTTS, 30, (POTTS.critical_values(h=-1.0)[0], -1.0)),
    ],
)
def test_data_from_a_transition_touch_it(model, n, point, known):
    assert touches(model, n, 200, point, known, 1)


def test_the_share_is_the_mass_beyond_the_edge_of_the_neighbourhood():
    beta = stats.norm(0.0, 0.4).rvs(20_000, random_state=1)
    nearest, share = posterior_at_transition(Line(SPINS), np.c_[beta, 0 * beta], 100)
    expected = stats.norm(0.0, 0.4).sf(0.5 - 0.1)  # so wide a posterior meets the cap
    assert nearest == pytest.approx([0.5, 0.0])
    assert share == pytest.approx(expected, abs=Z * np.sqrt(expected * (1 - expected) / len(beta)))


def test_draws_far_into_another_phase_count():
    h = np.r_[np.full(70, 1.0), np.full(30, -1.0)]
    assert posterior_at_transition(Line(SPINS), np.c_[np.full(100, 0.8), h], 100)[1] == 0.3


def test_a_long_tail_away_from_the_transition_does_not_count():
    beta = 0.3 - stats.expon.rvs(size=1000, random_state=1)
    assert posterior_at_transition(Line(SPINS), np.c_[beta, 0 * beta], 100)[1] == 0
