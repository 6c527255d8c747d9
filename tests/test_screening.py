"""One policy for suspects, ties, bounds and trends, whatever the entry point."""

import json
import warnings

import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from click.testing import CliRunner
from sampling import QUICK
from scipy import special, stats
from support import Z, assert_quantiles, codes_of, gev_logpdf, gev_sample, no_warnings

import bayesev as bev
from bayesev.cli import main
from bayesev.extremes.inputs import read_observations
from bayesev.extremes.screening.outliers import find_outliers
from bayesev.extremes.screening.ties import settle_ties
from bayesev.extremes.screening.trend import trend_tests

Y = pd.Series(gev_sample(40, 0.1, 1), pd.RangeIndex(1960, 2000, name="year"), name="y")


def status(y, **options):
    cell = bev.fit_gev_grid(xr.DataArray(y, dims="year"), **options)
    return cell["status"].attrs["flag_meanings"].split()[cell["status"].item()], cell


def command(y, folder, minima=False, **options):
    y.to_csv(folder / "y.csv")
    words = ["gev", str(folder / "y.csv"), "--json", *["--minima"] * minima]
    for name, value in options.items():
        text = ",".join(f"{k}:{v}" for k, v in value.items()) if isinstance(value, dict) else value
        words.append(f"--{name.replace('_', '-')}={text}")
    return CliRunner().invoke(main, words, catch_exceptions=False)


