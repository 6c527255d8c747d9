import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesev as bev


def test_a_short_year_is_left_out_and_accounted_for(daily):
    series = daily.drop(daily["2003-03":"2003-05"].index).mask(lambda s: s.index.year == 2005)
    with pytest.warns(
        bev.BayesevWarning, match=r"2003 \(only 74% covered\), 2005 \(no data\), 2010"
    ):
        maxima = bev.block_maxima(series)
    expected = daily.groupby(daily.index.year).max().drop([2003, 2005, 2010])
    assert maxima.to_dict() == expected.to_dict()
    table = bev.block_coverage(series)
    assert table.loc[2010, "coverage"] == pytest.approx(17 / 365)
    assert table.loc[2001, "time"] == daily["2001"].idxmax()


def test_water_years_and_seasons_are_named_by_their_end(daily):
    years = bev.block_maxima(daily["2000-10":"2009-09"], start_month=10)
    assert years[2004] == daily["2003-10":"2004-09"].max()
    winters = bev.block_maxima(-daily["2000-03":"2009-11"], months=[12, 1, 2], minima=True)
    assert list(winters.index) == list(range(2001, 2010))
    assert winters[2004] == -daily["2003-12":"2004-02"].max()


def test_order_repeats_and_containers_change_nothing(daily):
    clean = daily[:"2009"]
    shuffled = pd.concat([clean, clean["2002"] - 1]).sample(frac=1, random_state=1)
    for series in (shuffled, clean.to_period("D"), clean.rename_axis("time").to_xarray()):
        pd.testing.assert_series_equal(bev.block_maxima(series), bev.block_maxima(clean))
    assert bev.block_coverage(pd.concat([clean[:"2000-06"]] * 2))["coverage"].item() < 0.5


def test_blocks_turn_at_local_midnight():
    hours = pd.date_range("2000", "2002", freq="h", tz="Pacific/Auckland", inclusive="left")
    series = pd.Series(np.sin(np.arange(len(hours))), hours)
    series["2001-01-01 03:00"] = 2.0  # still 2000 in UTC
    assert bev.block_maxima(series)[2001] == 2


def test_a_change_of_sampling_rate_is_not_a_gap():
    times = pd.date_range("2000", "2003", freq="3h").union(
        pd.date_range("2003", "2003-12-31 23:50", freq="10min")
    )
    assert bev.block_coverage(pd.Series(np.sin(np.arange(len(times))), times))["used"].all()


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_model_calendars(calendar):
    times = xr.date_range("2300", "2303", freq="D", calendar=calendar, inclusive="left")
    table = bev.block_coverage(xr.DataArray(np.arange(len(times)), {"time": times}))
    np.testing.assert_allclose(table["coverage"], 1)
    assert list(table["value"]) == [len(times) // 3 * i - 1 for i in (1, 2, 3)]


def test_refusals(daily):
    for series, options, cause in [
        (daily.reset_index(drop=True), {}, "indexed by time"),
        (daily.resample("YS").max(), {}, "one value a year"),
        (daily.mask(daily < 0.02, -999), {}, "-999"),
        (daily, {"start_month": 13}, "1 to 12"),
        (daily, {"months": [1, 12, 2]}, "in order"),
    ]:
        with pytest.raises(ValueError, match=cause):
            bev.block_maxima(series, **options)
