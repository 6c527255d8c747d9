"""The result tree: its groups, and its draws as arrays."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from bayesev.core.arrays import Array
from bayesev.core.errors import InputError

SAMPLE_DIMS = ("chain", "draw")
PUSHED = "laplace_draws"  # the group of an approximation's own draws
# The same two groups for a nested approximation.
NESTED = "nested"
NESTED_DRAWS = "nested_draws"
ROWS = "residuals"  # the group of some draws for each value that a user's own model observes
PLACES = "places"  # the group of the posterior's further coordinates, such as each site's lon
MAX_DRAWS = 100_000_000
MAX_POINTWISE = 200_000_000


def sample_shape(chains: int, draws: int) -> tuple[int, int]:
    """Validate the numbers of chains and draws."""
    for name, value in (("chains", chains), ("draws", draws)):
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}")
    if chains * draws > MAX_DRAWS:
        raise InputError(f"chains times draws is limited to {MAX_DRAWS:,}")
    return chains, draws


def require_pointwise_size(terms: float) -> None:
    if terms > MAX_POINTWISE:
        raise InputError(f"log_likelihood is limited to {MAX_POINTWISE:,} terms: take fewer draws")


# Indexes are most of the cost of a small Dataset, and xarray copies them on use.
@lru_cache(maxsize=8)
def _sample_coordinates(
    shape: tuple[int, ...], *others: tuple[str, tuple[str, ...]]
) -> xr.Coordinates:
    sample = {dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, shape)}
    return xr.Coordinates(sample | {dim: np.array(labels) for dim, labels in others})


@lru_cache(maxsize=8)
def _parameter_coordinates(names: tuple[str, ...]) -> xr.Coordinates:
    return xr.Coordinates({"parameter": list(names), "parameter_bis": list(names)})


def labelled(labels: Mapping[str, Sequence[str]]) -> xr.Coordinates:
    """Return cached coordinates with these labels."""
    return _sample_coordinates((), *((dim, tuple(names)) for dim, names in labels.items()))


def draws_group(
    variables: Mapping[str, Array], shape: tuple[int, int], labels: Mapping[str, Sequence[str]] = {}
) -> xr.Dataset:
    """Make a group from draws along the first axis.

    Vectors take the dimensions of `labels` in turn.
    """
    dims = iter(labels)
    arrays = {
        name: (
            (*SAMPLE_DIMS, *[next(dims) for _ in values.shape[1:]]),
            values.reshape(*shape, *values.shape[1:]),
        )
        for name, values in variables.items()
    }
    return xr.Dataset(
        arrays,
        _sample_coordinates(shape, *((dim, tuple(values)) for dim, values in labels.items())),
    )


def log_prior_group(groups: Mapping[str, xr.Dataset], name: str, power: float = 1) -> xr.Dataset:
    """Make the group `log_prior` from what `lp` holds beyond the likelihood, as one variable."""
    (terms,) = groups["log_likelihood"].data_vars.values()
    return (groups["sample_stats"]["lp"] - power * terms.sum(terms.dims[2:])).to_dataset(name=name)


def laplace_group(
    names: Sequence[str], mean: Array, cov: Array, log_ratio: Array | None = None, **attrs: Any
) -> xr.Dataset:
    """Make the normal approximation's group.

    The attribute `log_peak` is log(prior x likelihood) at its centre.
    """
    arrays = {"mean": (("parameter",), mean), "cov": (("parameter", "parameter_bis"), cov)}
    if log_ratio is not None:
        arrays["proposal_log_ratio"] = ("proposal",), log_ratio
    return xr.Dataset(arrays, _parameter_coordinates(tuple(names)), attrs)


def require_tree(tree: Any) -> None:
    if not isinstance(tree, xr.DataTree):
        raise InputError(f"expected the DataTree of a fit, not {type(tree).__name__}")


def group(tree: xr.DataTree, name: str) -> xr.Dataset:
    """Return one group of a tree, or raise an error that says what is missing."""
    require_tree(tree)
    if name not in tree.children:
        raise InputError(f"this needs the group {name} of a fit, and the tree has none")
    data = tree.children[name].to_dataset()
    if picked := [dim for dim in SAMPLE_DIMS if dim in data.coords and dim not in data.dims]:
        data = data.expand_dims(picked).transpose(*SAMPLE_DIMS, ..., missing_dims="ignore")
    if name == "posterior" and PLACES in tree.children:
        places = tree.children[PLACES].to_dataset()
        kept = {dim: data[dim] for dim in places.indexes if dim in data.coords}
        data = data.assign_coords(places.sel(kept).coords)
    if name == "posterior" and not all(data.sizes.get(dim) for dim in SAMPLE_DIMS):
        raise InputError("the posterior has no draws along the dimensions chain and draw")
    return data


def set_places_apart(tree: xr.DataTree, **further: Any) -> xr.DataTree:
    """Move the posterior's further coordinates to a group, from which `group` puts them back.

    ArviZ cannot summarise a posterior in which only some of the variables have such coordinates.
    """
    posterior = group(tree, "posterior").assign_coords(further)
    if names := [name for name in posterior.coords if name not in posterior.indexes]:
        tree[PLACES] = posterior.reset_coords(names)[names].set_coords(names).drop_attrs(deep=False)
        tree["posterior"] = posterior.drop_vars(names)
    return tree


def constant(tree: xr.DataTree, name: str) -> xr.DataArray | None:
    """Return a variable of the constant data, if it is there."""
    data = tree.children.get("constant_data")
    return None if data is None else data.dataset.get(name)


def has_statistics(tree: xr.DataTree) -> bool:
    """Say whether there are sampler statistics. `pm.fit` leaves their group, but empty."""
    return bool(len(tree.children.get("sample_stats", ())))


def approximation_in(tree: xr.DataTree) -> str | None:
    """Return the approximation's name, if the tree shows that its draws are of one."""
    posterior = tree.children.get("posterior")
    if "pathfinder" in tree.children:
        return "Pathfinder"
    if "fit" in tree.children and "mean_vector" in tree["fit"]:
        return "fit_laplace"
    if posterior is None or has_statistics(tree) or "sampling_time" in posterior.attrs:
        return None
    # Every sampler of PyMC's leaves its time, or its statistics.
    unsampled = posterior.attrs.get("inference_library") == "pymc" and posterior.sizes["chain"] == 1
    return "fitted" if unsampled or "optimizer_result" in tree.children else None


