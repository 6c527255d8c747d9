"""The answer says what it is about."""

import numpy as np
import pandas as pd
import pytest
from rainfall import rain
from support import gev_sample, no_warnings

import bayesev as bev

Y = pd.Series(gev_sample(50, 0.1, 1), pd.RangeIndex(1971, 2021, name="year"))


def answer(fit, **options):
    return " ".join(bev.build_report(fit, **options).answer)


def test_a_season_is_named():
    fit = bev.fit_gev(bev.block_maxima(rain(1), months=[4, 5, 6, 7]), random_seed=1)
    assert "The 100-year level for April to July is" in answer(fit)


@pytest.mark.parametrize(("block", "word"), [(None, "block"), ("month", "month"), ("year", "year")])
def test_undated_values_are_blocks_unless_the_user_says(block, word):
    assert f"The 100-{word} level" in answer(bev.fit_gev(Y.to_numpy(), block=block, random_seed=1))


def test_a_series_gives_monthly_extremes():
    with no_warnings():
        fit = bev.fit_gev(rain(1), block="month", random_seed=1)
    np.testing.assert_array_equal(fit.observed_data["y"], rain(1).resample("MS").max())


def test_a_trend_is_set_beside_the_stationary_answer():
    rising = Y + 0.1 * np.arange(50)
    with pytest.warns(bev.BayesevWarning, match="With a linear trend, the 100-year level in 2020"):
        beside = bev.build_report(bev.fit_gev(rising, random_seed=1)).figures["with_trend"]
    fitted = bev.return_level(
        bev.fit_gev(rising, location="year", random_seed=1), 100, {"year": 2020}
    )
    assert np.mean(fitted < beside["median"]) == pytest.approx(0.5, abs=0.05)


def test_a_trend_is_not_run_back_over_centuries():
    with pytest.raises(bev.InputError, match="gauged years alone"):
        bev.fit_gev(
            Y, location="year", historical=pd.Series({1700: 30.0}), below={25: range(1600, 1971)}
        )


def test_a_flood_of_unknown_size_passed_its_threshold():
    floods = pd.Series({1900: np.nan, 1920: 30.0})
    fit = bev.fit_gev(Y, historical=floods, below={25: 90}, random_seed=1)
    bounds = fit.constant_data.sel(block=1900)
    assert (bounds["lower_bound"], bounds["upper_bound"]) == (25, np.inf)
    assert "from 2 historical values and 90 years that stayed under" in answer(fit)
