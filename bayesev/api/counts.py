"""Choose the method for a table of counts: the exact one wherever it applies."""

from typing import Any

import xarray as xr

from bayesev.utils.arrays import Array
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option

DRAWS = 10_000  # for each of four chains: the ends of an interval then hold to about 1% of it


def fit_counts(
    counts: Array,
    names: list[str],
    fields: str | None,
    h: float | None,
    bounds: dict[str, Any],
    truncated: Any,
    **options: Any,
) -> xr.DataTree:
    """`fields` is "each" or "first". The first category is the one that a single field favours."""
    from bayesev.spin.fit import fit_curie_weiss, fit_potts

    exact: dict[str, Any] = options | {
        "h": h,
        "bounds": bounds,
        "truncated": truncated,
        "draws": DRAWS,
    }
    single = h is not None or bool(bounds)
    if len(names) == 2:
        tree, names = fit_curie_weiss(counts[:, 0], counts.sum(axis=1), **exact), names[::-1]
    elif fields == "first" or (single and not fields):
        tree = fit_potts(counts, **exact)
    elif single or truncated:
        raise InputError(
            f"{option('h')}, {option('truncated')} and the bounds go with "
            f"{option('fields', 'first')}"
        )
    else:
        from bayesev.modeling.fields import fit_fields

        tree = fit_fields(counts, names, **options)
    tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(colour=names)
    return tree
