"""Find the table among a file's rows, and read what the lines above it say."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.notes import Note, noted
from bayesev.data.time.text import is_date
from bayesev.io.text.cells import MISSING, NUMBER, RULE, Rows, valued

# Rows within which the table must start, and its footer.
_HEAD = 1000
_TAIL = 100
_NAMES_WEIGHT = 3  # a line of names parts the table from fewer rows of numbers than this
_FOOTER = re.compile(
    r"((grand )?totals?|sum|mean|average|median|max(imum)?|min(imum)?|count|source|notes?)\b",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    above: Array  # the rows of the preamble
    body: Array  # the rows of data
    columns: list[int]  # those that hold numbers or dates
    notes: list[Note]


def find_layout(rows: Rows) -> Layout:
    """Return the rows of the table, and those above it.

    The table is the longest run of rows whose numbers start in one column. It reaches up over any
    odd lines that its own kind outweigh, so that a slip in it is reported and cuts nothing off.
    """
    filled = rows.filled
    head = [rows.row(i) for i in filled[:_HEAD]]
    keys = [next((j for j, cell in enumerate(row) if valued(cell)), None) for row in head]
    runs = [
        list(run) for key, run in groupby(range(len(head)), keys.__getitem__) if key is not None
    ]
    run = max(reversed(runs), key=len, default=[])
    late = [head[i] for i in run[len(run) // 2 :]]
    columns = []
    for j in range(max(map(len, late), default=0)):
        present = [row[j] for row in late if j < len(row) and row[j].lower() not in MISSING]
        if sum(map(valued, present)) > len(present) / 2:
            columns.append(j)
    if not columns:
        raise InputError("found no rows of numbers")
    before = head[max(run[0] - 2, 0) : run[0]]
    if len(columns) > 2 and [_fit(row, columns[1:]) for row in before] == [1, 1]:
        columns = columns[1:]  # the first holds labels, of which only some are numbers
    fits = np.array([_fit(row, columns) for row in head[: run[-1] + 1]])
    start = int(np.cumsum(fits[::-1])[::-1].argmax())
    body, notes = _without_footer(rows, filled[start:], columns)
    if len(strays := np.flatnonzero(fits[:start] > 0)):
        line = rows.lines[filled[strays[-1]]]
        first = rows.lines[filled[start]]
        text = (
            f"The table starts on line {first}. Numbers above it, as on line {line}, were not read."
        )
        alike = len(head[strays[-1]][columns[0]]) == len(head[start][columns[0]])
        notes.insert(0, noted("line_left_out", text, is_grave=bool(alike), line=line))
    return Layout(filled[:start], body, columns, notes)


def _fit(row: list[str], columns: list[int]) -> int:
    """Return 1 for a row of the table's shape, 0 for one without values, and less for any other."""
    first, *others = cells = [row[j] if j < len(row) else "" for j in columns]
    if all(cell.lower() in MISSING for cell in cells):
        return 0 if first and not RULE.fullmatch(first) else -1
    if any(map(valued, others)) and (valued(first) or first.lower() in MISSING):
        return 1
    if valued(first) and (not others or NUMBER.fullmatch(first) or is_date(first)):
        return int(not others or any(others))
    return -_NAMES_WEIGHT if others and all(cells) and not any(map(valued, cells)) else -1


def _without_footer(rows: Rows, body: Array, columns: list[int]) -> tuple[Array, list[Note]]:
    """Drop closing rows that have no values, or a word in place of the first; note each."""
    notes: list[Note] = []
    for i in body[::-1][:_TAIL]:
        row = rows.row(i) + [""] * columns[-1]
        label = next((cell for cell in row if cell), "")
        blank = all(cell.lower() in MISSING for cell in row)
        # A row with a label keeps its place, so that a slip in its value is told.
        empty = not any(valued(row[j]) for j in columns) and not (columns[0] and row[columns[0]])
        worded = columns[0] == 0 < columns[-1] and row[0] and not re.search(r"\d", row[0])
        if blank or not (empty or worded or _FOOTER.match(label)):
            break
        text = f"Line {rows.lines[i]}, which starts with {label[:30]!r}, was left out."
        notes.insert(0, noted("line_left_out", text, line=rows.lines[i]))
    return body[: len(body) - len(notes)], notes


