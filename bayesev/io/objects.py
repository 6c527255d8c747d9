"""A record from plain values, and what the attributes of a pandas or xarray object say of it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.data.coverage import Blocking
from bayesev.data.largest import require_separate
from bayesev.data.peaks import CHANGED_PEAKS
from bayesev.data.record import Listing, Metadata, PartialYear, Record, Separation
from bayesev.data.time import labels
from bayesev.data.time.timeline import read_duration
from bayesev.data.units import is_difference
from bayesev.io.request import MEMBER_NAME, Request, choose

MAX_VALUES = 50_000_000


def is_grid(source: Any) -> bool:
    """Return whether it is an array with cells beside its times, or a lazy one."""
    return isinstance(source, xr.DataArray) and (source.ndim > 1 or bool(source.chunks))


def is_ranked(source: Any, request: Request) -> bool:
    """Say whether it has a row for each block, and a column for each of its largest events."""
    says_so = request.ranked or {"extremes", "window"} <= getattr(source, "attrs", {}).keys()
    return says_so and np.ndim(source) == 2 and not _is_list_of_events(source)


def _is_list_of_events(source: Any) -> bool:
    """Return whether two dimensions are an ensemble's, or a table's with a row for each time."""
    if isinstance(source, xr.DataArray):
        return any(map(is_member, source.dims))
    if not isinstance(source, pd.DataFrame):
        return False
    numbers = source.select_dtypes("number").columns
    return (
        sum(not (labels.YEAR_NAME.fullmatch(str(n)) or is_member(n)) for n in numbers) == 1
        and "window" not in source.attrs
    )


def is_member(name: Any) -> bool:
    return bool(MEMBER_NAME.fullmatch(str(name)))


def from_values(source: Any) -> Record:
    """Return the record of a list, an array or a Series, with what its index and attributes say."""
    values = as_floats(source, "y")
    if values.ndim != 1:
        raise InputError(
            f"y must be one-dimensional, a value a block, but has shape {values.shape}"
        )
    index = source.index if isinstance(source, pd.Series) else None
    name = getattr(source, "name", None)
    metadata = Metadata(None if name is None else str(name), bare=True)
    record = Record(values, labels.times_of(source), metadata, labels=index)
    return with_attributes(record, getattr(source, "attrs", {}))


def with_attributes(record: Record, attrs: Mapping[Any, Any]) -> Record:
    """Return the record with what its source's attributes say. Refuse values that no fit takes."""
    if len(record) > MAX_VALUES:
        raise InputError(f"y has {len(record):,} values, and the limit is {MAX_VALUES:,}")
    if (infinite := np.isinf(record.values)).any():
        row = int(infinite.argmax())
        where = f"position {row}" if record.times is None else record.times.name(row)
        raise InputError(f"y has an infinite value, at {where}")
    record = replace(record, metadata=described_by(record.metadata, attrs))
    if "partial_years" in attrs and record.times is not None:
        record = _with_partial_years(record, attrs)
    return _as_peaks(record, attrs) if "peaks" in attrs else record


def attributes_of(annual: Record) -> dict[str, Any]:
    """Return the attributes with which a fit takes block maxima as it would their series."""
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
    """Restore the partial years. A slice keeps only the unlisted ones that lie within it."""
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
    """Give a cell's record its years' observed shares. A mild partial year is NaN in it."""
    is_mild = np.isnan(record.values) & (shares > 0) & (shares < 1)
    mild = map(PartialYear, record.dates.years()[is_mild].tolist(), shares[is_mild].tolist())
    return replace(
        record, shares=np.where(np.isnan(record.values), 1.0, shares), mild_years=tuple(mild)
    )


def described_by(metadata: Metadata, attrs: Mapping[Any, Any]) -> Metadata:
    """Return the metadata with the units, and what `block_maxima` and `find_peaks` have noted."""
    stated = {
        key: str(attrs[key])
        for key in ("quantity", "units", "first_units")
        if attrs.get(key) is not None
    }
    metadata = replace(metadata, is_difference=is_difference(attrs), **stated)  # type: ignore[arg-type]
    extremes = attrs.get("extremes", attrs.get("peaks"))
    if not (isinstance(extremes, str) and extremes in list(Direction)):
        return metadata
    is_annual = "extremes" in attrs
    season = tuple(np.ravel(attrs.get("season", ())).tolist()) if is_annual else ()
    return replace(metadata, extremes=Direction(extremes), annual=is_annual, season=season)


def _as_peaks(record: Record, attrs: Mapping[Any, Any]) -> Record:
    """Read the result of `find_peaks`. A slice keeps its attributes, but not its time observed."""
    direction = Direction(attrs["peaks"])
    is_whole = attrs["count"] == len(record)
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


def columns_of(columns: Any) -> Callable[[str], Array]:
    def column(name: str) -> Array:
        names = {str(each): each for each in columns}
        return as_floats(columns[names[choose(list(names), name, "a covariate")]], name).ravel()

    return column


def from_ranked_table(source: Any) -> Record:
    """Read a table with a row for each block and a column for each rank of its events."""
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
    record = from_values(first)
    separation = Separation(*attrs["separation"]) if "separation" in attrs else None
    return replace(record, lesser=values[:, 1:], separation=separation)
