"""Coverage and width of the 100-year levels of 20 pooled sites of 40 years."""

import sys
import warnings
from itertools import product

import numpy as np
from networks import logistic
from scipy import stats
from timing import print_table

import bayesev as bev

SITES, YEARS = 20, 40


def simulate(alpha, spread, rng):
    xi = rng.normal(0.1, spread, SITES)
    tau = rng.lognormal(0, 2 * spread, SITES)
    values = tau * np.expm1(xi * logistic(alpha)(range(SITES), YEARS, rng)) / xi
    tree = bev.fit_gev_region(values, draws=500, random_seed=rng, suspects="keep")
    table = bev.region_summary(tree, 100).sort_index()
    truth = tau * stats.genextreme.isf(0.01, -xi)
    (lower, upper), (low, high) = (
        table.filter(regex=f"level_100_{kind}_").to_numpy().T for kind in ("pooled", "alone")
    )
    return [(lower < truth) & (truth < upper), upper - lower, high - low]


def main(samples):
    rng, rows = np.random.default_rng(0), []
    for alpha, spread in product((1, 0.8, 0.6, 0.5, 0.35), (0, 0.08)):
        found = np.array([simulate(alpha, spread, rng) for _ in range(samples)])
        covered, width, alone = np.nanmean(found, axis=(0, 2))
        error = found[:, 0].mean(axis=1).std() / np.sqrt(samples)
        typical = np.nanmedian(found[:, 1] / found[:, 2])
        cover = f"{covered:.1%} ± {100 * error:.1f}"
        rows.append([alpha, spread, cover, f"{width / alone:.2f}", f"{typical:.2f}"])
    print_table(["alpha", "Spread", "Covered", "Mean width, over alone", "Median ratio"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
