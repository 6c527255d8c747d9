"""`bayesev gev`."""

import warnings
from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.errors import BayesevWarning


@click.command()
@click.argument("file", type=common.INPUT)
@click.option("--column", help="The column of values, if there is a choice.")
@click.option("--prior", default="reference", show_default=True, help="Or flat, mdi, beta.")
@common.level_options
@click.option("--location", help="Columns on which the location depends, as in year,soi.")
@click.option("--scale", help="Columns on which the log scale depends.")
@click.option("--resolution", type=float, help="The step to which the values were rounded.")
@common.fit_options
def gev(file: Path, **given: Any) -> None:
    """Return levels from a FILE of annual maxima."""
    common.check_outputs([file], [given["out"], given["save"]])
    with common.busy("Fitting (a first run also compiles, for a few seconds)"):
        from bayesev.records.table import read_columns

        settings = common.page_settings(given)
        names = {
            part: (given[part] or "").replace(",", " ").split() for part in ("location", "scale")
        }
        y, covariates = read_columns(file, given["column"], names["location"] + names["scale"])
        designs = {part: covariates[chosen] for part, chosen in names.items() if chosen}
        tree = _fit(y, designs, given)
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


def _fit(y: Any, designs: dict[str, Any], given: dict[str, Any]) -> Any:
    if not designs and given["resolution"] is None:
        from bayesev.gev.fit import fit_gev

        return fit_gev(y, given["prior"], draws=common.DRAWS, random_seed=given["seed"])
    from bayesev.modeling.laplace import compute_laplace
    from bayesev.modeling.model import gev_model
    from bayesev.modeling.sample import sample

    with warnings.catch_warnings(record=True, action="always", category=BayesevWarning) as caught:
        model = gev_model(y, given["prior"], resolution=given["resolution"], **designs)
    # PyMC's own NUTS, so that the answer does not depend on whether nutpie is installed.
    tree = sample(
        model, draws=2000, chains=4, nuts_sampler="pymc", random_seed=given["seed"], quiet=True
    )
    compute_laplace(tree, model, center="mle", space="natural")
    alarms = [str(each.message) for each in caught if each.category is BayesevWarning]
    tree.attrs |= {"variable": str(y.name), "notes": "\n".join(alarms)}
    return tree
