"""Each kind of data, from each type of input, at each extent and with each option.

Every cell agrees with its equivalent, or is refused for a reason that the manual gives.
"""

import json
from dataclasses import dataclass
from functools import cache
from inspect import signature
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from click.testing import CliRunner
from identities import assert_has_the_density_of
from support import ROOT, TAILS, no_warnings

import bayesev as bev
from bayesev.cli import main
from bayesev.cli.settings import DRAWS

pytestmark = pytest.mark.slow

KINDS = "blocks", "peaks", "largest"
OPTIONS = "plain", "minima", "covariate", "attribution", "history", "leave_out", "ensemble"
INPUTS = {
    "site": ("series", "frame", "polars", "array", "record", "csv", "netcdf", "command"),
    "region": ("series", "frame", "polars", "array", "record", "csv", "netcdf", "command"),
    "grid": ("array", "dask", "netcdf", "command"),
    "model": ("series", "csv"),
}
# The words in which the manual gives the reasons.
NO_HISTORY = "History belongs to one place"
NO_POOLED_PEAKS = "each member's peaks have a threshold of their own"

ROUNDING = 0.002  # of an interval: a mirrored quantile is that of the neighbouring draw
SITES = list("ABCD")
DAYS = pd.date_range("1991-01-01", "2020-12-31", freq="5D", name="date")
WARMING = pd.Series(
    np.linspace(0, 1.2, 121) ** 2, pd.RangeIndex(1900, 2021, name="year"), name="gmst"
)
EVENT_YEAR, PAST = 2015, {"year": 1950}
FLOODS = pd.Series({1910: 75.0, 1955: 82.0}, name="level").rename_axis("year")
PER_YEAR, LARGEST, WINDOW = 3, 3, "6D"
SAMPLING = {"draws": DRAWS, "random_seed": 0}  # as the command has it


@dataclass(frozen=True)
class Case:
    kind: str
    option: str

    @property
    def sign(self):
        return -1 if self.option == "minima" else 1

    @property
    def data(self):
        """Over date and site, and for an ensemble over member too."""
        noise = np.random.default_rng(7).exponential(6, (2, len(DAYS), len(SITES)))
        values = self.sign * (20 + noise + 3 * WARMING[DAYS.year].to_numpy()[:, None]).round(3)
        coords = {"member": ["r1", "r2"], "date": DAYS, "site": SITES}
        array = xr.DataArray(values, coords, name="level")
        return array if self.option == "ensemble" else array.isel(member=0, drop=True)

    @property
    def options(self):
        """Those that a single fit and a grid share."""
        return {
            "minima": {"minima": True},
            "covariate": {"location": WARMING},
            "attribution": {"location": WARMING},
            "leave_out": {"leave_out": EVENT_YEAR},
        }.get(self.option, {})

    @property
    def history(self):
        return {"historical": FLOODS, "below": {70.0: 90}} if self.option == "history" else {}

    @property
    def question(self):
        return {"versus": PAST, "event_year": EVENT_YEAR} if self.option == "attribution" else {}

    @property
    def events(self):
        """How a region or a grid takes them from each series."""
        counts = {"peaks": {"per_year": PER_YEAR}, "largest": {"largest": LARGEST}}
        return counts[self.kind] | {"window": WINDOW} if self.kind in counts else {}

    @property
    def threshold(self):
        """The one that a region or a grid finds for the first site."""
        series = as_input(self.data.sel(site="A", drop=True), "series", None)
        peaks = bev.find_peaks(series, window=WINDOW, per_year=PER_YEAR, minima=self.sign < 0)
        return peaks.attrs["threshold"]


def as_input(array, form, folder):
    table = array.to_series().reset_index()
    if form in ("csv", "command"):
        table.to_csv(folder / "data.csv", index=False)
        return folder / "data.csv"
    if form == "netcdf":
        array.to_netcdf(folder / "data.nc")
        return folder / "data.nc"
    return {
        "series": array.to_series,
        "frame": lambda: table,
        "polars": lambda: pl.DataFrame({name: table[name].to_list() for name in table}),
        "array": lambda: array,
        "record": lambda: bev.read_record(table),
    }[form]()


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    if result.exit_code:
        raise bev.InputError(result.stderr)
    return result.stdout


def flags(case, folder):
    """The options as they are typed."""
    WARMING.to_csv(folder / "warming.csv")
    FLOODS.to_csv(folder / "floods.csv")
    covariates = ["--covariates", folder / "warming.csv"]
    return {
        "minima": ["--minima"],
        "covariate": covariates,
        "attribution": [*covariates, "--versus", "year=1950", "--event-year", EVENT_YEAR],
        "history": ["--historical", folder / "floods.csv", "--below", "70:90"],
        "leave_out": ["--leave-out", EVENT_YEAR],
    }.get(case.option, [])


def event_flags(case):
    names = {"per_year": "--peaks-per-year", "largest": "--largest", "window": "--window"}
    return [word for name, value in case.events.items() for word in (names[name], value)]


def fit_site(case, source, **further):
    options = SAMPLING | case.options | case.history | further
    if case.kind == "peaks":
        return bev.fit_peaks(source, case.threshold, WINDOW, **options)
    if case.kind == "largest":
        return bev.fit_largest(source, LARGEST, window=WINDOW, **options)
    # A bare series is refused by fit_gev, so that nobody fits daily values by mistake.
    return bev.fit_gev(bev.read_record(source) if np.ndim(source) else source, **options)


def main_figures(figures):
    ends = [figures["return_levels"]["100"], *filter(None, [figures.get("intensity_change")])]
    return np.array([list(each.values()) for each in ends])


