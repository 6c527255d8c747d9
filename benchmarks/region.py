"""A spatial fit beside nutpie and R's SpatialExtremes, and its growth with the sites.

R is used if Rscript is on the PATH: conda-forge has it, with r-spatialextremes.
"""

import shutil
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from timing import in_new_process, print_table, seconds

import bayesev as bev
from bayesev.gev.law import Law

SITES, YEARS, R_ITERATIONS = 100, 40, 5000
RUNS, TAILS = 16, [0.025, 0.5, 0.975]


def made_up(sites):
    """Independent sites, with surfaces that are sums of random waves."""
    rng = np.random.default_rng(1)
    points = 100 * rng.random((sites, 2))
    waves = np.cos(points @ rng.normal(0, 0.04, (3, 2, 30)) + rng.uniform(0, 7, (3, 1, 30)))
    mu, tau, xi = np.array([[40], [10], [0.1]]) + [[4], [1], [0.03]] * waves.sum(axis=2) / 15**0.5
    values = Law(mu, tau, xi).level(rng.gumbel(size=(YEARS, sites)))
    return pd.DataFrame(values), pd.DataFrame(points, columns=["x", "y"])


def fit(table, places, seed=1):
    return bev.fit_gev_region(table, places, suspects="keep", random_seed=seed)


def levels_of(tree):
    return Law(*(tree.posterior[name].values for name in ("mu", "tau", "xi"))).return_level(100)


def by_nutpie(table, places):
    """Compiling is not counted."""
    import pymc as pm
    from spatial_model import spatial_model

    with spatial_model(table, places):
        tree = pm.sample(nuts_sampler="nutpie", chains=4, quiet=True, random_seed=1)
    return tree.posterior.attrs["sampling_time"], levels_of(tree)


def by_spatial_extremes(table, places):
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "values.csv"), index=False)
        places.to_csv(Path(folder, "places.csv"), index=False)
        script = Path(__file__).with_name("spatial_extremes.R")
        printed = subprocess.check_output(["Rscript", script, folder, str(R_ITERATIONS)])
        draws = pd.read_csv(Path(folder, "draws.csv")).to_numpy()
    return float(printed.split()[-1]), Law(*np.split(draws, 3, axis=1)).return_level(100)[None]


def effective_of_ours(data):
    """ArviZ would count every draw, but those of a run share its few ranges and nuggets.

    So this is the variance of the draws, over that of their mean between runs.
    """
    runs = np.log([levels_of(fit(*data, seed)).reshape(-1, SITES) for seed in range(RUNS)])
    return np.median(runs.var(axis=1).mean(axis=0) / runs.mean(axis=1).var(axis=0, ddof=1))


def compare():
    import arviz as az

    data = made_up(SITES)
    taken, effective = seconds(lambda: fit(*data), 6), effective_of_ours(data)
    ours = np.quantile(levels_of(fit(*data)), TAILS, axis=(0, 1))
    rows = [["bayesev", f"{taken:.1f}", f"{effective:,.0f}", "", ""]]
    peers = {"nutpie": by_nutpie}
    peers |= {"SpatialExtremes": by_spatial_extremes} if shutil.which("Rscript") else {}
    for name, run in peers.items():
        its_time, levels = run(*data)
        size = np.median([az.ess(each) for each in np.moveaxis(levels, 2, 0)])
        gaps = (np.quantile(levels, TAILS, axis=(0, 1)) - ours) / np.ptp(ours, axis=0)
        ratio, gap = effective / taken / (size / its_time), np.sqrt(np.mean(gaps**2))
        rows.append([name, f"{its_time:.0f}", f"{size:,.0f}", f"{ratio:,.0f}", f"{gap:.1%}"])
    headings = ["Seconds", "Effective draws", "Ours a second, over its", "Gap in quantiles"]
    print_table(["Method", *headings], rows)


def with_page(sites):
    with tempfile.TemporaryDirectory() as folder:
        bev.report(fit(*made_up(sites)), Path(folder, "page.html"))


def scale():
    setup = "from region import *\nwarnings.simplefilter('ignore')\nwith_page(10)"
    rows = []
    for name, call in {"The fit": "fit(*made_up({}))", "With its page": "with_page({})"}.items():
        few, many = (in_new_process(call.format(n), setup) for n in (400, 4000))
        rows.append([name, f"{few[0]:.1f}", f"{many[0] / few[0]:.1f}", f"{many[1]:,.0f}"])
    print()
    print_table(["", "400 sites (s)", "4,000 sites, over that", "Their peak MB"], rows)


def predict(tree, side):
    axis = np.linspace(0, 100, side)
    bev.predict_sites(tree, xr.Dataset(coords={"x": axis, "y": axis}))


def ungauged():
    setup = "from region import *\ntree = fit(*made_up(SITES))\npredict(tree, 10)"
    few, many = (in_new_process(f"predict(tree, {side})", setup) for side in (95, 300))
    print(
        f"\npredict_sites at 300 x 300 places: {many[0]:.0f} s and {many[1]:,.0f} MB, which is "
        f"{many[0] / few[0]:.1f} times as long as at a tenth of the places."
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    compare()
    scale()
    ungauged()
