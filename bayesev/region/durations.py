"""`fit_durations`: intensity-duration-frequency (IDF) curves, with durations as sites."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.core import tree as trees
from bayesev.core.arrays import Array
from bayesev.core.errors import InputError, SuspectValuesError, option
from bayesev.core.formatting import listing, number, plain
from bayesev.core.notes import Note, noted
from bayesev.data import blocks
from bayesev.data.amounts import FILLED
from bayesev.data.coverage import Plan
from bayesev.data.history import history_left_out
from bayesev.data.record import History, Metadata, Record, concatenated
from bayesev.data.time.timeline import read_duration, spoken
from bayesev.data.units import DEPTH, Dimensions, summed
from bayesev.gev.options import (
    BLOCKING,
    IDF,
    Duration,
    FitOptions,
    RecordLike,
    picked,
    takes_options,
    without,
)
from bayesev.gev.prepare import record_for, years_in
from bayesev.io.stations import Stations, as_table_of_durations
from bayesev.region.fit import fit_sites
from bayesev.region.places import Places
from bayesev.region.sites import FEWEST

SLIDING = "sliding_totals"  # the note that tells of the correction
_DAILY = "1D", "2D", "3D", "5D", "7D", "10D"
_FINER = "5min", "10min", "15min", "30min", "1h", "2h", "3h", "6h", "12h", "1D", "2D", "3D"
_HOUR = 3600.0
_ROUNDING = 0.05  # by which a table's depth may fall with the duration before it is doubted


@takes_options(IDF)
def fit_durations(
    series: RecordLike,
    durations: Sequence[Duration] | None = None,
    *,
    sliding: bool | Duration | None = None,
    rate: float = 0.0,
    **options: Unpack[FitOptions],
) -> xr.DataTree:
    """Fit the annual maxima of rain totals over several durations, as smooth curves.

    The durations are the sites of `fit_gev_region`, along a line of log duration. Results are
    depths, and in `return_level` no draw's depth falls as the duration grows.

    Parameters
    ----------
    series : Series, DataArray, Record, table or path
        The depth that fell in each step; or a rate, if its units say so, as "mm/h" does.
        Running totals are differenced, with a warning. Or a table of annual maxima with a column
        for each duration, such as "5min" and "1h", of depths or of intensities per hour.
    durations : list of str, optional
        At least three, as in ``["1h", "6h", "1D"]``. By default the table's, or the usual ones for
        the series' step.
    sliding : bool or str, optional
        Raise totals over n whole steps by n / (n - 1/8), to those that may start at any moment.
        That is the default for a series. For a table, give the gauge's step, as in "1h"; True takes
        its shortest duration for that.
    rate : float
        A known change for each degree of warming, such as 0.07, in place of a fitted covariate.
        ``at={"warming": 2}`` is then a climate 2 degrees warmer than that of the record.

    Returns
    -------
    xarray.DataTree
        As from `fit_gev_region`, over `duration`. The group `places` has each one's `hours`.

    See Also
    --------
    plot_durations, region_summary, predict_sites

    Examples
    --------
    >>> idata = bev.fit_durations(daily[:"2009"], ["1D", "3D", "7D"], random_seed=1)
    >>> bev.return_level(idata, 10).duration.values.tolist()
    ['1 day', '3 days', '7 days']
    """
    if not abs(rate) < 0.5 or (rate and options["proportional"] is not None):
        raise InputError(f"{option('rate')} is a share, as 0.07 for 7%, and takes no covariate")
    if (table := as_table_of_durations(series)) is None:
        sliding = True if sliding is None else sliding
        record = record_for(series, options | {"fill_gaps": False})
        stations, lengths = _of_series(record, durations, sliding, options["fill_gaps"])
    elif picked(options, BLOCKING):
        raise InputError("a table holds annual maxima already, so it takes no season or coverage")
    else:
        stations, lengths = _of_table(table, durations, sliding)
        options = _screened_years(stations, lengths, options)
    of_maxima = without(options, BLOCKING) | {"floor": 0}
    tree = fit_sites(stations, duration_places(lengths), "duration", of_maxima)
    hours = pd.Series(lengths / _HOUR, list(stations))[
        trees.group(tree, "posterior")["duration"].values
    ]
    tree = storage.stamp(tree, replace(storage.describe(tree), known_rate=rate))
    return trees.set_places_apart(tree, hours=("duration", hours.values))


def seconds_of(durations: Any) -> Array:
    """Return the distinct durations in seconds, shortest first."""
    lengths = np.unique([read_duration(each, option("durations")) for each in np.ravel(durations)])
    if not lengths.all():
        raise InputError("a duration must be longer than 0")
    return lengths


def duration_places(lengths: Array) -> Places:
    table = pd.DataFrame({"log_hours": np.log(lengths / _HOUR)}, [spoken(each) for each in lengths])
    return Places(table, table, is_curve=True)


def _enough(lengths: Array) -> Array:
    if len(lengths) < FEWEST:
        raise InputError(f"pooling needs at least three {option('durations')}, as in 1D,3D,7D")
    return lengths


def _sliding_factors(lengths: Array, sliding: Any, step: float) -> tuple[Array, list[Note]]:
    """Return Weiss's (1964) factors, or ones, and the note that tells of them."""
    if not sliding:
        return np.ones(len(lengths)), []
    if not isinstance(sliding, bool | np.bool_):
        step = read_duration(sliding, option("sliding"))
    if not 0 < step <= lengths[0]:
        raise InputError(f"the step of {option('sliding')} must be at most {spoken(lengths[0])}")
    factors = 1 / (1 - step / lengths / 8)
    text = (
        f"Totals over whole steps of {spoken(step)} were raised to those that may start at any "
        f"moment, by factors from {factors[-1]:.3f} to {factors[0]:.3f}."
    )
    return factors, [noted(SLIDING, text, step=step)]


