"""`bayesev region` and `bayesev durations`."""

from pathlib import Path
from typing import Any

import click

import bayesev as bev
from bayesev.cli import delivery, options, parsers
from bayesev.cli.help import Command
from bayesev.cli.settings import BLOCKS, DRAWS, FORMAT, chosen
from bayesev.utils.errors import InputError

_MOST_DRAWS = 1_000_000  # in each chain, over all the sites


@click.command(cls=Command)
@click.argument("file", metavar="FILE_OR_FOLDER", type=click.Path(exists=True, path_type=Path))
@click.option("--site", help="In a long table, the column of stations.")
@click.option(
    "--coordinates", type=options.INPUT, help="A file of station, lon and lat, for a map."
)
@options.column
@options.date
@options.where
@options.absent
@options.many_events
@options.season
@options.coverage
@options.duration
@options.censoring
@options.screening
@options.periods
@options.file
@options.fit
@options.name
def region(**given: Any) -> None:
    """Return levels at many stations, with their shapes pooled.

    The input is a table with a column for each station, a table with a row for each station and
    time, a NetCDF file, or a folder with a file for each. The values are annual or a series.
    """
    path = given["file"]
    if any(
        out.exists() and out.resolve().parent == path.resolve()
        for out in delivery.outputs_of(given)
    ):
        raise InputError(f"will not replace a file in {path.name}, which may be a station's")
    stations = bev.read_stations(
        path,
        ignore=[given["coordinates"]] if given["coordinates"] else [],
        **chosen(
            given,
            "column",
            "site",
            "date",
            "where",
            "absent",
            "units",
            "quantity",
            *BLOCKS,
            *FORMAT,
        ),
    )
    fit = bev.fit_gev_region(
        stations,
        draws=max(min(DRAWS, _MOST_DRAWS // max(len(stations), 1)), 1000),
        random_seed=given["seed"],
        skip_bad_sites=True,
        **chosen(given, "per_year", "largest", "window"),
        **chosen(
            given, "coordinates", "minima", "censor_below", "censor_above", "floor", "suspects"
        ),
    )
    delivery.deliver(fit, given)


@click.command(cls=Command)
@options.one_file
@click.option(
    "--durations", callback=parsers.name_list, help="As in 1h,6h,1D. [default: by the series' step]"
)
@options.year
@options.coverage
@options.fill
@options.suspects
@options.periods
@options.file
@options.fit
@options.name
def durations(**given: Any) -> None:
    """An intensity-duration-frequency (IDF) table, as depths, from a FILE with a series of rain."""
    names = "column", "date", "member", "absent", "gaps", "start_month", "months", "min_coverage"
    fit = bev.fit_durations(
        bev.read_record(given["file"], **chosen(given, *names, "units", "where", *FORMAT)),
        given["durations"] or None,
        draws=DRAWS,
        random_seed=given["seed"],
        **chosen(given, "fill_gaps", "suspects"),
    )
    delivery.deliver(fit, given)
