"""Text to years or times, without guessing."""

import re
import warnings

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from bayesev.errors import InputError

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d{1,2}[-/.]\d{1,2}|\d{4}[-/]\d{2,4}|\d{1,2}[-/.]\d{1,2}[-/.]\d{2,4}|\d{1,2}/\d{4}"
    rf"|(?:\d{{1,2}}[-. ]+)?{_MONTH}[-, ]*(?:\d{{1,2}},? )?\d{{2,4}}"
)
CLOCK = re.compile(r"\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?", re.IGNORECASE)
_ZONE = r" ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d|[-+]\d\d)"
DATE = re.compile(rf"(?:{_DAY})(?:[T ]+{CLOCK.pattern}(?:{_ZONE})?)?", re.IGNORECASE)


def parse_times(cells: pd.Series, order: str | None) -> pd.Series:
    """Whole years if that is all that the cells give, else times on the clock as written."""

    def complain(bad: pd.Series, problem: str) -> InputError:
        line = bad.idxmax()
        return InputError(f"{cells[line][:40]!r} in {cells.name} on line {line} {problem}")

    first = cells.iloc[0]
    if re.fullmatch(r"\d{1,4}(\.0*)?|\d{4}[-/]\d{4}", first) or _spans_two_years(cells):
        years = cells.str.extract(r"^(\d{1,4})(?:\.0*|[-/]\d{2}|[-/]\d{4})?$")[0]
        if years.isna().any():
            raise complain(years.isna(), "is not a year: mend or remove that line")
        return years.astype(int)
    if not (
        DATE.fullmatch(first)
        or (re.fullmatch(r"[12]\d{3}[01]\d(\d\d){0,4}", first) and len(first) != 10)
    ):
        raise complain(cells == first, "is not a year or a date: write dates as 1999-12-31")
    if not re.search(r"\d{4}", re.split(r"[T ]\d+:", first)[0]):
        raise complain(cells == first, "has no century: save the dates with four-digit years")
    text = (
        cells.str.replace(rf"(:\d\d(?:\.\d+)?){_ZONE}$", r"\1", regex=True)
        if re.search(rf":\d\d(\.\d+)?{_ZONE}$", first)
        else cells
    )

    readings = [
        pd.to_datetime(text, format=form, errors="coerce") for form in _formats(text.iloc[0], order)
    ]
    whole = [times for times in readings if times.notna().all()]
    if not whole:
        best = min((times.isna() for times in readings), key=pd.Series.sum, default=cells == first)
        raise complain(best, "is not a date like the others: mend or remove that line")
    if not whole[0].equals(whole[-1]):
        raise complain(
            whole[0] != whole[-1], "could have the day or the month first: give --date-order"
        )
    return whole[0]


def _spans_two_years(cells: pd.Series) -> bool:
    """Water years written as 1947/48."""
    parts = cells.head(50).str.extract(r"^(\d{4})[-/](\d\d)$").astype(float)
    return bool(((parts[0] + 1) % 100 == parts[1]).all())


def _formats(first: str, order: str | None) -> list[str]:
    if re.match(r"\d{4}[-/.]", first):
        return ["ISO8601"]
    if first.isdigit():
        return ["%Y%m%d%H%M%S"[: len(first) - 2]]
    # Ask about a day that could be either, or the first row alone would settle the order.
    example = re.sub(r"^\d{1,2}([-/.])\d{1,2}(?=[-/.])", r"01\g<1>02", first)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        guesses = [
            guess_datetime_format(example, dayfirst=day)
            for day in (True, False)
            if order in (None, "dmy" if day else "mdy")
        ]
    # May is the short name of its month as well as the long one.
    forms = [
        form.replace(*names) for form in guesses if form for names in (("%B", "%b"), ("%b", "%B"))
    ]
    return list(dict.fromkeys(forms))