_UNIT = re.compile(
    r"[(\[].*[)\]]|units?|[mck]?m|in|ft|cfs|\S+/(min|[sdh])\w*|m3 ?s-1|(deg\w*|°) ?[cfkt]?|"
    r"[acfks%]|sec|days|hours|[hk]?pa|mb(ar)?|knots|kts?|mph|nmi|met(er|re)s|feet|inches",
    re.IGNORECASE,
)
_NO_UNIT = re.compile(
    r"(y+|mm|dd|hh|ss|[-/.: ])*|yr|mo|dy|hr|mn|year|month|utc|ts|rn", re.IGNORECASE
)
_GAP = r"(?:missing|null|no[ _]?data|fill[ _]?value|fehl(?:wert|end)|manquant)"
# Only what looks like a code: other numbers beside these words count the gaps, or date them.
_CODE = r"(?<![\w.-])(-\d+(?:[.,]\d+)?|9{2,}(?:[.,][09]+)?|\d(?:\.\d+)?e\+?\d\d)(?![\w%-]|\.\d)"
_DECLARED = re.compile(
    rf"{_GAP}[^\d\n]{{0,100}}?{_CODE}|{_CODE}[^\d\n]{{0,20}}{_GAP}|"
    r"(?:(?:null|fill|no_?data)[ _]?value|missing(?:_value|[ \w]* code))"
    r"[ \t:=;,]+(\d+(?:\.\d+)?) *$",
    re.IGNORECASE | re.MULTILINE,
)
_STATED_UNITS = re.compile(
    r"^\W*(?:units?(?: of measure)?|einheit|unité) *[:=][ :;]*(\S.{0,19}?) *$", re.I | re.M
)
_NAME_AND_UNITS = re.compile(r"^\W*\w+ \[([^]\n]+)\] ", re.M)  # as the KNMI Climate Explorer writes
_NUMBERED = re.compile(r"^\W*column (\d+)[ :=]+(\S.*?) *$", re.IGNORECASE | re.MULTILINE)


class Preamble:
    """The comments and other lines above a table, each as its cells."""

    def __init__(self, rows: Rows, above: Array, first_line: int) -> None:
        self._plain = [_trimmed(rows.row(i)) for i in above if not _is_ruled(rows.row(i))]
        self._comments = [_trimmed(row) for i, row in rows.comments.items() if i < first_line]
        self._spaced = rows.sep == " "
        text = "\n".join(" ".join(row) for row in (*self._comments, *self._plain))
        self.missing = list(dict.fromkeys("".join(groups) for groups in _DECLARED.findall(text)))
        self.numbered = {int(number) - 1: name for number, name in _NUMBERED.findall(text)}
        stated = _STATED_UNITS.findall(text) or [
            each for each in _NAME_AND_UNITS.findall(text) if _UNIT.fullmatch(each)
        ]
        self.units: str | None = stated[0] if len(stated) == 1 else None

    def header(self, first: list[str]) -> tuple[list[str], list[str]]:
        """Return the columns' names and their units. Either list is empty if no line gives them.

        `first` is the first row of data. A comment gives the names only if it is as wide.
        """
        lines = self._plain
        widths = (len(_trimmed(first)), len(first))
        if not lines or len(lines[-1]) == 1 < widths[0]:
            remarks = [row for row in self._comments[-3:] if len(row) in widths]
            lines = [row for row in remarks if not any(map(_is_value, row))] or lines
        if (
            len(lines) > 2
            and not lines[-1][0]
            and len(lines[-3]) in widths
            and _are_units(lines[-2])
        ):
            lines = lines[:-1]  # a logger's line of statistics, under the units
        if len(lines) < 2 or len(lines[-2]) < len(lines[-1]) or not _are_units(lines[-1]):
            return (lines[-1] if lines else []), []
        names, units = lines[-2:]
        if self._spaced and (blank := len(names) - len(units)):  # only times go without units
            units = [""] * blank + units if all(map(_NO_UNIT.fullmatch, names[:blank])) else []
        return names, [re.sub(r"^[(\[](.*)[)\]]$|^-$", r"\1", cell) for cell in units]


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or is_date(cell))


def _is_ruled(row: list[str]) -> bool:
    return all(RULE.fullmatch(cell) for cell in row if cell)


def _are_units(row: list[str]) -> bool:
    """Say whether most cells are units, of those that are not blank or the format of a time."""
    cells = [cell for cell in row if not _NO_UNIT.fullmatch(cell)]
    return not cells or 2 * sum(bool(_UNIT.fullmatch(cell)) for cell in cells) > len(cells)


def _trimmed(row: list[str]) -> list[str]:
    """Return a row without its trailing empty cells."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]