# The values; the censoring level that is given, and the one that applies; watched blocks.
KINDS = {
    "plain": (Y, None, -np.inf, {}),
    "censored": (Y.mask(Y < 10, 1e-4 * Y), 9.9, 9.9, {}),
    "tied": (np.maximum(Y, 10), None, (10 + Y[Y > 10].min()) / 2, {}),
    "history": (Y, 9.0, 9.0, {15.0: 20, 40.0: 5}),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_entry_point_agrees(kind, sign, tmp_path):
    values, censor, level, watched = KINDS[kind]
    y, side, options = sign * values, "below" if sign > 0 else "above", {"minima": sign < 0}
    if censor:
        options[f"censor_{side}"] = sign * censor
    if watched:
        options[side] = {sign * c: count for c, count in watched.items()}

    def pointwise(mu, tau, xi):
        law = stats.genextreme(-xi, sign * mu, tau)
        own = np.where(values < level, law.logcdf(level), law.logpdf(values))
        return np.r_[own, law.logcdf(np.repeat(list(watched), list(watched.values()) or 0))]

    with warnings.catch_warnings(record=True, action="always") as caught:
        tree = bev.fit_gev(y, draws=2500, random_seed=1, log_likelihood=True, **options)
        best, model = bev.gev_mle(y, **options), bev.gev_model(y, **options)
    told = [str(each.message) for each in caught if each.category is bev.BayesevWarning]
    assert told == told[:1] * 3 * (kind == "tied")
    mle = [best.mu, best.tau, best.xi]
    assert (mle, best.loglik) == (list(tree.laplace["mean"]), pytest.approx(pointwise(*mle).sum()))
    assert all(
        pointwise(*(mle + step)).sum() < best.loglik for step in np.r_[np.eye(3), -np.eye(3)] / 1e4
    )

    walk = pm.sample(3, tune=0, step=bev.AdaptiveMetropolis(model=model), model=model, **QUICK)
    pm.compute_log_likelihood(walk, model=model, progressbar=False)
    for each in (tree, walk):
        mu, tau, xi = (each.posterior[name].values[0, 0] for name in ("mu", "tau", "xi"))
        stored = [each.log_likelihood[n][0, 0] for n in ("y", "unseen") if n in each.log_likelihood]
        np.testing.assert_allclose(np.concatenate(stored), pointwise(mu, tau, xi), atol=1e-9)
        expected = sign * stats.genextreme.isf(0.01, -xi, sign * mu, tau)
        assert bev.return_level(each, 100)[0, 0] == pytest.approx(expected)
        assert codes_of(each) == codes_of(tree)

    levels, figures = (
        bev.return_level(tree, 100),
        json.loads(command(y, tmp_path, **options).stdout),
    )
    assert_quantiles(levels, list(figures["return_levels"]["100"].values()), 8000)
    assert set(codes_of(tree)) <= {note["code"] for note in figures["note_details"]}
    if not watched:  # which a grid does not take
        meaning, cell = status(y, **options)
        assert meaning == ("ties_censored" if kind == "tied" else "good")
        np.testing.assert_allclose([cell.mu_mle, cell.tau_mle, cell.xi_mle], mle, 1e-7)
        assert_quantiles(levels, cell["return_level"].values.ravel(), 3000)


def own_model(y, **options):
    with pm.Model():
        bev.GEV("y", pm.Normal("a", 10, 9), pm.HalfNormal("b", 9), pm.Normal("c"), observed=y)
        return bev.sample(draws=2, tune=0, step=bev.AdaptiveMetropolis(), **QUICK, **options)


def under_gev_prior(y):
    with pm.Model():
        bev.gev_prior(data=y)


ENTRIES = [bev.fit_gev, bev.gev_mle, bev.gev_model, own_model, under_gev_prior]


@pytest.mark.parametrize(
    "bad", [[9999], [99.9], [0], [-999] * 20, [-999, 9999, 99999, 99.9], [1e20]]
)
@pytest.mark.parametrize("minima", [False, True])
def test_values_that_cannot_belong(bad, minima, port_pirie):
    clean = 8 - port_pirie.to_numpy() if minima else port_pirie.to_numpy()
    bad = [8 if minima and value == 0 else value for value in bad]
    y = np.r_[clean[:30], bad, clean[30:]]
    for entry in ENTRIES[: 3 if minima else None]:
        with pytest.raises(bev.SuspectValuesError, match='suspects="keep"') as error:
            entry(y, **{"minima": True} if minima else {})
        assert all(f"{value:g}" in str(error.value) for value in bad)
    meaning, cell = status(y, minima=minima)
    assert (meaning, cell["return_level"].isnull().all()) == ("suspect_values", True)
    with pytest.warns(bev.BayesevWarning, match="Left out, as you asked"):
        dropped = bev.fit_gev(y, minima=minima, suspects="drop", random_seed=1)
    assert dropped.posterior.equals(bev.fit_gev(clean, minima=minima, random_seed=1).posterior)
    meaning, cell = status(y, minima=minima, suspects="drop")
    assert meaning == "suspects_dropped"
    assert cell["return_level"].equals(status(clean, minima=minima)[1]["return_level"])


def test_censoring_is_a_remedy_and_keeping_gives_numbers(port_pirie):
    y = np.r_[port_pirie, 0]
    with pytest.raises(bev.SuspectValuesError, match=r"censor_below=3\.57"):
        bev.fit_gev(y)
    assert bev.gev_mle(y, censor_below=3.57).xi == pytest.approx(-0.05, abs=0.05)
    meaning, cell = status(y, suspects="keep")
    assert (meaning, cell["xi"].notnull().all()) == ("suspects_kept", True)


@pytest.mark.parametrize(("value", "upper"), [(17.0, True), (150.0, True), (5.0, False)])
def test_the_chance_matches_a_three_dimensional_sum(value, upper):
    y = gev_sample(25, -0.1, 3)
    mu, tau = np.linspace(6, 14, 50)[:, None], np.exp(np.linspace(-0.8, 2.2, 50))
    shapes = np.linspace(-0.98, 2, 100)
    logs = [gev_logpdf(y, mu[..., None], tau[:, None], xi).sum(-1) for xi in shapes]
    weights = special.softmax(logs + bev.shape_prior().log_g(shapes)[:, None, None])
    law = stats.genextreme(-shapes[:, None, None], mu, tau)
    with np.errstate(over="ignore"):
        expected = np.sum(weights * (law.sf(value) if upper else law.cdf(value)))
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


@pytest.mark.parametrize("n", [10, 30, 100])
def test_honest_records_are_stopped_under_once_in_a_thousand(n):
    shapes = np.linspace(-0.5, 1.5, 1500)[:, None]
    records = gev_sample((1500, n), shapes, n)
    stopped = sum(any(e.suspect for e in find_outliers(read_observations(y))) for y in records)
    assert stopped <= 1


def test_a_regression_is_screened_by_its_residuals_and_covariates():
    years = Y.index.to_numpy()
    y, index = Y + 30 * (years - 1960), np.sin(years)
    bev.gev_model(y, location={"year": years})
    with pytest.raises(bev.SuspectValuesError, match="in 1990"):
        bev.gev_model(y.mask(years == 1990, y[1970]), location={"year": years})
    for name, column in [
        ("index", np.where(years == 1975, -99.9, index)),
        ("year", np.where(years == 1975, 19750, years)),
    ]:
        location = {"year": years, "index": index} | {name: column}
        with pytest.raises(bev.SuspectValuesError, match=f"covariate '{name}' has .* in 1975"):
            bev.gev_model(y, location=location)
        with no_warnings():
            assert len(bev.gev_model(y, location=location, suspects="drop").coords["block"]) == 39
    spread = np.exp(0.1 * (years - 1980))
    bev.gev_model(10 + (Y - 10) * spread, scale={"year": years})


def test_a_trend_is_told_at_every_entry_point(tmp_path):
    y = Y + 0.15 * np.arange(40)
    expected = stats.spearmanr(y.index, y)
    for entry in ENTRIES:
        with pytest.warns(bev.BayesevWarning, match="The values rise"):
            entry(y)
    assert "--location year" in command(y, tmp_path).stdout
    meaning, cell = status(-y.sample(frac=1, random_state=1), minima=True)
    assert (meaning, cell.trend, cell.trend_p) == (
        "trend",
        pytest.approx(-expected.statistic),
        pytest.approx(expected.pvalue),
    )
    assert codes_of(bev.fit_gev(np.sort(y))) == []  # an order by size is no time


def test_the_trend_test_holds_its_level_with_ties_and_gaps():
    values = np.round(gev_sample((20_000, 30), 0.0, 1))
    values[:, 3] = np.nan
    share = np.mean(trend_tests(values)[1] < 0.01)
    assert share == pytest.approx(0.01, abs=Z * np.sqrt(0.01 / 20_000))


def test_a_cell_that_the_gev_does_not_fit_has_no_numbers():
    meaning, cell = status(np.minimum(gev_sample(60, 0.0, 1), 11))
    assert (meaning, cell["return_level"].isnull().all()) == ("does_not_fit", True)
    y = gev_sample(200, 0.6, 1)
    with pytest.warns(bev.BayesevWarning, match="bound decides"):
        assert codes_of(bev.fit_gev(y, xi_bounds=(-0.5, 0.2))) == ["at_prior_bound"]
    assert status(y, xi_bounds=(-0.5, 0.2))[0] == "at_prior_bound"


@pytest.mark.filterwarnings("ignore::pymc.exceptions.ImputationWarning")
@pytest.mark.parametrize("wrapper", ["missing", pm.Censored, pm.Truncated])
def test_a_wrapped_gev_is_screened(port_pirie, wrapper):
    y = np.r_[9999, np.maximum(port_pirie, 3.7)]
    with pm.Model():
        parameters = pm.Normal("mu", 4), pm.HalfNormal("tau"), pm.Normal("xi", 0, 0.2)
        if wrapper == "missing":
            bev.GEV("y", *parameters, observed=np.r_[np.nan, y])
        else:
            wrapper("y", bev.GEV.dist(*parameters), lower=3.7, upper=None, observed=y)
        with pytest.raises(bev.SuspectValuesError, match="9999"):
            bev.sample()


def test_censoring_hides_no_code(port_pirie):
    y = np.r_[-999, port_pirie]
    with pytest.raises(bev.SuspectValuesError, match="code for missing"):
        bev.fit_gev(y, censor_below=3.7)
    assert np.isnan(bev.fit_gev_grid(xr.DataArray(y, dims="t"), "t", censor_below=3.7).mu).all()


def test_a_long_code_stops_even_a_large_river(port_pirie):
    with pytest.raises(bev.SuspectValuesError, match="999999"):
        bev.fit_gev(np.r_[999999, np.round(np.exp(2 * port_pirie) * 60)])


def test_a_regression_sees_a_ceiling_and_joins_covariates_by_year(port_pirie):
    y = xr.DataArray(np.asarray(port_pirie), {"year": np.arange(1923, 1988)})
    with pytest.warns(bev.BayesevWarning, match="saturated"):
        bev.gev_model(y.clip(max=4.1), location={"year": y.year})
    model = bev.gev_model(y, location={"year": y.year[::-1]})
    np.testing.assert_array_equal(model["location_values"].get_value()[:, 0], y.year)
