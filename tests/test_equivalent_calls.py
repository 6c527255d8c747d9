"""Equivalent calls agree, on records with gaps, partial years, outliers, caps, history and ties."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from commands import figures, run
from dirty_records import DAYS, EVENTS, SITES, WARMING, Dirty, dirty_records
from identities import assert_has_the_density_of
from support import TAILS, assert_quantiles, codes_of

import bayesev as bev
from bayesev.analysis.lookup import find_gev
from bayesev.core.errors import flag_of
from bayesev.gev.options import DEFAULTS
from bayesev.gev.posterior import specify
from bayesev.gev.prepare import prepare

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
NOW = {"gmst": float(WARMING[2020])}
# Of an interval's width. A cell is integrated on a small lattice.
LATTICE = 0.06
MANY_DRAWS = 5000


def on_dirty_records(seeds, **choice):
    """Run a test on the first seeds, and on as many more among the slow tests."""
    quick = dirty_records(range(seeds), **choice)
    slow = dirty_records(range(seeds, 2 * seeds), **choice)
    cases = [*quick, *(pytest.param(each, marks=pytest.mark.slow) for each in slow)]
    return pytest.mark.parametrize("dirty", cases, ids=str)


def levels_of(fit, period=100):
    return bev.return_level(fit, period, NOW if "proportional_slope" in fit.posterior else None)


def level_of(fit, period=100):
    return np.quantile(levels_of(fit, period), TAILS)


def assert_are_quantiles(ends, fit):
    """They come from about 2,000 points, so each is near its own share of the fit's draws."""
    assert_quantiles(levels_of(fit), np.array(ends, float), size=2000)


def assert_close(ends, expected, share_of_width):
    np.testing.assert_allclose(ends, expected, 0, share_of_width * np.ptp(expected))


def assert_same_draws(fit, expected):
    for name in expected.posterior:
        np.testing.assert_allclose(fit.posterior[name], expected.posterior[name], 1e-6, 1e-9)


@on_dirty_records(4, without=("history",))
def test_a_cell_has_the_posterior_of_a_site(dirty):
    options = dirty.options | {"start_month": 1}
    cell = bev.fit_gev_grid(dirty.array.sel(site=["A"]), **options).squeeze()
    assert_are_quantiles(cell["return_level"], dirty.fit(draws=MANY_DRAWS))


@on_dirty_records(2)
def test_a_pymc_model_has_the_density_of_a_site(dirty):
    assert_has_the_density_of(dirty.fit(), bev.gev_model(dirty.record, **dirty.options))


@on_dirty_records(2)
def test_a_regions_site_alone_has_the_posterior_of_a_site(dirty):
    options = dict(dirty.options)
    history = {name: options.pop(name) for name in ("historical", "below") if name in options}
    sites = {name: bev.read_record(dirty.table[name], absent="gap", **history) for name in SITES}
    region = bev.fit_gev_region(sites, draws=100, random_seed=0, **options)
    at = NOW if "trend" in dirty.faults else None
    row = bev.region_summary(region, 100, at=at).loc["A"]
    alone = [row[f"level_100_alone{end}"] for end in ("_lower", "", "_upper")]
    assert_are_quantiles(alone, dirty.fit(draws=MANY_DRAWS))


def typed(options, folder):
    """The options as the command takes them."""
    words = []
    for name, value in options.items():
        if name == "proportional":
            value.to_csv(folder / "warming.csv")
            words += ["--covariates", folder / "warming.csv", "--proportional", "gmst"]
        elif name == "historical":
            value.to_csv(folder / "floods.csv")
            words += ["--historical", folder / "floods.csv"]
        elif name == "below":
            ((level, years),) = value.items()
            (folder / "periods.csv").write_text(
                f"first,last,level\n{years[0]},{years[-1]},{level}\n"
            )
            words += ["--thresholds", folder / "periods.csv"]
        else:
            words += [flag_of(name), ",".join(map(str, np.ravel(value)))]
    return words