def _of_series(
    record: Record, durations: Sequence[Any] | None, sliding: Any, fill_gaps: bool
) -> tuple[Stations, Array]:
    """Return the annual maxima of each duration, and the durations in seconds."""
    fill_gaps |= record.blocking.fill_gaps
    members = [_as_depths(member) for member in record.each_member()]
    step = members[0][0].dates.step
    if durations is None:
        usual = _DAILY if step > 12 * _HOUR else _FINER
        durations = [each for each in usual if read_duration(each, "") % step == 0]
    lengths = _enough(seconds_of(durations))
    factors, corrections = _sliding_factors(lengths, sliding, step)
    stations = Stations()
    notes: list[Note] = []
    for seconds, factor in zip(lengths, factors):
        blocking = replace(
            record.blocking,
            duration=pd.Timedelta(seconds=seconds),
            statistic="sum",
            fill_gaps=fill_gaps,
        )
        annual = concatenated(
            [
                blocks.extremes_by_plan(
                    replace(depths, values=factor * depths.values, blocking=blocking),
                    replace(plan, blocking=blocking),
                )
                for depths, plan in members
            ]
        )
        metadata = Metadata(annual=True, extremes=record.direction, season=annual.metadata.season)
        stations[spoken(seconds)] = replace(annual, metadata=metadata, history=History())
        notes += annual.notes
    # Of the notes that each duration adds, one of a kind will do, and a warning comes first.
    first = members[0][0]
    by_severity = sorted(notes, key=lambda note: note.severity != "warning")
    added = {note.code: note for note in reversed(by_severity) if note not in first.notes}
    stations.metadata = first.metadata.adding(
        [*added.values(), *history_left_out(record), *corrections], [FILLED] if fill_gaps else []
    )
    return stations, lengths


