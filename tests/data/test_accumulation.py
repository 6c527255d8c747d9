import numpy as np
import pandas as pd
import pytest

import bayesev as bev
from bayesev.data.amounts import differenced, find_running_total
from bayesev.data.time.labels import times_of


def rain(step, years=6):
    times = pd.date_range("2001", f"{2001 + years}", freq=step, inclusive="left")
    random = np.random.default_rng(1)
    wet = random.random(len(times)) < 0.3
    return pd.Series((wet * random.exponential(4, len(times))).round(1), times)


def since(series, period):
    return series.groupby(series.index.to_period(period)).cumsum() if period else series.cumsum()


def found(series):
    return find_running_total(series.to_numpy(), times_of(series))


def amounts(series):
    return differenced(series.to_numpy(), times_of(series), found(series))


@pytest.mark.parametrize(
    ("step", "period"),
    [("h", "D"), ("6h", "D"), ("12h", "D"), ("D", "M"), ("D", "Y"), ("h", "Y"), ("D", None)],
)
def test_differences_give_back_each_steps_amount(step, period):
    series = rain(step)
    np.testing.assert_allclose(amounts(since(series, period))[1:], series[1:], atol=1e-8)


def test_what_fell_in_a_gap_is_not_given_to_one_step():
    totals = since(rain("D"), None)
    assert np.isnan(amounts(totals.drop(totals.index[100:130]))[100])


def test_a_total_that_restarts_out_of_step_is_refused():
    with pytest.raises(bev.InputError, match="no regular restart"):
        amounts(since(rain("D"), None) % 200)


def test_a_weekly_restart_is_not_taken_for_a_daily_one():
    with pytest.raises(bev.InputError, match="no regular restart"):
        amounts(since(rain("6h"), "W"))


def test_a_midnight_that_moves_with_summer_time_is_refused():
    totals = since(rain("h"), "D")
    is_summer = totals.index.month.isin(range(4, 11))
    totals[is_summer] = totals.shift(-1)[is_summer]
    with pytest.raises(bev.InputError, match="no regular restart"):
        amounts(totals)


@pytest.mark.parametrize(
    "series",
    [
        rain("D"),
        rain("12h"),
        rain("MS", 40),
        rain("h").rolling(24).sum().round(1),
        rain("D").ewm(halflife=10).mean(),
        rain("12h") / 10 + 1 + np.tile([0, 20], 2191),
        rain("D") * 0 + np.arange(2191),
    ],
    ids=["daily", "half-daily", "monthly", "moving sum", "flow", "daily cycle", "trend"],
)
def test_other_series_are_no_running_totals(series):
    assert found(series) is None
