"""Columns of a table that are no sites: summaries of the others, and copies of one."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError, SuspectValuesError

_RUN = 8  # equal values in a row, which bring two sites under suspicion of being one
_SUMMARY_WORD = re.compile(
    r"mean|average|avg|median|total|sum|(max|min)(imum)?|n|count|number|sd|std|index|unnamed"
)


def find_not_sites(table: pd.DataFrame, all_names: list[Any]) -> dict[Any, InputError]:
    """The columns that sum up the others, and those that repeat an earlier one."""
    advice = "remove it, or rename it if it is a site"
    mistakes = {
        name: InputError(f"by its name it sums up the other sites, or counts them: {advice}")
        for name in _named_as_summaries(all_names)
        if name in table
    }
    table = table.drop(columns=list(mistakes))
    values, runs = table.to_numpy(), dict[bytes, int]()
    for column, name in enumerate(table.columns):
        if (twin := _twin(values, column, runs)) is not None:
            text = f"it repeats the values of {table.columns[twin]}, so one site would count twice"
            mistakes[name] = SuspectValuesError(text)
    for name, what in _summaries(table.drop(columns=list(mistakes), errors="ignore")).items():
        mistakes[name] = InputError(f"its values are {what}, so it is no site: remove it")
    return mistakes


def _named_as_summaries(names: list[Any]) -> list[Any]:
    """Those with a word such as mean or n. A word that most names have only says what they hold."""
    words = [
        set(filter(_SUMMARY_WORD.fullmatch, re.split(r"[\W_]+", str(n).lower()))) for n in names
    ]
    common = {
        w for w in set().union(*words) if sum(w in each for each in words) > len(names) / 3 + 1
    }
    # Capitals and spaces are those of a place's name, such as "N Fork" or "Sum Creek".
    is_place = [
        bool(re.search(r"[A-Z].* [A-Z]", str(name)))
        and not re.match("(?i)(regional|all) ", str(name))
        for name in names
    ]
    return [
        name for name, each, place in zip(names, words, is_place) if each - common and not place
    ]


def _summaries(table: pd.DataFrame) -> dict[Any, str]:
    """The columns whose values follow from the others', whatever they are called."""
    values, present = table.to_numpy(), table.notna().to_numpy()
    if values.shape[1] <= 3:  # too few to tell
        return {}
    filled = np.nan_to_num(values)
    sums, counts = (
        filled.sum(axis=1, keepdims=True) - filled,
        present.sum(axis=1, keepdims=True) - 1,
    )
    with np.errstate(all="ignore"):
        candidates = {
            "the others' mean": sums / counts,
            "the others' sum": sums,
            "the number of the others": counts,
        }
        tolerance, summaries = 0.1 * np.nanstd(values, axis=0), dict[Any, str]()
        for what, expected in candidates.items():
            matches = (np.abs(np.abs(values) - np.abs(expected)) <= tolerance) | ~present
            summaries |= dict.fromkeys(
                table.columns[matches.all(axis=0) & (present.sum(axis=0) > _RUN)], what
            )
    # Sites that all but repeat each other are each the others' mean, and none is a summary.
    return summaries if len(summaries) < values.shape[1] / 3 else {}


def _twin(values: Array, column: int, runs: dict[bytes, int]) -> int | None:
    """An earlier column with the same values in nearly all the years that they share."""
    mine, rows = values[:, column], np.flatnonzero(~np.isnan(values[:, column]))
    pairs = np.column_stack([rows, mine[rows]])
    keys = [pairs[i : i + _RUN].tobytes() for i in range(max(len(pairs) - _RUN + 1, 1))]
    for other in {runs[key] for key in keys if key in runs}:
        shared = ~np.isnan(mine) & ~np.isnan(values[:, other])
        if (
            np.mean(mine[shared] == values[shared, other]) > 0.9
            and len(np.unique(mine[shared])) > 3
        ):
            return other
    runs.update(dict.fromkeys(keys, column))
    return None
