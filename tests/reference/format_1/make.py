"""How the trees here were saved, and their figures. It needs bayesev at commit 377d6e8."""

import json
import warnings
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from click.testing import CliRunner

import bayesev as bev
from bayesev.cli import main

HERE = Path(__file__).parent
DATA = HERE.parents[2] / "examples" / "data"
EXACT = {"draws": 100, "chains": 2, "random_seed": 1}
MCMC = {"draws": 300, "chains": 2, "cores": 1, "random_seed": 1, "nuts_sampler": "pymc"}
Y = pd.read_csv(DATA / "port_pirie.csv", index_col=0)["sea_level_m"][:40]
SITES = np.random.default_rng(1).gumbel([10, 20, 30], [1, 2, 3], (25, 3))


def exact_trees():
    lows = {"minima": True, "censor_above": -3.7, "above": {-4.8: 20}}
    yield "minima", bev.fit_gev(-Y, **lows, log_likelihood=True, **EXACT)
    yield "own_prior", bev.fit_gev(Y.to_numpy(), lambda xi: np.exp(-xi * xi), (-0.4, 1), **EXACT)
    yield "ties", bev.fit_gev([np.nan, *np.maximum(Y - 3.9, 0)], **EXACT)
    yield "no_mle", bev.fit_gev([41.0, 46.4, 65.1, 42.0, 64.0], **EXACT)
    yield "curie_weiss", bev.fit_curie_weiss([3, 9, 5, 7, 11], 12, **EXACT)
    yield "potts", bev.fit_potts([50, 26, 24], beta=0.5, bounds=(-2, 2), **EXACT)


def saved_by_command(*words):
    CliRunner().invoke(main, [*map(str, words), "--save", "scratch.nc"], catch_exceptions=False)
    tree = xr.load_datatree("scratch.nc").isel(chain=[0, 1], draw=slice(300))
    Path("scratch.nc").unlink()
    return tree


def command_trees():
    phoenix = DATA / "phoenix_summer.csv", "--column", "tmax_f"
    yield "command", saved_by_command("gev", DATA / "potomac.csv")
    yield "command_trend", saved_by_command("gev", *phoenix, "--location", "year")
    counts = bev.PottsModel(2, 3).rvs(20, 0.6, [0.5, -0.3, 0.0], size=30, random_seed=1)
    pd.DataFrame(counts, columns=["a", "b", "c"]).to_csv("counts.csv", index=False)
    yield "command_fields", saved_by_command("counts", "counts.csv")
    Path("counts.csv").unlink()


def model_trees():
    years = {"year": Y.index}
    model = bev.gev_model(-Y, minima=True, censor_above=-3.7, above={-4.8: 20}, resolution=0.01)
    yield "model_minima", pm.sample(model=model, **MCMC)
    model = bev.gev_model(Y, "beta", years, years)
    yield "model_trend", bev.compute_laplace(bev.sample(model, **MCMC), model)
    with pm.Model():
        bev.GEV("level", *bev.gev_prior(data=Y), observed=Y)
        yield "gev_prior", pm.sample(**MCMC)
    with pm.Model():
        mu, tau, xi = pm.Normal("mu", 4, 1), pm.HalfNormal("tau", 1), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", mu, tau, xi, observed=Y)
        yield "own_plain", (tree := bev.sample(**MCMC))
        yield "own_laplace", bev.compute_laplace(tree.copy())
    with pm.Model(coords={"year": range(25), "site": list("abc")}):
        mu, tau = pm.Normal("mu", 20, 20, dims="site"), pm.HalfNormal("tau", 5, dims="site")
        bev.GEV("y", mu, tau, pm.Normal("xi", 0, 0.3), observed=SITES, dims=("year", "site"))
        yield "own_sites", bev.sample(**MCMC)
    for name in ("own_regression", "own_intercept"):
        with pm.Model():
            whole = name == "own_regression"
            mu = pm.Normal("a" if whole else "mu", 4) + pm.Normal("b") * np.linspace(-1, 1, 15)
            mu = pm.Deterministic("mu", mu) if whole else mu
            bev.GEV("y", mu, pm.HalfNormal("tau"), pm.Normal("xi", 0, 0.3), observed=Y[:15])
            yield name, bev.sample(**MCMC)
    for name, build in (("other", pm.Gamma), ("other_no_laplace", pm.DiscreteUniform)):
        with pm.Model():
            build("rate", 3, 9)
            yield name, bev.compute_laplace(pm.sample(**MCMC))


def figures(path):
    tree, found = az.from_netcdf(path), {}
    try:
        at = {"year": 1950} if "location_slope" in tree.posterior else None
        found["level"] = bev.return_level(tree, 100, at).median(["chain", "draw"]).values.tolist()
    except ValueError:
        pass
    if (result := CliRunner().invoke(main, ["report", str(path), "--json"])).exit_code == 0:
        found["report"] = json.loads(result.stdout)
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for trees in (exact_trees, command_trees, model_trees):
        for name, tree in trees():
            tree.to_netcdf(HERE / f"{name}.nc")
    found = {path.stem: figures(path) for path in sorted(HERE.glob("*.nc"))}
    lines = [f"{json.dumps(name)}: {json.dumps(each)}" for name, each in found.items()]
    (HERE / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
