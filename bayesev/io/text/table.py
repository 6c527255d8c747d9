"""A user's table: its columns by name, as text or as numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import CLOCK, Complain, is_date, parse_times
from bayesev.data.time.timeline import Timeline
from bayesev.data.units import units_in
from bayesev.io.text.cells import (
    MISSING,
    NUMBER,
    STARTS_AS_NUMBER,
    Rows,
    parse_numbers,
    split_sheet,
    split_text,
    valued,
)
from bayesev.io.text.layout import Layout, Preamble, find_layout

_HEAD, _TAIL, _PADDED = map(re.compile, (r"-?(0|[1-9]\d*)(\.\d{3})*", r"\d+(\.\d+)?", r"0\d"))
_LAST_YEAR = 2400  # at which a scenario starts
_SAMPLE = 500  # rows, evenly spread, by which a column's kind is judged
_FEWEST_FOR_A_SUM = 4  # rows, with fewer of which the last may be their sum by chance


@dataclass(frozen=True)
class Format:
    """What a user can say about a file. Whatever is None is worked out, or asked for."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()
    header: bool | None = None

    @classmethod
    def of(cls, missing: Any = (), **others: Any) -> "Format":
        """Make a format from a user's arguments, in which `missing` may be one code or several."""
        return cls(missing=[str(code) for code in np.atleast_1d(missing)], **others)


