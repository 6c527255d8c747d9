"""Block maxima from a dated series, with an account of how complete each block is."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.arrays import Array, as_floats
from bayesev.digits import listing, plain
from bayesev.errors import InputError
from bayesev.extremes.screening.codes import find_code
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, warn, warning

MIN_COVERAGE = 0.9
_SLICE = 10_000_000  # values read at once from a grid
DAY = 86_400.0


def seconds(index: Any) -> Array:
    return (index.asi8 if isinstance(index, xr.CFTimeIndex) else index.as_unit("us").asi8) / 1e6


def assign_blocks(
    index: Any, start_month: int, months: Sequence[int] | None
) -> tuple[Array, Array]:
    """For distinct times in order: each one's block, and the share of it that the time covers.

    A time outside the season covers nothing. The index may be in any CF calendar.
    """
    season = (
        np.roll(np.arange(1, 13), 1 - start_month)
        if months is None and start_month in range(1, 13)
        else np.atleast_1d(months or start_month)
    )
    order = (season - season[0]) % 12
    if not np.isin(season, range(1, 13)).all() or np.any(np.diff(order) <= 0):
        raise InputError(
            "months are numbered 1 to 12, and a season lists them in order: [12, 1, 2]"
        )
    if months is not None and start_month not in (1, season[0]):
        raise InputError("a season starts at its own first month: leave start_month out")
    gaps = np.diff(seconds(index))
    if len(gaps) < 1 or np.median(gaps) > 100 * DAY:
        raise InputError("the series has about one value a year or fewer: fit it as it is")

    def block_of(times: Any) -> Array:
        month = np.asarray(times.month)
        return np.asarray(times.year) + ((season[-1] < season[0]) & (month >= season[0]))

    blocks, inside = block_of(index), np.isin(index.month, season)
    calendar = getattr(index, "calendar", "proleptic_gregorian")
    first = max(blocks[0] - 1, 1)
    starts = xr.date_range(
        f"{first:04d}-01-01",
        periods=12 * (blocks[-1] - first + 2),
        freq="MS",
        calendar=calendar,
        use_cftime=isinstance(index, xr.CFTimeIndex),
    )
    lengths = (
        pd.Series(np.asarray(starts.days_in_month) * np.isin(starts.month, season) * DAY)
        .groupby(block_of(starts))
        .sum()
    )
    # A value covers the time to the next, up to the usual step. A record may once have been read
    # less often than now, but a block of scattered days must not pass as complete.
    gaps = np.r_[gaps, np.median(gaps)]
    steps = np.minimum(pd.Series(gaps).groupby(blocks).transform("median"), max(gaps[-1], DAY / 4))
    return blocks, inside * np.minimum(gaps, steps.to_numpy()) / lengths.reindex(blocks).to_numpy()


def _series(series: Any) -> pd.Series:
    if isinstance(series, xr.DataArray):
        if series.ndim != 1:
            raise InputError(f"the series has dimensions {listing(series.dims)}: select one place")
        series = series.to_series()
    if not isinstance(series, pd.Series):
        raise InputError(f"expected a pandas or xarray series, not {type(series).__name__}")
    index = (
        series.index.to_timestamp() if isinstance(series.index, pd.PeriodIndex) else series.index
    )
    if not isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex):
        raise InputError("the series must be indexed by time: see pandas.to_datetime")
    if index.hasnans:
        raise InputError(f"the time at position {np.argmax(index.isna())} is missing")
    values = as_floats(series, "the series")
    if np.isinf(values).any():
        raise InputError(f"the series is infinite at {index[np.argmax(np.isinf(values))]}")
    if (code := find_code(values)) is not None:
        raise InputError(f"the series holds {plain(code)}, which looks like a code: make it NaN")
    # Blocks turn at midnight on the series' own clock.
    local = index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index
    return pd.Series(values, local, name=series.name)


def block_coverage(
    series: Any,
    start_month: int = 1,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> pd.DataFrame:
    """For each block of `block_maxima`: its extreme, when that fell, and whether it is used.

    Examples
    --------
    >>> bev.block_coverage(daily).loc[2010, "reason"]
    'only 4% covered'
    """
    if not 0 <= min_coverage <= 1:
        raise InputError(f"min_coverage is a share from 0 to 1, not {min_coverage}")
    data, mirror = _series(series), Direction.of(minima).mirror
    # Of values that share a time the most extreme counts, and the time counts once.
    merged = mirror(data).groupby(seconds(data.index)).max()
    index = data.index[np.unique(seconds(data.index), return_index=True)[1]]
    blocks, shares = assign_blocks(index, start_month, months)
    values = pd.Series(merged.to_numpy())[shares > 0].dropna()
    if values.empty:
        raise InputError("the series has no values in the chosen months")
    labels = blocks[values.index]
    places = values.groupby(labels).idxmax()
    table = pd.DataFrame(
        {
            "value": mirror(values.groupby(labels).max()),
            "time": pd.Series(index[places], places.index),
            "coverage": pd.Series(shares[values.index]).groupby(labels).sum().clip(upper=1),
        }
    ).reindex(pd.Index(np.arange(labels[0], labels[-1] + 1), name="year"))
    table["coverage"] = table["coverage"].fillna(0)
    table["used"] = (table["coverage"] >= min_coverage - 1e-9) & table["value"].notna()
    reasons = [
        f"only {share:.0%} covered" if share else "no data"
        for share in np.floor(100 * table["coverage"] + 1e-6).clip(lower=1)
        * (table["coverage"] > 0)
        / 100
    ]
    return table.assign(reason=np.where(table["used"], "", reasons))


def gridded_extremes(
    array: xr.DataArray,
    dim: str,
    start_month: int = 1,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float = MIN_COVERAGE,
    clean: Callable[[Array], Array] = np.asarray,
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """The extremes by year in every cell, NaN where a block is too incomplete.

    It reads a slice of time at once, passes it through `clean`, and reports its share to `advance`.
    """
    index = array.indexes[dim]
    moments, order = np.unique(seconds(index), return_index=True)
    if len(moments) < len(index):
        raise InputError(f"{dim} repeats {len(index) - len(moments)} times: drop the duplicates")
    blocks, shares = assign_blocks(index[order], start_month, months)
    years, series = np.unique(blocks[shares > 0]), array.transpose(dim, ...)
    extremes, pick = (
        np.full((len(years), *series.shape[1:]), np.nan),
        np.fmin if minima else np.fmax,
    )
    for extreme, year in zip(extremes, years):
        times, coverage = np.flatnonzero((blocks == year) & (shares > 0)), np.zeros(extreme.shape)
        for part in np.array_split(times, min(len(times) * extreme.size // _SLICE + 1, len(times))):
            values = clean(series[order[part]].to_numpy())
            if (code := find_code(values)) is not None:
                raise InputError(
                    f"the series holds {plain(code)}, which looks like a code for missing data: "
                    f"make it NaN, or give --missing={plain(code)}"
                )
            pick(extreme, pick.reduce(values, axis=0), out=extreme)
            coverage += np.tensordot(shares[part], ~np.isnan(values), 1)
        extreme[coverage < min_coverage - 1e-9] = np.nan
        advance(1 / len(years))
    coords = {name: c for name, c in array.coords.items() if dim not in c.dims} | {"year": years}
    return xr.DataArray(
        extremes, coords, ("year", *series.dims[1:]), array.name, array.attrs | _direction(minima)
    )


def _direction(minima: bool) -> dict[str, str]:
    """The fits look for it, since minima fitted as maxima give a plausible, wrong answer."""
    return {"extremes": Direction.of(minima).value}


def time_dimension(array: xr.DataArray) -> str | None:
    timed = [
        name
        for name, index in array.indexes.items()
        if isinstance(index, pd.DatetimeIndex | xr.CFTimeIndex)
    ]
    return str(timed[0]) if len(timed) == 1 else None


def left_out(table: pd.DataFrame) -> list[Note]:
    dropped = table.loc[~table["used"], "reason"]
    blocks = listing((f"{year} ({reason})" for year, reason in dropped.items()), 30)
    text = f"Left out for too little data: {blocks}."
    return [warning("incomplete_blocks", text, years=dropped.index)] if len(dropped) else []


def block_maxima(
    series: Any,
    start_month: int = 1,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float = MIN_COVERAGE,
) -> Any:
    """The extreme of each year, water year or season of a monthly, daily or sub-daily series.

    Parameters
    ----------
    series : pandas.Series or xarray.DataArray
        Indexed by time, in any order, time zone or CF calendar. NaNs are gaps. A DataArray with
        further dimensions gives one over `year`, with NaN for the blocks left out.
    start_month : int
        10 gives the US water year. A block is named by the year in which it ends.
    minima : bool
        Take the lowest value. Pass ``minima=True`` to the fit as well.
    months : list of int, optional
        A season, in order, such as [12, 1, 2].
    min_coverage : float
        A block with data for less of its time than this is left out, with a warning.
        `block_coverage` gives the whole account.

    Examples
    --------
    >>> bev.block_maxima(daily[:"2009"], months=[6, 7, 8]).index[[0, -1]].tolist()
    [2000, 2009]
    """
    if isinstance(series, xr.DataArray) and series.ndim > 1 and (dim := time_dimension(series)):
        return gridded_extremes(series, dim, start_month, minima, months, min_coverage)
    table = block_coverage(
        series, start_month, minima=minima, months=months, min_coverage=min_coverage
    )
    warn(left_out(table))
    extremes = table.loc[table["used"], "value"].rename(series.name)
    extremes.attrs.update(_direction(minima))
    return extremes
