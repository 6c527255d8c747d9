import json

import pandas as pd
import pytest
from commands import run
from support import DATA

import bayesev as bev


@pytest.fixture(scope="module")
def saxony_run(tmp_path_factory):
    """The JSON text of one run, and the file that it saved."""
    saved = tmp_path_factory.mktemp("saxony") / "fit.nc"
    return run("counts", DATA / "saxony.csv", "--json", "--save", saved).stdout, saved


def test_saxony_gives_the_reference_coupling(saxony_run):
    beta = json.loads(saxony_run[0])["parameters"]["beta"]
    assert beta["median"] == pytest.approx(0.0784, abs=3e-4)


def test_a_saved_fit_reports_the_same(saxony_run):
    printed, saved = saxony_run
    assert run("report", saved, "--json").stdout == printed


@pytest.mark.compiled
def test_a_field_for_each_category(tmp_path):
    counts = bev.PottsModel(2, 3).rvs(20, 0.6, [0.5, -0.3, 0.0], size=300, random_seed=1)
    pd.DataFrame(counts, columns=["a", "b", "c"]).to_csv(tmp_path / "counts.csv", index=False)
    result = run(
        "counts",
        tmp_path / "counts.csv",
        "--json",
        "--ci-prob",
        0.999,
        "--out",
        tmp_path / "a.html",
    )
    parameters = json.loads(result.stdout)["parameters"]
    for name, truth in {"beta": 0.6, "h[a]": 0.5, "h[b]": -0.3}.items():
        assert parameters[name]["lower"] < truth < parameters[name]["upper"]
