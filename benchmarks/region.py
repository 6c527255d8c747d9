"""A region beside NUTS on its hierarchy. Give a CSV file of years by sites, or none."""

import sys
import warnings

import numpy as np
import pandas as pd
import pymc as pm
from timing import in_new_process, seconds

import bayesev as bev

NUTS_SITES = 106


def made_up(sites):
    rng = np.random.default_rng(1)
    xi = rng.normal(-0.2, 0.05, sites)
    return pd.DataFrame(95 + 3 * np.expm1(xi * rng.gumbel(size=(100, sites))) / xi)


def nuts_seconds(table):
    years, site = np.nonzero(table.notna().to_numpy())
    with pm.Model():
        mu = pm.Normal("mu", table.mean().to_numpy(), 20)
        tau = pm.LogNormal("tau", np.log(table.std().to_numpy()), 2)
        mean, spread = pm.Normal("xi_mean", 0, 1), pm.HalfNormal("xi_spread", 0.1)
        xi = pm.Normal("xi", mean, spread, shape=table.shape[1])
        bev.GEV("y", mu=mu[site], tau=tau[site], xi=xi[site], observed=table.values[years, site])
        tree = bev.sample(chains=4, nuts_sampler="nutpie", quiet=True, suspects="keep")
    return tree.posterior.attrs["sampling_time"]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table = pd.read_csv(sys.argv[1], index_col=0) if sys.argv[1:] else made_up(424)
    ours = seconds(lambda: bev.fit_gev_region(table, suspects="keep"), 6)
    peer = nuts_seconds(table.iloc[:, :NUTS_SITES])
    scaled = peer * table.shape[1] / NUTS_SITES
    print(
        f"{table.shape[1]} sites: {ours:.2f} s. nutpie takes {peer:.0f} s for {NUTS_SITES} of "
        f"them; in proportion, that is {scaled / ours:.0f} times as long."
    )
    setup = "from region import *\nwarnings.simplefilter('ignore')\nbev.fit_gev_region(made_up(3))"
    few, many = (
        in_new_process(f"bev.fit_gev_region(made_up({n}), suspects='keep')", setup)
        for n in (400, 4000)
    )
    print(
        f"4,000 sites take {many[0] / few[0]:.1f} times as long as 400, and {many[1]:.0f} MB "
        f"against {few[1]:.0f}."
    )
