"""A record from a list, or from a pandas, xarray or polars object."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing, plain
from bayesev.data.cf_attributes import (
    masked,
    stated_extremes,
    time_bounds,
    with_references_as_coordinates,
)
from bayesev.data.coverage import Blocking
from bayesev.data.grid_blocks import OBSERVED_SHARE, time_dimension, times_with_bounds
from bayesev.data.largest import require_separate
from bayesev.data.peaks import CHANGED_PEAKS
from bayesev.data.record import Listing, Metadata, PartialYear, Record, Separation, representatives
from bayesev.data.time import labels
from bayesev.data.time.calendars import read_duration
from bayesev.data.time.timeline import Timeline
from bayesev.data.units import units_in
from bayesev.io.qualifiers import qualified
from bayesev.io.request import MEMBER_NAME, NOT_VALUES, Frame, Request, choose

MAX_VALUES = 50_000_000
_STATION_NAME = re.compile(r"(station|site|gauge|gage)(_?(name|id))?", re.IGNORECASE)
_TIME_NAME = re.compile(r"dates?|time|datetime|timestamp", re.IGNORECASE)


def from_object(source: Any, request: Request, bounds: Any = None) -> Record:
    """`bounds` are CF's, of a DataArray's times."""
    source = as_pandas(source)
    if isinstance(source, xr.Dataset):
        return from_dataset(source, request)
    is_ranked = request.ranked or {"extremes", "window"} <= getattr(source, "attrs", {}).keys()
    if is_ranked and np.ndim(source) == 2 and not _is_list_of_events(source):
        return from_ranked_table(source)
    if isinstance(source, pd.Series | pd.DataFrame) and (level := _member_level(source, request)):
        members = source.index.get_level_values(level).to_numpy()
        record = from_object(source.droplevel(level), request._replace(member=None))
        return replace(record, members=members, labels=source.index)
    if isinstance(source, pd.DataFrame):
        return _from_table(source, request)
    if isinstance(source, xr.DataArray):
        return _from_array(source, request, bounds)
    return _from_values(source, labels.times_of(source), request)


def as_pandas(source: Any) -> Any:
    """A polars table or column as pandas', without needing pyarrow. Anything else is unchanged."""
    if not type(source).__module__.startswith("polars"):
        return source
    source = source.collect() if hasattr(source, "collect") else source
    if hasattr(source, "get_columns"):
        return pd.DataFrame({column.name: as_pandas(column) for column in source.get_columns()})
    if getattr(source.dtype, "time_zone", None):  # years turn on the series' own clock
        source = source.dt.replace_time_zone(None)
    return pd.Series(source.to_numpy(), name=source.name or None)


def is_grid(source: Any) -> bool:
    """Whether it is an array with cells beside its times, or a lazy one."""
    return isinstance(source, xr.DataArray) and (source.ndim > 1 or bool(source.chunks))


def _is_list_of_events(source: Any) -> bool:
    """Whether two dimensions are an ensemble's, or a table's with a row for each time."""
    if isinstance(source, xr.DataArray):
        return any(map(_is_member, source.dims))
    if not isinstance(source, pd.DataFrame):
        return False
    numbers = source.select_dtypes("number").columns
    return (
        sum(not (labels.YEAR_NAME.fullmatch(str(n)) or _is_member(n)) for n in numbers) == 1
        and "window" not in source.attrs
    )


def _member_level(source: pd.Series | pd.DataFrame, request: Request) -> Any:
    """The level of the index that names an ensemble's members, if there is one."""
    names = [name for name in source.index.names if name is not None and source.index.nlevels > 1]
    return next((name for name in names if name == request.member or _is_member(name)), None)


def _is_member(name: Any) -> bool:
    return bool(MEMBER_NAME.fullmatch(str(name)))


