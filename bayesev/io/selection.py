"""The option `where`: conditions that keep or drop rows by a column's value."""

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, either, option
from bayesev.core.formatting import counted, listing
from bayesev.core.notes import noted
from bayesev.data import absences
from bayesev.data.record import Record, bounds_of
from bayesev.data.time.text import is_date
from bayesev.data.time.timeline import Timeline
from bayesev.io.text.cells import MISSING
from bayesev.io.text.table import Table

ANY = "*"
_ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
_CONDITION = re.compile(r"\s*(.+?)\s*(!=|==?|>=|<=|>|<)\s*(.*?)\s*")


_BOUND = re.compile(r"[-+]?\d*\.?\d+")
_LIST = re.compile(r"(?!.*\w\s*[<>=]).*")  # with no second condition in it


class Condition(NamedTuple):
    column: str
    relation: str
    value: str  # for = and !=, a list with commas

    def __str__(self) -> str:
        return "".join(self)

    @property
    def is_on_years(self) -> bool:
        return self.column.lower() == "year"

    @property
    def is_of_letters(self) -> bool:
        """Whether it lists flags such as 3,E, of which a column of numbers may have none."""
        return not self.is_on_years and all(
            re.fullmatch(r"\d{1,2}|[^\W\d]+", each.strip()) for each in self.value.split(",")
        )

    def holds(self, cells: Array) -> Array:
        """Return a mask of the cells that meet it. They are numbers, if it is an inequality."""
        if self.relation in _ORDERS:
            return np.asarray(_ORDERS[self.relation](cells, float(self.value)))
        wanted = {label_key(each) for each in (self.value, *self.value.split(","))}
        codes, distinct = pd.factorize(cells.astype(object))
        keys = [label_key(str(cell)) for cell in distinct]
        kinds = {_kind(key) for key in keys} - {None}
        asked = {_kind(label_key(each)) for each in self.value.split(",")} - {None}
        if kinds in ({"number"}, {"date"}) and asked - kinds and not self.is_of_letters:
            raise InputError(
                f"cannot understand {self}, since {self.column} holds {kinds.pop()}s: list them "
                "with commas, or give a bound, as in year>=1950"
            )
        listed = np.array([ANY in wanted or key in wanted for key in keys], bool)
        return np.asarray(listed[codes] == (self.relation == "="))


def label_key(cell: str) -> str | float:
    """Return what is compared of a cell, so that 3 equals 3.0 and case does not count."""
    cell = cell.strip().casefold()
    return float(cell) if re.fullmatch(r"[-+]?\d{1,15}(\.\d*)?", cell) else cell


def _kind(key: str | float) -> str | None:
    if key == ANY or key in MISSING:
        return None
    return "number" if isinstance(key, float) else "date" if is_date(key) else "word"


def as_texts(where: str | Sequence[str] | None) -> list[str]:
    return [where] if isinstance(where, str) else list(map(str, where or ()))


def parse_conditions(where: str | Sequence[str] | None) -> list[Condition]:
    """Return the conditions that a user wrote, as in "flag!=3,5" or "year>=1950"."""
    conditions = []
    for text in as_texts(where):
        match = _CONDITION.fullmatch(text)
        if not match or not (_BOUND if match[2] in _ORDERS else _LIST).fullmatch(match[3]):
            raise InputError(
                f'{option("where")} takes a column and values, as in "flag=0" or "flag!=3,5", or a '
                f'column and a number, as in "year>=1950", and not {text!r}'
            )
        conditions.append(Condition(match[1], match[2].replace("==", "="), match[3]))
    return conditions


def spelled(column: str, relation: str, values: Sequence[str]) -> str:
    """Return a condition as the user would type it, for a message."""
    text = f"{column}{relation}{','.join(values)}"
    return either(f'read_record(..., where="{text}")', f'--where "{text}"')


def _mask(table: Table, condition: Condition, rows: Array) -> Array:
    """Return a mask of the rows that meet the condition. Only `rows` need be numbers."""
    name = table.find(condition.column)
    if condition.relation not in _ORDERS:
        return condition.holds(table.text(name))
    mask = np.ones(len(table), bool)
    mask[rows] = condition.holds(table.take(np.flatnonzero(rows)).numbers(name))
    return mask


def _masks(table: Table, conditions: Sequence[Condition]) -> dict[Condition, Array]:
    """Return the rows that meet each condition, and refuse conditions that leave none."""
    masks = {}
    kept = np.ones(len(table), bool)
    for condition in sorted(conditions, key=lambda each: each.relation in _ORDERS):
        masks[condition] = _mask(table, condition, kept)
        if not (kept & masks[condition]).any():
            name = table.find(condition.column)
            present = listing(map(repr, dict.fromkeys(table.text(name)[kept].tolist())), 10)
            raise InputError(f"no row has {condition}: {name} has {present}")
        kept &= masks[condition]
    return masks


