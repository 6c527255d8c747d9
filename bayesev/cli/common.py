"""What the subcommands share: their options, and how results leave."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesev.cli import parsers
from bayesev.errors import InputError
from bayesev.output import require_writable
from bayesev.progress import progress
from bayesev.report import PERIODS

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.records.coverage import Blocking
    from bayesev.records.reading import Request
    from bayesev.records.record import Record
    from bayesev.records.study import Covariates
    from bayesev.records.text.table import Format
    from bayesev.report.page import Options, Page
    from bayesev.results.notes import Note

FITTING = "Reading and fitting (a first run also compiles)"
INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
_READING = (
    *("column", "date", "annual", "start_month", "months", "min_coverage", "duration"),
    *("statistic", "fill_gaps", "drop_codes", "historical", "thresholds", "units"),
)


def options(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


file_options = options(
    click.option("--sep", help="comma, semicolon, tab, space or a character. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For 01/02/2024."),
    click.option("--missing", multiple=True, help="A further code for missing data, as in -999."),
    click.option("--encoding", help="If not UTF-8, UTF-16 or Western Windows, as in cp1251."),
    click.option("--header/--no-header", default=None, help="If the first row could be either."),
    click.option("--sheet", help="The sheet of an .xlsx workbook."),
)
column_option = click.option("--column", help="The column of values, if there is a choice.")
date_option = click.option("--date", help="The column of times, or those of year,month,day,hour.")
column_options = options(click.argument("file", type=INPUT), column_option, date_option)
year_options = options(
    click.option(
        "--start-month",
        type=click.IntRange(1, 12),
        default=1,
        help="Of each year of a dated series.",
    ),
    click.option(
        "--months", callback=parsers.month_list, help="A season of a dated series, as in 12,1,2."
    ),
)
season_options = options(
    click.option("--minima", is_flag=True, help="Fit the lowest values."), year_options
)
coverage_options = options(
    click.option(
        "--min-coverage",
        type=click.FloatRange(0, 1),
        default=0.9,
        show_default=True,
        help="Leave out years with less data.",
    ),
)
fill_option = click.option(
    "--fill-gaps", is_flag=True, help="Give each short gap the milder of its two neighbours."
)
duration_options = options(
    click.option("--duration", help="Fit a running sum or mean over this time, as in 7D."),
    click.option("--statistic", type=click.Choice(["sum", "mean"]), help="Over that duration."),
    fill_option,
)
history_options = options(
    click.option(
        "--below",
        multiple=True,
        callback=parsers.thresholds,
        metavar="LEVEL:COUNT",
        help="So many years stayed under the level, not counting those of the historical floods.",
    ),
    click.option(
        "--above",
        multiple=True,
        metavar="LEVEL:COUNT",
        callback=parsers.thresholds,
        help="The same for minima.",
    ),
    click.option(
        "--historical",
        type=INPUT,
        help="A file of floods outside the gauge's record, exact or with lower and upper.",
    ),
    click.option(
        "--thresholds",
        type=INPUT,
        help="A file of first year, last year and the level that was noticed.",
    ),
)
censoring_options = options(
    click.option(
        "--censor-below",
        callback=parsers.censoring,
        help="Values under this count only as being under it; or auto, for floods.",
    ),
    click.option("--censor-above", type=float, help="The same for minima."),
)
suspects_option = click.option(
    "--suspects",
    type=click.Choice(["refuse", "keep", "drop"]),
    default="refuse",
    show_default=True,
    help="What to do with values that cannot belong, such as 9999.",
)
screening_options = options(
    click.option(
        "--floor",
        type=float,
        help="The least possible value, or -inf for none. [default: 0 for flows and rain]",
    ),
    suspects_option,
)
prior_options = options(
    click.option("--prior", default="reference", show_default=True, help="Or flat, mdi, beta."),
    click.option(
        "--xi-prior",
        callback=parsers.number_list,
        help="MEAN,SD of a normal prior on the shape, as from a region.",
    ),
    click.option(
        "--xi-bounds",
        callback=parsers.number_list,
        help="Narrow the shape's range, as in -0.5,inf.",
    ),
)
level_prior_option = click.option(
    "--level-prior",
    multiple=True,
    callback=parsers.level_priors,
    help="PERIOD:MEAN,SD of a normal prior on that level.",
)
record_options = options(
    click.option(
        "--annual", is_flag=True, help="Each value is a year's extreme, whatever its time."
    ),
    season_options,
    coverage_options,
    censoring_options,
    screening_options,
    prior_options,
)
covariate_options = options(
    click.option("--covariates", "--covariate", type=INPUT, help="A file of covariates by year."),
    click.option(
        "--smooth",
        type=click.IntRange(1),
        default=1,
        help="Those, by a running mean of so many years.",
    ),
    click.option(
        "--location",
        callback=parsers.name_list,
        help="Covariates that shift the values, as in year,soi.",
    ),
    click.option("--scale", callback=parsers.name_list, help="Covariates that move the log scale."),
    click.option(
        "--proportional",
        callback=parsers.name_list,
        help="Covariates that multiply the values, as for rain.",
    ),
)
periods_option = click.option(
    "--periods", callback=parsers.number_list, help="Return periods, as in 10,100."
)
level_options = options(
    periods_option,
    click.option(
        "--at", callback=parsers.assignments, help="As in year=2030. [default: the last block's]"
    ),
)
page_options = options(
    click.option("--out", type=OUTPUT, help="Write the report as HTML."),
    click.option("--csv", type=OUTPUT, help="Write the main table, unrounded."),
    click.option("--title", help="The report's title."),
    click.option("--ci-prob", default=0.95, show_default=True, help="Probability of intervals."),
    click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
)
name_options = options(
    click.option("--station", help="The place. [default: the file's]"),
    click.option("--quantity", help="What was measured. [default: the column's name]"),
    click.option("--units", help="Of the values. Only tenths are converted. [default: the file's]"),
)
fit_options = options(
    page_options,
    click.option("--save", type=OUTPUT, help="Keep the result as NetCDF, or its draws as .csv."),
    click.option("--seed", type=click.IntRange(0), default=0, show_default=True, help="Of draws."),
)


def names_of(given: dict[str, Any]) -> dict[str, Any]:
    return {key: given[key] for key in ("station", "quantity", "units") if given.get(key)}


def page_settings(given: dict[str, Any]) -> Options:
    from bayesev.report.page import Options

    return Options(
        given["title"], given["ci_prob"], given.get("periods") or PERIODS, given.get("at")
    )


def record_settings(given: dict[str, Any]) -> dict[str, Any]:
    from bayesev.extremes.priors import normal_prior

    keys = "prior", "xi_bounds", "minima", "censor_below", "censor_above", "floor", "suspects"
    settings = {key: given[key] for key in keys if key in given}
    if (normal := given["xi_prior"]) is None:
        return settings
    if len(normal) != 2 or given["prior"] != "reference":
        raise InputError("--xi-prior takes a mean and a standard deviation, in place of --prior")
    return settings | {"prior": normal_prior(*normal)}


def covariates_of(given: dict[str, Any], alone: bool = False) -> Covariates:
    """`alone` says that the record's own file can give none but the year."""
    from bayesev.extremes.design import PARTS
    from bayesev.records.study import read_covariates
    from bayesev.records.text.table import Format

    shared = {key: given.get(key) for key in ("date_order", "encoding")}
    form = Format(missing=list(map(str, given["missing"])), **shared)
    terms = {part: given[part] for part in PARTS}
    found = read_covariates(terms, given["covariates"], form, given["smooth"])
    if alone and (lacking := [name for name in found.others if name.lower() != "year"]):
        raise InputError(f"{lacking[0]} must come from a file of --covariates, by year")
    return found


