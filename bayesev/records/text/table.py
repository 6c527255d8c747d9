"""A user's table: its columns by name, as numbers or as times."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from bayesev.digits import counted, listing, plain
from bayesev.errors import InputError
from bayesev.extremes.screening.codes import find_code
from bayesev.records.text.cells import read_cells
from bayesev.records.text.dates import CLOCK, DATE, parse_times
from bayesev.records.text.layout import split_header
from bayesev.records.text.numbers import MISSING, STARTS_AS_NUMBER, parse_numbers
from bayesev.results.notes import Note

_TIME_NAME = re.compile(
    r"(.*[\W_])?(years?|yr|wy|date|time|datetime|timestamp|jahr|année|año|datum|fecha)([\W_].*)?|\w*year",
    re.IGNORECASE,
)
_PART_NAMES = {"month": "month|mon|mo", "day": "day|dy", "hour": "hour|hr", "minute": "minute"}


@dataclass(frozen=True)
class Format:
    """What a user can say about a file. Whatever is None is worked out, or asked for."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    cells: pd.DataFrame  # text, by line number
    form: Format
    sep: str
    source: str
    notes: list[Note]

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str) -> str:
        """The column of that name, in any case, or at that position from 1."""
        for key in (str, lambda text: re.sub(r"[\W_]+", "", text).casefold()):
            if len(found := [column for column in self.names if key(column) == key(name)]) == 1:
                return found[0]
        if name.isdecimal() and 1 <= int(name) <= len(self.names):
            return self.names[int(name) - 1]
        raise InputError(f"there is no column {name!r}: there are {listing(self.names, 80)}")

    def _mostly(self, name: str, test: Callable[[str], Any]) -> bool:
        sample = self.cells[name].iloc[:: max(len(self.cells) // 2000, 1)]
        present = [
            cell for cell in sample if cell.lower() not in MISSING and cell not in self.form.missing
        ]
        return sum(bool(test(cell)) for cell in present) > len(present) / 2

    @cached_property
    def numeric(self) -> list[str]:
        timed = [
            name
            for name in self.names
            if self._mostly(name, lambda cell: DATE.fullmatch(cell) or CLOCK.fullmatch(cell))
        ]
        return [
            name
            for name in self.names
            if name not in timed and self._mostly(name, STARTS_AS_NUMBER.match)
        ]

    def numbers(self, name: str) -> pd.Series:
        return parse_numbers(self.cells[name], self.form.decimal, self.form.missing, self.sep)

    def measurements(self, name: str) -> pd.Series:
        """`numbers`, of a raw series, refusing codes for missing data."""
        values = self.numbers(name)
        if (code := find_code(values.to_numpy())) is not None:
            lines = values.index[values == code]
            raise InputError(
                f"{name} has {plain(code)} on {counted(len(lines), 'line')}, "
                f"first on line {lines[0]}, "
                f"which looks like a code for missing data: say so with --missing={plain(code)}"
            )
        return values

    def time_columns(self, chosen: str | None, values: str | None) -> list[str]:
        """The column of dates or years, then any that give its months, days or hours."""
        names = [name for name in self.names if name != values]
        dated = [name for name in names if self._mostly(name, DATE.fullmatch)]
        named = [
            name
            for name in names
            if _TIME_NAME.fullmatch(name) and self._mostly(name, re.compile(r"\d[^:]*$").match)
        ]
        others = len(self.names) > 1
        years = [name for name in names[:2] if others and _looks_like_years(self.cells[name])]
        found = (
            [self.find(chosen)]
            if chosen
            else dated
            or sorted(
                named, key=lambda name: not self._mostly(name, re.compile(r"[12]\d{3}").match)
            )
            or years
        )
        if not found:
            return []
        parts = [
            name
            for pattern in _PART_NAMES.values()
            for name in names
            if re.fullmatch(pattern, name, re.IGNORECASE)
        ]
        return [found[0], *parts, *(name for name in names if self._mostly(name, CLOCK.fullmatch))]

    def times(self, columns: list[str]) -> pd.Series:
        """Years, or times if the columns give more."""
        times = parse_times(self.cells[columns[0]], self.form.date_order)
        parts = {
            part: self.numbers(name)
            for part, pattern in _PART_NAMES.items()
            for name in columns[1:]
            if re.fullmatch(pattern, name, re.IGNORECASE)
        }
        if times.dtype.kind == "i" and "month" in parts:
            days = pd.DataFrame(
                {"year": times, "month": parts["month"], "day": parts.get("day", 1)}
            )
            times = pd.to_datetime(days, errors="coerce")
        if times.dtype.kind == "M" and (times == times.dt.normalize()).all():
            for name in columns[1:]:
                if self._mostly(name, CLOCK.fullmatch):
                    clock = pd.to_datetime(
                        "2000-01-01 "
                        + self.cells[name].replace("", "0:00").str.replace("^24", "00", regex=True),
                        format="mixed",
                        errors="coerce",
                    )
                    times += clock - clock.dt.normalize()
            for part in {"hour", "minute"} & set(parts):
                times += pd.to_timedelta(parts[part], unit=part)
        if times.isna().any():
            raise InputError(
                f"{listing(columns)} on line {times.isna().idxmax()} do not make a date"
            )
        return times


def _looks_like_years(cells: pd.Series) -> bool:
    """Measurements may lie between 1000 and 2200, but not in order and nearly without gaps."""
    years = pd.to_numeric(
        cells.head(500).where(cells.head(500).str.fullmatch(r"[12]\d{3}(\.0*)?"))
    ).dropna()
    ordered = years.is_monotonic_increasing or years.is_monotonic_decreasing
    return (
        len(years) >= 0.9 * len(cells.head(500))
        and years.max() < 2400
        and (
            (ordered and years.diff().abs().median() <= 1)
            or years.max() - years.min() < 1.2 * years.nunique()
        )
    )


def read_table(path: Path, form: Format) -> Table:
    cells, sep = read_cells(path, form.sep, form.decimal, form.encoding, form.sheet)
    header, body, notes = split_header(cells)
    filled = (body != "").any()
    width = int(filled[filled].index.max()) + 1 if filled.any() else 0
    first = body.iloc[:, 0]
    timed = len(body) > 0 and bool(DATE.fullmatch(first.iloc[0]) or _looks_like_years(first))
    if header and len(header) == width - 1 and list(first.head(3)) == ["1", "2", "3"]:
        header = ["", *header]  # R leaves its row names without a name
    if header and ((len(header) == 1 < width and timed) or (sep == " " and len(header) > width)):
        header = None  # a title
    # Whole numbers beside a comma, with no header or year to vouch for two columns.
    split = sep == "," and not timed and not form.sep and not (header and len(header) >= width)
    if (
        split
        and width > 1
        and body.iloc[:200, 1].str.fullmatch(r"\d*").all()
        and first.head(200).str.fullmatch(r"-?[\d.]+").all()
    ):
        raise InputError(
            "this could be several columns, or one whose numbers hold commas: give --sep comma for "
            "columns, --decimal , for decimal commas, or --sep semicolon --decimal . for thousands"
        )
    if header and len(header) < width and (body.iloc[:, len(header)].str.match(r"\d")).any():
        line = body.iloc[:, len(header)].str.match(r"\d").idxmax()
        raise InputError(
            f"line {line} has more cells than the header has names, as when numbers hold the "
            "separator: quote them, or give --sep"
        )
    given = [*(header or []), *[""] * body.shape[1]][: body.shape[1]]
    names = [" ".join(name.split()) or f"column{i + 1}" for i, name in enumerate(given)]
    names = [f"{name} ({i + 1})" if names.count(name) > 1 else name for i, name in enumerate(names)]
    body = body.set_axis(names, axis=1).loc[
        :, [bool(has or name) for has, name in zip(filled, given)]
    ]
    return Table(body, form, sep, f"Read {counted(len(body), 'row')} from {path.name}.", notes)
