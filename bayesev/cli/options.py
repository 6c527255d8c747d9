"""The options that subcommands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from bayesev.cli import parsers

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def together(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


file = together(
    click.option("--sep", help="comma, semicolon, tab, space or a character. [default: found]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="For 01/02/2024."),
    click.option("--missing", multiple=True, help="A further code for missing data, as in -999."),
    click.option("--encoding", help="If not UTF-8, UTF-16 or Western Windows, as in cp1251."),
    click.option("--header/--no-header", default=None, help="If the first row could be either."),
    click.option("--sheet", help="The sheet of an .xlsx workbook."),
)
column = click.option("--column", help="The column of values, if there is a choice.")
date = click.option("--date", help="The column of times, or those of year,month,day,hour.")
where = click.option(
    "--where",
    multiple=True,
    help='Keep only such rows, as in flag=0, "flag!=3,5" or "year>=1950".',
)
absent = click.option(
    "--absent",
    type=click.Choice(["gap", "zero"]),
    help="What absent rows and blank cells stand for.",
)
one_file = together(
    click.argument("file", type=INPUT),
    column,
    date,
    where,
    click.option("--member", help="The column of an ensemble's members. [default: found]"),
    absent,
    click.option("--gaps", type=INPUT, help="A file with the first and the last day of each gap."),
)
year = together(
    click.option(
        "--start-month",
        type=click.IntRange(1, 12),
        help="Of each year of a dated series. [default: 1]",
    ),
    click.option(
        "--months", callback=parsers.month_list, help="A season of a dated series, as in 12,1,2."
    ),
)
season = together(click.option("--minima", is_flag=True, help="Fit the lowest values."), year)
populations = click.option(
    "--season",
    "seasons",
    multiple=True,
    callback=parsers.seasons,
    metavar="NAME=MONTHS",
    help="Fit a season apart, as in snowmelt=4-7, and combine. The other months make one more.",
)
coverage = together(
    click.option(
        "--min-coverage",
        type=click.FloatRange(0, 1),
        help="A year with less counts by its share. [default: 0.9]",
    ),
)
fill = click.option(
    "--fill-gaps", is_flag=True, help="Give each short gap the milder of its two neighbours."
)
duration = together(
    click.option("--duration", help="Fit a running sum or mean over this time, as in 7D."),
    click.option("--statistic", type=click.Choice(["sum", "mean"]), help="Over that duration."),
    fill,
)
history = together(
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
censoring = together(
    click.option(
        "--censor-below",
        callback=parsers.censoring,
        help="Values under this count only as being under it; or auto, for floods.",
    ),
    click.option("--censor-above", type=float, help="The same for minima."),
)
suspects = click.option(
    "--suspects",
    type=click.Choice(["refuse", "keep", "drop"]),
    default="refuse",
    show_default=True,
    help="What to do with values that cannot belong, such as 9999.",
)
screening = together(
    click.option(
        "--floor",
        type=float,
        help="The least possible value, or -inf for none. [default: 0 for flows and rain]",
    ),
    suspects,
)
prior = together(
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
level_prior = click.option(
    "--level-prior",
    multiple=True,
    callback=parsers.level_priors,
    help="PERIOD:MEAN,SD of a normal prior on that level.",
)
record = together(
    click.option(
        "--annual", is_flag=True, help="Each value is a year's extreme, whatever its time."
    ),
    season,
    coverage,
    censoring,
    screening,
    prior,
)
covariate_file = together(
    click.option(
        "--covariates",
        "--covariate",
        type=INPUT,
        help="A file of them by year. Its only column is used by default.",
    ),
    click.option(
        "--smooth",
        type=click.IntRange(1),
        default=1,
        help="Smooth them by a centred mean of so many years.",
    ),
)
proportional = click.option(
    "--proportional",
    callback=parsers.name_list,
    help="Covariates that multiply the values, as for rain.",
)
covariate = together(
    covariate_file,
    click.option(
        "--location",
        callback=parsers.name_list,
        help="Covariates that shift the values, as in year,soi. [default: the file's]",
    ),
    click.option("--scale", callback=parsers.name_list, help="Covariates that move the log scale."),
    proportional,
)
offset = click.option(
    "--offset",
    callback=parsers.name_list,
    help="Covariates that shift the values with a slope of 1, as mean sea level does.",
)
periods = click.option(
    "--periods", callback=parsers.number_list, help="Return periods, as in 10,100."
)
level = together(
    periods,
    click.option(
        "--at",
        callback=parsers.climate,
        help="As in year=2030, year=2050,2100 or change=0.5. [default: the last year's]",
    ),
)
page = together(
    click.option("--out", type=OUTPUT, help="Write the report as HTML."),
    click.option("--csv", type=OUTPUT, help="Write the main table, unrounded."),
    click.option("--title", help="The report's title."),
    click.option(
        "--ci-prob", callback=parsers.probability, type=float, help="Of intervals. [default: 0.95]"
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
)
name = together(
    click.option("--station", help="The place. [default: the file's]"),
    click.option("--quantity", help="What was measured. [default: the column's name]"),
    click.option("--units", help="Of the values. Only tenths are converted. [default: the file's]"),
)
seed = click.option(
    "--seed", type=click.IntRange(0), default=0, show_default=True, help="Of draws."
)
fit = together(
    page,
    click.option("--save", type=OUTPUT, help="Keep the result as NetCDF, or its draws as .csv."),
    seed,
)
leave_out = click.option(
    "--leave-out", callback=parsers.year_list, help="Years not to fit, as in 1927,2023."
)
study = together(
    populations, leave_out, level_prior, covariate, offset, level, file, fit, name
)  # of one record
cap = click.option("--cap", type=float, help="Values that reach this count only as reaching it.")
check_events = click.option(
    "--check-events/--no-check-events",
    default=True,
    show_default=True,
    help="Use no more events than the annual extremes support.",
)
annual_record = together(
    one_file,
    cap,
    click.option(
        "--block", help="What each undated value is the extreme of; or month, for a series."
    ),
    record,
    duration,
    history,
    click.option(
        "--drop-codes",
        callback=parsers.name_list,
        help="USGS codes of values to leave out, as in 5,6.",
    ),
    click.option("--resolution", type=float, help="The step to which the values were rounded."),
    study,
)
window = click.option(
    "--window", help="The run length: a storm ends after this long, as in 3D. [default: chosen]"
)
threshold = together(
    click.option("--threshold", type=float, help="[default: average over several]"),
    window,
    click.option("--years", type=float, help="For a list of storms, the time that was observed."),
)
largest = click.option(
    "--largest", "-r", type=click.IntRange(1), help="Events of each year. [default: all in a table]"
)
many_events = together(
    click.option(
        "--peaks-per-year",
        "per_year",
        type=click.FloatRange(0, 100, min_open=True),
        help="Fit so many peaks over each series' own threshold, in place of annual extremes.",
    ),
    click.option("--largest", "-r", type=click.IntRange(1), help="Or so many events of each year."),
    window,
)
event = together(
    click.option(
        "--event-year", type=int, help="The event is this year's extreme, in this year's climate."
    ),
    click.option("--event-value", "event", type=float, help="Or this value."),
    click.option(
        "--event-period", type=float, help="Or that of this return period, in the climate --at."
    ),
    click.option(
        "--versus",
        callback=parsers.climate,
        help="The other climate: a value of the covariate, or year=1900.",
    ),
    click.option(
        "--change", type=float, help="Or its covariate less the event's, as in -1.2 or 0.8."
    ),
)