def _of_table(
    table: Stations, durations: Sequence[Any] | None, sliding: Any
) -> tuple[Stations, Array]:
    """Return what `_of_series` does, from records that are named by their durations in seconds."""
    lengths = _enough(np.array(sorted(table)) if durations is None else seconds_of(durations))
    if absent := [spoken(each) for each in lengths if each not in table]:
        raise InputError(f"the table has no column for {listing(absent)}: predict it after the fit")
    if not all(table[each].is_by_year or table[each].times is None for each in lengths):
        raise InputError("a table of durations must have one row for each year")
    values = pd.DataFrame({each: table[each].series for each in lengths})
    per_value, units, notes = _as_table_of_depths(values, table.metadata.units)
    factors, corrections = _sliding_factors(lengths, sliding, min(table))
    stations = Stations()
    for seconds, factor in zip(lengths, per_value * factors):
        record = table[seconds].described(units=None, quantity=None)
        stations[spoken(seconds)] = replace(record, values=factor * record.values)
    stations.metadata = replace(table.metadata.adding([*notes, *corrections]), units=units)
    return stations, lengths


def _screened_years(stations: Stations, lengths: Array, options: FitOptions) -> FitOptions:
    """Doubt a year whose one depth stands at every duration, far over the shortest one's others."""
    left_out = years_in(options["leave_out"])
    depths = pd.DataFrame({name: each.series for name, each in stations.items()})
    shortest, longest = (depths.drop(left_out, errors="ignore").iloc[:, end] for end in (0, -1))
    is_flat = (longest < (1 + _ROUNDING) * shortest) & (lengths[-1] >= 12 * lengths[0])
    years = shortest.index[is_flat & (shortest > 1.5 * shortest[~is_flat].max())].tolist()
    if years and options["suspects"] == "refuse":
        raise SuspectValuesError(
            f"{listing(years)} has the same depth, {number(shortest[years[0]])}, at every "
            f"duration, as if a day's total had been copied. Correct its shorter durations, or "
            f"leave them blank. If it is real, give {option('suspects', 'keep')}"
        )
    return options | {"leave_out": left_out + years} if options["suspects"] == "drop" else options


def _as_table_of_depths(
    values: pd.DataFrame, units: str | None
) -> tuple[Array, str | None, list[Note]]:
    """Return what turns each duration's values into depths, the depths' units, and notes.

    Depths grow with the duration and intensities fall, so the values themselves say which they are.
    """
    lengths = values.columns.to_numpy(float)
    medians = values.median().to_numpy()
    depth_units, period = summed(units)
    if (are_rates := medians[-1] < medians[0]) != (period is not None) and units is not None:
        trend, kind = ("fall", "intensities") if are_rates else ("grow", "depths")
        raise InputError(
            f"the values {trend} with the duration, as {kind} do, but their units are {units}: "
            f"correct {option('units')}"
        )
    per_value = lengths / (period or _HOUR) if are_rates else np.ones(len(lengths))
    stated = f"in {units}" if units else "per hour"
    text = f"The values fall with the duration, so they were read as intensities {stated}."
    notes = [noted("converted", text)] if are_rates else []
    depths = values * per_value
    shorter = depths.cummax(axis=1).ffill(axis=1).shift(axis=1)
    if ((depths < (1 - _ROUNDING) * shorter).mean() > 0.5).any():
        raise InputError("the columns mix depths and intensities, or their units: make them alike")
    if (falls := (depths < (1 - _ROUNDING) * shorter).any(axis=1)).any():
        years = listing(map(plain, depths.index[falls]))
        text = f"In {years}, a longer duration has less rain than a shorter one: check those rows."
        notes.append(noted("depth_falls", text))
    return per_value, depth_units, notes


def _as_depths(series: Record) -> tuple[Record, Plan]:
    """Return the depth of rain in each step of a series, and the plan of its years."""
    if series.metadata.measure.is_flow:
        raise InputError(f"a flow in {series.units} is no depth of rain: fit its running means")
    if (series.values < 0).any():
        blocks.require_series(series)  # a code for missing data is the likelier cause
        raise InputError("the series has negative values, so it is no depth of rain")
    depths, plan = blocks.planned(series.blocked(False, duration="1D", statistic="sum"))
    if depths.metadata.measure.dimensions not in (None, DEPTH, Dimensions()):
        raise InputError(f"values in {series.units} are no depths of rain: fit their running means")
    return depths, plan
