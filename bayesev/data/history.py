"""Join historical extremes, and the years known only by a threshold, to a gauge's record.

Each year counts at most once: by its value, as a quiet year under one level, or not at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data.time.labels import years_of
from bayesev.extremes.given import as_extremes
from bayesev.io.request import Period
from bayesev.io.text.table import Table
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, info, warning
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing
from bayesev.utils.spelling import option

_LONGEST = 1_000_000  # years of one period
MARKS = ("at_most", "at_least", "historic", "unknown")


@dataclass(frozen=True)
class History:
    """What the user knows beyond the main file."""

    floods: pd.DataFrame | None = None  # by year
    periods: list[Period] = field(default_factory=list)
    counts: Mapping[float, int] = field(default_factory=dict)  # quiet years with no dates

    def __bool__(self) -> bool:
        return self.floods is not None or bool(self.periods or self.counts)


def as_rows(values: pd.Series, bounds: Array | None = None) -> pd.DataFrame:
    lower, upper = (values.to_numpy(),) * 2 if bounds is None else bounds
    return values.to_frame("value").assign(
        lower=lower, upper=upper, casual=np.nan, **dict.fromkeys(MARKS, False)
    )


def as_history(floods: Any, below: Mapping[float, Any] | None) -> History:
    """From Python's values. `below` counts each level's quiet years, or lists them."""
    rows, below = None, below or {}
    if floods is not None:
        given = as_extremes(floods, False)
        years, values = years_of(given.values), as_floats(given.values, "historical").ravel()
        index = None if years is None else pd.Index(years, name="year")
        rows = as_rows(pd.Series(values, index), given.bounds)
    listed = {level: own for level, own in below.items() if np.ndim(own)}
    counts = {level: own for level, own in below.items() if level not in listed}
    if not all(np.isfinite(level) and own >= 0 for level, own in counts.items()):
        raise InputError("below is given as {level: years}, such as {7250: 127}")
    return History(
        rows, [Period(y, y, level) for level, own in listed.items() for y in own], counts
    )


def before_the_gauge(
    history: History, gauged: pd.Series | None, direction: Direction
) -> tuple[pd.DataFrame, pd.Series, list[Note]]:
    """As `join_history`, but only what it adds to a series that has data in the `gauged` years."""
    if not history:
        return pd.DataFrame(), pd.Series(dtype=float), []
    own = pd.Series([0.0]) if gauged is None else gauged.rename_axis("year")
    floods = history.floods
    if floods is not None and floods.index.name == own.index.name == "year":
        if len(both := floods.index.intersection(own.index)):
            raise InputError(f"{listing(both)} is both a historical year and a year of the series")
        if not (history.periods or history.counts):
            raise InputError(
                f"{option('historical')} needs {option('below')}, for the years without a flood"
            )
    marked = None if floods is None else floods.assign(added=True)
    rows, quiet, notes = join_history(
        as_rows(own).assign(added=False), [], replace(history, floods=marked), direction
    )
    return rows[rows["added"]], quiet, notes


def read_periods(table: Table) -> list[Period]:
    """The first three columns of numbers are each period's first year, last year and level."""
    table.require_rectangle()
    columns = [table.numbers(name) for name in table.numeric[:3]]
    if len(columns) < 3 or np.isnan(columns).any():
        raise InputError(
            f"{option('thresholds')} needs the first year, the last year and the level on each line"
        )
    periods: list[Period] = []
    for line, first, last, level in zip(table.lines, *columns):
        whole = first <= last < first + _LONGEST and first % 1 == last % 1 == 0
        if not whole or any(first <= other.last and other.first <= last for other in periods):
            raise InputError(
                f"the period on line {line} of the thresholds is backwards, or overlaps another"
            )
        periods.append(Period(int(first), int(last), level))
    return periods


