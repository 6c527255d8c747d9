"""`bayesev region` and `bayesev durations`."""

from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.options import file_or_names, name_list
from bayesev.cli.settings import (
    DRAWS,
    READING,
    Given,
    chosen,
    deliver,
    inputs_of,
    outputs_of,
)
from bayesev.core.errors import InputError
from bayesev.gev.options import BLOCKING, IDF, REGION

_MOST_DRAWS = 60_000  # in each chain, over all the sites


@click.command(cls=Command)
@click.argument("file", metavar="FILE_OR_FOLDER", type=click.Path(exists=True, path_type=Path))
@click.option("--site", help="In a long table, the column of stations.")
@click.option(
    "--coordinates", type=options.INPUT, help="A file of station, and lon and lat or x and y."
)
@click.option(
    "--descriptors",
    callback=file_or_names,
    help="Its columns on which the extremes depend, as in elevation; or a file of such numbers.",
)
@click.option(
    "--ignore-coordinates", is_flag=True, help="Pool only the shapes and the slopes, with no map."
)
@click.option(
    "--predict",
    type=options.INPUT,
    help="Answer for these places with no gauge: a table, or a NetCDF grid.",
)
@options.column
@options.date
@options.where
@options.absent
@options.to_units
@options.of_a_fit(REGION)
@options.covariate_file
@options.level
@options.event
@options.file
@options.result
@options.name
def region(**given: Any) -> None:
    """Return levels, trends and attribution at many stations, and at places between them.

    The input is a table with a column for each station, a table with a row for each station and
    time, a NetCDF file, or a folder with a file for each. The values are annual or a series.
    """
    path = given["file"]
    if given["ignore_coordinates"] and given["coordinates"]:
        raise InputError("give either --coordinates or --ignore-coordinates")
    if any(out.exists() and out.resolve().parent == path.resolve() for out in outputs_of(given)):
        raise InputError(f"will not replace a file in {path.name}, which may be a station's")
    stations = bev.read_stations(
        path,
        ignore=inputs_of(given),
        **chosen(given, "site", "quantity", *READING, *BLOCKING),
    )
    draws = max(min(DRAWS, _MOST_DRAWS // max(len(stations), 1)), 1000)
    has_a_zero = 2 * sum(record.has_true_zero for record in stations.values()) > len(stations)
    fit = bev.fit_gev_region(
        stations,
        False if given["ignore_coordinates"] else given["coordinates"],
        given["descriptors"],
        skip_bad_sites=True,
        **settings.options_of(given, BLOCKING, draws) | settings.covariates(given, has_a_zero),
    )
    _deliver(fit, given)


@click.command(cls=Command)
@options.one_file
@click.option(
    "--durations",
    callback=name_list,
    help="As in 1h,6h,1D. [default: the table's, or by the series' step]",
)
@click.option(
    "--sliding",
    is_flag=False,
    flag_value="yes",
    metavar="[STEP]",
    help="Raise totals over whole steps to sliding ones, or say no. [default: for a series]",
)
@click.option("--rate", default=0.0, help="A known change for each degree, as 0.07. See --at.")
@click.option("--predict", callback=name_list, help="Answer for other durations, as in 45min,8h.")
@options.of_a_fit(IDF)
@options.covariate_file
@options.level
@options.event
@options.file
@options.result
@options.name
def durations(**given: Any) -> None:
    """Intensity-duration-frequency (IDF) curves of rain.

    FILE is a series, or a table of annual maxima with columns such as 5min and 1h.
    """
    of_reader = "start_month", "months", "min_coverage"
    fit = bev.fit_durations(
        bev.read_durations(given["file"], **chosen(given, "member", "gaps", *of_reader, *READING)),
        given["durations"] or None,
        sliding={"yes": True, "no": False}.get(given["sliding"], given["sliding"]),
        rate=given["rate"],
        **settings.options_of(given, of_reader) | settings.covariates(given, True),
    )
    _deliver(fit, given)


def _deliver(fit: Any, given: Given) -> None:
    if given["predict"]:
        fit = bev.predict_sites(fit, given["predict"], random_seed=given["random_seed"])
    deliver(fit, given)
