"""A saved fit gives the answer that was asked of it."""

import json

import pytest
from click.testing import CliRunner
from support import DATA

import bayesev as bev
from bayesev.cli import main

PHOENIX = DATA / "phoenix_summer.csv", "--column", "tmax_f", "--location", "year"


def figures(*words):
    return json.loads(CliRunner().invoke(main, [*map(str, words), "--json"]).stdout)


@pytest.mark.parametrize(
    "words",
    [
        ["gev", "--at", "year=1960", "--periods", "7,70", "--ci-prob", 0.8],
        ["attribute", "--event-year", 1989, "--versus", "year=1950"],
        ["attribute", "--event-year", 1989, "--versus", "year=1950", "--exclude-event"],
    ],
    ids=["levels", "attribution", "event left out"],
)
def test_a_report_of_a_saved_fit_repeats_its_answer(words, tmp_path):
    first = figures(words[0], *PHOENIX, *words[1:], "--save", tmp_path / "fit.nc")
    assert figures("report", tmp_path / "fit.nc") == first


def test_a_new_question_replaces_the_saved_one(trend):
    asked = bev.with_question(trend, at={"year": 1950}, periods=[10])
    answer = bev.build_report(asked, at={"year": 1980}).figures
    assert (answer["at"], list(answer["return_levels"])) == ({"year": 1980}, ["10"])


def test_a_question_leaves_the_fit_itself_as_it_was(trend):
    bev.with_question(trend, at={"year": 1950})
    assert bev.build_report(trend).figures["at"] == {"year": 1987}


def test_a_question_without_an_answer_is_not_kept(trend):
    with pytest.raises(bev.InputError, match="'soi' is not a covariate"):
        bev.with_question(trend, at={"soi": 0})


def test_several_years_are_each_answered():
    both = figures("gev", *PHOENIX, "--at", "year=2050,2100")["climates"]
    for answer, year in zip(both, (2050, 2100), strict=True):
        alone = figures("gev", *PHOENIX, "--at", f"year={year}")
        assert (answer["at"], answer["return_levels"]) == (alone["at"], alone["return_levels"])


@pytest.mark.slow
def test_the_page_of_several_years_names_each(trend, tmp_path):
    page = bev.report(trend, tmp_path / "a.html", at={"year": [1950, 1980]}).read_text("utf-8")
    assert all(f"The 100-year level in {year} is" in page for year in (1950, 1980))


def test_only_one_climate_is_compared_with(trend):
    with pytest.raises(bev.InputError, match="is one climate"):
        bev.build_report(trend, versus={"year": [1930, 1940]}, event=4.4)