def join_history(
    rows: pd.DataFrame, stated: list[Period], history: History, direction: Direction
) -> tuple[pd.DataFrame, pd.Series, list[Note]]:
    """The rows to fit, the level of each quiet year, and notes.

    `rows` has the main file's years, with the columns of `Record`'s; `stated` are its own periods.
    """
    if history.floods is not None:
        gauged = rows.index.name == history.floods.index.name == "year"
        inside = (
            gauged
            and history.floods.index.to_series().between(rows.index.min(), rows.index.max()).all()
        )
        if not (history.periods or history.counts or inside):
            raise InputError(
                f"{option('historical')} needs {option('thresholds')} or {option('below')}, for "
                "the years without a flood"
            )
        rows = _with_floods(rows, history.floods)
    dated = rows.index.name == "year"
    if history.periods and not dated:
        raise InputError(f"{option('thresholds')} needs a column of years in the other files")
    notes, mirror = [], direction.mirror
    # Undated quiet years could be those that the file states, so the user's word replaces them.
    stated = [] if history.counts else stated
    levels = _levels_by_year(stated, history.periods, direction)
    own = levels.reindex(rows.index).to_numpy() if dated else np.full(len(rows), np.nan)
    if history.counts:
        own = np.where(own == own, own, mirror(min(map(mirror, history.counts))))
    historic = (rows["historic"] & rows["value"].notna()).to_numpy()
    if history.periods and (outside := historic & np.isnan(own)).any():
        raise InputError(
            f"no threshold covers the historical value of {listing(rows.index[outside])}"
        )
    small = historic & (mirror(rows[direction.pick("upper", "lower")].to_numpy() - own) < 0)
    # Under another's record, a flood says no more than the years that nobody noted.
    unused = historic & (np.isnan(own) | (small & (not history.periods and not history.counts)))
    if unused.any():
        text = (
            f"Left out as historic, not years of the gauge: {counted(unused.sum(), 'peak')} "
            f"({listing(rows.index[unused])}). They count once {option('thresholds')} or "
            f"{option('below')} gives the quiet years."
        )
        notes.append(warning("historic_unused", text, years=rows.index[unused]))
    if (small := small & ~unused).any():
        text = (
            f"The historical values of {listing(rows.index[small])} do not pass their threshold. "
            "They were used, which is right only if they were recorded whatever their size."
        )
        notes.append(warning("under_threshold", text, years=rows.index[small]))
    if (history.periods or history.counts) and not historic.any():
        text = (
            "No historical value was given, so none is taken to have passed the thresholds. If any "
            f"did, this understates the risk: add them with {option('historical')}."
        )
        notes.append(warning("no_historical_values", text))
    passed = mirror(rows["casual"].to_numpy() - own) > 0
    spoken = rows.index[(rows["value"].notna() & ~unused) | rows["unknown"] | passed]
    quiet = levels.drop(spoken, errors="ignore") if dated else levels
    if stated and not history.periods and len(quiet):
        text = (
            f"By the file's own statements of the highest peak since a year, "
            f"{counted(len(quiet), 'year')} without a value stayed under such a peak."
        )
        notes.append(info("highest_since", text, years=len(quiet)))
    told = unused | rows["unknown"] | rows["casual"].notna()  # so they do not count as missing
    return rows[~told], quiet, notes


def _with_floods(rows: pd.DataFrame, floods: pd.DataFrame) -> pd.DataFrame:
    dated = rows.index.name == floods.index.name == "year"
    # Bounds say that the gauge's own value, if it has one, is only an estimate.
    exact = floods.index[floods["lower"] == floods["upper"]]
    if dated and len(both := exact.intersection(rows.index[rows["value"].notna()])):
        raise InputError(f"{listing(both)} is both a historical year and a year of the gauge")
    rest = rows[~rows.index.isin(floods.index)] if dated else rows
    years = floods.index.to_numpy()
    outside = (years < rows.index.min()) | (years > rows.index.max()) if dated else True
    return pd.concat([floods.assign(historic=outside), rest], ignore_index=not dated)


def _levels_by_year(stated: list[Period], given: list[Period], direction: Direction) -> pd.Series:
    """The user's periods overrule the file's, of which the strictest holds."""
    ordered = sorted(stated, key=lambda period: -direction.mirror(period.level)) + given
    parts = [pd.Series(level, range(first, last + 1), float) for first, last, level in ordered]
    levels = pd.concat(parts) if parts else pd.Series(dtype=float)
    return levels[~levels.index.duplicated(keep="last")]
