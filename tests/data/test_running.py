import numpy as np
import pandas as pd
import pytest
import xarray as xr
from rainfall import DAYS, rain
from support import no_warnings

import bayesev as bev


@pytest.mark.parametrize("minima", [False, True])
def test_gaps_that_hide_the_extremes_stop_a_duration_or_are_filled(minima):
    whole = 5 + rain(7).ewm(10).mean() if minima else rain(7)
    series = whole.mask(np.random.default_rng(0).random(len(DAYS)) < 0.06)
    options = {"duration": "60D", "statistic": "sum", "minima": minima, "min_coverage": 0.8}
    array = xr.DataArray(np.c_[whole, series], {"time": DAYS}, ["time", "site"])
    for data in (series, array):
        with pytest.raises(bev.InputError, match=r"scattered gaps .* fill_gaps=True"):
            bev.block_maxima(data, **options)
    neighbours = series.ffill(limit_area="inside"), series.bfill(limit_area="inside")
    totals = (np.maximum if minima else np.minimum)(*neighbours).rolling(60).sum()
    expected = totals.groupby(DAYS.to_series().where(series.notna()).bfill().dt.year).agg(
        "min" if minima else "max"
    )
    with no_warnings():
        maxima = bev.block_maxima(series, fill_gaps=True, **options)
        truth = bev.block_maxima(whole, **options)
    assert maxima.to_numpy() == pytest.approx(expected)
    assert bev.block_maxima(array, fill_gaps=True, **options)[:, 1].values == pytest.approx(maxima)
    assert maxima.mean() == pytest.approx(truth.mean(), rel=0.06)  # the share that is missing


def test_a_duration_may_be_in_months():
    monthly = rain(7).resample("MS").sum()
    maxima = bev.block_maxima(monthly, duration="3mo", statistic="sum")
    assert maxima.name == "3-month sum"
    assert maxima.values == pytest.approx(monthly.rolling(3).sum().groupby(lambda t: t.year).max())


def test_one_great_storm_behind_a_gap_is_named():
    series = rain(7)
    series["1990-05-01":"1990-05-03"] = [150, np.nan, 150]
    with pytest.warns(bev.BayesevWarning, match=r"In 1990 .* holds a gap"):
        maxima = bev.block_maxima(series, duration="3D", statistic="sum")
    assert maxima[1990] == pytest.approx(series.rolling(3).sum()["1990"].max())


@pytest.fixture(scope="module")
def gappy():
    return rain(7).mask(np.random.default_rng(0).random(len(DAYS)) < 0.04)


@pytest.mark.filterwarnings("ignore:In .* holds a gap")
def test_durations_leave_out_windows_with_a_gap(gappy):
    options = {"duration": "7D", "statistic": "mean"}
    maxima = bev.block_maxima(gappy.dropna(), **options)  # though a quarter of its windows are lost
    assert maxima.to_numpy() == pytest.approx(gappy.rolling(7).mean().groupby(DAYS.year).max())
    array = xr.DataArray(np.c_[gappy, gappy], {"time": DAYS}, ["time", "site"])
    assert bev.block_maxima(array.chunk(time=4000), **options)[:, 1].values == pytest.approx(maxima)


def test_a_duration_lies_wholly_within_the_season(gappy):
    series = gappy.fillna(0)
    summer = bev.block_maxima(series, months=[6, 7], duration="3D", statistic="sum")
    inside = series.where(DAYS.month.isin([6, 7])).rolling(3).sum()
    assert summer.to_numpy() == pytest.approx(inside.groupby(DAYS.year).max())


def test_extra_readings_in_storms_are_refused_and_the_advice_gives_the_right_means():
    times = pd.date_range("2001", "2013", freq="h", inclusive="left")
    storms = pd.Series(np.random.default_rng(1).pareto(2, len(times)), times)
    flow = storms.ewm(halflife=12).mean()
    logged = flow[(times.hour % 6 == 0) | (storms > storms.quantile(0.999))]
    with pytest.raises(ValueError, match=r"extra readings at its extremes of 20.*usual step"):
        bev.block_maxima(logged, duration="1D", statistic="mean")
    even = bev.block_maxima(logged.asfreq("6h"), duration="1D", statistic="mean")
    true = flow.iloc[::6].rolling(4).mean().groupby(times.year[::6]).max()
    assert even.to_numpy() == pytest.approx(true.to_numpy())
