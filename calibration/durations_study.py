"""Coverage of IDF curves, for hourly rain whose true levels come from a very long simulation."""

import sys
import warnings

import numpy as np
import pandas as pd
from timing import print_table

import bayesev as bev

FITTED, BETWEEN = [1, 2, 6, 12, 24], [4]  # hours
YEARS, LONG, STORMS, PERIODS = 40, 200_000, 25, np.array([10, 100])


def annual_maxima(years, hours, rng):
    """Each storm has a random length, and an intensity that falls away from its peak.

    Short storms are the more intense, so the durations have other shapes and are no exact GEVs.
    """
    lengths = rng.lognormal(1, 1, (years, STORMS, 1))
    depths = 12 * lengths**0.4 * rng.lognormal(0, 0.45, lengths.shape)
    return (depths * -np.expm1(-np.array(hours) / lengths)).max(axis=1)


def main(samples):
    rng, hours = np.random.default_rng(0), [*FITTED, *BETWEEN]
    truth = np.quantile(annual_maxima(LONG, hours, rng), 1 - 1 / PERIODS, axis=0)
    covered = []
    for _ in range(samples):
        table = pd.DataFrame(annual_maxima(YEARS, FITTED, rng), columns=[f"{h}h" for h in FITTED])
        fit = bev.fit_durations(table, draws=256, random_seed=rng, suspects="keep")
        curve = bev.predict_sites(fit, [f"{h}h" for h in hours], random_seed=rng)
        levels = bev.return_level(curve, PERIODS).swap_dims(duration="hours").sel(hours=hours)
        lower, upper = levels.quantile([0.025, 0.975], ["chain", "draw"]).values
        covered.append((lower < truth) & (truth < upper))
    rows = [[t, *(f"{c:.1%}" for c in row)] for t, row in zip(PERIODS, np.mean(covered, axis=0))]
    print_table(["Years", *(f"{h} h" for h in FITTED), "4 h, not fitted"], rows)


if __name__ == "__main__":
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 400)
