"""`bayesev gev`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesev.cli import common
from bayesev.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

    from bayesev.records.record import Extremes


def _thresholds(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> dict[float, int]:
    found: dict[float, int] = {}
    for part in (part for text in texts for part in text.split(",")):
        try:
            level, years = part.replace("=", ":").split(":")
            found[float(level)] = found.get(float(level), 0) + click.IntRange(0)(years)
        except ValueError:
            raise click.BadParameter(
                f"expected LEVEL:YEARS, as in 7250:127, not {part!r}"
            ) from None
    return found


@click.command()
@click.argument("file", type=common.INPUT)
@click.option("--column", help="The column of values, if there is a choice.")
@click.option("--date", help="The column of dates or years, if it is not found.")
@common.record_options
@click.option(
    "--below",
    multiple=True,
    callback=_thresholds,
    help="LEVEL:YEARS known only to have stayed under.",
)
@click.option("--above", multiple=True, callback=_thresholds, help="The same for minima.")
@click.option("--historical", type=common.INPUT, help="A file of floods from before the gauge.")
@click.option(
    "--thresholds",
    type=common.INPUT,
    help="A file of first year, last year and the level that was noticed.",
)
@click.option(
    "--drop-codes", callback=common.name_list, help="USGS codes of peaks to leave out, as in 5,6."
)
@click.option(
    "--location", callback=common.name_list, help="Columns that move the location, as in year,soi."
)
@click.option("--scale", callback=common.name_list, help="Columns that move the log scale.")
@click.option("--resolution", type=float, help="The step to which the values were rounded.")
@common.level_options
@common.file_options
@common.fit_options
def gev(file: Path, **given: Any) -> None:
    """Return levels from a FILE of annual extremes, a dated series, or USGS peak flows."""
    common.check_outputs(
        [file, given["historical"], given["thresholds"]], [given["out"], given["save"]]
    )
    with common.busy("Reading and fitting (a first run also compiles, for some seconds)"):
        settings, record = common.page_settings(given), _read(file, given)
        if unknown := set(given["at"]) - set(record.covariates):
            raise InputError(
                f"--at names {unknown.pop()}, which is in neither --location nor --scale"
            )
        tree = common.with_reading(_fit(record, given), record.source, record.notes)
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


def _read(file: Path, given: dict[str, Any]) -> Extremes:
    from bayesev.records.history import add_history
    from bayesev.records.record import Request, read_extremes
    from bayesev.results.direction import Direction

    keys = ("column", "date", "minima", "start_month", "months", "min_coverage", "drop_codes")
    covariates = list(dict.fromkeys(given["location"] + given["scale"]))
    request = Request(covariates=covariates, **{key: given[key] for key in keys})
    record, floods = read_extremes(common.read_file(file, given), request), None
    if given["historical"]:
        table = common.read_file(given["historical"], given)
        column = record.values.name if record.values.name in table.names else None
        floods = read_extremes(table, Request(column)).values
    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    periods = common.read_file(given["thresholds"], given) if given["thresholds"] else None
    add_history(
        record, floods, periods, given["below"] | given["above"], Direction.of(given["minima"])
    )
    if covariates and record.thresholds:
        raise InputError(
            "years known only by a threshold have no covariates: give one or the other"
        )
    return record


def _fit(record: Extremes, given: dict[str, Any]) -> xr.DataTree:
    from bayesev.methods import fit_record

    y = record.values
    y = y if y.index.name == "year" else y.reset_index(drop=True)
    options: dict[str, Any] = common.record_settings(given) | {
        "above" if given["minima"] else "below": record.thresholds or None
    }
    location, scale = (
        record.covariates[given[part]].set_axis(y.index) if given[part] else None
        for part in ("location", "scale")
    )
    return fit_record(y, location, scale, given["resolution"], given["seed"], **options)
