"""`bayesev report`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common


@click.command()
@click.argument("file", type=common.INPUT)
@common.level_options
@common.page_options
def report(file: Path, **given: Any) -> None:
    """Report on a result that was saved as a NetCDF FILE."""
    common.check_outputs([file], [given["out"]])
    from bayesev.results import storage

    settings = common.page_settings(given)
    common.deliver(storage.load(file), settings, given)
