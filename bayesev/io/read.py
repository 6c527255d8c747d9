"""The one way in: every source becomes a `Record` here."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing
from bayesev.core.progress import progress
from bayesev.data import absences
from bayesev.data.cf_attributes import stated_extremes, with_references_as_coordinates
from bayesev.data.coverage import refuse_codes
from bayesev.data.grid_blocks import OBSERVED_SHARE, time_dimension
from bayesev.data.history import read_history
from bayesev.data.record import History, Record
from bayesev.data.time.timeline import DAY, NotAnnualError, Timeline, annual_years
from bayesev.data.units import (
    Conversion,
    conversion,
    is_placeholder,
    renamed_units,
    require_units,
    split_multiple,
)
from bayesev.io import netcdf, tables
from bayesev.io import tables as plain
from bayesev.io.agencies import ecad, ghcn, knmi, nrfa, usgs_api, usgs_daily, usgs_peaks
from bayesev.io.frames import as_pandas, lengthened, table_of, table_of_variable
from bayesev.io.objects import (
    from_ranked_table,
    from_values,
    is_member,
    is_ranked,
    with_observed_shares,
)
from bayesev.io.request import NOT_VALUES, SITE, Request, choose
from bayesev.io.selection import (
    as_texts,
    in_years,
    of_one_kind,
    parse_conditions,
    read_where,
    rows_where,
    within_years,
)
from bayesev.io.text.cells import read_content, without_codes
from bayesev.io.text.table import Format, Table, read_table
from bayesev.io.text.times import find_times

_LEGEND = 30_000  # characters at the top of a file, in which an agency describes it
_VALUES = "the values"  # the name of a DataArray among its coordinates
_LONGEST_PERIOD = 1_000_000  # years


def as_record(
    source: Any, covariates: Sequence[str] = (), ranked: bool = False, bounds: Any = None
) -> Record:
    """Return a fit's input as a record. `covariates` names the columns that are not its values."""
    if isinstance(source, Record):
        return source
    if isinstance(source, str | Path):
        return read_record(source, covariates=covariates, ranked=ranked)
    return from_object(source, Format(), Request(covariates=covariates, ranked=ranked), bounds)


