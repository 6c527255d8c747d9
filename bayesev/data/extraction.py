"""The first step of every fit: from a record to the observations that its likelihood takes.

Minima are mirrored here, so observations are always maxima.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, ReachesFloorError, TooFewValuesError, option
from bayesev.core.formatting import counted, listing, plain
from bayesev.core.notes import noted
from bayesev.data import censoring
from bayesev.data.blocks import annual_extremes, usual_extreme, with_mild_years
from bayesev.data.censoring import with_floor
from bayesev.data.covariates import NO_COVARIATES, Parts, read_covariates
from bayesev.data.history import as_events, join_history, with_censored_years
from bayesev.data.observations import (
    MAX_SPAN,
    MIN_DISTINCT,
    Observations,
    Thresholds,
    exactly,
    require_spread,
    stacked,
)
from bayesev.data.peaks import Peaks
from bayesev.data.record import History, Record

FEWEST_PEAKS = 10
_LONGEST_BACK = 150  # years before the gauge, over which a trend in the year may be run


def observe_blocks(
    record: Record,
    parts: Parts = NO_COVARIATES,
    censor: float | str | None = None,
    floor: float | None = None,
    resolution: float | None = None,
    leave_out: Sequence[int] = (),
) -> Observations:
    """Return one extreme for each block, or the r largest if the record has them.

    Values beyond `censor`, which is in the user's direction or "auto", count only as being so.
    Those of the years in `leave_out` that the record lacks are passed over.
    """
    annual, is_series = annual_extremes(record)
    if is_series and record.metadata.block == "month" and record.history.thresholds:
        raise InputError(f"history goes by years, and not by months: leave {option('block')} out")
    blocks = Observations.of(annual, record.direction)
    covariates = read_covariates(parts, record, blocks.years, is_series)
    if leave_out or annual.mild_years:
        covariates.remember_by_year(blocks)
    # A mild partial year says too little to stop a fit for the want of its covariates.
    mild = tuple(
        each
        for each in annual.mild_years
        if each.year not in leave_out and covariates.cover(each.year)
    )
    median = _median_extreme(blocks, annual) if mild else np.nan
    history = annual.history
    if leave_out:
        blocks = _without_years(blocks, leave_out, [each.year for each in annual.mild_years])
        history = replace(history, unknown=history.unknown | set(leave_out))
    if history or history.stated or history.historic or history.unknown or history.by_chance:
        blocks, censored = join_history(blocks, history)
        blocks = with_censored_years(blocks, censored, history, as_rows=bool(covariates))
    blocks = covariates.joined_to(blocks.with_ties_merged())
    _require_trend_within_reach(blocks)
    if "year" in blocks.covariates and blocks.metadata.block == "block":
        blocks = replace(blocks, metadata=replace(blocks.metadata, block="year"))
    if not blocks.present.all():
        blocks = replace(blocks.take(blocks.present), missing=int(np.sum(~blocks.present)))
    if censor == "auto":
        blocks = _with_low_outliers_censored(blocks)
    elif censor is not None:
        blocks = blocks.censored_below(censoring_level(censor, record.direction))
    blocks = with_floor(_capped(blocks, record), floor) if len(blocks) else blocks
    require_spread(blocks)
    if mild:
        # A censored value hides whether it was under the median.
        level = np.max(blocks.upper[blocks.under & (blocks.values < blocks.upper)], initial=median)
        blocks = with_mild_years(blocks, level, mild)
    if mild and covariates:
        blocks = covariates.joined_to(blocks.with_mild_years_as_rows())
    if annual.lesser is not None:
        return _capped(with_lesser_events(blocks, annual.lesser), record)
    return blocks if resolution is None else replace(blocks, resolution=_step(resolution, blocks))


def _median_extreme(blocks: Observations, annual: Record) -> float:
    shares = [each.share for each in annual.mild_years]
    values = np.r_[blocks.values, np.full(len(shares), np.nan)]
    return float(usual_extreme(values, np.r_[blocks.level_weights, shares])[0])


def _capped(observations: Observations, record: Record) -> Observations:
    if record.cap is None:
        return observations
    if (cap := as_floats(record.cap, "cap")).ndim or not np.isfinite(cap):
        raise InputError(f"{option('cap')} must be one finite number, not {record.cap!r}")
    return observations.capped_at(record.direction.mirror(float(cap)))


def _require_trend_within_reach(observations: Observations) -> None:
    """Refuse to run a straight line in time back over centuries of history."""
    years = observations.years
    is_historic = observations.is_historic
    if years is None or is_historic.all() or not is_historic.any():
        return
    first_gauged = years[~is_historic].min()
    if first_gauged - years.min() <= _LONGEST_BACK:
        return
    for name, column in observations.covariates.items():
        known = np.isfinite(column)
        if np.ptp(column[known]) and abs(np.corrcoef(column[known], years[known])[0, 1]) > 0.9999:
            raise InputError(
                f"a trend in {name} would be run back from the gauge, which starts in "
                f"{first_gauged}, to {years.min()}. Fit the trend to the gauged years alone, "
                "without the history; or fit the history without a trend; or give a covariate by "
                "year that is known over those centuries"
            )


def _without_years(rows: Observations, years: Sequence[int], also_observed: Any) -> Observations:
    """Leave years out, with a note that keeps their extremes where those are known exactly.

    `also_observed` lists the years that the record holds although they have no row.
    """
    if rows.years is None:
        raise InputError("the record has no years, so none can be left out")
    found = np.intersect1d(years, np.r_[rows.years[rows.present], also_observed]).astype(int)
    exact_values = pd.Series(np.where(rows.exact, rows.values, np.nan), rows.years)
    extremes = rows.shown(exact_values.groupby(level=0).max().reindex(found).to_numpy())
    text = f"Left out of the fit, as you asked: {listing(found)}."
    notes = [noted("years_left_out", text, years=found, values=extremes)] if len(found) else []
    return rows.take(~np.isin(rows.years, years)).adding(notes)


def pick_side(direction: Direction, below: Any, above: Any) -> Any:
    """Return the option for the side that can be censored, and refuse the other."""
    used, unused = direction.pick((below, above), (above, below))
    if unused is not None:
        side = direction.pick("below", "above")
        raise InputError(
            f"for {direction}, only {direction.pick('low', 'high')} values can be censored: use "
            f"{option(f'censor_{side}')} and {option(side)}"
        )
    return used


def censoring_level(censor: Any, direction: Direction) -> float:
    """Check a user's censoring level, and return it in the direction of maxima."""
    if censor is None:
        return -np.inf
    level = as_floats(censor, "the censoring level")
    if level.ndim or not direction.mirror(level) < np.inf:
        raise InputError(f"the censoring level must be one finite number, not {censor!r}")
    return float(direction.mirror(level))


