"""`bayesev report`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.cli.help import Command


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
    common.deliver(storage.load(file), settings, given)
