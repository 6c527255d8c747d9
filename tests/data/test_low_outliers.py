import numpy as np
from support import Z, no_warnings
from trending_record import Y

import bayesev as bev
from bayesev.data import censoring


def test_the_grubbs_beck_p_values_match_simulation():
    ordered, ranks = (
        np.sort(np.random.default_rng(1).normal(size=(40_000, 30))),
        np.array([1, 4, 15]),
    )
    statistics = np.array(
        [
            (ordered[:, r - 1] - ordered[:, r:].mean(1)) / ordered[:, r:].std(1, ddof=1)
            for r in ranks
        ]
    )
    for level in (0.005, 0.1):
        p_values = censoring.p_values(30, ranks, np.quantile(statistics, level, axis=1))
        np.testing.assert_allclose(p_values, level, atol=Z * np.sqrt(level / 40_000))


def test_automatic_censoring_is_at_the_smallest_value_retained():
    flows = np.r_[0, 3, 5, 100 * Y]
    with no_warnings():
        tree, by_hand = (
            bev.fit_gev(flows, censor_below=c, random_seed=1) for c in ("auto", flows[3:].min())
        )
    assert tree.posterior.to_dataset().equals(by_hand.posterior.to_dataset())


def test_zeros_do_not_carry_the_inward_sweep_to_the_flows_above_them():
    flows = np.r_[np.zeros(14), np.exp(np.linspace(4, 9, 60))]
    logs = np.log(np.maximum(flows, 1e-8))
    first = (logs[0] - logs[1:].mean()) / logs[1:].std(ddof=1)
    assert censoring.p_values(len(flows), np.array([1]), np.array([first]))[0] > 0.1
    assert censoring.censoring_level(flows) == flows[14]
