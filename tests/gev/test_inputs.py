"""What a fit is given reaches its likelihood, whichever way it came."""

import numpy as np
import pandas as pd
import pytest
from support import no_warnings

import bayesev as bev

DAYS = pd.date_range("1981-01-01", "2020-12-31", name="time")
RAIN = pd.Series(np.random.default_rng(2).exponential(8, len(DAYS)), DAYS, name="rain")
FLOODS = pd.Series({1890: 190.0, 1921: 240.0}).rename_axis("year")


def level(tree, **at):
    return float(bev.return_level(tree, 100, at or None).median())


def fit_peaks(source, **options):
    with no_warnings():
        return bev.fit_peaks(source, 35, "1D", random_seed=1, **options)


def test_peaks_keep_a_records_floods_when_the_fit_adds_the_censored_years():
    by_record = fit_peaks(bev.read_record(RAIN, historical=FLOODS), below={150: 100})
    assert level(by_record) == level(fit_peaks(RAIN, historical=FLOODS, below={150: 100}))
    assert level(by_record) > 1.1 * level(fit_peaks(RAIN, below={150: 100}))


def test_annual_maxima_keep_a_records_floods_when_the_fit_adds_the_censored_years():
    annual, options = bev.block_maxima(RAIN), {"below": {150: 100}, "random_seed": 1}
    with no_warnings():
        by_record = bev.fit_gev(bev.read_record(annual, historical=FLOODS), **options)
        assert level(by_record) == level(bev.fit_gev(annual, historical=FLOODS, **options))


def test_peaks_use_the_values_of_a_covariate_called_year():
    decades = (np.arange(1981, 2021) - 2000) / 10
    by_name, by_array = (fit_peaks(RAIN, location=x) for x in ("year", {"year": decades}))
    assert level(by_array, year=2.0) == pytest.approx(level(by_name, year=2020))


@pytest.mark.parametrize("fit", [bev.fit_peaks, bev.fit_durations])
def test_an_array_may_have_a_history_attribute_and_a_station(fit):
    array = RAIN.to_xarray().assign_attrs(history="made by cdo").assign_coords(station="Ayr")
    with no_warnings():
        of_array, of_series = (fit(each, random_seed=1) for each in (array, RAIN))
    np.testing.assert_array_equal(of_array.posterior["xi"], of_series.posterior["xi"])


def test_other_priors_respect_the_floor():
    lows = np.random.default_rng(5).weibull(1.2, 25)
    with no_warnings():
        table = bev.compare_priors(bev.fit_gev(lows, minima=True, floor=0, random_seed=1), 1000)
    assert table["return_level"].min(axis=None) == 0
