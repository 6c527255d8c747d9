"""Small frequency curves, as the paths of SVG pictures.

A page has one for each site, and matplotlib would take a minute over a thousand.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayesev.extremes.law import period_variate
from bayesev.utils.arrays import Array

_LEFT, _RIGHT, _TOP, _BOTTOM = 42, 196, 6, 124  # within the template's view of 200 by 140
_PERIODS = 2, 10, 100, 500
_VARIATES = -1.0, 6.7  # at the left and the right edge
_MOST_DOTS = 150


class Chart(NamedTuple):
    title: str
    grid: str
    band: str
    curve: str
    dots: str
    periods: list[tuple[int, str]]  # the place and the text of each tick
    levels: list[tuple[int, str]]


@dataclass(frozen=True)
class Charts:
    """They are drawn only when the page is written."""

    each: Callable[[], Iterable[Chart]]
    caption: str


def chart(title: str, variates: Array, band: Array, record_variates: Array, record: Array) -> Chart:
    """Draw a band of levels against the Gumbel variate, with the record as dots."""
    essential = np.r_[band[1], record]
    low, high = essential.min(), essential.max()
    # A wide band would flatten the curve, so it may run off the edge.
    margin = (high - low) / 2 or 1.0
    low, high = max(band.min(initial=low), low - margin), min(band.max(initial=high), high + margin)
    high = high if high > low else low + 1

    def across(values: Any) -> Array:
        return np.interp(values, _VARIATES, (_LEFT, _RIGHT)).round(1)

    def up(values: Any) -> Array:
        return np.interp(values, (low, high), (_BOTTOM, _TOP)).round(1)

    def path(x: Array, y: Array, step: str = "{:g} {:g} ") -> str:
        return "".join(map(step.format, across(x), up(y)))

    levels = _ticks(low, high)
    columns, rows = across(period_variate(_PERIODS)).astype(int), up(levels).astype(int)
    lines = [f"M{x} {_TOP}V{_BOTTOM}" for x in columns] + [f"M{_LEFT} {y}H{_RIGHT}" for y in rows]
    return Chart(
        title,
        "".join(lines),
        "M" + path(np.r_[variates, variates[::-1]], np.r_[band[0], band[2, ::-1]]),
        "M" + path(variates, band[1]),
        path(record_variates[-_MOST_DOTS:], record[-_MOST_DOTS:], "M{:.0f} {:.0f}h0"),
        list(zip(columns, map(str, _PERIODS))),
        [(row, f"{level + 0.0:g}") for row, level in zip(rows, levels)],
    )


def _ticks(low: float, high: float) -> Array:
    """Return two to five round numbers between these."""
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * times for times in (1, 2, 5, 10) if (high - low) / unit / times <= 5)
    return step * np.arange(math.ceil(low / step), math.floor(high / step) + 1)
