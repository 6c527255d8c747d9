"""`bayesev gev` and `bayesev attribute`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from bayesev.cli import common, parsers
from bayesev.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.extremes.given import Extremes
    from bayesev.records.study import Covariates

_BUSY = "Reading and fitting (a first run also compiles, for some seconds)"
_READING = (
    "column",
    "date",
    "annual",
    "start_month",
    "months",
    "min_coverage",
    "drop_codes",
    "historical",
    "thresholds",
)

_one_record = common.options(
    click.argument("file", type=common.INPUT),
    click.option("--column", help="The column of values, if there is a choice."),
    click.option("--date", help="The column of times, or those of year,month,day,hour."),
    common.record_options,
    click.option(
        "--below",
        multiple=True,
        callback=parsers.thresholds,
        help="LEVEL:YEARS known only to have stayed under.",
    ),
    click.option(
        "--above", multiple=True, callback=parsers.thresholds, help="The same for minima."
    ),
    click.option(
        "--historical",
        type=common.INPUT,
        help="A file of floods outside the gauge's record, exact or with lower and upper.",
    ),
    click.option(
        "--thresholds",
        type=common.INPUT,
        help="A file of first year, last year and the level that was noticed.",
    ),
    click.option(
        "--drop-codes",
        callback=parsers.name_list,
        help="USGS codes of peaks to leave out, as in 5,6.",
    ),
    click.option("--resolution", type=float, help="The step to which the values were rounded."),
    click.option(
        "--level-prior",
        multiple=True,
        callback=parsers.level_priors,
        help="PERIOD:MEAN,SD of a normal prior on that level.",
    ),
    common.covariate_options,
    common.level_options,
    common.file_options,
    common.fit_options,
)


@click.command()
@_one_record
def gev(**given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    with common.busy(_BUSY):
        y, covariates = _read(given)
        settings = replace(
            common.page_settings(given), at=covariates.climate(given["at"], y, "--at")
        )
        tree = _fit(y, covariates, given)
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


@click.command()
@click.option(
    "--event-year", type=int, help="The event is this year's value, in this year's climate."
)
@click.option("--event-value", type=float, help="Or this value.")
@click.option(
    "--event-period", type=float, help="Or that of this return period, in the climate --at."
)
@click.option(
    "--include-event/--exclude-event", default=True, show_default=True, help="In the fit."
)
@click.option(
    "--versus",
    required=True,
    callback=parsers.assignments,
    help="The other climate: a value of the covariate, or year=1900.",
)
@_one_record
def attribute(**given: Any) -> None:
    """How much likelier, and more intense, an event in FILE is than in another climate."""
    from bayesev.extremes.events import find_event

    with common.busy(_BUSY):
        y, covariates = _read(given)
        if not covariates.names:
            raise InputError(
                "an attribution needs a covariate: give --covariates FILE, or --location year"
            )
        year = given["event_year"]
        at = covariates.climate(given["at"] or ({} if year is None else {"year": year}), y, "--at")
        versus = covariates.climate(given["versus"], y, "--versus")
        y, event = find_event(
            y, year, given["event_value"], given["event_period"], given["include_event"]
        )
        settings = replace(common.page_settings(given), at=at, versus=versus, event=event)
        tree = _fit(y, covariates, given)
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


def _read(given: dict[str, Any]) -> tuple[Extremes, Covariates]:
    inputs = [given[key] for key in ("file", "historical", "thresholds", "covariates")]
    common.check_outputs(inputs, [given["out"], given["save"]])
    from bayesev.extremes.given import as_extremes
    from bayesev.records.record import read_record

    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    covariates = common.covariates_of(given)
    record = read_record(
        given["file"],
        below=given["below"] | given["above"],
        covariates=covariates.others,
        **{key: given[key] for key in _READING},
        **common.file_settings(given),
    )
    y = as_extremes(record, given["minima"])
    if covariates.source and y.values.index.name != "year":
        raise InputError(f"{given['file'].name} has no years, by which to join the covariates")
    return y._replace(source=(*y.source, *covariates.source)), covariates


def _fit(y: Extremes, covariates: Covariates, given: dict[str, Any]) -> xr.DataTree:
    from bayesev.extremes.fit import fit_gev
    from bayesev.methods import DRAWS

    options = common.record_settings(given) | covariates.frames(y)
    options |= {key: given[key] for key in ("resolution", "level_prior")}
    return fit_gev(y, draws=DRAWS, random_seed=given["seed"], **options)
