"""Running sums and means of a series, over a duration."""

import numpy as np

from bayesev.data.coverage import Plan
from bayesev.data.time.calendars import DAY, MONTH
from bayesev.data.time.durations import spoken
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing, number
from bayesev.utils.spelling import option

FILLED = "Each short gap was given the milder of its two neighbours."
_SLIP = 0.25  # of a step: a reading by hand is not on the minute
_SHORT = 0.25  # of the duration: the longest gap that can be filled, if that is over one step
_FEWEST = 3  # years that gaps must spoil, for that to be the rule and not an accident


def window_of(seconds: Array, plan: Plan) -> tuple[int, float]:
    """Return the number of values in a window, and their step."""
    duration = plan.blocking.seconds
    step = float(np.median(np.diff(seconds)))
    step = MONTH if abs(step - MONTH) < 2 * DAY else step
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
    return count, step


def running(
    values: Array, seconds: Array, plan: Plan, window: tuple[int, float], used: Array
) -> tuple[Array, list[Note]]:
    """Return the running sum or mean at each window's last time, with notes on gaps.

    A window that holds a gap gives NaN. `used` masks the years that count.
    """
    count, step = window
    blocking = plan.blocking
    out = np.full(len(values), np.nan)
    rows = np.flatnonzero(~np.isnan(values) & (plan.slots >= 0))
    if not len(rows):
        return out, []
    steps = np.diff(seconds[rows]) / step
    as_maxima = blocking.direction.mirror(values[rows])
    missing = np.where(np.abs(steps - steps.round()) <= _SLIP, steps.round() - 1, -1).astype(int)
    longest = max(int(_SHORT * count), 1)
    notes = []
    divisor = count if blocking.statistic == "mean" else 1
    totals = _totals(as_maxima, missing, count, longest if blocking.fill_gaps else 0) / divisor
    if not blocking.fill_gaps and ((missing > 0) & (missing <= longest)).any():
        filled = _totals(as_maxima, missing, count, longest) / divisor
        years = plan.slots[rows] // len(blocking.season)
        notes = _cost_of_gaps(np.array([totals, filled]), years, used, plan)
    out[rows] = blocking.direction.mirror(totals)
    return out, notes


def _totals(values: Array, missing: Array, count: int, longest: int) -> Array:
    """Return running totals of `count` values, filling gaps of up to `longest` steps.

    A gap takes the lower of its neighbours, and so makes no extreme.
    """
    short = (missing >= 0) & (missing <= longest)
    lengths = np.r_[1, np.where(short, missing, 1) + 1]
    regular = np.repeat(
        np.r_[0, np.where(short, np.minimum(values[1:], values[:-1]), np.nan)], lengths
    )
    ends = lengths.cumsum() - 1
    regular[ends] = values
    # Not by differences of a running total, which would turn zeros into rounding error.
    totals = np.convolve(regular, np.ones(count))[: len(regular)]
    totals[: count - 1] = np.nan
    # A window that ends in a filled gap counts at the next real time.
    return np.fmax.reduceat(totals, ends - lengths + 1)


def _cost_of_gaps(totals: Array, years: Array, used: Array, plan: Plan) -> list[Note]:
    """Report the years whose extreme window holds a gap, and refuse too many.

    One missing value spoils many windows, so a year can have its data and lack its extreme.
    """
    starts = np.flatnonzero(np.diff(years, prepend=-1))
    whole, filled = np.fmax.reduceat(totals, starts, axis=1)
    kept = used[years[starts]] & ~np.isnan(filled)
    if kept.sum() < 2:
        return []
    years = plan.years[years[starts][kept]]
    spread = filled[kept].std()
    lost = np.nan_to_num(filled - whole, nan=2 * spread)[kept]
    remedy = f"{option('fill_gaps', True)} gives each short gap the milder of its neighbours"
    windows = f"windows of {spoken(plan.blocking.seconds)}"
    # Beyond the standard error of their mean, the bias would outweigh the interval.
    if (lost > 0).sum() >= _FEWEST and lost.mean() > spread / np.sqrt(len(lost)):
        raise InputError(
            f"scattered gaps spoil so many {windows} that {(lost > 0).sum()} of {len(lost)} years "
            f"lose their extreme, and the levels would be too mild: {remedy}"
        )
    if not (spoilt := lost > 0.1 * spread).any():
        return []
    text = (
        f"In {listing(years[spoilt])} the most extreme of the {windows} holds a gap, and is left "
        f"out. That changes a year's value by up to {number(lost.max())}."
    )
    note = warning if lost.max() > spread else info
    return [note("gap_in_extreme", text, f"{remedy}.", years=years[spoilt])]
