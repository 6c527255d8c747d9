"""Block maxima from a dated series, with an account of how complete each block is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.data import coverage
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.record import Record
from bayesev.data.running import running, window_of
from bayesev.data.time.calendars import DAY
from bayesev.data.time.durations import spoken
from bayesev.data.time.timeline import Timeline
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, plain
from bayesev.utils.spelling import option

_MIXED = 0.05  # of the times; if more have several values, they are no stray repeats
_CHANGE_OF_STEP = 2.5


def require_series(record: Record) -> None:
    """Refuse what cannot be a dated series of plain values."""
    times = record.dates
    if record.bounds is not None or record.lesser is not None:
        raise InputError(f"{record.metadata.name} has bounds, so it must have one row a year")
    coverage.refuse_codes(record.values, record.quantity or "the series", times)


def in_time_order(series: Record) -> Record:
    """The values that are not missing, by time. Of those at one time the most extreme counts."""
    require_series(series)
    times, rows = series.dates, np.flatnonzero(~np.isnan(series.values))
    if not len(rows):
        raise InputError("the series has no values")
    seconds = times.seconds if len(rows) == len(series) else times.seconds[rows]
    if (seconds[1:] > seconds[:-1]).all():
        return series if len(rows) == len(series) else series.take(rows)
    if times.grain == "year" and len(np.unique(seconds)) < len(seconds):
        raise InputError("the series must be indexed by time: see pandas.to_datetime")
    rows = rows[np.lexsort((-series.direction.mirror(series.values[rows]), seconds))]
    seconds, values = times.seconds[rows], series.values[rows]
    repeats = np.r_[False, seconds[1:] == seconds[:-1]]
    conflicts = rows[repeats & (values != np.roll(values, 1))]
    if not series.metadata.bare and len(conflicts) > _MIXED * (~repeats).sum():
        raise InputError(
            f"{len(conflicts):,} times have several different values, first "
            f"{times.name(conflicts[0])}, as if several sites were mixed: keep one site's "
            "rows, or add the time of day"
        )
    text = f"{counted(len(conflicts), 'time')} had several values; the most extreme counts."
    return series.take(rows[~repeats]).adding(
        [info("repeated_time", text)] if len(conflicts) else []
    )


def as_daily_series(peaks: Record) -> Record:
    """An agency's list of peaks as a series: each observed day has its peak, or the threshold."""
    assert peaks.listing is not None and peaks.listing.spells is not None
    days = np.concatenate([np.arange(start, end, DAY) for start, end in peaks.listing.spells])
    values = np.r_[np.full(len(days), peaks.listing.threshold), peaks.values]
    highest = pd.Series(values).groupby(np.r_[days, peaks.dates.seconds // DAY * DAY]).max()
    times = Timeline(highest.index.to_numpy())
    return replace(peaks, values=highest.to_numpy(), times=times, labels=None, column=None)


def in_season(record: Record) -> tuple[Record, Array, Array, Plan]:
    """The values whose extremes count, the place of each one's year, and each year's coverage.

    With a duration, those values are running sums or means.
    """
    series, blocking = in_time_order(record), record.blocking
    plan = coverage.make_plan(series.dates, blocking)
    covered, inside = coverage.of_years(series.values, plan)[1], plan.slots >= 0
    if blocking.duration is not None:
        seconds, used = series.dates.seconds, blocking.keeps(covered)
        values, notes = running(series.values, seconds, plan, window_of(seconds, plan), used)
        series = replace(series, values=values).adding(notes)
        if not (inside := inside & ~np.isnan(values)).any():
            raise InputError(f"the series has no {spoken(blocking.seconds)} without a gap")
    series = series if inside.all() else series.take(np.flatnonzero(inside))
    return series, plan.slots[inside] // len(blocking.season), covered, plan


def account(record: Record) -> tuple[pd.DataFrame, list[Note]]:
    """`block_coverage`'s table, and new notes on what its user must know."""
    series, years, covered, plan = in_season(record.described(notes=()))
    blocking, direction = record.blocking, record.direction
    values = direction.mirror(series.values)
    starts, extremes = np.flatnonzero(np.diff(years, prepend=-1)), np.full(len(covered), np.nan)
    extremes[years[starts]] = np.maximum.reduceat(values, starts)
    hits = np.flatnonzero(values == extremes[years])
    with_data, first = np.unique(years[hits], return_index=True)
    peaks = hits[first]
    at_peaks = series.take(peaks)
    when = at_peaks.series.index if series.members is None else at_peaks.dates.to_index()
    used = blocking.keeps(covered) & ~np.isnan(extremes)
    percents = np.maximum(np.floor(100 * covered + 1e-6), 1)
    reasons = [f"only {p:.0f}% covered" if c else "no data" for p, c in zip(percents, covered)]
    reasons = np.where(blocking.keeps(covered) & (covered > 0), "no whole window", reasons).tolist()
    table = pd.DataFrame(
        {"value": direction.mirror(extremes), "time": pd.Series(when, plan.years[with_data])},
        pd.Index(plan.years, name="year"),
    ).assign(coverage=covered, used=used, reason=np.where(used, "", reasons))
    split = _split_season(series.dates[peaks[used[with_data]]], blocking)
    return table, [*series.notes, *_left_out(table, direction), *changing_step(plan), *split]


def block_extremes(series: Record) -> Record:
    """The extreme of each year that has data enough, with notes on the others."""
    table, notes = account(series)
    return by_year(series, table).adding(notes)


def by_year(series: Record, table: pd.DataFrame) -> Record:
    """The record of the years that `account`'s table uses."""
    used, blocking = table[table["used"]], series.blocking
    # A year that is left out for too little data must not pass for a censored one.
    unknown = frozenset(table.index[~table["used"] & table["value"].notna()])
    return Record(
        used["value"].to_numpy(),
        Timeline.of_years(used.index.to_numpy()),
        replace(
            series.metadata,
            quantity=blocking.named(series.quantity),
            extremes=blocking.direction,
            annual=True,
        ),
        replace(series.history, unknown=series.history.unknown | unknown),
        Blocking(direction=blocking.direction),
        members=None if series.members is None else np.repeat(series.members[:1], len(used)),
    )


def _left_out(table: pd.DataFrame, direction: Direction) -> list[Note]:
    dropped, kept = table[~table["used"]], direction.mirror(table["value"][table["used"]])
    if dropped.empty:
        return []
    blocks = listing((f"{year} ({reason})" for year, reason in dropped["reason"].items()), 30)
    text = f"Left out for too little data: {blocks}."
    notes = [warning("incomplete_blocks", text, years=dropped.index)]
    large = direction.mirror(dropped["value"])[lambda values: values > kept.median()]
    if len(large):
        named = listing(
            f"{year} had {plain(float(f'{direction.mirror(value):.6g}'))} "
            f"(rank {(kept > value).sum() + 1})"
            for year, value in large.sort_values(ascending=False).items()
        )
        text = (
            f"Some of the {direction.pick('higher', 'lower')} extremes are among those left out: "
            f"{named}. Lower {option('min_coverage')} to see what they change."
        )
        values = direction.mirror(large.to_numpy())
        notes.append(warning("extreme_left_out", text, years=large.index, values=values))
    return notes


def changing_step(plan: Plan) -> list[Note]:
    if plan.steps[-1] < _CHANGE_OF_STEP * plan.steps[0]:
        return []
    fine, coarse = (
        f"{step / DAY:.3g} d" if step >= DAY else f"{step / 3600:.3g} h"
        for step in plan.steps[[0, -1]]
    )
    text = (
        f"The step of the series varies from {fine} to {coarse}. Readings that are further apart "
        "miss more of a peak, and totals over longer steps are larger."
    )
    note = warning if plan.steps[-1] > 1.5 * DAY else info
    return [note("changing_step", text, seconds=plan.steps[[0, -1]])]


def _split_season(peaks: Timeline, blocking: Blocking) -> list[Note]:
    month = (peaks.months + 1 - blocking.start_month) % 12
    if blocking.months is not None or len(month) < 10:
        return []
    if (
        min(np.mean(month == 0), np.mean(month == 11)) <= 0.1
        or np.isin(month, [0, 1, 11]).mean() <= 0.6
    ):
        return []
    better = option("start_month", (blocking.start_month + 5) % 12 + 1)
    text = (
        "The extremes cluster at the turn of the year, so one event can count in two years: "
        f"try {better}."
    )
    return [warning("split_season", text)]