def _with_low_outliers_censored(blocks: Observations) -> Observations:
    flows = blocks.values[~blocks.is_historic & ~blocks.is_partial & (blocks.upper < np.inf)]
    if blocks.direction is Direction.MINIMA or flows.min(initial=0) < 0:
        raise InputError(f"{option('censor_below', 'auto')} is for flows, which are never negative")
    if (level := censoring.censoring_level(flows)) == -np.inf:
        return blocks
    text = (
        f"The multiple Grubbs-Beck test finds {counted(np.sum(flows < level), 'low outlier')}, "
        f"under {plain(level)}."
    )
    return blocks.censored_below(level).adding([noted("low_outliers", text, level=level)])


def _step(resolution: Any, observations: Observations) -> float:
    step = as_floats(resolution, "resolution")
    if step.ndim or not 0 < step < np.ptp(observations.values) / 2:
        raise InputError(
            f"{option('resolution')} must be positive and under half y's range, not {resolution}"
        )
    return float(step)


def with_lesser_events(blocks: Observations, by_rank: Array) -> Observations:
    """Add each block's further events as points. The last event of a block is a level too.

    `by_rank` has the further events of each of the record's blocks, in the user's direction.
    """
    lesser = np.where(blocks.rows[:, None] < 0, np.nan, by_rank[blocks.rows])
    shown = np.column_stack([blocks.shown(blocks.values), lesser])
    floor = -np.inf if blocks.floor is None else blocks.floor
    if blocks.direction.pick(shown < floor, shown <= floor).any():
        raise ReachesFloorError(
            f"some values reach the floor of {floor:g}: fit one extreme a year instead"
        )
    shown[blocks.is_partial, 1:] = np.nan  # only its extreme can be weighted by its share
    block, rank = np.nonzero(~np.isnan(shown))
    events = blocks.take(block)
    values = blocks.direction.mirror(shown[block, rank])
    lower, upper = (np.where(rank == 0, bound, values) for bound in (events.lower, events.upper))
    # A dry day is no event: it shows only that the block had no more.
    lower[shown[block, rank] == floor] = -np.inf
    is_last = np.r_[np.diff(block) > 0, True]
    return replace(
        events,
        values=values,
        lower=lower,
        upper=upper,
        kind="largest",
        weights=is_last * events.level_weights,
    )


