"""Two populations, against the product of SciPy's distribution functions."""

import numpy as np
import pandas as pd
import pytest
from commands import figures, refusal, run
from pages import page_of
from scipy import stats
from support import codes_of, gev_sample, no_warnings

import bayesev as bev
from bayesev.gev.cautions import DatedEvents, rare_season

YEARS = pd.RangeIndex(1931, 2021, name="year")
SNOW = pd.Series(gev_sample(90, -0.2, 1, 450, 80), YEARS)
RAIN = pd.Series(gev_sample(90, 0.3, 2, 330, 90), YEARS)


def fits_of(sign=1, **options):
    with no_warnings():
        return {
            name: bev.fit_gev(sign * y, minima=sign < 0, random_seed=1, **options)
            for name, y in {"snow": SNOW, "rain": RAIN}.items()
        }


@pytest.fixture(scope="module")
def both():
    return bev.combine_populations(fits_of())


def product(tree, level, sign=1):
    mu, tau, xi = (tree.posterior[name].values for name in ("mu", "tau", "xi"))
    levels = sign * np.asarray(level)[..., None]
    return stats.genextreme.cdf(levels, -xi, sign * mu, tau).prod(axis=-1)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("period", [1.01, 10, 1e5])
def test_levels_solve_the_product(sign, period):
    tree = bev.combine_populations(fits_of(sign))
    chances = 1 - product(tree, bev.return_level(tree, period), sign)
    np.testing.assert_allclose(chances * period, 1, rtol=1e-6)
    to_design_by = float(bev.predictive_level(tree, period))
    assert (1 - product(tree, to_design_by, sign)).mean() * period == pytest.approx(1)


def test_chances_and_design_lives_follow_it(both):
    np.testing.assert_allclose(bev.exceedance_probability(both, 700), 1 - product(both, 700))
    life = bev.predictive_maximum(both, 30)
    assert life.cdf(900) == pytest.approx((product(both, 900) ** 30).mean())
    assert life.cdf(life.ppf(0.9)) == pytest.approx(0.9)


def test_fits_with_one_seed_are_paired_at_random(both):
    snow, rain = both.posterior["xi"].values.reshape(-1, 2).T
    assert abs(np.corrcoef(snow, rain)[0, 1]) < 4.5 / np.sqrt(len(snow))


def test_a_selection_and_a_saved_file_are_respected(both, tmp_path):
    alone = bev.return_level(both.sel(population="snow"), 100)
    assert float(alone.median()) == pytest.approx(bev.return_level(fits_of()["snow"], 100).median())
    loaded = bev.load(bev.save(both, tmp_path / "both.nc"))
    np.testing.assert_array_equal(bev.return_level(loaded, 50), bev.return_level(both, 50))
    assert bev.return_level(both.sel(draw=slice(0, 9)), 50).shape == (4, 10)


def test_only_one_population_need_have_a_trend(tmp_path):
    rain = bev.fit_gev(RAIN + np.arange(90), location="year", draws=500, random_seed=1)
    tree = bev.combine_populations({"snow": fits_of()["snow"], "rain": rain})
    now, then = {"year": 2020}, {"year": 1931}
    ratio = bev.probability_ratio(tree, 700, now, then)
    chances = [bev.exceedance_probability(tree, 700, at) for at in (now, then)]
    np.testing.assert_allclose(ratio, chances[0] / chances[1])
    earlier = bev.return_level(tree, 50, now) - bev.return_level(tree, 50, then)
    change = bev.probability_ratio(tree, at=now, versus=then, period=50)["intensity_change"]
    np.testing.assert_allclose(change, earlier, atol=1e-6)
    assert "Each population" in page_of(tree, tmp_path, versus=then, event=700)


def test_records_without_years_still_get_a_page(tmp_path):
    fits = {name: bev.fit_gev(y.to_numpy(), draws=100) for name, y in (("a", SNOW), ("b", RAIN))}
    assert "Each population" in page_of(bev.combine_populations(fits), tmp_path)


def test_what_cannot_be_combined_is_named():
    fits = fits_of()
    with pytest.raises(bev.InputError, match="different directions"):
        bev.combine_populations({"snow": fits["snow"], "rain": fits_of(-1)["rain"]})
    named = {name: bev.with_question(fit, units=name) for name, fit in fits.items()}
    with pytest.raises(bev.InputError, match="cannot be converted"):
        bev.combine_populations(named)
    with pytest.warns(bev.BayesevWarning, match="are dependent"):
        tree = bev.combine_populations({"snow": fits["snow"], "again": fits["snow"]})
    assert "dependent_populations" in codes_of(tree)


@pytest.fixture(scope="module")
def river(tmp_path_factory):
    flow = pd.Series(100.0, pd.date_range("1931", "2020-12-31", name="date"), name="flow (m3/s)")
    flow += np.random.default_rng(0).random(len(flow))
    flow[[f"{year}-06-10" for year in YEARS]] = SNOW.to_numpy()
    flow[[f"{year}-10-20" for year in YEARS]] = RAIN.to_numpy()
    path = tmp_path_factory.mktemp("river") / "river.csv"
    flow.to_csv(path)
    return path


def test_the_page_finds_the_rare_season_and_its_advice_works(river, both):
    (note,) = [n for n in figures("gev", river)["note_details"] if n["code"] == "two_populations"]
    assert 10 in note["fields"]["months"] and 6 not in note["fields"]["months"]
    level = figures("gev", river, *note["advice"].split()[5:7])["return_levels"]["100"]
    expected = float(bev.return_level(both, 100).median())
    assert abs(level["median"] - expected) < 0.03 * (level["upper"] - level["lower"])


def test_seasons_may_not_overlap(river):
    assert "count twice" in refusal("gev", river, "--season", "a=4-7", "--season", "b=7-3")
    assert "snow (April to July)" in " ".join(
        run("gev", river, "--season", "snow=4-7").stdout.split()
    )


def test_months_that_do_not_matter_are_rarely_blamed():
    rng, count = np.random.default_rng(0), 200
    months = rng.choice([5, 6, 7, 8, 10, 11], (count, 60), p=[0.1, 0.4, 0.2, 0.1, 0.1, 0.1])
    alarms = sum(rare_season(DatedEvents(row, np.zeros(60))) is not None for row in months)
    assert alarms <= stats.binom.isf(1e-5, count, 0.01)


def test_a_season_that_still_holds_two_populations_is_named(river):
    said = figures("gev", river, "--season", "most=2-12")["note_details"]
    (note,) = [each for each in said if each["code"] == "two_populations"]
    assert note["text"].startswith("For most") and 10 in note["fields"]["months"]


def test_the_fit_itself_warns_of_two_populations(river):
    with pytest.warns(bev.BayesevWarning) as caught:
        tree = bev.fit_gev(river, random_seed=1)
    assert any("combine_populations" in str(each.message) for each in caught)
    assert "two_populations" in codes_of(tree)
