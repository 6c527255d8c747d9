"""Climates, design lives, and answers by the model that the record supports."""

import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import optimize, stats

import bayesev as bev
from bayesev.cli import main
from bayesev.core.notes import CODES

pytestmark = pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
YEARS = pd.RangeIndex(1950, 2020, name="year")
DRAWS = {"draws": 500, "random_seed": 1}


def noise(seed, scale=1.0):
    return pd.Series(np.random.default_rng(seed).gumbel(0, scale, len(YEARS)), YEARS)


def run(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return " ".join(result.output.split())


def level_over_a_life(fit, shifts, chance):
    """By SciPy, for the draws of a fit whose location moves by these shifts, over (year, draw)."""
    mu, tau, xi = (fit.posterior[name].values.ravel() for name in ("mu", "tau", "xi"))

    def excess(level):
        within = stats.genextreme.cdf(level, -xi, mu + shifts, tau).prod(axis=0)
        return 1 - within.mean() - chance

    return optimize.brentq(excess, 0, 100)


def test_a_design_life_follows_the_covariates_future():
    years = pd.RangeIndex(1950, 2111)
    sea = pd.Series(0.3 * np.expm1((years - 1950) / 70), years, name="msl")
    fit = bev.fit_gev(2 + noise(1, 0.15) + sea[YEARS], offset=sea, **DRAWS)
    lives = bev.build_report(fit, at={"year": 2050}).figures["design_life"]
    shifts = (sea.loc[2051:2100] - sea[YEARS].mean()).to_numpy()[:, None]
    assert lives["50"]["0.1"] == pytest.approx(level_over_a_life(fit, shifts, 0.1), 1e-4)
    assert list(lives) == ["10", "25", "50"]


def test_a_polynomial_in_time_runs_on_whatever_its_name():
    decades = pd.Series((YEARS - 1970) / 10, YEARS, name="t")
    fit = bev.fit_gev(10 + noise(2) + 0.3 * decades, location=decades, **DRAWS)
    ahead = (np.arange(2020, 2045) - 1970) / 10 - decades.mean()
    shifts = ahead[:, None] * fit.posterior["location_slope"].values.ravel()
    found = bev.build_report(fit).figures["design_life"]["25"]["0.5"]
    assert found == pytest.approx(level_over_a_life(fit, shifts, 0.5), 1e-4)


def test_a_covariate_with_no_future_gets_no_design_life():
    soi = noise(3).rename("soi")
    page = bev.build_report(bev.fit_gev(10 + noise(4) + soi, location=soi, **DRAWS))
    assert page.figures["design_life"] == {}


@pytest.mark.parametrize("seed", range(3))
def test_each_population_has_its_own_covariate_in_any_order(seed):
    warmth = {"winter": 2 + noise(seed), "summer": 20 + noise(seed + 10)}
    fits = {
        name: bev.fit_gev(30 + noise(len(own) + i, 4) + own, location={"t": own}, **DRAWS)
        for i, (name, own) in enumerate(warmth.items())
    }
    within = np.prod(
        [1 - bev.exceedance_probability(fit, 60, {"year": 2000}).mean() for fit in fits.values()]
    )
    for order in (fits, dict(reversed(fits.items()))):
        chance = bev.exceedance_probability(bev.combine_populations(order), 60, {"year": 2000})
        assert 1 - chance.mean() == pytest.approx(within, abs=1e-3)


@pytest.mark.parametrize("seed", range(2))
def test_each_site_has_its_own_covariate_in_any_order(seed, tmp_path):
    rows = []
    for site in range(5):
        mean = 3 * site + noise(10 * seed + site, 0.5)
        top = 20 + mean + noise(100 + 10 * seed + site)
        rows.append(pd.DataFrame({"site": f"s{site}", "tmean": mean, "tmax": top}))
    levels = []
    for order in (rows, rows[::-1]):
        pd.concat(order).to_csv(tmp_path / "sites.csv")
        words = "--column", "tmax", "--location", "tmean", "--draws", 500, "--periods", 100
        run("region", tmp_path / "sites.csv", *words, "--csv", tmp_path / "out.csv")
        levels.append(pd.read_csv(tmp_path / "out.csv", index_col=0).sort_index())
    truth = [20 + each["tmean"].iloc[-1] + 4.6 for each in rows]
    width = levels[0]["level_100_pooled_upper"] - levels[0]["level_100_pooled_lower"]
    assert (abs(levels[0]["level_100_pooled"] - truth) < width).all()
    assert (abs(levels[0]["level_100_pooled"] - levels[1]["level_100_pooled"]) < 0.1 * width).all()


def warming_fit(seed, slope):
    gmst = pd.Series(np.linspace(0, 1.3, len(YEARS)) ** 2, YEARS, name="gmst")
    return bev.fit_gev(30 + slope * gmst + noise(seed), location=gmst, **DRAWS)


def test_a_synthesis_ignores_the_order_an_outlying_model_and_the_interval():
    observed = {"a": warming_fit(1, 1), "b": warming_fit(2, 1)}
    models = {f"m{seed}": warming_fit(seed, 1) for seed in range(3, 8)}
    usual = bev.synthesize(observed, models)
    turned = [dict(reversed(each.items())) for each in (observed, models)]
    for other in (
        bev.synthesize(*turned),
        bev.synthesize(observed, models | {"wild": warming_fit(9, 12)}),
        bev.synthesize(observed, models, ci_prob=0.5),
    ):
        rows = ["synthesis", "posterior"], "intensity_change"
        np.testing.assert_allclose(other.loc[rows], usual.loc[rows], 1e-6)
        assert other.attrs["checks"]["m3"] == usual.attrs["checks"]["m3"]


def test_one_switch_leaves_out_the_models_that_fail_their_check():
    gmst = pd.Series(np.linspace(0, 1.3, len(YEARS)), YEARS, name="gmst")
    wide = bev.fit_gev(30 + noise(5, 6), location=gmst, **DRAWS)
    observed = {"a": warming_fit(1, 1)}
    good = {"good": warming_fit(1, 1.2)}
    table = bev.synthesize(observed, good | {"wide": wide}, passing_only=True)
    assert table.loc["synthesis"].equals(bev.synthesize(observed, good).loc["synthesis"])


def test_a_trending_record_leads_with_its_trend():
    y = 10 + noise(5) + 0.06 * (YEARS - 1950)
    page = bev.build_report(bev.fit_gev(y, **DRAWS))
    trend = bev.fit_gev(y, location="year", draws=5000, random_seed=2)
    right = float(bev.predictive_level(trend, 100, {"year": 2019}))
    assert float(re.search(r"Design by ([\d.]+)", str(page))[1]) == pytest.approx(right, 0.02)
    assert page.figures["supported_model"]["predictive_levels"]["100"] == pytest.approx(right, 0.02)


def test_two_populations_are_recovered_from_the_annual_maxima():
    rng = np.random.default_rng(0)
    laws = stats.gumbel_r(100, 10), stats.gumbel_r(20, 60)
    snow, rain = (law.rvs(400, rng) for law in laws)
    months = np.where(rain > snow, 10, 5)
    dates = pd.to_datetime({"year": 1700 + np.arange(400), "month": months, "day": 15})
    record = bev.read_record(pd.Series(np.maximum(snow, rain), dates))
    found = bev.build_report(bev.fit_gev(record, **DRAWS)).figures["supported_model"]
    truth = optimize.brentq(lambda x: laws[0].cdf(x) * laws[1].cdf(x) - 0.99, 100, 900)
    assert found["return_levels"]["100"]["lower"] < truth < found["return_levels"]["100"]["upper"]


def test_a_region_that_trends_gives_no_design_level_and_its_advice_works():
    table = pd.DataFrame({f"s{i}": 30 + noise(i, 3) + 0.2 * (YEARS - 1950) for i in range(4)})
    text = " ".join(bev.build_report(bev.fit_gev_region(table, **DRAWS)).answer)
    assert "Design by" not in text
    assert 'location="year"' in text
    assert "Design by" in str(bev.build_report(bev.fit_gev_region(table, location="year", **DRAWS)))


@pytest.mark.parametrize(
    ("column", "words"), [("rain_mm", "Every level"), ("tmax", "The location")]
)
def test_a_covariate_with_no_role_multiplies_only_amounts(column, words, tmp_path):
    (40 + noise(6, 9)).rename(column).to_csv(tmp_path / "y.csv")
    noise(7).rename("index").to_csv(tmp_path / "x.csv")
    assert words in run(
        "gev", tmp_path / "y.csv", "--covariates", tmp_path / "x.csv", "--draws", 99
    )


def test_an_attribution_has_the_answer_without_its_event_and_with_it():
    y = 30 + noise(8) + 6 * (YEARS == 2019)
    asked = {"event_year": 2019, "versus": {"year": 1950}}
    kept, left = (
        bev.build_report(bev.fit_gev(y, location="year", leave_out=years, **DRAWS), **asked).figures
        for years in (None, 2019)
    )
    for beside, own in ((kept["without_event"], left), (left["with_event"], kept)):
        change = own["intensity_change"]
        error = 0.05 * (change["upper"] - change["lower"])
        assert beside["intensity_change"]["median"] == pytest.approx(change["median"], abs=error)
    assert "design_life" not in kept


def test_idf_curves_slide_by_default_and_take_a_known_rate():
    days = pd.date_range("1980", "2019-12-31")
    rain = pd.Series(np.random.default_rng(1).gamma(0.3, 10, len(days)), days)
    durations = "1D", "2D", "5D"
    fit = bev.fit_durations(rain, durations, rate=0.07, **DRAWS)
    wettest = fit.observed_data["y"].sel(duration="1 day").max()
    assert wettest == pytest.approx(rain.max() * 8 / 7)
    now, warmer = (bev.region_summary(fit, 10, at={"warming": each}) for each in (0, 2))
    for column in ("level_10_pooled", "level_10_alone", "level_10_predictive"):
        np.testing.assert_allclose(warmer[column], 1.07**2 * now[column], 1e-5)
    assert "2 degrees warmer" in str(bev.build_report(fit, at={"change": 2}))


def test_every_code_has_a_severity_and_a_meaning():
    assert {severity for severity, _ in CODES.values()} == {"info", "warning", "varies"}
    assert all(meaning.endswith(".") for _, meaning in CODES.values())


def test_a_scenario_that_ends_is_not_run_on_from_a_straight_past():
    years = pd.RangeIndex(1950, 2041)
    sea = pd.Series(0.003 * (years - 1950) + 0.01 * np.maximum(years - 2019, 0), years, name="msl")
    fit = bev.fit_gev(2 + noise(1, 0.15) + sea[YEARS], offset=sea, **DRAWS)
    assert list(bev.build_report(fit).figures["design_life"]) == ["10"]


def test_a_grid_that_trends_gives_no_design_level_until_it_has_a_trend():
    table = pd.DataFrame({i: 30 + noise(i) + 0.06 * (YEARS - 1950) for i in range(4)})
    cells = table.rename_axis(columns="cell").stack().to_xarray()
    assert "Design by" not in str(bev.build_report(bev.fit_gev_grid(cells)))
    assert "Design by" in str(bev.build_report(bev.fit_gev_grid(cells, location="year")))


@pytest.mark.parametrize("seed", range(8))
def test_a_design_level_has_its_chance_under_a_steep_rise(seed):
    years = pd.RangeIndex(1950, 2151)
    sea = pd.Series(0.003 * (years - 1950) + 0.01 * np.maximum(years - 2019, 0), years, name="msl")
    y = sea[YEARS] + stats.genextreme.rvs(0.1, 2, 0.15, len(YEARS), random_state=seed)
    life = bev.predictive_maximum(
        bev.fit_gev(y, offset=sea, **DRAWS), 100, {"year": range(2020, 2120)}
    )
    chances = np.array([0.01, 0.5, 0.9, 0.95])
    np.testing.assert_allclose(life.cdf(life.ppf(chances)), chances, 1e-5)


def test_a_number_for_a_converted_offset_is_refused():
    sea = pd.Series(3.0 * (YEARS - 1950), YEARS, name="msl_mm")
    table = (2 + noise(1, 0.15) + sea / 1000).to_frame("level_m")
    fit = bev.fit_gev(table, offset=sea, **DRAWS)
    assert bev.return_level(fit, 2, {"year": 2000}).median() == pytest.approx(2.2, abs=0.1)
    with pytest.raises(bev.InputError, match="name a year"):
        bev.return_level(fit, 2, {"change": 500})
