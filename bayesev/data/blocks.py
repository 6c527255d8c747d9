"""One extreme for each block, from an annual record or from a dated series."""

import calendar
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, listing, plain, spans
from bayesev.core.notes import Note, noted
from bayesev.data import absences, amounts, coverage
from bayesev.data.amounts import FILLED, running, window_of
from bayesev.data.coverage import Blocking, Plan
from bayesev.data.observations import Observations, Thresholds
from bayesev.data.record import PartialYear, Record, concatenated, representatives
from bayesev.data.time.timeline import (
    DAY,
    NotAnnualError,
    Timeline,
    annual_years,
    not_annual_advice,
    spoken,
)

_MIXED = 0.05  # of the times; if more have several values, they are no stray repeats
_MORE_READINGS = 1.4
_CHANGE_OF_STEP = 2.5
_BOUNDS = ["lower", "upper"]


def require_series(record: Record) -> None:
    """Refuse what cannot be a dated series of plain values."""
    if record.lesser is not None:
        raise InputError(f"{record.metadata.name} has ranks, so it must have one row a year")
    coverage.refuse_codes(record.values, record.quantity or "the series", record.dates)
    measure = record.metadata.measure
    is_harmful = record.direction is Direction.MINIMA or record.blocking.duration is not None
    if is_harmful and (measure.is_flow or measure.is_called_an_amount):
        negative = record.values[record.values < 0]
        if len(negative) > 1 and not np.ptp(negative):
            raise InputError(
                f"{plain(negative[0])} is the only negative value, and comes {len(negative):,} "
                f"times, as a code for missing data does: name it with {option('missing')}"
            )


def in_time_order(series: Record, are_events: bool = False) -> Record:
    """Return the values that are not missing, by time.

    Of a series' values at one time the most extreme counts. Events may share a time.
    """
    require_series(series)
    times = series.dates
    rows = np.flatnonzero(~np.isnan(series.values))
    if not len(rows):
        raise InputError("the series has no values")
    seconds = times.seconds if len(rows) == len(series) else times.seconds[rows]
    if (seconds[1:] > seconds[:-1]).all():
        return series if len(rows) == len(series) else series.take(rows)
    if times.grain == "year" and len(np.unique(seconds)) < len(seconds):
        raise InputError("the series must be indexed by time: see pandas.to_datetime")
    rows = rows[np.lexsort((-series.direction.mirror(series.values[rows]), seconds))]
    seconds = times.seconds[rows]
    values = series.values[rows]
    repeats = np.r_[False, seconds[1:] == seconds[:-1]]
    conflicts = rows[repeats & (values != np.roll(values, 1))]
    if are_events and len(conflicts):  # or else a row that comes twice is likelier a slip
        return series.take(rows)
    if len(conflicts) > _MIXED * (~repeats).sum():
        raise InputError(
            f"{len(conflicts):,} times have several different values, first "
            f"{times.name(conflicts[0])}, as if several sites were mixed: keep one site's "
            "rows, or add the time of day"
        )
    text = f"{counted(len(conflicts), 'time')} had several values; the most extreme counts."
    return series.take(rows[~repeats]).adding(
        [noted("repeated_time", text)] if len(conflicts) else []
    )


def planned(record: Record, is_checked: bool = True) -> tuple[Record, Plan]:
    """Put a series in order, and account for its time. Blocks and peaks both start here.

    A series that is to be summed is turned into the amount of each step.
    """
    series = in_time_order(record)
    plan = absences.plan_of(series)
    if is_checked:
        absences.require_known(series, plan)
        coverage.require_season(plan)
    series = series.adding(
        [*(_changing_readings(series.dates) or _changing_step(plan)), *_closed_days(plan)]
    )
    if record.blocking.statistic == "sum":
        return amounts.as_amounts(series), plan
    return series.adding(amounts.running_total_notes(series)), plan


def in_season(series: Record, plan: Plan) -> tuple[Record, Array, Array]:
    """Return the values that count, the place of each one's year, and each year's coverage.

    With a duration, those values are running sums or means. The arguments come from `planned`.
    """
    blocking = plan.blocking
    if blocking.duration is not None and series.cap is not None:
        raise InputError(f"a sum of capped values has no one cap: leave {option('duration')} out")
    covered = coverage.of_years(series.values, plan)[1]
    inside = plan.slots >= 0
    if blocking.duration is not None:
        seconds = series.dates.seconds
        used = blocking.keeps(covered)
        values, notes = running(series.values, seconds, plan, window_of(series.dates, plan), used)
        series = replace(series, values=values, bounds=None).adding(notes)
        if not (inside := inside & ~np.isnan(values)).any():
            raise InputError(f"the series has no {spoken(blocking.seconds)} without a gap")
    series = series if inside.all() else series.take(np.flatnonzero(inside))
    return series, plan.slots[inside] // len(blocking.season), covered


