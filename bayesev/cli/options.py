"""The options that subcommands share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from bayesev.cli import parsers
from bayesev.extremes.options import COVARIATES, DECLARED, refusals_of
from bayesev.utils.spelling import flag_of

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)


def together(*decorators: Callable[..., Any]) -> Callable[..., Any]:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


# How the text of each of the fits' options is read. Any that is not here is a flag, or a word.
_TYPED: dict[str, dict[str, Any]] = {
    **{name: {"type": float} for name in ("threshold", "years", "censor_above", "cap")},
    **{name: {"type": float} for name in ("floor", "resolution")},
    **{name: {"callback": parsers.name_list} for name in COVARIATES},
    **{
        name: {"multiple": True, "callback": parsers.thresholds, "metavar": "LEVEL:COUNT"}
        for name in ("below", "above")
    },
    "start_month": {"type": click.IntRange(1, 12)},
    "months": {"callback": parsers.month_list},
    "min_coverage": {"type": click.FloatRange(0, 1)},
    "statistic": {"type": click.Choice(["sum", "mean"])},
    "per_year": {"type": click.FloatRange(0, 100, min_open=True)},
    "largest": {"type": click.IntRange(1)},
    "historical": {"type": INPUT},
    "censor_below": {"callback": parsers.censoring},
    "leave_out": {"callback": parsers.year_list},
    "xi_bounds": {"callback": parsers.number_list},
    "level_prior": {
        "multiple": True,
        "callback": parsers.level_priors,
        "metavar": "PERIOD:MEAN,SD",
    },
    "suspects": {"type": click.Choice(["refuse", "keep", "drop"])},
    "draws": {"type": click.IntRange(1), "default": None},
    "chains": {"type": click.IntRange(1)},
    "random_seed": {"type": click.IntRange(0), "default": 0},
}


def _of_the_fits(name: str, is_refused: bool = False) -> Callable[..., Any]:
    """Return the command's form of a declared option. A refused one is kept out of the help."""
    text, default = DECLARED[name]
    flags = [flag_of(name), *(["-r"] if name == "largest" else [])]
    if default is True:
        flags = [f"{flags[0]}/--no-{flags[0][2:]}"]
    settings = {"default": default, "is_flag": isinstance(default, bool)} | _TYPED.get(name, {})
    if is_refused and name == "random_seed":
        settings["default"] = None
    first_sentence = text.split(". ")[0].rstrip(".") + "."
    return click.option(
        *flags, name, help=first_sentence, hidden=is_refused, show_default=bool(default), **settings
    )


def of_a_fit(*fits: str, own: Sequence[str] = ()) -> Callable[..., Any]:
    """Return all the fits' options, but for those that the command declares as its `own`.

    The fit itself refuses those that it does not take, and says why.
    """
    refused = refusals_of(*fits)
    declared = [_of_the_fits(name, name in refused) for name in DECLARED if name not in own]
    xi_prior = click.option(
        "--xi-prior",
        callback=parsers.number_list,
        hidden="prior" in refused,
        help="MEAN,SD of a normal prior on the shape, as from a region.",
    )
    return together(*declared, xi_prior)


seed = _of_the_fits("random_seed")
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
populations = click.option(
    "--season",
    "seasons",
    multiple=True,
    callback=parsers.seasons,
    metavar="NAME=MONTHS",
    help="Fit a season apart, as in snowmelt=4-7, and combine. The other months make one more.",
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
result = together(
    page,
    click.option("--save", type=OUTPUT, help="Keep the result as NetCDF, or its draws as .csv."),
)
one_site = together(
    one_file,
    click.option(
        "--thresholds",
        type=INPUT,
        help="A file of first year, last year and the level that was noticed.",
    ),
    populations,
    covariate_file,
    level,
    file,
    result,
    name,
)
annual = click.option(
    "--annual", is_flag=True, help="Each value is a year's extreme, whatever its time."
)
drop_codes = click.option(
    "--drop-codes", callback=parsers.name_list, help="USGS codes of values to leave out, as in 5,6."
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
