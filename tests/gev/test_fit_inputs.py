import numpy as np
import pandas as pd
import pytest
import xarray as xr
from censored_record import Y
from hard_cases import draws
from support import gev_sample

import bayesev as bev


def test_every_container_gives_one_answer():
    y = np.round(100 * gev_sample(30, 0.1, 1))
    gap = np.r_[y, np.nan]
    inputs = [
        list(y),
        y.astype(np.int16),
        y.astype(np.float32),
        [*y, None],
        np.ma.masked_equal(np.r_[y, -999].astype(int), -999),
        pd.Series(gap).astype("Int64"),
        pd.Series([*y, pd.NA], dtype=object),
        xr.DataArray(gap, coords={"year": np.arange(1990, 2021)}),
    ]
    expected = draws(bev.fit_gev(y, random_seed=1))
    for values in inputs:
        tree = bev.fit_gev(values, random_seed=1)
        np.testing.assert_array_equal(draws(tree), expected)
        assert tree.attrs["n_missing"] == len(values) - 30


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([1, 2, 3, 3, 3], "4 distinct"),
        ([], "4 distinct"),
        ([np.nan] * 9, "4 distinct"),
        ([1, 2, 3, 4, np.inf], "infinite"),
        ([1, 2, 3, 4, "five"], "text 'five'"),
        (["1", "2", "3", "4"], "text"),
        (np.arange(20.0).reshape(4, 5), "one-dimensional"),
        ([[1, 2], [3]], "unequal"),
        (pd.date_range("2000", periods=9), "numbers"),
        ({1: 2.0}, "numbers"),
    ],
)
def test_bad_values_are_refused_by_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        bev.fit_gev(y)


DAY_LABELS = {
    "timestamps": lambda days: days,
    "dates": lambda days: days.date,
    "periods": lambda days: days.to_period(),
    "repeated years": lambda days: days.year,
    "decimal years": lambda days: days.year + days.day_of_year / 367,
    "year and day": lambda days: pd.MultiIndex.from_arrays([days.year, days.day_of_year]),
    "integers": lambda days: days.strftime("%Y%m%d").astype(int),
    "ISO text": lambda days: days.strftime("%Y-%m-%d"),
    "day first": lambda days: days.strftime("%d/%m/%Y"),
    "digits": lambda days: days.strftime("%Y%m%d"),
    "month names": lambda days: days.strftime("%b %d, %Y"),
}


@pytest.mark.parametrize("labels", DAY_LABELS)
def test_a_daily_series_is_no_record_of_maxima(labels, daily):
    with pytest.raises(ValueError, match="block_maxima"):
        bev.fit_gev(daily.set_axis(DAY_LABELS[labels](daily.index)))


def test_block_minima_are_not_fitted_as_maxima(daily):
    with pytest.raises(ValueError, match="minima=True"):
        bev.fit_gev(bev.block_maxima(-daily[:"2009"], minima=True))


def test_block_maxima_are_not_fitted_as_minima(daily):
    with pytest.raises(ValueError, match="leave minima=True out"):
        bev.fit_gev(bev.block_maxima(daily[:"2009"]), minima=True)


def test_a_perception_threshold_that_the_record_often_exceeds_is_questioned():
    with pytest.warns(bev.BayesevWarning, match="check the level"):
        bev.fit_gev(Y, below={8: 300})
