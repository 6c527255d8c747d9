"""A record from a table that is in no agency's format."""

import re

import numpy as np

from bayesev.data.time.timeline import Timeline
from bayesev.data.units import units_in
from bayesev.extremes.given import representatives
from bayesev.io.request import Reading, Request, choose
from bayesev.io.text.table import Table
from bayesev.io.text.times import find_times
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option

_NOT_VALUES = re.compile(
    r"(.*[\W_])?(codes?|cd|flags?|quality|qc|id|station|site|attributes|lat|lon|latitude|longitude"
    r"|time|date)",
    re.IGNORECASE,
)
_BOUNDS = [
    re.compile(rf"(.*[\W_])?{side}([\W_].*|bound|limit)?", re.IGNORECASE)
    for side in ("lower", "upper")
]


def read(table: Table, request: Request) -> Reading:
    table.require_rectangle()
    chosen = [table.find(request.column)] if request.column else []
    try:
        times, timing = find_times(table, request.date, [*chosen, *request.fixed])
    except InputError:
        if not request.annual:
            raise
        times, timing = None, []
    # "year" is always at hand, whatever the file calls it.
    own = [table.find(name) for name in request.covariates if name.lower() != "year" or not timing]
    if not (table.headed or times):
        table.require_whole(table.names[0])
    sides = [[name for name in table.names if pattern.fullmatch(name)] for pattern in _BOUNDS]
    if not chosen and all(len(side) == 1 for side in sides):
        return _with_bounds(table, times, sides[0][0], sides[1][0], [*timing, *own])
    name = chosen[0] if chosen else _value_column(table, [*timing, *own, *request.fixed])
    table.require_whole(name, timing)
    values = table.numbers(name)
    table.require_no_total([values])
    return Reading(
        values,
        times,
        name,
        units_in(name),
        notes=list(table.notes),
        column=lambda other: table.numbers(table.find(other)),
    )


def _with_bounds(
    table: Table, times: Timeline | None, low: str, high: str, taken: list[str]
) -> Reading:
    """A blank bound is none. A further column gives the values of the rows that have no bounds."""
    bounds = np.array([table.numbers(low), table.numbers(high)])
    blank, others = (
        np.isnan(bounds).all(axis=0),
        [n for n in table.numeric if n not in (*taken, low, high)],
    )
    if others and blank.any():
        bounds[:, blank] = table.numbers(_value_column(table, [*taken, low, high]))[blank]
    bounds = np.where(np.isnan(bounds) & ~np.isnan(bounds[::-1]), [[-np.inf], [np.inf]], bounds)
    if (wrong := bounds[0] > bounds[1]).any():
        raise table.blame(low)(
            int(wrong.argmax()), f"is above its {high}: the bounds are in the wrong order"
        )
    return Reading(
        representatives(bounds),
        times,
        f"{low} to {high}",
        notes=list(table.notes),
        column=lambda other: table.numbers(table.find(other)),
        bounds=bounds,
    )


def is_row_number(table: Table, name: str) -> bool:
    head = table.rows.column(table.columns[name], table.body[:20]).tolist()
    return len(head) > 3 and any(
        head == [str(i + start) for i in range(len(head))] for start in (0, 1)
    )


def _value_column(table: Table, taken: list[str]) -> str:
    choices = [name for name in table.numeric if name not in taken]
    if not choices:
        raise InputError(
            f"found no column of values among {listing(table.names, 80)}: give {option('column')}"
        )
    likely = [
        name for name in choices if not (_NOT_VALUES.fullmatch(name) or is_row_number(table, name))
    ]
    return choose(likely or choices, None)
