import json

import pandas as pd
import pytest
from commands import run
from support import DATA

import bayesev as bev


def test_saxony(tmp_path):
    result = run("counts", DATA / "saxony.csv", "--json", "--save", tmp_path / "fit.nc")
    assert json.loads(result.stdout)["parameters"]["beta"]["median"] == pytest.approx(
        0.0784, abs=3e-4
    )
    assert run("report", tmp_path / "fit.nc", "--json").stdout == result.stdout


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
    found = json.loads(result.stdout)["parameters"]
    for name, truth in {"beta": 0.6, "h[a]": 0.5, "h[b]": -0.3}.items():
        assert found[name]["lower"] < truth < found[name]["upper"]
