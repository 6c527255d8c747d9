"""Read a fit's covariates, and join them to a record by row or by year."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesev.core.arrays import Array, as_floats
from bayesev.core.errors import InputError, option
from bayesev.core.formatting import listing, spans
from bayesev.core.notes import noted
from bayesev.data.alignment import aligned, labels_of
from bayesev.data.observations import Observations
from bayesev.data.record import Record
from bayesev.data.time.labels import index_of, years_of
from bayesev.data.units import conversion, units_in

SOURCE = "bayesev_source"  # the attribute in which a covariate says how it was read
COLUMN_UNITS = "column_units"  # and the one in which a table has the units of each
YEARS_LACKING = "years_without_covariate"
_CONVERTED = "The offset {} was converted"
_MANY = 0.2  # of the years; to lose more for want of a covariate is worth a warning
_ENOUGH = 0.9  # of a year's values, for a column's mean over that year

# For "location", "scale", "proportional" and "offset", the covariates as the user gave them.
type Parts = Mapping[str, Any]
# For each of those that has any, the names of its covariates.
type Terms = Mapping[str, list[str]]
NO_COVARIATES: Mapping[str, Any] = {}


def named_columns(part: str, columns: Any) -> list[tuple[str, Any]]:
    """Return each covariate of one part with its values, which are None if it goes by its name
    alone.
    """
    if columns is None:
        return []
    if isinstance(columns, str):
        return [(columns, None)]
    if isinstance(columns, list | tuple) and all(isinstance(name, str) for name in columns):
        return [(name, None) for name in columns]
    if isinstance(columns, pd.Series):
        columns = columns.to_frame()
    if isinstance(columns, pd.DataFrame | Mapping):
        return [(str(name), column) for name, column in columns.items()]
    if hasattr(columns, "get_columns"):  # polars
        return [(column.name, column.to_numpy()) for column in columns.get_columns()]
    raise InputError(
        f"{part} must be names, or named columns in a dict or a table, not {type(columns).__name__}"
    )


def terms_of(parts: Parts) -> Terms:
    terms = {
        part: [name for name, _ in named_columns(part, columns)] for part, columns in parts.items()
    }
    for part, names in terms.items():
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"the {part} covariate {twice[0]!r} is given twice")
    if terms.get("offset") and terms.get("proportional"):
        raise InputError(
            f"{option('proportional')} would multiply the datum of {option('offset')} too: take "
            "the offset off the values before the fit, and add it to the levels afterwards"
        )
    return {part: names for part, names in terms.items() if names}


def column_names(parts: Parts) -> list[str]:
    """Return the covariates that the record's own columns must give."""
    pairs = [pair for part, columns in parts.items() for pair in named_columns(part, columns)]
    return list(dict.fromkeys(name for name, column in pairs if column is None))