def _from_values(source: Any, times: Timeline | None, request: Request) -> Record:
    """From anything one-dimensional, with what its labels and its attributes say."""
    values = as_floats(source, "y")
    if values.ndim != 1:
        raise InputError(
            f"y must be one-dimensional, a value a block, but has shape {values.shape}"
        )
    if len(values) > MAX_VALUES:
        raise InputError(f"y has {len(values):,} values, and the limit is {MAX_VALUES:,}")
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        where = f"position {row}" if times is None else times.name(row)
        raise InputError(f"y has an infinite value, at {where}")
    index = source.indexes.get(source.dims[0]) if isinstance(source, xr.DataArray) else None
    index = source.index if isinstance(source, pd.Series) else index
    name, attrs = getattr(source, "name", None), getattr(source, "attrs", {})
    record = Record(values, times, metadata_of(name, attrs), labels=index)
    if "partial_years" in attrs and times is not None:
        record = _with_partial_years(record, attrs)
    return _as_peaks(record, attrs) if "peaks" in attrs else record


def attributes_of(annual: Record) -> dict[str, Any]:
    """What `block_maxima`'s result must say for a fit to take it as it would the series."""
    attrs: dict[str, Any] = {}
    shares = np.ones(len(annual)) if annual.shares is None else annual.shares
    if annual.mild_years or (shares < 1).any():
        listed = zip(annual.dates.years()[shares < 1].tolist(), shares[shares < 1].tolist())
        attrs = {
            "partial_years": list(listed),
            "mild_years": list(map(tuple, annual.mild_years)),
            "count": len(annual),
        }
    if annual.metadata.season:
        attrs["season"] = list(annual.metadata.season)
    return attrs | ({"separation": tuple(annual.separation)} if annual.separation else {})


def _with_partial_years(record: Record, attrs: Mapping[Any, Any]) -> Record:
    """A slice keeps only those of the unlisted years that lie within it."""
    years = record.dates.years()
    shares = (
        pd.Series(dict(attrs["partial_years"]), dtype=float).reindex(years).fillna(1).to_numpy()
    )
    mild = [PartialYear(*pair) for pair in attrs["mild_years"]]
    if len(record) < attrs["count"]:
        mild = [each for each in mild if len(years) and years.min() < each.year < years.max()]
    return replace(
        record,
        shares=shares,
        mild_years=tuple(
            each for each in mild if each.year not in years or not pd.Index(years).is_unique
        ),
    )


def with_observed_shares(record: Record, shares: Array) -> Record:
    """From the coordinate of a grid's block extremes, in which a mild partial year is NaN."""
    is_mild = np.isnan(record.values) & (shares > 0) & (shares < 1)
    mild = map(PartialYear, record.dates.years()[is_mild].tolist(), shares[is_mild].tolist())
    return replace(
        record, shares=np.where(np.isnan(record.values), 1.0, shares), mild_years=tuple(mild)
    )


def metadata_of(name: Any, attrs: Mapping[Any, Any]) -> Metadata:
    """`block_maxima` and `find_peaks` say in their results' attributes what those are."""
    name, units = attrs.get("quantity", name), attrs.get("units")
    extremes = attrs.get("extremes", attrs.get("peaks"))
    is_known = isinstance(extremes, str) and extremes in list(Direction)
    return Metadata(
        quantity=None if name is None else str(name),
        units=None if units is None else str(units),
        extremes=Direction(extremes) if is_known else None,
        annual=is_known and "extremes" in attrs,
        bare=True,
        season=tuple(np.ravel(attrs.get("season", ())).tolist())
        if is_known and "extremes" in attrs
        else (),
    )


def _as_peaks(record: Record, attrs: Mapping[Any, Any]) -> Record:
    """The result of `find_peaks`. A slice keeps its attributes, but not its time observed."""
    direction, is_whole = Direction(attrs["peaks"]), attrs["count"] == len(record)
    mildest = direction.mirror(np.nanmin(direction.mirror(record.values)))
    if is_whole and not np.isclose(
        mildest, attrs["mildest"], 1e-6, 0
    ):  # as after a change of units
        raise InputError(CHANGED_PEAKS)
    season = list(attrs.get("season", range(1, 13)))
    blocking = Blocking(season[0]) if len(season) == 12 else Blocking(months=season)
    years, coverage = (attrs["years"], attrs.get("coverage")) if is_whole else (None, None)
    run_length = read_duration(attrs["window"], "window")
    return replace(
        record,
        listing=Listing(
            attrs["threshold"],
            years,
            coverage,
            None,
            run_length,
            attrs.get("resolution", 0.0),
            attrs.get("crowding", 0.0),
        ),
        blocking=blocking,
    )


