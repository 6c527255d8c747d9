import cftime
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bayesev as bev
from bayesev.data.time import calendars


def test_a_short_year_is_left_out_and_accounted_for(daily):
    series = daily.drop(daily["2003-03":"2003-05"].index).mask(lambda s: s.index.year == 2005)
    with pytest.warns(bev.BayesevWarning) as caught:
        maxima = bev.block_maxima(series)
    assert "2003 (only 75% covered), 2005 (no data), 2010" in str(caught[0].message)
    expected = daily.groupby(daily.index.year).max().drop([2003, 2005, 2010])
    assert maxima.to_dict() == expected.to_dict()
    table = bev.block_coverage(series)
    assert table.loc[2010, "coverage"] == pytest.approx(17 / 31 / 12)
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


def noise(times):
    return pd.Series(np.random.default_rng(1).exponential(size=len(times)), times)


def test_the_step_may_change_or_be_uneven():
    daily, hourly = (
        pd.date_range("1950", "2004-12-31"),
        pd.date_range("2005", "2009-12-31 23:00", freq="h"),
    )
    thrice = hourly[hourly.hour.isin([7, 14, 21])]
    late = daily + pd.to_timedelta(np.random.default_rng(1).integers(360, 480, len(daily)), "min")
    monthly, weekly = (pd.date_range("1930", "1949-12-31", freq=step) for step in ("MS", "W"))
    for times in (
        daily.union(hourly),
        thrice,
        daily.union(thrice),
        late,
        weekly,
        monthly.union(daily),
    ):
        assert bev.block_coverage(noise(times))["coverage"].min() > 0.97
    table = bev.block_coverage(
        noise(thrice).drop(thrice[(thrice.year == 2007) & (thrice.month < 4)])
    )
    assert table["coverage"][2007] == pytest.approx(0.75, abs=0.01)


def test_scattered_days_do_not_pass_for_a_coarser_step(daily):
    days = np.flatnonzero(daily.index.year == 2004)
    for kept in (days[::7], days[::2], np.random.default_rng(1).choice(days, 200, False)):
        table = bev.block_coverage(daily.drop(daily.index[np.setdiff1d(days, kept)]))
        assert table["coverage"][2004] < 0.8


def test_missing_time_is_weighted_by_the_season_of_the_extremes():
    days = pd.date_range("1970", "2009-12-31")
    rain = noise(days) * np.where(days.month == 1, 10, 1)
    rain["1980-01-15"], rain["1990-02-01"] = 500, 400
    gappy = rain.drop(rain["1980-07-01":"1980-08-14"].index).drop(rain["1990-01"].index)
    with pytest.warns(bev.BayesevWarning) as caught:
        maxima = bev.block_maxima(gappy)
    assert (maxima[1980], 1990 in maxima) == (500, False)
    assert "1990 had 400 (rank 2)" in str(caught[1].message)
    grid = gappy.reindex(days).rename_axis("time").to_xarray().expand_dims(x=2)
    assert bev.block_maxima(grid).isel(x=0).to_series().dropna().to_dict() == maxima.to_dict()


def test_a_record_of_summers_is_not_one_of_years(daily):
    summers = daily[daily.index.month.isin([6, 7, 8])]
    for series in (summers, summers.resample("MS").max().dropna()):
        assert not bev.block_coverage(series)["used"].any()
        for months in (range(6, 9), np.array([6, 7, 8]), (6, 7, 8), {8, 7, 6}, iter([6, 7, 8])):
            assert len(bev.block_maxima(series, months=months)) == 10


@pytest.mark.parametrize(
    ("step", "start"), [("QS-DEC", 12), ("QE-NOV", 12), ("2QS-JAN", 1), ("ME", 1)]
)
def test_seasonal_and_half_yearly_extremes(step, start, daily):
    series = daily["2000-12" if start == 12 else "2001" : "2009-11" if start == 12 else "2009"]
    found = bev.block_maxima(series.resample(step).max())
    assert found.to_dict() == bev.block_maxima(series, start).to_dict()


def test_a_season_must_not_cut_through_a_value(daily):
    seasons = daily["2000-12":"2009-11"].resample("QS-DEC").max()
    assert bev.block_maxima(seasons, months=[3, 4, 5])[2004] == daily["2004-03":"2004-05"].max()
    with pytest.raises(ValueError, match="cuts through"):
        bev.block_maxima(seasons, months=[4, 5, 6])


@pytest.mark.parametrize(
    "calendar", ["proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_calendars_match_cftime(calendar):
    dates = [
        cftime.datetime(y, m, 1, calendar=calendar)
        for y in (1, 4, 1659, 1900, 9999)
        for m in (1, 2, 3, 12)
    ]
    months = np.array([12 * date.year + date.month - 1 for date in dates])
    seconds = cftime.date2num(dates, "seconds since 1970-01-01", calendar).astype(float)
    np.testing.assert_array_equal(calendars.month_starts(months, calendar), seconds)
    np.testing.assert_array_equal(calendars.months_of(seconds - 1, calendar), months - 1)


def test_working_days_do_not_cover_their_weekends():
    days = pd.bdate_range("1990", "1999-12-31")
    table = bev.block_coverage(pd.Series(np.random.default_rng(1).gumbel(size=len(days)), days))
    assert table["coverage"].to_numpy() == pytest.approx(5 / 7, abs=0.01)
