"""Join historical extremes, and the years known only by a threshold, to a gauge record."""

from collections import Counter

import numpy as np
import pandas as pd

from bayesev.digits import counted, listing
from bayesev.errors import InputError
from bayesev.records.record import Extremes
from bayesev.records.text.table import Table
from bayesev.results.direction import Direction
from bayesev.results.notes import warning


def add_history(
    record: Extremes,
    floods: pd.Series | None,
    periods: Table | None,
    given: dict[float, int],
    direction: Direction,
) -> None:
    """Historical floods were recorded because they were large, so they need their quiet years."""
    known = record.historic
    if floods is not None:
        known = pd.concat([known, floods]) if len(known) else floods
    if not (given or periods):
        if floods is not None:
            raise InputError(
                "--historical needs --thresholds or --below, for the years without a flood"
            )
        if len(known):
            record.notes.append(
                warning(
                    "historic_unused",
                    f"Left out as historic, not years of the gauge: {counted(len(known), 'peak')} "
                    f"({listing(known.index)}). They count once --thresholds "
                    "or --below gives the quiet years.",
                )
            )
        return
    dated = all(part.index.name == "year" for part in (record.values, known) if len(part))
    if dated and len(both := known.index.intersection(record.values.dropna().index)):
        raise InputError(f"{listing(both)} is both a historical year and a year of the gauge")
    if periods and not dated:
        raise InputError("--thresholds needs a column of years in the other files")
    quiet: dict[float, int] = {}
    small = list(
        known.index[direction.mirror(known) < min(map(direction.mirror, given), default=0)]
    )
    if periods:
        quiet, small = _quiet_years(periods, known.dropna(), record.values.dropna(), direction)
    record.thresholds = dict(Counter(quiet) + Counter(given) + Counter(record.thresholds))
    if small:
        record.notes.append(
            warning(
                "under_threshold",
                f"The historical values of {listing(small)} do not pass "
                "their threshold. They were used, "
                "which is right only if they were recorded whatever their size.",
            )
        )
    if known.empty:
        record.notes.append(
            warning(
                "no_historical_values",
                "No historical value was given, so none is taken to have passed the thresholds. "
                "If any did, this understates the risk: add them with --historical.",
            )
        )
    if len(known):
        record.values = pd.concat([known, record.values], ignore_index=not dated).rename(
            record.values.name
        )
        record.source.append(f"Added {counted(len(known), 'historical value')}.")


def _quiet_years(
    table: Table, floods: pd.Series, gauged: pd.Series, direction: Direction
) -> tuple[dict[float, int], list[int]]:
    """The years under each level, and the floods that did not pass theirs.

    The first three columns of numbers are each period's first year, last year and threshold.
    """
    columns = [table.numbers(name) for name in table.numeric[:3]]
    if len(columns) < 3 or any(column.isna().any() for column in columns):
        raise InputError(
            "--thresholds needs the first year, the last year and the level on each line"
        )
    quiet: Counter[float] = Counter()
    covered: set[int] = set()
    small: list[int] = []
    for line, first, last, level in zip(columns[0].index, *columns):
        if not (first <= last < first + 1e6 and first % 1 == last % 1 == 0) or covered & (
            years := set(range(int(first), int(last) + 1))
        ):
            raise InputError(
                f"the period on line {line} of the thresholds is backwards, or overlaps another"
            )
        covered |= years
        seen = floods[floods.index.isin(years)]
        small += list(seen.index[direction.mirror(seen - level) < 0])
        quiet[level] += len(years - {*seen.index, *gauged.index})
    if len(outside := floods.index[~np.isin(floods.index, list(covered))]):
        raise InputError(f"no threshold covers the historical value of {listing(outside)}")
    return quiet, small
