"""A fit with one covariate at n = 60, beside SciPy's steady point fit and NUTS; and on a grid."""

import warnings

import arviz as az
import numpy as np
import xarray as xr
from scipy import stats
from timing import in_new_process, print_table, seconds

import bayesev as bev

X = np.linspace(0, 1, 60) ** 2
OPTIONS = {"location": {"x": X}}
CLIMATES = {"at": {"x": 1.0}, "versus": {"x": 0.0}}
warnings.simplefilter("ignore")


def cells(count):
    values = stats.genextreme.rvs(0.1, 10 + 2 * X, 2, size=(count, 60), random_state=1)
    return xr.DataArray(values, dims=["cell", "year"])


def grid(array, **others):
    return bev.fit_gev_grid(array, **OPTIONS, **CLIMATES, **others)


def per_second(tree, time):
    return float(az.ess(tree.posterior.to_dataset()).to_dataarray().min()) / time


def errors(years, has_trend):
    """Of 100 cells' worst quantile of the level, in % of the interval's width, by 200,000 draws."""
    x = np.linspace(0, 1, years) ** 2
    options, at = ({"location": {"x": x}}, {"x": 1.0}) if has_trend else ({}, None)
    values = stats.genextreme.rvs(0.1, 10 + 2 * x * has_trend, 2, (100, years), random_state=2)
    result = bev.fit_gev_grid(xr.DataArray(values, dims=["cell", "year"]), **options)
    missed = []
    for y, found in zip(values, result["return_level"].values[0].T):
        if np.isfinite(found).all():
            levels = bev.return_level(
                bev.fit_gev(y, draws=50_000, random_seed=1, **options), 100, at
            )
            exact = np.quantile(levels, [0.025, 0.5, 0.975])
            missed.append(100 * np.abs(found - exact).max() / np.ptp(exact))
    return [f"{np.median(missed):.1f}%", f"{max(missed):.1f}%"]


if __name__ == "__main__":
    some = cells(20).values
    peer = seconds(lambda: [stats.genextreme.fit(y) for y in some]) / len(some)
    ours = seconds(lambda: [bev.fit_gev(y, **OPTIONS) for y in some]) / len(some)
    cell = seconds(lambda: grid(cells(500), threads=1)) / 500
    rows = [["fit_gev, 4,000 draws", ours], ["A grid's cell, on one thread", cell]]
    print_table(
        ["", "ms", "Times faster than SciPy"],
        [[k, f"{1e3 * t:.1f}", f"{peer / t:.1f}"] for k, t in rows],
    )
    print()
    print_table(
        ["Years", "Stationary: median", "Worst", "With a trend: median", "Worst"],
        [[years, *errors(years, False), *errors(years, True)] for years in (20, 30, 60)],
    )
    tree = bev.fit_gev(some[0], **OPTIONS)
    nuts = bev.sample(
        bev.gev_model(some[0], **OPTIONS), chains=4, nuts_sampler="nutpie", quiet=True
    )
    ratio = tree.effective_draws / ours / per_second(nuts, nuts.posterior.attrs["sampling_time"])
    print(f"Effective draws a second: {ratio:.0f} times nutpie's.")
    time, peak = in_new_process("grid(array)", "from trends import *\narray = cells(360 * 180)")
    print(f"360 x 180 cells: {time:.0f} s, {peak:.0f} MB.")
