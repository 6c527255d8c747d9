"""How the results here were saved, and their figures. Run it with bayesev at commit 8d00575.

Each file is what that commit wrote, packed with xz: most of a small NetCDF file is padding.
"""

import contextlib
import json
import lzma
import tempfile
import warnings
from pathlib import Path

import arviz as az
import bambi
import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from click.testing import CliRunner
from scipy import stats

import bayesev as bev
from bayesev.cli import main

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[2] / "examples" / "data"
EXACT = {"draws": 100, "chains": 2, "random_seed": 1}
MCMC = {"draws": 250, "chains": 2, "cores": 1, "random_seed": 1, "nuts_sampler": "pymc"}
MCMC |= {"progressbar": False}
SEA = pd.read_csv(DATA / "port_pirie.csv", index_col=0)["sea_level_m"][:40]
FLOW = pd.read_csv(DATA / "potomac.csv", index_col=0)["flow_cfs"][:40].astype(float)
HEAT = pd.read_csv(DATA / "northwest_heat.csv", index_col=0).iloc[:40, :5]
RAIN = pd.read_csv(DATA / "big_bear_daily.csv", index_col=0, parse_dates=True)["prec_in"]
RAIN = RAIN["1961":"1990"]
YEAR = {"year": SEA.index}
SAMPLE = ["chain", "draw"]
WORDING = {"message", "notes", "note_details", "source"}


def stationary_fits():
    yield "stationary", bev.fit_gev(SEA, log_likelihood=True, **EXACT)
    lows = {"minima": True, "censor_above": -3.7, "above": {-4.8: 20}}
    yield "minima", bev.fit_gev(-SEA, **lows, log_likelihood=True, **EXACT)
    yield "ties", bev.fit_gev([np.nan, *np.maximum(SEA, 3.9)], **EXACT)
    yield "rounded", bev.fit_gev(SEA.round(1), resolution=0.1, **EXACT)
    yield "no_mle", bev.fit_gev([41.0, 46.4, 65.1, 42.0, 64.0], **EXACT)
    yield "dropped", bev.fit_gev([*SEA, 9999], suspects="drop", **EXACT)
    floods = pd.concat([pd.Series({1877: 380e3, 1889: 460e3}), FLOW]).rename_axis("year")
    yield "history", bev.fit_gev(floods, below={300e3: range(1800, 1895)}, **EXACT)
    bounds = pd.DataFrame({"lower": SEA, "upper": SEA})
    bounds.iloc[:3] = [[3.9, 4.1], [-np.inf, 3.9], [4.2, np.inf]]
    yield "bounds", bev.fit_gev(bounds, **EXACT)
    yield "censored", bev.fit_gev(FLOW, censor_below=60e3, **EXACT)
    yield "floor", bev.fit_gev(np.maximum(4.3 - SEA, 0), minima=True, floor=0, **EXACT)
    yield "level_prior", bev.fit_gev(SEA, level_prior={500: stats.norm(5, 0.2)}, **EXACT)
    yield "normal_prior", bev.fit_gev(SEA, bev.normal_prior(0.1, 0.08), **EXACT)
    yield "own_prior", bev.fit_gev(SEA, lambda xi: np.exp(-xi * xi), (-0.4, 1), **EXACT)


def covariate_fits():
    for part in ("location", "scale", "proportional"):
        yield part, bev.fit_gev(SEA, **{part: YEAR}, **EXACT)
        yield f"{part}_minima", bev.fit_gev(8 - SEA, minima=True, **{part: YEAR}, **EXACT)
    both = YEAR | {"index": np.random.default_rng(1).normal(size=len(SEA))}
    yield "location_and_scale", bev.fit_gev(SEA, location=both, scale=YEAR, **EXACT)


def event_fits():
    yield "peaks_fixed", bev.fit_peaks(RAIN, 2.0, "3D", **EXACT)
    yield "peaks_averaged", bev.fit_peaks(RAIN, **EXACT)
    storms = 2 + np.random.default_rng(1).exponential(size=60)
    yield "peaks_list", bev.fit_peaks(storms, 2.0, years=20, **EXACT)
    yield "peaks_location", bev.fit_peaks(RAIN, 2.0, "3D", location="year", **EXACT)
    yield "peaks_minima", bev.fit_peaks(-RAIN, window="3D", minima=True, **EXACT)
    history = {"historical": pd.Series({1938: 12.0}), "below": {10.0: range(1920, 1961)}}
    yield "peaks_history", bev.fit_peaks(RAIN, 2.0, "3D", **history, **EXACT)
    yield "largest", bev.fit_largest(bev.block_maxima(RAIN, largest=3), **EXACT)


def pooled_fits():
    yield "region", (region := bev.fit_gev_region(HEAT, **EXACT))
    yield "region_minima", bev.fit_gev_region(-HEAT.iloc[:, :3], minima=True, **EXACT)
    yield "regional_prior", bev.fit_gev(SEA, bev.regional_prior(region), **EXACT)
    yield "durations", bev.fit_durations(RAIN, ["1D", "3D", "10D"], **EXACT)


