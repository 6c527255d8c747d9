"""What a reader gives: values with their times, flags, units and station."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from bayesev.data.time.timeline import Timeline
from bayesev.data.units import renamed_units, same_units
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, plain
from bayesev.utils.spelling import option


class Request(NamedTuple):
    column: str | None = None
    date: str | None = None
    covariates: Sequence[str] = ()
    drop_codes: Sequence[str] = ()
    annual: bool = False  # the user's word that each value is a year's extreme
    units: str | None = None
    fixed: Sequence[str] = ()  # columns that describe the station


class Period(NamedTuple):
    """Years in which nothing passed a level, but for the values that are known."""

    first: int
    last: int
    level: float


class Peaks(NamedTuple):
    """The values are all the peaks over a threshold, in the times that were watched."""

    threshold: float
    watched: Array  # (spell, 2), in seconds


@dataclass
class Reading:
    values: Array  # NaN where missing, or left out
    times: Timeline | None
    quantity: str
    units: str | None = None
    station: str | None = None
    kind: str | None = None  # of file, if it is an agency's
    notes: list[Note] = field(default_factory=list)
    column: Callable[[str], Array] | None = None  # the file's others, by name
    bounds: Array | None = None  # (2, value), if the file gives each a lower and an upper one
    # For annual maxima: each is a mask over the values.
    at_most: Array | None = None  # the true value was no greater
    at_least: Array | None = None
    historic: Array | None = None  # known because it was large, and not as a year of the gauge
    unknown: Array | None = None  # left out, and its year was not a quiet one
    casual: Array | None = None  # values, or NaN, that were noted by chance and are left out
    periods: list[Period] = field(default_factory=list)
    start_month: int = 1  # of the agency's own years
    labelled_from: int | None = None  # the same, where the times are those years' numbers
    maxima: bool = False  # the agency says that these are maxima
    test_low_floods: bool = False  # as its agency does
    peaks: Peaks | None = None

    def express_in(self, units: str | None) -> None:
        """The user's units name the values, and turn an agency's tenths into wholes."""
        if (
            units
            and self.units
            and self.units.startswith("0.1 ")
            and same_units(self.units[4:], units)
        ):
            self.values = self.values / 10
            self.notes.append(info("converted", f"Converted from {self.units} to {units}."))
        else:
            self.notes += renamed_units(self.units, units)
        self.units = units or self.units


def without_failed(values: Array, failed: Array, times: Timeline) -> tuple[Array, list[Note]]:
    """Leave out what failed the agency's quality check, and name the furthest of it."""
    rows = np.flatnonzero(failed & (values == values))
    if not len(rows):
        return values, []
    rows = rows[np.argsort(-np.abs(values[rows] - np.nanmedian(values)), kind="stable")]
    named = listing((f"{plain(values[row])} on {times.name(row)}" for row in rows[:5]), 5)
    text = (
        f"Left out for failing the agency's quality check: {counted(len(rows), 'value')} "
        f"({named}{' and more' * (len(rows) > 5)})."
    )
    note = warning("failed_quality", text, count=len(rows), values=values[rows[:100]])
    return np.where(failed, np.nan, values), [note]


def choose(names: list[str], column: str | None) -> str:
    """The one that was asked for, in any case, or the only one."""
    found = [name for name in names if column is None or name.casefold() == column.casefold()]
    if len(found) == 1:
        return found[0]
    lead = f"there is no column {column!r}: " if column else ""
    raise InputError(f"{lead}choose the values with {option('column')}: {listing(names, 80)}")


def one_station(cells: Array) -> str:
    if (cells != cells[0]).any():
        stations = listing(dict.fromkeys(cells.tolist()))
        raise InputError(f"the file holds several stations, {stations}: keep the lines of one")
    return str(cells[0])
