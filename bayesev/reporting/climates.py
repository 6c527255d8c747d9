"""One page for several climates, as when `at` lists the years 2050 and 2100."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError, option
from bayesev.gev.result import GEVFit
from bayesev.reporting.page import Composer, Options, Section, opening

MAX_CLIMATES = 20
_MOST_COLUMNS = 7  # that a page or a terminal shows side by side


def compose(page_at: Composer, fit: GEVFit, options: Options) -> list[Section]:
    """Return the sections for all the climates. `page_at` gives those of one."""
    if len(each_climate(options.versus)) > 1:
        raise InputError(f"{option('versus')} is one climate: only {option('at')} may list several")
    options = replace(options, versus=each_climate(options.versus)[0])
    climates = each_climate(options.at)
    pages = [page_at(fit, replace(options, at=at)) for at in climates]
    if len(pages) == 1:
        return pages[0]
    labels = [fit.scenario.stated(at).label for at in climates]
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


def _joined(reports: dict[str, list[Section]]) -> list[Section]:
    """The first climate keeps the place of the only one, and the others are set beside it."""
    openings = {label: opening(sections) for label, sections in reports.items()}
    first, *others = openings.values()
    shared = [line for line in first.answer[1:] if all(line in each.answer for each in others)]
    table = _side_by_side({label: each.table for label, each in openings.items()})
    differing = [
        key
        for key, value in first.figures.items()
        if any(each.figures.get(key) != value for each in others)
    ]
    figures = [{key: each.figures.get(key) for key in differing} for each in openings.values()]
    lead = replace(
        first,
        heading="The climates side by side",
        items=[table, f"Where a section names no climate, it is for {next(iter(reports))}."],
        answer=[*(each.answer[0] for each in openings.values()), *shared],
        notes=opening(list(openings.values())).notes,
        figures={**first.figures, "climates": figures},
        table=table,
        numbers=pd.concat(each.numbers.assign(at=label) for label, each in openings.items()),
    )
    repeated = []
    for label, sections in reports.items():
        own = " ".join(line for line in openings[label].answer if line not in shared)
        repeated.append(Section(f"The climate: {label}", [own]))
        repeated += [Section(each.heading, each.items) for each in sections if each.by_scenario]
    once = [Section(s.heading, s.items) for s in next(iter(reports.values())) if not s.by_scenario]
    return [lead, *repeated, *once]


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
        table.drop(columns=same).add_suffix(f", {label}") for label, table in tables.items()
    ]
    return pd.concat([first[same], *differing], axis=1)
