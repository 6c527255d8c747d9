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


def read_duration(given: Any, name: str) -> float:
    """In seconds.

    >>> read_duration("7D", "window"), read_duration("1.5 hours", "window")
    (604800.0, 5400.0)
    """
    if isinstance(given, timedelta | np.timedelta64) and pd.Timedelta(given) >= pd.Timedelta(0):
        return pd.Timedelta(given).total_seconds()
    if not (match := _WRITTEN.fullmatch(str(given).strip().lower())):
        raise InputError(
            f"{name} is a length of time with its unit, such as 3mo, 3D, 12h or 30min, not "
            f"{given!r}"
        )
    return float(match[1]) * _UNITS[match[match.lastindex or 0]]


def spoken(seconds: float, adjective: bool = False) -> str:
    """
    >>> spoken(3 * DAY), spoken(3600), spoken(5400, adjective=True)
    ('3 days', '1 hour', '90-minute')
    """
    units = [("month", MONTH)] * bool(seconds) + [("day", DAY), ("hour", 3600), ("minute", 60)]
    name, size = next((unit for unit in units if seconds % unit[1] == 0), ("second", 1))
    count = float(seconds / size)
    return f"{count:g}-{name}" if adjective else f"{count:g} {name}{'s' * (count != 1)}"
