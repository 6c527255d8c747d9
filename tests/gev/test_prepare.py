"""The one route from a record to its observations, on the cases in which routes once differed."""

import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from rainfall import DAYS, rain
from scipy import optimize, stats
from support import DATA, TAILS, Z, assert_quantiles, codes_of, gev_sample

import bayesev as bev
from bayesev.analysis.lookup import find_gev

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
YEARS = pd.RangeIndex(1971, 2019, name="year")
RISE = pd.Series(0.02 * (YEARS - 1971), YEARS, name="msl")


def surge(seed):
    return pd.Series(0.1 * np.random.default_rng(seed).exponential(size=len(DAYS)), DAYS).round(3)


# A slope that is estimated picks slightly different peaks.
@pytest.mark.parametrize(("part", "tolerance"), [("offset", 0.1), ("location", 0.25)])
def test_peaks_follow_a_rising_sea_as_if_it_had_been_taken_out_by_hand(part, tolerance):
    sea = surge(1) + RISE[DAYS.year].to_numpy()
    fit = bev.fit_peaks(sea, per_year=4, random_seed=1, **{part: RISE})
    by_hand = bev.fit_peaks(surge(1), per_year=4, random_seed=1)
    data = find_gev(fit).observations
    assert "annual_alone" not in codes_of(fit)
    # As many peaks come from the first half of the record as from the second.
    assert abs(np.mean(data.years[data.is_peak] < 1995) - 0.5) < Z * 0.5 / np.sqrt(192)
    at_the_mean = bev.return_level(fit, 100, {"msl": RISE.mean()}) - RISE.mean()
    expected = np.quantile(bev.return_level(by_hand, 100), TAILS)
    np.testing.assert_allclose(
        np.quantile(at_the_mean, TAILS), expected, 0, tolerance * np.ptp(expected)
    )


def test_a_threshold_that_follows_the_sea_bounds_the_levels_of_each_year():
    fit = bev.fit_peaks(surge(1) + RISE[DAYS.year].to_numpy(), offset=RISE, random_seed=1)
    assert bev.return_level(fit, 2, {"year": 1971}).median() < find_gev(fit).threshold
    with pytest.raises(bev.InputError, match="under the threshold"):
        bev.exceedance_probability(fit, find_gev(fit).threshold + 0.1, {"year": 2018})


@pytest.mark.parametrize("seed", range(1, 4))
def test_the_largest_events_of_a_rising_sea_are_those_of_the_surge_alone(seed):
    sea = surge(seed) + RISE[DAYS.year].to_numpy()
    data = find_gev(bev.fit_largest(sea, 3, offset=RISE, random_seed=1)).observations
    by_hand = find_gev(bev.fit_largest(surge(seed), 3, random_seed=1)).observations
    assert len(data) > len(YEARS)  # the rise is not taken for persistence
    np.testing.assert_allclose(data.values - RISE[data.years].to_numpy(), by_hand.values)


def test_a_threshold_on_whole_degrees_moves_by_whole_degrees():
    warming = pd.Series(np.linspace(0, 3, 48), YEARS, name="warming")
    heat = (
        25 + 4 * np.random.default_rng(1).normal(size=len(DAYS)) + warming[DAYS.year].values
    ).round()
    data = find_gev(bev.fit_peaks(pd.Series(heat, DAYS), offset=warming)).observations
    np.testing.assert_allclose(data.threshold_by_row % 1, 0.5)
    assert np.ptp(data.threshold_by_row) >= 2


def test_a_cap_holds_for_the_lesser_events_of_a_year():
    series = rain(2)
    options = {"largest": 3, "window": "1D", "check_events": False, "random_seed": 1}
    capped = find_gev(bev.fit_largest(series.clip(upper=50), cap=50, **options))
    data = capped.observations
    assert (
        np.sum(data.values == 50)
        == np.sum(data.upper == np.inf)
        > np.sum(data.opens_block & (data.values == 50))
    )
    whole = bev.return_level(bev.fit_largest(series, **options), 10).median()
    lower, upper = np.quantile(bev.return_level(capped.tree, 10), [0.005, 0.995])
    assert lower < whole < upper


