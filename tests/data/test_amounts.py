import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures
from networks import with_attrs

import bayesev as bev
from bayesev.core.errors import BayesevWarning

TIMES = pd.date_range("2001", "2013", freq="6h", inclusive="left", name="time")
RAIN = pd.Series(np.random.default_rng(1).exponential(3, len(TIMES)), TIMES)
DAILY = {"duration": "1D", "statistic": "sum"}
WETTEST = RAIN.rolling(4).sum().groupby(TIMES.year).max().to_numpy()


def as_grid(series, **attrs):
    return xr.DataArray(series.to_numpy()[:, None], {"time": TIMES}, ["time", "x"], attrs=attrs)


@pytest.mark.parametrize(
    ("units", "per_mm"),
    [("kg m**-2 s**-1", 1 / 21600), ("mm d-1", 4), ("mm/3h", 0.5), ("0.1 mm/h", 10 / 6), ("mm", 1)],
)
@pytest.mark.parametrize("form", [with_attrs, as_grid])
def test_a_rate_is_summed_as_a_depth(form, units, per_mm):
    maxima = bev.block_maxima(form(RAIN * per_mm, units=units), **DAILY)
    assert (np.ravel(maxima), maxima.attrs["units"]) == (pytest.approx(WETTEST), "mm")


@pytest.mark.parametrize("form", [with_attrs, as_grid])
def test_the_largest_sums_of_a_rate_are_depths(form):
    events = bev.block_maxima(form(RAIN / 6, units="mm/h"), largest=2, window="2D", **DAILY)
    assert (np.max(events.values), events.attrs["units"]) == (pytest.approx(WETTEST.max()), "mm")


def test_a_flow_is_summed_as_a_volume():
    maxima = bev.block_maxima(with_attrs(RAIN.copy(), units="cfs"), **DAILY)
    assert (maxima.to_numpy(), maxima.attrs["units"]) == (pytest.approx(WETTEST * 21600), "ft³")


def test_a_monthly_rate_counts_for_the_days_of_its_month():
    months = pd.date_range("2001", "2010-12", freq="MS")
    rates = with_attrs(pd.Series(np.where(months.month == 2, 9.0, 1.0), months), units="mm/day")
    maxima = bev.block_maxima(rates, duration="1mo", statistic="sum")
    assert maxima[[2003, 2004]].tolist() == pytest.approx([9 * 28, 9 * 29])


def test_the_mean_of_a_rate_keeps_its_units():
    maxima = bev.block_maxima(as_grid(RAIN, units="mm/h"), duration="1D", statistic="mean")
    assert (np.ravel(maxima), maxima.attrs["units"]) == (pytest.approx(WETTEST / 4), "mm/h")


@pytest.mark.parametrize("form", [with_attrs, as_grid])
def test_unknown_units_are_not_summed(form):
    with pytest.raises(bev.InputError, match="amounts or rates"):
        bev.block_maxima(form(RAIN.copy(), units="tips/scan"), **DAILY)


def test_the_command_names_the_sum_of_a_rate_that_it_was_told_of(tmp_path):
    RAIN.rename("rain").to_csv(path := tmp_path / "rain.csv")
    words = "--duration", "1D", "--statistic", "sum", "--units", "mm/h"
    assert figures("gev", path, *words)["units"] == "mm"


def test_running_totals_are_differenced_for_a_sum():
    with pytest.warns(BayesevWarning, match="differences were taken"):
        maxima = bev.block_maxima(RAIN.groupby(TIMES.year).cumsum(), **DAILY)
    assert maxima.to_numpy() == pytest.approx(WETTEST)


@pytest.mark.parametrize("form", [with_attrs, as_grid])
def test_the_maxima_of_running_totals_come_with_a_warning(form):
    with pytest.warns(BayesevWarning, match="look like running totals"):
        bev.block_maxima(form(RAIN.groupby(TIMES.year).cumsum(), units="mm"))


def test_a_grid_of_running_totals_is_not_summed():
    with pytest.raises(bev.InputError, match="running totals"):
        bev.block_maxima(as_grid(RAIN.cumsum()), **DAILY)
