"""`read_record`: a file as the command reads it."""

import calendar
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesev.data import blocks
from bayesev.data.blocks import Dated
from bayesev.data.codes import find_code
from bayesev.data.coverage import MIN_COVERAGE, Blocking
from bayesev.data.history import MARKS, History, as_rows, join_history, read_periods
from bayesev.data.running import FILLED
from bayesev.data.time.calendars import DAY
from bayesev.data.time.timeline import NotAnnualError, Timeline, annual_years, not_annual_advice
from bayesev.data.units import are_different
from bayesev.extremes.given import Extremes
from bayesev.io import tables as plain_tables
from bayesev.io.agencies import ghcn, nrfa
from bayesev.io.agencies.formats import read_table_of
from bayesev.io.request import Reading, Request
from bayesev.io.text.cells import read_content
from bayesev.io.text.table import Format, read_table
from bayesev.results.direction import Direction
from bayesev.results.notes import Note, warning
from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import counted, listing, percent, plain
from bayesev.utils.progress import progress
from bayesev.utils.spelling import either, option

MAX_UNDATED = 1000  # no gauge has run so long, so more are likelier to be days than years
_LEGEND = 30_000  # characters at the top of a file, in which an agency describes it


@dataclass(frozen=True, repr=False)
class Record:
    """A file's values, with all that it says of them. The fits and `block_maxima` take it.

    Attributes
    ----------
    series : pandas.Series
        The values as the file has them, by year or by time. What was left out is NaN.
    quantity, units, station : str or None
    notes : list
        What was left out, or needs care.
    """

    reading: Reading
    file: str
    request: Request
    blocking: Blocking
    history: History

    def __post_init__(self) -> None:
        self.reading.express_in(self.request.units)

    @property
    def series(self) -> pd.Series:
        times = self.reading.times
        index = None if times is None else times.to_index()
        series = pd.Series(self.reading.values, index, name=self.quantity)
        series.attrs.update({"units": self.units} if self.units else {})
        return series

    @property
    def quantity(self) -> str:
        return self.reading.quantity

    @property
    def units(self) -> str | None:
        return self.reading.units

    @property
    def station(self) -> str | None:
        return self.reading.station

    @property
    def notes(self) -> list[Note]:
        return self.reading.notes

    @property
    def is_by_year(self) -> bool:
        return self.reading.times is not None and self.reading.times.grain == "year"

    def __len__(self) -> int:
        return len(self.reading.values)

    def __repr__(self) -> str:
        return "\n".join([self.source(), *map(str, self.notes)])

    def source(self) -> str:
        kind, units = self.reading.kind, f", in {self.units}" if self.units else ""
        return (
            f"Read {counted(len(self), 'row')} from {self.file}{f', {kind}' if kind else ''}. The "
            f"values are {self.quantity}{f' at {self.station}' if self.station else ''}{units}."
        )

    def dated(self) -> Dated:
        values, times = self.reading.values, self.reading.times
        if times is None:
            raise InputError(f"{self.file} has no dates: name their column with {option('date')}")
        if self.reading.bounds is not None:
            raise InputError(f"{self.file} has bounds, so it must have one row a year")
        if (code := find_code(values)) is not None:
            rows = np.flatnonzero(values == code)
            raise InputError(
                f"{self.quantity} has {plain(code)} on {counted(len(rows), 'line')}, first at "
                f"{times.name(rows[0])}, which looks like a code for missing data: say so with "
                + either(f"missing=[{plain(code)}]", f"--missing={plain(code)}")
            )
        return Dated(values, times, self.quantity, self.units, notes=self.notes)

    def watched_days(self) -> Dated:
        """Of a file of peaks: each day that was watched had its peak, or the threshold."""
        reading = self.reading
        assert reading.peaks is not None and reading.times is not None
        days = np.concatenate([np.arange(start, end, DAY) for start, end in reading.peaks.watched])
        own = reading.times.seconds // DAY * DAY
        values = np.r_[np.full(len(days), reading.peaks.threshold), reading.values]
        highest = pd.Series(values).groupby(np.r_[days, own]).max()
        times = Timeline(highest.index.to_numpy())
        return Dated(highest.to_numpy(), times, self.quantity, self.units, notes=self.notes)

    def own_blocking(self, direction: Direction) -> Blocking:
        """The user's years, or else the agency's."""
        blocking = replace(self.blocking, direction=direction)
        default = blocking.months is None and blocking.start_month == 1
        return replace(blocking, start_month=self.reading.start_month) if default else blocking

    def extremes(self, direction: Direction = Direction.MAXIMA) -> Extremes:
        """One value a year, as the fits take them."""
        reading, source = self.reading, [self.source()]
        if reading.maxima and direction is Direction.MINIMA:
            raise InputError(f"{self.file} holds maxima, not minima")
        rows, notes = self._by_year(direction, source)
        rows, quiet, told = join_history(rows, reading.periods, self.history, direction)
        given = () if self.history.floods is None else self.history.floods.index
        if added := (
            rows["historic"] | (rows.index.isin(given) & (rows.index.name == "year"))
        ).sum():
            source.append(f"Used {counted(added, 'historical value')}.")
        values = rows["value"].rename(self.blocking.named(self.quantity))
        values.attrs.update({"units": self.units} if self.units else {})
        return Extremes(
            values,
            _bounds(rows),
            self.history.counts,
            quiet,
            {name: _covariate(rows, name) for name in self.request.covariates},
            self.station,
            tuple(source),
            (*reading.notes, *notes, *told),
            ~rows["historic"].to_numpy(bool),
            reading.test_low_floods,
        )

    def _by_year(self, direction: Direction, source: list[str]) -> tuple[pd.DataFrame, list[Note]]:
        reading, history = self.reading, self.history
        times = None if self.request.annual and reading.kind is None else reading.times
        if reading.peaks is not None and self.blocking.duration is None:
            return self._from_series(self.watched_days(), direction, source)
        if times is None:
            if len(self) > MAX_UNDATED and not self.request.annual:
                raise InputError(
                    f"{self.file} has {len(self):,} values and no dates: name their column with "
                    f"{option('date')} or, if each is a year's extreme, give "
                    f"{option('annual', True)}"
                )
            return self._as_given(None), []
        kept = np.flatnonzero(reading.values == reading.values)
        own_times = times if len(kept) == len(times) else times[kept]
        each = 0 if times.grain == "year" else len(kept) / max(own_times.year_count, 1)
        if each > 2:
            return self._from_series(self.dated(), direction, source)
        events_too = bool(history.periods or history.counts or reading.maxima)
        try:
            own = annual_years(own_times, self.blocking.start_month, events_too)
        except NotAnnualError as error:
            if each < 1.5:
                raise InputError(f"{error}. {not_annual_advice()}") from None
            return self._from_series(self.dated(), direction, source)
        if self.blocking.months or (self.blocking.start_month != 1 and times.grain == "year"):
            raise InputError(
                f"{option('start_month')} and {option('months')} need a series with dates, not "
                "annual values"
            )
        years = times.years(self.blocking.start_month).copy()
        years[kept] = own
        repeated = own[pd.Index(own).duplicated()]
        text = f"{listing(repeated)} appears twice, beside a year that is absent; both were used."
        notes = [warning("repeated_year", text, years=repeated)] if len(repeated) else []
        return self._as_given(pd.Index(years, name="year")), notes

    def _as_given(self, years: pd.Index | None) -> pd.DataFrame:
        reading = self.reading
        if self.blocking.duration is not None:
            raise InputError(f"{option('duration')} needs a dated series, not annual values")
        if years is None and (self.blocking.months or self.blocking.start_month != 1):
            raise InputError(f"{option('start_month')} and {option('months')} need dates")
        marks = {key: mask for key in MARKS if (mask := getattr(reading, key)) is not None}
        casual = np.nan if reading.casual is None else reading.casual
        rows = as_rows(pd.Series(reading.values, years), reading.bounds).assign(
            casual=casual, **marks
        )
        for name in self.request.covariates:
            if name.lower() == "year" and years is not None:
                rows[f"covariate {name}"] = years
            elif reading.column is None:
                raise InputError(f"this file can have only year as a covariate, not {name}")
            else:
                rows[f"covariate {name}"] = reading.column(name)
        return rows

    def _from_series(
        self, series: Dated, direction: Direction, source: list[str]
    ) -> tuple[pd.DataFrame, list[Note]]:
        if own := [name for name in self.request.covariates if name.lower() != "year"]:
            raise InputError(
                f"a dated series can have only year as a covariate, not {listing(own)}"
            )
        blocking = self.own_blocking(direction)
        table, notes = blocks.account(series, blocking)
        share = percent(blocking.min_coverage)
        if (used := table["used"].sum()) < 4 <= table["value"].count():
            raise InputError(
                f"only {used} of {len(table)} years have data for {share} of their time: name the "
                f"season with {option('months')}, or lower {option('min_coverage')}"
            )
        span = f"years that start in {calendar.month_name[blocking.start_month]}"
        span = span if blocking.months is None else f"the months {listing(blocking.season, 12)}"
        source.append(
            f"Took the {direction.pick('highest', 'lowest')} {blocking.named(None) or 'value'} of "
            f"{span}, named by the year of "
            f"their end, where data cover {share} of the season of the extremes."
        )
        source += [FILLED] * blocking.fill_gaps
        table = table[table["value"].notna()]
        rows = as_rows(table["value"].where(table["used"])).assign(unknown=~table["used"])
        if self.reading.peaks is not None:
            rows["at_most"] = rows["value"] <= self.reading.peaks.threshold
        years = {f"covariate {name}": rows.index for name in self.request.covariates}
        return rows.assign(**years), notes


