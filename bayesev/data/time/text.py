"""Text to times, without guessing.

Cells that differ only in their digits have one shape, so a pattern is matched once for each shape
and the fields are then read by position. That is quick, and good for any year.
"""

import re
from collections.abc import Callable, Iterator

import numpy as np

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.data.time.timeline import DAY, GREGORIAN, Timeline, from_fields, month_starts

MONTH_NAMES = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<name>{'|'.join(MONTH_NAMES)})[a-z]*\.?"
_WEEKDAY = "(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"(?P<h>\d\d?):(?P<min>\d\d)(?::(?P<s>\d\d)(?:\.\d+)?)?(?: ?(?P<half>[ap])m)?"
_TIME = rf"(?:[T :]+{_CLOCK}(?: ?(?:Z|UTC|[A-Z]{{2,3}}T|[-+]\d\d(?::?\d\d)?))?)?"
_SHAPES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)" + _TIME,
        r"(?P<a>\d\d?)[-/.](?P<b>\d\d?)[-/.](?P<y>\d{4}|\d\d)" + _TIME,
        rf"{_WEEKDAY}(?:(?P<d>\d\d?)[-. ]*)?{_NAME}[-, ]*(?P<y>\d{{4}}|\d\d)" + _TIME,
        rf"{_WEEKDAY}{_NAME} (?P<d>\d\d?),? (?P<y>\d{{4}})" + _TIME,
        rf"(?P<y>\d{{4}})[- ]{_NAME}(?:[- ](?P<d>\d\d?))?" + _TIME,
        r"(?P<y>\d{4})[-/m](?P<m>\d\d?)",
        r"(?P<m>\d\d?)[-/](?P<y>\d{4})",
        r"\d{4}[-/](?P<y>\d{4})",  # a year is named by its end
        r"(?P<y>\d{4})(?P<m>\d\d)(?P<d>\d\d)[T /:](?P<h>\d\d):?(?P<min>\d\d)(?::?(?P<s>\d\d))?Z?",
    )
]
_COMPACT = re.compile(
    r"(?P<y>\d{4})(?P<m>\d\d)(?:(?P<d>\d\d)(?P<h>\d\d)?(?P<min>\d\d)?(?P<s>\d\d)?)?(?:\.0)?"
)
_YEAR = re.compile(r"(?P<y>\d{1,5})(?:[.,](?P<fraction>\d*))?")
CLOCK = re.compile(_CLOCK, re.IGNORECASE)
_MOST_SHAPES = 3000
_LONGEST = 40
_PLACES = 9
_PIECE = 8192  # cells, which stay in the cache

type Complain = Callable[[int, str], InputError]


def is_date(cell: str) -> bool:
    """Say whether a cell can only be a time, and not a number."""
    return any(shape.fullmatch(cell) for shape in _SHAPES)


def _cell(cells: Array, row: int) -> str:
    return cells[row].decode() if cells.dtype.kind == "S" else str(cells[row])


def _by_shape(cells: Array, complain: Complain) -> Iterator[tuple[Array | slice, str, Array]]:
    """Yield each shape's rows, its first cell, and its characters as digits."""
    characters = cells
    if cells.dtype.kind != "S":
        if (width := (lengths := np.strings.str_len(cells)).max()) > _LONGEST:
            raise complain(int(lengths.argmax()), "is not a date: correct or remove that line")
        characters = np.strings.encode(cells.astype(f"U{max(width, 1)}"), "ascii", "replace")
    digits = characters.view(np.uint8).reshape(len(cells), -1) - np.uint8(ord("0"))
    pieces = (digits[i : i + _PIECE + 1] for i in range(0, len(digits), _PIECE))
    if all(np.array_equal(m[1:], m[:-1]) for m in (piece * (piece > 9) for piece in pieces)):
        yield slice(0, None), _cell(cells, 0), digits
        return
    shapes = (digits * (digits > 9)).view(f"S{digits.shape[1]}").ravel()
    left = np.arange(len(cells))
    for _ in range(_MOST_SHAPES):
        alike = shapes == shapes[0]
        yield left[alike], _cell(cells, left[0]), digits[alike]
        if alike.all():
            return
        left = left[~alike]
        shapes = shapes[~alike]
        digits = digits[~alike]
    raise complain(int(left[0]), "is not a date like the others: correct or remove that line")


