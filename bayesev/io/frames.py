"""A file, a DataFrame or a station's NetCDF variables as the same `Table`, with a row a value."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.data.cf_attributes import attribute, masked, time_bounds
from bayesev.data.grid_blocks import times_with_bounds
from bayesev.data.time import labels
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import MONTH_NAMES
from bayesev.data.time.timeline import Timeline
from bayesev.io import netcdf
from bayesev.io.request import Request
from bayesev.io.text.cells import TEXT, read_content, without_codes
from bayesev.io.text.table import Format, Table, are_years, read_table
from bayesev.io.text.times import find_times


class FrameTable(Table):
    """A table whose columns keep their types. Its `rows` is a list of named pandas indexes."""

    @property
    def sep(self) -> str:
        return "sheet"

    def at(self, row: int) -> str:
        position = self.body[row]
        return f"the row {position if self.labels is None else self.labels[position]}"

    def located(self, times: Timeline) -> Timeline:
        return times

    def heading(self, name: str) -> Any:
        return self.rows[self.columns[name]].name

    def _typed(self, name: str) -> pd.Index:
        return self.rows[self.columns[name]][self.body]

    def cells(self, name: str) -> Array:
        return self._typed(name).to_numpy()

    def first_row(self) -> list[str]:
        return [str(column[self.body[0]]) for column in self.rows]

    def text(self, name: str) -> Array:
        """Return the cells as a file would have them, with blanks for the missing."""
        column = self._typed(name)
        if column.dtype == object:  # its cells may be lists, which have no hash
            column = column.map(str, na_action="ignore")
        codes, distinct = pd.factorize(column)
        texts = [str(cell).strip().removesuffix(".0") for cell in distinct.tolist()]
        return np.array([*texts, ""], TEXT)[codes]

    def _compact(self, name: str) -> Array:
        return self.text(name)

    def numbers(self, name: str) -> Array:
        if (column := self._typed(name)).dtype.kind not in "fiub":
            return super().numbers(name)
        return without_codes(column.to_numpy(float, na_value=np.nan), self.form.missing)

    def _has_type_of_times(self, name: str) -> bool:
        return hasattr(self.rows[self.columns[name]][self.body[0]], "year")

    def is_dated(self, name: str) -> bool:
        is_text = self.rows[self.columns[name]].dtype.kind not in "fiub"
        return is_text and (self._has_type_of_times(name) or super().is_dated(name))

    def times(self, name: str) -> Timeline:
        times = labels.from_index(self._typed(name)) if self._has_type_of_times(name) else None
        return super().times(name) if times is None else times

    def require_rectangle(self) -> None:
        """Do nothing, since no row of a DataFrame can be short."""


def as_pandas(source: Any) -> Any:
    """Convert a polars table or column to pandas', without pyarrow. Anything else is unchanged."""
    if not type(source).__module__.startswith("polars"):
        return source
    source = source.collect() if hasattr(source, "collect") else source
    if hasattr(source, "get_columns"):
        return pd.DataFrame({column.name: as_pandas(column) for column in source.get_columns()})
    if getattr(source.dtype, "time_zone", None):  # years turn on the series' own clock
        source = source.dt.replace_time_zone(None)
    return pd.Series(source.to_numpy(), name=source.name or None)


def table_of(source: Any, form: Format | None = None) -> Table:
    """Return the table of a file of any kind, or of anything that pandas makes a DataFrame of."""
    form = form or Format()
    if isinstance(source, str | Path) and netcdf.is_netcdf(Path(source)):
        with netcdf.open_grid(Path(source)) as data:
            series = data.load().squeeze()
        name, dim = netcdf.choose(series, next(iter(series), None), None)  # type: ignore[arg-type]
        return table_of_variable(series.transpose(..., dim), name, form)
    if isinstance(source, str | Path):
        return read_table(read_content(Path(source), form.encoding), form)
    frame = pd.DataFrame(as_pandas(source))
    if frame.empty:
        raise InputError("the table is empty")
    index = frame.index
    levels = [name for name in index.names if name is not None and name not in frame]
    columns = [index.get_level_values(name) for name in levels]
    columns += [pd.Index(column, tupleize_cols=False) for _, column in frame.items()]
    times = labels.times_of(frame)
    if levels and times is not None and times.grain == "year" and not index.is_unique:
        times = None  # other columns may give the months, as in a file
    table = _table(columns, form, times, getattr(source, "attrs", {}))
    if times is not None and index.dtype.kind in "iu" and not any(index.names):
        # These may be the row numbers that a filter kept, so a column of times comes first.
        is_timed = any(labels.YEAR_NAME.fullmatch(n) or table.is_dated(n) for n in table.names)
        table = replace(table, stated_times=None if is_timed else times)
    return replace(table, labels=index, labelling=table.names[: len(levels)])


def _table(columns: Sequence[pd.Index], form: Format, times: Timeline | None, attrs: Any) -> Table:
    names = pd.Index([str(column.name) for column in columns])
    if names.has_duplicates:
        raise InputError(f"the column {listing(names[names.duplicated()])} comes twice")
    places = {name: j for j, name in enumerate(names)}
    body = np.arange(len(columns[0]))
    return FrameTable(columns, body, places, True, form, stated_times=times, attrs=attrs)


def table_of_variable(data: xr.Dataset, name: str, form: Format, bounds: Any = None) -> Table:
    """Return a variable as a long table, beside the others that have no further dimension.

    Its last dimension is that of the times. `bounds` are CF's, if the dataset lacks them.
    """
    array = data[name]
    dim = str(array.dims[-1])
    times = times_with_bounds(array, dim, time_bounds(data, dim) if bounds is None else bounds)
    if times is not None and array.ndim > 1:
        times = times[np.tile(np.arange(len(times)), array.size // len(times))]
    columns = [
        pd.Index(masked(data[key]).variable.set_dims(array.sizes).to_numpy().ravel(), name=key)
        for key, variable in data.variables.items()
        if key != dim and variable.dims and set(variable.dims) <= set(array.dims)
    ]
    units = {str(key): attribute(each, "units") for key, each in data.data_vars.items()}
    table = _table(columns, form, times, array.attrs)
    return replace(table, labelling=list(map(str, data.coords)), units=units)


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
        later = table.names[table.names.index(months[0]) :]
        if len(months) < 12 and (others := [name for name in later if name not in months]):
            raise InputError(
                f"only {len(months)} columns are named for months: if {listing(others)} are months "
                "too, name them in English, as in May, and otherwise put them first"
            )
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
