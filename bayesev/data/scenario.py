"""From the climates that a user asks about to the values of a fit's covariates."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.polynomial import Polynomial

from bayesev.core.arrays import Array, as_floats
from bayesev.core.description import WARMING
from bayesev.core.errors import InputError, either
from bayesev.core.formatting import listing, percent, plain
from bayesev.core.notes import Note, noted
from bayesev.data.covariates import was_converted
from bayesev.data.observations import Observations

_FAR = 0.5  # of a covariate's range, beyond its end
_SLIGHT = 0.015  # of that range; no study compares climates that are closer
_MOST_DEGREE = 3  # of a polynomial in time
_EXACT = 1e-6  # of a covariate's range; float32 keeps that much
_TEMPERATURE = r"gmst|gsat|temp|warming|_c$"  # names of covariates whose changes are degrees


class Climate(dict[str, Any]):
    """The value of each covariate, which is a DataArray if each site or population has its own."""

    year: Any = None  # if all the values are those of one year
    changes: Mapping[str, Any] = {}  # that were added to another climate

    @property
    def in_full(self) -> str:
        """The values, as in "year = 2024 and soi = 0.5"."""
        return " and ".join(f"{name} = {_short(value)}" for name, value in self.items())

    @property
    def label(self) -> str:
        """The climate as the user named it, such as "2050" or "1.2 degrees cooler"."""
        if self.changes:
            return " and ".join(_change_in_words(*each) for each in self.changes.items())
        return self.in_full if self.year is None else plain(self.year)

    @property
    def phrase(self) -> str:
        """The label with its preposition."""
        if self.changes:
            return f"in a climate {self.label}"
        if self.year is None:
            return f"at {self.label}"
        return f"in {self.label}" if list(self) == ["year"] else f"in the climate of {self.label}"

    @property
    def notes(self) -> list[Note]:
        """Say what the label stands for, unless it says so itself."""
        if (
            self.label == self.in_full
            or list(self) == [WARMING]
            or self.phrase == f"in {self.label}"
        ):
            return []
        return [noted("climate", f"{self.phrase.capitalize()}, {self.in_full}.")]

    def for_json(self) -> dict[str, Any]:
        return {
            name: value.to_series().rename(str).to_dict()
            if isinstance(value, xr.DataArray)
            else value
            for name, value in self.items()
        }

    def of_place(self, dim: str, label: Any) -> dict[str, Any]:
        """Return the values for one site or population, without the covariates that it lacks."""
        own = {name: value for name, value in self.items() if dim in getattr(value, "dims", ())}
        return {name: value for name, value in self.items() if name not in own} | {
            name: value.sel({dim: label}, drop=True)
            for name, value in own.items()
            if label in value.indexes[dim]
        }


def _short(value: Any) -> str:
    if isinstance(value, xr.DataArray) and value.ndim:
        return f"{_short(value.min().item())} to {_short(value.max().item())}, by {value.dims[-1]}"
    if not isinstance(value, Real):  # a Bambi model's category
        return str(value)
    exact = float(value)
    return plain(round(exact, 3) if abs(exact) > 0.1 else float(f"{exact:.3g}"))


def _change_in_words(name: str, change: float) -> str:
    if name == "year":
        return f"{abs(change):g} years {'earlier' if change < 0 else 'later'}"
    if re.search(_TEMPERATURE, name, re.IGNORECASE):
        degrees = f"{abs(change):g} degree{'s' * (abs(change) != 1)}"
        return f"{degrees} {'cooler' if change < 0 else 'warmer'}"
    return f"with {name} {abs(change):g} {'lower' if change < 0 else 'higher'}"


class Course(NamedTuple):
    """A covariate over time. The tables have a column for each site or population."""

    recorded: pd.DataFrame  # the fitted rows, under an index called "year" if they have years
    given: pd.DataFrame  # the years that the user gave, which may go beyond the record

    @classmethod
    def of(cls, data: Observations, name: str, given: pd.Series | None) -> Self:
        """Return the course of one record's covariate."""
        years = data.covariates.get("year") if data.years is None else data.years
        index = None if years is None else pd.Index(years, name="year")
        recorded = pd.DataFrame(data.covariates[name], index)
        return cls(recorded, pd.DataFrame() if given is None else given.to_frame(0))

    @property
    def is_dated(self) -> bool:
        return self.recorded.index.name == "year"

    def in_years(self, years: Array) -> pd.DataFrame:
        """Return a row for each year, which is NaN where the covariate is unknown."""
        recorded = self.recorded[: None if self.is_dated else 0]
        known = recorded.groupby(level=0).mean().reindex(years)
        return self.given.reindex(years, columns=known.columns).fillna(known)

    @property
    def polynomial(self) -> Polynomial | None:
        """The covariate as a polynomial in the years, if it is exactly one, as a trend's is."""
        rows = pd.concat([self.recorded, self.given]).stack().dropna()
        years = rows.index.get_level_values(0).to_numpy(float)
        for degree in range(1, min(_MOST_DEGREE, len(np.unique(years)) - 3) + 1):
            curve = Polynomial.fit(years, rows, degree)
            if self.is_dated and np.abs(curve(years) - rows).max() < _EXACT * np.ptp(rows):
                return curve
        return None