def _fields(cells: Array, patterns: list[re.Pattern[str]], complain: Complain) -> dict[str, Array]:
    """Return each named group of the patterns as numbers, with -1 where a cell has none."""
    fields: dict[str, Array] = {}
    for rows, cell, digits in _by_shape(cells, complain):
        first = 0 if isinstance(rows, slice) else rows[0]
        if not (match := next(filter(None, (each.fullmatch(cell) for each in patterns)), None)):
            like = "a date like the others" if first else "a year or a date such as 1999-12-31"
            raise complain(first, f"is not {like}: correct or remove that line")
        for key, text in match.groupdict().items():
            if not text:
                continue
            if key == "y" and len(text) == 2 and match.re is not _YEAR:
                raise complain(first, "has no century: save the dates with four-digit years")
            value: Array | float = 0.0
            if key == "name":
                value = MONTH_NAMES.index(text.lower()) + 1
            elif key == "half":
                value = "ap".index(text.lower())
            else:
                start, end = match.span(key)
                whole = digits[:, start].astype(np.int32)
                for place in range(start + 1, min(end, start + _PLACES)):
                    whole = 10 * whole + digits[:, place]
                value = whole / 10 ** min(len(text), _PLACES) if key == "fraction" else whole
            key = "m" if key == "name" else key
            if isinstance(rows, slice):
                fields[key] = np.broadcast_to(value, len(cells))
            else:
                fields.setdefault(key, np.full(len(cells), -1.0))[rows] = value
    return fields


def _clock(fields: dict[str, Array]) -> Array | float:
    """Return the seconds since midnight that the fields give."""
    hour, minute, second = (np.maximum(fields.get(key, 0), 0) for key in ("h", "min", "s"))
    if "half" in fields:
        hour = np.where(fields["half"] < 0, hour, hour % 12 + 12 * fields["half"])
    return within_day(hour, minute, second)


def within_day(
    hour: Array | float, minute: Array | float = 0.0, second: Array | float = 0.0
) -> Array:
    """Return the seconds since midnight, or NaN if invalid. 24:00 ends its own day."""
    total = 3600 * np.asarray(hour) + 60 * minute + second
    return np.where(
        (total >= 0) & (total <= DAY) & (np.asarray(minute) < 60),
        np.minimum(total, DAY - 1),
        np.nan,
    )


def parse_clocks(cells: Array, complain: Complain) -> Array | float:
    """Read times of day as seconds since midnight. An empty cell is midnight."""
    return _clock(_fields(cells, [CLOCK, re.compile("")], complain))


def parse_times(cells: Array, order: str | None, complain: Complain) -> Timeline:
    """Read years or dates, on the clock as written.

    `order` is "dmy" or "mdy". With None, both are tried, and they must not disagree.
    """
    first = _cell(cells, 0)
    if _YEAR.fullmatch(first):
        fields = _fields(cells, [_YEAR], complain)
        return from_decimal_years(fields["y"] + np.maximum(fields.get("fraction", 0.0), 0))
    fields = _fields(cells, [_COMPACT] if _COMPACT.fullmatch(first) else _SHAPES, complain)
    years = fields["y"]
    absent = np.full(len(cells), -1, np.int32)
    month, day, first_number, second_number = (
        fields.get(key, absent) for key in ("m", "d", "a", "b")
    )
    if not {"d", "a"} & set(fields) and np.all((month < 0) | (month == (years + 1) % 100)):
        return Timeline.of_years(years + (month >= 0))  # 1947/48 is named by its end
    daily = bool({"d", "a"} & set(fields))
    readings = []
    for name, (ordered_day, ordered_month) in {
        "dmy": (first_number, second_number),
        "mdy": (second_number, first_number),
    }.items():
        if order in (None, name) or "a" not in fields:
            days = np.maximum(day, ordered_day) if daily else 1
            readings.append(
                from_fields(years, np.maximum(month, ordered_month), days) + _clock(fields)
            )
        if readings and "a" not in fields:
            break
    valid = [seconds for seconds in readings if not np.isnan(seconds).any()]
    if not valid:
        bad = min(map(np.isnan, readings), key=np.count_nonzero)
        raise complain(
            int(bad.argmax()), "is not a date like the others: correct or remove that line"
        )
    if (differ := valid[0] != valid[-1]).any():
        problem = f"could have the day or the month first: give {option('date_order')}"
        raise complain(int(differ.argmax()), problem)
    return Timeline(valid[0], grain="time" if daily else "month")


def from_decimal_years(numbers: Array, calendar: str = GREGORIAN) -> Timeline:
    """Read decimal years as whole years, months or days, whichever they show."""
    years = np.floor(numbers)
    if np.ptp(numbers - years) < 1e-6:
        return Timeline.of_years(years)
    # Months, at their start or their middle, as well as two decimals can give them.
    for offset in (0.0, 0.5):
        if np.abs((months := 12 * numbers - offset) - months.round()).max() < 0.07:
            return Timeline.of_months(months.round(), calendar)
    start, end = (month_starts(12 * (years + i), calendar) for i in (0, 1))
    days = (start + (numbers - years) * (end - start)) / DAY
    if abs(np.median(np.abs(np.diff(days))) - 1) < 0.2:  # whole days, blurred by their rounding
        noon = np.cos(2 * np.pi * days).mean() < 0
        days = (days - noon / 2).round()
    return Timeline((days * DAY).round(), calendar)
