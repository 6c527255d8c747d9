"""`bayesev peaks` and `bayesev largest`."""

from dataclasses import replace
from typing import Any

import click

from bayesev.cli import delivery, options, settings
from bayesev.cli.help import Command
from bayesev.utils.progress import progress

_window = click.option(
    "--window", help="A storm ends after this long, as in 3D or 12h. [default: chosen]"
)


@click.command(cls=Command)
@options.one_file
@click.option("--threshold", type=float, help="[default: average over several]")
@_window
@click.option("--years", type=float, help="For a list of storms, the time that was observed.")
@options.season
@options.history
@options.screening
@options.prior
@options.study
def peaks(**given: Any) -> None:
    """Return levels from the peaks over a threshold in a FILE: a series, or a list of storms."""
    with progress(settings.FITTING):
        record, covariates = settings.read_study(given)
        from bayesev.api.counts import DRAWS
        from bayesev.extremes.peaks import fit_peaks

        shown = replace(
            settings.page_settings(given), at=covariates.climate(given["at"], None, "--at")
        )
        chosen = {key: given[key] for key in ("threshold", "window", "years", "level_prior")}
        chosen |= settings.record_settings(given) | covariates.frames()
        tree = fit_peaks(record, draws=DRAWS, random_seed=given["seed"], **chosen)
        delivery.with_reading(tree, covariates.source)
    delivery.deliver(tree, shown, given)


@click.command(cls=Command)
@options.one_file
@click.option(
    "--largest", "-r", type=click.IntRange(1), help="Events of each year. [default: all in a table]"
)
@_window
@options.season
@options.coverage
@options.screening
@options.prior
@options.study
def largest(**given: Any) -> None:
    """Return levels from several of each year's largest events.

    FILE is a series, a list of those events, or a table with a row for each year.
    """
    delivery.check_outputs([given["file"], given["covariates"]], delivery.outputs_of(given))
    with progress(settings.FITTING):
        from bayesev.api.counts import DRAWS
        from bayesev.extremes.largest import fit_largest
        from bayesev.io.largest_files import read_largest

        covariates = settings.covariates_of(given, alone=True)
        shown = replace(
            settings.page_settings(given), at=covariates.climate(given["at"], None, "--at")
        )
        y = read_largest(
            given["file"],
            settings.form_of(given),
            settings.request_of(given),
            settings.blocking_of(given),
            given["largest"],
            given["window"],
        )
        tree = fit_largest(
            y._replace(source=(*y.source, *covariates.source)),
            given["largest"],
            draws=DRAWS,
            random_seed=given["seed"],
            level_prior=given["level_prior"],
            **settings.record_settings(given) | covariates.frames(),
        )
    delivery.deliver(tree, shown, given)
