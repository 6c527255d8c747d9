"""What GHCN-Daily reports for several days at once, when an observer was away."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.data.record import Record
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array
from bayesev.utils.formatting import counted, listing, plain
from bayesev.utils.spelling import option


class Multiday(NamedTuple):
    element: str  # its values stand on the last of their days
    day_count: str  # the element that counts those days
    is_total: bool = True  # or else the extreme of the days


MULTIDAY = {
    "PRCP": Multiday("MDPR", "DAPR"),
    "SNOW": Multiday("MDSF", "DASF"),
    "EVAP": Multiday("MDEV", "DAEV"),
    "WDMV": Multiday("MDWM", "DAWM"),
    "TMAX": Multiday("MDTX", "DATX", is_total=False),
    "TMIN": Multiday("MDTN", "DATN", is_total=False),
}
_NAMED = 5


def with_multiday(daily: Record, reports: Record, day_counts: Record | None) -> Record:
    """Return the daily record with the reports that are one day's value, and notes on the rest."""
    daily = daily.adding(
        [replace(note, text=f"In {reports.quantity}: {note.text}") for note in reports.notes]
    )
    reports = reports.take(~np.isnan(reports.values))
    days = np.full(len(reports), np.nan) if day_counts is None else _on_days(day_counts, reports)
    is_one_day = (days == 1) | (not MULTIDAY[str(daily.quantity)].is_total)
    if is_one_day.any():
        daily = _with_reports(daily, reports.take(is_one_day))
    if not is_one_day.all():
        daily = daily.adding([_totals_note(daily, reports.take(~is_one_day), days[~is_one_day])])
    return daily


def _on_days(source: Record, target: Record) -> Array:
    """Return the source's values on the target's days, with NaN where it has none."""
    by_day = pd.Series(source.values).groupby(source.dates.seconds).max()
    return by_day.reindex(target.dates.seconds).to_numpy()


def _with_reports(daily: Record, reports: Record) -> Record:
    """Return the record with each report as a value of the day on which it was made."""
    reported = _on_days(reports, daily)
    more_extreme = np.fmin if daily.quantity == "TMIN" else np.fmax
    daily = replace(daily, values=more_extreme(daily.values, reported))
    unlisted = reports.take(~np.isin(reports.dates.seconds, daily.dates.seconds))
    if len(unlisted):
        times = daily.dates.joined([daily.dates, unlisted.dates])
        daily = replace(daily, values=np.r_[daily.values, unlisted.values], times=times)
        daily = daily.take(np.argsort(times.seconds, kind="stable"))
    text = (
        f"Used {counted(len(reports), 'value')} of {reports.quantity} as {daily.quantity}, each "
        "on the day of its report."
    )
    return daily.adding([info("multiday_used", text, count=len(reports))])


def _lowest_annual_maxima(daily: Record, totals: Record) -> Array:
    """Return the daily maximum of each total's year, at its lowest over the months of starting."""
    values = pd.Series(np.nan_to_num(daily.values))
    monthly = values.groupby(daily.dates.months).max()
    maxima = []
    for shift in range(12):
        annual = monthly.groupby((monthly.index + shift) // 12).max()
        maxima.append(annual.reindex((totals.dates.months + shift) // 12, fill_value=0))
    return np.min(maxima, axis=0)


def _totals_note(daily: Record, totals: Record, days: Array) -> Note:
    """Return a note that names the largest totals, and warns if one may hold a year's maximum."""
    may_hide = totals.values > _lowest_annual_maxima(daily, totals)
    rows = np.flatnonzero(may_hide) if may_hide.any() else np.arange(len(totals))
    rows = rows[np.argsort(-totals.values[rows], kind="stable")]

    def described(row: int) -> str:
        length = "several days" if np.isnan(days[row]) else counted(days[row], "day")
        return f"{plain(totals.values[row])} in {length} to {totals.dates.name(row)}"

    units = f", in {daily.units}" if daily.units else ""
    text = f"Left out: {counted(len(totals), 'total')} of several days ({totals.quantity}{units})."
    named = listing(map(described, rows.tolist()), _NAMED)
    fields: dict[str, Any] = {"count": len(totals), "values": totals.values[rows[:100]]}
    if not may_hide.any():
        text += f" None passes its year's largest day: {named}."
        return info("multiday_totals", text, **fields)
    text += (
        f" The levels may be too low, as {len(rows):,} could hide a year's maximum: {named}. "
        "That maximum is at least the total's daily mean and the year's largest day, and at most "
        "the total."
    )
    advice = (
        f"A fit of annual maxima takes such bounds by {option('historical')}, as "
        "year,lower,upper in the units of the fit."
    )
    return warning("multiday_totals", text, advice, **fields)
