import numpy as np
import pandas as pd
import pytest
from point_process import assert_matches, log_intensity, log_prior, rate_over
from rainfall import DAYS, changed, rain, three_largest
from scipy import stats

import bayesev as bev


def test_a_fit_with_historical_floods_matches_the_point_process_likelihood():
    series, floods = rain(1), pd.Series([140.0, 95.0], [1890, 1931])
    y = series[series > 45].to_numpy()[:, None]
    tree = bev.fit_peaks(
        series,
        45,
        "0D",
        historical=floods,
        below={90: range(1871, 1971)},
        persistence=False,
        random_seed=1,
    )

    def log_posterior(*p):
        gauge = log_intensity(y, *p).sum(axis=0) - 48 * rate_over(45, *p)
        old = stats.genextreme.logpdf(floods.values[:, None], -p[2], *p[:2]).sum(axis=0)
        return gauge + old - 98 * rate_over(90, *p) + log_prior(*p, 45)

    assert_matches(tree, log_posterior)


def test_a_historical_flood_within_the_series_is_refused():
    series = rain(1)
    with pytest.raises(bev.InputError, match="both a historical year and a year of the series"):
        bev.fit_peaks(series, 45, historical=pd.Series([99.0], [1980]), below={90: 50})


def test_a_trend_matches_the_point_process_likelihood():
    series = rain(2)
    peaks, x = series[series > 45], np.arange(1971, 2019) - 1994.5
    tree = bev.fit_peaks(series, 45, "0D", location="year", random_seed=1)

    def log_posterior(mu, tau, xi, slope):
        location = mu + slope * (peaks.index.year.to_numpy()[:, None] - 1994.5)
        points = log_intensity(peaks.to_numpy()[:, None], location, tau, xi).sum(axis=0)
        years = rate_over(45, mu + slope * x[:, None], tau, xi).sum(axis=0)
        return points - years + log_prior(mu, tau, xi, 45)

    assert_matches(tree, log_posterior, ("mu", "tau", "xi", "location_slope"))


@pytest.fixture(scope="module")
def y():
    return rain(3)[lambda s: s > 40].to_numpy()


@pytest.fixture(scope="module")
def tree(y):
    return bev.fit_peaks(y, 40, years=48, random_seed=1)


def test_the_estimate_is_the_generalised_pareto_one(y, tree):
    mu, tau, xi = tree.laplace["mean"].values
    shape, _, scale = stats.genpareto.fit(y, floc=40)
    assert (xi, tau + xi * (40 - mu)) == pytest.approx((shape, scale), abs=2e-3)
    assert rate_over(40, mu, tau, xi) == pytest.approx(len(y) / 48)


def test_a_recurrence_interval_counts_events(tree):
    level = bev.return_level(tree, 2, recurrence=True)
    assert level.name == "recurrence_level"
    parameters = [tree.posterior[name] for name in ("mu", "tau", "xi")]
    assert rate_over(level, *parameters) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda s: bev.fit_peaks(s, 1e4), "no value is over the threshold"),
        (lambda s: bev.fit_peaks(s, s.nlargest(5).min()), "too few peaks"),
        (lambda s: bev.fit_peaks(s[s > 30].to_numpy(), 30), "years="),
        (lambda s: bev.fit_peaks(s[s > 30], 30), "list of events"),
        (lambda s: bev.fit_peaks(s[s > 30], 10, years=48), "cannot be all the peaks"),
        (lambda s: bev.fit_peaks(s[s > 0], 30), "gaps or only quiet|list of events"),
        (lambda s: bev.fit_peaks(bev.find_peaks(s, 30)["1990":]), "list of events"),
        (lambda s: bev.fit_peaks(s[DAYS.month < 7], 30), "name its season"),
        (lambda s: bev.fit_peaks(s[s > 30], years=480), "cannot be 480"),
        (lambda s: bev.fit_peaks(s, 30, years=30), "48 years of values"),
        (lambda s: bev.fit_peaks(changed(bev.find_peaks(s, 30))), "have changed"),
        (lambda s: bev.fit_largest(s[s > 45]), "storms over a threshold"),
        (lambda s: bev.fit_largest(three_largest(s), 5), "no year has over 3"),
        (lambda s: bev.fit_largest(three_largest(s + 50, r3=[0, 55] * 24)), "ends in 0"),
        (lambda s: bev.block_maxima(s, fill_gaps=True), "is for the windows"),
        (lambda s: bev.fit_peaks(s, 30, 3), "with its unit"),
        (lambda s: bev.find_peaks(s, 30, "3"), "with its unit"),
        (lambda s: bev.return_level(bev.fit_peaks(s, 50), 1.1), "under the threshold"),
        (lambda s: bev.exceedance_probability(bev.fit_peaks(s, 40), 35), "under the threshold"),
        (lambda s: bev.fit_peaks(s.mask(s == s.max(), 1e7), 40), "cannot belong"),
        (lambda s: bev.fit_gev(bev.find_peaks(s, 70)), "use fit_peaks"),
        (lambda s: bev.fit_largest(pd.concat([s[s > 30], s[s > 60]])), "comes twice"),
        (lambda s: bev.fit_largest(s.to_numpy()[:600].reshape(50, 12)), "highest value down"),
        (lambda s: bev.block_maxima(s, duration="3D"), "go together"),
        (lambda s: bev.block_maxima(s, duration="36h", statistic="sum"), "whole number"),
    ],
)
def test_bad_input_is_refused_by_its_cause(call, cause):
    with pytest.raises(bev.InputError, match=cause):
        call(rain(6))
