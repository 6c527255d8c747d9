"""The subcommands for one site: `gev`, `peaks`, `largest` and `attribute`."""

from collections.abc import Callable, Sequence
from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.settings import Given, chosen, deliver
from bayesev.core.errors import InputError
from bayesev.core.progress import progress
from bayesev.gev.options import BLOCKS, COVARIATES, LARGEST, PEAKS, picked


@click.command(cls=Command)
@options.of_a_fit(BLOCKS)
@options.annual
@options.drop_codes
@options.one_site
def gev(**given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    deliver(_by_season(bev.fit_gev, given), given)


@click.command(cls=Command)
@options.of_a_fit(PEAKS)
@options.drop_codes
@options.one_site
def peaks(**given: Any) -> None:
    """Return levels from the peaks over a threshold in a FILE: a series, or a list of storms."""
    deliver(_by_season(bev.fit_peaks, given), given)


@click.command(cls=Command)
@options.of_a_fit(LARGEST)
@options.drop_codes
@options.one_site
def largest(**given: Any) -> None:
    """Return levels from several of each year's largest events.

    FILE is a series, a list of those events, or a table with a row for each year.
    """
    deliver(_by_season(bev.fit_largest, given), given)


@click.command(cls=Command)
@options.event
@click.option(
    "--include-event/--exclude-event", default=True, show_default=True, help="In the fit."
)
@click.option(
    "--peaks", is_flag=True, help="Fit the peaks over a threshold, as bayesev peaks does."
)
@options.of_a_fit()
@options.annual
@options.drop_codes
@options.one_site
def attribute(**given: Any) -> None:
    """How much likelier, and more intense, an event in FILE is than in another climate."""
    if given["versus"] is None:
        raise InputError("give the other climate with --versus, as in year=1900, or with --change")
    if not any(chosen(given, "covariates", *COVARIATES).values()):
        raise InputError(
            "an attribution needs a covariate: give --covariates FILE, or --location year"
        )
    if not given["include_event"]:
        if given["event_year"] is None:
            raise InputError(
                "to leave the event out, give its year in the record with --event-year"
            )
        given["leave_out"] = [*given["leave_out"], given["event_year"]]
    deliver(_by_season(_chosen_fit(given), given), given)


def _by_season(fit: Callable[..., Any], given: Given) -> Any:
    """One fit or, with --season, one for each season, combined."""
    if not given["seasons"]:
        return _fitted(fit, given)
    if any(chosen(given, "historical", "thresholds", "below", "above", "level_prior").values()):
        raise InputError(
            "history and priors on levels would count in every --season: in Python, give each to "
            "its own fit, and use combine_populations"
        )
    fits = {}
    for name, months in _every_season(given["seasons"], given["months"] or range(1, 13)).items():
        try:
            fits[name] = _fitted(fit, given | {"months": months})
        except InputError as error:
            raise InputError(f"for {name}, {error}") from error
    return bev.combine_populations(fits, given["random_seed"])


def _every_season(seasons: dict[str, list[int]], year: Sequence[int]) -> dict[str, list[int]]:
    """With the months that no season has as one more, so that none of their events is lost."""
    named = [month for months in seasons.values() for month in months]
    if twice := sorted({month for month in named if named.count(month) > 1}):
        raise InputError(f"month {twice[0]} is in two seasons, so its events would count twice")
    if outside := sorted(set(named) - set(year)):
        raise InputError(f"month {outside[0]} of a --season is not one of {list(year)}")
    rest = sorted(set(year) - set(named), key=lambda month: (month - named[-1]) % 12)
    return seasons | ({"other months": rest} if rest else {})


def _chosen_fit(given: Given) -> Callable[..., Any]:
    if given["peaks"] or picked(given, ("threshold", "per_year", "years")):
        return bev.fit_peaks
    return bev.fit_gev if given["largest"] is None else bev.fit_largest


@progress(settings.FITTING)
def _fitted(fit: Callable[..., Any], given: Given) -> Any:
    record, chosen_options = settings.record_and_options(given, ranked=fit is bev.fit_largest)
    return fit(record, **chosen_options)
