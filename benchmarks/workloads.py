"""A small and a large made-up input for each public function and command."""

from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import bayesev as bev

NOW, THEN = {"warming": 1.0}, {"warming": 0.0}


class Inputs:
    """Data of one size, their files in `folder`, and fits of them, each made when first needed."""

    def __init__(self, folder, large):
        self.folder, rng = Path(folder), np.random.default_rng(7)

        def size(small, big):
            return big if large else small

        def maxima(*shape):
            return (40 + 8 * np.expm1(0.08 * rng.gumbel(size=shape)) / 0.08).round(2)

        years = pd.RangeIndex(2021 - size(47, 1000), 2021, name="year")
        self.warming = pd.DataFrame({"warming": np.linspace(0, 1, len(years)) ** 2}, years)
        self.y = (maxima(len(years)) + 4 * self.warming["warming"]).round(2).rename("flow")
        self.models = [self.y + rng.normal(0, 3, len(years)) for _ in range(size(3, 20))]
        days = pd.date_range(f"{size(1996, 1871)}-01-01", "2020-12-31", name="date")
        wet = rng.random(len(days)) < 0.4
        self.daily = pd.Series((7 * rng.weibull(0.8, len(days)) * wet).round(1), days, name="rain")
        names = pd.Index([f"S{i}" for i in range(size(15, 300))], name="station")
        self.sites = pd.DataFrame(maxima(40, len(names)), years[-40:], names)
        self.places = pd.DataFrame(rng.uniform(40, 45, (len(names), 2)), names, ["lon", "lat"])
        side = size(8, 80)
        coords = {"year": years[-47:], "lat": np.arange(side) / 2, "lon": np.arange(side) / 2}
        self.cube = xr.DataArray(maxima(47, side, side), coords, name="rain")
        self.totals = rng.integers(*size((10, 30, 30), (100, 200, 300)))
        self.colours = pd.DataFrame(
            [rng.multinomial(n, rng.dirichlet([30, 20, 20, 20])) for n in self.totals],
            columns=list("abcd"),
        )
        self.units = size(200, 20_000)

    def path(self, name):
        return str(self.folder / name)

    def write_files(self):
        self.folder.mkdir(exist_ok=True)
        for name in "y", "warming", "daily", "sites", "places":
            getattr(self, name).to_csv(self.path(f"{name}.csv"))
        for number, model in enumerate(self.models):
            model.round(2).to_csv(self.path(f"model_{number}.csv"))
            self.warming.to_csv(self.path(f"gsat_{number}.csv"))
        self.colours.to_csv(self.path("colours.csv"), index=False)
        pairs = pd.DataFrame({"no": self.totals - self.colours["a"], "yes": self.colours["a"]})
        pairs.to_csv(self.path("pairs.csv"), index=False)
        self.cube.to_netcdf(self.path("cube.nc"))
        bev.save(self.fit, self.path("fit.nc"))

    def model(self):
        return bev.gev_model(self.y, location=self.warming)

    fit = cached_property(lambda self: bev.fit_gev(self.y))
    trend = cached_property(lambda self: bev.fit_gev(self.y, location=self.warming))
    peaks = cached_property(lambda self: bev.fit_peaks(self.daily))
    region = cached_property(lambda self: bev.fit_gev_region(self.sites, self.places))
    depths = cached_property(lambda self: bev.fit_durations(self.daily, ["1D", "2D", "5D"]))
    grid = cached_property(lambda self: bev.fit_gev_grid(self.cube, "year"))
    spins = cached_property(lambda self: bev.fit_curie_weiss(self.colours["a"], self.totals))
    pymc = cached_property(model)
    draws = cached_property(lambda self: bev.sample(self.pymc, quiet=True))

    @cached_property
    def sources(self):
        fits = [bev.fit_gev(each, location=self.warming) for each in self.models]
        return {"station": self.trend}, dict(zip(map(str, range(len(fits))), fits))


def given(*arguments, **keywords):
    return arguments, keywords