def read_record(
    path: Any,
    column: str | int | None = None,
    *,
    date: str | None = None,
    where: str | Sequence[str] = (),
    events_where: str | Sequence[str] = (),
    annual: bool = False,
    block: str | None = None,
    absent: str | None = None,
    gaps: Any = None,
    cap: float | None = None,
    start_month: int | None = None,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    duration: Any = None,
    statistic: str | None = None,
    fill_gaps: bool = False,
    drop_codes: Sequence[str] | str = (),
    historical: Any = None,
    thresholds: str | Path | None = None,
    below: Mapping[float, Any] | None = None,
    covariates: Sequence[str] = (),
    member: str | None = None,
    ranked: bool = False,
    units: str | None = None,
    to_units: str | None = None,
    station: str | None = None,
    quantity: str | None = None,
    **form: Any,
) -> Record:
    """Read a file or a table, with all that it says of its values. The command reads by this.

    Parameters
    ----------
    path : path, or a pandas, xarray or polars object
        A table, a workbook, an agency's file or one station's NetCDF file.
    column, date : str, optional
        The columns of values and of times, by name or by position from 1, if there is a choice.
    where : str or list of str
        Conditions that a row must meet, as in "flag=0", "flag!=3,5", "station=A" or "year>=1950".
        "flag=*" keeps all rows, and says that you have seen that column.
    events_where : str or list of str
        Conditions that pick one kind of event, as in "type=tropical" or "direction>315 or
        direction<45". The other rows count as time that was observed and had no such event.
    annual : bool
        Your word that each value is one year's extreme, whatever the file's times.
    block : str, optional
        What each undated value is the extreme of, such as "month". Without this or `annual` they
        are just blocks. For a dated series, "month" takes monthly extremes. Return periods count
        these.
    absent : {"gap", "zero"}, optional
        What absent rows and blank cells stand for, where that is not plain.
    gaps : path, DataFrame or list of pairs, optional
        The first and the last day of each known gap. A list of events was observed at all other
        times, so it needs no `years` and can have covariates.
    cap : float, optional
        A value that reaches this, as a limit of insurance or of the gauge, counts only as doing so.
    start_month, months, min_coverage, duration, statistic, fill_gaps
        How a fit makes annual extremes of a series, as in `block_maxima`.
    drop_codes : list of str
        USGS codes of the peaks or daily values to leave out.
    historical : path, Series or DataFrame, optional
        Floods from before the gauge, by year. They may have `lower` and `upper` bounds.
    thresholds : path, optional
        Perception thresholds: the first year, the last year and the level of each period in which
        all larger floods are known.
    below : dict, optional
        ``{level: years}``, counted or listed, in place of `thresholds`. For minima, these years
        stayed above.
    covariates : list of str
        Columns that are not the values. A fit can take any column as a covariate, by its name.
    member : str, optional
        The column of an ensemble's members, which share their years. One called member,
        realization or run is found by itself.
    ranked : bool
        Several columns, such as r1 and r2, may be each year's largest events, for `fit_largest`.
    units, station, quantity : str, optional
        What the file does not say. An agency's tenths become wholes if `units` names those.
    to_units : str, optional
        Convert the values and the files of history. Levels that you type are then in these units.
    **form
        `sep`, `decimal`, `encoding`, `sheet`, `date_order`, `missing` and `header`.

    See Also
    --------
    fit_gev, fit_peaks, block_maxima

    Examples
    --------
    >>> port_pirie.to_csv(tmp_path / "sea.csv")
    >>> record = bev.read_record(tmp_path / "sea.csv")
    >>> len(record), round(bev.gev_mle(record).mu, 2)
    (65, 3.87)
    """
    layout = Format.of(**form)
    codes = drop_codes.split(",") if isinstance(drop_codes, str) else list(map(str, drop_codes))
    name = None if column is None else str(column)
    request = Request(
        name, date, covariates, codes, annual, member, ranked, absent=absent, units=units
    )
    kinds = [parse_conditions(text.split(" or ")) for text in as_texts(events_where)]
    request = request._replace(where=parse_conditions(where), events=kinds)
    if isinstance(path, str | Path):
        record = read_file(Path(path), layout, request)
    else:
        record = from_object(path, layout, request).described(bare=False)
    record = within_years(record, request.where, absent)
    totals = {"duration": duration, "statistic": statistic, "fill_gaps": fill_gaps or None}
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    record = as_asked(record, annual, units, absent, **asked, **totals)
    others = replace(layout, sheet=None, header=None)
    if gaps is not None:
        record = absences.with_gaps(record, read_gaps(gaps, others))
    floods = None if historical is None else read_floods(historical, record, others)
    periods = {} if thresholds is None else _read_periods(thresholds, record.units, others)
    record = replace(record, history=record.history.joined(History(floods, periods)))
    record = with_block_and_cap(in_asked_units(record, to_units), block, cap)
    history = record.history.joined(read_history(None, below))
    names = {"station": station or record.station, "quantity": quantity or record.quantity}
    return replace(with_source(record), history=history).described(**names)


