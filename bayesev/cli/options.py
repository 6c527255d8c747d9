"""The options that subcommands share, and how their text is read."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from bayesev.core.errors import flag_of
from bayesev.gev.options import COVARIATES, DECLARED, refusals_of


def number_list(_: click.Context, __: click.Parameter, text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(part) for part in text.split(",")]
    except ValueError:
        raise click.BadParameter(f"expected numbers with commas between, not {text!r}") from None


def count_range(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    return False if text == "no" else number_list(context, option, text)


def name_list(_: click.Context, __: click.Parameter, text: str | None) -> list[str]:
    return [name.strip() for name in (text or "").split(",") if name.strip()]


def file_or_names(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text and Path(text).is_file():
        return Path(text)
    return name_list(context, option, text) or None


def climate(_: click.Context, __: click.Parameter, text: str | None) -> Any:
    """Read year=2050,2100,soi=0 as each name's values. Bare numbers are the only covariate's."""
    if not text:
        return None
    lists: dict[str, list[float]] = {}
    name = ""
    for part in text.split(","):
        label, equals, number = part.rpartition("=")
        if equals and (name := label.strip()) in lists:
            raise click.BadParameter(f"{name} comes twice: list its values, as in {name}=1,2")
        try:
            lists.setdefault(name, []).append(float(number))
        except ValueError:
            raise click.BadParameter(
                f"expected name=number, commas between, not {text!r}"
            ) from None
    values = {name: numbers if len(numbers) > 1 else numbers[0] for name, numbers in lists.items()}
    if "" in values and len(values) > 1:
        raise click.BadParameter(
            f"give each value its covariate's name, as in year=2050, not {text!r}"
        )
    return values.get("", values)


def probability(_: click.Context, option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 < value < 1:
        raise click.BadParameter(f"a probability must lie between 0 and 1, not {value:g}")
    return value


def year_list(context: click.Context, option: click.Parameter, text: str | None) -> list[int]:
    return [click.INT(name) for name in name_list(context, option, text)]


def month_list(
    context: click.Context, option: click.Parameter, text: str | None
) -> list[int] | None:
    months: list[int] = []
    for name in name_list(context, option, text):
        ends = name.split("-")
        if len(ends) > 2 or not all(end.strip().isdecimal() for end in ends):
            raise click.BadParameter(f"list months by number, as in 11,12,1 or 11-1, not {text!r}")
        first = int(ends[0])
        last = int(ends[-1])
        months += (
            range(first, last + 1) if first <= last else [*range(first, 13), *range(1, last + 1)]
        )
    return months or None


def seasons(
    context: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, list[int]]:
    found: dict[str, list[int]] = {}
    for text in texts:
        name, _, listed = text.rpartition("=")
        if not (months := month_list(context, option, listed)):
            raise click.BadParameter(f"expected a name and months, as in rain=9-11, not {text!r}")
        if (name := name.strip() or f"months {listed}") in found:
            raise click.BadParameter(f"two seasons are called {name}")
        found[name] = months
    return found


def thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[float, int]:
    found: dict[float, int] = {}
    for part in (part for text in texts for part in text.split(",")):
        try:
            level, years = part.replace("=", ":").split(":")
            found[float(level)] = found.get(float(level), 0) + click.IntRange(0)(years)
        except (ValueError, click.BadParameter):
            raise click.BadParameter(
                f"expected a level and a count of years, as in 7250:127, not {part!r}. For the "
                "years themselves, give --thresholds"
            ) from None
    return found


def censoring(_: click.Context, __: click.Parameter, text: str | None) -> float | str | None:
    return text if text is None or text == "auto" else click.FLOAT(text)


def level_priors(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[float, Any]:
    found = {}
    for text in texts:
        from scipy import stats  # slow to import

        try:
            period, mean, sd = map(float, text.replace("=", ",").replace(":", ",").split(","))
        except ValueError:
            raise click.BadParameter(
                f"expected PERIOD:MEAN,SD, as in 500:5.0,0.2, not {text!r}"
            ) from None
        found[period] = stats.norm(mean, sd)
    return found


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
    **{name: {"callback": name_list} for name in COVARIATES},
    **{
        name: {"multiple": True, "callback": thresholds, "metavar": "LEVEL:COUNT"}
        for name in ("below", "above")
    },
    "start_month": {"type": click.IntRange(1, 12)},
    "months": {"callback": month_list},
    "min_coverage": {"type": click.FloatRange(0, 1)},
    "statistic": {"type": click.Choice(["sum", "mean"])},
    "per_year": {"type": click.FloatRange(0, 100, min_open=True)},
    "largest": {"type": click.IntRange(1)},
    "historical": {"type": INPUT},
    "censor_below": {"callback": censoring},
    "leave_out": {"callback": year_list},
    "xi_bounds": {"callback": number_list},
    "level_prior": {
        "multiple": True,
        "callback": level_priors,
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
        callback=number_list,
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
to_units = click.option("--to-units", help="Convert the values, as to degC or mm/day.")
one_file = together(
    click.argument("file", type=INPUT),
    column,
    date,
    where,
    click.option("--member", help="The column of an ensemble's members. [default: found]"),
    absent,
    to_units,
    click.option("--gaps", type=INPUT, help="A file with the first and the last day of each gap."),
)
populations = click.option(
    "--season",
    "seasons",
    multiple=True,
    callback=seasons,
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
periods = click.option("--periods", callback=number_list, help="Return periods, as in 10,100.")
level = together(
    periods,
    click.option(
        "--at",
        callback=climate,
        help="As in year=2030, year=2050,2100 or change=0.5. [default: the last year's]",
    ),
)
page = together(
    click.option("--out", type=OUTPUT, help="Write the report as HTML."),
    click.option("--csv", type=OUTPUT, help="Write the main table, unrounded."),
    click.option("--title", help="The report's title."),
    click.option(
        "--ci-prob", callback=probability, type=float, help="Of intervals. [default: 0.95]"
    ),
    click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON."),
)
name = together(
    click.option("--station", help="The place. [default: the file's]"),
    click.option("--quantity", help="What was measured. [default: the column's name]"),
    click.option("--units", help="Of the values in the file. [default: the file's]"),
)
result = together(
    page,
    click.option("--save", type=OUTPUT, help="Keep the result as NetCDF, or its draws as .csv."),
)
one_site = together(
    one_file,
    click.option(
        "--events-where",
        multiple=True,
        help='Fit one kind of event, as in "direction<225". Other rows count as observed time.',
    ),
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
    "--drop-codes", callback=name_list, help="USGS codes of values to leave out, as in 5,6."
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
        callback=climate,
        help="The other climate: a value of the covariate, or year=1900.",
    ),
    click.option(
        "--change", type=float, help="Or its covariate less the event's, as in -1.2 or 0.8."
    ),
)
