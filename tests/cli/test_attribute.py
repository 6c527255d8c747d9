import pytest
from commands import figures, run
from support import assert_quantiles, column, no_warnings
from warming import PHOENIX, WARMING

import bayesev as bev

HEAT = column("phoenix_summer.csv", "tmax_f")


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--include-event", "--exclude-event"])
def test_the_command_agrees_with_the_library(flag, tmp_path):
    options = (
        "--smooth",
        5,
        "--event-year",
        1989,
        "--versus",
        "year=1950",
        "--out",
        tmp_path / "a.html",
    )
    printed, smooth = (
        figures("attribute", *PHOENIX, *options, flag),
        WARMING.rolling(5, center=True).mean(),
    )
    y = HEAT if flag == "--include-event" else HEAT.drop(1989)
    with no_warnings():
        tree = bev.fit_gev(y, location={"g": smooth}, random_seed=1)
    ratio = bev.probability_ratio(tree, HEAT[1989], {"g": smooth[1989]}, {"g": smooth[1950]})
    for name, draws in {
        "intensity_change": ratio["intensity_change"],
        "return_period": 1 / ratio["probability"],
    }.items():
        assert_quantiles(draws, list(printed[name].values()), 0.85 * tree.effective_draws)
    assert printed["n"] == len(y)
    assert f"In the climate of 1989, anomaly_c = {round(smooth[1989], 3)}." in printed["notes"]
    assert ("part of" if len(y) == 43 else "left out of") in (tmp_path / "a.html").read_text(
        "utf-8"
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """The file of a fit with a covariate, and the figures that the fit printed."""
    path = tmp_path_factory.mktemp("saved") / "a.nc"
    return path, figures("gev", *PHOENIX, "--at", "year=1960", "--save", path)


def test_a_saved_fit_takes_a_year_for_its_climate(saved):
    path, first = saved
    again = figures("report", path, "--at", "year=1960")
    assert (again["at"], again["return_levels"]) == (first["at"], first["return_levels"])


def test_a_saved_fit_refuses_a_year_without_a_covariate(saved):
    assert "no value for 1700" in run("report", saved[0], "--at", "year=1700").output


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--versus", 0], "give the event"),
        (["--versus", "year=1700", "--event-value", 116], "no value for 1700"),
        (["--versus", 0, "--event-year", 2020], "no one exact value for 2020"),
        (["--versus", "soi=0", "--event-period", 10], "'soi' is not a covariate"),
    ],
)
def test_a_mistake_is_refused_by_its_cause(options, cause):
    assert cause in run("attribute", *PHOENIX, *options).stderr
