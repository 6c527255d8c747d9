"""`gev_model` of peaks, of the r largest, and of the other inputs that `fit_gev` takes."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from identities import (
    Coordinates,
    assert_has_the_density_of,
    assert_reaches_the_edge,
    assert_same_density,
)
from sampling import QUICK, assert_rarely_diverges, assert_same_law
from scipy import stats
from support import DATA, Z, gev_sample

import bayesev as bev
from bayesev.core.storage import describe

DAYS = pd.date_range("1991-01-01", "2010-12-31")
RAIN = pd.Series(np.random.default_rng(1).exponential(size=len(DAYS)), DAYS, name="rain")
YEARS = np.arange(1991, 2011)
THRESHOLD = 4.5
FLOODS = pd.DataFrame({"lower": [11.0, 12.0], "upper": [11.0, 14.0]}, index=[1950, 1970])
HISTORY = {"historical": FLOODS, "below": {10.0: range(1940, 1991)}}


def log_intensity(y, mu, tau, xi):
    return stats.genextreme.logpdf(y, -xi, mu, tau) - stats.genextreme.logcdf(y, -xi, mu, tau)


def log_peaks_prior(mu, tau, xi):
    sigma = tau + xi * (THRESHOLD - mu)
    return bev.shape_prior().log_g(xi) - np.log(tau) - np.log(sigma) if sigma > 0 else -np.inf


def predictions_at(model, **parameters):
    """2,000 draws of y."""
    return pm.draw(pm.do(model, parameters)["y"], 2000, random_seed=1)


@pytest.mark.parametrize("sign", [1, -1], ids=["maxima", "minima"])
def test_peaks_have_the_point_process_density(sign):
    peaks = bev.find_peaks(sign * RAIN, sign * THRESHOLD, "2D", minima=sign < 0)

    def log_density(mu, tau, xi):
        mu = sign * mu
        quiet = len(YEARS) * stats.genextreme.logcdf(THRESHOLD, -xi, mu, tau)
        return log_intensity(sign * peaks, mu, tau, xi).sum() + quiet + log_peaks_prior(mu, tau, xi)

    model = bev.gev_model(peaks, minima=sign < 0)
    assert_same_density(Coordinates(model, ["mu", "tau", "xi"]), log_density, 1e-4)


@pytest.mark.parametrize("sign", [1, -1], ids=["maxima", "minima"])
def test_peaks_with_a_trend_have_the_point_process_density_and_its_support(sign):
    peaks = bev.find_peaks(sign * RAIN, sign * THRESHOLD, "2D", minima=sign < 0)

    def log_density(mu, tau, xi, location_slope):
        at_peaks, by_year = (
            sign * (mu + location_slope * (years - YEARS.mean()))
            for years in (peaks.index.year.to_numpy(), YEARS)
        )
        z = (np.r_[sign * peaks - at_peaks, THRESHOLD - by_year]) / tau
        if np.any(xi * z <= -1):
            return -np.inf
        points = -np.log(tau) - (1 + 1 / xi) * np.log1p(xi * z[: len(peaks)])
        rates = (1 + xi * z[len(peaks) :]) ** (-1 / xi)
        return points.sum() - rates.sum() + log_peaks_prior(sign * mu, tau, xi)

    model = bev.gev_model(peaks, location="year", minima=sign < 0)
    coordinates = Coordinates(model, [rv.name for rv in model.free_RVs])
    assert_same_density(coordinates, log_density, 1e-4)
    assert_reaches_the_edge(coordinates, log_density, "xi", "xi")


def test_the_r_largest_have_the_point_process_density():
    table = bev.block_maxima(RAIN, largest=3)
    events = table.select_dtypes("number").to_numpy()

    def log_density(mu, tau, xi):
        last = stats.genextreme.logcdf(events[:, -1], -xi, mu, tau).sum()
        prior = bev.shape_prior().log_g(xi) - np.log(tau)
        return log_intensity(events, mu, tau, xi).sum() + last + prior

    assert_same_density(Coordinates(bev.gev_model(table), ["mu", "tau", "xi"]), log_density, 1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        HISTORY,
        {"leave_out": 2000},
        {"location": "year", "scale": "year"},
        {"proportional": "year"},
        {"location": "year", **HISTORY},
        {"level_prior": {100: stats.norm(11, 1)}},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_peaks_have_the_posterior_of_fit_peaks(options):
    peaks = bev.find_peaks(RAIN[:"2010-09"], THRESHOLD, "2D")
    fit = bev.fit_peaks(peaks, THRESHOLD, draws=100, random_seed=1, **options)
    assert_has_the_density_of(fit, bev.gev_model(peaks, **options))


@pytest.mark.parametrize(
    ("sign", "options"), [(1, {"location": "year"}), (1, HISTORY), (-1, {"minima": True})]
)
def test_the_r_largest_have_the_posterior_of_fit_largest(sign, options):
    table = bev.block_maxima(sign * RAIN, largest=3, minima=sign < 0)
    fit = bev.fit_largest(table, draws=100, random_seed=1, **options)
    assert_has_the_density_of(fit, bev.gev_model(table, **options))


ANNUAL = pd.DataFrame({"year": YEARS, "flow": gev_sample(20, 0.1, 1, 6, 1), "soi": np.sin(YEARS)})


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (DATA / "port_pirie.csv", {"leave_out": 1934}),
        (ANNUAL, {"location": "soi"}),
        (ANNUAL[["year", "flow"]], HISTORY),
        (RAIN.rename_axis("date").reset_index(), {"persistence": False}),
    ],
    ids=["path", "column name", "history", "dated table"],
)
def test_other_inputs_have_the_posterior_of_fit_gev(source, options):
    fit = bev.fit_gev(source, draws=100, random_seed=1, **options)
    assert_has_the_density_of(fit, bev.gev_model(source, **options))


@pytest.mark.slow
def test_predicted_peaks_are_generalized_pareto():
    model = bev.gev_model(bev.find_peaks(RAIN, THRESHOLD, "2D"))
    draws = predictions_at(model, gev=np.array([6.0, 1.0, 0.1]))
    expected = stats.genpareto(0.1, THRESHOLD, 1 + 0.1 * (THRESHOLD - 6))
    assert stats.kstest(draws.ravel(), expected.cdf).pvalue > 1e-5


def test_predicted_events_have_the_distribution_of_their_rank():
    model = bev.gev_model(bev.block_maxima(RAIN, largest=3))
    draws = predictions_at(model, gev=np.array([6.0, 1.0, 0.1])).reshape(-1, 3)
    arrivals = -stats.genextreme.logcdf(draws, -0.1, 6, 1)
    assert np.all(np.diff(draws) < 0)
    for rank in range(3):
        assert stats.kstest(arrivals[:, rank], stats.gamma(rank + 1).cdf).pvalue > 1e-5


@pytest.fixture(scope="module", params=["peaks", "peaks with a trend", "largest"])
def sampled(request):
    """NUTS on the model, and the fit that needs no MCMC."""
    options = {"location": "year"} if "trend" in request.param else {}
    if request.param == "largest":
        source = bev.block_maxima(RAIN, largest=3)
        fit = bev.fit_largest(source, random_seed=1)
    else:
        source = bev.find_peaks(RAIN, THRESHOLD, "2D")
        fit = bev.fit_peaks(source, THRESHOLD, random_seed=1, **options)
    model = bev.gev_model(source, **options)
    with pytensor.config.change_flags(mode="NUMBA"):
        tree = pm.sample(tune=500, model=model, **QUICK)
        return bev.compute_laplace(tree, model, center="mle", space="natural"), fit


@pytest.mark.slow
def test_nuts_matches_the_fit(sampled):
    tree, fit = sampled
    assert_rarely_diverges(tree)
    assert_same_law(tree, fit, list(fit.posterior))


@pytest.mark.slow
def test_the_tree_describes_its_events_as_the_fit_does(sampled):
    ours, theirs = map(describe, sampled)
    assert (ours.kind, ours.peaks) == (theirs.kind, theirs.peaks)


@pytest.mark.slow
def test_return_levels_match_those_of_the_fit(sampled):
    at = {"year": 2010} if describe(sampled[1]).covariates else None
    levels = [bev.return_level(each, 50, at).to_dataset(name="level") for each in sampled]
    assert_same_law(*(xr.DataTree.from_dict({"posterior": each}) for each in levels), ["level"])


@pytest.mark.slow
def test_the_check_finds_the_distance_of_the_fit(sampled):
    ours, theirs = map(bev.check_normality, sampled)
    assert abs(ours.tv_distance - theirs.tv_distance) < Z * np.hypot(ours.tv_mcse, theirs.tv_mcse)


@pytest.mark.slow
def test_the_report_has_the_return_levels(sampled, tmp_path):
    bev.report(sampled[0], tmp_path / "report.html")
    assert "eturn level" in (tmp_path / "report.html").read_text()
