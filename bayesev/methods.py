"""Choose the method for a record or a table of counts: the exact one wherever it applies."""

from typing import Any

import xarray as xr

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.spelling import option

DRAWS = 10_000  # for each of four chains: the ends of an interval then hold to about 1% of it
_NUTS_DRAWS = 2000


def fit_record(
    y: Any, location: Any, scale: Any, resolution: float | None, random_seed: Any, **options: Any
) -> xr.DataTree:
    """`options` are those that `fit_gev` and `gev_model` share."""
    if location is None and scale is None and resolution is None:
        from bayesev.extremes.fit import fit_gev

        return fit_gev(y, draws=DRAWS, random_seed=random_seed, **options)
    from bayesev.modeling.laplace import compute_laplace
    from bayesev.modeling.model import gev_model
    from bayesev.modeling.sample import sample

    model = gev_model(y, location=location, scale=scale, resolution=resolution, **options)
    # PyMC's own NUTS, so that the answer does not depend on whether nutpie is installed.
    tree = sample(
        model, draws=_NUTS_DRAWS, chains=4, nuts_sampler="pymc", random_seed=random_seed, quiet=True
    )
    return compute_laplace(tree, model, center="mle", space="natural")


def fit_counts(
    counts: Array,
    names: list[str],
    fields: str | None,
    h: float | None,
    bounds: dict[str, Any],
    **options: Any,
) -> xr.DataTree:
    """`fields` is "each" or "first". The first category is the one that a single field favours."""
    from bayesev.spin.fit import fit_curie_weiss, fit_potts

    exact: dict[str, Any] = options | {"h": h, "bounds": bounds, "draws": DRAWS}
    single = h is not None or bool(bounds)
    if len(names) == 2:
        tree, names = fit_curie_weiss(counts[:, 0], counts.sum(axis=1), **exact), names[::-1]
    elif fields == "first" or (single and not fields):
        tree = fit_potts(counts, **exact)
    elif single:
        raise InputError(f"{option('h')} and the bounds go with {option('fields', 'first')}")
    else:
        from bayesev.modeling.fields import fit_fields

        tree = fit_fields(counts, names, **options)
    tree["observed_data"] = tree["observed_data"].to_dataset().assign_coords(colour=names)
    return tree
