"""What a user asks of a table or file, and the steps that its readers share."""

import re
from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing, plain
from bayesev.core.notes import Note, noted
from bayesev.data.record import Record
from bayesev.data.time.timeline import Timeline
from bayesev.io.selection import Condition

NOT_VALUES = re.compile(
    r"(.*[\W_])?(codes?|cd|flags?|quality|qc|id|station|site|attributes|lat|lon|latitude|longitude"
    r"|time|date)",
    re.IGNORECASE,
)
MEMBER_NAME = re.compile(
    r"(ensemble[\W_]?)?member([\W_]?id)?|ensemble|ens|reali[sz]ation|run|simulation", re.IGNORECASE
)

SITE = re.compile(
    r"(station|site|gauge|gage|stn|sta)([\W_]?(id|no|number|code|name))?|id|name", re.I
)


class Request(NamedTuple):
    column: str | None = None
    date: str | None = None
    covariates: Sequence[str] = ()
    drop_codes: Sequence[str] = ()
    annual: bool = False  # the user's word that each value is a year's extreme
    member: str | None = None  # the column or dimension of an ensemble's members
    ranked: bool = False  # several columns may be each year's largest events
    fixed: Sequence[str] = ()  # columns that describe the station
    absent: str | None = None  # "zero" if blank cells are zeros
    units: str | None = None  # the user's word, which overrules any guess
    where: Sequence[Condition] = ()
    events: Sequence[list[Condition]] = ()  # an event meets one condition of each list

    @property
    def settled(self) -> list[str]:
        """Return the columns of which the user has named the values to keep."""
        named = [each for each in self.where if each.relation == "=" and not each.is_on_years]
        return [each.column for each in chain(named, *self.events)]


def without_failed(values: Array, failed: Array, times: Timeline) -> tuple[Array, tuple[Note, ...]]:
    """Leave out what failed the agency's quality check, and name the furthest of it."""
    rows = np.flatnonzero(failed & ~np.isnan(values))
    if not len(rows):
        return values, ()
    rows = rows[np.argsort(-np.abs(values[rows] - np.nanmedian(values)), kind="stable")]
    named = listing((f"{plain(values[row])} on {times.name(row)}" for row in rows[:5]), 5)
    text = (
        f"Left out for failing the agency's quality check: {counted(len(rows), 'value')} "
        f"({named}{' and more' if len(rows) > 5 else ''})."
    )
    note = noted("failed_quality", text, is_grave=True, count=len(rows), values=values[rows[:100]])
    return np.where(failed, np.nan, values), (note,)


def choose(names: list[str], column: str | None, role: str | None = None) -> str:
    """Return the column that was asked for, in any case, or the only one.

    By default it is the values'.
    """
    matches = [name for name in names if column is None or name.casefold() == column.casefold()]
    if len(matches) == 1:
        return matches[0]
    if role is not None:
        raise InputError(
            f"there is no column {column!r} for {role}: there are {listing(names, 80) or 'none'}"
        )
    lead = f"there is no column {column!r}: " if column else ""
    raise InputError(f"{lead}choose the values with {option('column')}: {listing(names, 80)}")


def one_station(cells: Array) -> str:
    if (cells != cells[0]).any():
        stations = listing(dict.fromkeys(cells.tolist()))
        raise InputError(
            f"the file holds several stations, {stations}: keep the lines of one, as with "
            f"{option('where')} COLUMN={cells[0]}, for the name or the position of their column"
        )
    return str(cells[0])


def are_multiples(values: Array, step: float) -> bool:
    """Say whether all the values that are present are whole multiples of the step."""
    steps = values[~np.isnan(values)] / step
    return bool(np.allclose(steps, steps.round(), 0, 1e-3))


def with_unknown_units(record: Record, reason: str, request: Request) -> Record:
    """Return the record without units, and with a warning unless the user names them."""
    record = record.described(units=None)
    if request.units:
        return record
    text = f"The units of {record.quantity} are unknown: {reason}."
    return record.adding([noted("units_unknown", text, f"Give {option('units')}.")])


def with_checked_tenths(record: Record, request: Request) -> Record:
    """Return the record, without its units if they are tenths and its values have decimals."""
    if not (record.units or "").startswith("0.1 ") or are_multiples(record.values, 1):
        return record
    reason = f"the agency gives whole numbers of {record.units}, and these have decimals"
    return with_unknown_units(record, reason, request)
