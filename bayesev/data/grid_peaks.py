"""Decluster every cell of a dated array, at one number of peaks a year."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data import coverage, grid_blocks
from bayesev.data.cells import Shapes, over_cells
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.declustering import Storms
from bayesev.data.time.calendars import DAY
from bayesev.data.time.durations import read_duration
from bayesev.data.time.timeline import Timeline
from bayesev.utils.arrays import Array
from bayesev.utils.spelling import option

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

    A DataArray has no room for a further dimension, so the `coverage` of each of the years in
    `coverage_year` lies along `peak` too.
    """
    order, plan = grid_blocks.ordered(times, dim, blocking)
    plan = coverage.plan_for_rates(times[order], plan)
    seconds = None if run_length is None else read_duration(run_length, option("window"))
    room = max(int(_ROOM * per_year * len(plan.years)) + 1, len(plan.years))
    shapes: Shapes = {
        **{name: {"peak": room} for name in ("peaks_", "peak_year", "coverage")},
        **{name: {} for name in ("threshold", "years_observed", "window_days", "mildest")},
    }
    decluster = partial(_decluster, order, times[order], plan, per_year, seconds, shapes)
    found = over_cells(decluster, pieces, dim, shapes, missing=missing, advance=advance)
    years = np.r_[plan.years, np.full(room - len(plan.years), np.nan)]
    peaks = found.set_coords(list(shapes)[1:])["peaks_"].assign_coords(
        coverage_year=("peak", years)
    )
    attrs = grid_blocks.kept_attributes(pieces[0]) | {"peaks": blocking.direction.value}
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
    covered, season = coverage.of_years(cells.T, plan)[1].T, len(plan.blocking.season)
    mirror, step = plan.blocking.direction.mirror, times.step
    months, spells = times.months % 12, plan.slots // season * (season < 12)
    years = plan.years[plan.slots // season]
    found = {name: np.full((len(cells), *shape.values()), np.nan) for name, shape in shapes.items()}
    for i, series in enumerate(mirror(cells)):
        seen = ~np.isnan(series) & (plan.slots >= 0)
        if not seen.any() or coverage.seldom_seen(seen, plan).any():
            continue
        storms = Storms(series[seen], times.seconds[seen], months[seen], spells[seen], step)
        count = max(round(per_year * covered[i].sum()), 1)
        seconds = storms.window_for(count) if run_length is None else run_length
        level = storms.threshold_for(count, seconds)
        rows = storms.peaks(level, seconds)
        if len(rows) > shapes["peaks_"]["peak"]:  # they tie
            level, rows = storms.values[rows].max(), rows[:0]
        found["peaks_"][i, : len(rows)] = mirror(storms.values[rows])
        found["peak_year"][i, : len(rows)] = years[seen][rows]
        found["coverage"][i, : len(plan.years)] = covered[i]
        found["threshold"][i], found["years_observed"][i] = mirror(level), covered[i].sum()
        found["window_days"][i] = seconds / DAY
        found["mildest"][i] = mirror(storms.values[rows].min(initial=np.inf))
    return found
