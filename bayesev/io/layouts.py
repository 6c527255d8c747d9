"""Tables with a column for each month or year, turned into tables with a row for each value."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.core.errors import InputError
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import MONTH_NAMES
from bayesev.io.frames import table_of
from bayesev.io.request import Request
from bayesev.io.text.table import Table, are_years
from bayesev.io.text.times import find_times

VALUE = "value"
_MONTH = re.compile(rf"({'|'.join(MONTH_NAMES)})[a-z]*\.?", re.IGNORECASE)
_FEWEST_MONTHS = 10


def lengthened(table: Table, request: Request) -> tuple[Table, Request]:
    """Return the table with a row for each value, and the request for those values.

    A table stays as it is if the user has chosen one of its columns.
    """
    if request.column or not (found := _time_columns(table)):
        return table, request
    role, times = found
    table.require_rectangle()
    labels = {name: table.cells(name) for name in table.names if name not in times}
    if not labels and table.labels is not None:
        labels = {"site": table.labels[table.body].to_numpy()}
    columns = {name: np.repeat(cells, len(times)) for name, cells in labels.items()}
    columns[role] = np.tile(list(times.values()), len(table))
    columns[VALUE] = np.column_stack([table.numbers(name) for name in times]).ravel()
    frame = pd.DataFrame(columns)
    is_daily = role == "month" and len(table) > 28 * frame.iloc[:, 0].nunique()
    # A table of days by months has a cell for 30 February.
    long = table_of(frame.dropna(subset=VALUE) if is_daily else frame, table.form)
    units = {VALUE: table.units_of(next(iter(times))) or table.units.get("", "")}
    long = replace(long, units=units, notes=table.notes, attrs=table.attrs)
    return long, request._replace(column=VALUE, date="year" if role == "year" else request.date)


def _time_columns(table: Table) -> tuple[str, dict[str, int]] | None:
    """Return whether columns are named for months or for years, and the number of each."""
    months = [name for name in table.names if _MONTH.fullmatch(name)]
    if len(months) >= _FEWEST_MONTHS:
        return "month", {name: MONTH_NAMES.index(name[:3].lower()) + 1 for name in months}
    years = {name: re.fullmatch(r"\D{0,2}(\d{4})(\.0)?", name) for name in table.names}
    numbers = {name: int(match[1]) for name, match in years.items() if match}
    if not are_years(list(numbers.values())):
        return None
    times, timing = find_times(table, None, list(numbers))
    if times is None:
        return "year", numbers
    if times.grain == "year" and not any(map(YEAR_NAME.fullmatch, timing)):
        raise InputError(
            "both the columns and the rows look like years: call the column of years year, or "
            "put a letter before the stations' numbers"
        )
    return None
