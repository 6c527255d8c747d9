"""What a user asks of a table or file, and the steps that its readers share."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing, plain
from bayesev.core.notes import Note, warning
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
    where: Sequence[Condition] = ()

    @property
    def settled(self) -> list[str]:
        """Return the columns of which the user has named the values to keep."""
        return [each.column for each in self.where if each.relation == "=" and not each.is_on_years]

    units: str | None = None  # the user's word, which spares a warning that they are unknown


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
    note = warning("failed_quality", text, count=len(rows), values=values[rows[:100]])
    return np.where(failed, np.nan, values), (note,)


def choose(names: list[str], column: str | None, role: str | None = None) -> str:
    """The column that was asked for, in any case, or the only one. By default it is the values'."""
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


@dataclass(frozen=True)
class Frame:
    """A DataFrame with the methods of `selection.Columns`. Named levels of its index count too."""

    data: pd.DataFrame

    def __len__(self) -> int:
        return len(self.data)

    @property
    def names(self) -> list[str]:
        levels = [name for name in self.data.index.names if name is not None]
        return list(dict.fromkeys(map(str, [*self.data.columns, *levels])))

    def find(self, name: str) -> str:
        return name if name in self.names else choose(self.names, name, "the condition")

    def _column(self, name: str) -> pd.Series:
        if name in (names := list(map(str, self.data.columns))):
            return self.data.iloc[:, names.index(name)]
        return pd.Series(self.data.index.get_level_values(name))

    def numbers(self, name: str) -> Array:
        return as_floats(self._column(name), name)

    def text(self, name: str) -> Array:
        """Return the cells as a file would have them, with blanks for the missing."""
        column = self._column(name)
        if column.dtype == object:  # its cells may be lists, which have no hash
            column = column.map(str, na_action="ignore")
        codes, distinct = pd.factorize(column)
        return np.array([*(str(cell).removesuffix(".0") for cell in distinct), ""], object)[codes]

    def take(self, rows: Array) -> "Frame":
        return Frame(self.data.iloc[rows])
