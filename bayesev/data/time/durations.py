"""Lengths of time, as users write and read them."""

import re
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.time.calendars import DAY, MONTH
from bayesev.utils.errors import InputError

_UNITS = {"mo": MONTH, "w": 7 * DAY, "d": DAY, "h": 3600, "min": 60, "s": 1}
# A lone m could be minutes or months.
_WRITTEN = re.compile(
    r"(\d+\.?\d*|\.\d+)[ -]?"
    r"(?:(mo)(?:nths?)?|(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?|rs?)?|(min)(?:ute)?s?|(s))"
)


def read_duration(duration: Any, name: str) -> float:
    """Return a duration in seconds. `name` is its option, for the error message.

    >>> read_duration("7D", "window"), read_duration("1.5 hours", "window")
    (604800.0, 5400.0)
    """
    if isinstance(duration, timedelta | np.timedelta64) and pd.Timedelta(duration) >= pd.Timedelta(
        0
    ):
        return pd.Timedelta(duration).total_seconds()
    if not (match := _WRITTEN.fullmatch(str(duration).strip().lower())):
        raise InputError(
            f"{name} is a length of time with its unit, such as 3mo, 3D, 12h or 30min, not "
            f"{duration!r}"
        )
    return float(match[1]) * _UNITS[match[match.lastindex or 0]]


def spoken(seconds: float, adjective: bool = False) -> str:
    """Write a duration in the largest unit that divides it.

    >>> spoken(3 * DAY), spoken(3600), spoken(5400, adjective=True)
    ('3 days', '1 hour', '90-minute')
    """
    units: list[tuple[str, float]] = [("day", DAY), ("hour", 3600), ("minute", 60)]
    if seconds:
        units.insert(0, ("month", MONTH))
    name, size = next((unit for unit in units if seconds % unit[1] == 0), ("second", 1))
    count = float(seconds / size)
    if adjective:
        return f"{count:g}-{name}"
    return f"{count:g} {name}" if count == 1 else f"{count:g} {name}s"
