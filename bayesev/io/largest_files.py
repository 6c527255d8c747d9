"""The r largest events of each year, from a file of any of their three layouts."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data import blocks, largest
from bayesev.data.coverage import MIN_COVERAGE, Blocking
from bayesev.data.history import History
from bayesev.data.time.labels import YEAR_NAME
from bayesev.data.time.text import is_date
from bayesev.extremes.given import Extremes
from bayesev.io.read import Record, read_file
from bayesev.io.request import Request
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, Table, read_table
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing
from bayesev.utils.spelling import option

_RANK = re.compile(r"\d|first|second|third|fourth|fifth|(larg|high|low|small)est", re.I)


def read_largest(
    path: Path, form: Format, request: Request, blocking: Blocking, most: int | None, window: Any
) -> Extremes:
    table = None
    with suppress(InputError):  # an agency's file need be no table
        table = read_table(read_content(path, form.encoding), form)
    if request.column is None and table is not None and (wide := _wide(table)) is not None:
        _refuse_options_of_a_series(blocking, window)
        if blocking.start_month != 1:
            raise InputError(f"{option('start_month')} needs dates, and this table has years")
        text = f"Read {counted(len(wide), 'year')} of {listing(wide, 10)} from {path.name}."
        return Extremes(wide, source=(text,))
    record = Record(read_file(path, form, request), path.name, request, blocking, History())
    return of_record(record, record.own_blocking(blocking.direction), most, window)


def of_record(record: Record, blocking: Blocking, most: int | None, window: Any = None) -> Extremes:
    series = record.dated()
    source, notes = [record.source()], [*record.notes, *blocks.history_left_out(record)]
    if record.reading.peaks is not None:
        raise InputError(f"{record.file} holds peaks over a threshold: use bayesev peaks")
    if series.times.grain == "year" or not _is_series(series):
        _refuse_options_of_a_series(blocking, window)
        events = largest.of_events(series.values, series.times, blocking)
    elif most is None:
        raise InputError(f"say how many events of each year to take, with {option('largest')}")
    else:
        account, told = blocks.account(series, blocking)
        events = blocks.largest_events(series, blocking, most, window)
        events, notes = events.loc[account.index[account["used"]]], notes + told
        source.append(f"An event is the extreme of {events.attrs['window']} on either side.")
    events.attrs.update(quantity=blocking.named(record.quantity), units=record.units)
    return Extremes(events, station=record.station, source=tuple(source), notes=tuple(notes))


def _is_series(series: blocks.Dated) -> bool:
    gaps = np.abs(np.diff(series.times.seconds))
    regular = len(gaps) > 0 and np.mean(np.abs(gaps / (np.median(gaps) or 1) - 1) < 0.15) > 0.8
    return bool(regular or len(series.times) > largest.MAX_LARGEST * series.times.year_count)


def _refuse_options_of_a_series(blocking: Blocking, window: Any) -> None:
    if window is not None or blocking.months is not None or blocking.min_coverage != MIN_COVERAGE:
        names = listing(map(option, ("window", "months", "min_coverage")))
        raise InputError(f"{names} are for a series, and this file has its events already")


def _wide(table: Table) -> pd.DataFrame | None:
    """One row a year, and several columns of values."""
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
    for name in (name for name in table.names if table.mostly(name, is_date)):
        frame[f"date {name}"] = [cell if is_date(cell) else None for cell in table.text(name)]
    return frame.set_index(table.times(years[0]).to_index())