def _from_array(array: xr.DataArray, request: Request, bounds: Any) -> Record:
    dim = time_dimension(array)
    array = array.squeeze(
        [other for other in array.dims if other != dim and array.sizes[other] == 1 and dim]
    )
    members = [str(other) for other in array.dims if other == request.member or _is_member(other)]
    if array.ndim == 2 and len(members) == 1:
        return _from_ensemble(array.transpose(members[0], ...), request, bounds)
    if array.ndim != 1:
        raise InputError(
            f"y must be one-dimensional, but has the dimensions {listing(array.dims)}: select one "
            "place, or fit them all as a region or a grid"
        )
    record = _from_values(masked(array), times_with_bounds(array, None, bounds), request)
    is_annual = record.times is not None and len(record) < 1.5 * record.times.year_count
    # Arithmetic keeps cell_methods, so only an array that is as its file had it is believed.
    if (
        is_annual
        and "source" in array.encoding
        and stated_extremes(array, str(dim), "time") is Direction.MINIMA
    ):
        record = record.described(extremes=record.metadata.extremes or Direction.MINIMA)
    stations = [
        coordinate.item()
        for name, coordinate in array.coords.items()
        if not coordinate.ndim
        and (_STATION_NAME.fullmatch(str(name)) or "cf_role" in coordinate.attrs)
    ]
    names = [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in stations
    ]
    along = {name: each for name, each in array.coords.items() if each.dims == array.dims}
    if OBSERVED_SHARE in along and record.times is not None:
        record = with_observed_shares(record, array[OBSERVED_SHARE].to_numpy())
    record = record.described(station=" ".join(names).strip() or None)
    return replace(record, column=columns_of(along))


def _from_ensemble(array: xr.DataArray, request: Request, bounds: Any) -> Record:
    """The first dimension is that of the members."""
    first = _from_array(array[0], request, bounds)
    rows = np.tile(np.arange(len(first)), len(array))
    members = np.repeat(array[array.dims[0]].to_numpy(), len(first))
    values = _from_values(masked(array).to_numpy().ravel(), None, request).values
    whole = replace(first.take(rows), values=values, members=members, labels=None)
    if OBSERVED_SHARE not in array.coords:
        return whole
    return with_observed_shares(
        whole, array[OBSERVED_SHARE].broadcast_like(array).to_numpy().ravel()
    )


def from_dataset(data: xr.Dataset, request: Request) -> Record:
    """One variable of a station's Dataset. The others along its times are its columns."""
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
    array = data[_value_column(names, request)]
    dim = time_dimension(array)
    record = _from_array(array, request, time_bounds(data, dim))
    columns = {name: masked(data[name]).squeeze() for name in names}
    if record.members is not None:
        like = array.squeeze().transpose(..., dim)
        columns = {
            name: each.broadcast_like(like).transpose(*like.dims) for name, each in columns.items()
        }
    return replace(record.described(bare=False), column=columns_of(columns), labels=None)


def columns_of(columns: Any) -> Callable[[str], Array]:
    def column(name: str) -> Array:
        names = {str(each): each for each in columns}
        return as_floats(columns[names[choose(list(names), name, "a covariate")]], name).ravel()

    return column


def _value_column(names: list[str], request: Request) -> str:
    if request.column is not None:
        return choose(names, request.column)
    covariates = {name.casefold() for name in request.covariates}
    names = [name for name in names if name.casefold() not in covariates]
    return choose([name for name in names if not NOT_VALUES.fullmatch(name)] or names, None)


