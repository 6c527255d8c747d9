"""`bayesev grid`."""

import warnings
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from bayesev.cli import delivery, options, parsers, settings
from bayesev.cli.help import Command
from bayesev.report import report
from bayesev.utils.errors import BayesevWarning, InputError
from bayesev.utils.progress import progress


@click.command(cls=Command)
@click.argument(
    "sources",
    metavar="IN.nc...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, path_type=Path),
)
@click.argument("target", metavar="OUT.nc", type=options.OUTPUT)
@click.option("--variable", "--var", help="The variable to fit, if there is a choice.")
@click.option("--dim", help="The dimension of years or time, if it is not found.")
@click.option(
    "--periods",
    callback=parsers.number_list,
    default="100",
    show_default=True,
    help="Return periods.",
)
@click.option(
    "--quantiles",
    callback=parsers.number_list,
    default="0.025,0.5,0.975",
    show_default=True,
    help="Of the posterior.",
)
@click.option(
    "--missing", type=float, multiple=True, help="A fill value that the file does not declare."
)
@click.option("--threads", type=click.IntRange(1), help="[default: one for each core]")
@click.option(
    "--peaks-per-year",
    type=click.FloatRange(0, 100, min_open=True),
    help="Fit so many peaks over each cell's own threshold, in place of annual extremes.",
)
@click.option("--window", help="A storm ends after this long, as in 3D. [default: chosen]")
@options.record
@options.covariate
@click.option(
    "--at",
    callback=parsers.assignments,
    help="The climate of the levels. [default: the event's year, or the last]",
)
@click.option(
    "--versus",
    callback=parsers.assignments,
    help="A climate to compare with, as in year=1900.",
)
@click.option("--event-year", type=int, help="Attribute each cell's value of this year.")
@click.option("--out", type=options.OUTPUT, help="Write a page of maps too.")
@click.option("--title", help="That page's title.")
def grid(sources: tuple[Path, ...], target: Path, **given: Any) -> None:
    """Fit every cell of a grid of annual extremes, or of a series.

    The input is one or more NetCDF files or Zarr stores. An output named .csv is a table.
    """
    delivery.check_outputs([*sources, given["covariates"]], [target, given["out"]])
    from bayesev.data.coverage import MIN_COVERAGE
    from bayesev.extremes.grid.batch import STATUSES, TOO_SHORT
    from bayesev.extremes.grid.fit import fit_gev_grid
    from bayesev.io import grid_files as maps
    from bayesev.io import netcdf
    from bayesev.utils.formatting import listing

    blocking, covariates, peaks = settings.blocking_of(given), settings.covariates_of(given), {}
    if given["peaks_per_year"]:
        if blocking.min_coverage != MIN_COVERAGE or covariates.names:
            raise InputError("--peaks-per-year takes no covariates, and needs no --min-coverage")
        peaks = {"per_year": given["peaks_per_year"], "window": given["window"]}
    elif given["window"]:
        raise InputError("--window goes with --peaks-per-year")
    chosen = settings.record_settings(given) | {
        key: given[key] for key in ("quantiles", "threads", "event_year")
    }
    with ExitStack() as stack:
        data = [stack.enter_context(netcdf.open_grid(path)) for path in sources]
        name, dim = netcdf.choose(data[0], given["variable"], given["dim"])
        netcdf.require_not_an_input(target, name)
        with progress("Reading", 1) as advance:
            array, along = netcdf.read_extremes(
                data, name, dim, blocking, given["missing"], given["annual"], advance, peaks
            )
        chosen |= _regression(covariates, given, array, along)
        with warnings.catch_warnings(record=True, action="always", category=BayesevWarning) as told:
            result = fit_gev_grid(array, along, given["periods"], **chosen).load()
        if result["status"].isin([STATUSES.index(status) for status in TOO_SHORT]).all():
            raise InputError(
                f"no cell of {name} has four distinct annual values along {dim}: check --dim, "
                "--variable, --months and --min-coverage"
            )
        files = listing((click.format_filename(path.name) for path in sources), 3)
        result.attrs["source"] = " ".join([f"Read {name} from {files}.", *covariates.source])
        now = given["at"] or ({"year": given["event_year"]} if given["event_year"] else {})
        for key, asked in (("at", now), ("versus", given["versus"])):
            if year := covariates.year_of(asked):
                result.attrs[key] += f", the climate of {year:g}"
        maps.write_grid(result, data[0], target)
    click.echo(
        f"{result['status'].size:,} cells of up to {int(result['n'].max())} "
        f"{'peaks' if peaks else 'years'}. By status:"
    )
    for code, meaning in enumerate(result["status"].attrs["flag_meanings"].split()):
        if count := int((result["status"] == code).sum()):
            click.echo(f"{count:>12,}  {code} {meaning}")
    for each in (each for each in told if each.category is BayesevWarning):
        click.echo(f"Warning: {each.message}")
    click.echo(f"Wrote {click.format_filename(target)}", err=True)
    if given["out"]:
        page = report(result, given["out"], title=given["title"])
        click.echo(f"Wrote {click.format_filename(page)}", err=True)


def _regression(covariates: Any, given: dict[str, Any], array: Any, dim: str) -> dict[str, Any]:
    import pandas as pd

    from bayesev.data.time.labels import times_of

    if covariates.names:
        if (times := times_of(array, dim)) is None or set(covariates.others) - {"year"}:
            raise InputError(
                "a grid's covariates are year or come from --covariates, and need years along "
                f"{dim}"
            )
        years = pd.Index(times.years(), name="year")
        table = covariates.table.reindex(covariates.table.index.union(years))
        covariates = covariates._replace(table=table.assign(year=table.index))
    climates = {
        key: covariates.climate(given[key], None, f"--{key}") or None for key in ("at", "versus")
    }
    return covariates.frames() | climates