@on_dirty_records(2)
def test_the_command_gives_the_draws_of_python(dirty, tmp_path):
    dirty.series.to_csv(tmp_path / "rain.csv")
    command = {"blocks": "gev"}.get(dirty.kind, dirty.kind), tmp_path / "rain.csv"
    words = *typed(dirty.options, tmp_path), "--absent", "gap", "--draws", 1000, "--floor", 0
    figures(*command, *words, "--save", tmp_path / "fit.nc")
    assert_same_draws(bev.load(tmp_path / "fit.nc"), dirty.fit(floor=0))


@pytest.mark.slow
@on_dirty_records(2, without=("history",))
def test_the_commands_for_many_places_give_the_results_of_python(dirty, tmp_path):
    words = typed(dirty.options, tmp_path)
    dirty.array.to_netcdf(path := tmp_path / "rain.nc")
    assert run("grid", path, tmp_path / "maps.nc", *words).exit_code == 0
    maps = bev.fit_gev_grid(dirty.array, start_month=1, **dirty.options)
    np.testing.assert_allclose(bev.load(tmp_path / "maps.nc")["xi"], maps["xi"], 1e-6)
    figures(
        "region", path, *words, "--absent", "gap", "--draws", 100, "--save", tmp_path / "fit.nc"
    )
    stations = bev.read_stations(dirty.table, absent="gap")
    region = bev.fit_gev_region(stations, draws=100, random_seed=0, **dirty.options)
    assert_same_draws(bev.load(tmp_path / "fit.nc"), region)


@on_dirty_records(2, without=("history",))
def test_a_lazy_grid_gives_the_results_of_one_in_memory(dirty):
    options = dirty.options | {"start_month": 1}
    lazy = bev.fit_gev_grid(dirty.array.chunk(site=3, date=5000), **options)
    xr.testing.assert_allclose(lazy.compute(), bev.fit_gev_grid(dirty.array, **options))


@on_dirty_records(4, without=("trend",))
def test_minima_are_the_maxima_of_the_negated_values(dirty):
    mirrored = dict(dirty.options)
    if "cap" in mirrored:
        mirrored["cap"] *= -1
    if "below" in mirrored:
        mirrored["historical"] = -mirrored["historical"]
        mirrored["above"] = {-level: years for level, years in mirrored.pop("below").items()}
    negated = bev.read_record(-dirty.series, absent="gap")
    fit = {"blocks": bev.fit_gev, "peaks": bev.fit_peaks, "largest": bev.fit_largest}[dirty.kind]
    common = {"location": WARMING} if dirty.seed % 2 else {}
    lows = fit(negated, minima=True, floor=-np.inf, random_seed=0, **mirrored, **common)
    highs = dirty.fit(**common)
    np.testing.assert_allclose(lows.posterior["mu"], -highs.posterior["mu"], 1e-6)
    np.testing.assert_allclose(lows.posterior["xi"], highs.posterior["xi"], 1e-6, 1e-9)
    assert codes_of(lows) == codes_of(highs)


def in_form(array, form, folder):
    table = array.to_series().reset_index()
    if form == "csv":
        table.to_csv(folder / "data.csv", index=False)
        return folder / "data.csv"
    if form == "netcdf":
        array.to_netcdf(folder / "data.nc")
        return folder / "data.nc"
    return {
        "series": array.to_series,
        "frame": lambda: table,
        "shuffled": lambda: table.sample(frac=1, random_state=0).iloc[:, ::-1],
        "polars": lambda: pl.DataFrame({name: table[name].to_list() for name in table}),
        "array": lambda: array,
    }[form]()


FORMS = "frame", "shuffled", "polars", "array", "csv", "netcdf"


@on_dirty_records(1)
@pytest.mark.parametrize("is_ensemble", [False, True])
def test_every_form_of_a_record_gives_the_same_draws(dirty, is_ensemble, tmp_path):
    array = dirty.array.sel(site="A", drop=True)
    if is_ensemble:
        array = dirty.array.sel(site=["B", "C"]).rename(site="member").T
    expected = dirty.fit(bev.read_record(in_form(array, "series", None), absent="gap"))
    for form in FORMS:
        fit = dirty.fit(bev.read_record(in_form(array, form, tmp_path), absent="gap"))
        assert_close(
            level_of(fit), level_of(expected), 0.15 if form == "shuffled" and is_ensemble else 1e-6
        )


