"""The subcommands for one site: `gev`, `peaks`, `largest` and `attribute`."""

from collections.abc import Callable, Sequence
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
    delivery.deliver(_by_season(_fit_blocks, given), given)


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
    delivery.deliver(_by_season(_fit_peaks, given), given)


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
    delivery.deliver(_by_season(_fit_largest, given), given)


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
        raise InputError("give the other climate with --versus, as in year=1900, or with --change")
    if not any(chosen(given, "covariates", "location", "scale", "proportional", "offset").values()):
        raise InputError(
            "an attribution needs a covariate: give --covariates FILE, or --location year"
        )
    if not given["include_event"]:
        if given["event_year"] is None:
            raise InputError(
                "to leave the event out, give its year in the record with --event-year"
            )
        given["leave_out"] = [*given["leave_out"], given["event_year"]]
    delivery.deliver(_by_season(_fit_of_chosen_kind, given), given)


def _by_season(fit: Callable[[Given], Any], given: Given) -> Any:
    """One fit or, with --season, one for each season, combined."""
    if not given["seasons"]:
        return fit(given)
    if any(chosen(given, "historical", "thresholds", "below", "above", "level_prior").values()):
        raise InputError(
            "history and priors on levels would count in every --season: in Python, give each to "
            "its own fit, and use combine_populations"
        )
    fits = {}
    for name, months in _every_season(given["seasons"], given["months"] or range(1, 13)).items():
        try:
            fits[name] = fit(given | {"months": months})
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
    return bev.combine_populations(fits, given["seed"])


def _every_season(seasons: dict[str, list[int]], year: Sequence[int]) -> dict[str, list[int]]:
    """With the months that no season has as one more, so that none of their events is lost."""
    named = [month for months in seasons.values() for month in months]
    if twice := sorted({month for month in named if named.count(month) > 1}):
        raise InputError(f"month {twice[0]} is in two seasons, so its events would count twice")
    if outside := sorted(set(named) - set(year)):
        raise InputError(f"month {outside[0]} of a --season is not one of {list(year)}")
    rest = sorted(set(year) - set(named), key=lambda month: (month - named[-1]) % 12)
    return seasons | ({"other months": rest} if rest else {})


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