def _as_value(table: pd.DataFrame, is_list: bool) -> Any:
    """Turn a table of years by places into numbers or, if the places differ, into a DataArray."""
    if (table.max(axis=1) == table.min(axis=1)).all():
        values = table.max(axis=1).tolist()
        return values if is_list else values[0]
    array = xr.DataArray(table.rename_axis(index="year"))
    return array if is_list else array.isel(year=0, drop=True)


@dataclass(frozen=True)
class Scenario:
    """Resolves `at`, `versus` and a design life, for each place and year by its own covariates."""

    names: list[str]
    course_of: Callable[[str], Course]
    source: Sequence[str] = ()  # how the covariates were read

    @cached_property
    def _courses(self) -> dict[str, Course]:
        return {name: self.course_of(name) for name in self.names}

    @cached_property
    def _last(self) -> Climate:
        """The last year's climate. A site with its own covariate may end earlier."""
        climate = Climate()
        for name, course in self._courses.items():
            rows = course.recorded.groupby(level=0).mean().dropna(how="all")
            if len(rows):
                is_shared = (rows.max(axis=1) == rows.min(axis=1)).all()
                climate[name] = _as_value((rows if is_shared else rows.ffill())[-1:], False)
                climate.year = rows.index[-1].item() if course.is_dated else None
        return climate

    def latest(self, at: Any = None) -> Climate:
        """Return the climate `at`, with each covariate that it leaves out as in the last year."""
        if at is None:
            return self._last
        stated = self.stated(at)
        return stated if set(self.names) <= set(stated) else self.stated(at, self._last)

    def versus(self, asked: Any, now: Climate) -> Climate:
        """Return the other climate of a comparison. Its changes and omissions are from `now`."""
        if isinstance(asked, Real) and len(self.names) == 1:
            self._require_plain_meaning(float(asked), self.names[0])
        return self.stated(asked, now)

    def _require_plain_meaning(self, value: float, name: str) -> None:
        """Refuse a bare negative number under the record's range, as it may mean a change."""
        if value < min(lowest := self._courses[name].recorded.min(axis=None), 0):
            change = either(f"versus={{'change': {value:g}}}", f"--change={value:g}")
            outright = either(f"versus={{{name!r}: {value:g}}}", f"--versus {name}={value:g}")
            raise InputError(
                f"{value:g} lies under the record's lowest {name}, {lowest:.3g}. For a climate "
                f"that much under the present one, give {change}; for that value itself, {outright}"
            )

    def stated(self, at: Any, base: Climate | None = None) -> Climate:
        """Return the covariates that `at` gives, over any others in `base`.

        A year stands for those that `at` does not name. "change" is added to the only covariate,
        and "gmst_change" to gmst; by default, to that of the last year.
        """
        if isinstance(at, Climate):
            return at
        asked = self._by_name(at)
        changes = self._take_changes(asked)
        named = set(asked) - {"year"}
        for name in (name for name in (*named, *changes) if was_converted(name, self.source)):
            if not isinstance(asked.get(name), xr.DataArray):
                raise InputError(
                    f"{name} was converted to the units of the values, so a number for it could be "
                    "in either: name a year, or convert the offset and name its units, as in msl_cm"
                )
        year = asked.get("year")
        if year is not None and self.names:
            asked = self._of_year(year, named) | {name: asked[name] for name in named}
        base = self._last if changes and base is None else base
        climate = Climate(base or {}, **asked)
        is_of_the_year = not named and not changes and set(self.names) <= set(asked)
        climate.year = year if is_of_the_year else None
        for name, change in changes.items():
            if name not in climate:
                raise InputError(f"{name} is not known here, so give its value and not a change")
            moved = np.add(climate[name], as_floats(change, f"the change in {name}"))
            climate[name] = moved if isinstance(moved, xr.DataArray) else moved.tolist()
        climate.changes = changes
        return climate

    def _by_name(self, at: Any) -> dict[str, Any]:
        if isinstance(at, Real | list) and len(self.names) == 1:
            return {self.names[0]: at}
        if at is not None and not hasattr(at, "items"):
            example = either("{'year': 2020}", "year=2020")
            raise InputError(f"covariate values are given by name, as in {example}, not {at!r}")
        return {} if at is None else dict(at.items())

    def _take_changes(self, asked: dict[str, Any]) -> dict[str, Any]:
        """Remove the changes from `asked`, and return them by their covariates."""
        keys = {f"{name}_change": name for name in self.names}
        if "change" in asked and "change" not in self.names and len(keys) > 1:
            raise InputError(
                f"the fit has several covariates, so say which changes: {listing(keys)}"
            )
        keys |= dict(zip(["change"], self.names))
        return {keys[key]: asked.pop(key) for key in keys if key in asked and key not in self.names}

    def _of_year(self, year: Any, named: set[str]) -> dict[str, Any]:
        """Return the covariates of one year or several, but for those that are `named`."""
        values = {}
        for name in (name for name in self.names if name not in named):
            if name == "year":
                values[name] = year
            # Beside a trend, the year does not stand for a covariate that has no years of its own.
            elif "year" not in self.names or len(self._courses[name].given):
                table = self._courses[name].in_years(np.ravel(year))
                self._require_known(name, table)
                values[name] = _as_value(table, np.ndim(year) > 0)
        return values

    def _require_known(self, name: str, table: pd.DataFrame) -> None:
        recorded = self._courses[name].recorded
        is_shared = (recorded.max(axis=1).dropna() == recorded.min(axis=1).dropna()).all()
        is_unknown = table.isna().all(axis=1) if is_shared else table.isna().any(axis=1)
        if is_unknown.any():
            raise InputError(
                f"{name} has no value for {listing(map(plain, table.index[is_unknown]))}: "
                f"give it by name, as in {either(f'{{{name!r}: 1.0}}', f'{name}=1.0')}"
            )

    def life(self, now: Climate, blocks: int, per_year: int = 1) -> Climate | None:
        """Return the covariates of so many blocks after `now`, or None if any is unknown.

        A covariate follows the years that were given for it. A polynomial in time runs on.
        """
        start = now.year
        if start is None and len(now) == 1 and (curve := self._courses[self.names[0]].polynomial):
            start = (curve - now[self.names[0]]).roots()[0] if curve.degree() == 1 else None
        if start is None:
            return None if self.names else now
        ahead = start + 1 + np.arange(blocks) // per_year
        climate = Climate()
        for name, course in self._courses.items():
            if (table := course.in_years(ahead)).notna().all(axis=None):
                climate[name] = _as_value(table, True)
            elif (curve := course.polynomial) is not None:
                climate[name] = curve(ahead).tolist()
            else:
                return None
        return climate

    def cautions(self, names: set[str], *asked: Any) -> list[Note]:
        """Warn of values of these covariates at which an answer rests on the trend's form alone."""
        climates = [self.stated(at) for at in asked if at is not None] if names else []
        notes = []
        for name in sorted(names):
            if values := [np.ravel(climate[name]) for climate in climates if name in climate]:
                recorded = self._courses[name].recorded.stack().dropna().to_numpy()
                changes = [each.changes[name] for each in climates if name in each.changes]
                notes += far_from_record(name, recorded, np.concatenate(values), changes)
        return notes


def far_from_record(name: str, recorded: Array, asked: Array, changes: Any = ()) -> list[Note]:
    """Warn of values far outside a covariate's record, and of changes that are tiny beside it."""
    if not len(recorded):
        return []
    notes = []
    span = np.ptp(recorded)
    beyond = np.maximum(asked - recorded.max(), recorded.min() - asked)
    if (beyond > _FAR * span).any():
        value = asked[beyond.argmax()]
        text = (
            f"{name} = {value:.5g} lies far outside the record's {recorded.min():.5g} to "
            f"{recorded.max():.5g}: the answer assumes that the trend holds there."
        )
        notes.append(noted("extrapolation", text, covariate=name, value=value))
    if 0 < (change := max((np.abs(each).max() for each in changes), default=0)) < _SLIGHT * span:
        text = (
            f"The climates differ by {change:.3g} in {name}, which is only "
            f"{percent(change / span)} of its range in the record. Check that both are in the "
            "same units."
        )
        notes.append(noted("slight_change", text, covariate=name))
    return notes
