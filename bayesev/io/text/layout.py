"""Find the table among a file's rows: the long run of them that share a shape."""

import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from bayesev.data.time.text import is_date
from bayesev.io.text.numbers import MISSING, NUMBER, RULE, valued
from bayesev.io.text.rows import Rows
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError

_HEAD, _TAIL = 1000, 100  # rows within which the table must start, and its footer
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
        line, first = rows.lines[filled[strays[-1]]], rows.lines[filled[start]]
        text = (
            f"The table starts on line {first}. Numbers above it, as on line {line}, were not read."
        )
        alike = len(head[strays[-1]][columns[0]]) == len(head[start][columns[0]])
        notes.insert(0, (warning if alike else info)("line_left_out", text, line=line))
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
        notes.insert(0, info("line_left_out", text, line=rows.lines[i]))
    return body[: len(body) - len(notes)], notes