def account(ordered: Record, plan: Plan) -> tuple[pd.DataFrame, list[Note]]:
    """Return the table of `block_coverage`, and new notes on what its user must know."""
    series, years, covered = in_season(ordered.described(notes=()), plan)
    blocking = plan.blocking
    direction = blocking.direction
    values = direction.mirror(series.values)
    starts = np.flatnonzero(np.diff(years, prepend=-1))
    extremes = np.full(len(covered), np.nan)
    extremes[years[starts]] = np.maximum.reduceat(values, starts)
    hits = np.flatnonzero(values == extremes[years])
    with_data, first = np.unique(years[hits], return_index=True)
    peaks = hits[first]
    at_peaks = series.take(peaks)
    is_plain = series.members is None and at_peaks.series.index.nlevels == 1
    when = at_peaks.series.index if is_plain else at_peaks.dates.to_index()
    used = blocking.keeps(covered) & ~np.isnan(extremes)
    percents = np.maximum(np.floor(100 * covered + 1e-6), 1)
    reasons = [f"only {p:.0f}% covered" if c else "no data" for p, c in zip(percents, covered)]
    reasons = np.where(blocking.keeps(covered) & (covered > 0), "no whole window", reasons).tolist()
    table = pd.DataFrame(
        {"value": direction.mirror(extremes), "time": pd.Series(when, plan.years[with_data])},
        pd.Index(plan.years, name="year"),
    ).assign(coverage=covered, used=used, reason=np.where(used, "", reasons))
    if series.bounds is not None:  # the extreme is at least the largest lower bound, and so on
        bounds = np.maximum.reduceat(np.sort(direction.mirror(series.bounds), 0), starts, axis=1)
        table.loc[plan.years[years[starts]], _BOUNDS] = np.sort(direction.mirror(bounds), 0).T
    split = _split_season(series.dates[peaks[used[with_data]]], blocking)
    return table, [*series.notes, *split]


def block_extremes(series: Record, for_fit: bool = True) -> Record:
    """Return the extreme of each year, with the shares of the partial ones and notes on them."""
    return extremes_by_plan(*planned(series), for_fit)


def extremes_by_plan(series: Record, plan: Plan, for_fit: bool = True) -> Record:
    """Return what `block_extremes` does, for a series that has been `planned` already."""
    table, notes = account(series, plan)
    years = table.index.to_numpy()
    values = table["value"].to_numpy()
    shares = series.blocking.shares(values, table["coverage"].to_numpy())
    months = np.nan_to_num([getattr(time, "month", 0) for time in table["time"]]).astype(int)
    times = Timeline.of_years(years)
    annual = annual_record(series.adding(notes), times, values, shares, months, for_fit)
    if "lower" not in table or not (table["lower"] < table["upper"]).any():
        return annual
    bounds = table.loc[annual.dates.years(), _BOUNDS].to_numpy().T
    years = annual.dates.years()[bounds[0] < bounds[1]]
    text = f"The extremes of {spans(years)} are known only within bounds."
    advice = "" if for_fit else "Only a fit of the series itself uses those."
    note = noted("bounded_extremes", text, advice, not for_fit, years=years)
    # A row's value must lie within its bounds, and show how far they reach.
    return replace(annual, values=representatives(bounds), bounds=bounds).adding([note])


def monthly_extremes(record: Record) -> Record:
    """Return the extreme of each month of the season."""
    ordered, plan = planned(record)
    series = in_season(ordered, plan)[0]
    mirror = record.direction.mirror
    inside = plan.slots >= 0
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
    return [noted("seasonal_blocks", text, advice)]


