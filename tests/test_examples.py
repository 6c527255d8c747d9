"""Each example finds what it says, judged by the values that it computes."""

import runpy
import warnings

import numpy as np
import pytest
from support import ROOT

import bayesev as bev


def holds(draws, truth):
    low, high = np.quantile(draws, [0.0005, 0.9995])
    return low < truth < high


def field_regression(idata, **_):
    truth = {"beta": 0.35, "intercept": 0.05, "slope": 0.2}
    assert all(holds(idata.posterior[name], value) for name, value in truth.items())


def paper_study(main, **_):
    medians = main.groupby("n")["distance"].median()
    np.testing.assert_allclose(medians * np.sqrt(medians.index), 1.17, rtol=0.1)


def pooled_shape(pooled, naive, heat, **_):
    """The error that the sites share, rho times a site's variance, does not average out."""
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        alone = [bev.fit_gev(heat[site], "flat", random_seed=1).posterior["xi"] for site in heat]
    added = pooled.posterior["xi_mean"].var() - naive.posterior["xi_mean"].var()
    assert added == pytest.approx(pooled.dependence * np.var(alone, axis=(1, 2)).mean(), rel=0.2)


def return_levels(idata, **_):
    assert bev.return_level(idata, 100).median() == pytest.approx(408_000, rel=0.02)


def saxony(idata, **_):
    assert idata.posterior["beta"].mean() == pytest.approx(0.0784, abs=5e-4)


def spin_papers(medians, **_):
    assert medians.loc[100_000, "regular"] < 0.02 < 0.1 < medians.loc[100_000, "first-order"]


def trend(slope, table, **_):
    line = np.polyfit(table.index, table["tmax_f"], 1)[0]
    assert 0 < slope[0] < line < slope[2]


@pytest.mark.manual
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    globals()[script.stem](**runpy.run_path(str(script)))
