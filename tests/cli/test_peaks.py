import pytest
from commands import figures, run
from rainfall import rain
from support import DATA

DAILY = DATA / "big_bear_daily.csv"


@pytest.fixture(scope="module")
def averaged(tmp_path_factory):
    """The figures and the page of a fit that averages over thresholds."""
    page = tmp_path_factory.mktemp("peaks") / "page.html"
    return figures("peaks", DAILY, "--out", page), page.read_text("utf-8")


@pytest.fixture
def events(tmp_path):
    rain(9)[lambda s: s > 40].rename("mm").to_csv(tmp_path / "list.csv", index_label="date")
    return tmp_path / "list.csv"


@pytest.mark.slow
def test_the_weights_of_the_thresholds_sum_to_one(averaged):
    assert sum(each["weight"] for each in averaged[0]["thresholds"]) == pytest.approx(1)


@pytest.mark.slow
def test_a_recurrence_level_exceeds_the_return_level_of_the_same_period(averaged):
    printed, _ = averaged
    assert printed["recurrence_levels"]["2"]["median"] > printed["return_levels"]["2"]["median"]


def test_the_page_compares_with_annual_maxima(averaged):
    assert "Annual maxima alone" in averaged[1]


@pytest.mark.slow
def test_a_trend_is_stated_per_year(tmp_path):
    run("peaks", DAILY, "--location", "year", "--out", tmp_path / "page.html")
    assert "a year; the chance that it rises" in (tmp_path / "page.html").read_text("utf-8")


def test_a_list_of_events_needs_its_years(events):
    assert "--years" in run("peaks", events).output


@pytest.mark.slow
def test_a_list_of_events_is_fitted_with_its_years(events, tmp_path):
    assert run("peaks", events, "--years", 48, "--out", tmp_path / "page.html").exit_code == 0
