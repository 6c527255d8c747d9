"""`fit_largest`: the r largest events of each block."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.data.extraction import observe_blocks
from bayesev.data.largest import ranked_events
from bayesev.extremes.agreement import supported_ranks
from bayesev.extremes.inputs import record_for, years_in
from bayesev.extremes.model import specify
from bayesev.extremes.priors import Bounds, PriorLike
from bayesev.extremes.screening import policy
from bayesev.extremes.screening.suspects import Suspects
from bayesev.extremes.seasons import with_seasons_tested
from bayesev.extremes.solution import solve_screened
from bayesev.extremes.trend_beside import told_with_trend
from bayesev.extremes.writing import as_tree
from bayesev.results import tree as trees
from bayesev.results.notes import warn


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
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    window: Any = None,
    historical: Any = None,
    below: Mapping[float, Any] | None = None,
    location: Any = None,
    scale: Any = None,
    proportional: Any = None,
    offset: Any = None,
    floor: float | None = None,
    level_prior: Mapping[float, Any] | None = None,
    leave_out: Any = None,
    suspects: Suspects = "refuse",
    check_events: bool = True,
) -> xr.DataTree:
    """The posterior of the block maximum's GEV, from several of each block's largest events.

    The fit is tested against the record's annual extremes. It uses no more events of each block
    than they support, down to those extremes alone, and its notes say what it used.

    Parameters
    ----------
    table : DataFrame, two-dimensional array, Series, Record or path
        A row for each block, from its largest value down, as from ``block_maxima(largest=r)``.
        A row may end in NaNs. Columns of dates are checked for storms that come twice. A Series
        lists the events by date or by year, or is a whole series from which to take them.
    largest : int, optional
        Use only so many of each block.
    start_month : int
        Of each year, for events by date.
    months, min_coverage, window
        For a whole series, as in `block_maxima`.
    historical, below
        As in `fit_peaks`.
    prior, xi_bounds, level_prior, draws, chains, random_seed, minima, floor
        As in `fit_gev`.
    location, scale, proportional, offset, leave_out, suspects
        As in `fit_gev`. Dropping a suspect drops its block.
    check_events : bool
        False uses the events whatever the annual extremes say.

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
    shape, rng = trees.sample_shape(chains, draws), np.random.default_rng(random_seed)
    parts = {"location": location, "scale": scale, "proportional": proportional, "offset": offset}
    blocking: dict[str, Any] = {
        "start_month": start_month,
        "months": months,
        "min_coverage": min_coverage,
    }
    record = record_for(table, minima, parts, historical, below, ranked=True, **blocking)
    events = ranked_events(record, largest, window)
    observations = observe_blocks(events, parts, floor=floor, leave_out=years_in(leave_out))
    model = specify(prior, xi_bounds, parts, level_prior, minima)
    observations, notes = policy.screen_record(observations, model.prior, suspects, model.terms)
    if check_events:
        observations, fewer = supported_ranks(observations, events.separation, model)
        notes = [*fewer, *notes]
    annual = observations if observations.kind == "blocks" else observations.block_extremes()
    notes = told_with_trend(notes, annual, model.prior)
    solution = solve_screened(observations, model, notes, chains * draws, rng)
    warn(solution.notes)
    return with_seasons_tested(as_tree(solution, shape, False))
