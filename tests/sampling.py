"""Short seeded runs, and how to compare them."""

import arviz as az
import numpy as np
from support import TAILS, assert_quantiles

QUICK = {
    "chains": 2,
    "cores": 1,
    "random_seed": 1,
    "quiet": True,
    "compute_convergence_checks": False,
}


def effective_size(draws):
    values = np.asarray(draws)
    return min(float(az.ess(values, method="quantile", prob=p)) for p in TAILS)


def assert_same_law(one, other, names=("mu", "tau", "xi")):
    for name in names:
        first, second = (np.asarray(tree.posterior[name]) for tree in (one, other))
        for index in np.ndindex(first.shape[2:]):
            a, b = first[..., *index], second[..., *index]
            size = 1 / (1 / effective_size(a) + 1 / effective_size(b))
            assert size > 100
            assert_quantiles(a, np.quantile(b, TAILS), size)


def divergences(tree):
    return int(tree.sample_stats["diverging"].sum())
