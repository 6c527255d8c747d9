"""`fit_durations`: intensity-duration-frequency (IDF) curves, as depths, from one rain series."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data import blocks
from bayesev.data.amounts import as_amounts
from bayesev.data.history import history_left_out
from bayesev.data.record import History, Metadata, Record, concatenated
from bayesev.data.running import FILLED
from bayesev.data.time.durations import read_duration, spoken
from bayesev.data.unit_parser import DEPTH, Dimensions
from bayesev.data.units import dimensions_of, is_flow
from bayesev.extremes.inputs import record_for
from bayesev.extremes.region.fit import fit_sites
from bayesev.extremes.region.sites import SiteOptions
from bayesev.extremes.screening.suspects import Suspects
from bayesev.io.stations import Stations
from bayesev.results import tree as trees
from bayesev.results.notes import Note
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option

_DAILY = "1D", "2D", "3D", "5D", "7D", "10D"
_FINER = "5min", "10min", "15min", "30min", "1h", "2h", "3h", "6h", "12h", "1D", "2D", "3D"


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
    series : Series, DataArray, Record, table or path
        The depth that fell in each step; or a rate, if its units say so, as "mm/h" does.
        Running totals are differenced, with a warning.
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
    asked: dict[str, Any] = {
        "start_month": start_month,
        "months": months,
        "min_coverage": min_coverage,
    }
    record = record_for(series, False, **asked)
    fill_gaps |= record.blocking.fill_gaps
    members = [_as_depths(blocks.planned(member)[0]) for member in record.each_member()]
    lengths = _read_durations(durations, members[0].dates.step)
    stations, notes = Stations(), dict[str, Note]()
    for seconds in lengths:
        totals = {
            "duration": pd.Timedelta(seconds=seconds),
            "statistic": "sum",
            "fill_gaps": fill_gaps,
        }
        annual = concatenated(
            [blocks.block_extremes(m.described(notes=()).blocked(False, **totals)) for m in members]
        )
        stations[spoken(seconds)] = replace(
            annual,
            metadata=Metadata(
                annual=True, extremes=record.direction, season=annual.metadata.season
            ),
            history=History(),
        )
        # One of each kind will do, and a warning outranks a mere note.
        for note in annual.notes:
            if note.code not in notes or (note.severity, notes[note.code].severity) == (
                "warning",
                "info",
            ):
                notes[note.code] = note
    stations.metadata = members[0].metadata.adding(
        [*notes.values(), *history_left_out(record)], [FILLED] if fill_gaps else []
    )
    shape = trees.sample_shape(chains, draws)
    tree = fit_sites(stations, "duration", shape, random_seed, SiteOptions(floor=0), suspects)
    hours = pd.Series(lengths / 3600, list(stations))[tree["posterior"]["duration"].values]
    tree["posterior"] = (
        tree["posterior"].to_dataset().assign_coords(hours=("duration", hours.values))
    )
    return tree


def _read_durations(durations: Sequence[Any] | None, step: float) -> np.ndarray:
    """In seconds, shortest first."""
    if durations is None:
        usual = _DAILY if step > 12 * 3600 else _FINER
        durations = [each for each in usual if read_duration(each, "") % step == 0]
    lengths = np.unique([read_duration(each, option("durations")) for each in np.ravel(durations)])
    if len(lengths) < 3:
        raise InputError(f"pooling needs at least three {option('durations')}, as in 1D,3D,7D")
    return lengths


def _as_depths(series: Record) -> Record:
    if is_flow(series.units):
        raise InputError(f"a flow in {series.units} is no depth of rain: fit its running means")
    if series.values.min() < 0:
        raise InputError("the series has negative values, so it is no depth of rain")
    depths = as_amounts(series.blocked(False, duration="1D", statistic="sum"))
    if dimensions_of(depths.units) not in (None, DEPTH, Dimensions()):
        raise InputError(f"values in {series.units} are no depths of rain: fit their running means")
    return depths
