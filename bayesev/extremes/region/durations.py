"""`fit_durations`: depth, duration and frequency, from one rain series."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data import blocks
from bayesev.data.running import FILLED
from bayesev.data.time.durations import read_duration, spoken
from bayesev.data.units import is_flow
from bayesev.extremes.region.fit import fit_table
from bayesev.extremes.screening.suspects import Suspects
from bayesev.results import storage
from bayesev.results import tree as trees
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option

_DAILY = "1D", "2D", "3D", "5D", "7D", "10D"
_FINER = "5min", "10min", "15min", "30min", "1h", "2h", "3h", "6h", "12h", "1D", "2D", "3D"
_RATE = re.compile(r"(.+?)(?: ?/ ?(s|min|hr?|hour|d|day)| (s|h|d|day)-1)")


def fit_durations(
    series: Any,
    durations: Sequence[Any] | None = None,
    *,
    start_month: int | None = None,
    months: Sequence[int] | None = None,
    min_coverage: float | None = None,
    fill_gaps: bool = False,
    draws: int = 1000,
    chains: int = 4,
    random_seed: Any = None,
    suspects: Suspects = "refuse",
) -> xr.DataTree:
    """Fit the annual maxima of rain totals over several durations, with a pooled shape.

    The durations are treated as the dependent sites of `fit_gev_region`. In `return_level`, no
    draw's depth falls as the duration grows.

    Parameters
    ----------
    series : pandas.Series, xarray.DataArray or Record
        The depth that fell in each step; or a rate, if its units say so, as "mm/h" does.
    durations : list of str, optional
        At least three, as in ``["1h", "6h", "1D"]``. By default the usual ones for the step.
    start_month, months, min_coverage, fill_gaps
        As in `block_maxima`.
    draws, chains, random_seed, suspects
        As in `fit_gev`.

    Returns
    -------
    xarray.DataTree
        As from `fit_gev_region`, over `duration`, with the coordinate `hours`.

    See Also
    --------
    plot_durations, region_summary

    Examples
    --------
    >>> idata = bev.fit_durations(daily[:"2009"], ["1D", "3D", "7D"], random_seed=1)
    >>> bev.return_level(idata, 10).duration.values.tolist()
    ['1 day', '3 days', '7 days']
    """
    asked = {"start_month": start_month, "months": months, "min_coverage": min_coverage}
    blocking = blocks.blocking_for(series, Direction.MAXIMA, **asked)
    fill_gaps |= blocking.fill_gaps
    dated = _as_depths(blocks.ordered(blocks.read_series(series), Direction.MAXIMA))
    if dated.values.min() < 0:
        raise InputError("the series has negative values, so it is no depth of rain")
    if durations is None:
        step = dated.times.step
        usual = _DAILY if step > 12 * 3600 else _FINER
        durations = [each for each in usual if read_duration(each, "") % step == 0]
    lengths = np.unique([read_duration(each, option("durations")) for each in np.ravel(durations)])
    if len(lengths) < 3:
        raise InputError(f"pooling needs at least three {option('durations')}, as in 1D,3D,7D")
    columns, notes = {}, dict[str, Note]()
    for seconds in lengths[::-1]:
        duration = pd.Timedelta(seconds=seconds)
        own = replace(blocking, duration=duration, statistic="sum", fill_gaps=fill_gaps)
        account, found = blocks.account(dated, own)
        columns[spoken(seconds)] = account["value"].where(account["used"])
        # One of each kind will do, and a warning outranks a mere note.
        for note in found:
            if note.severity == "warning" or notes.get(note.code, note).severity == "info":
                notes[note.code] = note
    table = pd.DataFrame(columns).iloc[:, ::-1].dropna(how="all")
    table.attrs.update(quantity=None if dated.name is None else str(dated.name), units=dated.units)
    shape, told = (
        trees.sample_shape(chains, draws),
        [*dated.notes, *notes.values(), *blocks.history_left_out(series)],
    )
    tree = fit_table(table, "duration", shape, random_seed, {"floor": 0}, suspects, told=told)
    hours = pd.Series(lengths / 3600, table.columns)[tree["posterior"]["duration"].values]
    tree["posterior"] = (
        tree["posterior"].to_dataset().assign_coords(hours=("duration", hours.values))
    )
    source = (series.source(),) if hasattr(series, "reading") else ()
    return storage.amend(
        tree, source=(*source, *[FILLED] * fill_gaps), station=getattr(series, "station", None)
    )


def _as_depths(series: blocks.Dated) -> blocks.Dated:
    if is_flow(series.units):
        raise InputError(f"a flow in {series.units} is no depth of rain: fit its running means")
    if not (rate := _RATE.fullmatch(series.units or "")):
        return series
    factor = series.times.step / read_duration(f"1{rate[2] or rate[3]}", "")
    note = info("converted", f"The rates in {series.units} were turned into depths.")
    return series._replace(
        values=series.values * factor, units=rate[1], notes=(*series.notes, note)
    )
