import numpy as np
import pytest
import xarray as xr
from entry_points import Y, status
from scipy import special, stats
from support import gev_logpdf, gev_sample, read_observations

import bayesev as bev
from bayesev.gev.screening.outliers import find_outliers
from bayesev.gev.screening.ties import settle_ties


@pytest.mark.parametrize(("value", "upper"), [(17.0, True), (150.0, True), (5.0, False)])
def test_the_chance_matches_a_three_dimensional_sum(value, upper):
    y = gev_sample(25, -0.1, 3)
    mu, tau = np.linspace(6, 14, 50)[:, None], np.exp(np.linspace(-0.8, 2.2, 50))
    shapes = np.linspace(-0.98, 2, 100)
    logs = [gev_logpdf(y, mu[..., None], tau[:, None], xi).sum(-1) for xi in shapes]
    weights = special.softmax(logs + bev.shape_prior().log_g(shapes)[:, None, None])
    distribution = stats.genextreme(-shapes[:, None, None], mu, tau)
    with np.errstate(over="ignore"):
        expected = np.sum(weights * (distribution.sf(value) if upper else distribution.cdf(value)))
    posterior = settle_ties(read_observations(y), bev.shape_prior())[1]
    assert posterior.predictive_tail(value, upper) == pytest.approx(expected, rel=0.05)


def test_a_doubtful_value_says_how_far_it_moves_the_answer(port_pirie):
    y = np.r_[port_pirie, 9.99]
    with pytest.warns(
        bev.BayesevWarning, match=r"9\.99.*3e-4.* 5\.\d+ with it and 4\.7\d? without"
    ):
        bev.fit_gev(y)
    assert status(y)[0] == "outlying_value"


def test_a_code_is_plain_where_the_test_has_no_power():
    for y in (np.r_[1e4 * Y - 6e4, -999], [4.1, 3.9, 4.4, 1e20, 4.0], [870, 3300, 1200, 990, 9999]):
        with pytest.raises(bev.SuspectValuesError, match="looks like a code"):
            bev.fit_gev(y)


def test_honest_values_that_look_like_codes_pass():
    pressures = np.round(1000 - gev_sample(60, -0.1, 1, 8, 6))
    pressures = np.r_[np.minimum(pressures, 998), 999, 999]
    assert not find_outliers(read_observations(pressures, minima=True))
    assert not find_outliers(read_observations(pressures))


@pytest.mark.slow
@pytest.mark.parametrize("n", [10, 30, 100])
def test_honest_records_are_stopped_under_once_in_a_thousand(n):
    shapes = np.linspace(-0.5, 1.5, 1500)[:, None]
    records = gev_sample((1500, n), shapes, n)
    stopped = sum(any(e.suspect for e in find_outliers(read_observations(y))) for y in records)
    assert stopped <= 1


def test_censoring_hides_no_code(port_pirie):
    y = np.r_[-999, port_pirie]
    with pytest.raises(bev.SuspectValuesError, match="code for missing"):
        bev.fit_gev(y, censor_below=3.7)
    assert np.isnan(bev.fit_gev_grid(xr.DataArray(y, dims="t"), "t", censor_below=3.7).mu).all()


def test_a_long_code_stops_even_a_large_river(port_pirie):
    with pytest.raises(bev.SuspectValuesError, match="999999"):
        bev.fit_gev(np.r_[999999, np.round(np.exp(2 * port_pirie) * 60)])
