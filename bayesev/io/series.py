"""Block maxima and peaks of a dated series or array, for users to look at or to fit."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.description import Direction
from bayesev.core.errors import InputError
from bayesev.core.formatting import listing
from bayesev.core.notes import warn
from bayesev.data import blocks, grid_blocks
from bayesev.data.coverage import Blocking
from bayesev.data.declustering import peaks_in_cells
from bayesev.data.history import history_left_out
from bayesev.data.largest import largest_events, largest_in_cells
from bayesev.data.peaks import decluster, require_one_kind, resolution_of
from bayesev.data.record import concatenated
from bayesev.data.time.timeline import spoken
from bayesev.io.objects import attributes_of, is_grid
from bayesev.io.read import as_record


def block_coverage(
    series: Any,
    start_month: int | None = None,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    bounds: Any = None,
) -> pd.DataFrame:
    """Return each block's extreme, when that fell, and whether the block is whole (`used`).

    Examples
    --------
    >>> bev.block_coverage(daily).loc[2010, "reason"]
    'only 4% covered'
    """
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    record = as_record(series, bounds=bounds).blocked(minima, **asked)
    return blocks.account(*blocks.planned(record, is_checked=False))[0]


def block_maxima(
    series: Any,
    start_month: int | None = None,
    *,
    minima: bool = False,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    bounds: Any = None,
    duration: Any = None,
    statistic: str | None = None,
    fill_gaps: bool | None = None,
    largest: int | None = None,
    window: Any = None,
) -> Any:
    """Return the extreme of each year or season of a series with a step of up to half a year.

    Parameters
    ----------
    series : Series, DataArray, Record, table or path
        Indexed by time, in any order, time zone or CF calendar. NaNs are gaps. A Record keeps the
        options that it was read with, unless others are given. A DataArray with
        further dimensions, or with dask's chunks, gives one over `year`, with NaN for the blocks
        that are not listed, and the coordinate `observed_share`. For dask it is lazy.
    start_month : int
        1 by default, and 10 for the US water year. A block is named by the year in which it ends.
    minima : bool
        Take the lowest value. Pass ``minima=True`` to the fit as well.
    months : sequence of int, optional
        A season, in order, such as [12, 1, 2].
    min_coverage : float
        A block with data for less of its time than this, by default 0.9, is partial. It is listed
        only if its extreme reaches the median. The result says how much of each was observed, and
        the fits count it by that share. Time is weighted by the season of the series' extremes.
    bounds : xarray.DataArray, optional
        The start and end of each time of a DataArray, such as ``dataset["time_bnds"]``.
    duration : str or timedelta, optional
        Take the extremes of a running `statistic` over this time, as in "7D". A window counts in
        the block in which it ends, and not at all if it holds a gap.
    statistic : {"sum", "mean"}
        Needed with a duration.
    fill_gaps : bool
        Give each gap of one step, or of up to a quarter of the duration, the milder of its two
        neighbours. Without this, gaps that cost many years their extreme are an error.
    largest : int, optional
        Take so many separate events of each block, as the columns of a table for `fit_largest`.
        A grid gets the dimension `rank`, for `fit_gev_grid`.
    window : str or timedelta, optional
        An event is the extreme of this much time on either side. By default, as in `find_peaks`.

    See Also
    --------
    block_coverage, find_peaks

    Examples
    --------
    >>> bev.block_maxima(daily[:"2009"], months=[6, 7, 8]).index[[0, -1]].tolist()
    [2000, 2009]
    """
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    totals = {"duration": duration, "statistic": statistic, "fill_gaps": fill_gaps}
    if window is not None and largest is None:
        raise InputError("window parts the events of largest=; a running sum or mean is duration=")
    if is_grid(series) and (largest is None or series.ndim > 1):
        blocking = Blocking().changed(Direction.of(minima), **asked, **totals)
        dim, times = grid_blocks.dated_dimension(series, bounds)
        if largest is None:
            return grid_blocks.block_extremes([series], dim, times, blocking)
        return largest_in_cells([series], dim, times, blocking, largest, window)
    record = as_record(series, bounds=bounds).blocked(minima, **asked, **totals)
    if largest is None:
        annual = concatenated(
            [blocks.block_extremes(member, for_fit=False) for member in record.each_member()]
        )
        extremes = annual.series
    else:
        annual, run_length = largest_events(record, largest, window, for_fit=False)
        values = np.column_stack([annual.values, annual.lesser])  # type: ignore[list-item]
        extremes = pd.DataFrame(values, annual.series.index).rename(columns=lambda i: f"r{i + 1}")
        extremes.attrs.update(quantity=annual.quantity, window=spoken(run_length))
    warn([*annual.notes, *history_left_out(record)])
    extremes.attrs.update(
        grid_blocks.attributes(annual.units, record.blocking) | attributes_of(annual)
    )
    return extremes


def find_peaks(
    series: Any,
    threshold: float | None = None,
    window: Any = None,
    *,
    per_year: float | None = None,
    minima: bool = False,
    months: Sequence[int] | None = None,
    bounds: Any = None,
) -> Any:
    """Decluster a series: give the peak of each storm that passes a threshold.

    Parameters
    ----------
    series : Series, DataArray, Record, table or path
        As in `block_maxima`. A DataArray with further dimensions needs `per_year`, and gives the
        peaks of each cell along `peak`, for `fit_gev_grid`.
    threshold : float
        A peak is strictly over it; for minima, under it.
    window : str or timedelta, optional
        The run length: a storm ends after this long without passing the threshold, as in "3D". "0D"
        keeps every exceedance. By default the extremal index of the record chooses it.
    per_year : float
        In place of `threshold`: the number of peaks that a year is to have, on average.
    minima, months, bounds
        As in `block_maxima`.

    Returns
    -------
    pandas.Series
        By time. Its `attrs` give the `threshold`, the `window`, the `years` that were observed,
        which leave out gaps, their `coverage`, the yearly `rate` and the `extremal_index`.

    See Also
    --------
    fit_peaks

    Examples
    --------
    >>> peaks = bev.find_peaks(daily, 5.0, "2D")
    >>> bool(peaks.min() > 5), round(peaks.attrs["years"], 1), peaks.attrs["window"]
    (True, 10.0, '2 days')
    """
    if (threshold is None) == (per_year is None):
        raise InputError("give either a threshold or per_year; fit_peaks needs neither")
    require_one_kind(per_year, None, None)
    if is_grid(series):
        if per_year is None:
            raise InputError(f"the series has dimensions {listing(series.dims)}: give per_year")
        blocking = Blocking().changed(Direction.of(minima), months=months)
        dim, times = grid_blocks.dated_dimension(series, bounds)
        return peaks_in_cells([series], dim, times, blocking, per_year, window)
    record = as_record(series, bounds=bounds).blocked(minima, months=months)
    declustered = decluster(
        record, threshold, window, None, lambda years: round((per_year or 0) * years)
    )
    warn([*declustered.metadata.notes, *history_left_out(record)])
    logging.getLogger("bayesev").info(declustered.metadata.source[-1])
    peaks = declustered.events.series
    peaks.attrs.update(
        peaks=record.direction.value,
        threshold=record.direction.mirror(declustered.threshold)
        if threshold is None
        else float(threshold),
        resolution=resolution_of(record, declustered.observed.storms),
        crowding=declustered.crowding(declustered.threshold),
        mildest=float(record.direction.mirror(declustered.values.min())),
        window=spoken(declustered.run_length),
        years=declustered.years,
        count=len(peaks),
        rate=len(peaks) / declustered.years,
        extremal_index=declustered.observed.storms.extremal_index(declustered.threshold),
        season=record.blocking.season.tolist(),
        coverage=None if declustered.coverage is None else declustered.coverage.to_dict(),
    )
    return peaks
