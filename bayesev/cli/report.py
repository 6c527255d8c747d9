"""`bayesev report`."""

from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.core.progress import progress


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@options.level
@options.event
@options.page
@options.name
def report(**given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE, by default for the same question."""
    with progress("Checking and reporting"):
        page = bev.build_report(bev.load(given["file"]), **settings.question(given))
    settings.present(page, given)
