"""Each example finds what it says, judged by the values that it computes."""

import runpy
import warnings

import numpy as np
import pytest
from scipy import stats
from support import ROOT

import bayesev as bev


def holds(draws, truth):
    low, high = np.quantile(draws, [0.0005, 0.9995])
    return low < truth < high


def for_analysts(floods, slope, heat, region, stations, **_):
    assert bev.return_level(floods, 100).median() == pytest.approx(408_000, rel=0.02)
    low, high = np.quantile(slope, [0.025, 0.975])
    assert 0 < low < np.polyfit(heat.index, heat, 1)[0] < high
    # The error that the sites share, rho times a site's variance, does not average out.
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        naive = bev.fit_gev_region(stations, dependence=0, random_seed=1)
        alone = [bev.fit_gev(stations[s], "flat", random_seed=1).posterior["xi"] for s in stations]
    added = region.posterior["xi_mean"].var() - naive.posterior["xi_mean"].var()
    typical = 1 / np.mean(1 / np.var(alone, axis=(1, 2)))  # pooling weights sites by precision
    assert added == pytest.approx(region.dependence * typical, rel=0.2)


def for_modellers(draws, wider, heat, **_):
    """The adjusted error is near that of a line through the years' means."""
    means = (heat - heat.groupby(level=1).transform("mean")).groupby(level=0).mean()
    error = 10 * stats.linregress(means.index, means).stderr
    assert draws.posterior["per_decade"].std() < 0.7 * error
    assert wider.posterior["per_decade"].std() == pytest.approx(error, rel=0.35)


def for_statisticians(boys, draws, **_):
    assert boys.posterior["beta"].mean() == pytest.approx(0.0784, abs=5e-4)
    truth = {"beta": 0.35, "intercept": 0.05, "slope": 0.2}
    assert all(holds(draws.posterior[name], value) for name, value in truth.items())


def paper_study(main, **_):
    medians = main.groupby("n")["distance"].median()
    np.testing.assert_allclose(medians * np.sqrt(medians.index), 1.17, rtol=0.1)


def spin_papers(medians, **_):
    assert medians.loc[100_000, "regular"] < 0.02 < 0.1 < medians.loc[100_000, "first-order"]


@pytest.mark.manual
@pytest.mark.filterwarnings("ignore:1952 appears twice", "ignore:There is a trend")
@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(script, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    globals()[script.stem](**runpy.run_path(str(script)))