def _bounds(rows: pd.DataFrame) -> Array | None:
    bounds = np.array(
        [rows["lower"].mask(rows["at_most"], -np.inf), rows["upper"].mask(rows["at_least"], np.inf)]
    )
    return bounds if (bounds[0] < bounds[1]).any() else None


def _covariate(rows: pd.DataFrame, name: str) -> Array:
    dated = name.lower() == "year" and rows.index.name == "year"
    return (rows.index if dated else rows[f"covariate {name}"]).to_numpy(float)


@progress("Reading")
def read_file(path: Path, form: Format, request: Request) -> Reading:
    content = read_content(path, form.encoding)
    text = content if isinstance(content, str) else ""
    if found := nrfa.read(text, form, request) or ghcn.read_dly(text, request):
        return found
    legend, table = text[:_LEGEND], read_table(content, form)
    del content, text
    return read_table_of(table, legend, request)


def read_record(
    path: str | Path,
    column: str | int | None = None,
    *,
    date: str | None = None,
    annual: bool = False,
    start_month: int = 1,
    months: Sequence[int] | None = None,
    min_coverage: float = MIN_COVERAGE,
    duration: Any = None,
    statistic: str | None = None,
    fill_gaps: bool = False,
    drop_codes: Sequence[str] | str = (),
    historical: str | Path | None = None,
    thresholds: str | Path | None = None,
    below: Mapping[float, int] | None = None,
    covariates: Sequence[str] = (),
    units: str | None = None,
    **form: Any,
) -> Record:
    """Read a table, a workbook or an agency's file, just as the command does.

    Parameters
    ----------
    column, date : str, optional
        The columns of values and of times, by name or by position from 1, if there is a choice.
    annual : bool
        Your word that each value is one year's extreme, whatever the file's times.
    start_month, months, min_coverage, duration, statistic, fill_gaps
        How a fit makes annual extremes of a series, as in `block_maxima`.
    drop_codes : list of str
        USGS codes of peaks to leave out.
    historical, thresholds : path, optional
        A file of floods from before the gauge, and one with the first year, the last year and the
        level of each period in which all larger floods are known.
    below : dict, optional
        ``{level: years}``, in place of `thresholds`. For minima, these years stayed above.
    covariates : list of str
        Further columns to keep.
    units : str, optional
        In place of what the file says. Only tenths are converted, as from "0.1 mm" to "mm".
    **form
        `sep`, `decimal`, `encoding`, `sheet`, `date_order`, `missing` and `header`.

    See Also
    --------
    fit_gev, fit_peaks, block_maxima

    Examples
    --------
    >>> port_pirie.to_csv(tmp_path / "sea.csv")
    >>> record = bev.read_record(tmp_path / "sea.csv")
    >>> len(record), round(bev.gev_mle(record).mu, 2)
    (65, 3.87)
    """
    missing = [str(code) for code in np.atleast_1d(form.pop("missing", ()))]
    layout, path = Format(**form, missing=missing), Path(path)
    codes = drop_codes.split(",") if isinstance(drop_codes, str) else list(map(str, drop_codes))
    request = Request(
        None if column is None else str(column), date, covariates, codes, annual, units
    )
    reading, floods = read_file(path, layout, request), None
    others = replace(layout, sheet=None, header=None)
    if historical is not None:
        floods = _read_floods(Path(historical), others, reading.quantity, units or reading.units)
    periods = []
    if thresholds is not None:
        periods = read_periods(read_table(read_content(Path(thresholds), others.encoding), others))
    history = History(floods, periods, below or {})
    blocking = Blocking(
        start_month, months, min_coverage, Direction.MAXIMA, duration, statistic, fill_gaps
    )
    return Record(reading, path.name, request, blocking, history)


def _read_floods(path: Path, form: Format, quantity: str, units: str | None) -> pd.DataFrame:
    table = read_table(read_content(path, form.encoding), form)
    bounded = any("lower" in name.lower() for name in table.names)
    reading = plain_tables.read(
        table, Request(quantity if quantity in table.names and not bounded else None)
    )
    if are_different(reading.units, units):
        raise InputError(f"{path.name} is in {reading.units}, and the record in {units}")
    try:
        years = None if reading.times is None else annual_years(reading.times, events_too=True)
    except NotAnnualError as error:
        raise InputError(f"in {path.name} {error}: keep the largest flood of each year") from None
    index = None if years is None else pd.Index(years, name="year")
    return as_rows(pd.Series(reading.values, index), reading.bounds).dropna(subset="value")
