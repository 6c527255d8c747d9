"""`bayesev region` and `bayesev durations`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import delivery, options, parsers, settings
from bayesev.cli.help import Command
from bayesev.utils.errors import InputError


@click.command(cls=Command)
@click.argument("file", metavar="FILE_OR_FOLDER", type=click.Path(exists=True, path_type=Path))
@click.option("--site", help="In a long table, the column of stations.")
@click.option(
    "--coordinates", type=options.INPUT, help="A file of station, lon and lat, for a map."
)
@options.column
@options.date
@options.season
@options.coverage
@options.duration
@options.censoring
@options.screening
@options.periods
@options.file
@options.fit
@options.name
def region(file: Path, **given: Any) -> None:
    """Return levels at many stations, with their shapes pooled.

    The input is a table with a column for each station, a table with a row for each station and
    time, or a folder with a file for each. The values are annual or a series.
    """
    outputs = delivery.outputs_of(given)
    delivery.check_outputs([file, given["coordinates"]], outputs)
    if file.is_dir() and any(
        p and p.exists() and p.resolve().parent == file.resolve() for p in outputs
    ):
        raise InputError(f"will not replace a file in {file.name}, which may be a station's")
    from bayesev.extremes.region.fit import fit_gev_region
    from bayesev.io.stations import read_network, read_places
    from bayesev.results import storage

    form, blocking = settings.form_of(given), settings.blocking_of(given)
    places = given["coordinates"] and read_places(given["coordinates"], form)
    skipped = [path for path in (given["coordinates"],) if path]
    source = click.get_current_context().get_parameter_source("start_month")
    stated = source is not click.core.ParameterSource.DEFAULT
    request = settings.request_of(given)
    network = read_network(file, form, request, blocking, given["site"], skipped, stated)
    network.table.attrs.update(delivery.names_of(given))
    chosen = {key: given[key] for key in ("minima", "censor_above", "floor", "suspects")}
    level = given["censor_below"]
    tree = fit_gev_region(
        network.table,
        draws=max(min(10_000, 1_000_000 // network.table.shape[1]), 1000),
        random_seed=given["seed"],
        censor_below=network.censoring if level is None else level,
        skip_bad_sites=True,
        **chosen,
    )
    if (places := network.places if places is None else places) is not None:
        own = places.reindex(tree["posterior"]["site"].values)
        if own.isna().all(axis=None):
            raise InputError("the coordinates name none of the stations: spell them alike")
        coords = {key: ("site", own[key].to_numpy()) for key in own}
        tree["posterior"] = tree["posterior"].to_dataset().assign_coords(coords)
    notes = (*network.notes, *storage.describe(tree).notes)
    storage.amend(tree, source=(network.source,), notes=notes)
    delivery.deliver(tree, settings.page_settings(given), given)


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
def durations(file: Path, **given: Any) -> None:
    """A depth-duration-frequency table from a FILE with a series of rain."""
    delivery.check_outputs([file], delivery.outputs_of(given))
    from bayesev.api.counts import DRAWS
    from bayesev.extremes.region.durations import fit_durations
    from bayesev.io.read import read_record

    keys = "column", "date", "start_month", "months", "min_coverage", "units"
    record = read_record(file, **{key: given[key] for key in keys}, **settings.file_settings(given))
    chosen = {"draws": DRAWS, "random_seed": given["seed"], "suspects": given["suspects"]}
    tree = fit_durations(record, given["durations"] or None, fill_gaps=given["fill_gaps"], **chosen)
    delivery.deliver(tree, settings.page_settings(given), given)
