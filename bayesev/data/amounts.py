"""The amount of each step of a series, which is what may be summed: not a rate, nor a total."""

from dataclasses import replace

import numpy as np

from bayesev.data.accumulation import differenced, find_running_total
from bayesev.data.coverage import Blocking
from bayesev.data.record import Record
from bayesev.data.time.calendars import DAY, MONTH, month_starts
from bayesev.data.time.durations import spoken
from bayesev.data.time.timeline import Timeline
from bayesev.data.units import summed, units_in
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option

_RUNNING_TOTAL = "running_total"
_MANY_RESTARTS = 100  # so many are not all dry by chance


def units_of_extremes(units: str | None, blocking: Blocking) -> str | None:
    """Return the units of a series' block extremes, which differ for the sum of a rate."""
    return summed(units)[0] if blocking.statistic == "sum" else units


def stated_units(series: Record) -> str | None:
    """Return the units, which a pandas Series may have in its name alone."""
    if series.units or series.blocking.statistic != "sum":
        return series.units
    return units_in(series.quantity or "")


def step_factors(units: str | None, times: Timeline) -> Array | float:
    """Return what turns each value into its step's amount. That is 1, but for a rate."""
    if (period := summed(units)[1]) is None:
        return 1.0
    if abs(times.step - MONTH) >= 2 * DAY:
        return times.step / period
    if period >= MONTH:
        return MONTH / period
    starts, ends = (month_starts(times.months + later, times.calendar) for later in (0, 1))
    return (ends - starts) / period


def as_amounts(series: Record) -> Record:
    """Return a series in order of time with each step's amount, and notes on what that took."""
    times, units = series.dates, stated_units(series)
    sum_units, period = summed(units)
    notes = [note for note in series.notes if note.code != _RUNNING_TOTAL]
    values = series.values * step_factors(units, times)
    if period is not None:
        text = f"The rates in {units} were turned into each step's amount, in {sum_units}."
        notes.append(info("converted", text))
    if total := find_running_total(series.values, times):
        if period is not None:
            raise InputError(
                f"the values are {total}, but {units} are the units of a rate: rename the column, "
                "or set the attribute units, to those of the total"
            )
        values = differenced(values, times, total)
        text = f"The values are {total}. Their differences were taken as each step's amount."
        if total.restarts.sum() >= _MANY_RESTARTS and not values[total.restarts].any():
            text += " Each restart reads 0, so what fell in the step before it is lost."
        notes.append(warning("differenced", text))
    return replace(series, values=values).described(units=sum_units, notes=tuple(notes))


def running_total_notes(series: Record) -> list[Note]:
    """Return a warning if a series in order of time holds running totals."""
    if not (total := find_running_total(series.values, series.dates)):
        return []
    step = series.dates.step
    duration = spoken(MONTH if abs(step - MONTH) < 2 * DAY else step).replace(" ", "")
    text = f"The values look like {total}, so their extremes are not those of each step's amount."
    advice = (
        f"For those, fit annual extremes with {option('duration', duration)} and "
        f"{option('statistic', 'sum')}, which takes the differences."
    )
    return [warning(_RUNNING_TOTAL, text, advice)]


def running_total_among(cells: Array, times: Timeline) -> str | None:
    """Return a sentence on the first of a grid's cells, as rows, that holds running totals."""
    for cell in cells:
        if total := find_running_total(np.asarray(cell, float), times):
            return (
                f"values look like {total}, and not like each step's amount. For that, take each "
                "value less the one before it, or the value itself after a restart"
            )
    return None
