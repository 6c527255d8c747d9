"""Counts by category from a table, whichever of the usual layouts it has."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesev.arrays import Array
from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.records.text.table import Table
from bayesev.results.notes import Note, info

_SIZE_NAMES = {"n", "size", "total", "trials"}
_WEIGHT_NAMES = {"weight", "weights", "freq", "frequency"}
_LABEL_NAMES = re.compile(r"id|index|row|.*year", re.IGNORECASE)


@dataclass(frozen=True)
class Counts:
    values: Array  # (group, category); the first category carries the field
    names: list[str]
    weights: Array | None
    reading: list[Note]  # how the table was understood


def read_counts(table: Table, columns: list[str], size: str | None, weights: str | None) -> Counts:
    """`size` is a number or a column, and makes the one chosen column a count out of it."""
    names = [table.find(name) for name in columns]
    weights = (
        table.find(weights)
        if weights
        else next((n for n in table.numeric if n.lower() in _WEIGHT_NAMES), None)
    )
    size = size if size is None or size.isdigit() else table.find(size)
    reading = []
    if not names:
        names = [
            n for n in table.numeric if n not in (weights, size) and not _LABEL_NAMES.fullmatch(n)
        ]
        units = [n for n in names if table.numbers(n).dropna().isin([-1, 0, 1]).all()]
        if len(units) > 2 and len(units) >= len(names) - 2:
            return _from_units(table, units, weights)
        if len(names) == 2 and size is None and (pair := _ordered(table, names, _is_out_of)):
            names, size = pair[:1], pair[1]
        elif (
            len(names) == 2
            and weights is None
            and (pair := _ordered(table, names, _is_frequency_table))
        ):
            names, weights = pair[:1], pair[1]
            if size is None:
                size = f"{table.numbers(names[0]).max():.0f}"
                reading.append(
                    f"The groups are taken to have {size} members, the largest "
                    "count: if not, give --n."
                )
    if len(names) < 2 - (size is not None):
        raise InputError(
            "give the size of the groups with --n, or the categories with --columns: "
            f"the columns are {listing(table.names, 20)}"
        )
    if size is not None and len(names) > 1:
        raise InputError(
            f"--n goes with one column of counts: choose it with --columns, from {listing(names)}"
        )
    used = [name for name in (*names, size, weights) if name in table.names]
    frame = pd.DataFrame({name: table.numbers(name) for name in used})
    if frame.isna().any(axis=None):
        line, name = frame.isna().stack().idxmax()
        raise InputError(
            f"{name} is missing on line {line}: fill it in, with 0 for none, or remove the line"
        )
    values = frame[names].to_numpy()
    if size is None:
        reading.insert(0, f"Each row is a group, with the counts of {listing(names)}.")
    else:
        rest = (frame[size].to_numpy() if size in frame else int(size)) - values[:, 0]
        if (rest < 0).any():
            raise InputError(f"{names[0]} is above n on line {frame.index[np.argmax(rest < 0)]}")
        reading.insert(
            0,
            f"Each row gives {names[0]} out of {size}"
            + (f", seen as often as {weights} says." if weights else "."),
        )
        values, names = np.column_stack([values, rest]), [names[0], "the rest"]
    return Counts(
        values,
        names,
        frame[weights].to_numpy() if weights else None,
        _as_notes(reading + _unused(table, used)),
    )


def _ordered(
    table: Table, names: list[str], test: Callable[[pd.Series, pd.Series], bool]
) -> list[str]:
    """The two columns in the order that passes the test, if either does."""
    return next((pair for pair in (names, names[::-1]) if test(*map(table.numbers, pair))), [])


def _is_out_of(first: pd.Series, second: pd.Series) -> bool:
    sizes = str(second.name).lower() in _SIZE_NAMES or (len(second) > 3 and second.nunique() == 1)
    return sizes and bool((first <= second).all())


def _is_frequency_table(first: pd.Series, second: pd.Series) -> bool:
    """Each count of a run once, beside how often it was seen."""
    run = first.is_unique and first.min() <= 1 and first.max() - first.min() == len(first) - 1
    return len(first) > 3 and run and (first + second).nunique() > 1


def _from_units(table: Table, units: list[str], weights: str | None) -> Counts:
    states = pd.DataFrame({name: table.numbers(name) for name in units})
    if (states == 0).any(axis=None) and (states == -1).any(axis=None):
        raise InputError("the units' columns hold -1, 0 and 1: recode them to two states")
    ones = (states == 1).sum(axis=1)
    reading = [
        f"Each row is a group, and each of {listing(units, 4)} a unit that is 1 or "
        "not. A missing unit makes its group smaller."
    ]
    values = np.column_stack([ones, states.notna().sum(axis=1) - ones])
    times = table.numbers(weights).to_numpy() if weights else None
    return Counts(
        values, ["1", "not 1"], times, _as_notes(reading + _unused(table, [*units, weights]))
    )


def _unused(table: Table, used: list) -> list[str]:
    left = [name for name in table.names if name not in used]
    return [f"Not used: {listing(left)}."] if left else []


def _as_notes(sentences: list[str]) -> list[Note]:
    return [info("reading", sentence) for sentence in sentences]
