"""Numbers for people: as many digits as their uncertainty supports."""

import calendar
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def number(value: float, width: float | None = None) -> str:
    """Round to the second digit of `width`, an interval's length, and keep at least three.

    >>> number(4.71409, 0.79), number(406920.0, 306432.0), number(1e9 + 0.8472, 0.4)
    ('4.71', '407,000', '1,000,000,000.85')
    """
    if math.isnan(value):
        return "n/a"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    size = math.floor(math.log10(abs(value))) if value else 0
    place = size - 2
    if width is not None and 0 < width < math.inf:
        second = math.floor(math.log10(width)) - 1
        # A value near zero needs no more digits than its neighbours, unless a heavy tail has
        # made the interval vast.
        place = min(second, place if width > 30 else max(place, second - 1))
        size = max(size, min(second + 1, 0))
    if size > 11 or size < -4 or place < -15:
        return f"{value:.{min(max(size - place, 1), 15)}e}"
    return f"{round(value, -place) + 0.0:,.{max(-place, 0)}f}"


def interval(lower: float, upper: float) -> str:
    """Write "lower to upper", rounded to suit the interval's length."""
    return f"{number(lower, upper - lower)} to {number(upper, upper - lower)}"


def estimate(lower: float, middle: float, upper: float) -> str:
    """Write "middle (lower to upper)", rounded to suit the interval's length."""
    return f"{number(middle, upper - lower)} ({interval(lower, upper)})"


def percent(share: float) -> str:
    """Write a share as a percentage that never rounds to all or nothing unless it is."""
    if math.isnan(share):
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 < share < 1:
        return ">99.9%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def chance(share: float) -> str:
    """Write a probability from draws, which cannot show that it is 0 or 1."""
    return percent(min(max(share, 1e-9), 1 - 1e-9))


def odds(chance: float) -> str:
    """Write a tiny chance, of which only the order of magnitude is known."""
    return "under 1e-12" if chance < 1e-12 else f"about {chance:.0e}".replace("e-0", "e-")


def plain(value: float) -> str:
    """Write a value as its owner would type it, without the noise of single precision."""
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if float(single) == value and value % 1:
        value = float(str(single))
    return f"{value:.12g}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Join the first `most` items with commas, and count the rest."""
    words = [str(item) for item in items]
    rest = f" and {len(words) - most} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def counted(count: Any, noun: str) -> str:
    """Write a count with its noun, in the plural where needed."""
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def per_unit_of(covariate: str) -> str:
    """Write what follows the size of a slope."""
    return "a year" if covariate == "year" else f"for each unit of {covariate}"


def percentages(lower: float, middle: float, upper: float) -> str:
    """Write an estimate of a change in per cent, which needs no digits under a tenth if it is wide.

    >>> percentages(-17.31, -0.834, 18.9)
    '-0.8 (-17.3 to 18.9) per cent'
    """
    low, median, high = (number(each, min(upper - lower, 30)) for each in (lower, middle, upper))
    return f"{median} ({low} to {high}) per cent"


def spans(years: Any) -> str:
    """Write years as runs.

    >>> spans([1901, 1850, 1851, 1852])
    '1850 to 1852, 1901'
    """
    ordered = np.unique(years)
    if ordered.dtype.kind not in "iuf":  # such as months
        return listing(ordered)
    runs = np.split(ordered, np.flatnonzero(np.diff(ordered) > 1) + 1)
    return listing(
        plain(run[0]) if len(run) == 1 else f"{plain(run[0])} to {plain(run[-1])}" for run in runs
    )


def months_in_words(months: Sequence[int]) -> str:
    """
    >>> months_in_words([11, 12, 1]), months_in_words([4, 9])
    ('November to January', 'April, September')
    """
    names = [calendar.month_name[month] for month in months]
    if len(months) > 2 and np.all(np.diff(months) % 12 == 1):
        return f"{names[0]} to {names[-1]}"
    return listing(names, 12)
