"""`bayesev gev`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bayesev.cli import common
from bayesev.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_READING = (
    "column",
    "date",
    "annual",
    "start_month",
    "months",
    "min_coverage",
    "drop_codes",
    "historical",
    "thresholds",
)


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
@click.option("--date", help="The column of times, or those of year,month,day,hour.")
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
    """Return levels from a FILE of annual extremes, a dated series, or an agency's format."""
    common.check_outputs(
        [file, given["historical"], given["thresholds"]], [given["out"], given["save"]]
    )
    with common.busy("Reading and fitting (a first run also compiles, for some seconds)"):
        settings = common.page_settings(given)
        tree = _fit(file, given)
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


def _fit(file: Path, given: dict[str, Any]) -> xr.DataTree:
    from bayesev.extremes.inputs import as_extremes
    from bayesev.methods import fit_record
    from bayesev.records.record import read_record

    covariates = list(dict.fromkeys(given["location"] + given["scale"]))
    if unknown := set(given["at"]) - set(covariates):
        raise InputError(f"--at names {unknown.pop()}, which is in neither --location nor --scale")
    if given["below" if given["minima"] else "above"]:
        raise InputError("--below is for maxima, and --above for --minima")
    record = read_record(
        file,
        below=given["below"] | given["above"],
        covariates=covariates,
        **{key: given[key] for key in _READING},
        **common.file_settings(given),
    )
    y = as_extremes(record, given["minima"])
    location, scale = (
        {name: y.covariates[name] for name in given[part]} or None for part in ("location", "scale")
    )
    settings = common.record_settings(given)
    return fit_record(y, location, scale, given["resolution"], given["seed"], **settings)
