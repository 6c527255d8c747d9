"""`bayesev peaks` and `bayesev largest`."""

from dataclasses import replace
from typing import Any

import click

from bayesev.cli import common
from bayesev.cli.help import Command
from bayesev.progress import progress

_window = click.option(
    "--window", help="A storm ends after this long, as in 3D or 12h. [default: chosen]"
)
_fitting = common.options(
    common.prior_options,
    common.level_prior_option,
    common.covariate_options,
    common.level_options,
    common.file_options,
    common.fit_options,
    common.name_options,
)


@click.command(cls=Command)
@common.column_options
@click.option("--threshold", type=float, help="[default: average over several]")
@_window
@click.option("--years", type=float, help="For a list of storms, the time that was observed.")
@common.season_options
@common.history_options
@common.screening_options
@_fitting
def peaks(**given: Any) -> None:
    """Return levels from the peaks over a threshold in a FILE: a series, or a list of storms."""
    with progress(common.FITTING):
        record, covariates = common.read_study(given)
        from bayesev.methods import DRAWS
        from bayesev.studies.peaks import fit_peaks

        settings = replace(
            common.page_settings(given), at=covariates.climate(given["at"], None, "--at")
        )
        options = {key: given[key] for key in ("threshold", "window", "years", "level_prior")}
        options |= common.record_settings(given) | covariates.frames()
        tree = fit_peaks(record, draws=DRAWS, random_seed=given["seed"], **options)
        common.with_reading(tree, covariates.source)
    common.deliver(tree, settings, given)


@click.command(cls=Command)
@common.column_options
@click.option(
    "--largest", "-r", type=click.IntRange(1), help="Events of each year. [default: all in a table]"
)
@_window
@common.season_options
@common.coverage_options
@common.screening_options
@_fitting
def largest(**given: Any) -> None:
    """Return levels from several of each year's largest events.

    FILE is a series, a list of those events, or a table with a row for each year.
    """
    common.check_outputs([given["file"], given["covariates"]], common.outputs_of(given))
    with progress(common.FITTING):
        from bayesev.methods import DRAWS
        from bayesev.records.largest_files import read_largest
        from bayesev.studies.largest import fit_largest

        covariates = common.covariates_of(given, alone=True)
        settings = replace(
            common.page_settings(given), at=covariates.climate(given["at"], None, "--at")
        )
        y = read_largest(
            given["file"],
            common.form_of(given),
            common.request_of(given),
            common.blocking_of(given),
            given["largest"],
            given["window"],
        )
        tree = fit_largest(
            y._replace(source=(*y.source, *covariates.source)),
            given["largest"],
            draws=DRAWS,
            random_seed=given["seed"],
            level_prior=given["level_prior"],
            **common.record_settings(given) | covariates.frames(),
        )
    common.deliver(tree, settings, given)