def of_site(case, form, folder):
    source = as_input(case.data.sel(site="A", drop=True), form, folder)
    if form != "command":
        return main_figures(bev.build_report(fit_site(case, source), **case.question).figures)
    kind = {
        "blocks": ["gev"],
        "peaks": ["peaks", f"--threshold={case.threshold!r}", "--window", WINDOW],
        "largest": ["largest", "--largest", LARGEST, "--window", WINDOW],
    }[case.kind]
    command = ["attribute" if case.question else kind[0], source, *kind[1:], *flags(case, folder)]
    return main_figures(json.loads(run(*command, "--json")))


@cache
def single_fit(case):
    """Minima are set beside the maxima of their negatives."""
    if case.option == "minima":
        return -single_fit(Case(case.kind, "plain"))[:, ::-1]
    return of_site(case, "series", None)


def fit_region(case, form, folder):
    options = SAMPLING | case.options | case.events
    if form in ("series", "record") or case.history:
        one_by_one = "csv" if form == "command" else form
        sites = {
            site: bev.read_record(
                as_input(case.data.sel(site=site, drop=True), one_by_one, folder), **case.history
            )
            for site in SITES
        }
        return bev.fit_gev_region(sites, **options)
    source = as_input(case.data, form, folder)
    if form != "command":
        return bev.fit_gev_region(bev.read_stations(source), **options)
    run("region", source, *event_flags(case), *flags(case, folder), "--save", folder / "fit.nc")
    return bev.load(folder / "fit.nc")


def of_region(case, form, folder):
    """The first site's level, pooled and alone, and any change in its event."""
    page = bev.build_report(fit_region(case, form, folder), periods=[100], **case.question)
    names = ["level_100_pooled", "level_100_alone", *["intensity_change"] * bool(case.question)]
    row = page.numbers.loc["A"]
    return np.array([[row[name + end] for end in ("_lower", "", "_upper")] for name in names])


@cache
def region_of_series(case):
    if case.option == "minima":
        return -region_of_series(Case(case.kind, "plain"))[:, ::-1]
    return of_region(case, "series", None)


def of_grid(case, form, folder):
    member = "member" if case.option == "ensemble" else None
    minima = {"minima": case.sign < 0}
    if form == "command":
        words = [
            *event_flags(case),
            *flags(case, folder),
            *(["--member", member] if member else []),
        ]
        run("grid", as_input(case.data, "netcdf", folder), folder / "maps.nc", *words)
        maps = bev.load(folder / "maps.nc")
    else:
        if form == "netcdf":
            cells = bev.read_grid(as_input(case.data, form, folder), **case.events, **minima)
        else:
            array = case.data.chunk(site=2, date=800) if form == "dask" else case.data
            take = bev.find_peaks if case.kind == "peaks" else bev.block_maxima
            cells = take(array, **case.events, **minima)
        maps = bev.fit_gev_grid(cells, member=member, **case.options, **case.question)
    cell = maps.sel(site="A", period=100, quantile=TAILS)
    return np.array([cell[name] for name in ("return_level", "event_change") if name in cell])


def model_of(case, form, folder):
    source = as_input(case.data.sel(site="A", drop=True), form, folder)
    minima = case.sign < 0
    if case.kind == "peaks":
        events = bev.find_peaks(source, case.threshold, WINDOW, minima=minima)
    else:
        events = bev.block_maxima(source, minima=minima, **case.events)
    return bev.gev_model(events, **case.options, **case.history)


def grid_manual():
    return " ".join((ROOT / "docs" / "grids.md").read_text("utf-8").split())


def assert_close(figures, expected, share_of_width):
    assert np.all(np.abs(figures - expected) <= share_of_width * np.ptp(expected, axis=1)[:, None])


CELLS = [
    (kind, form, extent, option)
    for extent, forms in INPUTS.items()
    for kind, form, option in product(KINDS, forms, OPTIONS)
]


@pytest.mark.parametrize(("kind", "form", "extent", "option"), CELLS)
def test_each_cell_agrees_with_its_equivalent_or_is_refused(kind, form, extent, option, tmp_path):
    case = Case(kind, option)
    with no_warnings():
        if (extent, option) == ("grid", "history"):
            assert NO_HISTORY in grid_manual()
            assert not {"historical", "below"} & set(signature(bev.fit_gev_grid).parameters)
        elif (extent, kind, option) == ("grid", "peaks", "ensemble"):
            assert NO_POOLED_PEAKS in grid_manual()
            with pytest.raises(bev.InputError, match=NO_POOLED_PEAKS):
                of_grid(case, form, tmp_path)
        elif extent == "site":
            assert_close(of_site(case, form, tmp_path), single_fit(case), ROUNDING)
        elif extent == "model":
            fit = fit_site(case, as_input(case.data.sel(site="A", drop=True), "series", None))
            assert_has_the_density_of(fit, model_of(case, form, tmp_path))
        elif extent == "region":
            assert_close(of_region(case, form, tmp_path), region_of_series(case), ROUNDING)
        else:
            # A cell is integrated on a small lattice, which leaves up to 5% of the interval.
            assert_close(of_grid(case, form, tmp_path), single_fit(case), 0.06)


@pytest.mark.parametrize(
    ("kind", "option"), list(product(KINDS, ["plain", "history", "ensemble", "leave_out"]))
)
def test_a_regions_site_alone_is_its_single_fit(kind, option):
    case = Case(kind, option)
    with no_warnings():
        series = as_input(case.data.sel(site="A", drop=True), "series", None)
        levels = bev.return_level(fit_site(case, series), 100)
        assert_close(region_of_series(case)[1:], np.quantile(levels, TAILS)[None], 0.06)
