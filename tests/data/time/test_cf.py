import numpy as np
import pytest

from bayesev.data.time import labels


@pytest.mark.parametrize(("calendar", "leaps"), [("tai", 0), ("utc", 0), ("utc", 27), ("UTC", -27)])
def test_atomic_calendars_keep_midnight_in_its_day(calendar, leaps):
    seconds = 86400.0 * np.arange(3)
    times = labels.from_numbers(seconds + leaps, "seconds since 2020-01-01", calendar)
    plain = labels.from_numbers(seconds, "seconds since 2020-01-01", "standard")
    assert times.seconds.tolist() == plain.seconds.tolist()
