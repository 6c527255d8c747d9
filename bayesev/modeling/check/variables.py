"""From points of a density to the user's variables, under their names and coordinates."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pytensor.tensor import TensorVariable as Tensor

from bayesev.modeling.graphs import Batched, evaluate, is_random, plain
from bayesev.results import tree as trees
from bayesev.utils.arrays import Array

MAX_DERIVED = 2000  # elements; larger Deterministics are fitted values, not quantities of interest


class Variables:
    def __init__(
        self, model: pm.Model, x: Tensor, of_x: Callable[[Any], Any], start: Array
    ) -> None:
        self.model, self._x, self._start = model, x, start
        named = [*model.free_RVs, *model.deterministics]
        graphs = of_x([plain(each) for each in model.replace_rvs_by_values(named)])
        self._graphs = {v.name: g for v, g in zip(named, graphs) if not is_random(g)}
        self._functions: dict[tuple[str, ...], Batched] = {}
        self._coordinates: dict[Any, xr.Coordinates] = {}  # most of the cost of a small Dataset

    @cached_property
    def example(self) -> xr.Dataset:
        """Every variable, at one point."""
        values = evaluate(list(self._graphs.values()), {self._x: self._start})
        return self._labelled(dict(zip(self._graphs, (v[None] for v in values))), (1, 1))

    @cached_property
    def small(self) -> list[str]:
        """The free variables, and the Deterministics that are not too many."""
        free = [rv.name for rv in self.model.free_RVs]
        sizes = {str(k): v.size for k, v in self.example.items() if v.dtype.kind == "f"}
        others = sorted(set(sizes) - set(free), key=lambda name: (sizes[name], name))
        room = np.cumsum([sizes[name] for name in others]) <= MAX_DERIVED
        return [name for name in self._graphs if name in free or name in others[: room.sum()]]

    @cached_property
    def main(self) -> list[str]:
        """The free variables' names, with those that only PyMC uses replaced by the user's."""
        names = []
        for name in (rv.name for rv in self.model.free_RVs):
            choices = [[f"{name}_stds", f"{name}_corr"], [name.removesuffix("_unobserved")]]
            choices = [["mu", "tau", "xi"]] if name == "gev" else choices
            names += next((c for c in choices if set(c) <= set(self.small)), [name])
        return names

    def at(
        self, points: Array, shape: tuple[int, int], names: list[str] | None = None
    ) -> xr.Dataset:
        """Evaluate the named variables, by default all, at points arranged as (chain, draw)."""
        key = tuple(self._graphs if names is None else names)
        if key not in self._functions:
            self._functions[key] = Batched(self._x, [self._graphs[name] for name in key])
        return self._labelled(dict(zip(key, self._functions[key](points))), shape)

    def _labelled(self, values: dict[str, Array], shape: tuple[int, int]) -> xr.Dataset:
        arrays, coords = {}, {}
        for name, array in values.items():
            declared = self.model.named_vars_to_dims.get(name) or [None] * (array.ndim - 1)
            dims = [dim or f"{name}_dim_{i}" for i, dim in enumerate(declared)]
            arrays[name] = (*trees.SAMPLE_DIMS, *dims), array.reshape(*shape, *array.shape[1:])
            for dim, size in zip(dims, array.shape[1:]):
                labels = self.model.coords.get(dim)
                coords[dim] = np.arange(size) if labels is None else _flat(labels)
        if (key := (shape, *coords)) not in self._coordinates:
            sample = dict(zip(trees.SAMPLE_DIMS, map(np.arange, shape)))
            self._coordinates[key] = xr.Coordinates(sample | coords)
        return xr.Dataset(arrays, self._coordinates[key])


def _flat(labels: tuple[Any, ...]) -> list[Any]:
    return [str(label) if isinstance(label, tuple) else label for label in labels]
