"""The event of an attribution, and whether the fit has seen it."""

from typing import NamedTuple

import numpy as np

from bayesev.extremes.given import Extremes
from bayesev.results.notes import info
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import plain
from bayesev.utils.spelling import option


class Event(NamedTuple):
    """By its level, or else by its return period in the present climate."""

    level: float | None = None
    period: float | None = None


def find_event(
    y: Extremes, year: int | None, level: float | None, period: float | None, include: bool
) -> tuple[Extremes, Event]:
    """The record to fit, which says what became of the event's year."""
    if (level is not None and period is not None) or (year, level, period) == (None, None, None):
        raise InputError(
            "give the event by --event-year, or by one of --event-value and --event-period"
        )
    own = (
        np.asarray(y.values.index == year)
        & y.values.notna().to_numpy()
        & (y.values.index.name == "year")
    )
    if level is None and period is None:
        if own.sum() != 1 or (y.bounds is not None and np.ptp(y.bounds[:, own]) > 0):
            raise InputError(
                f"the record has no one exact value for {year}: give it with "
                f"{option('event_value')}"
            )
        level = float(y.values[own].iloc[0])
    if not include and not own.any():
        raise InputError(
            f"to leave the event out, give its year in the record with {option('event_year')}"
        )
    if own.any():
        told = (
            f"The event's own year, {plain(year or 0)}, is "
            f"{'part of' if include else 'left out of'} the fit."
        )
        told += " --exclude-event leaves it out." * include
    else:
        told = "The whole record is fitted, and the event is not added to it."
    values = y.values if include else y.values.mask(own)
    return y._replace(
        values=values, notes=(*y.notes, info("event", told, included=bool(include and own.any())))
    ), Event(level, period)
