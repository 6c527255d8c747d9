"""Attribution from several sources."""

import numpy as np
import pandas as pd
import pytest
from commands import figures, refusal
from pages import page_of
from scipy import integrate, stats
from support import gev_sample, no_warnings

import bayesev as bev
from bayesev.analysis import synthesis

WARMING = pd.Series(np.linspace(0, 1.6, 101) ** 2, pd.RangeIndex(1950, 2051, name="year"), name="t")


def series(seed, slope=1.5, tau=1.0):
    return (40 + slope * WARMING + gev_sample(101, 0.0, seed, 0, tau)).rename("heat")


def fit(seed, part="location", factor=1, **law):
    with no_warnings():
        return bev.fit_gev(factor * series(seed, **law), random_seed=1, **{part: WARMING})


@pytest.fixture(scope="module")
def sources():
    return {"gauge": fit(0), "satellite": fit(1)}, {f"model {i}": fit(i) for i in (2, 3, 4)}


def test_the_recipe_by_hand():
    observed = np.array([[2, 0, 4], [4, 2, 6.0]])
    np.testing.assert_allclose(
        synthesis.of_observations(observed, 2), 3 + np.array([0, -2, 2]) * 3**0.5
    )
    # With unit errors, chi-squared is 8 / (1 + v), which is 2 at v = 3.
    scattered = np.array([[e, e - 2, e + 2] for e in (-2.0, 0.0, 2.0)])
    np.testing.assert_allclose(synthesis.of_models(scattered, 2), [0, -4, 4], atol=1e-9)
    alike = np.array([[1.0, 0, 3]] * 5)
    np.testing.assert_allclose(synthesis.of_models(alike, 2), alike[0], atol=1e-12)
    np.testing.assert_allclose(
        synthesis.of_both(np.array([[0.0, -2, 2], [5, 1, 9]]), 2),
        1 + np.array([0, -2, 2]) * 1.6**0.5,
    )


def test_the_models_prediction_matches_quadrature():
    estimates, errors = np.array([1.2, 1.5, 2.1]), np.array([0.2, 0.1, 0.3])

    def density(change):
        def given(spread):
            means = np.linspace(-40, 40, 16_001)[:, None]
            sds = np.hypot(np.r_[errors, 0], spread)
            joint = stats.norm.pdf(np.r_[estimates, change], means, sds).prod(axis=1)
            return joint.sum() * stats.halfcauchy.pdf(spread, scale=0.5)

        spreads = np.geomspace(0.004, 12, 150)
        return integrate.trapezoid([given(spreads[0]), *map(given, spreads)], np.r_[0, spreads])

    changes = np.array([0.0, 1.5, 3.0])
    found = synthesis.log_predictive(changes, estimates, errors, 0.5)
    np.testing.assert_allclose(
        np.diff(found), np.diff(np.log(list(map(density, changes)))), atol=0.01
    )


def test_each_row_is_that_sources_own_attribution(sources):
    table = bev.synthesize(*sources, year=2024, change=-0.5, period=20)
    ratio = bev.probability_ratio(
        sources[1]["model 3"], at={"year": 2024}, versus={"change": -0.5}, period=20
    )
    own = bev.attribution_summary(ratio)
    for key in ("intensity_change", "probability_ratio"):
        found = table.loc["model 3", [f"{key}_lower", key, f"{key}_upper"]]
        np.testing.assert_allclose(found, own.loc[key].iloc[:3])
    width = table["intensity_change_upper"] - table["intensity_change_lower"]
    assert width["posterior"] < width["observations"]
    assert np.isfinite(table.loc["synthesis"]).all()


def test_a_future_climate_is_set_against_the_present(sources):
    past, future = (bev.synthesize(*sources, 2024, change) for change in (-0.5, 0.5))
    np.testing.assert_allclose(future["intensity_change"], past["intensity_change"])
    assert (future["probability_ratio"] > 1).all()


def test_a_models_bias_in_size_does_not_count_in_a_proportional_change():
    plain, doubled = (
        bev.synthesize(
            {"gauge": fit(0, "proportional")}, {"model": fit(1, "proportional", factor)}, 2024, -0.5
        )
        for factor in (1, 2)
    )
    np.testing.assert_allclose(plain.iloc[-2:], doubled.iloc[-2:], rtol=1e-6)
    assert plain.loc["observations", "intensity_change"] == pytest.approx(
        plain.loc["gauge", "intensity_change"], 0.05
    )


def test_disagreements_are_told(sources, tmp_path):
    with pytest.warns(bev.BayesevWarning, match="The scale of wild disagrees"):
        table = bev.synthesize(sources[0], sources[1] | {"wild": fit(5, tau=4)}, 2024, -0.5)
    assert "poor" in page_of(table, tmp_path)
    with pytest.warns(bev.BayesevWarning, match="disagree on the change"):
        bev.synthesize(sources[0], {"cooling": fit(2, slope=-2)}, 2024, -0.5)


def test_unlike_sources_are_refused(sources, idata):
    with pytest.raises(bev.InputError, match="one covariate"):
        bev.synthesize(sources[0], {"model": idata})
    with pytest.raises(bev.InputError, match="different kinds of trend"):
        bev.synthesize(sources[0], {"model": fit(2, "proportional")})
    with pytest.raises(bev.InputError, match="for gauge, t has no value for 2070"):
        bev.synthesize(*sources, year=2070)


def test_the_command_pairs_each_model_with_its_own_warming(tmp_path):
    series(0).to_csv(tmp_path / "observed.csv")
    WARMING.to_csv(tmp_path / "gmst.csv")
    for name, factor in (("a", 1), ("b", 2)):
        series(1).to_csv(tmp_path / f"model_{name}.csv")
        (factor * WARMING)[2:].to_csv(tmp_path / f"gsat_{name}.csv")
    files = {"observed": "observed.csv", "covariates": "gmst.csv", "models": "model_*.csv"}
    asked = [f"--{key}={tmp_path / name}" for key, name in files.items()]
    asked = ["synthesize", *asked, "--year", 2024, "--change=-0.5", "--model-covariates"]
    found = figures(*asked, tmp_path / "gsat_*.csv")["sources"]
    a, b = (found[name]["intensity_change"]["median"] for name in "ab")
    assert a == pytest.approx(2 * b)
    left = figures(*asked, tmp_path / "gsat_*.csv", "--without", "b")
    assert set(found) - set(left["sources"]) == {"b"}
    assert "observed in 2024 has a return period of about" in str(left["notes"])
    assert "no source is called c" in refusal(*asked, tmp_path / "gsat_*.csv", "--without", "c")
    assert "in quotes" in refusal(*asked, tmp_path / "gsat_a.csv", tmp_path / "gsat_b.csv")
    (tmp_path / "gsat_b.csv").unlink()
    assert "for b, there is no warming" in refusal(*asked, tmp_path / "gsat_*.csv")