def divergences(tree: xr.DataTree) -> int:
    """Count the divergent draws."""
    stats = tree.children.get("sample_stats")
    return int(stats["diverging"].sum()) if stats is not None and "diverging" in stats else 0


def draws_first(array: xr.DataArray) -> xr.DataArray:
    """Put the dimensions chain and draw first. Transposing is slow even when it changes nothing."""
    return array if array.dims[:2] == tuple(SAMPLE_DIMS) else array.transpose(*SAMPLE_DIMS, ...)


def flat(draws: xr.DataArray) -> Array:
    """Return the draws of all chains along the first axis."""
    values = draws_first(draws).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def labels(name: str, shape: tuple[int, ...], like: xr.DataArray) -> list[str]:
    """Return `name[label, label]` for each element, by the coordinates of `like` if they fit."""
    if not shape:
        return [name]
    dims = [dim for dim in like.dims if dim not in SAMPLE_DIMS]
    fits = tuple(like.sizes[dim] for dim in dims) == shape
    return labels_along(name, [like[dim].values for dim in dims] if fits else map(range, shape))


def labels_along(name: str, axes: Iterable[Any]) -> list[str]:
    """Return `name[label, label]` for each element. An axis with repeated labels is numbered."""
    distinct = [axis if len(set(axis)) == len(axis) else range(len(axis)) for axis in axes]
    return [f"{name}[{', '.join(map(str, index))}]" for index in product(*distinct)]


def columns(group: xr.Dataset) -> tuple[list[str], Array]:
    """Return the labels of a group's varying elements, and their (chain, draw, element) array."""
    arrays = [draws_first(group[name]) for name in group]
    names = [label for array in arrays for label in labels(str(array.name), array.shape[2:], array)]
    parts = [array.to_numpy().reshape(*array.shape[:2], -1) for array in arrays]
    varies = np.concatenate([np.ptp(part.astype(float), axis=(0, 1)) > 0 for part in parts])
    values = np.concatenate(parts, axis=2)
    return [name for name, kept in zip(names, varies) if kept], values[..., varies]
