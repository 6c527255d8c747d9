"""The subcommands for one site: `gev`, `peaks`, `largest` and `attribute`."""

from typing import Any

import click

import bayesev as bev
from bayesev.cli import delivery, options, settings
from bayesev.cli.help import Command
from bayesev.cli.settings import Given, chosen
from bayesev.utils.errors import InputError
from bayesev.utils.progress import progress

_BLOCKS_ONLY = "censor_below", "censor_above", "resolution"


@click.command(cls=Command)
@options.annual_record
def gev(**given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    delivery.deliver(_fit_blocks(given), given)


@click.command(cls=Command)
@options.one_file
@options.threshold
@options.check_events
@options.cap
@options.season
@options.history
@options.screening
@options.prior
@options.study
def peaks(**given: Any) -> None:
    """Return levels from the peaks over a threshold in a FILE: a series, or a list of storms."""
    delivery.deliver(_fit_peaks(given), given)


@click.command(cls=Command)
@options.one_file
@options.largest
@options.check_events
@options.window
@options.season
@options.coverage
@options.history
@options.screening
@options.prior
@options.study
def largest(**given: Any) -> None:
    """Return levels from several of each year's largest events.

    FILE is a series, a list of those events, or a table with a row for each year.
    """
    delivery.deliver(_fit_largest(given), given)


@click.command(cls=Command)
@options.event
@click.option(
    "--include-event/--exclude-event", default=True, show_default=True, help="In the fit."
)
@click.option(
    "--peaks", is_flag=True, help="Fit the peaks over a threshold, as bayesev peaks does."
)
@options.threshold
@options.largest
@options.check_events
@options.annual_record
def attribute(**given: Any) -> None:
    """How much likelier, and more intense, an event in FILE is than in another climate."""
    if given["versus"] is None:
        raise InputError("give the other climate with --versus, as in year=1900")
    if not any(chosen(given, "covariates", "location", "scale", "proportional").values()):
        raise InputError(
            "an attribution needs a covariate: give --covariates FILE, or --location year"
        )
    if not given["include_event"]:
        if given["event_year"] is None:
            raise InputError(
                "to leave the event out, give its year in the record with --event-year"
            )
        given["leave_out"] = [*given["leave_out"], given["event_year"]]
    delivery.deliver(_fit_of_chosen_kind(given), given)


def _fit_of_chosen_kind(given: Given) -> Any:
    is_peaks = given["peaks"] or given["threshold"] is not None or given["years"] is not None
    if not is_peaks and given["largest"] is None:
        if given["window"]:
            raise InputError("--window goes with --peaks or --largest")
        return _fit_blocks(given)
    if is_peaks and given["largest"] is not None:
        raise InputError("fit either peaks over a threshold or the --largest events, and not both")
    if any(given[name] is not None for name in _BLOCKS_ONLY):
        raise InputError("censoring and --resolution are for one extreme a year")
    given = {name: value for name, value in given.items() if name not in _BLOCKS_ONLY}
    return _fit_peaks(given) if is_peaks else _fit_largest(given)


@progress(settings.FITTING)
def _fit_blocks(given: Given) -> Any:
    record, shared = settings.record_and_options(given)
    return bev.fit_gev(record, resolution=given["resolution"], **shared)


@progress(settings.FITTING)
def _fit_peaks(given: Given) -> Any:
    record, shared = settings.record_and_options(given)
    return bev.fit_peaks(
        record, **chosen(given, "threshold", "window", "years", "check_events"), **shared
    )


@progress(settings.FITTING)
def _fit_largest(given: Given) -> Any:
    record, shared = settings.record_and_options(given, ranked=True)
    return bev.fit_largest(record, **chosen(given, "largest", "window", "check_events"), **shared)