@dataclass
class Covariates:
    """Each covariate is known for the rows of a record, for calendar years, or both."""

    labels: dict[str, str] = field(default_factory=dict)  # of each one, for messages
    by_row: dict[str, Array] = field(default_factory=dict)
    by_year: dict[str, pd.Series] = field(default_factory=dict)
    source: list[str] = field(default_factory=list)
    unlike_years: set[str] = field(default_factory=set)  # by row, and not the years themselves

    def __bool__(self) -> bool:
        return bool(self.labels)

    def cover(self, year: int) -> bool:
        """Return whether each covariate has a value for a year that has no row in the record."""
        return all(
            np.isfinite(self.by_year[name].get(year, np.nan))
            if name in self.by_year
            else _is_year(name) and name not in self.unlike_years
            for name in self.labels
        )

    def remember_by_year(self, blocks: Observations) -> None:
        """Keep the covariates by year too, for the years that will lose their rows."""
        for name, column in self.by_row.items() if blocks.years is not None else ():
            if name not in self.by_year and not _is_year(name):
                self.by_year[name] = pd.Series(column).groupby(blocks.years).mean()

    def joined_to(self, observations: Observations) -> Observations:
        """Rows that history has added, and peaks, take the covariates of their year."""
        if not self:
            return observations
        for name in self.labels:
            observations = self._within_reach(name, observations)
        columns = {name: self._complete_column(name, observations) for name in self.labels}
        source = [
            line for line in dict.fromkeys(self.source) if line not in observations.metadata.source
        ]
        metadata = observations.metadata.adding(source=source)
        return replace(observations, covariates=columns, climates=self.by_year, metadata=metadata)

    def _within_reach(self, name: str, observations: Observations) -> Observations:
        """Leave out the gauged years before a covariate starts and after it ends."""
        years = observations.years
        is_known = ~np.isnan(self._column(name, observations))
        if years is None or is_known.all() or not is_known.any():
            return observations
        is_beyond = (years < years[is_known].min()) | (years > years[is_known].max())
        is_beyond &= ~observations.is_historic
        if not (lost := is_beyond & observations.present).any():
            return observations
        text = f"Left out, as {name} has no value for them: {spans(years[lost])}."
        has_the_extreme = lost[np.nanargmax(observations.values)]
        text += " They hold the record's most extreme value." if has_the_extreme else ""
        is_grave = has_the_extreme or lost.mean() > _MANY
        note = noted(
            YEARS_LACKING, text, is_grave=is_grave, covariate=name, years=np.unique(years[lost])
        )
        return observations.take(~is_beyond).adding([note])

    def _column(self, name: str, observations: Observations) -> Array:
        rows = observations.rows
        years = observations.years
        column = np.full(len(observations), np.nan)
        if years is not None and name in self.by_year:
            column = self.by_year[name].reindex(years).to_numpy(float, copy=True)
        elif years is not None and _is_year(name):
            column = years.astype(float)
        if name in self.by_row:
            added = rows < 0
            if name not in self.by_year and name in self.unlike_years:
                column[added] = np.nan  # a year goes on into history only as the year itself
            column[~added] = self.by_row[name][rows[~added]]
        return column

    def _complete_column(self, name: str, observations: Observations) -> Array:
        rows = observations.rows
        years = observations.years
        column = self._column(name, observations)
        if (bad := observations.present & ~np.isfinite(column)).any():
            places = (
                f"at position {listing(rows[bad])}" if years is None else f"in {spans(years[bad])}"
            )
            raise InputError(f"{self.labels[name]} is missing or infinite {places}")
        return column


def _is_year(name: str) -> bool:
    return name.lower() == "year"


def read_covariates(
    parts: Parts, record: Record, years: Array | None, is_series: bool
) -> Covariates:
    """`years` are those of the record's blocks.

    If the record `is_series`, its rows are not those blocks, and each covariate must be by year.
    """
    covariates = Covariates()
    first_given = dict[str, Any]()
    for part, columns in parts.items():
        for name, column in named_columns(part, columns):
            label = f"the {part} covariate {name!r}"
            if name in first_given and not _is_same(first_given[name], column):
                raise InputError(f"{label} differs from the other of that name: rename one")
            if name not in first_given:
                first_given[name] = column
                covariates.labels[name] = label
                _read_one(covariates, name, column, record, years, is_series)
            if part == "offset":
                _convert_offset(covariates, name, column, record)
    return covariates


def _convert_offset(covariates: Covariates, name: str, column: Any, record: Record) -> None:
    """Put an offset into the units of the values, if both are known."""
    attrs = getattr(column, "attrs", {})
    by_column = attrs.get(COLUMN_UNITS) or dict(record.metadata.column_units)
    units = attrs.get("units") or by_column.get(name) or units_in(name)
    units = units or record.metadata.first_units
    if (factor := conversion(units, record.units, covariates.labels[name]).factor) != 1:
        covariates.source.append(f"{_CONVERTED.format(name)} from {units} to {record.units}.")
        for known in (covariates.by_row, covariates.by_year):
            known.update({name: factor * known[name]} if name in known else {})


def was_converted(offset: str, source: Sequence[str]) -> bool:
    """Return whether the sentences on how a record was read say that this offset was converted."""
    return any(line.startswith(_CONVERTED.format(offset)) for line in source)


