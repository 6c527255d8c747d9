import runpy

import pytest
from support import ROOT

EXPECTED = {
    "field_regression": "slope",
    "paper_study": "median_distance",
    "pooled_shape": "too narrow",
    "return_levels": "Laplace approximation: rough",
    "saxony": "beta = 0.078",
    "spin_papers": "first-order",
    "trend": "intensity_change",
}


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(script))
    assert EXPECTED[script.stem] in capsys.readouterr().out