def test_a_year_without_a_peak_can_be_left_out():
    series = rain(1)
    quiet = int(series.groupby(DAYS.year).max().idxmin())
    fit = bev.fit_peaks(series, series[str(quiet)].max() + 1, "1D", leave_out=quiet)
    assert find_gev(fit).observations.years_observed == pytest.approx(47)
    with pytest.raises(bev.InputError, match="no value for 1950"):
        bev.fit_peaks(series, leave_out=1950)


def test_fit_gev_takes_the_season_that_it_advises():
    summers = rain(1)[DAYS.month.isin([6, 7, 8])]
    with pytest.raises(bev.InputError, match=r"months=\[6, 7, 8\]"):
        bev.fit_gev(summers.rename_axis("date").to_frame("rain"))
    fit = bev.fit_gev(summers, months=[6, 7, 8])
    np.testing.assert_array_equal(
        fit["observed_data"]["y"], summers.groupby(summers.index.year).max()
    )


@pytest.mark.parametrize("fit", [bev.fit_gev, bev.fit_peaks, bev.fit_largest, bev.gev_model])
def test_every_fit_of_minima_takes_its_censored_years_as_above(fit):
    with pytest.raises(bev.InputError, match="use censor_above and above"):
        fit(bev.read_record(-rain(1)), minima=True, below={-150: 50})


def test_several_old_floods_in_one_year_are_peaks_of_the_same_process():
    peaks = bev.find_peaks(rain(1), 35, "1D")
    floods = pd.Series([150.0, 131.0, 170.0], pd.Index([1900, 1900, 1931], name="year"))
    fit = bev.fit_peaks(peaks, 35, historical=floods, below={120: range(1871, 1971)})

    def loss(parameters):
        mu, tau, xi = parameters
        law = stats.genextreme(-xi, mu, tau)
        events = np.r_[peaks, floods]
        watched = 48 * law.logcdf(35) + 100 * law.logcdf(120)
        return -np.sum(law.logpdf(events) - law.logcdf(events)) - watched

    best = optimize.minimize(loss, [50, 15, 0.1], method="Nelder-Mead", options={"xatol": 1e-6})
    np.testing.assert_allclose(fit["laplace"]["mean"], best.x, 1e-3)
    assert find_gev(fit).annual.values[:2].tolist() == [150, 170]


def test_members_that_share_their_warming_do_not_make_it_suspect():
    years = pd.RangeIndex(1850, 2020, name="year")
    warming = pd.Series(np.exp((years - 2019) / 12), years, name="warming")
    index = pd.MultiIndex.from_product([list("abcde"), years], names=["member", "year"])
    values = gev_sample(len(index), -0.2, 1) + 2 * np.tile(warming, 5)
    slope = bev.fit_gev(pd.Series(values, index), location=warming, random_seed=1).posterior[
        "location_slope"
    ]
    assert abs(slope.mean() - 2) < Z * slope.std()


def test_log_pearson_takes_zero_flows_as_lying_under_the_smallest_flow():
    flows = np.exp(np.random.default_rng(1).normal(4, 1, 80))
    smallest = np.sort(flows)[8]
    with_zeros = bev.fit_gev(np.where(flows < smallest, 0, flows), floor=0, random_seed=1)
    censored = bev.fit_gev(flows, censor_below=smallest, random_seed=1)
    one, other = (
        bev.compare_distributions(fit).loc["log_pearson3"] for fit in (with_zeros, censored)
    )
    assert one["level"] == pytest.approx(other["level"], rel=0.02)
    assert one["lower"] < np.exp(4 + stats.norm.ppf(0.99)) < one["upper"]


def test_a_cell_whose_peaks_come_in_bunches_is_fitted_to_its_annual_maxima():
    good_and_bad_years = np.exp(0.5 * np.random.default_rng(1).normal(size=48))[DAYS.year - 1971]
    array = xr.DataArray(rain(1) * good_and_bad_years, dims="time").expand_dims(x=1)
    maps = bev.fit_gev_grid(bev.find_peaks(array, per_year=3, window="1D")).squeeze()
    assert maps["status"] == 18
    annual = bev.fit_gev(bev.block_maxima(array[0]), draws=5000, random_seed=1)
    assert_quantiles(bev.return_level(annual, 100), maps["return_level"].values, size=2000)


