"""Trees that earlier releases saved give the figures that they gave then."""

import json
import lzma
from collections import Counter
from functools import cache

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from click.testing import CliRunner
from support import ROOT, Z

import bayesev as bev
from bayesev.cli import main

FOLDER = ROOT / "tests" / "reference" / "format_1"
FIGURES = json.loads((FOLDER / "figures.json").read_text())
REFERENCE = FOLDER.parent
# The results of formats 2 and 3 are packed, and go by names such as "format_3/region".
PACKED = {
    f"{folder}/{name}": figures
    for folder in ("format_2", "format_3")
    for name, figures in json.loads((REFERENCE / folder / "figures.json").read_text()).items()
}
SAMPLE = ["chain", "draw"]


def assert_holds(now, then):
    """All the figures that there were; there may be more."""
    if isinstance(then, dict):
        for key in then.keys() - {"message"}:  # which is wording, not a figure
            assert_holds(now[key], then[key])
    elif isinstance(then, list):
        assert {text.replace(" blocks.", " years.") for text in then} <= {
            text.replace(" blocks.", " years.") for text in now
        }
    else:
        assert now == (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then)


@pytest.mark.parametrize("name", FIGURES)
def test_format_1(name):
    tree, then = az.from_netcdf(FOLDER / f"{name}.nc"), FIGURES[name]
    before = tree.copy(deep=True)
    at = {"year": 1950} if "location_slope" in tree.posterior else None
    if "level" in then:
        level = bev.return_level(tree, 100, at).median(["chain", "draw"])
        np.testing.assert_allclose(level, then["level"], 1e-12)
    else:
        with pytest.raises(bev.InputError):
            bev.return_level(tree, 100)
    if "report" in then:
        result = CliRunner().invoke(main, ["report", str(FOLDER / f"{name}.nc"), "--json"])
        assert_holds(json.loads(result.stdout), then["report"])
    assert tree.identical(before)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("history", ["only as under 3.7", "stayed under 4.8", "1923 to 1952", "data were used"]),
        ("model_minima", ["falls under", "stayed over -4.8", "step of 0.01"]),
        ("model_trend", ["level in 1962", "above -0.5 and under 0.5"]),
        ("potts", ["with beta = 0.5"]),
    ],
)
def test_the_page_of_a_format_1_tree(name, words, tmp_path):
    page = bev.report(az.from_netcdf(FOLDER / f"{name}.nc"), tmp_path / "page.html")
    assert all(each in page.read_text(encoding="utf-8") for each in words)


def saved_with(figure):
    """Runs a test for each result of which that figure was kept."""
    names = [name for name, figures in PACKED.items() if figure in figures]
    assert names
    # Format 3 has every kind of result, so format 2 can wait for the slow tests.
    marks = {"format_2": pytest.mark.slow, "format_3": ()}
    cases = [pytest.param(n, PACKED[n], id=n, marks=marks[n.split("/")[0]]) for n in names]
    return pytest.mark.parametrize(("name", "then"), cases)


def assert_same(now, then):
    """All that there was, to rounding; a dict or a table may have more. None stands for NaN."""
    if isinstance(then, dict):
        for key in then:
            assert_same(now[key], then[key])
    elif isinstance(then, list):
        assert len(now) == len(then)
        for pair in zip(now, then):
            assert_same(*pair)
    elif then is None:
        assert pd.isna(now)
    elif isinstance(then, float):
        assert float(now) == pytest.approx(then, rel=1e-8, abs=1e-10)
    else:
        assert now == then


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """The NetCDF file of a packed result, by its name."""
    folder = tmp_path_factory.mktemp("unpacked")

    @cache
    def unpacked(name):
        path = folder / f"{name}.nc".replace("/", "_")
        path.write_bytes(lzma.decompress((REFERENCE / f"{name}.nc.xz").read_bytes()))
        return path

    return unpacked


@pytest.fixture(scope="module")
def saved(unpacked):
    """A new copy of a packed result, by its name."""
    load = cache(lambda name: xr.load_datatree(unpacked(name)))

    def saved(name):
        tree = load(name).copy(deep=True)
        return tree.to_dataset() if "/grid" in name else tree

    return saved


@pytest.fixture(scope="module")
def reported(unpacked):
    """The JSON of `bayesev report` for a packed result, by its name."""

    @cache
    def reported(name):
        words = ["report", str(unpacked(name)), "--json"]
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return reported


def test_every_packed_result_has_figures():
    paths = (path.relative_to(REFERENCE).as_posix() for path in REFERENCE.glob("*/*.xz"))
    assert {path.removesuffix(".nc.xz") for path in paths} == set(PACKED)


@saved_with("report")
def test_saved_report(name, then, reported):
    assert_same(reported(name), then["report"])


@saved_with("note_codes")
def test_saved_notes_keep_their_codes(name, then, reported):
    codes = [note["code"] for note in reported(name)["note_details"]]
    assert Counter(codes) >= Counter(then["note_codes"])


@saved_with("levels")
def test_saved_return_levels(name, then, saved):
    levels = bev.return_level(saved(name), [10, 100], then["at"])
    assert_same(levels.quantile([0.025, 0.5, 0.975], SAMPLE).values, then["levels"])


@saved_with("exceedance")
def test_saved_exceedance_probability(name, then, saved):
    chance = bev.exceedance_probability(saved(name), then["event"], then["at"])
    assert_same(chance.mean(SAMPLE).values, then["exceedance"])


@saved_with("recurrence_level")
def test_saved_level_by_recurrence(name, then, saved):
    level = bev.return_level(saved(name), 5, then["at"], recurrence=True)
    assert_same(level.median(SAMPLE).values, then["recurrence_level"])


@saved_with("attribution")
def test_saved_attribution(name, then, saved):
    ratio = bev.probability_ratio(saved(name), then["event"], then["at"], then["versus"])
    assert_same(bev.attribution_summary(ratio), then["attribution"])


@saved_with("region")
def test_saved_region_summary(name, then, saved):
    assert_same(bev.region_summary(saved(name), 100), then["region"])


@saved_with("check")
def test_saved_check(name, then, saved):
    check = bev.check_normality(saved(name))
    assert_same({key: getattr(check, key) for key in then["check"]}, then["check"])


@saved_with("xi_by_prior")
def test_saved_record_can_be_fitted_again(name, then, saved):
    table = bev.compare_priors(saved(name))["xi"].drop("typical")
    sd = (table["upper"] - table["lower"]).max() / 4
    error = 1.25 * sd * np.sqrt(2 / 40_000)  # between two medians, each of so many new draws
    np.testing.assert_allclose(table["median"], np.array(then["xi_by_prior"], float), 0, Z * error)


@saved_with("cells")
def test_saved_grid_cells(name, then, saved, tmp_path):
    assert_same(pd.read_csv(bev.report(saved(name), tmp_path / "cells.csv")), then["cells"])


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKED)
def test_reading_leaves_a_saved_result_unchanged(name, saved, tmp_path):
    bev.report(result := saved(name), tmp_path / "table.csv")
    assert result.identical(saved(name))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(f"format_2/{name}" for name in ("command_history", "peaks_list", "region", "grid")),
        *(f"format_3/{name}" for name in ("peaks_averaged", "peaks_unused", "check_advi")),
    ],
)
def test_the_page_of_a_saved_result(name, saved, tmp_path):
    page = bev.report(saved(name), tmp_path / "page.html")
    assert "<img" in page.read_text(encoding="utf-8")
