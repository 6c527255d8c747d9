"""How the results here were saved, and their figures. Run it with bayesev at commit 0d85ac0.

The kinds of result are those of format 2, and those that format 3 added.
"""

import contextlib
import importlib.util
import json
import lzma
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from scipy import stats

import bayesev as bev

HERE = Path(__file__).resolve().parent
spec = importlib.util.spec_from_file_location("format_2", HERE.parent / "format_2" / "make.py")
earlier = importlib.util.module_from_spec(spec)
spec.loader.exec_module(earlier)
DATA, EXACT, SEA, RAIN = earlier.DATA, earlier.EXACT, earlier.SEA, earlier.RAIN
WARMING = pd.read_csv(DATA / "gistemp.csv", index_col="year")["anomaly_c"]
# Format 3 stores these as format 2 did, or as another result here shows.
REPEATED = {"location_minima", "scale_minima", "scale", "own_laplace", "own_gpd", "command_fields"}


def new_single_fits():
    gappy = RAIN.drop(RAIN["1970-02":"1970-11"].index).drop(RAIN["1980-01":"1980-03"].index)
    record = bev.read_record(gappy, absent="gap")
    yield "partial_years", bev.fit_gev(record, posterior_predictive=True, **EXACT)
    yield "partial_years_trend", bev.fit_gev(record, proportional=WARMING, **EXACT)
    yield "censored_trend", bev.fit_gev(SEA, censor_below=3.8, location=WARMING, **EXACT)
    yield "capped", bev.fit_gev(np.minimum(SEA, 4.3), cap=4.3, **EXACT)
    rise = pd.Series(0.003 * (SEA.index - 1940), SEA.index, name="msl")
    yield "offset", bev.fit_gev(SEA + rise, offset=rise, **EXACT)
    yield "gumbel", bev.fit_gev(SEA, xi_bounds=(0, 0), **EXACT)
    each = {"mu": stats.norm(4, 0.5), "xi": stats.norm(0, 0.2)}
    yield "parameter_priors", bev.fit_gev(SEA, each, **EXACT)
    trend = bev.fit_gev(SEA, location=WARMING, **EXACT)
    yield "question", bev.with_question(trend, event_year=1953, versus={"year": 1900})
    seasons = {"snowmelt": [4, 5, 6, 7, 8], "rain": [9, 10, 11, 12, 1, 2, 3]}
    fits = {
        name: bev.fit_gev(bev.read_record(DATA / "simulated_river.csv", months=months), **EXACT)
        for name, months in seasons.items()
    }
    yield "populations", bev.combine_populations(fits, random_seed=1)
    slow = RAIN.rolling(200, min_periods=1).mean()
    yield "peaks_unused", bev.fit_peaks(slow, **EXACT)


def new_regions():
    rain = bev.read_stations(DATA / "simulated_rain.csv", units="mm")
    gauges = bev.read_places(DATA / "simulated_gauges.csv")[:8]
    rain = {name: rain[name] for name in gauges.index}
    region = bev.fit_gev_region(rain, gauges, ["elevation"], proportional=WARMING, **EXACT)
    yield "region_places", region
    places = bev.read_places(DATA / "simulated_places.csv")
    yield "prediction", bev.predict_sites(region, places, random_seed=1)
    days = pd.date_range("2001", "2020-12-31")
    daily = pd.DataFrame(np.random.default_rng(1).exponential(5, (len(days), 3)), days, list("abc"))
    yield "region_peaks", bev.fit_gev_region(daily, per_year=3, **EXACT)
    yield "region_largest", bev.fit_gev_region(daily, largest=2, **EXACT)
    heat = earlier.HEAT
    yield "region_censored", bev.fit_gev_region(heat, censor_below=heat.quantile(0.2), **EXACT)
    cells = xr.DataArray(daily.to_numpy(), {"time": days, "cell": [1, 2, 3]})
    yield "grid_largest", bev.fit_gev_grid(bev.block_maxima(cells, largest=2))


def new_models():
    values = np.random.default_rng(1).gumbel(size=(30, 1)) + np.random.default_rng(2).gumbel(
        size=(30, 3)
    )
    with pm.Model(coords={"year": range(30), "site": list("abc")}) as model:
        mu, tau, xi = pm.Normal("mu", 0, 5), pm.HalfNormal("tau", 3), pm.Normal("xi", 0, 0.3)
        bev.GEV("y", mu, tau, xi, observed=values, dims=("year", "site"))
    tree = bev.sample(model, **earlier.MCMC)
    yield "adjusted", bev.adjust_for_dependence(tree, model, cluster="year")
    with pm.Model(coords={"group": range(12)}) as model:
        effect = pm.Normal("effect", 0, pm.HalfNormal("spread", 2), dims="group")
        pm.Normal("y", effect, 1, observed=np.random.default_rng(1).normal(0, 2, 12))
    yield "check_nested", bev.check_normality(model).idata


def all_results():
    yield from new_single_fits()
    yield from new_regions()
    yield from new_models()
    yield from ((name, each) for name, each in earlier.all_results() if name not in REPEATED)


def figures(path):
    """A ratio is summarised for one site at a time, so a region with covariates has its report."""
    try:
        return earlier.figures(path)
    except bev.InputError:
        return earlier.report_figures(path)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    paths = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, result in all_results():
            result.to_netcdf(path := Path(f"{name}.nc"))
            (HERE / f"{name}.nc.xz").write_bytes(lzma.compress(path.read_bytes()))
            paths.append(path)
        lines = [f"{json.dumps(path.stem)}: {json.dumps(figures(path))}" for path in paths]
    (HERE / "figures.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
