"""Running sums and means of a series, over a duration."""

import numpy as np

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.records.coverage import Plan
from bayesev.spelling import option
from bayesev.timeline.durations import spoken

_SLIP = 0.25  # of a step: a reading by hand is not on the minute


def windows(seconds: Array, plan: Plan) -> tuple[int, Array]:
    """The values in a window; and the times that end one with no gap, all within the season."""
    duration, step = plan.blocking.seconds, float(np.median(np.diff(seconds)))
    if plan.steps[-1] > 1.9 * plan.steps[0]:
        raise InputError(
            f"the series changes its step, so {option('duration')} would hold different numbers of "
            "values: bring it to one step"
        )
    if (count := round(duration / step)) < 1 or abs(duration / step - count) > 0.01:
        raise InputError(
            f"a duration of {spoken(duration)} is not a whole number of the series' steps of "
            f"{spoken(step)}"
        )
    breaks = np.r_[True, np.abs(np.diff(seconds) / step - 1) > _SLIP]
    breaks[1:] |= plan.slots[:-1] < 0
    rows = np.arange(len(seconds))
    return count, rows - np.maximum.accumulate(rows * breaks) >= count - 1


def running(values: Array, seconds: Array, plan: Plan) -> Array:
    """At the last time of each window. NaN where that holds a gap."""
    count, whole = windows(seconds, plan)
    # Not by differences of a running total, which would turn zeros into rounding error.
    totals = np.convolve(values, np.ones(count))[: len(values)]
    return np.where(whole, totals / (count if plan.blocking.statistic == "mean" else 1), np.nan)
