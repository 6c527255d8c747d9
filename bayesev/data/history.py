"""Join historical floods and censored years to a gauge's record.

Each year counts at most once: by its value, as censored at one perception threshold, or not at all.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import Direction
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import counted, spans
from bayesev.core.notes import Note, noted
from bayesev.data.observations import Observations, Thresholds, stacked
from bayesev.data.record import History, Record

_MOST_CENSORED_ROWS = 100_000
_LONGEST_PAUSE = 4  # years of floods, which do not break a period of one threshold


def read_history(floods: Record | None, below: Any, floods_among_values: bool = False) -> History:
    """Read a user's history. `below` counts each level's censored years, or lists them."""
    if below is None:
        return History(floods)
    if not isinstance(below, Mapping | pd.Series):
        raise InputError("thresholds are given as {level: number of blocks}, such as {7250: 127}")
    if not np.isfinite(as_floats(list(below.keys()), "each threshold")).all():
        raise InputError("each threshold must be a finite level")
    counts = {float(level): count for level, count in below.items() if not np.ndim(count)}
    numbers = as_floats(list(counts.values()), "each number of blocks")
    if not np.all(np.isfinite(numbers) & (numbers >= 0) & (numbers == np.round(numbers))):
        raise InputError("the number of blocks at a threshold must be a whole number, 0 or more")
    listed = [
        (int(y), float(level)) for level, years in below.items() if np.ndim(years) for y in years
    ]
    if (twice := (years := pd.Index([year for year, _ in listed])).duplicated()).any():
        raise InputError(f"{spans(years[twice])} has two thresholds")
    # A level of weight 0 says nothing, but would keep the end point from passing it.
    counts = {level: count for level, count in counts.items() if count}
    return History(floods, dict(listed), counts, floods_among_values)


def history_left_out(record: Record) -> list[Note]:
    if not record.history:
        return []
    text = "The record's history is left out: only a fit of the record itself uses it."
    return [noted("historic_unused", text)]


class Joined(NamedTuple):
    blocks: Observations  # the floods come first, and have the position -1
    censored: pd.Series  # the threshold of each censored year, in the direction of maxima


def join_history(gauge: Observations, history: History) -> Joined:
    """`gauge` has a row for each block of the record, with NaN where the value is missing."""
    blocks = replace(gauge, historic=_among(gauge, history.historic))
    if history.floods is not None:
        blocks = _with_floods(blocks, Observations.of(history.floods, gauge.direction), history)
    if history.thresholds and blocks.years is None and not history.floods_among_values:
        raise InputError(f"{option('thresholds')} needs a column of years in the other files")
    mirror = gauge.direction.mirror
    present = ~np.isnan(blocks.values)
    # Undated censored years could be those that the file states, so the user's word replaces them.
    stated = {} if history.counts else history.stated
    by_year = mirror(pd.Series({**stated, **history.thresholds}, dtype=float))
    levels = _threshold_of_each(blocks, by_year, history)
    unused, notes = _unusable_floods(blocks, levels, history)
    if blocks.years is not None:
        large = [
            y for y, value in history.by_chance.items() if mirror(value) > by_year.get(y, np.inf)
        ]
        spoken_for = [*blocks.years[present & ~unused], *history.unknown, *large]
        by_year = by_year.drop(spoken_for, errors="ignore")
    if stated and not history.thresholds and len(by_year):
        text = (
            "By the file's own statements of the highest peak since a year, "
            f"{counted(len(by_year), 'year')} without a value stayed under such a peak."
        )
        notes.append(noted("highest_since", text, years=len(by_year)))
    # What a note has named is not counted as missing too.
    named = unused | (~present & _among(blocks, {*history.unknown, *history.by_chance}))
    blocks = blocks.take(~named) if named.any() else blocks
    added = int(np.sum(blocks.is_historic | (blocks.rows < 0)))
    source = [f"Used {counted(added, 'historical value')}."] if added else []
    return Joined(replace(blocks, metadata=blocks.metadata.adding(notes, source)), by_year)


def as_events(
    history: History, censored: pd.Series, direction: Direction
) -> tuple[Observations, pd.Series, History]:
    """Return every historical flood as a peak, with its year among the censored or counted ones."""
    assert history.floods is not None
    floods = _with_unknown_sizes(Observations.of(history.floods, direction), history)
    floods = replace(floods, weights=np.zeros(len(floods)), historic=np.ones(len(floods), bool))
    years = np.unique(history.floods.dates.years())
    dated = direction.mirror(pd.Series(history.thresholds, dtype=float)).reindex(years).dropna()
    counts = dict(history.counts)
    if len(dated) < len(years):
        counts[min(counts, key=direction.mirror)] += len(years) - len(dated)
    return floods, pd.concat([censored, dated]), replace(history, counts=counts)


def _among(blocks: Observations, years: Any) -> Array:
    if blocks.years is None:
        return np.zeros(len(blocks), bool)
    return np.isin(blocks.years, list(years))


def _with_floods(gauge: Observations, floods: Observations, history: History) -> Observations:
    """Return the floods, followed by the gauge's record.

    A flood counts as historic unless the gauge ran in its year, or in the years on both sides.
    """
    floods = _with_unknown_sizes(floods, history)
    is_historic = np.ones(len(floods), bool)
    if gauge.years is not None and floods.years is not None:
        gauged = gauge.years[gauge.present]
        before, during, after = (np.isin(floods.years + lag, gauged) for lag in (-1, 0, 1))
        is_historic = ~(during | (before & after))
        if len(both := floods.years[floods.exact & during]):
            raise InputError(f"{spans(both)} is both a historical year and a year of the gauge")
        if len(twice := floods.years[pd.Index(floods.years).duplicated()]):
            raise InputError(
                f"the historical flood of {spans(twice)} is given twice: keep each year's largest"
            )
        # A flood that is given as bounds replaces the gauge's value for that year.
        gauge = gauge.take(~np.isin(gauge.years, floods.years))
    if is_historic.any() and not history.has_thresholds:
        raise InputError(
            f"{option('historical')} needs {option('thresholds')} or {option('below')}, for the "
            "years without a flood"
        )
    # The floods have no position among the record's own rows.
    floods = replace(floods, historic=is_historic, positions=np.full(len(floods), -1))
    return stacked([floods, gauge], like=gauge)


def _with_unknown_sizes(floods: Observations, history: History) -> Observations:
    """Give a flood that has a year but no size its threshold as a lower bound."""
    if floods.present.all() or floods.years is None:
        return floods.take(floods.present)
    by_year = floods.direction.mirror(pd.Series(history.thresholds, dtype=float))
    levels = _threshold_of_each(floods, by_year, history)
    if (uncovered := ~floods.present & np.isnan(levels)).any():
        raise InputError(
            f"the historical flood of {spans(floods.years[uncovered])} has no size, and no "
            "threshold that it passed: give it bounds, or remove it"
        )
    values, lower = (
        np.where(floods.present, each, levels) for each in (floods.values, floods.lower)
    )
    return replace(
        floods, values=values, lower=lower, upper=np.where(floods.present, floods.upper, np.inf)
    )


def _threshold_of_each(blocks: Observations, by_year: pd.Series, history: History) -> Array:
    """Return each block's perception threshold; NaN where there is none."""
    levels = np.full(len(blocks), np.nan)
    if blocks.years is not None and len(by_year):
        levels = by_year.reindex(blocks.years).to_numpy()
    if not history.counts:
        return levels
    return np.where(np.isnan(levels), min(map(blocks.direction.mirror, history.counts)), levels)


