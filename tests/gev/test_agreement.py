"""A fit uses no more of a record's events than its annual extremes support."""

import warnings

import numpy as np
import pandas as pd
import pytest
from commands import figures
from rainfall import DAYS, rain
from scipy import signal
from support import codes_of

import bayesev as bev

RNG = np.random.default_rng(1)
LAKE = pd.Series(signal.lfilter([1], [1, -0.995], RNG.normal(size=len(DAYS))), DAYS, name="level")
UNSUPPORTED = {
    "persistent": LAKE,
    "monthly": rain(1).resample("MS").max() * np.tile(np.r_[np.ones(6), 3 * np.ones(6)], 48),
    "good and bad years": rain(1) * np.exp(0.6 * RNG.normal(size=48))[DAYS.year - 1971],
}
FITS = {
    "peaks": bev.fit_peaks,
    "largest": lambda series, **options: bev.fit_largest(series, 3, **options),
}


@pytest.mark.parametrize("kind", FITS)
@pytest.mark.parametrize("name", UNSUPPORTED)
def test_unsupported_events_give_the_fit_of_the_annual_extremes(name, kind):
    series = UNSUPPORTED[name]
    with pytest.warns(bev.BayesevWarning) as caught:
        fit = FITS[kind](series, random_seed=1)
        annual = bev.fit_gev(series.groupby(series.index.year).max(), random_seed=1)
    assert "Used the annual maxima alone, because" in str(caught[0].message)
    np.testing.assert_allclose(fit.posterior["xi"], annual.posterior["xi"])


@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_independent_peaks_are_nearly_always_used():
    fits = [bev.fit_peaks(rain(seed), draws=10, random_seed=1) for seed in range(30)]
    assert sum("annual_alone" in codes_of(fit) for fit in fits) <= 6  # about 2 are expected


@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
def test_a_table_of_a_poisson_process_is_nearly_always_used_whole():
    tables = -np.log(np.random.default_rng(1).exponential(size=(40, 50, 3)).cumsum(axis=2))
    sizes = [bev.fit_largest(table, draws=10).observed_data["y"].size for table in tables]
    assert np.mean(np.array(sizes) == 150) > 0.75


def test_the_events_can_be_used_unchecked():
    fit = bev.fit_largest(LAKE, 3, check_events=False, suspects="keep", random_seed=1)
    assert fit.observed_data["y"].size > 2 * 48


def test_a_threshold_that_fails_is_refused():
    with pytest.raises(bev.InputError, match=r"Leave threshold.*window out"):
        bev.fit_peaks(LAKE, LAKE.quantile(0.9), "0D")


def test_a_run_length_that_fails_is_refused():
    with pytest.raises(bev.InputError, match="Leave window out"):
        bev.fit_peaks(LAKE, window="0D")


@pytest.mark.filterwarnings("ignore::bayesev.BayesevWarning")
class TestAFitOfTheAnnualExtremesAlone:
    def test_the_command_gives_every_threshold_no_weight(self, tmp_path):
        UNSUPPORTED["good and bad years"].rename("rain").to_csv(tmp_path / "rain.csv")
        answer = figures("peaks", tmp_path / "rain.csv")
        assert {row["weight"] for row in answer["thresholds"]} == {0}

    def test_the_page_shows_the_comparison(self, tmp_path):
        fit = bev.fit_peaks(UNSUPPORTED["good and bad years"], random_seed=1)
        assert "All the peaks, not used" in bev.report(fit, tmp_path / "a.html").read_text("utf-8")

    def test_the_thresholds_can_still_be_plotted(self):
        fit = bev.fit_peaks(UNSUPPORTED["good and bad years"], random_seed=1)
        assert len(bev.plot_thresholds(fit).axes) == 2

    def test_a_site_of_a_region_falls_back_too(self):
        sites = {"lake": LAKE, "A": rain(1), "B": rain(2)}
        table = bev.region_summary(bev.fit_gev_region(sites, per_year=3, window="0D"), 100)
        assert "Used the annual maxima alone" in table.loc["lake", "notes"]


@pytest.mark.parametrize("kind", FITS)
def test_a_pymc_model_uses_no_unsupported_events_either(kind):
    series = UNSUPPORTED["good and bad years"]
    events = (
        bev.find_peaks(series, per_year=4)
        if kind == "peaks"
        else bev.block_maxima(series, largest=3)
    )
    with pytest.warns(bev.BayesevWarning, match="Used the annual maxima alone"):
        assert len(bev.gev_model(events).coords["block"]) <= 48
    with warnings.catch_warnings(action="ignore", category=bev.BayesevWarning):
        assert len(bev.gev_model(events, check_events=False).coords["block"]) >= 3 * 48
