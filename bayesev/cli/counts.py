"""`bayesev counts`."""

from typing import Any

import click

import bayesev as bev
from bayesev.cli import options, settings
from bayesev.cli.help import Command
from bayesev.cli.options import count_range, name_list, number_list
from bayesev.cli.settings import DRAWS, FITTING, FORMAT, chosen
from bayesev.core.progress import progress


@click.command(cls=Command)
@click.argument("file", type=options.INPUT)
@click.option(
    "--columns",
    "--column",
    callback=name_list,
    help="The categories' columns, as in yes,no.",
)
@click.option(
    "--n", "size", help="The size of the groups, or its column, for one column of counts."
)
@click.option("--weights", help="The column that says how often each row was seen.")
@click.option(
    "--truncated",
    callback=count_range,
    help="Only these counts could be seen, as in 1,8; or no.",
)
@click.option("--p", default=2, show_default=True, help="The order of the interaction.")
@click.option("--beta", type=float, help="Take beta as known.")
@click.option("--h", type=float, help="Take the first category's field as known.")
@click.option("--beta-bounds", callback=number_list, help="Bound beta's flat prior, as in 0,2.")
@click.option("--h-bounds", callback=number_list, help="Bound h's flat prior.")
@click.option(
    "--fields",
    type=click.Choice(["each", "first"]),
    help="With three or more categories: a field on each, or only on the first. "
    "[default: each, unless --h or bounds are given]",
)
@options.file
@options.result
@options.seed
def counts(**given: Any) -> None:
    """Fit a Curie-Weiss or Potts model to a FILE of counts.

    Each row is a group. The file may have a column for each category, a column of counts with one
    of sizes or frequencies, or a column of 0 and 1 for each unit.
    """
    bounds = {key: given[f"{key}_bounds"] for key in ("beta", "h") if given[f"{key}_bounds"]}
    with progress(FITTING):
        table = bev.read_counts(
            given["file"],
            n=given["size"],
            truncated=bool(given["truncated"]),
            **chosen(given, "columns", "weights", *FORMAT),
        )
        fit = bev.fit_counts(
            table,
            bounds=bounds,
            draws=DRAWS,
            random_seed=given["random_seed"],
            **chosen(given, "fields", "truncated", "h", "p", "beta"),
        )
    settings.deliver(fit, given)