def rows_where(table: Table, conditions: Sequence[Condition]) -> Table:
    """Return the table with only the rows that meet the conditions."""
    if not conditions:
        return table
    return table.take(np.flatnonzero(np.all([*_masks(table, conditions).values()], axis=0)))


def read_where(
    table: Table,
    conditions: Sequence[Condition],
    absent: str | None,
    read: Callable[[Table], Record],
) -> Record:
    """Return the record of the rows that meet the conditions. See `within_years` for years."""
    if not (conditions := [each for each in conditions if not each.is_on_years]):
        return read(table)
    masks = _masks(table, conditions)
    failures = np.sum([~mask for mask in masks.values()], axis=0)
    record = read(table.take(np.flatnonzero(failures == 0)))
    # A row that was left out must not pass for a dry day, or for a year under a threshold.
    if record.times is not None and (absent == "zero" or record.is_by_year):
        kept = record.times.seconds
        for mask in masks.values():
            if not len(rows := np.flatnonzero(~mask & (failures == 1))):
                continue
            try:
                times = read(table.take(rows)).dates
            except InputError:
                if absent == "zero":
                    raise
                continue
            if not np.isin(times.seconds, kept).any():  # else they are another station's
                record = _with_unknown(record, times)
    text = f"Kept {int((failures == 0).sum()):,} of {counted(len(table), 'row')}, where "
    return record.adding([noted("rows_selected", f"{text}{listing(map(str, conditions))}.")])


def of_one_kind(record: Record, table: Table, events: Sequence[list[Condition]]) -> Record:
    """Return the record with no bounds at all on the rows that hold another kind of event."""
    if not events:
        return record
    if len(record) != len(table):
        raise InputError(f"{option('events_where')} needs a table with a row for each value")
    rows = np.ones(len(table), bool)
    meets = np.all([np.any([_mask(table, c, rows) for c in any_of], 0) for any_of in events], 0)
    # Without the number that tells its kind, a row is a gap.
    bounded = [each.column for each in chain(*events) if each.relation in _ORDERS]
    values = np.where(np.isnan(sum(map(table.column, bounded))), np.nan, record.values)
    asked = listing(" or ".join(map(str, each)) for each in events)
    if np.isnan(values[meets]).all():
        raise InputError(f"no row with a value has {asked}")
    bounds = np.where(meets | np.isnan(values), bounds_of(record), [[-np.inf], [np.inf]])
    text = f"Only the {counted(meets.sum(), 'row')} with {asked} count as events."
    return replace(record, values=values, bounds=bounds).adding([noted("rows_selected", text)])


def _with_unknown(record: Record, times: Timeline) -> Record:
    """Return the record with gaps at these times."""
    if record.is_by_year:
        unknown = record.history.unknown | set(times.years().tolist())
        return replace(record, history=replace(record.history, unknown=unknown))
    seconds = np.r_[record.dates.seconds, times.seconds]
    order = np.argsort(seconds, kind="stable")
    is_gap = order >= len(record)
    longer = record.take(np.where(is_gap, 0, order))
    return replace(
        longer,
        values=np.where(is_gap, np.nan, longer.values),
        times=replace(longer.dates, seconds=seconds[order], lines=None),
        labels=None,
    )


def in_years(years: Array, conditions: Sequence[Condition]) -> Array:
    """Return a mask of the years that meet the conditions on years."""
    masks = [each.holds(years) for each in conditions if each.is_on_years]
    return np.all([np.ones(len(years), bool), *masks], axis=0)


def within_years(record: Record, conditions: Sequence[Condition], absent: str | None) -> Record:
    """Return the part of a record that meets the conditions on years, whatever its source."""
    if not (conditions := [each for each in conditions if each.is_on_years]):
        return record
    asked = listing(map(str, conditions))
    if record.listing is not None:
        raise InputError(
            f"{record.metadata.name} states for how long its peaks were observed, which {asked} "
            f"would not change: use {option('leave_out')}"
        )
    record = absences.with_zeros(record) if absent == "zero" else record
    years = record.dates.years()
    if not (kept := in_years(years, conditions)).any():
        raise InputError(f"no row has {asked}: the years run from {years.min()} to {years.max()}")
    named = np.array([*record.history.stated, *(each.year for each in record.mild_years)], int)
    dropped = {*np.unique(years[~kept]).tolist(), *named[~in_years(named, conditions)].tolist()}
    history = replace(
        record.history,
        stated={
            year: level for year, level in record.history.stated.items() if year not in dropped
        },
        historic=record.history.historic - dropped,
        unknown=record.history.unknown | dropped,
    )
    mild = tuple(each for each in record.mild_years if each.year not in dropped)
    record = replace(record, history=history, mild_years=mild)
    if absent == "zero":  # years within the span stay as gaps, or they would be filled again
        record = replace(record, values=np.where(kept, record.values, np.nan))
        kept = (years >= years[kept].min()) & (years <= years[kept].max())
    note = noted("rows_selected", f"Kept only the rows where {asked}.")
    return record.take(np.flatnonzero(kept)).adding([note])
