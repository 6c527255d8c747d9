"""Fit a batch of cells that hold the r largest events of each year."""

import numpy as np

from bayesev.data.extraction import with_lesser_events
from bayesev.data.observations import MIN_DISTINCT
from bayesev.data.record import Separation
from bayesev.extremes.agreement import supported_ranks
from bayesev.extremes.grid.blocks import Partial, observations_of
from bayesev.extremes.grid.sampled import fit_cell
from bayesev.extremes.grid.task import Batch, Task
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError


def fit_largest(
    task: Task, values: Array, shares: Array | None = None, *separation: Array
) -> dict[str, Array]:
    """Each row holds one year's events from the largest down, then the next year's."""
    batch, mirror = Batch(task, len(values)), task.direction.mirror
    flags, events = batch.flags, values.astype(float).reshape(len(values), len(task.used), -1)
    annual = np.where(task.used, mirror(events[:, :, 0]), np.nan)
    distinct = 1 + np.sum(np.diff(np.sort(annual, axis=1), axis=1) > 0, axis=1)
    flags["empty"], flags["infinite_value"] = (
        np.isnan(annual).all(axis=1),
        np.isinf(values).any(axis=1),
    )
    flags["too_few_distinct_values"] = distinct < MIN_DISTINCT
    batch.test_trends(annual, np.zeros(len(values), bool))  # each cell's own screening flags them
    floors = task.floors(annual)
    partial = Partial.of(
        annual, None if shares is None else shares[:, :: events.shape[2]], task.used
    )
    for i in np.flatnonzero(~flags.without_results):
        try:
            cell = with_lesser_events(
                observations_of(task, annual[i], floors[i], partial, i), events[i, :, 1:]
            )
        except InputError:
            flags["reaches_floor"][i] = True
            continue
        apart = Separation(int(separation[0][i]), separation[1][i]) if separation else None
        cell, fewer = supported_ranks(cell, apart, task.model)
        flags["fewer_events"][i] = bool(fewer)
        event = task.event_among(mirror(events[i, :, 0]))
        batch.add_sampled(i, *fit_cell(task, cell, event))
    return batch.finished(annual)
