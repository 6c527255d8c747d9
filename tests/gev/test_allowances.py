"""What a fit allows for by default: low values that steer the tail, and persistence."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from identities import assert_has_the_density_of
from scipy import signal, stats
from support import PLAIN, Z, assert_quantiles, codes_of, gev_sample

import bayesev as bev
from bayesev.analysis.lookup import find_gev
from bayesev.gev.screening.trend import independent_shares

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
FLOODS = stats.genextreme(-0.1, 10_000, 6000)


def by_year(values):
    return pd.Series(values, pd.RangeIndex(1951, 1951 + len(values), name="year"))


def arid(seed, years=65):
    """In four years of ten there is hardly a flow."""
    rng = np.random.default_rng(seed)
    floods = FLOODS.rvs(years, random_state=rng).clip(500)
    return by_year(np.where(rng.random(years) < 0.4, rng.lognormal(2, 1.5, years), floods))


def lake(seed, rho=0.7, years=60, lakes=1):
    """Gumbel values whose normal scores follow an autoregression, as (lake, year)."""
    shocks = np.random.default_rng(seed).normal(size=(lakes, years + 50))
    scores = signal.lfilter([np.sqrt(1 - rho**2)], [1, -rho], shocks)[:, 50:]
    return 50 + stats.gumbel_r.ppf(stats.norm.cdf(scores))


def cells(values):
    return xr.DataArray(values, {"year": 1951 + np.arange(values.shape[1])}, ["cell", "year"])


def note_of(fit, code):
    return next(note for note in find_gev(fit).notes if note.code == code)


@pytest.mark.parametrize("seed", range(4))
def test_dry_years_do_not_steer_the_design_level(seed):
    fit = bev.fit_gev(arid(seed), random_seed=1)
    assert "low_values" in codes_of(fit)
    assert bev.predictive_level(fit, 100) < 2.5 * FLOODS.isf(0.01 / 0.6)
    assert bev.predictive_level(bev.fit_gev(arid(seed), "reference", **PLAIN), 100) > 1e6


def test_the_default_is_the_fit_at_the_level_that_it_names():
    fit = bev.fit_gev(arid(0), random_seed=1)
    level = note_of(fit, "low_values").fields["level"]
    own = bev.fit_gev(arid(0), censor_below=level, random_seed=1)
    xr.testing.assert_equal(fit.posterior.to_dataset(), own.posterior.to_dataset())


@pytest.mark.parametrize("level", [-np.inf, 3.0])
def test_a_level_of_ones_own_replaces_the_default(level):
    fit = bev.fit_gev(arid(0), censor_below=level)
    assert find_gev(fit).observations.under.sum() == (arid(0) < level).sum()


def test_minima_mirror_maxima():
    maxima = bev.fit_gev(arid(1), floor=-np.inf, random_seed=1)
    minima = bev.fit_gev(-arid(1), minima=True, random_seed=1)
    assert "highest values" in note_of(minima, "low_values").text
    np.testing.assert_allclose(bev.return_level(minima, 100), -bev.return_level(maxima, 100))


def test_with_a_covariate_the_dry_years_are_censored_whatever_their_size():
    rise = by_year(np.linspace(0, 30_000, 65)).rename("rise")
    fit = bev.fit_gev(arid(2) + rise, offset=rise)
    censored = arid(2)[find_gev(fit).observations.under]
    assert len(censored) >= 16
    assert censored.max() <= arid(2).median()


def test_a_cell_is_fitted_as_a_record_is():
    records = [arid(0), arid(1), by_year(lake(1, years=65)[0])]
    grid = bev.fit_gev_grid(cells(np.array(records)))
    assert (grid["n_censored"][:2] > 0).all()
    assert grid["independent_share"][2] < 0.5
    for cell, record in enumerate(records):
        levels = bev.return_level(bev.fit_gev(record, draws=5000, random_seed=1), 100)
        assert_quantiles(levels, grid["return_level"][0, :, cell], 4000)


def test_a_region_of_arid_rivers_is_censored():
    region = bev.fit_gev_region(pd.DataFrame({seed: arid(seed) for seed in range(8)}), draws=200)
    ratios = bev.predictive_level(region, 100) / FLOODS.isf(0.01 / 0.6)
    assert 0.7 < ratios.median() < 1.5


@pytest.mark.slow
def test_a_pymc_model_censors_alike_and_warns_of_persistence():
    assert_has_the_density_of(
        bev.fit_gev(arid(0), persistence=False, random_seed=1), bev.gev_model(arid(0))
    )
    with pytest.warns(bev.BayesevWarning, match="follow the last"):
        bev.gev_model(by_year(lake(1)[0]))


def test_a_true_gev_is_seldom_censored():
    values = np.array([gev_sample(40, xi, seed) for seed, xi in enumerate([-0.3, 0, 0.3] * 200)])
    share = (bev.fit_gev_grid(xr.DataArray(values, dims=["cell", "year"]))["n_censored"] > 0).mean()
    assert share < 0.05 + 2 * np.sqrt(0.05 * 0.95 / 600)


@pytest.mark.parametrize("rho", [0.4, 0.7])
def test_the_share_of_a_long_record_is_that_of_its_autoregression(rho):
    shares, correlations = independent_shares(
        lake(1, rho, 2000, 20), np.arange(2000), np.empty((2000, 0))
    )
    assert correlations.mean() == pytest.approx(rho, abs=0.03)
    assert shares.mean() == pytest.approx((1 - rho) / (1 + rho), rel=0.15)


def test_persistent_records_are_covered_and_not_taken_for_trends():
    values, truth = cells(lake(2, lakes=500)), 50 + stats.gumbel_r.isf(0.1)
    results = [bev.fit_gev_grid(values, periods=10, persistence=each) for each in (True, False)]
    ends = [each["return_level"][0] for each in results]
    allowed, plain = (((each[0] < truth) & (truth < each[2])).mean() for each in ends)
    assert allowed > 0.92 - Z * np.sqrt(0.92 * 0.08 / 500)
    assert plain < 0.8
    allowed, plain = ((each["trend_p"] < 0.01).mean() for each in results)
    assert allowed < 0.05 < 0.15 < plain


def test_the_posterior_is_that_of_the_tempered_likelihood():
    y = by_year(lake(1)[0])
    fit = bev.fit_gev(y, censor_below=-np.inf, random_seed=1)
    power = note_of(fit, "persistence").fields["share"]
    axes = np.linspace(48, 52, 80), np.linspace(-1.5, 1.2, 80), np.linspace(-0.99, 1.2, 110)
    mu, log_tau, xi = np.meshgrid(*axes, indexing="ij", sparse=True)
    loglik = sum(stats.genextreme.logpdf(each, -xi, mu, np.exp(log_tau)) for each in y)
    masses = np.exp(power * loglik) * stats.norm.pdf(xi, 0.065, 0.3)
    for name, others, points in (("mu", (1, 2), axes[0]), ("xi", (0, 1), axes[2])):
        marginal = masses.sum(axis=others) / masses.sum()
        ends = np.interp([0.025, 0.5, 0.975], marginal.cumsum() - marginal / 2, points)
        assert_quantiles(fit.posterior[name], ends)


def test_an_undated_record_is_taken_as_independent():
    assert "persistence" not in codes_of(bev.fit_gev(lake(1)[0]))


def test_a_fitted_trend_is_not_taken_for_persistence_and_persistence_widens_it():
    rising = by_year(gev_sample(60, 0, 1) + np.linspace(0, 10, 60))
    assert "persistence" not in codes_of(bev.fit_gev(rising, location="year"))
    fits = [bev.fit_gev(by_year(lake(1)[0]), location="year", persistence=on) for on in (1, 0)]
    allowed, plain = (each.posterior["location_slope"].std() for each in fits)
    assert allowed > 1.4 * plain


def test_a_saved_fit_keeps_its_allowances(tmp_path):
    fit = bev.fit_gev(by_year(lake(1)[0]), draws=5000, random_seed=1)
    bev.save(fit, tmp_path / "lake.nc")
    again = bev.compare_priors(bev.load(tmp_path / "lake.nc")).loc["flat", "xi"]
    flat = bev.fit_gev(by_year(lake(1)[0]), "flat", random_seed=1)
    assert_quantiles(flat.posterior["xi"], again, 3000)


def test_a_tail_beyond_the_prior_brings_the_reference_answer():
    y = gev_sample(60, 1.3, 1)
    level = note_of(bev.fit_gev(y), "unusual_shape").fields["reference_level"]
    reference = bev.fit_gev(y, "reference", random_seed=1)
    assert_quantiles(bev.return_level(reference, 100), level, 2000, probabilities=0.5)


@pytest.mark.parametrize(("units", "prior"), [("mm", "rain"), ("degC", "temperature")])
def test_the_answer_mentions_the_prior_that_suits_the_quantity(units, prior):
    y = by_year(gev_sample(40, 0, 1, mu=30, tau=8))
    y.attrs["units"] = units
    assert note_of(bev.fit_gev(y), "sharper_prior").fields["prior"] == prior
    assert "sharper_prior" not in codes_of(bev.fit_gev(y, prior))