def grids():
    rng, years = np.random.default_rng(1), np.arange(1981, 2021)
    cells = {"lat": [40.0, 41.0], "lon": [5.0, 6.0, 7.0]}
    values = rng.gumbel(300, 2, (40, 2, 3))
    values[:, 0, 0], values[:, 0, 1], values[7, 0, 2] = np.nan, 300, 9999  # three kinds of bad cell
    maxima = xr.DataArray(values, {"year": years, **cells}, name="heat", attrs={"units": "K"})
    yield "grid", bev.fit_gev_grid(maxima, periods=[10, 100])
    warming = np.linspace(0, 1.2, 40)
    warmer = maxima.copy(data=values + 2 * warming[:, None, None])
    change = {"location": {"warming": warming}, "versus": {"warming": 0.0}, "event_year": 2015}
    yield "grid_attribution", bev.fit_gev_grid(warmer, **change)
    days = pd.date_range("2001", "2020-12-31")
    daily = xr.DataArray(rng.exponential(5, (len(days), 2, 3)), {"time": days, **cells})
    yield "grid_peaks", bev.fit_gev_grid(bev.find_peaks(daily, per_year=3))


def spin_fits():
    counts = bev.CurieWeissModel().rvs(12, 0.3, 0.05, size=60, random_seed=1)[:, 1]
    yield "curie_weiss", bev.fit_curie_weiss(counts, 12, log_likelihood=True, **EXACT)
    seen, weights = np.unique(counts[(counts >= 3) & (counts <= 10)], return_counts=True)
    truncated = bev.fit_curie_weiss(seen, 12, weights=weights, truncated=(3, 10), **EXACT)
    yield "curie_weiss_truncated", truncated
    yield "potts", bev.fit_potts([50, 26, 24], beta=0.5, bounds=(-2, 2), **EXACT)


def saved_by_command(*words, draws=100):
    """The command takes many draws, so only the first are kept."""
    result = CliRunner().invoke(main, [*map(str, words), "--save", "scratch.nc"])
    assert result.exit_code == 0, result.output
    return xr.load_datatree("scratch.nc").isel(chain=[0, 1], draw=slice(draws))


def command_results():
    FLOW.to_csv("flow.csv")
    Path("old.csv").write_text("year,lower,upper\n1877,350000,420000\n1889,460000,460000\n")
    Path("periods.csv").write_text("first,last,level\n1800,1859,400000\n1860,1894,300000\n")
    history = "--historical", "old.csv", "--thresholds", "periods.csv"
    names = "--station", "Point of Rocks", "--units", "cfs"
    yield "command_history", saved_by_command("gev", "flow.csv", *history, *names)
    phoenix = DATA / "phoenix_summer.csv", "--column", "tmax_f"
    warming = "--covariates", DATA / "gistemp.csv", "--smooth", 4
    event = "--event-year", 1989, "--versus", "year=1950"
    yield "command_attribution", saved_by_command("attribute", *phoenix, *warming, *event)
    counts = bev.PottsModel(2, 3).rvs(20, 0.6, [0.5, -0.3, 0.0], size=30, random_seed=1)
    pd.DataFrame(counts, columns=["a", "b", "c"]).to_csv("counts.csv", index=False)
    yield "command_fields", saved_by_command("counts", "counts.csv", draws=250)


def sampled_models():
    model = bev.gev_model(SEA, "beta", location=YEAR)
    yield "model_trend", (tree := bev.sample(model, **MCMC))
    yield "model_laplace", bev.compute_laplace(tree.copy(), model)
    model = bev.gev_model(-SEA, minima=True, censor_above=-3.7, above={-4.8: 20}, resolution=0.01)
    yield "model_plain_sample", pm.sample(model=model, **MCMC)
    with pm.Model():
        mu, tau, xi = pm.Normal("mu", 4, 1), pm.HalfNormal("tau", 1), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", mu, tau, xi, observed=SEA)
        yield "own_gev", (tree := bev.sample(**MCMC))
        yield "own_laplace", bev.compute_laplace(tree.copy(), center="mle", space="natural")
    values = np.random.default_rng(1).gumbel([10, 20, 30], [1, 2, 3], (25, 3))
    with pm.Model(coords={"year": range(25), "site": list("abc")}):
        middle, spread = pm.Normal("middle", 20, 20, dims="site"), pm.HalfNormal("spread", 5)
        shape = pm.Normal("shape", 0, 0.3)
        bev.GEV("y", middle, spread * middle / 20, shape, observed=values, dims=("year", "site"))
        yield "own_sites", bev.sample(**MCMC)
    with pm.Model():
        sigma, xi = pm.HalfNormal("sigma", 2), pm.Normal("xi", 0, 0.3)
        bev.GPD("y", mu=2.0, sigma=sigma, xi=xi, observed=RAIN[RAIN > 2])
        yield "own_gpd", bev.compute_laplace(bev.sample(**MCMC))
    table = pd.DataFrame({"level": SEA[:12].to_numpy(), "x": np.linspace(-1, 1, 12)})
    model = bambi.Model("level ~ x", table, family=bev.bambi_family("gev"))
    yield "bambi", bev.sample(model, **MCMC)
    with pm.Model():
        pm.DiscreteUniform("count", 3, 9)
        yield "no_laplace", bev.compute_laplace(pm.sample(**MCMC))


