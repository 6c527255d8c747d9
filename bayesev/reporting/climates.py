"""One page for several climates, as when `at` lists the years 2050 and 2100."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError, option
from bayesev.gev.result import GEVFit
from bayesev.reporting import levels
from bayesev.reporting.page import Item, Options, Page

MAX_CLIMATES = 20
_MOST_COLUMNS = 7  # that a page or a terminal shows side by side


def compose(page_at: Callable[[GEVFit, Options], Page], fit: GEVFit, options: Options) -> Page:
    """`page_at` makes the page of one climate."""
    if len(each_climate(options.versus)) > 1:
        raise InputError(f"{option('versus')} is one climate: only {option('at')} may list several")
    options = replace(options, versus=each_climate(options.versus)[0])
    climates = each_climate(options.at)
    pages = [page_at(fit, replace(options, at=at)) for at in climates]
    if len(pages) == 1:
        return pages[0]
    labels = [levels.climate(at if isinstance(at, Mapping) else fit.climate(at)) for at in climates]
    return _joined(dict(zip(labels, pages)))


def each_climate(at: Any) -> list[Any]:
    """
    >>> each_climate({"year": [2050, 2100], "soi": 0})
    [{'year': 2050, 'soi': 0}, {'year': 2100, 'soi': 0}]
    """
    values = list(at.values()) if isinstance(at, Mapping) else [at]
    if not (lengths := {np.size(value) for value in values if np.ndim(value)}):
        return [at]
    if len(lengths - {1}) > 1 or not 0 < (count := max(lengths)) <= MAX_CLIMATES:
        raise InputError(
            f"the lists in {option('at')} must be equally long, with 1 to {MAX_CLIMATES} values"
        )
    rows = zip(*(np.broadcast_to(np.ravel(value), count).tolist() for value in values))
    return [dict(zip(at, row)) if isinstance(at, Mapping) else row[0] for row in rows]


def _joined(pages: dict[str, Page]) -> Page:
    """The first climate keeps the place of the only one, and the others are set beside it."""
    (first_label, first), *others = pages.items()
    shared = [line for line in first.answer[1:] if all(line in page.answer for _, page in others)]
    answer = [*(page.answer[0] for page in pages.values()), *shared]
    notes = {note.text: note for page in pages.values() for note in page.notes}
    table = _side_by_side({label: page.table for label, page in pages.items()})
    numbers = pd.concat(page.numbers.assign(at=label) for label, page in pages.items())
    differing = [
        key
        for key in first.figures
        if any(page.figures.get(key) != first.figures[key] for _, page in others)
    ]
    each = [{key: page.figures.get(key) for key in differing} for page in pages.values()]

    def sections() -> dict[str, list[Item]]:
        by_heading: dict[str, list[Item]] = {"The climates side by side": [table]}
        for label, page in pages.items():
            own_sentences = [line for line in page.answer if line not in shared]
            own, *more = list(page.sections().items())[: first.by_climate]
            name = f"{own[0]} at {label}" if more else f"At {label}"
            by_heading[name] = [" ".join(own_sentences), *own[1]]
            by_heading |= {f"{heading} at {label}": items for heading, items in more}
        later = dict(list(first.sections().items())[first.by_climate :])
        list(by_heading.values())[-1].append(
            f"Where the rest depends on the climate, it is for {first_label}."
        )
        return by_heading | later

    figures = first.figures | {"climates": each}
    return Page(
        first.title, answer, list(notes.values()), table, figures, sections, numbers, first.units
    )


def _side_by_side(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """With the columns that are the same in all given once.

    Tables are stacked if they have other rows, or would be too wide.
    """
    first = next(iter(tables.values()))
    if not all(table.index.equals(first.index) for table in tables.values()):
        return (
            pd.concat(tables.values())
            .reset_index()
            .drop_duplicates()
            .set_index(first.index.name or "index")
            .rename_axis(first.index.name)
        )
    same = [
        name for name in first if all(table[name].equals(first[name]) for table in tables.values())
    ]
    if len(same) + len(tables) * (first.shape[1] - len(same)) > _MOST_COLUMNS:
        stacked = [table.assign(Climate=label) for label, table in tables.items()]
        return pd.concat(stacked)[["Climate", *first.columns]]
    differing = [
        table.drop(columns=same).add_suffix(f" at {label}") for label, table in tables.items()
    ]
    return pd.concat([first[same], *differing], axis=1)
