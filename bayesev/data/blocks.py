"""Block maxima from a dated series, with an account of how complete each block is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.data import absences, amounts, coverage, partial_years
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.record import PartialYear, Record
from bayesev.data.running import running, window_of
from bayesev.data.time.calendars import DAY
from bayesev.data.time.durations import spoken
from bayesev.data.time.timeline import Timeline
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted
from bayesev.utils.spelling import option

_MIXED = 0.05  # of the times; if more have several values, they are no stray repeats
_CHANGE_OF_STEP = 2.5


def require_series(record: Record) -> None:
    """Refuse what cannot be a dated series of plain values."""
    times = record.dates
    if record.bounds is not None or record.lesser is not None:
        raise InputError(f"{record.metadata.name} has bounds, so it must have one row a year")
    coverage.refuse_codes(record.values, record.quantity or "the series", times)


def in_time_order(series: Record, are_events: bool = False) -> Record:
    """The values that are not missing, by time.

    Of a series' values at one time the most extreme counts. Events may share a time.
    """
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
    if are_events and len(conflicts):  # or else a row that comes twice is likelier a slip
        return series.take(rows)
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


def planned(record: Record, is_checked: bool = True) -> tuple[Record, Plan]:
    """Put a series in order, and account for its time. Blocks and peaks both start here."""
    series = in_time_order(record)
    plan = absences.plan_of(series)
    if is_checked:
        absences.require_known(series, plan)
        coverage.require_season(plan)
    notes = [*_changing_step(plan), *_closed_days(plan), *amounts.running_total_notes(series)]
    return series.adding(notes), plan


def in_season(record: Record, is_checked: bool = True) -> tuple[Record, Array, Array, Plan]:
    """The values whose extremes count, the place of each one's year, and each year's coverage.

    With a duration, those values are running sums or means.
    """
    (series, plan), blocking = planned(record, is_checked), record.blocking
    if blocking.duration is not None and record.cap is not None:
        raise InputError(f"a sum of capped values has no one cap: leave {option('duration')} out")
    if blocking.statistic == "sum":
        series = amounts.as_amounts(series)
    covered, inside = coverage.of_years(series.values, plan)[1], plan.slots >= 0
    if blocking.duration is not None:
        seconds, used = series.dates.seconds, blocking.keeps(covered)
        values, notes = running(series.values, seconds, plan, window_of(seconds, plan), used)
        series = replace(series, values=values).adding(notes)
        if not (inside := inside & ~np.isnan(values)).any():
            raise InputError(f"the series has no {spoken(blocking.seconds)} without a gap")
    series = series if inside.all() else series.take(np.flatnonzero(inside))
    return series, plan.slots[inside] // len(blocking.season), covered, plan


def account(record: Record, is_checked: bool = True) -> tuple[pd.DataFrame, list[Note]]:
    """`block_coverage`'s table, and new notes on what its user must know."""
    series, years, covered, plan = in_season(record.described(notes=()), is_checked)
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
    return table, [*series.notes, *split]


def block_extremes(series: Record, for_fit: bool = True) -> Record:
    """The extreme of each year, with the shares of the partial ones and notes on them."""
    table, notes = account(series)
    years, values = table.index.to_numpy(), table["value"].to_numpy()
    shares = series.blocking.shares(values, table["coverage"].to_numpy())
    months = np.nan_to_num([getattr(time, "month", 0) for time in table["time"]]).astype(int)
    times = Timeline.of_years(years)
    return annual_record(series.adding(notes), times, values, shares, months, for_fit)


def monthly_extremes(record: Record) -> Record:
    """The extreme of each month of the season."""
    ordered, plan = planned(record)
    series, mirror, inside = in_season(record)[0], record.direction.mirror, plan.slots >= 0
    covered = pd.Series(plan.shares[inside]).groupby(ordered.dates.months[inside]).sum()
    extremes = mirror(pd.Series(mirror(series.values)).groupby(series.dates.months).max())
    extremes = extremes.reindex(covered.index).to_numpy()
    shares = record.blocking.shares(extremes, np.minimum(covered.to_numpy(), 1))
    times = Timeline.of_months(covered.index.to_numpy(), series.dates.calendar)
    return annual_record(series.adding(_seasonal_months(times, extremes)), times, extremes, shares)


def _seasonal_months(times: Timeline, extremes: Array) -> list[Note]:
    from scipy.stats import kruskal  # slow to import

    groups = [
        group for _, group in pd.Series(extremes).dropna().groupby(pd.Series(times.months % 12))
    ]
    if len(groups) < 2 or not np.ptp(extremes) or not kruskal(*groups).pvalue < 0.001:
        return []
    text = "The months differ with the season, and the fit takes them all as alike."
    advice = f"Fit years, or name one season with {option('months')}."
    return [warning("seasonal_blocks", text, advice)]


def annual_record(
    series: Record,
    times: Timeline,
    values: Array,
    shares: Array,
    months: Array | None = None,
    for_fit: bool = True,
) -> Record:
    """From each block's extreme and share. The partial ones that are mild get no row."""
    blocking, mirror, years = series.blocking, series.direction.mirror, times.years()
    listed = mirror(partial_years.without_mild(mirror(values), shares))
    is_listed = ~np.isnan(listed)
    is_mild = ~is_listed & (shares > 0)
    labels = (
        years if times.grain == "year" else np.array([times.name(i) for i in range(len(times))])
    )
    notes = partial_years.account_of(
        labels, listed, shares, series.metadata.block or "year", for_fit
    )
    metadata = replace(
        series.metadata.adding(notes),
        quantity=blocking.named(series.quantity),
        units=amounts.units_of_extremes(amounts.stated_units(series), blocking),
        extremes=blocking.direction,
        annual=True,
        season=blocking.part_of_year,
    )
    return Record(
        listed[is_listed],
        times[is_listed],
        metadata,
        # A partial year must not pass for a censored one too.
        replace(series.history, unknown=series.history.unknown | set(years[is_mild].tolist())),
        Blocking(direction=blocking.direction),
        members=None if series.members is None else np.repeat(series.members[:1], is_listed.sum()),
        shares=shares[is_listed],
        months=None if months is None else months[is_listed],
        mild_years=tuple(map(PartialYear, years[is_mild].tolist(), shares[is_mild].tolist())),
        cap=series.cap,
    )


def _closed_days(plan: Plan) -> list[Note]:
    text = (
        "The series skips the same days of each week. They are taken as closed, and not as gaps, "
        "so the levels are those of the other days."
    )
    return [info("closed_days", text)] if plan.has_closed_days else []


def _changing_step(plan: Plan) -> list[Note]:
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
    text = "The extremes cluster at the turn of the year, so one event can count in two years."
    return [warning("split_season", text, f"Try {better}.")]
