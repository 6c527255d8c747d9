"""The result tree: how a fit is laid out, and how it is read back."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayesev.arrays import Array
from bayesev.errors import InputError
from bayesev.output import replacing

FORMAT_VERSION = 1
SAMPLE_DIMS = ("chain", "draw")
MAX_DRAWS = 100_000_000


def sample_shape(chains: int, draws: int) -> tuple[int, int]:
    for name, value in (("chains", chains), ("draws", draws)):
        if not isinstance(value, Integral) or value < 1:
            raise InputError(f"{name} must be a positive whole number, not {value!r}")
    if chains * draws > MAX_DRAWS:
        raise InputError(f"chains times draws is limited to {MAX_DRAWS:,}")
    return chains, draws


# Indexes are most of the cost of a small Dataset, and xarray copies them on use.
@lru_cache(maxsize=8)
def _sample_coordinates(shape: tuple[int, ...]) -> xr.Coordinates:
    return xr.Coordinates({dim: np.arange(size) for dim, size in zip(SAMPLE_DIMS, shape)})


@lru_cache(maxsize=8)
def _parameter_coordinates(names: tuple[str, ...]) -> xr.Coordinates:
    return xr.Coordinates({"parameter": list(names), "parameter_bis": list(names)})


def draws_group(variables: Mapping[str, Array], shape: tuple[int, int]) -> xr.Dataset:
    """A group of scalar variables over (chain, draw)."""
    return xr.Dataset(
        {name: (SAMPLE_DIMS, values.reshape(shape)) for name, values in variables.items()},
        coords=_sample_coordinates(shape),
    )


def laplace_group(
    names: Sequence[str], mean: Array, cov: Array, *, center: str, space: str, log_peak: float
) -> xr.Dataset:
    """The normal approximation; `log_peak` is log(prior x likelihood) at its centre."""
    return xr.Dataset(
        {"mean": ("parameter", mean), "cov": (("parameter", "parameter_bis"), cov)},
        coords=_parameter_coordinates(tuple(names)),
        attrs={"center": center, "space": space, "log_peak": log_peak},
    )


def build(groups: Mapping[str, xr.Dataset], **attrs: Any) -> xr.DataTree:
    tree = xr.DataTree(children={name: xr.DataTree(data) for name, data in groups.items()})
    tree.attrs = {"bayesev_format": FORMAT_VERSION, **attrs}
    return tree


def group(tree: xr.DataTree, name: str) -> xr.Dataset:
    """One group of a tree, or an error that says what is missing."""
    if not isinstance(tree, xr.DataTree):
        raise InputError(f"expected the DataTree of a fit, not {type(tree).__name__}")
    version = setting(tree, "bayesev_format", FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(
            f"this result has format {version:g} and this bayesev reads up to {FORMAT_VERSION}: "
            "upgrade bayesev"
        )
    if name not in tree.children:
        raise InputError(f"the tree has no {name} group, so it is not the result of a fit")
    return tree.children[name].to_dataset()


def constant(tree: xr.DataTree, name: str) -> xr.DataArray | None:
    data = tree.children.get("constant_data")
    return None if data is None else data.dataset.get(name)


def setting(tree: xr.DataTree, name: str, default: Any = None) -> Any:
    """A scalar of the fit: exact fits keep it in the attributes, PyMC models as `pm.Data`."""
    if name in tree.attrs:
        return tree.attrs[name]
    value = constant(tree, name)
    return default if value is None else value.item()


def is_exact(tree: xr.DataTree) -> bool:
    """Whether the draws are independent ones from a table, not MCMC."""
    return "family" in tree.attrs


def notes(tree: xr.DataTree) -> list[str]:
    return str(tree.attrs.get("notes", "")).splitlines()


def flat(draws: xr.DataArray) -> Array:
    """The draws of all chains along the first axis."""
    values = draws.transpose(*SAMPLE_DIMS, ...).to_numpy()
    return values.reshape(-1, *values.shape[2:])


def save(tree: xr.DataTree, path: str | Path) -> None:
    with replacing(path) as scratch:
        tree.to_netcdf(scratch, engine="h5netcdf")
