"""`bayesev grid`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.errors import InputError


@click.command()
@click.argument("source", metavar="IN.nc", type=common.INPUT)
@click.argument("target", metavar="OUT.nc", type=common.OUTPUT)
@click.option("--variable", "--var", help="The variable to fit, if there is a choice.")
@click.option("--dim", help="The dimension of years or time, if it is not found.")
@click.option(
    "--periods",
    callback=common.number_list,
    default="100",
    show_default=True,
    help="Return periods.",
)
@click.option(
    "--quantiles",
    callback=common.number_list,
    default="0.025,0.5,0.975",
    show_default=True,
    help="Of the posterior.",
)
@click.option(
    "--missing", type=float, multiple=True, help="A fill value that the file does not declare."
)
@click.option("--threads", type=click.IntRange(1), help="[default: one for each core]")
@common.record_options
def grid(source: Path, target: Path, **given: Any) -> None:
    """Fit every cell of a grid of annual extremes, or of a monthly or daily variable."""
    common.check_outputs([source], [target])
    from rich.console import Console
    from rich.progress import Progress

    from bayesev.extremes.batch import STATUSES, TOO_SHORT
    from bayesev.extremes.grid import fit_gev_grid
    from bayesev.records import netcdf
    from bayesev.results import storage

    blocking = {key: given[key] for key in ("start_month", "minima", "months", "min_coverage")}
    options = common.record_settings(given) | {key: given[key] for key in ("quantiles", "threads")}
    console = Console(stderr=True)
    bar = Progress(console=console, transient=True, disable=not console.is_terminal)
    with netcdf.open_grid(source) as data, bar:
        array, dim = netcdf.choose(data, given["variable"], given["dim"])
        reading = bar.add_task("Reading", total=1)
        array, dim = netcdf.read_extremes(
            array, dim, given["missing"], blocking, lambda share: bar.advance(reading, share)
        )
        fitting = bar.add_task("Fitting", total=array.size / max(array.sizes[dim], 1))
        result = fit_gev_grid(
            array,
            dim,
            given["periods"],
            progress=lambda done: bar.advance(fitting, done),
            **options,
        ).load()
    if result["status"].isin([STATUSES.index(name) for name in TOO_SHORT]).all():
        raise InputError(
            f"no cell has four distinct values along {dim}: check --dim and --variable"
        )
    storage.save(result.drop_encoding(), target)
    click.echo(
        f"{result['status'].size:,} cells of up to {int(result['n'].max())} years. By status:"
    )
    for code, meaning in enumerate(result["status"].attrs["flag_meanings"].split()):
        if count := int((result["status"] == code).sum()):
            click.echo(f"{count:>12,}  {code} {meaning}")
    click.echo(f"Wrote {click.format_filename(target)}", err=True)
