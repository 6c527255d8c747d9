"""`bayesev counts`."""

from pathlib import Path
from typing import Any

import click

from bayesev.cli import common
from bayesev.errors import InputError


@click.command()
@click.argument("file", type=common.INPUT)
@click.option(
    "--columns",
    "--column",
    callback=common.name_list,
    help="The categories' columns, as in yes,no.",
)
@click.option(
    "--n", "size", help="The size of the groups, or its column, for one column of counts."
)
@click.option("--weights", help="The column that says how often each row was seen.")
@click.option("--p", default=2, show_default=True, help="The order of the interaction.")
@click.option("--beta", type=float, help="Take beta as known.")
@click.option("--h", type=float, help="Take the first category's field as known.")
@click.option(
    "--beta-bounds", callback=common.number_list, help="Bound beta's flat prior, as in 0,2."
)
@click.option("--h-bounds", callback=common.number_list, help="Bound h's flat prior.")
@click.option(
    "--fields",
    type=click.Choice(["each", "first"]),
    help="With three or more categories: a field on each, or only on the first. "
    "[default: each, unless --h or bounds are given]",
)
@common.file_options
@common.fit_options
def counts(file: Path, **given: Any) -> None:
    """Fit a Curie-Weiss or Potts model to a FILE of counts.

    Each row is a group. The file may have a column for each category, a column of counts with one
    of sizes or frequencies, or a column of 0 and 1 for each unit.
    """
    common.check_outputs([file], [given["out"], given["save"]])
    with common.busy("Fitting (a first run also compiles, for some seconds)"):
        from bayesev.records.counts import read_counts

        settings, table = common.page_settings(given), common.read_file(file, given)
        data = read_counts(table, given["columns"], given["size"], given["weights"])
        tree = _fit(data, given)
        order = data.names[::-1] if len(data.names) == 2 else data.names
        tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(colour=order)
        notes = [*table.notes, *data.reading, *tree.attrs.get("notes", "").splitlines()]
        tree.attrs |= {"source": table.source, "notes": "\n".join(notes)}
    common.deliver(tree, settings, given["out"], given["save"], given["as_json"])


def _fit(data: Any, given: dict[str, Any]) -> Any:
    from bayesev.spin.fit import fit_curie_weiss, fit_potts

    bounds = {name: given[f"{name}_bounds"] for name in ("beta", "h") if given[f"{name}_bounds"]}
    shared = {
        "p": given["p"],
        "beta": given["beta"],
        "weights": data.weights,
        "random_seed": given["seed"],
    }
    exact: dict[str, Any] = shared | {"h": given["h"], "bounds": bounds, "draws": common.DRAWS}
    if len(data.names) == 2:
        return fit_curie_weiss(data.values[:, 0], data.values.sum(axis=1), **exact)
    single = given["h"] is not None or bool(bounds)
    if given["fields"] == "first" or (single and not given["fields"]):
        return fit_potts(data.values, **exact)
    if single:
        raise InputError("--h and the bounds go with --fields first")
    from bayesev.modeling.fields import fit_fields

    return fit_fields(data.values, data.names, **shared)
