"""`fit_largest`: the r largest events of each block."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data import largest as tables
from bayesev.data.blocks import blocking_for
from bayesev.data.extraction import require_direction
from bayesev.data.observations import Observations
from bayesev.data.time import labels
from bayesev.extremes import solution
from bayesev.extremes.given import Extremes
from bayesev.extremes.model import read_study
from bayesev.extremes.priors import Bounds, PriorLike, shape_prior
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.writing import as_tree
from bayesev.io.largest_files import of_record
from bayesev.io.read import Record
from bayesev.results import tree as trees
from bayesev.results.direction import Direction
from bayesev.results.notes import warn
from bayesev.utils.arrays import as_floats
from bayesev.utils.errors import InputError


def fit_largest(
    table: Any,
    largest: int | None = None,
    *,
    prior: PriorLike = "reference",
    xi_bounds: Bounds | None = None,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    minima: bool = False,
    start_month: int | None = None,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    suspects: Suspects = "refuse",
) -> xr.DataTree:
    """The posterior of the block maximum's GEV, from several of each block's largest events.

    Parameters
    ----------
    table : DataFrame, two-dimensional array, Series or Record
        A row for each block, from its largest value down, as from ``block_maxima(largest=r)``.
        A row may end in NaNs. Columns of dates are checked for storms that come twice. A Series
        lists the events by date or by year.
    largest : int, optional
        Use only so many of each block.
    start_month : int
        Of each year, for events by date.
    prior, xi_bounds, level_prior, draws, chains, random_seed, minima, floor
        As in `fit_gev`.
    location, scale, proportional, suspects
        As in `fit_gev`. Dropping a suspect drops its block.

    See Also
    --------
    block_maxima, fit_peaks

    References
    ----------
    Smith (1986), Extreme value theory based on the r largest annual events, J. Hydrology 86.

    Examples
    --------
    >>> idata = bev.fit_largest(bev.block_maxima(daily[:"2009"], largest=5), random_seed=1)
    >>> round(float(bev.return_level(idata, 10).median()))
    8
    """
    shape, direction = trees.sample_shape(chains, draws), Direction.of(minima)
    blocking = blocking_for(table, direction, start_month=start_month)
    if isinstance(table, Record):
        table = of_record(table, blocking, largest)
    given = table if isinstance(table, Extremes) else Extremes(table)
    own = given.values.to_pandas() if isinstance(given.values, xr.DataArray) else given.values
    require_direction(given.values, direction)
    attrs = getattr(given.values, "attrs", {})
    name = attrs.get("quantity", getattr(own, "name", None) if np.ndim(own) == 1 else None)
    if np.ndim(own) == 1:
        if (times := labels.times_of(own)) is None:
            raise InputError("give a row for each block, or events that are indexed by their dates")
        own = tables.of_events(as_floats(own, "the events"), times, blocking)
    rows = tables.of_table(own, direction)
    largest = None if largest is None else tables.require_count(largest)
    if "window" not in attrs:  # else they were taken from a series here
        tables.require_largest(rows, direction, largest)
    rows = rows.iloc[:, :largest]
    first = rows.iloc[:, 0].rename(name)
    first.attrs = {key: attrs[key] for key in ("units",) if attrs.get(key)}
    frames = {"location": location, "scale": scale, "proportional": proportional}
    censoring = None, None, None, None
    study = read_study(
        given._replace(values=first), minima, censoring, frames, None, floor, level_prior
    )
    chosen = shape_prior(prior, xi_bounds)
    blocks, notes = policy.screen_record(study.observations, chosen, suspects, study.terms)
    study = study._replace(observations=_with_the_rest(blocks, rows))
    rng = np.random.default_rng(random_seed)
    found = solution.solve_screened(study, chosen, notes, chains * draws, rng)
    warn(found.notes)
    return as_tree(found, shape, False)


def _with_the_rest(blocks: Observations, rows: pd.DataFrame) -> Observations:
    """Each event is a point, and the last of its block is a level too."""
    kept = rows.to_numpy()[slice(None) if blocks.positions is None else blocks.positions]
    values = blocks.direction.mirror(kept)
    floor = -np.inf if blocks.floor is None else blocks.floor
    if blocks.direction.pick(kept < floor, kept <= floor).any():
        raise InputError(
            f"some values reach the floor of {floor:g}: fit one extreme a year instead"
        )
    block, rank = np.nonzero(values == values)
    own, last = values[block, rank], np.r_[np.diff(block) > 0, True]
    # A dry day is no event: it shows only that the block had no more.
    lower = np.where(kept[block, rank] == floor, -np.inf, own)
    each = blocks.take(block)
    return replace(each, values=own, lower=lower, upper=own, kind="largest", weights=1.0 * last)
