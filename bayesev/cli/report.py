"""`bayesev report`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import delivery, options, settings
from bayesev.cli.help import Command
from bayesev.utils.errors import InputError


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@options.level
@options.page
@options.name
def report(file: Path, **given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE."""
    delivery.check_outputs([file], delivery.outputs_of(given))
    from bayesev.results import storage

    shown = settings.page_settings(given)
    if "status" not in (tree := storage.load(file)):
        return delivery.deliver(tree, shown, given)
    from bayesev.report import grid

    if given["at"] or delivery.names_of(given):
        raise InputError("a grid's result has its own climate and names: give only --title")
    delivery.present(grid.compose(tree.to_dataset(), shown), given)