@dataclass(frozen=True)
class Table:
    """Named columns, of which `body` lists the rows that count."""

    rows: Any  # the `Rows` of a file, or the columns of a `FrameTable`
    body: Array
    columns: dict[str, int]
    headed: bool
    form: Format
    notes: list[Note] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)  # as the preamble says; "" stands for all
    # What only a pandas or xarray object has. Times and labels are those of all its rows.
    stated_times: Timeline | None = None
    labels: pd.Index | None = None
    labelling: Sequence[str] = ()  # the columns that came from an index, and are never values
    attrs: Mapping[Any, Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.body)

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @cached_property
    def lines(self) -> Array:
        return self.rows.lines[self.body] if isinstance(self.rows, Rows) else np.arange(len(self))

    def at(self, row: int) -> str:
        """Return the words that locate a row in a message."""
        return f"line {self.lines[row]}"

    def located(self, times: Timeline) -> Timeline:
        """Return the times of the rows, with their lines for messages."""
        return replace(times, lines=self.lines)

    def heading(self, name: str) -> Any:
        """Return a column's name as its source has it, which in Python need not be text."""
        return name

    def find(self, name: str) -> str:
        """Return the column of that name, in any case, or at that position from 1."""
        for key in (str, lambda text: re.sub(r"[\W_]+", "", text).casefold()):
            if len(matches := [column for column in self.names if key(column) == key(name)]) == 1:
                return matches[0]
        if at_place := [column for column, j in self.columns.items() if str(j + 1) == name]:
            return at_place[0]
        raise InputError(f"there is no column {name!r}: there are {listing(self.names, 80)}")

    def units_of(self, name: str) -> str | None:
        """Return a column's units, by the lines above the table or else by its name."""
        return self.units.get(name) or units_in(name)

    def take(self, rows: Array | slice | list[int]) -> Self:
        return replace(self, body=self.body[rows])

    def text(self, name: str) -> Array:
        return self.rows.column(self.columns[name], self.body)

    def cells(self, name: str) -> Array:
        """Return a column of labels, such as stations, in the type that its source has."""
        return np.array(self.text(name).tolist())

    def first_row(self) -> list[str]:
        """Return all the cells of the first row, even those of columns that are nearly empty."""
        return list(self.rows.row(self.body[0]))

    def _compact(self, name: str) -> Array:
        return self.rows.compact(self.columns[name], self.body)

    def sample(self, name: str) -> list[str]:
        """Return some of the cells that are not missing, in order."""
        cells = self.take(slice(None, None, len(self) // _SAMPLE + 1)).text(name)
        return [
            cell
            for cell in cells.tolist()
            if cell.lower() not in MISSING and cell not in self.form.missing
        ]

    def mostly(self, name: str, test: Callable[[str], Any]) -> bool:
        """Say whether most of a column's cells pass the test."""
        return 2 * sum(map(bool, map(test, present := self.sample(name)))) > len(present)

    def is_constant(self, name: str) -> bool:
        return len(self) > 1 and len(set(self.sample(name))) == 1

    def is_dated(self, name: str) -> bool:
        """Say whether a column can only hold times, and not numbers."""
        return self.mostly(name, is_date)

    @property
    def sep(self) -> str:
        return str(self.rows.sep)

    @cached_property
    def numeric(self) -> list[str]:
        """Return the names of the columns that mostly hold numbers."""

        def is_number(cell: str) -> bool:
            return bool(STARTS_AS_NUMBER.match(cell) and not (is_date(cell) or CLOCK.match(cell)))

        return [name for name in self.names if self.mostly(name, is_number)]

    def blame(self, name: str) -> Complain:
        """Return a function that makes an error which names a cell of this column."""

        def complain(row: int, problem: str) -> InputError:
            cell = str(self.take([row]).text(name)[0])
            return InputError(f"{cell[:40]!r} in {name} on {self.at(row)} {problem}")

        return complain

    def numbers(self, name: str) -> Array:
        return parse_numbers(
            self._compact(name), self.form.decimal, self.form.missing, self.sep, self.blame(name)
        )

    def column(self, name: str) -> Array:
        """Return the numbers in the column that a user means by this name."""
        return self.numbers(self.find(name))

    def times(self, name: str) -> Timeline:
        """Read a column as times."""
        times = parse_times(self._compact(name), self.form.date_order, self.blame(name))
        numbered = times.grain == "year" and not YEAR_NAME.fullmatch(name)
        if numbered and len(times) and (years := times.years()).min() > _LAST_YEAR:
            raise self.blame(name)(
                int(years.argmin()),
                "may be a spreadsheet's number for a day: format the column as dates or, if these "
                "are years, call it year",
            )
        return self.located(times)

    def respelled(self, case: Callable[[str], str]) -> Self:
        """Rename the columns as an agency writes them, whatever a user's program made of them."""
        columns = {case(name).replace(" ", "_"): j for name, j in self.columns.items()}
        return replace(self, columns=columns)

    def require_rectangle(self) -> None:
        """Refuse a row whose length would shift a number. Words at its end may come and go."""
        widths = self.rows.widths[self.body]
        full = max(self.columns.values()) + 1
        needed = max((self.columns[name] + 1 for name in self.numeric), default=1)
        longer = np.flatnonzero(widths > full)
        spilled = longer[self.rows.column(full, self.body[longer]) != ""]  # not notes beside it
        for row in np.union1d(spilled, np.flatnonzero(widths < needed)):
            cells = self.rows.row(self.body[row])
            if any(map(valued, cells[full:])):
                shape = "more cells than the header has names, as when a number holds the separator"
            elif len(cells) < needed and not (len(cells) == 1 and _is_time(cells[0])):
                shape = "fewer cells than the others, as when a blank one is not marked"
            else:
                continue
            raise InputError(
                f"line {self.lines[row]} has {shape}: correct it, or give {option('sep')}"
                + f". If the line above it is no header, give {option('header', False)}"
                * int(row == 0)
            )

    def require_whole(self, name: str, timing: Sequence[str] = ()) -> None:
        """Refuse a column that its neighbour may complete, as 68 and 050 do in 68,050."""
        if self.sep not in (",", " ") or self.form.sep:
            return
        for left, right in pairwise(self.names):
            if name not in (left, right) or left in timing or right in timing:
                continue
            heads = self.sample(left)
            tails = self.sample(right)
            if not (all(map(_HEAD.fullmatch, heads)) and all(map(_TAIL.fullmatch, tails))):
                continue
            padded = any(map(_PADDED.match, tails)) and len(set(tails)) > 2 and len(set(heads)) > 2
            # With no header, nothing vouches for two columns.
            if padded or (not self.headed and self.sep == "," and left == self.names[0]):
                raise InputError(
                    f"{left} and {right} could be two columns, or one whose numbers hold the "
                    f"separator, from line {self.lines[0]} on: quote such numbers or give "
                    f"{option('decimal', ',')}; for two columns, give {option('sep')}"
                )

    def require_no_total(self, columns: list[Array]) -> None:
        """Refuse a last row that is the sum or the mean of the others, whatever its label."""
        values = np.nan_to_num(np.column_stack(columns))
        summed = np.allclose(values[:-1].sum(axis=0), values[-1], 1e-4, 0) and values[-1].any()
        if summed and np.count_nonzero(values.any(axis=1)) >= _FEWEST_FOR_A_SUM:
            raise InputError(f"{self.at(-1)} is the sum of those above it: remove it")
        apart = (
            len(self) > _FEWEST_FOR_A_SUM
            and np.diff(self.lines[-2:]) > 1 == np.diff(self.lines[:-1]).max()
        )
        if apart and np.allclose(values[:-1].mean(axis=0), values[-1], 2e-3, 0):
            raise InputError(f"{self.at(-1)} is the mean of those above it: remove it")


def _is_time(cell: str) -> bool:
    return is_date(cell) or bool(re.fullmatch(r"[12]\d{3}(\d{2}|\d{4})?", cell))


def are_years(numbers: list[int]) -> bool:
    """Say whether numbers run through five or more years in order, with few left out."""
    steps = np.diff(numbers)
    is_run = len(steps) >= 4 and np.median(np.abs(steps)) == 1 and len(set(np.sign(steps))) == 1
    return bool(is_run and min(numbers) >= 1600 and max(numbers) <= _LAST_YEAR)


def read_table(content: str | bytes, form: Format) -> Table:
    """Find the table in a file's content, and name its columns."""
    if isinstance(content, bytes):
        rows = split_sheet(content, form.sheet)
    else:
        rows = split_text(content, form.sep, form.decimal)
    layout = find_layout(rows)
    above = layout.above
    body = layout.body
    if len(above) > 1 and not form.header and _has_slip(rows, layout):
        above, body = above[:-1], np.r_[above[-1], body]
    if not len(body):
        raise InputError("found no rows of numbers")
    preamble = Preamble(rows, above, rows.lines[body[0]])
    first = rows.row(body[0])
    header, units = ([], []) if form.header is False else preamble.header(first)
    if not header and len(body) > 1 and _starts_with_header(rows, layout, form.header):
        header = first
        body = body[1:]
    sample = [rows.row(i) for i in body[:: len(body) // _SAMPLE + 1]]
    shares = [np.mean([*map(bool, cells)]) for cells in zip_longest(*sample)]
    usual = int(np.median([len(row) for row in sample]))
    filled = max((j + 1 for j in range(usual) if shares[j]), default=1)
    if header and len(header) == filled - 1 and list(rows.column(0, body[:3])) == ["1", "2", "3"]:
        # R leaves its row names without a name.
        header = ["", *header]
        units = []
    if (len(header) == 1 < filled and _is_time(first[0])) or (
        rows.sep == " " and len(header) > len(shares)
    ):
        # A title.
        header = []
        units = []
    headings = header or [preamble.numbered.get(j, "") for j in range(filled)]
    names = [" ".join(name.split()) or f"column{j + 1}" for j, name in enumerate(headings)]
    columns: dict[str, int] = {}
    for j, name in enumerate(names):
        if headings[j] or any(shares[j : j + 1]):
            columns[f"{name} ({j + 1})" if names.count(name) > 1 else name] = j
        elif columns and max(shares[j:], default=0) < 0.5:
            break  # an empty column parts the table from remarks beside it
    notes = layout.notes
    if preamble.missing:
        text = f"Took {listing(preamble.missing)} for missing values, as the file says."
        notes = [*notes, noted("declared_missing", text)]
    form = replace(form, missing=[*form.missing, *preamble.missing])
    stated = {name: units[j] for name, j in columns.items() if any(units[j : j + 1])}
    if preamble.units:  # in a narrow table they can only be the values'
        stated = (
            dict.fromkeys(columns if len(layout.columns) <= 2 else [""], preamble.units) | stated
        )
    return Table(rows, body, columns, bool(header), form, notes, stated)


def _has_slip(rows: Rows, layout: Layout) -> bool:
    """Say whether the line above the table is no header, but a first row with a slip in it."""
    before, last = (rows.row(i) for i in layout.above[-2:])
    numbers = any(NUMBER.fullmatch(last[j]) for j in layout.columns if j < len(last))
    return (
        numbers and sum(map(bool, before)) >= sum(map(bool, last)) and not any(map(valued, before))
    )


def _starts_with_header(rows: Rows, layout: Layout, answer: bool | None) -> bool:
    """Say whether the first row of numbers is a header. Ask if it is unlike all under it."""
    first = rows.row(layout.body[0])
    last = layout.columns[-1]
    if answer or first in (["", "0"], ["", "0", "1"]):  # pandas', over columns without names
        return True
    if answer is None and are_years([int(cell) for cell in first if re.fullmatch(r"\d{4}", cell)]):
        return True
    if answer is None and len(layout.columns) == 1 and first[-1].isdigit():
        cells = rows.column(last, layout.body[1:_SAMPLE]).tolist()
        under = np.array([cell for cell in cells if re.fullmatch(r"-?\d+(\.\d*)?", cell)], float)
        padded = first[-1][0] == "0" and not any(re.fullmatch(r"0\d*(\.0*)?", c) for c in cells)
        if len(under) > 3 and (
            padded or abs(float(first[-1]) - np.median(under)) > 1.5 * np.ptp(under)
        ):
            raise InputError(
                f"line {rows.lines[layout.body[0]]} could be a header or a row of data: say which, "
                "with " + either("header=True or header=False", "--header or --no-header")
            )
    return False