def relabelled(series):
    """Yield the series under each way in which pandas and xarray label the same days."""
    fields = {name: getattr(series.index, name) for name in ("year", "month", "day")}
    yield series.set_axis(pd.MultiIndex.from_frame(pd.DataFrame(fields)))
    yield series.to_period("D")
    yield series.set_axis(series.index.strftime("%Y-%m-%d"))
    yield series.shift(freq="9h").tz_localize("Pacific/Auckland")
    yield series.to_xarray().convert_calendar("gregorian", "date", use_cftime=True)
    yield series.reset_index().set_axis(range(1900, 1900 + len(series)))


@on_dirty_records(1)
def test_every_labelling_of_the_days_gives_the_same_draws(dirty):
    expected = level_of(dirty.fit())
    for source in relabelled(dirty.series):
        assert_close(level_of(dirty.fit(bev.read_record(source, absent="gap"))), expected, 1e-3)


@on_dirty_records(1, without=("cap", "ties"))
@pytest.mark.parametrize(("units", "size"), [("in", 25.4), ("m", 1000), ("kg/m2 s", 86400)])
def test_a_record_in_other_units_gives_the_same_level_once_converted(dirty, units, size):
    records = (
        bev.read_record(dirty.series / each, absent="gap", units=name, to_units="mm/day")
        for name, each in ((units, size), ("mm/day", 1))
    )
    assert_close(*(level_of(dirty.fit(record)) for record in records), LATTICE)


@on_dirty_records(1, without=("history", "cap", "ties", "partial years", "trend"))
@pytest.mark.parametrize("datum", [0, 500])
def test_an_offset_is_taken_off_whatever_its_datum(dirty, datum):
    sea = (datum + 40 * WARMING**0.5).rename("sea")
    raised = bev.read_record(dirty.series + sea[DAYS.year].to_numpy(), absent="gap")
    fit = dirty.fit(raised, offset=sea, floor=-np.inf, draws=2500)
    expected = level_of(dirty.fit(floor=-np.inf, draws=2500))
    assert_close(np.quantile(bev.return_level(fit, 100, {"sea": 0}), TAILS), expected, 2 * LATTICE)


@on_dirty_records(1, without=("history",))
def test_every_form_and_order_of_stations_gives_the_same_observations(dirty, tmp_path):
    def observed(source):
        stations = bev.read_stations(source, absent="gap")
        fit = bev.fit_gev_region(stations, draws=50, random_seed=0, **dirty.options)
        return fit["observed_data"]["y"].sel(site=SITES)

    expected = observed(dirty.table)
    for form in FORMS:
        xr.testing.assert_allclose(observed(in_form(dirty.array, form, tmp_path)), expected)


@on_dirty_records(1, without=("history",))
def test_the_order_of_sites_changes_no_level(dirty):
    def levels(names):
        stations = bev.read_stations(dirty.table[names], absent="gap")
        fit = bev.fit_gev_region(stations, draws=2500, random_seed=0, **dirty.options)
        return level_of(fit.sel(site="A"), 20)

    assert_close(levels(SITES[::-1]), levels(SITES), LATTICE)


@on_dirty_records(1, without=("history",))
def test_the_order_of_seasons_changes_no_level(dirty):
    seasons = {"wet": [1, 2, 3, 4, 5, 6], "dry": [7, 8, 9, 10, 11, 12]}
    fits = {name: dirty.fit(months=months, draws=2500) for name, months in seasons.items()}
    at = NOW if "trend" in dirty.faults else None
    one, other = (
        bev.predictive_level(bev.combine_populations(each, 0), 20, at).item()
        for each in (fits, dict(reversed(fits.items())))
    )
    assert one == pytest.approx(other, rel=0.005)


@pytest.mark.parametrize("kind", EVENTS)
def test_a_cell_pools_an_ensemble_as_a_site_does(kind):
    dirty = Dirty(3, kind, ("history",))
    array = dirty.array.rename(site="member")
    window = {} if kind == "blocks" else {"window": "2D"}  # or each member would choose its own
    options = dirty.options | {"start_month": 1} | window
    if kind == "peaks":
        with pytest.raises(bev.InputError, match="a threshold of their own"):
            bev.fit_gev_grid(array, member="member", **options)
        return
    cell = bev.fit_gev_grid(array, member="member", **options).squeeze()
    site = dirty.fit(bev.read_record(array, absent="gap"), draws=MANY_DRAWS, **window)
    assert_are_quantiles(cell["return_level"], site)


