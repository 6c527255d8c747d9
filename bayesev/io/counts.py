"""Counts by category from a table. A column is a category only if the table or its user says so."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import Note, noted
from bayesev.io.frames import table_of
from bayesev.io.text.table import Format, Table

_SIZE_NAMES = {"n", "size", "total", "trials"}
_WEIGHT_NAMES = {"weight", "weights", "freq", "frequency"}
_LABEL_NAMES = re.compile(r"id|.*_id|index|row|.*year", re.IGNORECASE)
_FEWEST_IN_ORDER = 4  # rows; fewer counts are often in order by chance
_DENSE = 0.6  # of its range, that a frequency table lists
_SAY = "give the categories with --columns, or one column with --n and any --weights"


@dataclass(frozen=True)
class Counts:
    """Counts by category, as `read_counts` gives them to `fit_counts`."""

    values: Array  # (group, category); the first category carries the field
    names: list[str]
    weights: Array | None
    reading: list[Note]  # how the table was understood
    source: tuple[str, ...] = ()


def read_counts(
    path: str | Path,
    columns: Sequence[str] = (),
    *,
    n: int | str | None = None,
    weights: str | None = None,
    truncated: bool = False,
    **form: Any,
) -> Counts:
    """Read a file with a row for each group, for `fit_counts`.

    It may have a column for each category, a column of counts with one of sizes or frequencies, or
    a column of 0 and 1 for each unit.

    Parameters
    ----------
    columns : list of str
        The categories' columns, if there is a choice.
    n : int or str, optional
        For one column of counts, the size of the groups, or its column.
    weights : str, optional
        The column that says how often each row was seen.
    truncated : bool
        Only some counts could be seen, so the largest does not show the size of the groups.
    **form
        As in `read_record`.

    Examples
    --------
    >>> _ = (tmp_path / "votes.csv").write_text("yes,no\\n3,5\\n7,1\\n")
    >>> bev.read_counts(tmp_path / "votes.csv").names
    ['yes', 'no']
    """
    layout = Format.of(**form)
    names = [columns] if isinstance(columns, str) else list(columns)
    table = table_of(path, layout)
    counts = _from_table(table, names, None if n is None else str(n), weights, truncated)
    return replace(counts, source=(f"Read {len(table):,} rows from {Path(path).name}.",))


def _from_table(
    table: Table, columns: list[str], size: str | None, weights: str | None, truncated: bool
) -> Counts:
    """Work out which columns are counts, sizes and weights.

    `size` is a number or a column, and makes the one chosen column a count out of it.
    """
    table.require_rectangle()
    names = [table.find(name) for name in columns]
    reading = []
    named = [name for name in table.numeric if name.lower() in _WEIGHT_NAMES]
    weights = table.find(weights) if weights else next(iter(named), None)
    size = size if size is None or size.isdigit() else table.find(size)
    if not names:
        data = {
            name: table.numbers(name)
            for name in table.numeric
            if name not in (weights, size) and not _LABEL_NAMES.fullmatch(name)
        }
        if weights is None:
            _refuse_hidden_frequencies(data, size)
        units = [name for name, v in data.items() if np.isin(v[~np.isnan(v)], [-1, 0, 1]).all()]
        if len(units) > 2 and len(units) >= len(data) - 2:
            return _from_units(table, units, weights)
        if weights is None and (pair := _frequency_table(data, size)):
            names = pair[:1]
            weights = pair[1]
            if size is None and truncated:
                raise InputError("truncated counts do not show the size of the groups: give --n")
            if size is None:
                size = f"{data[names[0]].max():.0f}"
                reading.append(
                    f"The groups are taken to have {size} members, the largest count: if not, "
                    "give --n."
                )
        else:
            names, size = _categories(data, size, weights is not None)
    usable = len(names) >= 2 if size is None else len(names) == 1
    if not usable:
        raise InputError(f"{_SAY}: the columns are {listing(table.names, 20)}")
    used = [name for name in (*names, size, weights) if name in table.names]
    data = {name: table.numbers(name) for name in used}
    for name, column in data.items():
        if (absent := np.isnan(column)).any():
            problem = "is missing: fill it in, with 0 for none, or remove the line"
            raise table.blame(name)(int(absent.argmax()), problem)
    table.require_no_total([data[name] for name in ([weights] if weights else names)])
    values = np.column_stack([data[name] for name in names])
    often = f", seen as often as {weights} says" if weights else ""
    if size is None:
        reading.insert(0, f"Each row is a group, with the counts of {listing(names)}{often}.")
    else:
        rest = (data[size] if size in data else int(size)) - values[:, 0]
        if (rest < 0).any():
            raise table.blame(names[0])(int(np.argmax(rest < 0)), "is above n")
        reading.insert(0, f"Each row gives {names[0]} out of {size}{often}.")
        values = np.column_stack([values, rest])
        names = [names[0], "the rest"]
    return Counts(values, names, data[weights] if weights else None, _notes(table, reading, used))


def _in_order(values: Array) -> bool:
    """Say whether enough values rise, or fall, strictly."""
    steps = np.diff(values)
    return len(values) >= _FEWEST_IN_ORDER and bool((steps > 0).all() or (steps < 0).all())


def _frequency_table(data: dict[str, Array], size: str | None) -> list[str]:
    """Return the columns of counts and of their frequencies, if the table is such a pair."""
    if len(data) != 2 or len(np.unique(sum(data.values()))) == 1:
        return []
    for pair in (list(data), list(data)[::-1]):
        counts = data[pair[0]]
        listed = len(np.unique(counts)) == len(counts) > _DENSE * (np.ptp(counts) + 1)
        whole = np.ptp(counts) == len(counts) - 1 and len(counts) >= 2 * _FEWEST_IN_ORDER
        if listed and (_in_order(counts) or whole):
            # Row numbers run from 1 too, beside counts of any kind.
            if counts.min() == 0 or (
                size is not None and size.isdigit() and data[pair[1]].max() > int(size)
            ):
                return pair
            raise InputError(
                f"{pair[0]} could number the rows, or be the counts of a frequency table: {_SAY}"
            )
    return []


def _refuse_hidden_frequencies(data: dict[str, Array], size: str | None) -> None:
    """Ask if a column may say how often each of the different rows beside it was seen."""
    for name, values in data.items():
        rest = pd.DataFrame({other: data[other] for other in data if other != name})
        if len(rest) < 3 or rest.duplicated().any() or not np.ptp(np.diff(values)):
            continue
        if rest.shape[1] > 1:
            is_listing = rest.isin([-1, 0, 1]).all(axis=None) or rest.sum(axis=1).nunique() == 1
            is_listing = is_listing and values.max() > 1 and name != size
        else:
            is_called_so = name.lower() in ("n", "count") and size is None
            is_listing = (
                is_called_so and rest.min(axis=None) == 0 and not _frequency_table(data, size)
            )
        if is_listing:
            raise InputError(f"{name} may say how often each row was seen: {_SAY}")


def _without_row_numbers(data: dict[str, Array], size: str | None) -> dict[str, Array]:
    """Drop the first column that rises in even steps, unless the counts need it for their sum."""
    has_spare_column = len(data) > 2 or (size and len(data) > 1)
    sums_to_one_size = len(np.unique(sum(data.values()))) == 1 and not size
    labels = [name for name, values in data.items() if _in_order(values)]
    if not has_spare_column or sums_to_one_size or not labels:
        return data
    has_even_steps = np.ptp(np.diff(data[labels[0]])) == 0
    if not has_even_steps:
        raise InputError(f"{labels[0]} is in order, so it may be a label and no count: {_SAY}")
    return {name: values for name, values in data.items() if name != labels[0]}


def _categories(
    data: dict[str, Array], size: str | None, weighted: bool
) -> tuple[list[str], str | None]:
    """Return the columns of counts, and any column of the groups' size.

    A column of row numbers or of totals is passed over. One that could be either a category or the
    size is refused.
    """
    if not weighted:
        data = _without_row_numbers(data, size)
    total = sum(data.values())
    if size is not None or len(data) < 2:
        return list(data), size
    for name, values in data.items():
        others = [other for other in data if other != name]
        rest = total - values
        is_total = len(others) > 1 and np.array_equal(values, rest)
        if is_total:
            return others, None
        # Categories of groups of like size fall as the others rise, and a size does not.
        named = name.lower() in _SIZE_NAMES
        offsets_others = np.var(total) <= np.var(values) / 2 and not named
        if (values >= rest).all() and not offsets_others:
            is_size = named or (len(values) > 3 and np.ptp(values) == 0)
            if is_size and len(others) == 1:
                return others, name
            raise InputError(f"{name} could be a category, or the size of each group: {_SAY}")
    return list(data), None


def _from_units(table: Table, units: list[str], weights: str | None) -> Counts:
    """Count the ones in each row of a table that has a column for each unit."""
    states = np.column_stack([table.numbers(name) for name in units])
    if (states == 0).any() and (states == -1).any():
        raise InputError("the units' columns hold -1, 0 and 1: recode them to two states")
    ones = (states == 1).sum(axis=1)
    sizes = (~np.isnan(states)).sum(axis=1)
    reading = [
        f"Each row is a group, and each of {listing(units, 4)} a unit that is 1 or not. A missing "
        "unit makes its group smaller."
    ]
    notes = _notes(table, reading, [*units, weights])
    times = table.numbers(weights) if weights else None
    return Counts(np.column_stack([ones, sizes - ones]), ["1", "not 1"], times, notes)


def _notes(table: Table, reading: list[str], used: list) -> list[Note]:
    """Return notes on how the table was read, and on the columns that were not used."""
    if unused := [name for name in table.names if name not in used]:
        reading = [*reading, f"Not used: {listing(unused)}."]
    return [*table.notes, *(noted("reading", sentence) for sentence in reading)]
