"""Every fit and every command takes each option, and is changed by it, or refuses it."""

import inspect

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import refusal
from dirty_records import WARMING
from scipy import stats
from support import DATA

import bayesev as bev
from bayesev.cli import main
from bayesev.gev.options import DECLARED

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
DAYS = pd.date_range("1996", "2020-12-31", name="date")
TABLE = pd.DataFrame(
    (1 + 7 * np.random.default_rng(3).weibull(0.8, (len(DAYS), 3))).round(1), DAYS, list("ABC")
)
TABLE.loc["2003-02":"2003-03"] = TABLE.iloc[::397] = np.nan
RECORD = bev.read_record(TABLE["A"], absent="gap")
STATIONS = bev.read_stations(TABLE, absent="gap")
FLOODS = pd.Series({1950: 300.0}).rename_axis("year")
SUM = {"duration": "3D", "statistic": "sum"}

# For each option: a value, and any others that it needs beside it.
CHANGES = {
    "minima": (True, {"duration": "30D", "statistic": "mean", "fill_gaps": True}),
    "start_month": (7, {}),
    "months": ([4, 5, 6, 7, 8, 9], {}),
    "min_coverage": (0.5, {}),
    "duration": ("5D", SUM),
    "statistic": ("mean", SUM),
    "fill_gaps": (True, {"duration": "200D", "statistic": "sum"}),
    "block": ("month", {}),
    "threshold": (40.0, {}),
    "per_year": (4, {}),
    "years": (26, {}),
    "largest": (2, {}),
    "window": ("20D", {}),
    "historical": (FLOODS, {"below": {250.0: 50}}),
    "below": ({110.0: 50}, {}),
    "above": (
        {5.0: 50},
        {"minima": True, "duration": "30D", "statistic": "mean", "fill_gaps": True},
    ),
    "censor_below": (65.0, {}),
    "censor_above": (
        5.5,
        {"minima": True, "duration": "30D", "statistic": "mean", "fill_gaps": True},
    ),
    "cap": (90.0, {}),
    "floor": (0.0, {}),
    "resolution": (5.0, {}),
    "leave_out": (2010, {}),
    "prior": ("mdi", {}),
    "xi_bounds": ((0.1, 0.5), {}),
    "level_prior": ({100: stats.norm(150, 10)}, {}),
    "location": (WARMING, {}),
    "scale": (WARMING, {}),
    "proportional": (WARMING, {}),
    "offset": (10 * WARMING, {}),
    "persistence": (False, {}),
    "suspects": ("drop", {}),
    "check_events": (False, {}),
    "draws": (60, {}),
    "chains": (2, {}),
    "random_seed": (5, {}),
    "log_likelihood": (True, {}),
    "posterior_predictive": (True, {}),
}
FITS = {
    "fit_gev": (RECORD, {}),
    "fit_peaks": (RECORD, {}),
    "fit_largest": (RECORD, {"largest": 3, "check_events": False}),
    "gev_model": (RECORD, {}),
    "gev_mle": (RECORD, {}),
    "fit_gev_region": (STATIONS, {}),
    "site_likelihoods": (STATIONS, {}),
    "fit_durations": (RECORD, {"durations": ["1D", "2D", "3D"]}),
    "fit_gev_grid": (xr.DataArray(TABLE), {"start_month": 1}),
}
# These need a record of their own to show any effect, and have their own tests.
SEEN_ELSEWHERE = {"suspects", "check_events", "floor", "years", "fill_gaps", "persistence"}


def outcome(name, **options):
    """All the numbers of a result."""
    source, usual = FITS[name]
    function = getattr(bev, name)
    taken = inspect.signature(function).parameters
    small = {key: value for key, value in {"draws": 50, "random_seed": 1}.items() if key in taken}
    result = function(source, **small | usual | options)
    if name == "gev_model":
        return str(result.point_logps(round_vals=9).items()) + str(result.coords)
    if isinstance(result, xr.DataTree):
        return str(list(result.children)) + str(result["posterior"]["mu"].values.tobytes())
    return str(
        result["xi" if "xi" in result else "mean"].values.tobytes()
        if isinstance(result, xr.Dataset)
        else result
    )


def test_every_declared_option_is_tried():
    assert list(CHANGES) == list(DECLARED)


@pytest.mark.parametrize("option", DECLARED)
@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=pytest.mark.slow) if name == "gev_model" else name for name in FITS],
)
def test_an_option_changes_the_result_or_is_refused(name, option):
    value, needed = CHANGES[option]
    function = getattr(bev, name)
    taken = inspect.signature(function).parameters
    if option not in taken:
        with pytest.raises(bev.InputError, match=f"takes no {option}, because"):
            function(FITS[name][0], **{option: value})
        return
    assert f"\n{option}\n" in function.__doc__
    if option in SEEN_ELSEWHERE:
        return
    if option == "window" and name not in ("fit_peaks", "fit_largest"):
        with pytest.raises(bev.InputError, match="takes no window"):
            outcome(name, window=value)
        needed = {"per_year": 3}
    needed = {key: each for key, each in needed.items() if key in taken}
    try:
        before = outcome(name, **needed)
    except bev.InputError:  # as for minima that all tie
        before = None
    try:
        assert outcome(name, **needed | {option: value}) != before
    except bev.InputError:  # the lowest values of rain all but tie
        assert "minima" in (option, *needed) and name in ("fit_peaks", "fit_largest", "gev_mle")


@pytest.mark.parametrize(
    "name", ["gev", "peaks", "largest", "attribute", "region", "durations", "grid", "synthesize"]
)
def test_each_command_knows_every_option(name):
    assert set(DECLARED) <= {parameter.name for parameter in main.commands[name].params}


def test_the_command_gives_the_reason_for_a_refusal():
    words = "gev", DATA / "port_pirie.csv", "--peaks-per-year", 3
    assert "takes no --peaks-per-year, because it has no events" in refusal(*words)


def test_the_leading_options_may_be_given_by_position(port_pirie):
    fit = bev.fit_gev(port_pirie, "flat", (-0.5, 1), 10, 3)
    assert (fit.attrs["prior"], fit.attrs["xi_upper"]) == ("flat", 1)
    assert fit.posterior["xi"].shape == (3, 10)


@pytest.mark.parametrize("arguments", [{"censor": 3}, {"prior": "flat"}])
def test_an_unknown_or_repeated_argument_is_a_type_error(arguments, port_pirie):
    with pytest.raises(TypeError, match=next(iter(arguments))):
        bev.fit_gev(port_pirie, "flat", **arguments)
