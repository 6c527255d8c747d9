"""One extreme for each year, from a record that is annual already or is a finer series."""

import calendar
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesev.data import absences, blocks
from bayesev.data.record import Record, concatenated
from bayesev.data.running import FILLED
from bayesev.data.time.timeline import NotAnnualError, Timeline, annual_years, not_annual_advice
from bayesev.results.notes import info, warning
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing
from bayesev.utils.spelling import option

MAX_UNDATED = 1000  # no gauge has run so long, so more are likelier to be days than years


def annual_extremes(record: Record) -> tuple[Record, bool]:
    """A record whose times, if it has any, are years; and whether it was taken from a series.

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
    if record.listing is not None and record.blocking.duration is None:
        return _of_series(absences.as_daily_series(record)), True
    if record.times is None:
        return _undated(record), False
    if record.metadata.block == "month" and not record.is_by_year:
        return blocks.monthly_extremes(record), True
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
    metadata, blocking = record.metadata, record.blocking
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
    blocking, present = record.blocking, ~np.isnan(record.values)
    may_skip_years = bool(record.history or record.metadata.extremes) or record.bounds is not None
    with_values = annual_years(times, blocking.start_month, may_skip_years)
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
        note = warning if record.metadata.file else info
        record = record.adding([note("repeated_year", text, years=repeated)])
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
    annual = blocks.block_extremes(series).adding(source=source)
    return annual if series.listing is None else censored_at(annual, absences.quiet_level(series))


def censored_at(annual: Record, threshold: float) -> Record:
    """Of a list of peaks: a year without one is known only not to have passed the threshold."""
    mirror = annual.direction.mirror
    beyond = np.where(mirror(annual.values) <= mirror(threshold), mirror(-np.inf), annual.values)
    return replace(annual, bounds=np.sort([beyond, annual.values], axis=0))
