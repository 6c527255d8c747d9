import numpy as np
import pandas as pd
import pytest

import bayesev as bev


@pytest.fixture(scope="module")
def gappy(daily):
    return daily.drop(daily["2003-03":"2003-05"].index).mask(lambda s: s.index.year == 2005)


def test_a_mild_partial_year_is_not_listed_and_is_named(daily, gappy):
    with pytest.warns(bev.BayesevWarning, match=r"2003 \(only 7\d% covered\), 2010"):
        maxima = bev.block_maxima(gappy)
    expected = daily.groupby(daily.index.year).max().drop([2003, 2005, 2010])
    assert maxima.to_dict() == expected.to_dict()


def test_the_table_gives_each_years_coverage_and_time_of_maximum(daily, gappy):
    table = bev.block_coverage(gappy)
    assert table.loc[2010, "coverage"] == pytest.approx(17 / 31 / 12, rel=0.1)  # a chance season
    assert table.loc[2001, "time"] == daily["2001"].idxmax()


def test_a_change_of_sampling_rate_is_not_a_gap():
    times = pd.date_range("2000", "2003", freq="3h").union(
        pd.date_range("2003", "2003-12-31 23:50", freq="10min")
    )
    assert bev.block_coverage(pd.Series(np.sin(np.arange(len(times))), times))["used"].all()


def noise(times):
    return pd.Series(np.random.default_rng(1).exponential(size=len(times)), times)


DAILY = pd.date_range("1950", "2004-12-31")
HOURLY = pd.date_range("2005", "2009-12-31 23:00", freq="h")
THRICE = HOURLY[HOURLY.hour.isin([7, 14, 21])]
DELAYS = pd.to_timedelta(np.random.default_rng(1).integers(360, 480, len(DAILY)), "min")
STEPS = {
    "daily, then hourly": DAILY.union(HOURLY),
    "thrice daily": THRICE,
    "daily, then thrice daily": DAILY.union(THRICE),
    "daily, at varying times": DAILY + DELAYS,
    "weekly": pd.date_range("1930", "1949-12-31", freq="W"),
    "monthly, then daily": pd.date_range("1930", "1949-12-31", freq="MS").union(DAILY),
}


@pytest.mark.parametrize("step", STEPS)
def test_the_step_may_change_or_be_uneven(step):
    assert bev.block_coverage(noise(STEPS[step]))["coverage"].min() > 0.97


def test_a_gap_shows_among_uneven_steps():
    table = bev.block_coverage(
        noise(THRICE).drop(THRICE[(THRICE.year == 2007) & (THRICE.month < 4)])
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
    with pytest.warns(bev.BayesevWarning, match="400 in 1990"):
        maxima = bev.block_maxima(gappy)
    covered = bev.block_coverage(gappy)["coverage"]
    assert (covered[1980] > 0.95, covered[1990] < 0.1) == (True, True)
    grid = gappy.reindex(days).rename_axis("time").to_xarray().expand_dims(x=2)
    assert bev.block_maxima(grid).isel(x=0).to_series().dropna().to_dict() == maxima.to_dict()


@pytest.fixture(scope="module", params=["daily", "monthly"])
def summers(request, daily):
    series = daily[daily.index.month.isin([6, 7, 8])]
    return series if request.param == "daily" else series.resample("MS").max().dropna()


def test_a_record_of_summers_is_not_one_of_years(summers):
    assert not bev.block_coverage(summers)["used"].any()


@pytest.mark.parametrize("container", [lambda _: range(6, 9), np.array, tuple, set, iter])
def test_a_record_of_summers_covers_its_season(summers, container):
    assert len(bev.block_maxima(summers, months=container([6, 7, 8]))) == 10


def test_a_record_of_summers_is_refused_with_its_season(summers):
    with pytest.raises(bev.InputError, match=r"months=\[6, 7, 8\]"):
        bev.block_maxima(summers)


def test_trading_days_with_holidays_cover_their_years():
    days = pd.bdate_range("1990", "1999-12-31")
    days = days[~days.strftime("%m-%d").isin(["01-01", "07-04", "12-25", "12-26"])]
    assert bev.block_coverage(noise(days))["coverage"].to_numpy() == pytest.approx(1)


def test_a_gap_shows_among_trading_days():
    days = pd.bdate_range("1990", "1999-12-31")
    series = noise(days[(days.year != 1995) | (days.month > 6)])
    assert bev.block_coverage(series)["coverage"][1995] == pytest.approx(0.5, abs=0.1)


def test_four_whole_years_show_that_the_summers_are_calm():
    days = pd.date_range("1996", "2007-12-31")
    waves = noise(days) * (2 + np.cos(2 * np.pi * days.day_of_year / 365))
    summers = waves[(days.year < 2000) | days.month.isin([5, 6, 7, 8])]
    assert bev.block_coverage(summers)["coverage"].sum() < 4.8  # by the calendar it is 6.7
