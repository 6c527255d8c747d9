"""Find the header and the rows of data among a file's cells."""

import re

import pandas as pd

from bayesev.errors import InputError
from bayesev.records.text.cells import HEAD
from bayesev.records.text.dates import DATE
from bayesev.records.text.numbers import MISSING, NUMBER, STARTS_AS_NUMBER
from bayesev.results.notes import Note, info

_RULE = re.compile(r"[-=_*+:|\s]{3,}|\d+[sdn]")  # a ruled line, or the formats in a USGS file
_UNIT = re.compile(
    r"|-|[(\[].*[)\]]|units?|(yyyy|mm|dd|[-/. ])+|yr|a|"
    r"[mck]?m|in|ft|cfs|m\S?3/s|m³/s|(deg|°) ?[cf]|[cfk%]",
    re.IGNORECASE,
)
_FOOTER = re.compile(
    r"(grand )?total|sum\b|mean|average|median|max|min|count|source|note", re.IGNORECASE
)


def _valued(cell: str) -> bool:
    return bool(STARTS_AS_NUMBER.match(cell) or DATE.match(cell)) and not _RULE.fullmatch(cell)


def _width(row: list[str]) -> int:
    return max((i + 1 for i, cell in enumerate(row) if cell), default=0)


def split_header(cells: pd.DataFrame) -> tuple[list[str] | None, pd.DataFrame, list[Note]]:
    """The header if there is one, the data, and notes on lines left out at the end."""
    comments = cells.attrs.pop("comments", {})
    cells = cells.apply(lambda column: column.str.strip())
    cells = cells[(cells != "").any(axis=1)]
    rows = dict(zip(cells.index, cells.head(HEAD).to_numpy().tolist()))
    late = list(rows.values())[len(rows) // 2 :]
    columns = []
    for i in range(cells.shape[1]):
        present = [row[i] for row in late if row[i].lower() not in MISSING]
        if sum(map(_valued, present)) > len(present) / 2:
            columns.append(i)
    if not columns:
        raise InputError("found no rows of numbers")

    def is_data(row: list[str]) -> bool:
        first, others = row[columns[0]], [row[i] for i in columns[1:]]
        if first.lower() in MISSING:
            return any(map(_valued, others)) if others else bool(first)
        whole = NUMBER.fullmatch(first) or DATE.fullmatch(first)
        return _valued(first) and bool(whole or not others or any(map(_valued, others)))

    start = next((line for line, row in rows.items() if is_data(row)), None)
    if start is None:
        raise InputError("found no rows of numbers")
    above = {
        line: row
        for line, row in rows.items()
        if line < start and not all(_RULE.fullmatch(c) for c in row if c)
    }
    lines = list(above)
    if (
        len(lines) > 1
        and all(map(_UNIT.fullmatch, above[lines[-1]]))
        and _width(above[lines[-2]]) >= _width(above[lines[-1]])
    ):
        lines.pop()
    elif (
        len(lines) > 1
        and any(_valued(above[lines[-1]][i]) for i in columns)
        and _width(above[lines[-2]]) > columns[-1]
    ):
        start = lines.pop()  # not a header, but a first row with a slip in it
    header = above[lines[-1]] if lines else None
    if header is None and (remarks := [words for line, words in comments.items() if line < start]):
        header = remarks[-1] if len(remarks[-1]) == _width(rows[start]) else None

    body, notes = cells.loc[start:], []
    for line, row in list(zip(body.index[-20:], body.tail(20).to_numpy().tolist()))[::-1]:
        blank = all(cell.lower() in MISSING for cell in row)
        if blank or (
            not (_FOOTER.match(row[0]) and 0 in columns) and any(_valued(row[i]) for i in columns)
        ):
            break
        body = body.iloc[:-1]
        notes.append(
            info(
                "line_left_out",
                f"Line {line}, which starts with {next(filter(None, row))[:30]!r}, was left out.",
            )
        )
    return header and header[: _width(header)], body, notes[::-1]
