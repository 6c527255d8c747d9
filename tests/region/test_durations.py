import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from commands import figures, run
from networks import network, with_attrs
from support import DATA, assert_quantiles, no_warnings

import bayesev as bev
from bayesev.core import storage

pytestmark = pytest.mark.filterwarnings(
    "ignore:At .* The values (rise|fall)", "ignore:There is a trend"
)


def test_rates_of_rain_become_depths():
    times = pd.date_range("2001", "2013", freq="12h", inclusive="left")
    depths = pd.Series(np.random.default_rng(1).exponential(size=len(times)), times)
    one, other = (
        bev.fit_durations(series, ["12h", "1D", "2D"], random_seed=1)
        for series in (with_attrs(depths, units="mm"), with_attrs(depths / 12, units="mm/h"))
    )
    assert storage.describe(other).units == "mm"
    assert other.observed_data["y"].values == pytest.approx(one.observed_data["y"].values)


def test_a_temperature_is_no_depth():
    times = pd.date_range("2001", "2013")
    series = pd.Series(np.random.default_rng(1).normal(280, 5, len(times)), times)
    with pytest.raises(bev.InputError, match="no depths of rain"):
        bev.fit_durations(with_attrs(series, units="K"))


PERIODS = [1.1, 100, 1e4]


@pytest.fixture(scope="module")
def tree():
    with no_warnings():
        return bev.fit_durations(bev.read_record(DATA / "big_bear_daily.csv"), random_seed=1)


@pytest.fixture(scope="module")
def levels(tree):
    return bev.return_level(tree, PERIODS)


def test_depth_never_falls_with_duration(levels):
    assert levels.diff("duration").min() >= 0


def test_the_order_of_the_durations_changes_nothing(tree, levels):
    backwards = bev.return_level(tree.isel(duration=slice(None, None, -1)), PERIODS)
    xr.testing.assert_equal(backwards.sortby("hours"), levels)


def test_pooling_draws_the_shapes_together(tree):
    table = bev.region_summary(tree)
    assert np.ptp(table["xi_pooled"]) < np.ptp(table["xi_alone"])


def test_the_command_prints_an_idf_table():
    text = run("durations", DATA / "big_bear_daily.csv", "--periods", "2,100").stdout
    assert re.search(
        r"Duration +100-year depth \(in\) +Predictive depth +Intensity \(in/h\) ", text
    )


def test_the_command_agrees_with_the_library(levels):
    one_day = figures("durations", DATA / "big_bear_daily.csv")["durations"]["1 day"]
    assert_quantiles(levels[..., 1, 0], one_day["level_100_pooled"], probabilities=0.5)


HOURS = pd.Series([0.25, 1, 6, 24], ["15min", "1h", "6h", "24h"])


@pytest.fixture(scope="module")
def depths():
    """Annual maxima that go as the cube root of the duration, and grow by 1% a year."""
    table = network(1, 4, 60, shared=0.8).set_axis(HOURS.index, axis=1) * HOURS ** (1 / 3)
    return table.cummax(axis=1).mul(np.exp(0.01 * (table.index - 2000)), axis=0)


@pytest.fixture(scope="module")
def curves(depths):
    return bev.fit_durations(depths, proportional="year", random_seed=1)


def test_a_table_of_intensities_gives_the_same_curves(depths, curves):
    other = bev.fit_durations(depths / HOURS, proportional="year", random_seed=1)
    assert other.posterior["mu"].values == pytest.approx(curves.posterior["mu"].values, rel=1e-5)


def test_the_durations_share_their_trend(curves):
    assert np.ptp(curves.posterior["proportional_slope"].median(["chain", "draw"]).values) < 0.002
    slope = curves.posterior["proportional_slope_mean"]
    assert abs(slope.mean() - 0.01) < 4 * slope.std()


def test_the_curve_passes_through_the_fitted_durations_and_between_them(curves):
    fitted = bev.return_level(curves, 100, {"year": 2000})
    curve = bev.return_level(bev.predict_sites(curves, ["1h", "3h", "6h"]), 100, {"year": 2000})
    low, middle, high = curve.median(["chain", "draw"]).values
    assert [low, high] == pytest.approx(fitted.median(["chain", "draw"]).values[1:3], rel=0.01)
    assert middle == pytest.approx(low * (high / low) ** (np.log(3) / np.log(6)), rel=0.03)


def test_intensities_are_depths_per_hour(curves):
    table = bev.region_summary(curves, 100)
    expected = table["level_100_pooled_upper"].to_numpy() / HOURS.to_numpy()
    assert table["intensity_100_pooled_upper"].to_numpy() == pytest.approx(expected)


def test_sliding_totals_are_raised_by_weiss_factors(depths):
    raised = bev.fit_durations(depths, sliding="15min").observed_data["y"].values.T
    assert raised[0] / depths.to_numpy()[0] == pytest.approx([8 / 7, 32 / 31, 192 / 191, 768 / 767])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(remarks=1.0), "'remarks' is no duration"),
        (lambda t: t.assign(**{"1D": t["24h"]}), "repeats one"),
        (lambda t: t.assign(**{"6h": t["6h"] / 6}), "mix depths and intensities"),
        (lambda t: with_attrs(t.copy(), units="mm/h"), "grow with the duration"),
        (lambda t: t.iloc[:, :2], "at least three"),
    ],
)
def test_an_unusable_table_is_refused_by_its_cause(depths, change, cause):
    with pytest.raises(bev.InputError, match=cause):
        bev.fit_durations(change(depths))


def test_the_command_takes_a_table_and_answers_for_other_durations(depths, tmp_path):
    (depths / HOURS).to_csv(tmp_path / "idf.csv")
    options = "--proportional", "year", "--sliding", "--predict", "45min,8h", "--units", "mm/h"
    found = figures("durations", tmp_path / "idf.csv", *options, "--out", tmp_path / "idf.html")
    assert list(found["durations"]) == ["45 minutes", "8 hours"]
    assert "<h2>Intensity (mm/h)" in (tmp_path / "idf.html").read_text("utf-8")