def read_study(given: dict[str, Any], alone: bool = True) -> tuple[Record, Covariates]:
    inputs = [given[key] for key in ("file", "historical", "thresholds", "covariates")]
    check_outputs(inputs, outputs_of(given))
    from bayesev.records.record import read_record

    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    covariates = covariates_of(given, alone)
    record = read_record(
        given["file"],
        below=given["below"] | given["above"],
        covariates=covariates.others,
        **{key: given[key] for key in _READING if key in given},
        **file_settings(given),
    )
    return record, covariates


def form_of(given: dict[str, Any]) -> Format:
    from bayesev.records.text.table import Format

    return Format(**file_settings(given))


def request_of(given: dict[str, Any]) -> Request:
    from bayesev.records.reading import Request

    return Request(
        given["column"], given["date"], annual=given.get("annual", False), units=given["units"]
    )


def blocking_of(given: dict[str, Any]) -> Blocking:
    from bayesev.records.coverage import Blocking
    from bayesev.results.direction import Direction

    keys = "start_month", "months", "min_coverage", "duration", "statistic", "fill_gaps"
    own = {key: given[key] for key in keys if key in given}
    return Blocking(direction=Direction.of(given.get("minima", False)), **own)


def file_settings(given: dict[str, Any]) -> dict[str, Any]:
    from bayesev.records.text.table import Format

    return {field.name: given[field.name] for field in fields(Format)}


def with_reading(
    tree: xr.DataTree, source: Sequence[str], notes: Sequence[Note] = ()
) -> xr.DataTree:
    """The fit, with what was read and what the reader had to say."""
    from bayesev.results import storage

    about = storage.describe(tree)
    return storage.amend(tree, source=(*about.source, *source), notes=(*about.notes, *notes))


def outputs_of(given: dict[str, Any]) -> list[Path | None]:
    return [given.get(key) for key in ("out", "save", "csv")]


def check_outputs(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    """Before any work is done, so that none is lost."""
    taken = [path for path in inputs if path]
    for path in filter(None, outputs):
        require_writable(path)
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                role = "the input" if other in inputs else "another output"
                raise InputError(f"will not write to {path}: it is {role}")
        taken.append(path)


def deliver(tree: xr.DataTree, settings: Options, given: dict[str, Any]) -> None:
    from bayesev.report import compose
    from bayesev.results import storage

    with progress("Checking and reporting"):
        storage.rename(tree, **names_of(given))
        if save := given.get("save"):  # first, so that no failure of the report loses the fit
            storage.save_any(tree, save)
        page = compose(tree, settings)
    present(page, given)


def present(page: Page, given: dict[str, Any]) -> None:
    if given["out"]:
        page.write(given["out"])
    if given["csv"]:
        page.write_numbers(given["csv"])
    click.echo(page.to_json() if given["as_json"] else str(page))
    for path in filter(None, outputs_of(given)):
        click.echo(f"Wrote {click.format_filename(path)}", err=True)
