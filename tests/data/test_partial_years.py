"""A partial year counts by its observed share, by every route."""

import numpy as np
import pandas as pd
import pytest
from identities import assert_has_the_density_of
from rainfall import DAYS, rain
from scipy import optimize, stats
from support import TAILS

import bayesev as bev

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")


@pytest.fixture(scope="module")
def series():
    """The record storm falls in a year that lacks five months, and three mild years lack six."""
    series = rain(3).rename_axis("time")
    series["1990-02-01"], series["1990-08":"1990-12"] = 260.0, np.nan
    for year in (1975, 1983, 2004):
        series[f"{year}-01" : f"{year}-06"] = np.nan
        series[f"{year}"] = series[f"{year}"].clip(upper=30)
    return series


def level(fit):
    return np.quantile(bev.return_level(fit, 100), TAILS)


def test_the_estimate_maximises_the_likelihood_of_partial_years(series):
    table, listed = bev.block_coverage(series), bev.block_maxima(series)
    shares = table["coverage"].where(~table["used"], 1)
    # The median is the value that as many years reach as their shares lead one to expect.
    median = table["value"].nlargest(round((1 - 0.5**shares).sum())).min()

    def loss(point):
        gev = stats.genextreme(-point[2], *point[:2])
        exact = gev.logpdf(listed) + (shares[listed.index] - 1) * gev.logcdf(listed)
        return -exact.sum() - shares.drop(listed.index).sum() * gev.logcdf(median)

    best, estimate = (
        optimize.minimize(loss, [45, 12, 0.2], method="Nelder-Mead", tol=1e-9),
        bev.gev_mle(listed),
    )
    np.testing.assert_allclose([estimate.mu, estimate.tau, estimate.xi], best.x, rtol=1e-5)


@pytest.mark.parametrize(
    "route",
    [bev.block_maxima, lambda series: bev.block_maxima(series.to_xarray().chunk()).compute()],
    ids=["series", "array"],
)
def test_block_maxima_give_the_fit_of_their_record(series, route):
    expected = level(bev.fit_gev(bev.read_record(series), random_seed=1))
    np.testing.assert_allclose(level(bev.fit_gev(route(series), random_seed=1)), expected)


def test_a_change_of_units_keeps_the_shares(series):
    maxima = bev.block_maxima(series)
    in_inches, in_mm = (level(bev.fit_gev(y, random_seed=1)) for y in (maxima / 25.4, maxima))
    np.testing.assert_allclose(25.4 * in_inches, in_mm, rtol=1e-6)


def test_the_record_storm_survives_the_loss_of_the_attrs(series):
    assert bev.block_maxima(series).to_numpy().max() == 260


@pytest.mark.parametrize("location", [None, "year"])
def test_a_cell_counts_partial_years_as_a_single_fit_does(series, location):
    cell = bev.fit_gev_grid(
        bev.block_maxima(series.to_xarray().expand_dims(x=1)), location=location
    )
    single = bev.fit_gev(bev.read_record(series), location=location, draws=10_000, random_seed=1)
    ends = np.quantile(bev.return_level(single, 100, location and {"year": 2018}), TAILS)
    np.testing.assert_allclose(cell["return_level"].squeeze(), ends, atol=0.06 * np.ptp(ends))


def test_a_site_of_a_region_counts_its_partial_years(series):
    sites = {name: bev.read_record(each) for name, each in zip("ABC", (series, rain(4), rain(5)))}
    alone = bev.region_summary(bev.fit_gev_region(sites, random_seed=1), 100).loc[
        "A", "level_100_alone"
    ]
    assert alone == pytest.approx(
        level(bev.fit_gev(sites["A"], draws=10_000, random_seed=1))[1], rel=0.01
    )


def test_durations_keep_the_record_storm(series):
    fit = bev.fit_durations(series, ["1D", "2D", "3D"], suspects="keep", random_seed=1)
    assert fit.observed_data["y"].max("block").min() >= 260


@pytest.mark.parametrize("options", [{}, {"location": "year"}, {"resolution": 0.5}], ids=str)
def test_the_model_has_the_density_of_the_fit(series, options):
    maxima = bev.block_maxima((2 * series).round() / 2)
    assert_has_the_density_of(
        bev.fit_gev(maxima, random_seed=1, **options), bev.gev_model(maxima, **options)
    )


def test_the_pointwise_terms_sum_to_the_likelihood(series):
    fit = bev.fit_gev(bev.block_maxima(series), "flat", log_likelihood=True, random_seed=1)
    log_prior = fit.sample_stats["lp"] - fit.log_likelihood["y"].sum("any_block")
    assert np.std((log_prior + np.log(fit.posterior["tau"])).values) < 1e-3


def test_a_partial_year_past_the_end_of_its_covariate_does_not_stop_the_fit():
    series = rain(3, DAYS.append(pd.date_range("2019-01-01", "2019-01-09")))
    warming = pd.Series(np.linspace(0, 1, 48) ** 2, range(1971, 2019), name="warming")
    assert bev.fit_gev(bev.read_record(series), location=warming).observed_data["y"].size == 48
