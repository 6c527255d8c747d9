"""The r largest events of each block: from a series, a list of events or a table."""

from typing import Any

import numpy as np
import pandas as pd

from bayesev.data import coverage
from bayesev.data.coverage import Blocking
from bayesev.data.declustering import Storms
from bayesev.data.time import labels
from bayesev.data.time.calendars import DAY
from bayesev.data.time.timeline import Timeline
from bayesev.results.direction import Direction
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import plain
from bayesev.utils.spelling import either, option

MAX_LARGEST = 100
# Of the years. The most storms over a threshold are had by few; the r of a table, by many.
_FULL, _NEARLY_ALL = 0.25, 0.95


def require_count(largest: Any) -> int:
    if not isinstance(largest, int | np.integer) or not 1 <= largest <= MAX_LARGEST:
        raise InputError(
            f"{option('largest')} is a whole number from 1 to {MAX_LARGEST}, not {largest!r}"
        )
    return int(largest)


def _by_rank(values: Array, years: Array, direction: Direction, most: int) -> pd.DataFrame:
    """`values` are in the direction of maxima."""
    events = pd.DataFrame({"value": values, "year": years}).sort_values("value", ascending=False)
    events["rank"] = events.groupby("year").cumcount() + 1
    table = events[events["rank"] <= most].pivot(index="year", columns="rank", values="value")
    return direction.mirror(table).rename(columns="r{}".format).rename_axis(columns=None)


def of_series(storms: Storms, years: Array, blocking: Blocking, most: int, window: float) -> Any:
    # A year's extreme counts even if its storm peaked in the next, as it does for one a year.
    highest = pd.Series(storms.values).groupby(years).idxmax().to_numpy()
    rows = storms.local_peaks(window)
    own = highest[np.searchsorted(years[highest], years[rows])]
    rows = np.union1d(rows[np.abs(storms.seconds[rows] - storms.seconds[own]) > window], highest)
    table = _by_rank(storms.values[rows], years[rows], blocking.direction, most)
    return table.reindex(columns=[f"r{rank + 1}" for rank in range(most)])


def of_events(values: Array, times: Timeline, blocking: Blocking) -> pd.DataFrame:
    """Each is taken to be among its year's largest."""
    values, times = values[values == values], times[values == values]
    if times.grain == "time":
        _require_separate(times)
    years = times.years(blocking.start_month)
    if np.unique(years, return_counts=True)[1].max(initial=0) > MAX_LARGEST:
        raise InputError("this is a whole series: take block_maxima(series, largest=r) first")
    return _by_rank(blocking.direction.mirror(values), years, blocking.direction, MAX_LARGEST)


def _require_separate(times: Timeline) -> None:
    order = np.argsort(times.seconds, kind="stable")
    if len(repeats := np.flatnonzero(np.diff(times.seconds[order] // DAY) == 0)):
        raise InputError(
            f"{times.name(order[repeats[0] + 1])} comes twice, so one storm would count as two "
            "events: keep its most extreme value"
        )


def of_table(given: Any, direction: Direction) -> pd.DataFrame:
    """Its columns of values, once any dates show that they are of separate storms."""
    table = pd.DataFrame(given)
    if years := [name for name in table if labels.YEAR_NAME.fullmatch(str(name))]:
        table = table.set_index(years[0]).rename_axis("year")
    dates = [
        name
        for name in table
        if table[name].dtype.kind == "M" or str(name).lower().startswith(("date", "time"))
    ]
    cells = table[dates].stack().dropna()
    if len(cells) and (times := labels.from_index(pd.Index(cells))) and times.grain == "time":
        _require_separate(times)
    table = table.drop(columns=dates)
    values = direction.mirror(as_floats(table.to_numpy(), "the table"))
    if np.isinf(values).any() or not values.size:
        raise InputError("the table must hold finite numbers, with a row for each block")
    coverage.refuse_codes(direction.mirror(values))
    later = values[:, 1:]
    if (wrong := (later > values[:, :-1]) | (np.isnan(values[:, :-1]) & (later == later))).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"the row of {table.index[row]} has {plain(direction.mirror(later[row, column]))} "
            f"after {plain(direction.mirror(values[row, column]))}: each row must run from its "
            f"{direction.pick('highest value down', 'lowest value up')}, with any blanks last"
        )
    return pd.DataFrame(direction.mirror(values), table.index, table.columns)


def require_largest(rows: pd.DataFrame, direction: Direction, most: int | None) -> None:
    """A short row must be one that was not looked into further, which says nothing of the rest."""
    values, counts = direction.mirror(rows.to_numpy()), rows.count(axis=1)
    if most is not None and most > counts.max():
        raise InputError(
            f"{option('largest')} is {most}, but no year has over {counts.max()} events"
        )
    later, real = values[:, 1:most], values[np.abs(values) > 0]
    if (later == 0).any() and len(real) and 2 * real.min() > np.median(real) > 0:
        raise InputError(
            f"the row of {rows.index[(later == 0).any(axis=1)][0]} ends in 0, far from every "
            "event. If that stands for no value, " + either("make it NaN", "give --missing 0")
        )
    years = np.ptp(rows.index) + 1 if rows.index.name == "year" else len(rows)
    enough = most is not None and (counts >= most).sum() >= _NEARLY_ALL * years
    varied = counts[counts > 0].nunique() >= min(counts.max(), 3)
    if varied and not enough and (counts == counts.max()).sum() < _FULL * (counts > 0).sum():
        raise InputError(
            f"the years have up to {counts.max()} events and few have so many, as with the storms "
            f"over a threshold: fit those with {either('fit_peaks', 'bayesev peaks')}. Or set "
            f"{option('largest')} to a number that nearly every year has"
        )
