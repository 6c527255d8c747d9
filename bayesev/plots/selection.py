"""Choose what to plot, by ArviZ's `var_names` and `coords`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.normality import marginals
from bayesev.normality.labels import Label, split_label
from bayesev.normality.marginals import Quantity
from bayesev.results import tree as trees
from bayesev.utils.errors import InputError
from bayesev.utils.formatting import listing

type Names = str | Sequence[str] | None
type Coords = Mapping[str, Any] | None


def select(
    posterior: xr.Dataset,
    quantities: dict[str, Quantity],
    default: Sequence[str],
    var_names: Names,
    coords: Coords,
    most: int,
) -> dict[str, Quantity]:
    """Return at most `most` chosen quantities, named `variable` or `variable[label, label]`."""
    asked = [var_names] if isinstance(var_names, str) else list(var_names or ())
    variables = set(map(str, posterior.data_vars))
    parts = {name: split_label(name, variables) for name in quantities}

    def matching(wanted: str) -> list[str]:
        return [
            name for name, part in parts.items() if wanted in (name, part.variable, part.value_name)
        ]

    for wanted in asked:
        if not matching(wanted.removeprefix("~")):
            known = dict.fromkeys(part.value_name for part in parts.values())
            raise InputError(f"there is no {wanted!r} to plot: choose from {listing(known, 20)}")
    names = [name for wanted in asked for name in matching(wanted)]
    names = list(dict.fromkeys(names)) or [name for name in default if name in quantities]
    left_out = {name for wanted in asked if wanted[:1] == "~" for name in matching(wanted[1:])}
    names = [name for name in names if name not in left_out]
    for dim, labels in (coords or {}).items():
        if dim not in posterior.dims:
            raise InputError(f"there is no dimension {dim!r}: there are {listing(posterior.dims)}")
        names = _at_coordinates(posterior, {name: parts[name] for name in names}, dim, labels)
    if not names:
        raise InputError("var_names and coords leave nothing to plot")
    return worst({name: quantities[name] for name in names}, most)


def worst(quantities: dict[str, Quantity], most: int) -> dict[str, Quantity]:
    """Return all the quantities if they fit, else those furthest from normal, furthest first."""
    names = list(quantities)
    if len(names) > most:
        names.sort(key=lambda name: -marginals.cdf_gap(marginals.standardized(quantities[name])))
    return {name: quantities[name] for name in names[:most]}


def _at_coordinates(
    posterior: xr.Dataset, parts: dict[str, Label], dim: str, labels: Any
) -> list[str]:
    """Return the names that lie at these labels of a dimension, or that do not have it."""
    wanted = set(map(str, np.atleast_1d(labels)))
    positions = [i for i, label in enumerate(posterior[dim].values) if str(label) in wanted]
    # Labels may hold commas and brackets, so the elements' names are made again, and not parsed.
    elements = {}
    for variable in {part.variable for part in parts.values()} & set(posterior.data_vars):
        array = posterior[variable].transpose(*trees.SAMPLE_DIMS, ...)
        if dim in array.dims[2:]:
            names = np.reshape(trees.labels("", array.shape[2:], array), array.shape[2:])
            elements[variable] = set(names.take(positions, array.dims[2:].index(dim)).flat)
    return [
        name
        for name, part in parts.items()
        if part.variable not in elements or part.element in elements[part.variable]
    ]