def history_of_a_true_gev(**options):
    years = pd.RangeIndex(1700, 2020, name="year")
    y = pd.Series(gev_sample(len(years), 0.1, 1), years)
    old = y[y.index < 1940]
    level = old.quantile(0.9)
    history = {"historical": old[old > level], "below": {level: years[:240]}}
    return bev.fit_gev(
        y[y.index >= 1940], posterior_predictive=True, random_seed=1, **history, **options
    )


@pytest.mark.parametrize("has_covariate", [False, True])
def test_arviz_accepts_a_true_model_with_history(has_covariate):
    index = pd.Series(np.random.default_rng(2).normal(size=320), range(1700, 2020), name="index")
    fit = history_of_a_true_gev(location=index if has_covariate else None)
    assert fit["observed_data"].sizes["block"] == 80 + 24
    assert stats.kstest(az.loo_pit(fit)["y"], "uniform").pvalue > 0.01
    means = fit["posterior_predictive"]["y"].mean("block")
    assert 0.01 < np.mean(means > fit["observed_data"]["y"].mean()) < 0.99
    total = fit["log_likelihood"]["y"].sum("block") + fit["log_prior"]["gev"]
    np.testing.assert_allclose(total, fit["sample_stats"]["lp"])
    assert np.isfinite(az.loo(fit).elpd)


@pytest.mark.slow
def test_arviz_plots_the_check_of_a_record_with_partial_years():
    fit = bev.fit_gev(DATA / "big_bear_daily.csv", posterior_predictive=True, random_seed=1)
    assert "incomplete_blocks" in codes_of(fit)
    assert az.plot_loo_pit(fit).viz["figure"].item().axes


def test_arviz_summarises_regions_with_coordinates_and_idf_curves(stations, daily):
    places = pd.DataFrame({"x": [0, 9, 4, 2, 7, 5], "y": [1, 3, 8, 5, 6, 0]}, stations.columns)
    region = bev.fit_gev_region(stations, places, location="year", draws=50, random_seed=1)
    depths = bev.fit_durations(daily[:"2009"], ["1D", "3D", "7D"], draws=50, random_seed=1)
    assert "mu[A]" in az.summary(region).index
    assert "mu[3 days]" in az.summary(depths).index
    assert len(az.summary(bev.predict_sites(region, places[:2] + 0.5)))
    assert bev.return_level(depths.sel(duration=["7 days"]), 10)["hours"].item() == 168


def test_a_regions_sites_share_one_centre_of_their_offset(stations):
    rise = pd.Series(np.linspace(0, 40, 40), stations.index, name="msl")
    gappy = stations.mask(np.arange(40)[:, None] < 3 * np.arange(6))  # each starts later
    risen = bev.fit_gev_region(gappy.add(rise, axis=0), offset=rise, random_seed=1)
    expected = bev.region_summary(bev.fit_gev_region(gappy, random_seed=1), 10)
    found = bev.region_summary(risen, 10, at={"msl": 0.0})
    for name in "level_10_pooled", "level_10_alone":
        np.testing.assert_allclose(found[name], expected[name], 0.02)


@pytest.mark.slow
def test_a_region_leaves_no_half_loaded_module_for_its_threads():
    code = (
        "import sys, numpy as np, bayesev as bev\n"
        "from bayesev.inference.importance.weighted import pareto_k\n"
        "pareto_k(np.random.default_rng(1).normal(size=500))\n"
        "assert 'arviz_stats' not in sys.modules\n"
        "import arviz_stats\n"
        "from bayesev.core.threads import in_threads\n"
        "print(*in_threads(lambda _: type(sys.modules['jax']).__name__, [0]))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "module"


@pytest.mark.parametrize("spread", [0.3, 1.0, 2.5])
def test_pareto_k_is_that_of_arviz(spread):
    from arviz_stats.base import array_stats

    from bayesev.inference.importance.weighted import pareto_k

    log_weights = spread * np.random.default_rng(1).normal(size=3000)
    assert pareto_k(log_weights) == pytest.approx(array_stats.psislw(-log_weights)[1], abs=1e-9)
