"""Find a table among a file's rows, and account for every line."""

import re
from typing import NamedTuple

import numpy as np

from bayesev.data.time.text import is_date
from bayesev.io.text.numbers import MISSING, NUMBER, STARTS_AS_NUMBER
from bayesev.io.text.rows import Rows
from bayesev.results.notes import Note, info
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import either

_HEAD, _TAIL = 1000, 20  # rows within which the table must start, and its footer
_RULE = re.compile(r"[-=_*+:|\s]{3,}|\d+[sdn]")  # a ruled line, or the formats in a USGS file
_UNIT = re.compile(
    r"|-|[(\[].*[)\]]|units?|(yyyy|mm|dd|[-/. ])+|yr|a|"
    r"[mck]?m|in|ft|cfs|m\S?3/s|m³/s|(deg|°) ?[cf]|[cfk%]",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"-?\d+(\.\d*)?")
_PANDAS_HEADERS = (["", "0"], ["", "0", "1"])  # over an index, and columns without names
_FOOTER = re.compile(
    r"((grand )?totals?|sum|mean|average|median|max(imum)?|min(imum)?|count|source|notes?)\b",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    header: list[str] | None
    body: Array  # the rows of data
    notes: list[Note]


def valued(cell: str) -> bool:
    """Say whether a cell looks like a number or a date."""
    return bool(STARTS_AS_NUMBER.match(cell) or is_date(cell)) and not _RULE.fullmatch(cell)


def _trimmed(row: list[str]) -> list[str]:
    """Drop a row's trailing empty cells."""
    return row[: max((i + 1 for i, cell in enumerate(row) if cell), default=0)]


def find_layout(rows: Rows, has_header: bool | None) -> Layout:
    """Find the header and the rows of data, between any title and any footer."""
    body = rows.filled
    head = [_trimmed(rows.row(i)) for i in body[:_HEAD]]
    late = head[len(head) // 2 :]
    columns = []
    for j in range(max(map(len, late), default=0)):
        present = [row[j] for row in late if j < len(row) and row[j].lower() not in MISSING]
        if sum(map(valued, present)) > len(present) / 2:
            columns.append(j)

    def is_data(row: list[str]) -> bool:
        first, *others = [row[j] if j < len(row) else "" for j in columns]
        if first.lower() in MISSING:
            return any(map(valued, others)) if others else bool(first)
        whole = NUMBER.fullmatch(first) or is_date(first)
        return valued(first) and bool(whole or not others or any(map(valued, others)))

    start = next((i for i, row in enumerate(head) if columns and is_data(row)), None)
    if start is None:
        raise InputError("found no rows of numbers")
    above = [i for i in range(start) if not all(_RULE.fullmatch(cell) for cell in head[i] if cell)]
    if len(above) > 1 and len(head[above[-2]]) >= len(last := head[above[-1]]):
        if all(map(_UNIT.fullmatch, last)):
            above.pop()
        elif any(valued(last[j]) for j in columns if j < len(last)) and not has_header:
            start = above.pop()  # not a header, but a first row with a slip in it
    header = head[above[-1]] if above else None
    remarks = [words for line, words in rows.comments.items() if line < rows.lines[body[start]]]
    widths = len(head[start]), rows.widths[body[start]]
    if header is None or len(header) == 1 < widths[0]:
        header = next(
            (_trimmed(w) for w in remarks[-3:][::-1] if len(_trimmed(w)) in widths), header
        )
    if header is None and (has_header or head[start] in _PANDAS_HEADERS):
        header = head[start]
        start = start + 1
    elif header is None and has_header is None and _may_be_a_header(head[start:], columns):
        raise InputError(
            f"line {rows.lines[body[start]]} could be a header or a row of data: say which, with "
            + either("header=True or header=False", "--header or --no-header")
        )
    return Layout(header, *_without_footer(rows, body[start:], columns))


def _may_be_a_header(rows: list[list[str]], columns: list[int]) -> bool:
    """Say whether the first row is unlike all under it, as a gauge's number or pandas' 0 is."""
    first = rows[0][-1]
    last = columns[-1]
    under = [row[last] for row in rows[1:] if len(row) > last and _PLAIN.fullmatch(row[last])]
    if len(under) < 4 or not first.isdigit() or len(columns) > 1:
        return False
    if first.startswith("0") and not any(re.fullmatch(r"0\d*(\.0*)?", cell) for cell in under):
        return True
    values = np.array(under, float)
    return bool(abs(float(first) - np.median(values)) > 1.5 * np.ptp(values))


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