def _require_own_years(record: Record, covariate: pd.Series, label: str) -> None:
    """Ask if annual values, all stamped in one month, go far better with the next year's covariate.

    Such a stamp may be the start of a year that is named by its end.
    """
    times = record.dates
    if (
        len(months := np.unique(times.months % 12 + 1)) > 1
        or months[0] == record.blocking.start_month
    ):
        return
    values = pd.Series(record.values)
    own, later = (
        abs(values.corr(pd.Series(covariate.reindex(times.years() + lag).to_numpy()), "spearman"))
        for lag in (0, 1)
    )
    if record.blocking.start_month == 1 and later > own + 2.5 / np.sqrt(len(values)):
        raise InputError(
            f"the values go far better with {label} of the year after their dates. If each year "
            f"starts at its date, give {option('start_month', int(months[0]))}, which names it by "
            "its end. If not, give years in place of the dates"
        )


def _is_same(one: Any, other: Any) -> bool:
    if one is None or other is None:
        return one is other
    labels = labels_of(one), labels_of(other)
    if labels[0] is not None and labels[1] is not None and not labels[0].equals(labels[1]):
        return False
    return np.array_equal(as_floats(one, "a covariate"), as_floats(other, "a covariate"), True)


def _read_one(
    covariates: Covariates,
    name: str,
    column: Any,
    record: Record,
    years: Array | None,
    is_series: bool,
) -> None:
    """Store one covariate by year, by row, or both, as its labels allow."""
    label = covariates.labels[name]
    covariates.source += getattr(column, "attrs", {}).get(SOURCE, ())
    if column is None and _is_year(name) and years is not None:
        return
    if column is None:
        if record.column is None:
            raise InputError(
                f"{label} needs its values: only year goes by its name, if y has years"
            )
        column = record.column(name)
    labels = record.labels
    by_year = None if years is None else _by_year(column, label)
    if by_year is not None:
        if not by_year.index.isin(years).any():
            raise InputError(f"{label} has none of y's years: give it one value for each of them")
        if not is_series and record.times is not None:
            _require_own_years(record, by_year, label)
        covariates.by_year[name] = by_year
    theirs = labels_of(column)
    if is_series and by_year is None:
        assert years is not None
        covariates.by_year[name] = _for_each_year(covariates, name, column, record, years)
    elif not is_series and (by_year is None or (labels is not None and labels.equals(theirs))):
        if labels is None and theirs is not None and not record.metadata.bare:
            labels = record.series.index
        numbers = aligned(column, labels, label, "y")
        if numbers.shape != record.values.shape:
            raise InputError(f"{label} has {numbers.size} values, but y has {len(record)}")
        covariates.by_row[name] = numbers
        if years is None or not np.array_equal(numbers, years):
            covariates.unlike_years.add(name)


def _by_year(column: Any, label: str) -> pd.Series | None:
    """Return the covariate by year, if its labels are years, or dates that come once a year."""
    if np.ndim(column) != 1 or (index := index_of(column)) is None:
        return None
    if (years := years_of(index)) is None or not pd.Index(years).is_unique:
        return None
    return pd.Series(as_floats(column, label), years)


def _for_each_year(
    covariates: Covariates, name: str, column: Any, record: Record, years: Array
) -> pd.Series:
    """Return the covariate by year, from a value for each year or for each time of a series."""
    label = covariates.labels[name]
    distinct = np.unique(years)
    numbers = aligned(column, record.labels if np.size(column) == len(record) else None, label, "y")
    if numbers.shape == record.values.shape:
        block, in_season = record.blocking.years_of(record.dates)
        groups = pd.Series(numbers[in_season]).groupby(block[in_season])
        if (groups.max() > groups.min()).any():
            if record.metadata.block == "month":
                raise InputError(
                    f"{label} varies within a year, and a series' covariates go by year: give the "
                    "monthly extremes and their covariates as a table without dates"
                )
            covariates.source.append(f"Each year's {name} is the mean of its values.")
        return groups.mean().where(groups.count() >= _ENOUGH * groups.size())
    if numbers.shape == distinct.shape and labels_of(column) is None:
        return pd.Series(numbers, distinct)
    raise InputError(
        f"{label} has {numbers.size:,} values, for a series of {len(record):,} in "
        f"{len(distinct):,} years: give it as a Series by year"
    )
