"""Cells with covariates."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from support import TAILS, assert_quantiles, gev_sample

import bayesev as bev


def test_a_level_does_not_depend_on_the_other_periods_or_their_order():
    values = gev_sample((50, 3), 0.1, 1)
    array = xr.DataArray(values, {"year": np.arange(1971, 2021)}, ["year", "site"])
    first, *others = (
        bev.fit_gev_grid(array, periods=periods, location="year")["return_level"].sel(period=100)
        for periods in ([100], [2, 100], [100, 2], [1000, 100])
    )
    for other in others:
        xr.testing.assert_allclose(other, first)


def test_a_trend_in_a_cells_peaks_is_flagged_until_it_is_fitted():
    days = pd.date_range("1971-01-01", "2020-12-31", freq="3D")
    rise = np.outer(days.year - 1971, [0, 0.1])
    values = np.random.default_rng(1).exponential(size=rise.shape) + rise
    peaks = bev.find_peaks(
        xr.DataArray(values, {"time": days}, ["time", "site"]), window="3D", per_year=3
    )
    assert bev.fit_gev_grid(peaks)["status"].values.tolist() == [0, 10]
    assert bev.fit_gev_grid(peaks, location="year")["status"].values.tolist() == [0, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
@pytest.mark.parametrize("options", [{}, {"location": "year"}], ids=["stationary", "trend"])
def test_the_intervals_of_short_records_are_as_precise_as_the_manual_says(options):
    values = gev_sample((12, 25), 0.1, 3)
    array = xr.DataArray(values, {"year": np.arange(1990, 2015)}, ["site", "year"])
    found = bev.fit_gev_grid(array, **options)["return_level"].values[0].T
    at = {"year": 2014} if options else None
    for cell, (lower, _, upper) in zip(array, found):
        fit = bev.fit_gev(cell, draws=20_000, random_seed=1, **options)
        draws = bev.return_level(fit, 100, at)
        assert_quantiles(draws, [lower, upper], 60_000, 0.03 * (upper - lower), TAILS[::2])
