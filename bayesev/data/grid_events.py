"""Decluster every cell of a dated array: its peaks, or the r largest events of each year."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, option
from bayesev.data import coverage, grid_blocks
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.declustering import Storms
from bayesev.data.grid_blocks import Shapes, over_cells
from bayesev.data.largest import largest_events, require_count
from bayesev.data.record import Metadata, Record
from bayesev.data.resolution import merge_ties
from bayesev.data.time.calendars import DAY, read_duration
from bayesev.data.time.timeline import Timeline

SEPARATION = "separate_ranks", "bunching"  # the coordinates that hold each cell's `Separation`
_ROOM = 1.5  # for the peaks that tie at a cell's threshold


def peaks_in_cells(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    per_year: float,
    run_length: Any,
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """The peaks along `peak`, with coordinates that say how each cell's were found.

    A DataArray has no room for a further dimension, so the `coverage` and the `annual_extreme` of
    each of the years in `coverage_year` lie along `peak` too.
    """
    order, plan = grid_blocks.ordered(times, dim, blocking)
    coverage.require_season(plan)
    grid_blocks.warn_of_running_totals(pieces[0], dim, times)
    plan = coverage.plan_for_rates(times[order], plan)
    seconds = None if run_length is None else read_duration(run_length, option("window"))
    room = max(int(_ROOM * per_year * len(plan.years)) + 1, len(plan.years))
    shapes: Shapes = {
        **{name: {"peak": room} for name in ("peaks_", "peak_year", "coverage", "annual_extreme")},
        **{
            name: {}
            for name in ("threshold", "years_observed", "window_days", "mildest", "crowding")
        },
    }
    decluster = partial(_decluster, order, times[order], plan, per_year, seconds, shapes)
    results = over_cells(decluster, pieces, dim, shapes, missing=missing, advance=advance)
    years = np.r_[plan.years, np.full(room - len(plan.years), np.nan)]
    peaks = results.set_coords(list(shapes)[1:])["peaks_"].assign_coords(
        coverage_year=("peak", years)
    )
    attrs = grid_blocks.kept_attributes(pieces[0], blocking) | {"peaks": blocking.direction.value}
    return peaks.rename(pieces[0].name).assign_attrs(attrs)


def _decluster(
    order: Array,
    times: Timeline,
    plan: Plan,
    per_year: float,
    run_length: float | None,
    shapes: Shapes,
    values: Array,
) -> dict[str, Array]:
    cells = values[:, order].astype(float)
    coverage.refuse_codes(cells)
    annual, covered = (each.T for each in coverage.of_years(cells.T, plan))
    season = len(plan.blocking.season)
    mirror = plan.blocking.direction.mirror
    step = times.step
    months = times.months % 12
    spells = plan.slots // season * (season < 12)
    years = plan.years[plan.slots // season]
    results = {
        name: np.full((len(cells), *shape.values()), np.nan) for name, shape in shapes.items()
    }
    for i, series in enumerate(merge_ties(mirror(cells))):
        seen = ~np.isnan(series) & (plan.slots >= 0)
        if not seen.any() or coverage.seldom_seen(seen, plan).any():
            continue
        storms = Storms(series[seen], times.seconds[seen], months[seen], spells[seen], step)
        count = max(round(per_year * covered[i].sum()), 1)
        seconds = storms.window_for(count) if run_length is None else run_length
        level = storms.threshold_for(count, seconds)
        rows = storms.peaks(level, seconds)
        if len(rows) > shapes["peaks_"]["peak"]:  # they tie
            level = storms.values[rows].max()
            rows = rows[:0]
        results["peaks_"][i, : len(rows)] = mirror(storms.values[rows])
        results["peak_year"][i, : len(rows)] = years[seen][rows]
        results["coverage"][i, : len(plan.years)] = covered[i]
        results["annual_extreme"][i, : len(plan.years)] = mirror(annual[i])
        results["threshold"][i] = mirror(level)
        results["years_observed"][i] = covered[i].sum()
        results["window_days"][i] = seconds / DAY
        results["crowding"][i] = storms.crowding(level, seconds)
        results["mildest"][i] = mirror(storms.values[rows].min(initial=np.inf))
    return results


def largest_in_cells(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    largest: int,
    run_length: Any,
    missing: Sequence[float] = (),
    advance: Callable[[float], Any] = float,
) -> xr.DataArray:
    """The events over `year` and `rank`. A cell that has no usable year is NaN."""
    count = require_count(largest)
    plan = grid_blocks.ordered(times, dim, blocking)[1]
    if run_length is not None:
        read_duration(run_length, option("window"))  # so that a mistake here is no cell's
    attrs = grid_blocks.kept_attributes(pieces[0], blocking) | grid_blocks.attributes(
        None, blocking
    )
    metadata = Metadata(units=str(pieces[0].attrs.get("units", "")) or None, absent="gap")
    grid_blocks.warn_of_running_totals(pieces[0], dim, times)

    def rank(values: Array) -> dict[str, Array]:
        coverage.refuse_codes(values)
        events = np.full((len(values), len(plan.years), count), np.nan)
        shares = np.zeros(events.shape[:2])
        separations = np.zeros((len(values), 2))
        for cell, observed, separation, series in zip(
            events, shares, separations, values.astype(float)
        ):
            with suppress(InputError):
                annual = largest_events(
                    Record(series, times, metadata, blocking=blocking),
                    count,
                    run_length,
                )[0]
                rows = np.searchsorted(plan.years, annual.dates.years())
                cell[rows, 0] = annual.values
                cell[rows, 1:] = annual.lesser
                observed[rows] = annual.shares
                separation[:] = annual.separation
                for year, share in annual.mild_years:
                    observed[year - plan.years[0]] = share
        return {"events_": events, "shares_": shares} | dict(zip(SEPARATION, separations.T))

    by_year = {"years_": len(plan.years)}
    shapes: Shapes = {"events_": by_year | {"rank": count}, "shares_": by_year} | {
        name: {} for name in SEPARATION
    }
    results = over_cells(rank, pieces, dim, shapes, missing=missing, advance=advance)
    results = results.set_coords(["shares_", *SEPARATION]).drop_vars("year", errors="ignore")
    results = results.rename(years_="year", shares_=grid_blocks.OBSERVED_SHARE)
    events = results["events_"].transpose("year", "rank", ...)
    events = events.assign_coords(year=plan.years, rank=np.arange(1, count + 1))
    return events.rename(pieces[0].name).assign_attrs(attrs, largest=count)
