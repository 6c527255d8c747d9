"""Coverage and error of `fit_peaks` at its defaults, beside those of annual maxima."""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from timing import print_table

import bayesev as bev

DAYS = pd.date_range("1971-01-01", "2020-12-31")
RATE = -np.log(0.99)  # a year, of events over the 100-year level
STORM = [0.55, 0.85, 1.0, 0.9, 0.7, 0.5]  # its course over six days


def pareto(xi, over, course=(1.0,)):
    """Of 30 storms a year, `over` are Pareto beyond 1 and the rest uniform under it."""

    def simulate(rng):
        kind = rng.random(len(DAYS)) * 365.25
        tail = stats.genpareto.rvs(xi, 1, 0.5, len(DAYS), random_state=rng)
        days = np.where(kind < over, tail, rng.uniform(0, 1, len(DAYS)) * (kind < 30))
        return np.max([share * np.roll(days, i) for i, share in enumerate(course)], axis=0)

    return simulate, stats.genpareto.isf(RATE / over, xi, 1, 0.5)


def weibull(rng):
    return rng.weibull(0.75, len(DAYS)) * (rng.random(len(DAYS)) < 100 / 365.25)


SETTINGS = {
    "Pareto, xi = 0.1, 4 a year": pareto(0.1, 4),
    "Pareto, xi = 0.1, 2 a year": pareto(0.1, 2),
    "Pareto, xi = -0.2, 4 a year": pareto(-0.2, 4),
    "Pareto, xi = 0.3, 4 a year": pareto(0.3, 4),
    "Storms of six days, xi = 0.1, 4 a year": pareto(0.1, 4, STORM),
    "Storms of six days, xi = -0.2, 8 a year": pareto(-0.2, 8, STORM),
    "Weibull(0.75), 100 wet days": (weibull, stats.weibull_min.isf(RATE / 100, 0.75)),
}


def ends(tree, periods=100, **options):
    levels = bev.return_level(tree, periods, **options)
    return np.quantile(levels, [0.025, 0.5, 0.975], axis=(0, 1))


def judge(found, truth):
    lower, median, upper = np.moveaxis(np.array(found), 1, 0)
    covered = np.mean((lower < truth) & (truth < upper), axis=0)
    return covered, np.sqrt(np.mean((median - truth) ** 2, axis=0))


def main(samples):
    rng, rows = np.random.default_rng(0), []
    for name, (simulate, truth) in SETTINGS.items():
        peaks, annual, options = [], [], {"random_seed": rng, "suspects": "keep"}
        for _ in range(samples):
            series = pd.Series(simulate(rng), DAYS)
            peaks.append(ends(bev.fit_peaks(series, **options)))
            annual.append(ends(bev.fit_gev(series.groupby(DAYS.year).max(), **options)))
        (covered, error), (theirs, other) = judge(peaks, truth), judge(annual, truth)
        rows.append([name, f"{covered:.1%}", f"{error:.3f}", f"{theirs:.1%}", f"{other:.3f}"])
    print_table(["50 daily years", "Covered", "RMSE", "Annual maxima", "Their RMSE"], rows)
    rarities = np.array([1, 10, 100])
    fits = (bev.fit_peaks(rng.normal(size=2000), years=20, random_seed=rng) for _ in range(samples))
    found = [ends(fit, 20 * rarities, recurrence=True) for fit in fits]
    covered, error = judge(found, stats.norm.isf(1 / 2000 / rarities))
    print(f"\n2,000 normal values: RMSE {error.round(3)}, covered {covered.round(3)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", bev.BayesevWarning)
    main(int(sys.argv[1]) if sys.argv[1:] else 1000)