def from_object(source: Any, form: Format, request: Request, bounds: Any = None) -> Record:
    """Return the record of anything but a file. `bounds` are CF's, of a DataArray's times."""
    source = as_pandas(source)
    if isinstance(source, xr.Dataset):
        return _from_dataset(source, form, request)
    if is_ranked(source, request):
        return from_ranked_table(source)
    if isinstance(source, pd.DataFrame):
        return read_rows(table_of(source, form), "", request._replace(ranked=False))
    if isinstance(source, xr.DataArray):
        record = _from_variable(source.to_dataset(name=_VALUES), _VALUES, form, request, bounds)
        index = source.indexes.get(source.dims[0]) if source.ndim == 1 else None
        quantity = source.attrs.get("quantity", source.name)
        return replace(record, labels=index).described(
            bare=True, quantity=quantity and str(quantity)
        )
    require_only_years(request)
    if request.drop_codes:
        raise InputError(f"{option('drop_codes')} is for USGS files, and this is none")
    if isinstance(source, Record):
        return source
    record = from_values(source)
    if isinstance(source, pd.Series) and source.index.nlevels > 1:
        names = filter(None, source.index.names)
        levels = [name for name in names if name == request.member or is_member(name)]
        members = source.index.get_level_values(levels[0]).to_numpy() if levels else None
        record = replace(
            from_values(source.droplevel(levels[:1])), members=members, labels=source.index
        )
    values = np.nan_to_num(record.values) if request.absent == "zero" else record.values
    return replace(record, values=without_codes(values, form.missing))


def _from_dataset(data: xr.Dataset, form: Format, request: Request) -> Record:
    """Return the record of a station's variable. The others along its times are its columns."""
    data = with_references_as_coordinates(data)
    names = [
        str(name)
        for name, array in data.data_vars.items()
        if array.dtype.kind in "fiu"
        and time_dimension(array)
        and not re.search("_(bnds|bounds)$", str(name))
    ]
    if not names:
        raise InputError(f"found no variable with times among {listing(data.data_vars, 40)}")
    if request.column is None:
        covariates = {name.casefold() for name in request.covariates}
        names = [name for name in names if name.casefold() not in covariates]
        names = [name for name in names if not NOT_VALUES.fullmatch(name)] or names
    name = choose(names, request.column)
    # A condition on a coordinate of the places picks one of them.
    time = time_dimension(data[name])
    for each in request.where:
        coordinate = data.variables.get(each.column)
        if coordinate is not None and coordinate.ndim == 1 and coordinate.dims != (time,):
            places = table_of({each.column: coordinate.values.astype(str)})
            data = data.isel({coordinate.dims[0]: rows_where(places, [each]).body})
            request = request._replace(where=[other for other in request.where if other != each])
    return _from_variable(data, name, form, request)


def _from_variable(
    data: xr.Dataset, name: str, form: Format, request: Request, bounds: Any = None
) -> Record:
    """Return the record of a variable over times, and perhaps over an ensemble's members."""
    dim = time_dimension(data[name])
    data = data.squeeze(
        [key for key, size in data[name].sizes.items() if size == 1 and dim not in (key, None)]
    )
    members = [str(key) for key in data[name].dims if key == request.member or is_member(key)][:1]
    if data[name].ndim != 1 + len(members):
        raise InputError(
            f"y must be one-dimensional, but has the dimensions {listing(data[name].dims)}: select "
            f"one place, as with {option('where')}, or fit them all as a region or a grid"
        )
    data = data.assign_coords({key: data[key] for key in members}).transpose(*members, ...)
    array = data[name]
    table = table_of_variable(data, name, form, bounds)
    request = request._replace(column=name, member=next(iter(members), None), ranked=False)
    record = read_rows(table, "", request)
    if record.times is not None and OBSERVED_SHARE in table.names:
        record = with_observed_shares(record, record.column(OBSERVED_SHARE))  # type: ignore[misc]
    is_annual = record.times is not None and array.shape[-1] < 1.5 * record.times.year_count
    # Arithmetic keeps cell_methods, so only an array that is as its file had it is believed.
    is_stored = "source" in array.encoding
    if is_annual and is_stored and stated_extremes(array, str(dim), "time") is Direction.MINIMA:
        record = record.described(extremes=record.metadata.extremes or Direction.MINIMA)
    stations = [
        str(coordinate.to_numpy().astype(str))
        for key, coordinate in array.coords.items()
        if not coordinate.ndim and (SITE.fullmatch(str(key)) or "cf_role" in coordinate.attrs)
    ]
    return record.described(station=" ".join(stations).strip() or None)


