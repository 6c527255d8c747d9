"""Text to numbers, without guessing."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import option
from bayesev.data.time.text import Complain, is_date

_WORDS = (
    "- -- --- \u2013 \u2014 . .. ? m na n/a n.a. #n/a <na> nan nat nd n.d. null none missing nodata"
)
MISSING = {"", "no data", "***", "****", "*****", "lücke", *_WORDS.split()}
STARTS_AS_NUMBER = re.compile(r"[-+\u2212\u2013(<>~]?\s?[.,]?\d")
NUMBER = re.compile(r"[-+\u2212\u2013]?[\d.,'\u2019\s]*\d\.?([eE][-+]?\d+)?")
RULE = re.compile(r"[-=_*+:|\s]{3,}|\d+[sdn]")  # a ruled line, or the formats in a USGS file


def valued(cell: str) -> bool:
    """Say whether a cell looks like a number or a date."""
    return bool(STARTS_AS_NUMBER.match(cell) or is_date(cell)) and not RULE.fullmatch(cell)


def _pattern(decimal: str) -> str:
    """Return the pattern of a number with this decimal mark, and any thousands separators."""
    point = re.escape(decimal)
    group = "[ '\u2019" + ",."[decimal == ","] + "]"
    whole = rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+|\d+"
    return rf"[-+]?(?:(?:{whole})(?:{point}\d*)?|{point}\d+)(?:[eE][-+]?\d+)?"


def _distinct(cells: Array) -> tuple[Array, Array]:
    """Return each cell's index among the distinct texts, and those texts."""
    if cells.dtype.kind != "S":
        return pd.factorize(cells.astype(object))
    if cells.itemsize > 8:
        return pd.factorize(cells.astype(str).astype(object))
    codes, words = pd.factorize(cells.astype("S8").view(np.uint64))
    return codes, words.view("S8").astype(str)


def parse_numbers(
    cells: Array, decimal: str | None, missing: Sequence[str], sep: str, blame: Complain
) -> Array:
    """Read cells as numbers, with NaN for the missing.

    Each distinct text is read once, which makes long records quick.
    """
    if (values := _unrounded(cells, decimal)) is not None:
        return without_codes(values, missing)
    codes, texts = _distinct(cells)
    texts = (
        pd.Series(texts, dtype=str)
        .str.normalize("NFKC")
        .str.replace("[\u2212\u2013]", "-", regex=True)
    )
    absent = texts.str.lower().isin(MISSING | {word.lower() for word in missing})
    present = texts[~absent]

    def complain(index: int, problem: str) -> Exception:
        return blame(int(np.argmax(codes == index)), problem)

    fits = {mark: present.str.fullmatch(_pattern(mark)) for mark in decimal or ".,"}
    marks = [mark for mark, fit in fits.items() if fit.all()]
    if not marks:
        best = max(fits.values(), key=np.sum)
        raise complain(
            best.idxmin(),
            f"is not a number like the others: correct it, or name it with {option('missing')}",
        )
    marked = present[present.str.contains("[.,]")]
    if len(marks) == 2 and len(marked):
        # Points mark decimals, unless the file or whole numbers of three digits suggest otherwise.
        plain_points = (
            "." in marked.iloc[0] and sep != ";" and not present.str.fullmatch(r"-?\d{3}").any()
        )
        if not plain_points and not (sep == "sheet" and "." in marked.iloc[0]):
            raise complain(
                marked.index[0],
                f"could have a decimal mark or a thousands separator: give {option('decimal')}",
            )
    digits = present.str.replace(rf"[^-+\deE{marks[0]}]", "", regex=True).str.replace(",", ".")
    values = digits.astype(float).reindex(texts.index)
    if np.isinf(values).any():
        raise complain(np.isinf(values).idxmax(), "is too large")
    return without_codes(values.to_numpy(), missing)[codes]


def _unrounded(cells: Array, decimal: str | None) -> Array | None:
    """Read a program's own long numbers directly, or return None for any other cells.

    Few such texts repeat, and a point before many digits is decimal.
    """
    if cells.dtype.kind != "S" or cells.itemsize <= 8 or decimal == ",":
        return None
    if cells.tobytes().translate(None, b"0123456789.-+eE\0"):
        return None
    try:
        values = np.where(cells == b"", b"nan", cells).astype(float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def without_codes(values: Array, missing: Sequence[str]) -> Array:
    """Replace the numbers that `missing` names by NaN."""
    named = [
        float(word.replace(",", "."))
        for word in missing
        if re.fullmatch(_pattern("."), word.strip().replace(",", "."))
    ]
    return (
        np.where(np.isclose(values[:, None], named, 1e-6, 0).any(axis=1), np.nan, values)
        if named
        else values.copy()
    )
