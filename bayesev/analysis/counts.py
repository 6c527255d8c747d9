"""Fit a table of counts by the model that suits it, and summarise any spin model."""

from typing import Any

import pandas as pd
import xarray as xr

from bayesev.core import storage
from bayesev.io.counts import Counts
from bayesev.spin import summary
from bayesev.spin.fit import fit_curie_weiss, fit_potts


def fit_counts(
    table: Counts,
    *,
    fields: str | None = None,
    h: float | None = None,
    bounds: dict[str, Any] | None = None,
    truncated: Any = None,
    draws: int = 1000,
    **options: Any,
) -> xr.DataTree:
    """Fit the result of `read_counts`: by Curie-Weiss for two categories, and else by Potts.

    Parameters
    ----------
    fields : {"each", "first"}, optional
        With three or more categories, a field on each or only on the first. The default is each,
        unless `h` or `bounds` are given.
    h, bounds, truncated, draws, **options
        As in `fit_curie_weiss`.

    Examples
    --------
    >>> _ = (tmp_path / "votes.csv").write_text("yes,no\\n3,5\\n7,1\\n4,4\\n2,6\\n")
    >>> bev.fit_counts(bev.read_counts(tmp_path / "votes.csv")).attrs["family"]
    'curie_weiss'
    """
    counts = table.values
    names = table.names
    options = options | {"weights": table.weights}
    exact: dict[str, Any] = options | {
        "h": h,
        "bounds": bounds,
        "truncated": truncated,
        "draws": draws,
    }
    has_one_field = h is not None or bool(bounds)
    if len(names) == 2:
        tree = fit_curie_weiss(counts[:, 0], counts.sum(axis=1), **exact)
        names = names[::-1]
    else:
        fields = fields or ("first" if has_one_field else "each")
        tree = fit_potts(pd.DataFrame(counts, columns=names), fields=fields, **exact)
    tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(colour=names)
    about = storage.describe(tree)
    return storage.amend(tree, source=table.source, notes=(*about.notes, *table.reading))


def count_summary(
    idata: xr.DataTree, ci_prob: float = 0.95, *, model: Any = None, var_name: str | None = None
) -> pd.DataFrame:
    """Return a spin model in the usual terms for counts, for groups of the sizes that were seen.

    The figures are those of the whole population, before any truncation. In a regression they are
    over all the groups, each at its own covariates.

    Parameters
    ----------
    model, var_name
        For the draws of your own model, as in `plot_frequencies`.

    Returns
    -------
    pandas.DataFrame
        With the columns `median`, `lower` and `upper`. `share` is the expected share of +1 spins;
        a Potts model has one for each colour, such as `share[red]`. `correlation` is that between
        two units of one group, pooled over the colours. `dispersion` is the variance of a count
        over the binomial's.

    Examples
    --------
    >>> bev.count_summary(saxony)["median"].round(2).to_dict()
    {'share': 0.52, 'correlation': 0.01, 'dispersion': 1.16}
    """
    if storage.describe(idata).spin:
        return summary.of_fit(idata, ci_prob)
    from bayesev.modeling.spin_predictive import spin_regression

    return spin_regression(idata, model, var_name).summary(ci_prob)