def annual_record(
    series: Record,
    times: Timeline,
    values: Array,
    shares: Array,
    months: Array | None = None,
    for_fit: bool = True,
) -> Record:
    """Make a record of each block's extreme and share. A mild partial block gets no row."""
    blocking = series.blocking
    mirror = series.direction.mirror
    years = times.years()
    listed = mirror(without_mild(mirror(values), shares))
    is_listed = ~np.isnan(listed)
    is_mild = ~is_listed & (shares > 0)
    labels = (
        years if times.grain == "year" else np.array([times.name(i) for i in range(len(times))])
    )
    notes = account_of(labels, listed, shares, series.metadata.block or "year", for_fit)
    metadata = replace(
        series.metadata.adding(notes),
        quantity=blocking.named(series.quantity),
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
    return [noted("closed_days", text)] if plan.has_closed_days else []


def _changing_step(plan: Plan) -> list[Note]:
    """Return a note if the series' step changes greatly."""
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
    return [
        noted(
            "changing_step", text, is_grave=plan.steps[-1] > 1.5 * DAY, seconds=plan.steps[[0, -1]]
        )
    ]


def _changing_readings(times: Timeline) -> list[Note]:
    """Warn if some years have only a few readings a day, and others have more."""
    if not 3600 < times.step < DAY:
        return []
    days, readings = np.unique(times.seconds // DAY, return_counts=True)
    usual = pd.Series(readings).groupby(days // 365).quantile(0.75, interpolation="lower")
    if len(usual := usual.iloc[1:-1]) < 2 or usual.max() < _MORE_READINGS * usual.min():
        return []
    text = (
        f"The series has from {usual.min()} to {usual.max()} readings a day. Fewer readings miss "
        "more of a peak, which can make or hide a trend."
    )
    return [noted("changing_step", text, "Keep the same hours throughout.", is_grave=True)]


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
    return [noted("split_season", text, f"Try {better}.")]


MAX_UNDATED = 1000  # no gauge has run so long, so more are likelier to be days than years


def annual_extremes(record: Record) -> tuple[Record, bool]:
    """Return a record whose times, if it has any, are years; and whether it was taken from a
    series.

    An annual record keeps its rows.
    """
    if record.metadata.is_extracted:
        return record, False
    if record.members is None:
        return _of_one(record)
    members = [_of_one(member) for member in record.each_member()]
    sentence = f"The {len(members):,} members of the ensemble are taken as independent records."
    if any(is_series for _, is_series in members):
        return concatenated([annual for annual, _ in members]).adding(source=[sentence]), True
    # Back in the record's own order, by which its covariates go.
    rows = pd.Series(record.members).groupby(record.members, sort=False).indices.values()
    joined = replace(concatenated([annual for annual, _ in members]), mild_years=record.mild_years)
    return joined.take(np.argsort(np.concatenate(list(rows)))).adding(source=[sentence]), False


def _of_one(record: Record) -> tuple[Record, bool]:
    """Return what `annual_extremes` does, for a record that is no ensemble."""
    if record.listing is not None and record.blocking.duration is None:
        return _of_series(absences.as_daily_series(record)), True
    if record.times is None:
        return _undated(record), False
    if record.metadata.block == "month" and not record.is_by_year:
        return monthly_extremes(record), True
    if record.metadata.block not in (None, "year"):
        block = option("block", record.metadata.block)
        raise InputError(
            f"times give years or, if they are finer, months: {block} is for undated values"
        )
    present = ~np.isnan(record.values)
    times = record.times if present.all() else record.times[present]
    if record.metadata.bare:
        try:
            return _labelled_by_year(record, times), False
        except NotAnnualError as error:
            raise InputError(
                str(error), f"For a series, take block_maxima first. {not_annual_advice()}"
            ) from None
    per_year = 0 if times.grain == "year" else len(times) / max(times.year_count, 1)
    try:
        if per_year <= 2:
            return replace(_labelled_by_year(record, times), labels=None), False
    except NotAnnualError as error:
        if per_year < 1.5:
            raise InputError(str(error), not_annual_advice()) from None
    return _of_series(record), True


def _undated(record: Record) -> Record:
    metadata = record.metadata
    blocking = record.blocking
    if len(record) > MAX_UNDATED and not (metadata.annual or metadata.bare or metadata.block):
        raise InputError(
            f"{metadata.name} has {len(record):,} values and no dates: name their column with "
            f"{option('date')} or, if each is a year's extreme, give {option('annual', True)}"
        )
    if blocking.duration is not None:
        raise InputError(f"{option('duration')} needs a dated series, not annual values")
    if blocking.months or blocking.start_month != 1:
        raise InputError(f"{option('start_month')} and {option('months')} need dates")
    return record.described(block=metadata.block or ("year" if metadata.annual else "block"))


def _labelled_by_year(record: Record, times: Timeline) -> Record:
    """`times` are those of the values that are not missing."""
    blocking = record.blocking
    present = ~np.isnan(record.values)
    may_skip_years = bool(record.history or record.metadata.extremes) or record.bounds is not None
    # Rows for the blank years show as well as values would that the record is annual.
    has_blank_years = record.is_by_year and len(times) < len(record)
    with_values = annual_years(times, blocking.start_month, may_skip_years or has_blank_years)
    if blocking.months or (blocking.start_month != 1 and record.is_by_year):
        raise InputError(
            f"{option('start_month')} and {option('months')} need a series with dates, not annual "
            "values"
        )
    if blocking.duration is not None:
        raise InputError(f"{option('duration')} needs a dated series, not annual values")
    if len(np.unique(with_values)) < len(with_values):
        repeated = with_values[pd.Index(with_values).duplicated()]
        text = f"{listing(repeated)} appears twice, beside a year that is absent; both were used."
        # In a file it is likelier to be a slip that nobody has seen.
        is_grave = bool(record.metadata.file)
        record = record.adding([noted("repeated_year", text, is_grave=is_grave, years=repeated)])
    if record.is_by_year:
        return record
    years = record.dates.years(blocking.start_month)
    years[present] = with_values
    return replace(record, times=Timeline.of_years(years), months=record.dates.months % 12 + 1)


def _of_series(series: Record) -> Record:
    blocking = series.blocking
    span = f"years that start in {calendar.month_name[blocking.start_month]}"
    if blocking.months is not None:
        span = f"the months {listing(blocking.season, 12)}"
    source = [
        f"Took the {blocking.direction.pick('highest', 'lowest')} "
        f"{blocking.named(None) or 'value'} of {span}, named by the year of their end.",
        *([FILLED] if blocking.fill_gaps else []),
    ]
    annual = block_extremes(series).adding(source=source)
    return annual if series.listing is None else censored_at(annual, absences.quiet_level(series))


def censored_at(annual: Record, threshold: float) -> Record:
    """Return the annual extremes of a list of peaks, with each year that has none censored."""
    mirror = annual.direction.mirror
    beyond = np.where(mirror(annual.values) <= mirror(threshold), mirror(-np.inf), annual.values)
    return replace(annual, bounds=np.sort([beyond, annual.values], axis=0))


# Years that were only partly observed.
#
# If a share w of a year was observed, its extreme has the distribution F^w. That holds in the tail
# only, so a partial year keeps its value if that reaches the median of the annual extremes. Any
# other counts only as a share w of a year that stayed under the median.


def usual_extreme(values: Array, shares: Array) -> Array:
    """Return the median annual extreme of each record along the last axis.

    It is the value that as many years reach as their shares lead one to expect, so the values of
    the partial years that lie under it are not needed, and may be NaN. So may those of no year.
    """
    is_known = ~np.isnan(values)
    expected = np.sum(np.where(is_known | (shares < 1), 1 - 0.5**shares, 0), axis=-1, keepdims=True)
    rank = np.minimum(np.round(expected), is_known.sum(axis=-1, keepdims=True)).astype(int)
    return -np.take_along_axis(np.sort(-values, axis=-1), np.maximum(rank - 1, 0), axis=-1)


def without_mild(values: Array, shares: Array) -> Array:
    """Put NaN for each partial year whose extreme lies under the median. Values are maxima."""
    if (shares == 1).all():
        return values
    return np.where((shares == 1) | (values >= usual_extreme(values, shares)), values, np.nan)


def with_mild_years(
    blocks: Observations, level: float, mild: tuple[PartialYear, ...]
) -> Observations:
    """Add the partial years that stayed under a level to the thresholds."""
    years, shares = (np.array(column) for column in zip(*mild))
    levels = np.r_[blocks.thresholds.levels, np.full(len(mild), level)]
    thresholds = Thresholds(levels, np.r_[blocks.thresholds.blocks, shares])
    return replace(blocks, thresholds=thresholds, mild_years=years)


def account_of(
    labels: Array, values: Array, shares: Array, block: str, for_fit: bool
) -> list[Note]:
    """Tell what became of the blocks that are not whole. `values` is NaN where one is not kept."""
    notes = []
    if (is_empty := shares == 0).any():
        text = f"Without data: {spans(labels[is_empty])}."
        notes.append(noted("empty_blocks", text, years=labels[is_empty]))
    if not (is_partial := (shares > 0) & (shares < 1)).any():
        return notes
    percents = np.maximum(np.floor(100 * shares + 1e-6), 1)
    named = np.array([f"{label} (only {p:.0f}% covered)" for label, p in zip(labels, percents)])
    text = (
        f"Partly observed, and counted by the share of the {block}'s extremes that had data: "
        f"{listing(named[is_partial]) if is_partial.sum() < 9 else spans(labels[is_partial])}."
    )
    if len(kept := np.flatnonzero(is_partial & ~np.isnan(values))):
        records = listing(f"{plain(float(f'{values[i]:.6g}'))} in {labels[i]}" for i in kept)
        text += (
            f" Of those, {counted(len(kept), 'extreme')} beyond the median stayed in: {records}."
        )
    if not for_fit:
        text += " The others are not listed. bayesev's fits read the shares from the attrs."
    return [
        *notes,
        noted("incomplete_blocks", text, is_grave=not for_fit, years=labels[is_partial]),
    ]
