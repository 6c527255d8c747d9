"""`bayesev report`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.cli.help import Command
from bayesev.errors import InputError


@click.command(cls=Command)
@click.argument("file", type=common.INPUT)
@common.level_options
@common.page_options
@common.name_options
def report(file: Path, **given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE."""
    common.check_outputs([file], common.outputs_of(given))
    from bayesev.results import storage

    settings = common.page_settings(given)
    if "status" not in (tree := storage.load(file)):
        return common.deliver(tree, settings, given)
    from bayesev.report import grid

    if given["at"] or common.names_of(given):
        raise InputError("a grid's result has its own climate and names: give only --title")
    common.present(grid.compose(tree.to_dataset(), settings), given)