def observe_peaks(
    peaks: Peaks,
    parts: Parts = NO_COVARIATES,
    floor: float | None = None,
    leave_out: Sequence[int] = (),
) -> Observations:
    """Return the peaks as points, and each year as a level, weighted by its observed share."""
    record = peaks.record
    coverage = peaks.coverage
    history = peaks.record.history
    require_enough_peaks(peaks, FEWEST_PEAKS)
    is_regression = any(columns is not None for columns in parts.values())
    if (is_regression or history.thresholds or len(leave_out)) and coverage is None:
        raise InputError(
            "covariates and periods of history need the time observed in each year: give a dated "
            f"series, or a list with full dates, which span its {option('years')}"
        )
    points = exactly(
        peaks.recorded,
        direction=record.direction,
        metadata=peaks.metadata,
        years=peaks.peak_years,
        labels=peaks.peak_years,
        months=peaks.months,
        kind="peaks",
        weights=np.zeros(len(peaks.values)),
    )
    if (bounds := peaks.events.bounds) is not None:
        lower, upper = np.sort(record.direction.mirror(bounds), axis=0)
        points = replace(points, upper=np.where(lower < upper, upper, points.upper))
    points = _capped(points, record)
    observed_years = peaks.years
    if len(leave_out):
        assert coverage is not None
        points = _without_years(points, leave_out, coverage.index)
        observed_years -= coverage[coverage.index.isin(leave_out)].sum()
        coverage = coverage[~coverage.index.isin(leave_out)]
        history = replace(history, unknown=history.unknown | set(leave_out))
    observations = _with_history(points, coverage, history, is_regression) if history else points
    if is_regression:
        assert coverage is not None
        covariates = read_covariates(parts, record, peaks.coverage.index.to_numpy(), is_series=True)  # type: ignore[union-attr]
        observations = covariates.joined_to(_with_years_observed(observations, coverage, peaks))
        _require_trend_within_reach(observations)
    else:
        levels, blocks = observations.thresholds
        observations = replace(
            observations,
            thresholds=Thresholds(np.r_[levels, peaks.threshold], np.r_[blocks, observed_years]),
        )
    return _with_floor_under_peaks(
        replace(observations.over(peaks.threshold), positions=None), floor
    )


def _with_years_observed(points: Observations, coverage: pd.Series, peaks: Peaks) -> Observations:
    """Add a row for the observed share of each year, so that each can have its own covariates.

    The rows' levels are still to be raised to their threshold.
    """
    years = coverage.index.to_numpy()
    observed = points.censored_rows(years, np.full(len(years), -MAX_SPAN), coverage.to_numpy())
    rows = stacked([points, observed], like=points)
    drift = peaks.observed.drift
    by_row = None if drift is None else drift.reindex(rows.years, method="nearest").to_numpy()
    return replace(rows, positions=np.full(len(rows), -1), drift=by_row)


def require_enough_peaks(peaks: Peaks, fewest: int) -> None:
    count = len(peaks.values)
    distinct = len(np.unique(peaks.values))
    if count < fewest or distinct < MIN_DISTINCT:
        raise TooFewValuesError(
            f"too few peaks: {plain(peaks.record.direction.mirror(peaks.threshold))} is passed by "
            f"{counted(count, 'storm')}, with {distinct} distinct values, and this fit needs "
            f"{fewest} with {MIN_DISTINCT}. Give a milder {option('threshold')}, a shorter "
            f"{option('window')} or a longer record"
        )


def _with_history(
    points: Observations, coverage: pd.Series | None, history: History, as_rows: bool
) -> Observations:
    """Add the years before the series.

    Each historical flood is the largest of its year. But a list that has a year twice holds every
    flood over the perception thresholds, so each is a peak, and its year was watched at that level.
    """
    years = None if coverage is None else coverage.index.to_numpy()
    # Only the gauge's years matter to its history, so a row of 0 stands for each of them.
    gauge = exactly(
        np.zeros(1 if years is None else len(years)), direction=points.direction, years=years
    )
    if history.floods is not None and history.floods.times is not None and years is not None:
        if len(both := np.intersect1d(history.floods.times.years(), years)):
            raise InputError(f"{listing(both)} is both a historical year and a year of the series")
        if not history.has_thresholds:
            raise InputError(
                f"{option('historical')} needs {option('below')}, for the years without a flood"
            )
    largest = history.with_largest_floods(points.direction)
    blocks, censored = join_history(gauge, largest)
    floods = blocks.take(blocks.rows < 0)
    if largest is not history:
        floods, censored, history = as_events(history, censored, points.direction)
    both_kinds = stacked([points, floods], like=points) if len(floods) else points
    both_kinds = both_kinds.adding(blocks.metadata.notes, blocks.metadata.source)
    return with_censored_years(both_kinds, censored, history, as_rows)


def _with_floor_under_peaks(data: Observations, floor: float | None) -> Observations:
    floored = with_floor(data, floor)
    if (floored.exact != data.exact)[data.is_peak].any():
        raise ReachesFloorError(
            f"some peaks reach the floor of {floored.floor:g}: fit the annual {data.direction} "
            "instead"
        )
    return replace(data, floor=floored.floor)
