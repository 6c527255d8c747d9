"""Trees that earlier releases saved give the figures that they gave then."""

import json

import arviz as az
import numpy as np
import pytest
from click.testing import CliRunner
from support import ROOT

import bayesev as bev
from bayesev.cli import main

FOLDER = ROOT / "tests" / "reference" / "format_1"
FIGURES = json.loads((FOLDER / "figures.json").read_text())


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


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("history", ["only as under 3.7", "stayed under 4.8", "1923 to 1952", "data were used"]),
        ("model_minima", ["falls under", "stayed over -4.8", "step of 0.01"]),
        ("model_trend", ["at year = 1962", "above -0.5 and under 0.5"]),
        ("potts", ["with beta = 0.5"]),
    ],
)
def test_the_page_of_a_format_1_tree(name, words, tmp_path):
    page = bev.report(az.from_netcdf(FOLDER / f"{name}.nc"), tmp_path / "page.html")
    assert all(each in page.read_text(encoding="utf-8") for each in words)
