"""Absent times are gaps, zeros, or the quiet time between listed events."""

import numpy as np
import pandas as pd
import pytest
from rainfall import rain

import bayesev as bev
from bayesev.core.storage import describe

RAIN = rain(2).round(1).rename("rain").rename_axis("date")
RAIN.iloc[[0, -1]] = 1.0
GAPS = [("1980-01-01", "1984-12-31"), ("2001-03-01", "2001-03-31")]


@pytest.mark.parametrize("series", [RAIN[RAIN > 0], RAIN.where(RAIN > 0)], ids=["absent", "blank"])
class TestDryDays:
    @pytest.mark.parametrize("take", [bev.fit_peaks, bev.block_maxima, bev.fit_durations])
    def test_they_could_be_gaps_or_zeros(self, series, take):
        with pytest.raises(bev.InputError, match="absent='zero'"):
            take(series)

    def test_as_zeros_they_give_the_whole_series(self, series, read):
        np.testing.assert_array_equal(read(series.to_csv(), absent="zero").series, RAIN)

    def test_as_gaps_they_are_not_observed(self, series):
        years = bev.find_peaks(bev.read_record(series, absent="gap"), 30).attrs["years"]
        assert years == pytest.approx(48 * np.mean(RAIN > 0), rel=0.03)


def test_a_marked_gap_stays_one_among_blank_zeros(read):
    text = RAIN.where(RAIN > 0).astype(object).mask(RAIN.index.year == 1990, "NA").to_csv()
    assert read(text, absent="zero").series["1990"].isna().all()


@pytest.fixture(scope="module")
def events():
    storms = RAIN[RAIN > 25]
    return storms.drop(storms["1980":"1984"].index).drop(storms["2001-03":"2001-03"].index)


def test_a_list_was_observed_outside_its_gaps(events):
    fit = bev.fit_peaks(bev.read_record(events, gaps=GAPS), 25, random_seed=1)
    span = (events.index[-1] - events.index[0]).days / 365.25
    assert describe(fit).peaks.years == pytest.approx(span - 5 - 1 / 12, abs=0.1)


def test_a_list_with_its_gaps_can_have_a_trend(events, tmp_path):
    pd.DataFrame(GAPS, columns=["start", "end"]).to_csv(tmp_path / "gaps.csv", index=False)
    fit = bev.fit_peaks(bev.read_record(events, gaps=tmp_path / "gaps.csv"), 25, location="year")
    assert "location_slope" in fit.posterior


def test_an_event_within_a_gap_is_left_out_and_named():
    record = bev.read_record(RAIN[RAIN > 25], gaps=GAPS[:1])
    assert record.series["1980":"1984"].isna().all()
    assert "lying in a gap" in record.notes[0].text


def test_events_may_share_a_time(events):
    doubled = pd.concat([events, 1.1 * events[::2]])
    fit = bev.fit_peaks(doubled, 25, "0D", years=43, check_events=False)
    assert fit.observed_data["y"].size == len(doubled)
