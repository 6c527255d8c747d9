"""`bayesev gev` and `bayesev attribute`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import click

from bayesev.cli import delivery, options, parsers, settings
from bayesev.cli.help import Command
from bayesev.utils.errors import InputError
from bayesev.utils.progress import progress

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.extremes.given import Extremes
    from bayesev.io.study import Covariates

_one_record = options.together(
    options.one_file,
    options.record,
    options.duration,
    options.history,
    click.option(
        "--drop-codes",
        callback=parsers.name_list,
        help="USGS codes of peaks to leave out, as in 5,6.",
    ),
    click.option("--resolution", type=float, help="The step to which the values were rounded."),
    options.study,
)


@click.command(cls=Command)
@_one_record
def gev(**given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    with progress(settings.FITTING):
        y, covariates = _read(given)
        shown = replace(
            settings.page_settings(given), at=covariates.climate(given["at"], y, "--at")
        )
        tree = _fit(y, covariates, given)
    delivery.deliver(tree, shown, given)


@click.command(cls=Command)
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

    with progress(settings.FITTING):
        y, covariates = _read(given)
        if not covariates.names:
            raise InputError(
                "an attribution needs a covariate: give --covariates FILE, or --location year"
            )
        year = given["event_year"]
        now = given["at"] or ({} if year is None else {"year": year})
        at = covariates.climate(now, y, "--at")
        versus = covariates.climate(given["versus"], y, "--versus")
        y, event = find_event(
            y, year, given["event_value"], given["event_period"], given["include_event"]
        )
        years = covariates.year_of(now), covariates.year_of(given["versus"])
        shown = replace(
            settings.page_settings(given), at=at, versus=versus, event=event, years=years
        )
        tree = _fit(y, covariates, given)
    delivery.deliver(tree, shown, given)


def _read(given: dict[str, Any]) -> tuple[Extremes, Covariates]:
    record, covariates = settings.read_study(given, alone=False)
    from bayesev.extremes.given import as_extremes

    y = as_extremes(record, given["minima"])
    if covariates.source and y.values.index.name != "year":
        raise InputError(f"{given['file'].name} has no years, by which to join the covariates")
    return y._replace(source=(*y.source, *covariates.source)), covariates


def _fit(y: Extremes, covariates: Covariates, given: dict[str, Any]) -> xr.DataTree:
    from bayesev.api.counts import DRAWS
    from bayesev.extremes.fit import fit_gev

    chosen = settings.record_settings(given) | covariates.frames(y)
    chosen |= {key: given[key] for key in ("resolution", "level_prior")}
    return fit_gev(y, draws=DRAWS, random_seed=given["seed"], **chosen)
