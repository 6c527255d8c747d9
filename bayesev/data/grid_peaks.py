"""The peaks in every cell of a dated array, at one number a year."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data import coverage
from bayesev.data import grid_blocks as fields
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.declustering import Storms
from bayesev.data.fill_values import masked
from bayesev.data.time.calendars import DAY
from bayesev.data.time.durations import read_duration
from bayesev.data.time.timeline import Timeline
from bayesev.utils.arrays import Array
from bayesev.utils.spelling import option

_SLAB = 30_000_000  # values held at once
_ROOM = 1.5  # for the peaks that tie at a cell's threshold
_FACTS = ("threshold", "years_observed", "window_days", "mildest")


def peaks_in_cells(
    array: xr.DataArray, per_year: float, window: Any, blocking: Blocking, bounds: Any
) -> xr.DataArray:
    dim, times = fields.dated_dimension(array, bounds)
    return sliced_peaks([array], dim, times, blocking, masked, per_year=per_year, window=window)


def sliced_peaks(
    pieces: Sequence[xr.DataArray],
    dim: str,
    times: Timeline,
    blocking: Blocking,
    clean: Callable[[xr.DataArray], Any],
    advance: Callable[[float], Any] = float,
    *,
    per_year: float,
    window: Any,
) -> xr.DataArray:
    """As `fields.sliced_extremes`. Each cell's `_FACTS` come along as coordinates."""
    order, plan = fields.ordered(times, dim, blocking)
    plan = coverage.plan_for_rates(times[order], plan)
    seconds = None if window is None else read_duration(window, option("window"))
    room = int(_ROOM * per_year * len(plan.years)) + 1
    find = partial(_cells, order, times[order], plan, per_year, seconds, room)
    arrays = [piece.transpose(..., dim) for piece in pieces]
    like = arrays[0].isel({dim: 0}, drop=True)
    if arrays[0].chunks:
        data = clean(arrays[0]).chunk(dict.fromkeys(like.dims, "auto") | {dim: -1}).data
        chunks = *data.chunks[:-1], (room + len(_FACTS),)
        packed = data.map_blocks(find, chunks=chunks, meta=np.empty((0,) * data.ndim))
    else:
        rows, parts = max(_SLAB * len(like) // (like.size * len(order)), 1), []
        for start in range(0, len(like), rows):
            slab = [
                np.asarray(clean(array[start : min(start + rows, len(like))])) for array in arrays
            ]
            parts.append(find(np.concatenate(slab, axis=-1)))
            advance(len(parts[-1]) / len(like))
        packed = np.concatenate(parts)
    facts = {name: (like.dims, packed[..., room + i]) for i, name in enumerate(_FACTS)}
    attrs = fields.kept_attributes(pieces[0]) | {"peaks": blocking.direction.value}
    peaks = xr.DataArray(packed[..., :room], like.coords, (*like.dims, "peak"), attrs=attrs)
    return peaks.assign_coords(facts).rename(like.name)


def _cells(
    order: Array,
    times: Timeline,
    plan: Plan,
    per_year: float,
    window: float | None,
    room: int,
    values: Array,
) -> Array:
    cells = values.reshape(-1, values.shape[-1])[:, order].astype(float)
    coverage.refuse_codes(cells)
    years, season = coverage.of_years(cells.T, plan)[1].sum(axis=0), len(plan.blocking.season)
    mirror, step = plan.blocking.direction.mirror, times.step
    months, spells = times.months % 12, plan.slots // season * (season < 12)
    out = np.full((len(cells), room + len(_FACTS)), np.nan)
    for i, own in enumerate(mirror(cells)):
        seen = (own == own) & (plan.slots >= 0)
        if not seen.any() or coverage.seldom_seen(seen, plan).any():
            continue
        storms = Storms(own[seen], times.seconds[seen], months[seen], spells[seen], step)
        count = max(round(per_year * years[i]), 1)
        seconds = storms.window_for(count) if window is None else window
        level = storms.threshold_for(count, seconds)
        peaks = storms.values[storms.peaks(level, seconds)]
        if len(peaks) > room:  # they tie
            level, peaks = peaks.max(), peaks[:0]
        out[i, : len(peaks)] = mirror(peaks)
        out[i, room:] = mirror(level), years[i], seconds / DAY, mirror(peaks.min(initial=np.inf))
    return out.reshape(*values.shape[:-1], -1)
