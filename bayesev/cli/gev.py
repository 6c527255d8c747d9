"""`bayesev gev`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.report import PERIODS


@click.command()
@click.argument("file", type=common.INPUT)
@click.option("--column", help="The column of values, if there is a choice.")
@click.option("--prior", default="reference", show_default=True, help="Or flat, mdi, beta.")
@click.option("--periods", callback=common.number_list, help="Return periods, as in 10,100.")
@common.fit_options
def gev(file: Path, **given: Any) -> None:
    """Return levels from a FILE of annual maxima."""
    common.check_outputs([file], [given["out"], given["save"]])
    with common.busy("Fitting (a first run also compiles, for a few seconds)"):
        from bayesev.gev.fit import fit_gev
        from bayesev.records.table import read_series
        from bayesev.report.page import Options

        settings = Options(given["title"], given["ci_prob"], given["periods"] or PERIODS)
        y = read_series(file, given["column"])
        tree = fit_gev(y, given["prior"], draws=common.DRAWS, random_seed=given["seed"])
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])