def require_only_years(request: Request) -> None:
    """Refuse a condition on a column, for a source that is no table."""
    if others := [
        *(each for each in request.where if not each.is_on_years),
        *chain(*request.events),
    ]:
        raise InputError(
            f"this kind of source takes only a condition on the year, and not {others[0]}"
        )


@progress("Reading")
def read_file(path: Path, form: Format, request: Request) -> Record:
    """Return the record as the file has it, before the user's options."""
    if netcdf.is_netcdf(path):
        with netcdf.open_grid(path) as data:
            return _from_dataset(data.load(), form, request).described(file=path.name)
    content = read_content(path, form.encoding)
    text = content if isinstance(content, str) else ""
    untabled = nrfa.read(text, form, request)
    untabled = ghcn.read_dly(text, request) if untabled is None else untabled
    if untabled is not None:
        require_only_years(request)
        return untabled.described(file=path.name)
    legend = text[:_LEGEND]
    table = read_table(content, form)
    del content, text  # a large file is not held twice
    return read_rows(table, legend, request).described(file=path.name)


def read_rows(table: Table, legend: str, request: Request) -> Record:
    """Return the record of the rows that meet the conditions. Its years may remain to be cut."""

    def read_kept(rows: Table) -> Record:
        return of_one_kind(read_table_of(rows, legend, request), rows, request.events)

    def read(part: Table) -> Record:
        return read_where(part, request.where, request.absent, read_kept)

    table, request = lengthened(table, request)

    try:
        return read(table)
    except InputError:
        if not any(each.is_on_years for each in request.where):
            raise
        # The fault may lie in a year that is not wanted.
        times = find_times(
            table, request.date, [table.find(request.column)] if request.column else []
        )[0]
        if times is None or not (kept := in_years(times.years(), request.where)).any():
            raise
    record = read(table.take(np.flatnonzero(kept)))
    unknown = record.history.unknown | set(np.unique(times.years()[~kept]).tolist())
    return replace(record, history=replace(record.history, unknown=unknown))


def as_asked(
    record: Record, annual: bool, units: str | None, absent: str | None = None, **blocking: Any
) -> Record:
    """Apply what the user says of the record's years, its absent times and its units."""
    if absent not in (None, "gap", "zero"):
        raise InputError(f"{option('absent')} is gap or zero, not {absent!r}")
    if absent == "zero" and record.times is not None:
        record = absences.with_zeros(record)
    record = record.described(absent=absent) if absent else record
    if annual and record.is_by_year and pd.Index(record.dates.years()).is_unique:
        record = record.described(annual=True)
    elif annual and record.metadata.layout is None:
        record = replace(record.described(annual=True), times=None, labels=None, members=None)
    record = replace(record, blocking=record.blocking.changed(Direction.MAXIMA, **blocking))
    stated = record.units
    multiple, whole = split_multiple(stated or "")
    if units and multiple != 1 and conversion(whole, units, "the record") == Conversion():
        return record.in_units(units)  # an agency's tenths become wholes
    return record.adding(renamed_units(stated, units)).described(units=units or stated)


def in_asked_units(record: Record, to_units: str | None) -> Record:
    return record.in_units(to_units) if to_units and require_units(record.units) else record


def with_block_and_cap(record: Record, block: str | None, cap: float | None) -> Record:
    if block is not None and not (isinstance(block, str) and block.strip()):
        raise InputError(f"{option('block')} is a word such as month, not {block!r}")
    record = record if block is None else record.described(block=block.strip().lower())
    return record if cap is None else replace(record, cap=cap)


