"""Choose the method for a table of counts: the exact one wherever it applies."""

from typing import Any

import xarray as xr

from bayesev.io.counts import Counts
from bayesev.results import storage
from bayesev.spin.fit import fit_curie_weiss, fit_potts
from bayesev.utils.errors import InputError
from bayesev.utils.spelling import option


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
    counts, names, options = table.values, table.names, options | {"weights": table.weights}
    exact: dict[str, Any] = options | {
        "h": h,
        "bounds": bounds,
        "truncated": truncated,
        "draws": draws,
    }
    has_one_field = h is not None or bool(bounds)
    if len(names) == 2:
        tree, names = fit_curie_weiss(counts[:, 0], counts.sum(axis=1), **exact), names[::-1]
    elif fields == "first" or (has_one_field and not fields):
        tree = fit_potts(counts, **exact)
    elif has_one_field or truncated:
        raise InputError(
            f"{option('h')}, {option('truncated')} and the bounds go with "
            f"{option('fields', 'first')}"
        )
    else:
        from bayesev.modeling.potts_fields import fit_fields

        tree = fit_fields(counts, names, **options)
    tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(colour=names)
    about = storage.describe(tree)
    return storage.amend(tree, source=table.source, notes=(*about.notes, *table.reading))