@pytest.mark.parametrize("kind", EVENTS)
def test_a_cell_attributes_an_event_as_a_site_does(kind):
    dirty = Dirty(0, kind, ("history", "outlier", "cap", "trend"))
    question = {"event_year": 2015, "versus": {"year": 1950}}
    options = dirty.options | {"start_month": 1, "location": WARMING}
    cell = bev.fit_gev_grid(dirty.array.sel(site=["A"]), **options, **question).squeeze()
    page = bev.build_report(dirty.fit(location=WARMING, draws=MANY_DRAWS), **question)
    assert_close(cell["event_change"], list(page.figures["intensity_change"].values()), LATTICE)


@on_dirty_records(2, kinds=["peaks", "largest"])
def test_the_figures_beside_events_are_those_of_the_annual_maxima(dirty):
    options = {name: each for name, each in dirty.options.items() if name not in EVENTS[dirty.kind]}
    annual = bev.fit_gev(dirty.record, draws=MANY_DRAWS, random_seed=0, **options)
    beside = bev.compare_distributions(dirty.fit(), at=NOW if "trend" in dirty.faults else None)
    assert_are_quantiles(beside.loc["gev", ["lower", "level", "upper"]], annual)


@on_dirty_records(4, kinds=["blocks"], without=("history", "trend"))
def test_the_trend_beside_an_answer_is_that_of_a_fit_with_a_trend(dirty):
    rising = bev.read_record(dirty.series + 2.5 * (DAYS.year - 1986), absent="gap")
    changes = {"cap": 150.0} if "cap" in dirty.faults else {}
    page = bev.build_report(dirty.fit(rising, **changes))
    trend = dirty.fit(rising, location="year", draws=MANY_DRAWS, **changes)
    expected = np.quantile(bev.return_level(trend, 100, {"year": 2020}), TAILS)
    assert abs(page.figures["with_trend"]["median"] - expected[1]) < 0.02 * np.ptp(expected)


@on_dirty_records(4)
def test_a_saved_result_holds_the_observations_that_were_fitted(dirty, tmp_path):
    options = DEFAULTS | dirty.options
    fitted = prepare(dirty.record, options, specify(options), dirty.kind).observations
    loaded = find_gev(bev.load(bev.save(dirty.fit(draws=50), tmp_path / "fit.nc"))).observations
    for name in "values", "lower", "upper", "level_weights", "is_historic", "years", "months":
        np.testing.assert_array_equal(getattr(loaded, name), getattr(fitted, name), name)
    np.testing.assert_array_equal(loaded.thresholds, fitted.thresholds)
    np.testing.assert_array_equal(loaded.threshold_by_row, fitted.threshold_by_row)
    pd.testing.assert_frame_equal(pd.DataFrame(loaded.covariates), pd.DataFrame(fitted.covariates))


@on_dirty_records(2, kinds=["blocks", "peaks"], without=("history",))
def test_each_value_keeps_the_month_in_which_it_fell(dirty):
    data = find_gev(dirty.fit(draws=50)).observations
    days = dirty.series
    for row in np.flatnonzero(data.exact):
        same = days[(days == data.values[row]) & (days.index.year == data.years[row])]
        assert data.months[row] in same.index.month


@on_dirty_records(2, without=("cap", "outlier", "history"))
def test_no_value_at_the_cap_is_taken_as_exact(dirty):
    # Low enough that a year's lesser events reach it too.
    cap = dirty.series.resample("YE").max().median()
    record = bev.read_record(dirty.series.clip(upper=cap), absent="gap")
    every_event = {} if dirty.kind == "blocks" else {"check_events": False}
    data = find_gev(dirty.fit(record, cap=cap, draws=50, **every_event)).observations
    assert np.isposinf(data.upper[data.values >= cap]).sum() >= 10
    assert data.values[data.exact].max() < cap
