"""The ways in which one record can reach a GEV fit."""

import pandas as pd
import pymc as pm
import xarray as xr
from click.testing import CliRunner
from sampling import QUICK
from support import gev_sample

import bayesev as bev
from bayesev.cli import main

Y = pd.Series(gev_sample(40, 0.1, 1), pd.RangeIndex(1960, 2000, name="year"), name="y")


def status(y, **options):
    cell = bev.fit_gev_grid(xr.DataArray(y, dims="year"), **options)
    return cell["status"].attrs["flag_meanings"].split()[cell["status"].item()], cell


def command(y, folder, minima=False, **options):
    y.to_csv(folder / "y.csv")
    words = ["gev", str(folder / "y.csv"), "--json", *["--minima"] * minima]
    for name, value in options.items():
        text = ",".join(f"{k}:{v}" for k, v in value.items()) if isinstance(value, dict) else value
        words.append(f"--{name.replace('_', '-')}={text}")
    return CliRunner().invoke(main, words, catch_exceptions=False)


def own_model(y, **options):
    with pm.Model():
        bev.GEV("y", pm.Normal("a", 10, 9), pm.HalfNormal("b", 9), pm.Normal("c"), observed=y)
        return bev.sample(draws=2, tune=0, step=bev.AdaptiveMetropolis(), **QUICK, **options)


def under_gev_prior(y):
    with pm.Model():
        bev.gev_prior(data=y)


ENTRIES = [bev.fit_gev, bev.gev_mle, bev.gev_model, own_model, under_gev_prior]
