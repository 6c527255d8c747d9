"""A record as its user or its file gives it, in their own direction."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayesev.data.covariates import spans
from bayesev.data.fill_values import masked
from bayesev.data.time.labels import index_of, years_of
from bayesev.results.direction import Direction
from bayesev.results.notes import Note
from bayesev.utils.arrays import Array, as_floats
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import plain

_MOST_QUIET_ROWS = 100_000
_LONGEST_PAUSE = 4  # years


class Extremes(NamedTuple):
    """One value a block, with what its file says of it. `read_record`'s result gives these."""

    values: Any
    bounds: Array | None = None  # (2, block), which are equal for an exact value
    quiet: Mapping[float, int] = {}  # further blocks that did not pass a level
    quiet_years: pd.Series | None = None  # more of them: the level of each year
    covariates: Mapping[str, Array] = {}
    station: str | None = None
    source: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    gauged: Array | None = None  # a mask of the years that were recorded whatever their size
    test_low_floods: bool = False  # as its agency does
    periods: tuple[tuple[int, int, float], ...] = ()  # of the quiet years that have become rows

    def with_years_of(self, thresholds: Any) -> tuple[Self, Any]:
        """With the thresholds that list their years; and the others, which only count them."""
        if not isinstance(thresholds, Mapping) or not any(map(np.ndim, thresholds.values())):
            return self, thresholds
        parts = [
            pd.Series(level, list(own), float) for level, own in thresholds.items() if np.ndim(own)
        ]
        levels, years = pd.concat([self.quiet_years, *parts]), years_of(self.values)
        if not levels.index.is_unique:
            raise InputError(f"{spans(levels.index[levels.index.duplicated()])} has two thresholds")
        if years is not None:  # a year with a value counts by that
            levels = levels.drop(years[~np.isnan(as_floats(self.values, "y"))], errors="ignore")
        counts = {level: own for level, own in thresholds.items() if not np.ndim(own)}
        return self._replace(quiet_years=levels), counts or None

    def with_quiet_rows(self, minima: bool) -> Self:
        """Each quiet year as a block of its own, so that it can have covariates."""
        if self.quiet_years is None or self.quiet_years.empty:
            return self
        if (years := years_of(self.values)) is None or len(self.quiet_years) > _MOST_QUIET_ROWS:
            raise InputError(
                f"with covariates, thresholds need y by year, and at most {_MOST_QUIET_ROWS:,} "
                "years"
            )
        own, levels = as_floats(self.values, "y"), self.quiet_years.to_numpy()
        index = pd.Index(np.r_[years, self.quiet_years.index], name="year")
        values = pd.Series(np.r_[own, levels], index, name=getattr(self.values, "name", None))
        values.attrs.update(self.values.attrs)
        far = np.full(len(levels), np.inf)
        added = [levels, far] if minima else [-far, levels]
        gauged = np.r_[np.ones(len(own), bool) if self.gauged is None else self.gauged, far < 0]
        bounds = np.hstack([[own, own] if self.bounds is None else self.bounds, added])
        return self._replace(
            values=values,
            bounds=bounds,
            quiet_years=None,
            gauged=gauged,
            periods=periods_of(self.quiet_years),
        )


def periods_of(levels: pd.Series | None) -> tuple[tuple[int, int, float], ...]:
    """Runs of quiet years at one level. A few years of floods do not break one."""
    if levels is None or levels.empty:
        return ()
    years, own = levels.sort_index().index.to_numpy(), levels.sort_index().to_numpy()
    breaks = np.flatnonzero((np.diff(years) > _LONGEST_PAUSE) | (np.diff(own) != 0))
    ends = zip(np.r_[0, breaks + 1], np.r_[breaks, len(own) - 1])
    return tuple((int(years[first]), int(years[last]), float(own[first])) for first, last in ends)


def as_extremes(y: Any, minima: bool) -> Extremes:
    if isinstance(y, Extremes):
        return y
    if hasattr(y, "dated"):
        return y.extremes(Direction.of(minima))
    if isinstance(y, pd.DataFrame) and {"lower", "upper"} <= set(y.columns):
        return _from_bounds(y)
    return Extremes(masked(y) if isinstance(y, xr.DataArray) else y)


def _from_bounds(table: pd.DataFrame) -> Extremes:
    lower, upper = bounds = np.array([as_floats(table[key], key) for key in ("lower", "upper")])
    for rows, problem in (
        (np.isnan(lower) != np.isnan(upper), "has one bound missing: write inf or -inf for none"),
        (
            (lower > upper) | (lower == np.inf) | (upper == -np.inf),
            "has its bounds in the wrong order",
        ),
    ):
        if rows.any():
            row, index = int(rows.argmax()), index_of(table)
            name = f"row {row}" if index is None else f"the row of {index[row]}"
            raise InputError(f"{name}, from {plain(lower[row])} to {plain(upper[row])}, {problem}")
    values = pd.Series(representatives(bounds), table.index)
    values.attrs.update(table.attrs)
    return Extremes(values, bounds)


def representatives(bounds: Array) -> Array:
    """The middle, or the only finite bound."""
    lower, upper = np.where(np.isinf(bounds), bounds[::-1], bounds)  # NaN if both are infinite
    with np.errstate(invalid="ignore"):
        return np.where(lower == upper, lower, lower / 2 + upper / 2)
