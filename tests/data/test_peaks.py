import numpy as np
import pytest
from rainfall import DAYS, rain
from support import Z

import bayesev as bev
from bayesev.core import storage


def test_gaps_do_not_count_as_time_observed():
    series = rain(4)
    whole = bev.find_peaks(series, 35, "1D").attrs
    for gappy in (series.mask(DAYS.year % 3 == 0), series[DAYS.year % 3 > 0]):
        attrs = bev.find_peaks(gappy, 35, "1D").attrs
        assert attrs["years"] == pytest.approx(32)
        assert attrs["rate"] == pytest.approx(whole["rate"], abs=Z * (whole["rate"] / 96) ** 0.5)


def test_a_gap_in_the_dry_season_counts_for_little():
    series = rain(4)
    wet = series * np.where(DAYS.month < 7, 1, 0.1)
    lost = wet.mask((DAYS.month > 6) & (DAYS.year % 2 == 0))
    assert bev.find_peaks(lost, 30, "1D").attrs["years"] > 45


@pytest.mark.filterwarnings("ignore:The step of the series")
def test_days_between_weekly_readings_do_not_count_as_time_observed():
    seen = (DAYS.day_of_week == 0) | (DAYS.year > 1994)
    for series in (rain(4).where(seen), rain(4)[seen]):
        years = bev.fit_peaks(series, 25, "1D", draws=10)
        assert storage.describe(years).peaks.years == pytest.approx(48 * seen.mean(), rel=0.01)
