"""A record from a table that is in no agency's format."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing
from bayesev.core.notes import Note, noted
from bayesev.data.missing_codes import stands_apart
from bayesev.data.record import Metadata, Record, representatives
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import is_date
from bayesev.data.time.timeline import Timeline
from bayesev.data.units import conversion
from bayesev.io.objects import from_ranked_table, with_attributes
from bayesev.io.qualifiers import FLAG_NAME, qualified
from bayesev.io.request import MEMBER_NAME, NOT_VALUES, Request, choose
from bayesev.io.text.cells import parse_numbers
from bayesev.io.text.table import Table
from bayesev.io.text.times import find_times

_NINES = 99  # too common a value to count as a code everywhere
_BOUNDS = [
    re.compile(rf"(.*[\W_])?{side}([\W_].*|bound|limit)?", re.IGNORECASE)
    for side in ("lower", "upper")
]
_ONE_BOUND = re.compile(r"(lower|upper)([\W_]?(bound|limit))?( *[(\[].*)?", re.IGNORECASE)


def read(table: Table, request: Request) -> Record:
    """Find a table's times, values or bounds, and members, and return them as a record."""
    table.require_rectangle()
    if request.ranked and request.column is None and (ranked := read_ranked(table)) is not None:
        return ranked
    chosen = [table.find(request.column)] if request.column else []
    member = _member_column(table, request, chosen)
    request = request._replace(fixed=[*request.fixed, *member])
    try:
        times, timing = find_times(table, request.date, [*chosen, *request.fixed])
    except InputError:
        if not request.annual:
            raise
        times = None
        timing = []
    # "year" is always at hand, whatever the file calls it.
    covariates = [
        table.find(name) for name in request.covariates if name.lower() != "year" or times is None
    ]
    if not (table.headed or times):
        table.require_whole(table.names[0])
    sides = [[name for name in table.names if pattern.fullmatch(name)] for pattern in _BOUNDS]
    is_one_sided = sum(map(len, sides)) == 1 and any(map(_ONE_BOUND.fullmatch, table.names))
    if not chosen and (is_one_sided or all(len(side) == 1 for side in sides)):
        record = _with_bounds(table, times, sides, [*timing, *covariates])
    else:
        name = chosen[0] if chosen else _value_column(table, [*timing, *covariates, *request.fixed])
        table.require_whole(name, timing)
        record = column_record(table, name, times, request)
        if table.stated_times is None:
            table.require_no_total([record.values])
        decided = [table.find(name) for name in request.settled]
        taken = {name, *timing, *covariates, *request.fixed, *decided}
        others = [other for other in table.names if other not in taken]
        record = qualified(record, table, others, not table.headed)
    members = table.cells(member[0]) if member else None
    index = None if table.labels is None else table.labels[table.body]
    record = replace(record, column=table.column, members=members, labels=index)
    record = record.described(column_units=tuple(table.units.items()))
    return with_attributes(record.adding(table.notes), table.attrs)


def column_record(table: Table, name: str, times: Timeline | None, request: Request) -> Record:
    """Return the record of one column of values."""
    values, notes = _marked_numbers(table, name)
    if times is not None and times.grain == "time":
        _refuse_nines(table, name, values)
    if request.absent == "zero":  # but NA, or a code, still stands for a gap
        values = np.where(table.text(name) == "", 0.0, values)
    return Record(values, times, Metadata(name, table.units_of(name), notes=tuple(notes)))


def _refuse_nines(table: Table, name: str, values: Array) -> None:
    """Refuse a 99 that recurs far above a series, since its years' extremes would hide the rest."""
    is_code = values == _NINES
    if is_code.sum() < 2 or np.nanmax(values) > _NINES or not len(rest := values[values < _NINES]):
        return
    if stands_apart(_NINES, rest.min(), rest.max()):
        problem = f"looks like a code for missing data: give {option('missing', _NINES)}"
        raise table.blame(name)(int(is_code.argmax()), problem)


