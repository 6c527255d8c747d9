"""Choose what to plot, by ArviZ's `var_names` and `coords`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bayesev.digits import listing
from bayesev.errors import InputError
from bayesev.normality import marginals
from bayesev.normality.marginals import Quantity
from bayesev.normality.names import variable_of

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
    """Names are `variable` or `variable[label, label]`."""
    asked = [var_names] if isinstance(var_names, str) else list(var_names or ())
    for wanted in asked:
        if not any(_matches(name, wanted.removeprefix("~")) for name in quantities):
            known = dict.fromkeys(name.partition("[")[0] for name in quantities)
            raise InputError(f"there is no {wanted!r} to plot: choose from {listing(known, 20)}")
    names = [name for wanted in asked for name in quantities if _matches(name, wanted)]
    names = list(dict.fromkeys(names)) or [name for name in default if name in quantities]
    names = [n for n in names if not any(w[:1] == "~" and _matches(n, w[1:]) for w in asked)]
    for dim, labels in (coords or {}).items():
        if dim not in posterior.dims:
            raise InputError(f"there is no dimension {dim!r}: there are {listing(posterior.dims)}")
        keep = {None, *map(str, np.atleast_1d(labels))}
        names = [name for name in names if _label(posterior, name, dim) in keep]
    if not names:
        raise InputError("var_names and coords leave nothing to plot")
    return worst({name: quantities[name] for name in names}, most)


def worst(quantities: dict[str, Quantity], most: int) -> dict[str, Quantity]:
    """All of them if they fit, else those furthest from normal, furthest first."""
    names = list(quantities)
    if len(names) > most:
        names.sort(key=lambda name: -marginals.cdf_gap(marginals.standardized(quantities[name])))
    return {name: quantities[name] for name in names[:most]}


def _matches(name: str, wanted: str) -> bool:
    return wanted in (name, name.partition("[")[0], variable_of(name))


def _label(posterior: xr.Dataset, name: str, dim: str) -> str | None:
    dims = posterior[variable_of(name)].dims[2:] if variable_of(name) in posterior else ()
    if dim not in dims:
        return None
    return name.partition("[")[2][:-1].split(", ", len(dims) - 1)[dims.index(dim)]
