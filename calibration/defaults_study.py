"""Coverage of the default intervals in simulation: by shape, and where years depend on each other.

Each setting is one grid, whose cells are fitted as single records would be.
"""

import argparse
import warnings

import numpy as np
import xarray as xr
from scipy import signal, stats
from timing import print_table

import bayesev as bev
from bayesev.gev import law

PERIODS = np.array([2, 10, 100])
BURN_IN = 100


def autoregression(rho):
    """Each process gives standard Gumbel values, as (record, year)."""

    def simulate(shape, rng):
        shocks = rng.normal(size=(shape[0], shape[1] + BURN_IN)) * np.sqrt(1 - rho**2)
        scores = signal.lfilter([1], [1, -rho], shocks)[:, BURN_IN:]
        return -np.log(-stats.norm.logcdf(scores))

    return simulate


def max_autoregression(shape, rng):
    """Half of a year's extreme, on the Frechet scale, lasts into the next."""
    values = rng.gumbel(size=shape)
    for year in range(1, shape[1]):
        values[:, year] = np.maximum(values[:, year - 1], values[:, year]) - np.log(2)
    return values


def long_memory(shape, rng):
    """A slow wander under as much noise again."""
    slow = stats.norm.ppf(np.exp(-np.exp(-autoregression(0.85)(shape, rng))))
    return -np.log(-stats.norm.logcdf((slow + rng.normal(size=shape)) / np.sqrt(2)))


PROCESSES = {
    "Independent": autoregression(0),
    **{f"Correlation {rho}": autoregression(rho) for rho in (0.3, 0.5, 0.7)},
    "Max-autoregressive": max_autoregression,
    "Long memory under noise": long_memory,
}


def fitted(variates, xi, **options):
    """Return the result, whether each interval covers its level, and the intervals' widths."""
    years = {"year": 1950 + np.arange(variates.shape[1])}
    array = xr.DataArray(law.level(variates, 50, 1, xi), years, ["record", "year"])
    result = bev.fit_gev_grid(array, periods=PERIODS, suspects="keep", floor=-np.inf, **options)
    lower, _, upper = result["return_level"].transpose("quantile", "record", "period").to_numpy()
    truth = law.level(law.period_variate(PERIODS), 50, 1, xi)
    return result, (lower < truth) & (truth < upper), upper - lower


def percentages(covered):
    return ", ".join(f"{100 * share:.0f}" for share in covered.mean(axis=0))


def by_shape(samples, rng):
    rows = []
    for xi in (-0.6, -0.3, 0.0, 0.25, 0.5, 0.8):
        rows.append([xi])
        for years in (20, 50, 100):
            result, covered, _ = fitted(rng.gumbel(size=(samples, years)), xi)
            censored = float((result["n_censored"] > 0).mean())
            warned = float((result["status"] == 20).mean())
            rows[-1].append(f"{covered[:, -1].mean():.1%}, {censored:.1%}, {warned:.0%}")
    print("\nThe 100-year level is covered, low values are censored, and a heavy tail is named:\n")
    print_table(["xi", "20 years", "50 years", "100 years"], rows)


def by_process(samples, rng):
    rows = []
    for name, simulate in PROCESSES.items():
        for years in (30, 60):
            variates = simulate((samples, years), rng)
            plain, as_independent, narrow = fitted(variates, 0.1, persistence=False)
            result, covered, widths = fitted(variates, 0.1)
            with_trend = fitted(variates[: samples // 8], 0.1, location="year")[1]
            trends = [f"{float((each['status'] == 10).mean()):.0%}" for each in (plain, result)]
            shares = map(percentages, (as_independent, covered, with_trend))
            ratio = np.nanmean(widths / narrow, axis=0).max()
            rows.append([name, years, *shares, f"{ratio:.2f}", ", ".join(trends)])
    print("\nCoverage of the 2-, 10- and 100-year levels, and false warnings of a trend:\n")
    header = ["As independent", "Default", "With a trend fitted", "Width", "Trends"]
    print_table(["Process", "Years", *header], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["shape", "process"])
    parser.add_argument("--samples", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore", bev.BayesevWarning)
    for part in given.parts:
        {"shape": by_shape, "process": by_process}[part](
            given.samples, np.random.default_rng(given.seed)
        )