def with_source(record: Record) -> Record:
    """Add a sentence on what was read, if that was a file."""
    about = record.metadata
    if about.file is None or about.source:
        return record
    layout = f", {about.layout}" if about.layout else ""
    station = f" at {about.station}" if about.station else ""
    units = f", in {about.units}" if about.units else ""
    sentence = f"Read {counted(len(record), 'row')} from {about.file}{layout}."
    if about.quantity is not None:
        name = about.quantity
        name = f"those of column {name.removeprefix('column')}" if is_placeholder(name) else name
        sentence += f" The values are {name}{station}{units}."
    return record.adding(source=[sentence])


def read_floods(source: Any, record: Record, form: Format | None = None) -> Record:
    """Historical floods to go with a record, by year if they have times."""
    name = Path(source).name if isinstance(source, str | Path) else "historical"
    if isinstance(source := as_pandas(source), str | Path | pd.DataFrame):
        table = table_of(source, form)
        has_bounds = any("lower" in name.lower() for name in table.names)
        column = record.quantity if record.quantity in table.names and not has_bounds else None
        if len(table.names) == 2 and not table.sample(table.names[1]):  # no flood has a size
            column = table.names[1]
        floods = tables.read(table, Request(column))
    else:
        floods = as_record(np.atleast_1d(source) if np.isscalar(source) else source)
    floods = floods.described(file=name).in_units(record.units)
    if floods.times is None:
        return floods
    try:
        years = annual_years(floods.times, record.blocking.start_month, events_too=True)
    except NotAnnualError:  # a fit to peaks takes several floods of one year
        years = floods.times.years(record.blocking.start_month)
    return replace(floods, times=Timeline.of_years(years), labels=None)


def _read_periods(path: Any, units: str | None, form: Format) -> dict[int, float]:
    """Return each year's perception threshold, from columns of the first year, the last and the
    level.
    """
    table = table_of(path, form)
    table.require_rectangle()
    columns = [table.numbers(name) for name in table.numeric[:3]]
    if len(columns) < 3 or np.isnan(columns).any():
        raise InputError(
            f"{option('thresholds')} needs the first year, the last year and the level on each line"
        )
    refuse_codes(columns[2], "the file of thresholds")
    columns[2] = conversion(table.units_of(table.numeric[2]), units, "the threshold")(columns[2])
    levels: dict[int, float] = {}
    for row, (first, last, level) in enumerate(zip(*columns)):
        is_period = first <= last < first + _LONGEST_PERIOD and first % 1 == last % 1 == 0
        years = range(int(first), int(last) + 1) if is_period else range(0)
        if not is_period or not levels.keys().isdisjoint(years):
            raise InputError(
                f"the period on {table.at(row)} of the thresholds is backwards, or overlaps another"
            )
        levels |= dict.fromkeys(years, float(level))
    return levels


def read_table_of(table: Table, legend: str, request: Request) -> Record:
    """Read a table by its agency's reader, or else as a plain one.

    `legend` is the top of the file, in which an agency describes it.
    """
    for agency in (usgs_peaks, usgs_api, usgs_daily):
        if (record := agency.read(table.respelled(str.lower), legend, request)) is not None:
            return record
    if request.drop_codes:
        raise InputError(f"{option('drop_codes')} is for USGS files, and this is none")
    for agency in (ghcn, ecad, knmi):
        if (record := agency.read(table.respelled(str.upper), legend, request)) is not None:
            return record
    return plain.read(table, request)


def read_gaps(source: Any, form: Format) -> Array:
    """Return (gap, 2) seconds. An end that is given as a day includes that day."""
    table = table_of(source, form)
    columns = [table.times(name) for name in table.names[:2]]
    if len(columns) < 2 or any(times.grain != "time" for times in columns):
        raise InputError(f"{option('gaps')} needs two columns of dates: each gap's first and last")
    starts, ends = (times.seconds for times in columns)
    if (backwards := ends < starts).any():
        raise InputError(
            f"the gap from {columns[0].name(int(backwards.argmax()))} ends before it starts"
        )
    return np.column_stack([starts, ends + (0 if np.any(ends % DAY) else DAY)])