def _from_table(table: pd.DataFrame, request: Request) -> Record:
    """As from a file: its times are its index or some of its columns."""
    table = table.rename(columns=str)
    times, timing = times_of_table(table, request)
    members = [name for name in table if name == request.member or _is_member(name)][:1]
    if request.column is None and {"lower", "upper"} <= set(table.columns):
        record = _from_bounds(table, times)
    else:
        taken = {*timing, *members}
        numeric = [n for n in table if n not in taken and pd.api.types.is_numeric_dtype(table[n])]
        if not numeric:
            raise InputError(f"found no column of values among {listing(table.columns, 80)}")
        record = _from_values(table[_value_column(numeric, request)], times, request)
        record = record.described(units=record.units or units_in(str(record.quantity)), bare=False)
        used = {
            name.casefold()
            for name in (str(record.quantity), *taken, *request.covariates, *request.settled)
        }
        others = [name for name in table if name.casefold() not in used]
        record = qualified(record, Frame(table), others, unnamed=False)
    if members and table[members[0]].nunique() > 1:
        record = replace(record, members=table[members[0]].to_numpy())
    return replace(record, column=columns_of(table))


def times_of_table(table: pd.DataFrame, request: Request) -> tuple[Timeline | None, list[str]]:
    """The times, and the columns that gave them."""
    if request.date is not None:
        names = [choose(list(table), name, "the times") for name in request.date.split(",")]
    elif (times := labels.times_of(table)) is not None:
        return times, []
    else:
        dated = [
            name for name in table if table[name].dtype.kind == "M" or _TIME_NAME.fullmatch(name)
        ]
        parts = [name for name in table if name.lower() in ("month", "day")]
        years = [name for name in table if labels.YEAR_NAME.fullmatch(name)][:1]
        names = dated[:1] or (years and years + parts)
        if dated:
            return _parsed(table, names), [*names, *years, *parts]
    return (_parsed(table, names), names) if names else (None, [])


def _parsed(table: pd.DataFrame, names: list[str]) -> Timeline:
    if (times := labels.from_index(table.set_index(names).index)) is None:
        raise InputError(
            f"cannot read {listing(names)} as times: see pandas.to_datetime, or name another "
            f"column with {option('date')}"
        )
    return times


def _from_bounds(table: pd.DataFrame, times: Timeline | None) -> Record:
    lower, upper = bounds = np.array([as_floats(table[key], key) for key in ("lower", "upper")])
    for rows, problem in (
        (np.isnan(lower) != np.isnan(upper), "has one bound missing: write inf or -inf for none"),
        (
            (lower > upper) | (lower == np.inf) | (upper == -np.inf),
            "has its bounds in the wrong order",
        ),
    ):
        if rows.any():
            row, index = int(rows.argmax()), labels.index_of(table)
            name = f"row {row}" if index is None else f"the row of {index[row]}"
            raise InputError(f"{name}, from {plain(lower[row])} to {plain(upper[row])}, {problem}")
    metadata = metadata_of(None, table.attrs)
    return Record(representatives(bounds), times, metadata, labels=table.index, bounds=bounds)


def from_ranked_table(source: Any) -> Record:
    """A row for each block, and a column for each rank. Any dates must be of separate storms."""
    attrs = getattr(source, "attrs", {})
    table = pd.DataFrame(source.to_pandas() if isinstance(source, xr.DataArray) else source)
    if years := [name for name in table if labels.YEAR_NAME.fullmatch(str(name))]:
        table = table.set_index(years[0]).rename_axis("year")
    dates = [
        name
        for name in table
        if table[name].dtype.kind == "M" or str(name).lower().startswith(("date", "time"))
    ]
    cells = table[dates].stack().dropna()
    if len(cells) and (times := labels.from_index(pd.Index(cells))) and times.grain == "time":
        require_separate(times)
    values = as_floats(table.drop(columns=dates).to_numpy(), "the table")
    if np.isinf(values).any() or not values.size:
        raise InputError("the table must hold finite numbers, with a row for each block")
    first = pd.Series(values[:, 0], table.index)
    first.attrs = attrs
    record = from_object(first, Request())
    separation = Separation(*attrs["separation"]) if "separation" in attrs else None
    return replace(
        record, metadata=metadata_of(None, attrs), lesser=values[:, 1:], separation=separation
    )
