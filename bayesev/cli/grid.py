"""`bayesev grid`."""

import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.options import climate, number_list
from bayesev.cli.settings import announce, chosen
from bayesev.core.errors import BayesevWarning, InputError
from bayesev.gev.options import COVARIATES, GRID

_TOO_SHORT = 1, 2, 3  # the statuses of cells that are empty, constant or have too few values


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
@click.option("--member", help="The dimension of an ensemble's members, to pool them in each cell.")
@click.option(
    "--periods",
    callback=number_list,
    default="100",
    show_default=True,
    help="Return periods.",
)
@click.option(
    "--quantiles",
    callback=number_list,
    default="0.025,0.5,0.975",
    show_default=True,
    help="Of the posterior.",
)
@click.option(
    "--missing", type=float, multiple=True, help="A fill value that the file does not declare."
)
@click.option("--threads", type=click.IntRange(1), help="[default: one for each core]")
@options.of_a_fit(GRID)
@options.annual
@options.to_units
@options.covariate_file
@click.option(
    "--at",
    callback=climate,
    help="The climate of the levels. [default: the event's year, or the last]",
)
@click.option("--versus", callback=climate, help="A climate to compare with, as in year=1900.")
@click.option("--event-year", type=int, help="Attribute each cell's extreme of this year.")
@click.option("--out", type=options.OUTPUT, help="Write a page of maps too.")
@click.option("--title", help="That page's title.")
def grid(**given: Any) -> None:
    """Fit every cell of a grid of annual extremes, or of a series.

    The input is one or more NetCDF files or Zarr stores. An output named .csv is a table.
    """
    reading = chosen(given, "variable", "dim", "annual", "missing", "to_units")
    has_a_zero = False
    if given["covariates"] and not any(chosen(given, *COVARIATES).values()):
        has_a_zero = _has_true_zero(bev.read_grid(given["sources"][0], **reading))
    shared = settings.options_of(given, draws=None) | settings.covariates(given, has_a_zero)
    asked = "periods", "quantiles", "at", "versus", "event_year", "threads"
    with warnings.catch_warnings(record=True, action="always", category=BayesevWarning) as caught:
        result = bev.fit_gev_grid(
            given["sources"], **chosen(given, "member", *asked), **reading, **shared
        )
    _require_not_an_input(given["target"], result.attrs["variable"])
    if result["status"].isin(_TOO_SHORT).all():
        raise InputError(
            f"no cell of {result.attrs['variable']} has four distinct annual values: check --dim, "
            "--variable, --months and --min-coverage"
        )
    bev.save(result, given["target"], like=given["sources"][0])
    _print_statuses(result, "peaks" if given["per_year"] else "years")
    if "trend_p" in result and result["status"].ndim in (1, 2):
        click.echo(" ".join(bev.build_report(result).answer[:2]))
    for warning in (each for each in caught if each.category is BayesevWarning):
        click.echo(f"Warning: {warning.message}")
    if given["out"]:
        bev.report(result, given["out"], title=given["title"])
    announce(given)


def _has_true_zero(extremes: Any) -> bool:
    """Judge a grid by the record of its fullest cell."""
    cells = extremes.transpose(..., extremes.dims[0]).stack(cell=extremes.dims[1:])
    return bev.read_record(
        cells.isel(cell=cells.count(extremes.dims[0]).argmax("cell"), drop=True)
    ).has_true_zero


def _require_not_an_input(target: Path, name: Any) -> None:
    """With `grid *.nc` and no output, the last of the inputs would stand in its place."""
    import xarray as xr

    is_an_input = False
    with suppress(OSError, ValueError), xr.open_dataset(target, decode_cf=False) as data:
        is_an_input = name in data and "bayesev_format" not in data.attrs
    if is_an_input:
        raise InputError(f"will not write to {target}, which holds {name}: name an output last")


def _print_statuses(result: Any, unit: str) -> None:
    status = result["status"]
    click.echo(f"{status.size:,} cells of up to {int(result['n'].max())} {unit}. By status:")
    for code, meaning in enumerate(status.attrs["flag_meanings"].split()):
        if count := int((status == code).sum()):
            click.echo(f"{count:>12,}  {code} {meaning}")