def checked_models():
    with pm.Model() as model:
        pm.Poisson("events", pm.Gamma("rate", 2, 1), observed=[1, 0, 2])
        advi = pm.fit(random_seed=1, progressbar=False)
    yield "check_laplace", bev.check_normality(model).idata
    yield "check_advi", bev.check_normality(advi).idata
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("x", 0.1, 3, shape=25) ** 2, 0.5, observed=np.full(25, 9.0))
    yield "check_failed", bev.check_normality(model).idata
    with pm.Model() as model:
        pm.Poisson("y", pm.DiscreteUniform("count", 3, 9), observed=4)
    yield "check_undefined", bev.check_normality(model).idata
    with pm.Model() as model:
        mu = pm.Normal("a", 4) + pm.Normal("b") * np.linspace(-1, 1, 12)
        pm.Normal("y", mu, pm.HalfNormal("sigma"), observed=SEA[:12])
    yield "refine_regression", bev.refine(model, **EXACT)
    with pm.Model(coords={"group": list("abc")}) as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread", 2), dims="group")
        pm.Normal("y", effect, 1, observed=[1.5, -0.4, 0.8])
    yield "refine_hierarchy", bev.refine(model, **EXACT)


def all_results():
    yield from stationary_fits()
    yield from covariate_fits()
    yield from event_fits()
    yield from pooled_fits()
    yield from grids()
    yield from spin_fits()
    yield from command_results()
    yield from sampled_models()
    yield from checked_models()


def numbers(values):
    """Nested lists, with None for NaN."""
    values = np.asarray(values, float)
    return np.where(np.isnan(values), None, values).tolist()


def columns(table):
    return {name: numbers(column) for name, column in table.select_dtypes("number").items()}


def without_wording(figures):
    if not isinstance(figures, dict):
        return figures
    return {key: without_wording(each) for key, each in figures.items() if key not in WORDING}


def report_figures(path):
    words = ["report", str(path), "--json", "--csv", "table.csv"]
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    codes = [note["code"] for note in report["note_details"]]
    found = {"report": without_wording(report), "note_codes": codes}
    if "statuses" in report:
        found["cells"] = columns(pd.read_csv("table.csv", index_col=0))
    return found


def check_figures(tree):
    check = bev.check_normality(tree)
    names = "tv_distance", "tv_lower_bound", "log_evidence"
    return {"verdict": check.verdict} | {name: numbers(getattr(check, name)) for name in names}


def risk_figures(tree, report):
    at = report.get("at")  # the last year's covariates
    levels = bev.return_level(tree, [10, 100], at).quantile([0.025, 0.5, 0.975], SAMPLE)
    event = float(levels.sel(period=10, quantile=0.5).median())
    chance = bev.exceedance_probability(tree, event, at).mean(SAMPLE)
    found = {"at": at, "levels": numbers(levels), "event": event, "exceedance": numbers(chance)}
    if at:
        versus = {name: 1950 if name == "year" else 0 for name in at}
        ratio = bev.probability_ratio(tree, event, at, versus)
        found |= {"versus": versus, "attribution": columns(bev.attribution_summary(ratio))}
    if "threshold" in report:
        levels = bev.return_level(tree, 5, at, recurrence=True)
        found["recurrence_level"] = numbers(levels.median(SAMPLE))
    if "sites" in report:
        found["region"] = columns(bev.region_summary(tree, 100))
    with contextlib.suppress(bev.InputError):  # only a steady, exact fit can be made again
        found["xi_by_prior"] = numbers(bev.compare_priors(tree)["xi", "median"])
    return found


def figures(path):
    found = report_figures(path)
    if "cells" in found:
        return found
    tree = az.from_netcdf(path)
    with contextlib.suppress(bev.InputError):  # MCMC draws alone cannot be checked
        found["check"] = check_figures(tree)
    if {"return_levels", "sites", "durations"} & found["report"].keys():
        found |= risk_figures(tree, found["report"])
    return found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    paths = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, result in all_results():
            result.to_netcdf(path := Path(f"{name}.nc"))
            (HERE / f"{name}.nc.xz").write_bytes(lzma.compress(path.read_bytes()))
            paths.append(path)
        # Only now, when no model is in context, do the figures come from the files alone.
        lines = [f"{json.dumps(path.stem)}: {json.dumps(figures(path))}" for path in paths]
    (HERE / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
