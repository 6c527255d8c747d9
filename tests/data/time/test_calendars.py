import cftime
import numpy as np
import pytest
import xarray as xr

import bayesev as bev
from bayesev.data.time import timeline


@pytest.mark.parametrize("calendar", ["noleap", "360_day"])
def test_years_of_a_model_calendar_are_complete(calendar):
    times = xr.date_range("2300", "2303", freq="D", calendar=calendar, inclusive="left")
    table = bev.block_coverage(xr.DataArray(np.arange(len(times)), {"time": times}))
    np.testing.assert_allclose(table["coverage"], 1)
    assert list(table["value"]) == [len(times) // 3 * i - 1 for i in (1, 2, 3)]


@pytest.mark.parametrize(
    "calendar", ["proleptic_gregorian", "julian", "noleap", "all_leap", "360_day"]
)
def test_calendars_match_cftime(calendar):
    dates = [
        cftime.datetime(y, m, 1, calendar=calendar)
        for y in (1, 4, 1659, 1900, 9999)
        for m in (1, 2, 3, 12)
    ]
    months = np.array([12 * date.year + date.month - 1 for date in dates])
    seconds = cftime.date2num(dates, "seconds since 1970-01-01", calendar).astype(float)
    np.testing.assert_array_equal(timeline.month_starts(months, calendar), seconds)
    np.testing.assert_array_equal(timeline.months_of(seconds - 1, calendar), months - 1)
