import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures, run
from networks import with_attrs
from support import DATA, assert_quantiles, no_warnings

import bayesev as bev
from bayesev.results import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_rates_of_rain_become_depths():
    times = pd.date_range("2001", "2013", freq="12h", inclusive="left")
    depths = pd.Series(np.random.default_rng(1).exponential(size=len(times)), times)
    one, other = (
        bev.fit_durations(series, ["12h", "1D", "2D"], random_seed=1)
        for series in (with_attrs(depths, units="mm"), with_attrs(depths / 12, units="mm/h"))
    )
    assert storage.describe(other).units == "mm"
    assert other.observed_data["y"].values == pytest.approx(one.observed_data["y"].values)


def test_a_temperature_is_no_depth():
    times = pd.date_range("2001", "2013")
    series = pd.Series(np.random.default_rng(1).normal(280, 5, len(times)), times)
    with pytest.raises(bev.InputError, match="no depths of rain"):
        bev.fit_durations(with_attrs(series, units="K"))


PERIODS = [1.1, 100, 1e4]


@pytest.fixture(scope="module")
def tree():
    with no_warnings():
        return bev.fit_durations(bev.read_record(DATA / "big_bear_daily.csv"), random_seed=1)


@pytest.fixture(scope="module")
def levels(tree):
    return bev.return_level(tree, PERIODS)


def test_depth_never_falls_with_duration(levels):
    assert levels.diff("duration").min() >= 0


def test_the_order_of_the_durations_changes_nothing(tree, levels):
    backwards = bev.return_level(tree.isel(duration=slice(None, None, -1)), PERIODS)
    xr.testing.assert_equal(backwards.sortby("hours"), levels)


def test_pooling_draws_the_shapes_together(tree):
    table = bev.region_summary(tree)
    assert np.ptp(table["xi_pooled"]) < np.ptp(table["xi_alone"])


def test_the_command_prints_an_idf_table():
    text = run("durations", DATA / "big_bear_daily.csv", "--periods", "2,100").stdout
    assert re.search(r"Duration +2 years +100 years\n", text)


def test_the_command_agrees_with_the_library(levels):
    one_day = figures("durations", DATA / "big_bear_daily.csv")["durations"]["1 day"]
    assert_quantiles(levels[..., 1, 0], one_day["level_100_pooled"], probabilities=0.5)