def _unusable_floods(
    blocks: Observations, levels: Array, history: History
) -> tuple[Array, list[Note]]:
    """Mask the floods that cannot be used for want of the years that had none, and give notes."""
    historic = blocks.is_historic & blocks.present
    notes = []
    years = blocks.rows if blocks.years is None else blocks.years
    if history.thresholds and (outside := historic & np.isnan(levels)).any():
        raise InputError(f"no threshold covers the historical value of {spans(years[outside])}")
    small = historic & (blocks.upper < levels)
    # Under another's record, a flood says no more than the years that nobody noted.
    unused = historic & (np.isnan(levels) | (small & (not history.has_thresholds)))
    if unused.any():
        text = (
            f"Left out as historic, not years of the gauge: {counted(unused.sum(), 'peak')} "
            f"({spans(years[unused])})."
        )
        advice = (
            f"They count once {option('thresholds')} or {option('below')} gives the censored years."
        )
        notes.append(noted("historic_unused", text, advice, years=years[unused]))
    if (small := small & ~unused).any():
        where = "" if blocks.years is None else f" of {spans(years[small])}"
        text = (
            f"The historical values{where} do not pass their threshold. They were used, which is "
            "right only if they were recorded whatever their size."
        )
        notes.append(noted("under_threshold", text, years=years[small]))
    if history.has_thresholds and not historic.any() and not history.floods_among_values:
        text = (
            "No historical value was given, so none is taken to have passed the thresholds. If any "
            "did, this understates the risk."
        )
        notes.append(noted("no_historical_values", text, f"Add them with {option('historical')}."))
    return unused, notes


def with_censored_years(
    blocks: Observations, censored: pd.Series, history: History, as_rows: bool
) -> Observations:
    """Add the years that did not pass a threshold: counted, or as rows that can have covariates."""
    counts = {blocks.direction.mirror(level): count for level, count in history.counts.items()}
    if as_rows and len(censored):
        if blocks.years is None or len(censored) > _MOST_CENSORED_ROWS:
            raise InputError(
                f"with covariates, thresholds need y by year, and at most {_MOST_CENSORED_ROWS:,} "
                "years"
            )
        rows = blocks.censored_rows(censored.index.to_numpy(), censored.to_numpy())
        blocks = stacked([blocks, replace(rows, historic=np.ones(len(rows), bool))], like=blocks)
    else:
        for level, count in censored.value_counts(sort=False).items():
            counts[level] = counts.get(level, 0) + count
    thresholds = Thresholds(np.array(list(counts), float), np.array(list(counts.values()), float))
    return replace(blocks, thresholds=thresholds, periods=_periods(blocks.shown(censored)))


def _periods(levels: pd.Series) -> tuple[tuple[int, int, float], ...]:
    """Return the first year, the last year and the level of each run of censored years."""
    if levels.empty:
        return ()
    years = levels.sort_index().index.to_numpy()
    ordered = levels.sort_index().to_numpy()
    breaks = np.flatnonzero((np.diff(years) > _LONGEST_PAUSE) | (np.diff(ordered) != 0))
    ends = zip(np.r_[0, breaks + 1], np.r_[breaks, len(years) - 1])
    return tuple((int(years[i]), int(years[j]), float(ordered[i])) for i, j in ends)
