"""The other distributions, against quadrature of SciPy's densities."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from support import TAILS, assert_quantiles, gev_sample, no_warnings

import bayesev as bev

Y = gev_sample(30, 0.1, 3, 100, 25)
SHAPE_SDS = {"generalized_logistic": 0.5, "lognormal": 1.0, "log_pearson3": 0.5}


def standard(name, xi):
    """Return SciPy's distribution of a variable x, and x's origin and unit in terms of z."""
    if name == "gumbel":
        return stats.gumbel_r(), 0, 1
    if name == "log_pearson3":
        return stats.pearson3(2 * xi), 0, 1
    law = stats.lognorm(abs(xi)) if name == "lognormal" else stats.fisk(1 / abs(xi))
    return law, 1, xi


def quadrature(name, y, under=None):
    """Return the 100-year level's quantiles and the log evidence. `under` is (level, years)."""
    scale = np.log if name == "log_pearson3" else np.asarray
    x, spread = scale(y), np.std(scale(y))
    mu = np.median(x) + spread * np.linspace(-1.3, 1.3, 56)[:, None]
    tau = spread * np.geomspace(0.2, 3, 56)
    logs, levels = [], []
    for xi in [0] if name == "gumbel" else np.linspace(-0.99, 1.49, 63):
        if name == "log_pearson3" and xi >= 1:
            break
        law, origin, unit = standard(name, xi)
        log = law.logpdf(origin + unit * (x[:, None, None] - mu) / tau).sum(axis=0)
        log += len(x) * np.log(abs(unit) / tau) - (xi / SHAPE_SDS.get(name, 1)) ** 2 / 2
        if under:
            below = law.logcdf if unit > 0 else law.logsf
            log += under[1] * below(origin + unit * (scale(under[0]) - mu) / tau)
        logs.append(log)
        levels.append(mu + tau * (law.ppf(0.99 if unit > 0 else 0.01) - origin) / unit)
    order = np.argsort(np.ravel(levels))
    weights = special.softmax(np.ravel(logs))[order]
    ends = np.interp(TAILS, np.cumsum(weights) - weights / 2, np.ravel(levels)[order])
    evidence = special.logsumexp(logs) - (np.sum(x) if scale is np.log else 0)
    return np.exp(ends) if scale is np.log else ends, evidence


@pytest.mark.slow
@pytest.mark.parametrize("under", [None, (220, 150)])
@pytest.mark.parametrize("name", ["gumbel", *SHAPE_SDS])
def test_levels_match_quadrature(name, under):
    tree = bev.fit_gev(Y, below=under and dict([under]), random_seed=1)
    found = bev.compare_distributions(tree, 100).loc[name, ["lower", "level", "upper"]]
    expected = quadrature(name, Y, under)[0]
    np.testing.assert_allclose(found, expected, atol=0.03 * np.ptp(expected))


@pytest.mark.slow
def test_the_gumbel_fit_matches_quadrature():
    tree = bev.fit_gev(Y, xi_bounds=(0, 0), random_seed=1)
    ends, evidence = quadrature("gumbel", Y)
    assert not tree.posterior["xi"].any()
    assert_quantiles(
        bev.return_level(tree, 100), ends, tree.attrs["effective_draws"], 0.005 * np.ptp(ends)
    )
    cell = np.std(Y) * 2.6 / 55 * np.log(15) / 55
    assert (
        abs(tree.attrs["log_evidence"] - evidence - np.log(cell))
        < 4.5 * tree.attrs["log_evidence_error"]
    )
    np.testing.assert_allclose(tree.laplace["mean"], stats.gumbel_r.fit(Y), rtol=1e-4)
    assert list(bev.check_normality(tree).summary.index) == ["mu", "tau"]


def test_peaks_take_a_fixed_shape_too(daily):
    tree = bev.fit_peaks(daily, xi_bounds=(0, 0), random_seed=1)
    ends = np.quantile(bev.return_level(tree, 10), [0.0005, 0.9995])
    assert ends[0] < np.log(365.25 / -np.log(0.9)) < ends[1]
    assert 0 < bev.check_normality(tree).tv_distance < 1


def test_a_grid_refuses_a_fixed_shape(port_pirie):
    with pytest.raises(bev.InputError, match="cannot hold xi fixed"):
        bev.fit_gev_grid(port_pirie.to_xarray(), xi_bounds=(0, 0))


def test_the_scores_are_leave_one_out():
    y = gev_sample(80, 0.1, 4, 100, 25)
    tree = bev.fit_gev(y, log_likelihood=True, random_seed=1)
    table = bev.compare_distributions(tree)
    assert table.loc["gev", "elpd"] == pytest.approx(az.loo(tree).elpd, abs=0.5)
    assert np.ptp(table["elpd"]) < 6  # so that of the logarithms is a density of the values
    assert table["elpd_diff_se"][table["elpd"].idxmax()] == 0


def test_minima_mirror_maxima():
    high, low = (
        bev.compare_distributions(bev.fit_gev(y, minima=minima, floor=-np.inf, random_seed=1))
        for y, minima in ((Y, False), (-Y, True))
    )
    np.testing.assert_allclose(high["level"][:4], -low["level"][:4], 1e-3)
    assert low.loc["log_pearson3"].isna().all()
    inverse = bev.compare_distributions(bev.fit_gev(1 / Y, minima=True, floor=0, random_seed=1))
    assert 1 / inverse.loc["log_pearson3", "level"] == pytest.approx(
        high.loc["log_pearson3", "level"], 1e-3
    )


def test_narrow_bounds_act_as_exact_values_and_a_trend_as_a_shift():
    x = np.linspace(-1, 1, len(Y))
    options = {"location": {"x": x}, "random_seed": 1}
    with no_warnings():
        plain = bev.compare_distributions(bev.fit_gev(Y, **options), at={"x": 0.5})
        bounded = bev.fit_gev(pd.DataFrame({"lower": Y - 0.01, "upper": Y + 0.01}), **options)
        shifted = bev.compare_distributions(bev.fit_gev(Y + 40 * x, **options), at={"x": 0.5})
    slack = 0.02 * (plain["upper"] - plain["lower"])
    assert (
        abs(bev.compare_distributions(bounded, at={"x": 0.5})["level"] - plain["level"]) < slack
    ).all()
    assert (abs(shifted["level"] - plain["level"] - 20) < slack)[:4].all()


def test_peaks_are_compared_on_their_annual_extremes(daily):
    of_peaks = bev.compare_distributions(bev.fit_peaks(daily[:"2009"], random_seed=1), 10)
    of_years = bev.compare_distributions(bev.fit_gev(bev.block_maxima(daily[:"2009"])), 10)
    np.testing.assert_allclose(of_peaks["level"][1:], of_years["level"][1:], rtol=1e-6)