# What each function is given. A fit comes before the functions that read it.
FUNCTIONS = {
    "read_record": lambda i: given(i.path("daily.csv")),
    "read_covariates": lambda i: given(i.path("warming.csv")),
    "read_stations": lambda i: given(i.path("sites.csv")),
    "read_places": lambda i: given(i.path("places.csv")),
    "read_durations": lambda i: given(i.path("daily.csv")),
    "read_counts": lambda i: given(i.path("colours.csv")),
    "read_grid": lambda i: given(i.path("cube.nc")),
    "block_maxima": lambda i: given(i.daily),
    "block_coverage": lambda i: given(i.daily),
    "find_peaks": lambda i: given(i.daily, per_year=3),
    "shape_prior": lambda i: given("mdi"),
    "beta_prior": lambda i: given(),
    "normal_prior": lambda i: given(0.1, 0.2),
    "fisher_information": lambda i: given(0.1),
    "gev_mle": lambda i: given(i.y),
    "fit_gev": lambda i: given(i.y),
    "fit_gev, with a trend": lambda i: given(i.y, location=i.warming),
    "fit_peaks": lambda i: given(i.daily),
    "fit_largest": lambda i: given(i.daily, 3),
    "fit_gev_grid": lambda i: given(i.cube, "year"),
    "fit_gev_region": lambda i: given(i.sites, i.places),
    "fit_durations": lambda i: given(i.daily, ["1D", "2D", "5D"]),
    "site_likelihoods": lambda i: given(i.sites, i.places),
    "predict_sites": lambda i: given(i.region, i.places + 0.01),
    "regional_prior": lambda i: given(i.region, i.places[:1] + 0.01),
    "region_summary": lambda i: given(i.region),
    "return_level": lambda i: given(i.fit, [10, 100]),
    "predictive_level": lambda i: given(i.fit, [10, 100]),
    "predictive_maximum": lambda i: given(i.fit, 50),
    "exceedance_probability": lambda i: given(i.fit, 80),
    "end_point": lambda i: given(i.fit),
    "probability_ratio": lambda i: given(i.trend, 80, NOW, THEN),
    "attribution_summary": lambda i: given(bev.probability_ratio(i.trend, 80, NOW, THEN)),
    "with_question": lambda i: given(i.trend, at=NOW, versus=THEN, event=80),
    "compare_priors": lambda i: given(i.fit),
    "compare_distributions": lambda i: given(i.fit),
    "compare_fits": lambda i: given({"stationary": i.fit, "trend": i.trend}),
    "combine_populations": lambda i: given({"rain": i.fit, "snow": bev.fit_gev(i.models[0])}),
    "synthesize": lambda i: given(*i.sources, year=2020, change=-1),
    "check_normality": lambda i: given(i.fit),
    "save": lambda i: given(i.fit, i.path("saved.nc")),
    "load": lambda i: given(i.path("fit.nc")),
    "fit_curie_weiss": lambda i: given(i.colours["a"], i.totals),
    "fit_potts": lambda i: given(i.colours),
    "fit_counts": lambda i: given(bev.read_counts(i.path("colours.csv"))),
    "count_summary": lambda i: given(i.spins),
    "plot_return_levels": lambda i: given(i.fit),
    "plot_fit_qq": lambda i: given(i.fit),
    "plot_record": lambda i: given(i.fit),
    "plot_qq": lambda i: given(i.fit),
    "plot_contours": lambda i: given(i.fit),
    "plot_mahalanobis": lambda i: given(i.fit),
    "plot_levels_over_time": lambda i: given(i.trend),
    "plot_residuals": lambda i: given(i.trend),
    "plot_thresholds": lambda i: given(i.peaks),
    "plot_grid": lambda i: given(i.grid),
    "plot_region": lambda i: given(i.region),
    "plot_shapes": lambda i: given(i.region),
    "plot_durations": lambda i: given(i.depths),
    "plot_synthesis": lambda i: given(bev.synthesize(*i.sources, year=2020, change=-1)),
    "plot_frequencies": lambda i: given(i.spins),
    "plot_limit": lambda i: given(bev.CurieWeissModel(4), i.units, 0.2, 0.1),
    "plot_phase_diagram": lambda i: given(bev.CurieWeissModel(4)),
    "build_report": lambda i: given(i.fit),
    "report": lambda i: given(i.fit, i.path("page.html")),
    "gev_model": lambda i: given(i.y, location=i.warming),
    "bambi_family": lambda i: given("gev"),
    "sample": lambda i: given(i.pymc, quiet=True),
    "check_normality, of a model": lambda i: given(i.pymc),
    "refine": lambda i: given(model=i.pymc),
    "compute_laplace": lambda i: given(i.draws.copy(), i.pymc),
    "adjust_for_dependence": lambda i: given(i.draws, i.pymc, cluster=i.y.index // 2),
}
TIMED_WITHIN_OTHERS = {"gev_prior"}  # by gev_model

COMMANDS = {
    "gev": "gev y.csv",
    "gev, with a trend": "gev y.csv --covariates warming.csv",
    "attribute": "attribute y.csv --covariates warming.csv --event-value 80 --versus warming=0",
    "peaks": "peaks daily.csv",
    "largest": "largest daily.csv -r 3",
    "synthesize": "synthesize --observed y.csv --covariates warming.csv --models model_*.csv "
    "--model-covariates gsat_*.csv --year 2020 --change=-1",
    "region": "region sites.csv --coordinates places.csv",
    "durations": "durations daily.csv",
    "grid": "grid cube.nc maps.nc",
    "counts, Curie-Weiss": "counts pairs.csv",
    "counts, Potts": "counts colours.csv",
    "report": "report fit.nc",
}
