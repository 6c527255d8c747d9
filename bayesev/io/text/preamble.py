"""What the lines above a table say of it: names, units and codes for missing values."""

import re

from bayesev.data.time.text import is_date
from bayesev.io.text.numbers import NUMBER, RULE
from bayesev.io.text.rows import Rows
from bayesev.utils.arrays import Array

_UNIT = re.compile(
    r"[(\[].*[)\]]|units?|[mck]?m|in|ft|cfs|\S+/[sdh]\w*|m3 ?s-1|(deg\w*|°) ?[cfkt]?|[acfks%]|"
    r"sec|days|hours|[hk]?pa|mb(ar)?|knots|kts?|mph|nmi|met(er|re)s|feet|inches",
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
        lines, widths = self._plain, (len(_trimmed(first)), len(first))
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
