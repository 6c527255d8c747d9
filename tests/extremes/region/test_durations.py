import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import run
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
        bev.fit_durations(own, ["12h", "1D", "2D"], random_seed=1)
        for own in (with_attrs(depths, units="mm"), with_attrs(depths / 12, units="mm/h"))
    )
    assert storage.describe(other).units == "mm"
    assert other.observed_data["y"].values == pytest.approx(one.observed_data["y"].values)


def test_depth_never_falls_with_duration():
    with no_warnings():
        tree = bev.fit_durations(bev.read_record(DATA / "big_bear_daily.csv"), random_seed=1)
    levels = bev.return_level(tree, [1.1, 100, 1e4])
    assert levels.diff("duration").min() >= 0
    backwards = bev.return_level(tree.isel(duration=slice(None, None, -1)), [1.1, 100, 1e4])
    xr.testing.assert_equal(backwards.sortby("hours"), levels)
    table = bev.region_summary(tree)
    assert np.ptp(table["xi_pooled"]) < np.ptp(table["xi_alone"])
    text = run("durations", DATA / "big_bear_daily.csv", "--periods", "2,100").stdout
    assert re.search(r"Duration +2 years +100 years\n", text)
    figures = json.loads(run("durations", DATA / "big_bear_daily.csv", "--json").stdout)
    assert_quantiles(
        levels[..., 1, 0], figures["durations"]["1 day"]["level_100_pooled"], probabilities=0.5
    )
