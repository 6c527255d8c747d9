"""A record of block extremes from a table: a column of them, a dated series, or a USGS file."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesev.digits import counted, listing, percent
from bayesev.errors import InputError
from bayesev.records import blocks
from bayesev.records.agencies import usgs
from bayesev.records.text.table import Table
from bayesev.results.notes import Note, info, warning

_NOT_VALUES = re.compile(
    r"(.*[\W_])?(codes?|cd|flags?|quality|qc|id|station|site|attributes|lat|lon|latitude|longitude)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Request:
    column: str | None = None
    date: str | None = None
    covariates: Sequence[str] = ()
    minima: bool = False
    start_month: int = 1
    months: Sequence[int] | None = None
    min_coverage: float = blocks.MIN_COVERAGE
    drop_codes: Sequence[str] = ()


@dataclass
class Extremes:
    values: pd.Series
    covariates: pd.DataFrame
    source: list[str]  # what was read
    notes: list[Note]  # what was dropped, or needs care
    historic: pd.Series = field(default_factory=lambda: pd.Series(dtype=float))
    thresholds: dict[float, int] = field(default_factory=dict)


def read_extremes(table: Table, request: Request) -> Extremes:
    peak_file = usgs.is_usgs(table)
    chosen = table.find(request.column) if request.column else "peak_va" if peak_file else None
    timing = ["peak_dt"] if peak_file else table.time_columns(request.date, chosen)
    # "year" is always at hand, whatever the file calls it.
    own = [name for name in request.covariates if name.lower() != "year" or not timing]
    column = chosen or _value_column(table, [*timing, *map(table.find, own)])
    values, times = table.numbers(column), None
    if timing:
        times = usgs.water_years(table) if peak_file else table.times(timing)
    where = f", by {listing(timing)}" if timing else ""
    found = Extremes(
        values,
        pd.DataFrame(),
        [f"{table.source} The values are {column}{where}."],
        list(table.notes),
    )

    if times is not None and times.dtype.kind == "M" and _is_series(times):
        if own:
            raise InputError(
                f"a dated series can have only year as a covariate, not {listing(own)}"
            )
        _take_blocks(found, table.measurements(column).set_axis(pd.DatetimeIndex(times)), request)
    else:
        if request.months or (
            request.start_month != 1 and (times is None or times.dtype.kind != "M")
        ):
            raise InputError(
                "--start-month and --months need a series with dates, not annual values"
            )
        if times is not None:
            found.values = values.set_axis(
                pd.Index(_years(found, times, request.start_month), name="year")
            )
        if peak_file:
            _take_peaks(found, table, request)
    years = {name: found.values.index for name in request.covariates if name not in own}
    columns = {name: table.numbers(table.find(name)).to_numpy() for name in own}
    if any(len(column) != len(found.values) for column in columns.values()):
        raise InputError("a file with peaks left out can have only year as a covariate")
    found.covariates = pd.DataFrame(years | columns, found.values.index)
    return found


def _value_column(table: Table, taken: list[str]) -> str:
    def is_row_number(name: str) -> bool:
        head = table.cells[name].head(20).tolist()
        return len(head) > 3 and any(
            head == [str(i + start) for i in range(len(head))] for start in (0, 1)
        )

    choices = [name for name in table.numeric if name not in taken]
    if len(choices) > 1:
        likely = [
            name for name in choices if not (_NOT_VALUES.fullmatch(name) or is_row_number(name))
        ]
        choices = likely or choices
    if len(choices) == 1:
        return choices[0]
    if not choices:
        raise InputError(
            f"found no column of values among {listing(table.names, 80)}: give --column"
        )
    raise InputError(f"choose the values with --column: {listing(choices, 80)}")


def _is_series(times: pd.Series) -> bool:
    """As against one dated extreme for each year."""
    return times.nunique() > 1.5 * times.dt.year.nunique()


def _years(found: Extremes, times: pd.Series, start_month: int) -> pd.Series:
    """A few repeats are slips in labels, which the fit does not use; many are another layout."""
    years, repeated = times, times.duplicated()
    if times.dtype.kind == "M":
        years = times.dt.year + (start_month > 1) * (times.dt.month >= start_month)
    if repeated.mean() > 0.05:
        line = repeated.idxmax()
        raise InputError(
            f"{years[line]} appears again on line {line}: give one extreme a year from one site, "
            "or a series with full dates"
        )
    if repeated.any():
        found.notes.append(
            warning(
                "repeated_year",
                f"{listing(years[repeated])} appears more than once; every value was used.",
            )
        )
    return years


def _take_blocks(found: Extremes, series: pd.Series, request: Request) -> None:
    repeats = series.dropna()[lambda present: present.index.duplicated(keep=False)]
    conflicts = int((repeats.groupby(level=0).nunique() > 1).sum())
    if conflicts > 0.05 * series.index.nunique():
        raise InputError(
            f"{conflicts:,} times have several different values, as if several sites were mixed: "
            "keep one site's rows, or add the time of day"
        )
    if conflicts:
        found.notes.append(
            info(
                "repeated_time",
                f"{counted(conflicts, 'time')} had several values; the most extreme counts.",
            )
        )
    table = blocks.block_coverage(
        series,
        request.start_month,
        minima=request.minima,
        months=request.months,
        min_coverage=request.min_coverage,
    )
    used = table[table["used"]]
    if len(used) < 4 <= table["value"].count():
        raise InputError(
            f"only {len(used)} of {len(table)} years have data for {percent(request.min_coverage)} "
            "of their time: name the season with --months, or lower --min-coverage"
        )
    found.values = used["value"].rename(series.name)
    span = (
        f"the months {listing(request.months, 12)}"
        if request.months
        else f"years that start in month {request.start_month}"
    )
    found.source.append(
        f"Took the {'lowest' if request.minima else 'highest'} value "
        f"of {span}, named by the year of "
        f"their end, where data cover {percent(request.min_coverage)} of the time."
    )
    found.notes += blocks.left_out(table)
    month = (used["time"].dt.month - request.start_month) % 12
    if (
        not request.months
        and len(used)
        and min(np.mean(month == 0), np.mean(month == 11)) > 0.1
        and np.isin(month, [0, 1, 11]).mean() > 0.6
    ):
        found.notes.append(
            warning(
                "split_season",
                "The extremes cluster at the turn of the year, so one event can count in two "
                f"years: try --start-month {(request.start_month + 5) % 12 + 1}.",
            )
        )


def _take_peaks(found: Extremes, table: Table, request: Request) -> None:
    if request.minima:
        raise InputError("a USGS peak-flow file holds maxima, not minima")
    found.values, found.historic, under, notes = usgs.sort_peaks(
        table, found.values, request.drop_codes
    )
    found.thresholds = under.value_counts().to_dict()
    found.source.append("It is a USGS peak-flow file, in water years from October.")
    found.notes += notes
