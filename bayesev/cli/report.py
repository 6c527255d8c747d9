"""`bayesev report`."""

from typing import Any

import click

import bayesev as bev
from bayesev.cli import delivery, options
from bayesev.cli.help import Command
from bayesev.utils.progress import progress


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@options.level
@options.event
@options.page
@options.name
def report(**given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE, by default for the same question."""
    with progress("Checking and reporting"):
        page = bev.build_report(bev.load(given["file"]), **delivery.question(given))
    delivery.present(page, given)