def _marked_numbers(table: Table, name: str) -> tuple[Array, list[Note]]:
    """Return a column's numbers, with a warning if some carry a footnote's mark, as 12.3* does."""
    try:
        return table.numbers(name), []
    except InputError:
        cells = table.text(name)
        bare = np.strings.rstrip(cells, "*#")
        if not len(marked := np.flatnonzero((bare != cells) & (bare != ""))):
            raise
    form = table.form
    cells[marked] = bare[marked]
    values = parse_numbers(cells, form.decimal, form.missing, table.sep, table.blame(name))
    row = marked[np.nan_to_num(values[marked], nan=-np.inf).argmax()]
    text = (
        f"A mark follows {counted(len(marked), 'value')} of {name}, of which the largest is "
        f"{table.text(name)[row]} on {table.at(row)}. They were used: see what it means."
    )
    return values, [noted("flagged_values", text, column=name)]


def _member_column(table: Table, request: Request, chosen: list[str]) -> list[str]:
    """Return the column of an ensemble's members, if there is one. Each member has several rows."""
    if request.member is not None:
        return [table.find(request.member)]
    names = [name for name in table.names if MEMBER_NAME.fullmatch(name) and name not in chosen]
    return [name for name in names if 1 < len(np.unique(table.text(name))) < len(table) / 2][:1]


def _with_bounds(
    table: Table, times: Timeline | None, sides: list[list[str]], taken: list[str]
) -> Record:
    """Read values within bounds. A blank bound is none, and a further column has the exact ones."""
    low, high = (sides[0] or sides[1])[0], (sides[1] or sides[0])[0]
    units = table.units_of(low) or table.units_of(high)
    bounds = np.array([table.numbers(low), table.numbers(high)])
    bounds[1] = conversion(table.units_of(high), units, high)(bounds[1])
    bounds[[not side for side in sides]] = np.nan
    blank = np.isnan(bounds).all(axis=0)
    others = [n for n in table.numeric if n not in (*taken, *table.labelling, low, high)]
    if others and blank.any():
        bounds[:, blank] = table.numbers(_value_column(table, [*taken, low, high]))[blank]
    bounds = np.where(np.isnan(bounds) & ~np.isnan(bounds[::-1]), [[-np.inf], [np.inf]], bounds)
    if (wrong := (bounds[0] > bounds[1]) | (bounds[0] == np.inf) | (bounds[1] == -np.inf)).any():
        raise table.blame(low)(
            int(wrong.argmax()), f"is above its {high}: the bounds are in the wrong order"
        )
    return Record(
        representatives(bounds), times, Metadata(f"{low} to {high}", units), bounds=bounds
    )


def is_row_number(table: Table, name: str) -> bool:
    head = table.take(slice(20)).text(name).tolist()
    return len(head) > 3 and any(
        head == [str(i + start) for i in range(len(head))] for start in (0, 1)
    )


def _value_column(table: Table, taken: list[str]) -> str:
    choices = [name for name in table.numeric if name not in (*taken, *table.labelling)]
    if not choices:
        raise InputError(
            f"found no column of values among {listing(table.names, 80)}: give {option('column')}"
        )
    likely = [
        name for name in choices if not (NOT_VALUES.fullmatch(name) or is_row_number(table, name))
    ]
    likely = [name for name in likely if not FLAG_NAME.search(name)] or likely
    if not table.headed:  # a station's number stands before the times
        likely = [name for name in likely if name != table.names[0] or not table.is_constant(name)]
    return choose(likely or choices, None)


_RANK = re.compile(r"\d|first|second|third|fourth|fifth|(larg|high|low|small)est", re.I)


def read_ranked(table: Table) -> Record | None:
    """None unless the table has one row a year, and several columns of values."""
    years = [name for name in table.numeric if YEAR_NAME.fullmatch(name)][:1]
    names = [name for name in table.numeric if name not in years]
    if not years or len(names) < 2 or not pd.Index(table.text(years[0])).is_unique:
        return None
    if odd := [name for name in names if not _RANK.search(name)]:
        raise InputError(
            f"{listing(names)} could be each year's largest events, or other quantities. If they "
            f"are, name them r1, r2 and so on, and remove any other column, such as {odd[0]}"
        )
    frame = pd.DataFrame({name: table.numbers(name) for name in names})
    for name in (name for name in table.names if table.is_dated(name)):
        frame[f"date {name}"] = [cell if is_date(cell) else None for cell in table.text(name)]
    record = from_ranked_table(frame.set_index(table.times(years[0]).to_index()))
    return record.described(bare=False, layout=f"a table of the events {listing(names, 10)}")
